"""The terms of one flattening, and the sweeps that fit them to a residual."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cmf_core import _native
from cmf_core._threads import checkpoint
from cmf_core._types import Array
from cmf_core.estimators.flattenings import Placed
from cmf_core.tensor._events import count_codes

# A term's key is the mode that it filters, or this for the term with one number for each cell.
CELLS = -1
FACTOR_RANK = 8
CALL_EVENTS = 1 << 24  # events passed over between looks at Ctrl-C


@dataclass
class Factor:
    """A product of two learned tables, for the interaction that who-met-what does not reveal."""

    values: list[Array]  # for each of the two modes, (codes, FACTOR_RANK)
    variances: list[Array]  # of each value, given the data
    priors: Array  # (2, FACTOR_RANK)
    settled: bool = False


@dataclass
class State:
    values: dict[int, Array]  # by term: a number for each cell, or a row for each code of the unfiltered mode
    masses: dict[int, Array]  # the weight behind each of those numbers; always there for CELLS
    factor: Factor | None = None
    # Only where the second stage reads them: by cell, its events and weighted sums of outcome and of excess error.
    moments: Array | None = None
    stiffness: dict[int, Array] = field(default_factory=dict)  # in an update, the weight of earlier events
    extra_vectors: list[tuple[Any, ...]] = field(default_factory=list)  # in an update, the factor's two sides


def cell_sums(cells: Array, size: int, amounts: Array | None) -> Array:
    return count_codes(cells, size, amounts).astype(np.float32)


def row_masses(owners: Array, others: Array, n_rows: int, coordinates: Array, weights: Array) -> Array:
    masses = np.zeros((n_rows, coordinates.shape[1]), np.float32)
    _native.terms.add_rows(masses, owners, others, np.square(coordinates), weights)
    return masses


class Solver:
    """Sweeps over some flattenings of one batch of events. Each thread needs its own."""

    def __init__(self, placed: Sequence[Placed], tables: Mapping[int, Array], sizes: Sequence[int]) -> None:
        self.placed, self.tables, self.sizes = placed, tables, sizes
        widest = max((table.shape[1] for table in tables.values()), default=0)
        lengths = _native.terms.work_sizes(max(entry.size for entry in placed), max(sizes), max(sizes) * widest)
        self._scratch = np.empty(lengths[0]), np.empty(lengths[1], np.float32)

    def zero_state(self, number: int, keys: Sequence[int], cell_weights: Array) -> State:
        entry, masses = self.placed[number], {CELLS: cell_weights}
        for mode in keys:
            if mode != CELLS:
                owner = entry.flattening.partner(mode)
                n_rows = 1 if owner is None else self.sizes[owner]
                masses[mode] = row_masses(
                    entry.labels[owner], entry.labels[mode], n_rows, self.tables[mode], cell_weights
                )
        return State({key: np.zeros_like(masses[key]) for key in keys}, masses)

    def sweep(
        self,
        states: Sequence[State],
        variances: Sequence[Mapping[int, float]],
        noise: float,
        weights: Array,
        residuals: Array,
    ) -> None:
        """Step every term once."""
        blocks = [
            self._block(entry, state, {key: noise / variance for key, variance in own.items()}, noise)
            for entry, state, own in zip(self.placed, states, variances, strict=True)
            if own or state.factor or state.extra_vectors
        ]
        for some in _calls(blocks, len(residuals)):
            _native.terms.sweep(some, weights, residuals, *self._scratch)

    def subtract(self, states: Mapping[int, State], residuals: Array) -> None:
        """Take what these terms, by flattening's number, give each event off its residual."""
        blocks = [
            self._block(self.placed[number], state, dict.fromkeys(state.values, 0.0), 0)
            for number, state in states.items()
            if state.values
        ]
        for some in _calls(blocks, len(residuals)):
            _native.terms.subtract(some, residuals, *self._scratch)

    def _block(self, entry: Placed, state: State, penalties: Mapping[int, float], noise: float) -> tuple[Any, ...]:
        labels, partner = entry.labels, entry.flattening.partner
        vectors = [
            (
                labels[partner(key)],
                labels[key],
                state.values[key],
                self.tables[key],
                state.masses[key],
                state.stiffness.get(key),
                penalty,
            )
            for key, penalty in penalties.items()
            if key != CELLS
        ]
        factor = None
        if state.factor is not None:
            codes, tables = [labels[mode] for mode in entry.flattening.modes], state.factor.values
            sides = [(codes[i], codes[1 - i], tables[i], tables[1 - i], None, None, 0.0) for i in range(2)]
            factor = sides, state.factor.variances, state.factor.priors, noise, state.factor.settled
        cell_term = state.values.get(CELLS), state.stiffness.get(CELLS), penalties.get(CELLS, 0.0)
        return entry.cells, state.masses[CELLS], *cell_term, vectors + state.extra_vectors, factor


def _calls(blocks: list[Any], n_events: int) -> Iterator[list[Any]]:
    step = max(CALL_EVENTS // n_events // 8, 1)
    for start in range(0, len(blocks), step):
        checkpoint()
        yield blocks[start : start + step]

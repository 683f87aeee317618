"""The terms of one flattening, and the sweeps that fit them to a residual."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.estimators.flattenings import CellIndex
from cmf_core.runtime.threads import checkpoint

# A term's key is the mode that it filters, or this for the term with one number for each cell.
CELLS = -1
FACTOR_RANK = 8
CALL_EVENTS = 1 << 25  # events passed over between looks at Ctrl-C

type Step = native.terms.Step


class Vector(NamedTuple):
    """A term with coordinates, as the kernel takes it."""

    owners: Array  # by cell: its row of `values`
    others: Array  # by cell: its row of `coordinates`
    values: Array
    coordinates: Array
    masses: Array | None = None
    prior_precision: Array | None = None
    penalty: float = 0.0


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
    coefficients: Array | None = None  # of a lone mode's terms, for a new cell; a known one has their sum in its number
    prior_precision: dict[int, Array] = field(default_factory=dict)  # in an update, the weight of earlier events
    extra_vectors: list[Vector] = field(default_factory=list)  # in an update, the factor's two sides


def _part_tables(n_parts: int, n_bytes: int) -> tuple[Array, Array]:
    """See src/parts.pxd. Pages that no part reaches are never touched."""
    return np.empty((n_parts, n_bytes + 64 - n_bytes % 64), np.uint8), np.empty((n_parts, 2), np.intp)


def cell_sums(cells: Array, size: int, amounts: Array, n_parts: int = 1) -> Array:
    """Each cell's total of float32 amounts, or of each row of them."""
    sums, tables = np.empty((*amounts.shape[:-1], size), np.float32), _part_tables(n_parts, 8 * size)
    native.terms.sum_cells(sums.reshape(-1, size), cells, amounts.reshape(-1, len(cells)), *tables)
    return sums


def row_sums(owners: Array, others: Array, n_rows: int, rows: Array, amounts: Array, n_parts: int = 1) -> Array:
    """For each owner, the sum of its entries' `amounts` times `rows[others]`."""
    if not len(owners):
        return np.zeros((n_rows, rows.shape[1]), np.float32)
    sums = np.empty((n_rows, rows.shape[1]), np.float32)
    native.terms.sum_rows(sums, owners, others, rows, amounts, *_part_tables(n_parts, sums.nbytes * (n_parts > 1)))
    return sums


class Solver:
    """Sweeps over some flattenings of one batch of events, cut into `n_parts`. Each calling thread needs its own."""

    def __init__(
        self, cell_index: Sequence[CellIndex], tables: Mapping[int, Array], sizes: Sequence[int], n_parts: int = 1
    ) -> None:
        self.cell_index, self.tables, self.sizes, self.n_parts = cell_index, tables, sizes, n_parts
        self._squares = {mode: np.square(table) for mode, table in tables.items()}
        widest = max((table.shape[1] for table in tables.values()), default=0)
        n_bytes, n_cells, n_numbers = native.terms.work_sizes(
            max(entry.size for entry in cell_index), max(sizes), max(sizes) * widest
        )
        self._scratch = (
            *_part_tables(n_parts, n_bytes),
            np.empty((4, n_cells), np.float32),
            np.empty(n_numbers, np.float32),
        )

    def zero_state(self, number: int, keys: Sequence[int], cell_weights: Array) -> State:
        entry, masses = self.cell_index[number], {CELLS: cell_weights}
        for mode in keys:
            if mode != CELLS:
                owner = entry.flattening.partner(mode)
                n_rows = 1 if owner is None else self.sizes[owner]
                codes = entry.labels[owner], entry.labels[mode]
                masses[mode] = row_sums(*codes, n_rows, self._squares[mode], cell_weights, self.n_parts)
        return State({key: np.zeros(masses[key].shape, np.float32) for key in keys}, masses)

    def step(self, number: int, state: State, variances: Mapping[int, float], noise: float) -> Step:
        """What moves one flattening's terms. It holds for as long as the variances and the state's arrays do."""
        entry, vectors = self.cell_index[number], []
        for key, variance in variances.items():
            if key != CELLS:
                codes = entry.labels[entry.flattening.partner(key)], entry.labels[key]
                masses = state.masses[key], state.prior_precision.get(key)
                vectors.append(Vector(*codes, state.values[key], self.tables[key], *masses, noise / variance))
        factor = None
        if state.factor is not None:
            labels, tables = [entry.labels[mode] for mode in entry.flattening.modes], state.factor.values
            sides = [Vector(labels[i], labels[1 - i], tables[i], tables[1 - i]) for i in range(2)]
            factor = sides, state.factor.variances, state.factor.priors, noise, state.factor.settled
        cell_term = state.values.get(CELLS), state.prior_precision.get(CELLS), noise / variances.get(CELLS, np.inf)
        return native.terms.Step(entry.cells, state.masses[CELLS], *cell_term, vectors + state.extra_vectors, factor)

    def steps(self, states: Sequence[State], variances: Sequence[Mapping[int, float]], noise: float) -> dict[int, Step]:
        """One sweep, by flattening."""
        return {
            number: self.step(number, state, variances[number], noise)
            for number, state in enumerate(states)
            if state.values or state.factor or state.extra_vectors
        }

    def sweep(self, steps: Mapping[int, Step], n_sweeps: int, weights: Array, residuals: Array) -> None:
        for some in _calls(n_sweeps * [steps[number] for number in sorted(steps)], len(residuals)):
            native.terms.sweep(some, weights, residuals, self._scratch)

    def subtract(self, states: Mapping[int, State], residuals: Array) -> None:
        """Take what these terms, by flattening's number, give each event off its residual."""
        steps = [self.step(i, state, dict.fromkeys(state.values, 1), 0) for i, state in states.items() if state.values]
        for some in _calls(steps, len(residuals)):
            native.terms.subtract(some, residuals, self._scratch)


def _calls(steps: list[Step], n_events: int) -> Iterator[list[Step]]:
    size = max(CALL_EVENTS // n_events, 1)
    for start in range(0, len(steps), size):
        checkpoint()
        yield steps[start : start + size]

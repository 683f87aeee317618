"""One fitted score: the terms' contributions to any events, and what the second stage makes of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmf_core import _native
from cmf_core._types import Array
from cmf_core.estimators.second_stage import N_BLOCKS, SecondStage
from cmf_core.estimators.space import Events, Space
from cmf_core.estimators.terms import CELLS, State
from cmf_core.estimators.variances import Variances

MEAN_PRIOR, ERROR_PRIOR = 1, 5  # events of nothing that damp a cell's mean outcome and its excess error


class Located:
    """Events in a space: their cells and coordinates, each found when it is first needed."""

    def __init__(self, space: Space, events: Events, cells: Sequence[Array] = ()) -> None:
        self.space, self.events, self.size = space, events, len(events.codes[0])
        self._cells = dict(enumerate(cells))
        self.points = {mode: space.points(mode, events) for mode in space.coordinates}

    def cells(self, number: int) -> Array:
        if number not in self._cells:
            self._cells[number] = self.space.flattenings[number].find(self.events.codes)
        return self._cells[number]

    def contributions(self, states: Sequence[State]) -> Array:
        """(flattenings, events)."""
        kernels, codes = _native.terms, self.events.codes
        parts, one_row = np.zeros((len(states), self.size), np.float32), np.zeros(self.size, np.int32)
        for number, (flattening, state, part) in enumerate(zip(self.space.flattenings, states, parts, strict=True)):
            if CELLS in state.values:
                kernels.take(part, state.values[CELLS], self.cells(number))
            for mode, values in state.values.items():
                if mode != CELLS:
                    partner, points = flattening.partner(mode), self.points[mode]
                    owners = one_row if partner is None else codes[partner]
                    kernels.add_dots(part, owners, points.rows, values, points.table)
                    if points.new_rows is not None and points.new_table is not None:
                        kernels.add_dots(part, owners, points.new_rows, values, points.new_table)
            if state.factor is not None:
                kernels.add_dots(part, *(codes[mode] for mode in flattening.modes), *state.factor.values)
        return parts

    def features(self, states: Sequence[State], parts: Array, leading: Sequence[int]) -> Array:
        """The second stage's input."""
        features = np.empty((1 + N_BLOCKS * len(leading), self.size), np.float32)
        features[0] = sum_rows(parts)
        contributions, counts, means, errors = features[1:].reshape(N_BLOCKS, len(leading), -1)
        contributions[...], masses = parts[list(leading)], np.empty_like(counts)
        for i, number in enumerate(leading):
            state, cells = states[number], self.cells(number)
            assert state.moments is not None
            for out, values in zip((masses, counts, means, errors), (state.masses[CELLS], *state.moments), strict=True):
                _native.terms.take(out[i], values, cells)
        means /= masses + MEAN_PRIOR
        errors /= masses + ERROR_PRIOR
        np.log(counts + 1, out=counts)
        return features


def sum_rows(parts: Array) -> Array:
    """In float64 and in one order, so that an event's score does not depend on its batch."""
    total = np.zeros(parts.shape[1])
    for part in parts:
        total += part
    return total


class Score(NamedTuple):
    mean: float  # of the training outcomes, as is `spread`; the terms fit them standardised
    spread: float
    logistic: bool
    variances: Variances
    states: list[State]  # by flattening
    mean_square: float  # of the training residuals
    leading: list[int]  # the flattenings that the second stage reads
    second_stage: SecondStage
    guarded: list[int]  # modes in which new labels were too rare in training for the second stage to know them
    importances: Array  # the held-out variance of each flattening's contribution, and last of the adjustment

    @property
    def line(self) -> tuple[float, float]:
        """From the terms' sum to a logit, or to the outcome's own units."""
        intercept, slope = self.second_stage.line
        return (intercept, slope) if self.logistic else (self.mean + self.spread * intercept, self.spread * slope)

    def _parts(self, located: Located) -> tuple[Array, Array]:
        parts = located.contributions(self.states)
        adjustment = self.second_stage.adjustment(located.features(self.states, parts, self.leading))
        for mode in self.guarded:
            adjustment *= located.events.codes[mode] >= 0
        return parts, adjustment if self.logistic else adjustment * self.spread

    def raw(self, located: Located) -> Array:
        parts, adjustment = self._parts(located)
        return np.asarray(self.line[0] + self.line[1] * sum_rows(parts) + adjustment)

    def explain(self, located: Located) -> Array:
        """Rows that sum to `raw`: the intercept, each flattening, and the adjustment."""
        parts, adjustment = self._parts(located)
        return np.vstack([np.full(located.size, self.line[0]), self.line[1] * parts.astype(float), adjustment])

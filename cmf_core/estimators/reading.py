"""Reading terms at any events. The kernels are told of a model once, so that a call costs what its events do."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.estimators.second_stage import N_BLOCKS
from cmf_core.estimators.space import Events, Points, Space
from cmf_core.estimators.terms import CELLS, State

MEAN_PRIOR, ERROR_PRIOR = 1, 5  # events of nothing that damp a cell's mean outcome and its excess error


class EncodedBatch(NamedTuple):
    """Events with their places in a space, which every score shares."""

    events: Events
    cells: Array  # (flattenings, events), and -1 for one that has had no events
    new_points: dict[int, Points]
    by_number: frozenset[int] = frozenset()  # the modes in which a number is as good as a known label

    def known(self, mode: int) -> Array:
        known = self.events.codes[mode] >= 0
        return np.asarray(known | ~np.isnan(self.events.numbers[mode]) if mode in self.by_number else known)


class CellFinder:
    def __init__(self, space: Space) -> None:
        self.space = space
        filtered = {mode for mode, own in space.coordinates.items() if own.cold_start}
        self._by_number = frozenset(space.quantities.keys() - filtered)
        self._kernel = native.pairs.Finder([(np.array(modes, np.int32), pairs) for modes, pairs in space.flattenings])

    def locate(self, events: Events) -> EncodedBatch:
        cells = np.empty((len(self.space.flattenings), events.size), np.int32)
        self._kernel.find(events.codes, cells)
        return EncodedBatch(events, cells, self.space.new_points(events), self._by_number)


class Reader:
    """Of one score's states. `leading` and `numbered` name the flattenings that `features` reads."""

    def __init__(
        self, space: Space, states: Sequence[State], leading: Sequence[int] = (), numbered: Sequence[int] = ()
    ) -> None:
        self._numbered = [space.flattenings[number].modes[0] for number in numbered]
        self._regressions = [
            (number, space.flattenings[number].modes[0], state.coefficients)
            for number, state in enumerate(states)
            if state.coefficients is not None
        ]
        lookups, products = [], []
        for number, (flattening, state) in enumerate(zip(space.flattenings, states, strict=True)):
            for key, values in state.values.items():
                if key == CELLS:
                    lookups.append((number, values))
                else:
                    owner = -1 if (partner := flattening.partner(key)) is None else partner
                    products.append((number, owner, key, values, space.coordinates[key].table, True))
            if state.factor is not None:
                first, second = flattening.modes
                products.append((number, first, second, state.factor.values[0], state.factor.values[1], False))
        summaries = [(number, states[number].masses[CELLS], states[number].moments) for number in leading]
        self._kernel, self._n_leading = native.readout.Reader(lookups, products, summaries), len(leading)

    def contributions(self, encoded: EncodedBatch) -> Array:
        """(flattenings, events)."""
        parts = np.zeros(encoded.cells.shape, np.float32)
        self._kernel.contributions(parts, encoded.events.codes, encoded.cells, encoded.new_points)
        for number, mode, coefficients in self._regressions:
            if mode in encoded.events.terms:
                parts[number] += (encoded.events.terms[mode] @ coefficients) * (encoded.cells[number] < 0)
        return parts

    def features(self, encoded: EncodedBatch, parts: Array) -> tuple[Array, Array]:
        """The second stage's input, and the contributions' sum in float64."""
        size, n_events = self._n_leading, parts.shape[1]
        features, totals = (
            np.empty((1 + N_BLOCKS * size + len(self._numbered), n_events), np.float32),
            np.zeros(n_events),
        )
        self._kernel.features(features, totals, parts, encoded.cells, MEAN_PRIOR, ERROR_PRIOR)
        # NumPy's logarithm and not C's: stored trees split at exactly the values that it gives.
        counts = features[1 + size : 1 + 2 * size]
        np.log(counts, out=counts)
        for row, mode in enumerate(self._numbered, 1 + N_BLOCKS * size):
            features[row] = encoded.events.numbers[mode]
        return features, totals

"""A space with its scores, ready to answer for events that have been coded."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cmf_core.arrays.growing import extended
from cmf_core.arrays.types import Array
from cmf_core.estimators.reading import CellFinder, EncodedBatch, Reader
from cmf_core.estimators.score import Score
from cmf_core.estimators.space import Events, Space
from cmf_core.estimators.terms import CELLS
from cmf_core.flattenings.attributes import Attributes
from cmf_core.flattenings.sparse import Sparse
from cmf_core.runtime.threads import map_in_threads, thread_count

BATCH = 8192


class EstimatorState:
    """Replaced whole by an update, so a thread that holds one needs no lock."""

    def __init__(
        self, space: Space, scores: list[Score], attributes: Attributes, attribute_numbers: Attributes
    ) -> None:
        self.space, self.scores, self.attributes = space, scores, attributes
        self.attribute_numbers = attribute_numbers  # the latest numbers of the attributes that are quantities
        self.locator = CellFinder(space)
        self.readers = [Reader(space, score.states, score.leading, score.numbered) for score in scores]
        self._cell_tables: dict[tuple[int, int, int], Sparse] = {}

    def cell_table(self, number: int, index: int, mode: int) -> Sparse:
        """One score's cell term in a flattening of two modes, with a row for each code of `mode`."""
        if (key := (number, index, mode)) not in self._cell_tables:
            (first, second), pairs = self.space.flattenings[index]
            assert pairs is not None
            table = pairs.to_matrix(self.scores[number].states[index].values[CELLS], self.space.sizes[second])
            self._cell_tables[key] = Sparse.of(table if mode == first else table.T.tocsr())
        return self._cell_tables[key]

    def complete(self, events: Events) -> Events:
        """Give an unknown attribute of a known label that label's latest, in place."""
        for (mode, other), latest in self.attributes.items():
            if other in events.unknown and other not in events.described and other not in events.terms:
                own, codes = events.codes[mode], events.codes[other]
                lacking = (codes < 0) & (own >= 0)
                if (numbers := events.numbers.get(other)) is not None:
                    lacking &= np.isnan(numbers)
                    np.copyto(numbers, self.attribute_numbers[mode, other][own], where=lacking)
                np.copyto(codes, latest[own], where=lacking)
        return events

    def raw_scores(self, events: Events, n_threads: int | None) -> Array:
        """(scores, events)."""

        def read(encoded: EncodedBatch) -> Array:
            return np.array([score.raw(self.readers[i], encoded) for i, score in enumerate(self.scores)])

        return self._in_batches(events, read, len(self.scores), n_threads)

    def explain(self, number: int, events: Events, n_threads: int | None) -> Array:
        """`Score.explain` for one of the scores."""
        read = partial(self.scores[number].explain, self.readers[number])
        return self._in_batches(events, read, len(self.space.flattenings) + 1, n_threads)

    def _in_batches(
        self, events: Events, read: Callable[[EncodedBatch], Array], n_rows: int, n_threads: int | None
    ) -> Array:
        """(n_rows, events), read from a few events at a time so that they stay in cache."""
        threads = thread_count(n_threads, 8 * events.size)
        if 0 < events.size <= BATCH:
            return read(self.locator.locate(events))
        out = np.empty((n_rows, events.size))

        def fill(start: int) -> None:
            rows = slice(start, start + BATCH)
            out[:, rows] = read(self.locator.locate(events.take(rows)))

        map_in_threads(fill, range(0, events.size, BATCH), threads)
        return out


def with_latest_numbers(latest: Attributes, codes: Array, numbers: dict[int, Array], sizes: list[int]) -> Attributes:
    """A copy that has taken in more events."""
    updated = {pair: extended(own, sizes[pair[0]], np.nan) for pair, own in latest.items()}
    for (mode, other), own in updated.items():
        own[codes[mode]] = numbers[other]
    return updated


def without_unused(space: Space, scores: list[Score]) -> tuple[Space, list[Score]]:
    """Drop the flattenings that no score has a term in or reads, and the numbers that nothing needs."""
    numbered = {number for score in scores for number in score.numbered}
    with_terms = {i for score in scores for i, state in enumerate(score.states) if state.values or state.factor}
    kept = sorted(with_terms.union(numbered, *(score.leading for score in scores)))
    places = {number: place for place, number in enumerate(kept)}
    quantities = {i: own for i, own in space.quantities.items() if i in numbered or own.ordinal}
    return space._replace(flattenings=[space.flattenings[i] for i in kept], quantities=quantities), [
        score._replace(
            variances=score.variances._replace(terms=[score.variances.terms[i] for i in kept]),
            states=[score.states[i] for i in kept],
            leading=[places[i] for i in score.leading],
            numbered=[places[i] for i in score.numbered],
            importances=score.importances[kept],
        )
        for score in scores
    ]

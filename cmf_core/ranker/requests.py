"""Requests as codes, and running them through the kernels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.flattenings.histories import Events, Histories
from cmf_core.flattenings.recent import RecentEvents
from cmf_core.flattenings.sparse import Sparse
from cmf_core.ranker.tables import ItemTables, Layout, RankerWeights
from cmf_core.runtime.memory import require_memory
from cmf_core.runtime.threads import checkpoint, thread_count

ROUND_CANDIDATES = 2_000_000  # between looks at Ctrl-C
REQUEST_WORK, CANDIDATE_WORK = 4000, 40


class Requests(NamedTuple):
    users: Array  # int32; -1 for one who is unknown
    times: Array | None = None  # float64; NaN where none is given
    contexts: Array | None = None  # int32 (requests, contexts); -1 where unknown
    histories: Array | None = None  # int32: which of `given` each has, or -1
    given: Histories | None = None  # events that count as the latest, for this call alone
    traits: Sparse | None = None  # the terms of the user's attributes
    omitted: Array | None = None  # int32: an item to leave out of the history

    def take(self, rows: Array) -> Requests:
        by_row: dict[str, Any] = {
            name: own.take(rows, 0) for name, own in self._asdict().items() if isinstance(own, np.ndarray)
        }
        return self._replace(**by_row, traits=self.traits and self.traits.take(rows.astype(np.int32)))


class Catalogue(NamedTuple):
    n_items: int  # those that were learned, and then those that have come since
    extras: list[Sparse | Array | None]  # by source: the terms or vectors of the latter


class Exclusions(NamedTuple):
    allowed: Array | None = None  # bool, by item: which may be retrieved
    own: bool = False
    groups: Array | None = None  # int32, by request: its row of `items`, or -1
    items: Sparse | None = None

    def take(self, rows: Array) -> Exclusions:
        return self if self.groups is None else self._replace(groups=self.groups[rows])


class Engine(NamedTuple):
    """One version of a ranker, which never changes."""

    tables: ItemTables
    layout: Layout
    weights: RankerWeights | None
    scorer: native.ranking.Scorer
    recent: RecentEvents
    catalogue: Catalogue

    @classmethod
    def of(cls, tables: ItemTables, layout: Layout, weights: RankerWeights | None = None) -> Engine:
        recent = RecentEvents.none(tables.log.events, tables.counts, tables.counters)
        scorer = native.ranking.Scorer(tables, layout, weights)
        return cls(tables, layout, weights, scorer, recent, Catalogue(len(tables.counts), []))

    def with_events(self, events: Events) -> Engine:
        tables = self.tables
        return self._replace(recent=self.recent.added(events, tables.counts, tables.counters, tables.trend))

    def shortlists(self, requests: Requests, bans: Exclusions, depth: int, n_threads: int | None) -> Array:
        """(requests, depth) items in no order, and then -1."""
        listed = np.empty((len(requests.users), depth), np.int32)
        self._run(requests, bans, None, None, depth, (None, None, listed), n_threads)
        return listed

    def histories(self, requests: Requests, most: int, n_threads: int | None) -> Array:
        """(requests, most): the distinct items of each history, latest first, and then -1."""
        listed = np.empty((len(requests.users), most), np.int32)
        self._run(requests, Exclusions(), None, None, 0, (None, None, listed), n_threads)
        return listed

    def raw_inputs(self, requests: Requests, starts: Array, items: Array, n_threads: int | None) -> Array:
        """For each request's own candidates, before they are scaled."""
        inputs = np.empty((len(items), self.layout.inputs.shape[1]), np.float32)
        self._run(requests, Exclusions(), starts, items, 0, (inputs, None, None), n_threads)
        return inputs

    def scores(self, requests: Requests, starts: Array, items: Array, n_threads: int | None) -> Array:
        scores = np.empty(len(items), np.float32)
        self._run(requests, Exclusions(), starts, items, 0, (None, scores, None), n_threads)
        return scores

    def best(
        self,
        requests: Requests,
        bans: Exclusions,
        candidates: Array | None,
        depth: int,
        k: int,
        n_threads: int | None,
        advance: Callable[[int], object] | None = None,
    ) -> tuple[Array, Array]:
        """Scores and items, each (requests, k) and best first, then -1. With `candidates`, positions among those."""
        shape = len(requests.users), k
        require_memory("the result", shape, 48, "lower k, or pass fewer contexts at a time")
        scores, best = np.empty(shape, np.float32), np.empty(shape, np.int32)
        if k:
            self._run(requests, bans, None, candidates, depth, (None, scores, best), n_threads, advance)
        return scores, best

    def _run(
        self,
        requests: Requests,
        bans: Exclusions,
        starts: Array | None,
        candidates: Array | None,
        depth: int,
        outputs: tuple[Array | None, Array | None, Array | None],
        n_threads: int | None,
        advance: Callable[[int], object] | None = None,
    ) -> None:
        n_requests = len(requests.users)
        each = depth if candidates is None else len(candidates) // (1 if starts is None else n_requests or 1)
        step = ROUND_CANDIDATES // (each + REQUEST_WORK // CANDIDATE_WORK) + 4
        threads = min(thread_count(n_threads, n_requests * (REQUEST_WORK + CANDIDATE_WORK * each)), n_requests)
        for first in range(0, n_requests, step):
            checkpoint()
            stop = min(first + step, n_requests)
            asked = self.recent, self.catalogue, requests, bans, starts, candidates, depth
            self.scorer.run(*asked, *outputs, first, stop, threads)
            if advance is not None:
                advance(stop - first)

"""What a feature block calls to declare its views, tables and inputs, and the assembly of all that for the kernels."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.flattenings.neighbours import Neighbours, to_halves
from cmf_core.flattenings.recent import FIRST_SEEN, LAST_SEEN, N_COUNTERS, count_items, counts_at, joined_counts
from cmf_core.ranker import tables
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.shard import Shard
from cmf_core.ranker.tables import N_KINDS, N_VIEWS, SLOTS, UNIT, ItemTables, Layout, Source

NEVER = float("inf")


class View(NamedTuple):
    """A weighting of events. Each half-life is in steps or in seconds."""

    steps: float = NEVER
    offset: int = 0  # the step that weighs most
    seconds: float = NEVER  # before now
    session: float = NEVER  # before the user's latest event
    kind: int | None = None  # the only one that counts
    cap: float = 1e30  # of an item's weight

    def rates(self) -> list[float]:
        by_kind = [float(self.kind in (None, kind)) for kind in range(N_KINDS)]
        return [1 / self.steps, self.offset, 1 / self.seconds, 1 / self.session, self.cap, *by_kind]


ALL, LAST, PREVIOUS = View(cap=1), View(steps=0.01), View(steps=0.01, offset=1)
RECENT, LATELY = View(steps=2), View(steps=8)


def main_views(corpus: Corpus) -> dict[str, View]:
    return {"all": ALL, "recent": RECENT, "last": LAST} if corpus.traits.ordered else {"all": ALL}


class Feature(NamedTuple):
    """A number for each candidate: of the history, of its counts, of its values, of a source, or just one."""

    area: str | int
    place: int = 0


ONE = Feature("one")


class Input(NamedTuple):
    name: str
    feature: Feature
    times: int  # a feature of the request, as is the next
    per: int
    knee: float
    prior: float
    contextual: bool


class Builder:
    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self.block = corpus, ""
        self.inputs: list[Input] = []
        self.boost: tuple[View, float] | None = None
        self.trend, self.popular_share, self.own_share, self.embedding = View(), 0.0, 0.0, -1
        self.own_retrieval = np.zeros(N_VIEWS, np.float32)
        self._views: list[View] = []
        self._counters = [View()]
        self._values = [np.log(corpus.audiences)]
        self._sources: list[Source] = []

    def view(self, view: View) -> int:
        """Its number, which is also the request's feature for the history's total weight in it."""
        return _number(self._views, view, N_VIEWS)

    def counter(self, view: View) -> Feature:
        """All users' events of the candidate, weighed by time and kind. Updates keep it current."""
        return Feature("counts", _number(self._counters, view, N_COUNTERS))

    def value(self, by_item: Array) -> Feature:
        self._values.append(by_item)
        return Feature("values", len(self._values) - 1)

    def source(self, source: Source, views: Sequence[View] = ()) -> int:
        self._sources.append(source._replace(views=np.array([*map(self.view, views)], np.int32)) if views else source)
        return len(self._sources) - 1

    def neighbours(self, found: Neighbours, retrieval: dict[View, float], reach: int) -> int:
        """A source whose feature 4 v + c is the history in view v through channel c. The first channel retrieves."""
        # Scaled so that the usual event's best neighbour counts one, whatever the table.
        usual = float(np.average(found.peaks[:, 0], weights=self.corpus.audiences)) + 1e-20
        weights = np.zeros(SLOTS, np.float32)
        weights[: len(retrieval)] = np.array([*retrieval.values()]) / usual
        n_items = len(found.peaks)
        source = Source("neighbours", n_items, n_items, retrieval=weights, reach=reach, table=found.table)
        return self.source(source._replace(by_row=found.peaks), list(retrieval))

    def vectors(
        self, left: Array, right: Array, views: Sequence[View], reach: int, cold_start: Array | None = None
    ) -> int:
        """A source whose feature v is the inner product of the history's mean in view v with the candidate."""
        ours = _padded(to_halves(left))
        theirs = ours if right is left else _padded(to_halves(right))
        source = Source("embedding", len(ours), ours.shape[1], reach=reach, left=ours, right=theirs)
        return self.source(source._replace(cold_start=cold_start), views)

    def band(self, by_column: Array, in_history: Array, by_candidate: Array, reach: int) -> int:
        """A source whose one feature is an inner product in `embedding`, under these weights and scales.

        It shares that table's memory, whose reading takes much of a list's time.
        """
        used = np.flatnonzero(by_column)
        first, stop = (used[0] // 32 * 32, used[-1] + 1) if len(used) else (0, 1)
        weights = _padded(to_halves(by_column[None, first:stop]))[0]
        source = Source("band", len(in_history), len(weights), reach=reach, by_column=weights, column=int(first))
        return self.source(source._replace(by_row=in_history.astype("f4"), by_item=by_candidate.astype("f4")), [ALL])

    def of_source(self, source: int, index: int = 0) -> int:
        """A request's feature: the most that a source of neighbours could give, or whether it has cues."""
        return tables.BY_SOURCE + source * SLOTS * SLOTS + index

    def input(
        self,
        name: str,
        feature: Feature = ONE,
        *,
        times: int = UNIT,
        per: int = UNIT,
        knee: float = 0.2,
        prior: float = 0,
        contextual: bool = False,
    ) -> None:
        """Give the networks a feature, times and over features of the request.

        It is linear up to `knee` times its usual size, and logarithmic beyond; a negative knee is absolute.
        `prior` is its weight before any learning. A contextual one counts only where a request gives a time or context.
        """
        self.inputs.append(Input(f"{self.block}: {name}", feature, times, per, knee, prior, contextual))

    def finish(self) -> tuple[ItemTables, Layout]:
        self.inputs.sort(key=lambda declared: declared.contextual)
        return self._tables(), self._layout()

    def _tables(self) -> ItemTables:
        corpus, trend = self.corpus, self.counter(self.trend).place
        views, counters = np.zeros((5 + N_KINDS, N_VIEWS), np.float32), np.zeros((5 + N_KINDS, N_COUNTERS), np.float32)
        for out, declared in (views, self._views), (counters, self._counters):
            out[:, : len(declared)] = np.transpose([view.rates() for view in declared])
        counters = counters[[2, *range(5, 5 + N_KINDS)]]
        counts = corpus.total(_item_counts, counters, join=partial(joined_counts, counters=counters))
        current = counts_at(counts, counters, counts[counts[:, 0] > 0, LAST_SEEN].max(initial=-NEVER))
        # An item that has only just come has had little time to be counted, so it goes by its rate.
        ages = counts[counts[:, 0] > 0, LAST_SEEN].max(initial=0) - counts[:, FIRST_SEEN]
        rates, boosts = current[:, trend] / (1.02 - np.exp2(-np.maximum(ages, 0) * counters[0, trend])), None
        if self.boost is not None:
            lately, usual = current[:, self.counter(self.boost[0]).place], current[:, 0]
            share = (lately.sum() + 1e-9) / (usual.sum() + 1e-9)
            boosts = (((lately / share + 0.1 * usual + 1) / (usual + 1)) ** self.boost[1]).astype(np.float32)
        return ItemTables(
            *(corpus.log, views, np.array(corpus.traits.contexts, np.int32), counters, trend, counts),
            *(np.column_stack(self._values).astype(np.float32), self._sources, self.embedding),
            *(corpus.item_descriptions, corpus.user_descriptions, boosts),
            np.argsort(-rates, kind="stable").astype(np.int32),
            *(self.own_retrieval, round(256 * self.popular_share), round(256 * self.own_share)),
        )

    def _layout(self) -> Layout:
        areas = {declared.feature.area for declared in self.inputs}
        read = [number in areas for number in range(len(self._sources))]
        layout = Layout.of(len(self.corpus.traits.contexts), len(self._values), self._sources, read)
        starts: dict[str | int, int] = {"own": 0, "counts": layout.counts_at, "values": layout.values_at}
        starts.update([("one", layout.stride - 1), *enumerate(layout.sources_at)])
        inputs = np.full((3, -(-len(self.inputs) // 16) * 16), [[0], [tables.ZERO], [UNIT]], np.int32)
        for column, declared in enumerate(self.inputs):
            inputs[:, column] = starts[declared.feature.area] + declared.feature.place, declared.times, declared.per
        return layout._replace(inputs=inputs, names=[declared.name for declared in self.inputs])


def _item_counts(shard: Shard, counters: Array) -> Array:
    return count_items(shard.log.events, counters, shard.n_items, shard.n_threads)


def _padded(vectors: Array) -> Array:
    return np.pad(vectors, [(0, 0), (0, lacking)]) if (lacking := -vectors.shape[1] % 32) else vectors


def _number(declared: list[View], view: View, most: int) -> int:
    if view not in declared:
        if len(declared) == most:
            raise ValueError(f"the kernels have room for {most} of these, and {view} is one more")
        declared.append(view)
    return declared.index(view)

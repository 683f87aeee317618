"""The lists that a ranker must beat: popularity, trending, own history, item-kNN and a Markov chain."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.types import Array, SparseArray
from cmf_core.evaluation.lists import Events, Lists
from cmf_core.evaluation.splits import number_steps
from cmf_core.flattenings.neighbours import Neighbours, top_product
from cmf_core.flattenings.pairs import distinct_rows
from cmf_core.flattenings.sparse import Sparse, by_entry, one_hot, with_values
from cmf_core.serving.additions import Addition
from cmf_core.serving.top_k import Block, Candidates, top_k

NEIGHBOURS = 400  # kept for each item
LONGEST_HISTORY, LARGEST_BASKET = 2000, 200  # longer ones are thinned when pairs are counted, which costs their square
REACH = 5  # baskets
PERIODS = 64  # at which trends are counted, for lists that are asked at many times
FAINTEST = 1e-9  # keeps what has decayed above what fills a list, and products of both within float32
# The powers of an item's count and of its neighbour's that divide a co-occurrence. The first chooses the neighbours.
SCALINGS = ((0.7, 0.3), (0.5, 0.5), (1.0, 0.0), (1.0, 0.6))


class Settings(NamedTuple):
    by_user: bool = False  # whether popularity counts a user's events of one item as one
    goal_weight: float = 1
    trend: float = np.inf  # the half-life of popularity, in the clock's units
    memory: float = np.inf  # the half-life of a user's events
    decay: float = 1  # of a user's events, for each basket since
    scaling: int = 0
    freshness: float = 0  # the power of an item's trend, as a share of its popularity, that multiplies its score
    reach: int = 1
    own_weight: float = 0
    prior: float = 1  # the weight of overall popularity beside a context's


Product = tuple[SparseArray, SparseArray]  # (lists, anything) and (anything, items)


class Scores(NamedTuple):
    products: Sequence[Product] = ()
    trend_weight: float = FAINTEST**2  # by default, what is trending only fills the places that are left


class Counts:
    """What the baselines count in some training events. Each table is made when it is first needed."""

    def __init__(self, events: Events, n_users: int, n_items: int, n_threads: int | None) -> None:
        self.events, self.n_users, self.n_items, self.n_threads = events, n_users, n_items, n_threads
        self.people = events.take(np.flatnonzero(events.users >= 0))
        self._moves: dict[int, SparseArray] = {}

    def weights(self, events: Events, settings: Settings) -> Array:
        return np.asarray(events.weights * np.where(events.counts, 1, 1 / settings.goal_weight))

    @cached_property
    def _repeats(self) -> Array:
        pairs = distinct_rows([self.events.users, self.events.items])[0]
        return np.where(self.events.users < 0, 1, np.bincount(pairs)[pairs])

    def trends(self, settings: Settings, times: Array | None = None) -> tuple[Array, Array | None]:
        """Decayed counts as (periods, items) with a peak of one; and each time's period, if there are several."""
        events = self.events
        weights = self.weights(events, settings) / (self._repeats if settings.by_user else 1)
        periods = None
        if events.times is None or settings.trend == np.inf:
            table = np.bincount(events.items, weights, self.n_items)[None]
        else:
            ends = np.array([events.times.max()])
            if times is not None and (times < ends[0]).any():
                times = np.fmin(times, ends[0])
                ends = np.unique(np.quantile(times, np.arange(1, PERIODS + 1) / PERIODS))
                periods = np.searchsorted(ends, times).clip(max=len(ends) - 1)
            own = np.searchsorted(ends, events.times).clip(max=len(ends) - 1)
            ages = ends[own] - events.times
            weights = np.where(ages < 0, 0, weights * np.exp2(-np.abs(ages) / settings.trend))
            table = np.bincount(own * self.n_items + events.items, weights, len(ends) * self.n_items)
            table = table.reshape(len(ends), -1)
            for period, gap in enumerate(np.diff(ends)):
                table[period + 1] += table[period] * np.exp2(-gap / settings.trend)
        return np.maximum(table / (table.max(axis=1, keepdims=True) + 1e-300), FAINTEST), periods

    @cached_property
    def steps(self) -> Array:
        return number_steps(self.people.users, self.people.keys)

    def _since_last(self, values: Array) -> Array:
        last = np.full(self.n_users, -np.inf)
        np.maximum.at(last, self.people.users, values.astype(float))
        return np.asarray(last[self.people.users] - values)

    @cached_property
    def _steps_back(self) -> Array:
        return self._since_last(self.steps)

    @cached_property
    def _ages(self) -> Array:
        assert self.people.times is not None
        return self._since_last(self.people.times)

    @cached_property
    def _own_events(self) -> SparseArray:
        return one_hot(self.people.users, self.n_users).T.tocsr()

    def histories(self, users: Array, settings: Settings) -> SparseArray:
        """(users, items) of decayed counts, with a guest's row empty."""
        own = one_hot(users, self.n_users) @ self._own_events
        rows = own.indices
        weights = self.weights(self.people, settings)[rows]
        if settings.memory < np.inf:
            weights *= np.exp2(-self._ages[rows] / settings.memory)
        if settings.decay < 1:
            weights *= settings.decay ** self._steps_back[rows]
        layout = np.maximum(weights, FAINTEST).astype(np.float32), self.people.items[rows], own.indptr
        histories = sp.csr_array(layout, (len(users), self.n_items))
        histories.sum_duplicates()
        return histories

    def _incidence(self, owners: Array, n_owners: int, most: int) -> SparseArray:
        """(owners, items) of ones, thinned at random to about `most` in a row."""
        matrix = sp.csr_array((np.ones(len(owners), bool), (owners, self.people.items)), (n_owners, self.n_items))
        matrix.data = np.random.default_rng(0).random(matrix.nnz) * by_entry(matrix, np.diff(matrix.indptr)) < most
        matrix.eliminate_zeros()
        return matrix.astype(np.float32)

    @cached_property
    def neighbours(self) -> Neighbours:
        """Co-occurrence, in which a user counts for less the more items they have, as in RP3beta."""
        had = self._incidence(self.people.users, self.n_users, LONGEST_HISTORY)
        shared = with_values(had, 1 / by_entry(had, np.diff(had.indptr)))
        by_row, by_column = (np.maximum(had.sum(axis=0), 1)[:, None] ** -powers for powers in np.array(SCALINGS).T)
        return top_product(had.T.tocsr(), shared, by_row, by_column, NEIGHBOURS, self.n_threads, skip_diagonal=False)

    def moves(self, reach: int) -> SparseArray:
        """(items, items): how often one follows another within `reach` baskets, the nearer counting for more."""
        if reach not in self._moves:
            n_steps = int(self.steps.max(initial=0)) + 1
            baskets, owners = self._incidence(self.steps, n_steps, LARGEST_BASKET), np.zeros(n_steps, np.int32)
            owners[self.steps] = self.people.users
            ahead: SparseArray = sp.csr_array((n_steps, n_steps), dtype=np.float32)
            for lag in range(1, min(reach + 1, n_steps)):
                same = np.flatnonzero(owners[lag:] == owners[:-lag])
                ahead += sp.csr_array((np.full(len(same), 0.6 ** (lag - 1)), (same, same + lag)), (n_steps, n_steps))
            following, leading = ahead @ baskets, baskets.T.tocsr()
            scales = 1 / (leading @ following.sum(axis=1) + 1), np.ones(self.n_items)
            found = top_product(leading, following, *scales, NEIGHBOURS, self.n_threads, skip_diagonal=False)
            self._moves[reach] = found.channel(0).to_matrix(self.n_items).sorted_indices()
        return self._moves[reach]

    def refreshed(self, table: SparseArray, settings: Settings) -> SparseArray:
        if not settings.freshness:
            return table
        now, ever = (self.trends(own)[0][0] for own in (settings, settings._replace(trend=np.inf)))
        return with_values(table, table.data * ((now / ever) ** settings.freshness)[table.indices])


Baseline = Callable[[Counts, Lists, Settings], Scores]


def trending(counts: Counts, lists: Lists, settings: Settings) -> Scores:
    return Scores(trend_weight=1)


def in_context(counts: Counts, lists: Lists, settings: Settings) -> Scores:
    """Each item's share of the events with the same value, summed over the given columns."""
    events, products = counts.events, []
    for seen, asked in zip(events.contexts.T, lists.contexts.T, strict=True):
        size = int(max(seen.max(), asked.max())) + 1
        table = sp.csr_array((counts.weights(events, settings), (seen, events.items)), (size, counts.n_items))
        shares = with_values(table, table.data / by_entry(table, table.sum(axis=1) + 1))
        products.append((one_hot(asked, size), shares))
    return Scores(products, settings.prior / counts.trends(settings)[0].sum())


def own_history(counts: Counts, lists: Lists, settings: Settings) -> Scores:
    ties = 1 + 1e-4 * counts.trends(settings)[0][0]
    return Scores([(counts.histories(lists.users, settings), sp.diags_array(ties, format="csr"))])


def item_knn(counts: Counts, lists: Lists, settings: Settings) -> Scores:
    table = counts.neighbours.channel(settings.scaling).to_matrix(counts.n_items)
    return Scores([(counts.histories(lists.users, settings), counts.refreshed(table, settings))])


def markov(counts: Counts, lists: Lists, settings: Settings) -> Scores:
    histories = counts.histories(lists.users, settings)
    products = [(histories, counts.refreshed(counts.moves(settings.reach), settings))]
    if settings.own_weight:
        products.append((histories, settings.own_weight * sp.eye_array(counts.n_items, format="csr")))
    return Scores(products)


def best_items(baseline: Baseline, counts: Counts, lists: Lists, settings: Settings, k: int) -> Array:
    """(lists, at most k) items, best first, and then -1."""
    scores, (trends, periods) = baseline(counts, lists, settings), counts.trends(settings, lists.times)
    n_lists = len(lists.users)
    picks = Sparse.picking(np.zeros(n_lists, np.int32) if periods is None else periods.astype(np.int32))
    selectors = [Sparse.of(selector) for selector, _ in scores.products]
    additions = [Addition(Sparse.of(t if t.has_sorted_indices else t.sorted_indices())) for _, t in scores.products]
    candidates = Candidates(counts.n_items, np.float32, table=scores.trend_weight * trends, additions=additions)

    def block(start: int, stop: int) -> Block:
        rows = slice(start, stop)
        return Block(picks=picks.run(rows), selectors=[selector.run(rows) for selector in selectors])

    own = None
    if lists.new_only:
        own = Sparse.picking(np.arange(n_lists, dtype=np.int32)), counts.histories(lists.users, Settings())
    return top_k(candidates, block, n_lists, k, own, counts.n_threads)[1]

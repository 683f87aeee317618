"""The features that the ranker blends. Each is a function of the counts, and a product that the top-k can take."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from cmf_core import _native
from cmf_core._threads import thread_count
from cmf_core._types import Array, SparseArray
from cmf_core.base.additions import Addition, Places
from cmf_core.base.sparse import Sparse, by_entry, take_rows, with_values
from cmf_core.base.spectrum import sparse_times_dense
from cmf_core.base.top_k import Block, Candidates
from cmf_core.ranker.counts import Tally
from cmf_core.ranker.covariance import RANK, Covariance, Histories
from cmf_core.ranker.layout import Layout

# The dense features: bands of eigenvectors that share a weight, then two of popularity.
EDGES = np.array([0, 1, 4, 8, 16, 32, RANK, RANK + 1, RANK + 2], np.intp)
WIDTHS = np.diff(EDGES)
DENSE_KINDS = ["band"] * 6 + ["log_popularity", "popularity"]
NEIGHBOURS_FEATURE = len(DENSE_KINDS)
HISTORY_POWER, HISTORY_SHRINK = 0.75, 0.2
HABIT_PRIOR = 3.0
GATHER_WORK = 16  # simple operations for one listed item's features

Source = str | tuple[int, ...]  # what selects a term's rows: "history", or the modes whose labels do


class Contexts(NamedTuple):
    codes: Mapping[int, Array]  # of the user and the context modes; -1 is unknown
    shares: Mapping[int, Sparse]  # (rows, labels), for the context and attribute modes that are given

    def take(self, rows: Array) -> "Contexts":
        rows = rows.astype(np.int32, copy=False)
        codes = {mode: codes.take(rows) for mode, codes in self.codes.items()}
        return Contexts(codes, {mode: shares.take(rows) for mode, shares in self.shares.items()})

    def run(self, rows: slice) -> "Contexts":
        codes = {mode: codes[rows] for mode, codes in self.codes.items()}
        return Contexts(codes, {mode: shares.run(rows) for mode, shares in self.shares.items()})


class Term(NamedTuple):
    kind: str
    source: Source
    table: SparseArray  # (rows, items)


class Query(NamedTuple):
    left: Array
    selectors: list[Sparse]  # by term

    def run(self, rows: slice) -> "Query":
        return Query(self.left[rows], [selector.run(rows) for selector in self.selectors])


class Features:
    def __init__(
        self,
        layout: Layout,
        tallies: Mapping[tuple[int, ...], Tally],
        shares: Mapping[int, SparseArray | None],
        n_items: int,
        unit: float,
        repeats: bool,
        covariance_of: Callable[[Histories], Covariance],
    ) -> None:
        """`shares` gives each code's share of each label, for the modes that have sets."""
        self.layout, self.n_items = layout, n_items
        tables = {modes[:-1]: tally.to_matrix(unit, n_items) for modes, tally in tallies.items()}
        self._keys = {modes[:-1]: tally.keys for modes, tally in tallies.items()}
        own = tables[(layout.user,)]
        histories = Histories(own)
        self.covariance, self.user_counts = covariance_of(histories), histories.user_degrees.astype(float)

        item_counts = np.bincount(own.indices, own.data, n_items) + 0.5
        self.popularity = item_counts / item_counts.sum()
        breadth = float(1 / (self.popularity @ self.popularity))  # the effective number of items
        log_popularity = np.log(self.popularity * n_items).astype(np.float32)
        vectors, degrees = self.covariance.vectors[:, :RANK], histories.item_degrees
        self.right = np.column_stack([vectors, log_popularity, degrees * (breadth / degrees.sum())])
        shrink = (histories.user_degrees / histories.user_mean + HISTORY_SHRINK) ** -HISTORY_POWER / histories.user_mean
        self._history = Sparse.of(histories.matrix).scaled(shrink)
        self._projection = vectors * (histories.item_scales * (breadth * histories.item_mean**0.5))[:, None]

        self.seen = with_values(own, np.ones(own.nnz, np.float32))
        self.terms = [
            Term("neighbours", "history", self.covariance.neighbours),
            Term("seen", (layout.user,), self.seen),
        ]
        for mode in (*layout.contexts, *layout.attributes):
            table = tables[(mode,)]
            if (share := shares[mode]) is not None:
                table = (share.T @ table).tocsr().sorted_indices()
            lift = with_values(table, np.log1p(table.data / (n_items * self.popularity[table.indices])))
            self.terms.append(Term("context" if mode in layout.contexts else "attribute", (mode,), lift))
        if repeats:
            self.terms += self._habits(tallies, tables, unit, log_popularity)
        self.kinds = np.array(DENSE_KINDS + [term.kind for term in self.terms])
        self._tables = [Sparse.of(term.table) for term in self.terms]

    def _habits(
        self,
        tallies: Mapping[tuple[int, ...], Tally],
        tables: Mapping[tuple[int, ...], SparseArray],
        unit: float,
        log_popularity: Array,
    ) -> list[Term]:
        user = self.layout.user
        own, whole = tables[(user,)], tallies[user, self.layout.item]
        totals = own.sum(axis=1)
        values = {
            "own": np.log1p(own.data),
            "own_activity": by_entry(own, np.log1p(totals)),
            "own_popularity": log_popularity[own.indices],
        }
        terms = [Term(kind, (user,), with_values(own, data)) for kind, data in values.items()]
        for mode in self.layout.contexts:
            table, keys = tables[user, mode], self._keys[user, mode]
            assert keys is not None
            users = by_entry(table, keys.firsts())
            usual = (whole.weights[whole.cells.find(users, table.indices)] / unit + 1e-12) / (totals[users] + 1e-12)
            terms.append(Term("habit", (user, mode), with_values(table, np.log1p(table.data / (HABIT_PRIOR * usual)))))
        return terms

    def _of_users(self, users: Array, n_threads: int | None) -> tuple[Array, dict[Source, Sparse]]:
        """What depends on the user alone: the dense side, and two of the selectors."""
        history, left = self._history.take(users), np.ones((len(users), EDGES[-1]), np.float32)
        left[:, :RANK] = sparse_times_dense(history, self._projection, n_threads)
        return left, {"history": history, (self.layout.user,): Sparse.picking(users)}

    def _of_contexts(self, contexts: Contexts) -> dict[Source, Sparse]:
        """The other selectors."""
        users, selectors = contexts.codes[self.layout.user], dict[Source, Sparse]()
        for source in (term.source for term in self.terms if not isinstance(term.source, str)):
            if (keys := self._keys[source]) is not None:
                selectors[source] = Sparse.picking(keys.find(users, contexts.codes[source[1]]))
            elif source[0] != self.layout.user:
                selectors[source] = contexts.shares.get(source[0]) or Sparse.empty(len(users))
        return selectors

    def query(self, contexts: Contexts, n_threads: int | None) -> Query:
        left, selectors = self._of_users(contexts.codes[self.layout.user], n_threads)
        selectors |= self._of_contexts(contexts)
        return Query(left, [selectors[term.source] for term in self.terms])

    def candidates(
        self, items: Array | None = None, guessed: Array | None = None, stand_in: Array | None = None
    ) -> Candidates:
        """Every item, or some. One that is unknown (-1) has its `guessed` row, and a stand-in for neighbours."""
        right, places = self.right, None
        if items is not None and not (places := Places(items, self.n_items)).are_codes:
            right = take_rows(right, items)
            if guessed is not None and stand_in is not None:
                right = np.hstack([right, np.zeros_like(right)])
                right[items < 0] = np.hstack([guessed, guessed * stand_in.repeat(WIDTHS)])
        return Candidates(len(right), np.float32, right, additions=[Addition(table, places) for table in self._tables])

    def block(self, query: Query, weights: Array, with_new: bool = False) -> Block:
        """`weights` is (rows, features)."""
        left = query.left * weights[:, : len(DENSE_KINDS)].repeat(WIDTHS, axis=1)
        if with_new:
            left = np.hstack([left, query.left * weights[:, NEIGHBOURS_FEATURE, None]])
        by_term = zip(query.selectors, weights.T[len(DENSE_KINDS) :], strict=True)
        return Block(left, selectors=[part.scaled(own) for part, own in by_term])

    def gather(self, query: Query, starts: Array, items: Array, n_threads: int | None) -> Array:
        """(features, listed items), for lists of known items, none of which is empty."""
        by_term = [(starts, selector) for selector in query.selectors]
        return self._gather(query.left, starts, items, by_term, None, thread_count(n_threads, GATHER_WORK * len(items)))

    def at_events(self, contexts: Contexts, items: Array, by_neighbour: Sparse) -> Array:
        """(features, events), for known items, on one thread. A run of one user's events shares that user's work."""
        users = contexts.codes[self.layout.user]
        starts = np.flatnonzero(np.concatenate([[True], users[1:] != users[:-1], [True]])).astype(np.int64, copy=False)
        left, by_user = self._of_users(users[starts[:-1]], 1)
        each = np.arange(len(users) + 1, dtype=np.int64)
        lists = {source: (starts, selector) for source, selector in by_user.items()}
        lists |= {source: (each, selector) for source, selector in self._of_contexts(contexts).items()}
        by_term = [lists[term.source] for term in self.terms]
        return self._gather(left, starts, items, by_term, by_neighbour, 1)

    def at_new_items(self, users: Array, guessed: Array, stand_in: Array) -> Array:
        """(features, events), for items that have only a guessed row of `right`."""
        distinct, rows = np.unique(users, return_inverse=True)
        values = np.zeros((len(self.kinds), len(users)), np.float32)
        bands = np.add.reduceat(self._of_users(distinct, 1)[0][rows] * guessed, EDGES[:-1], axis=1)
        values[: len(DENSE_KINDS)], values[NEIGHBOURS_FEATURE] = bands.T, (bands * stand_in).sum(axis=1)
        return values

    def _gather(
        self,
        left: Array,
        starts: Array,
        items: Array,
        by_term: list[tuple[Array, Sparse]],
        by_neighbour: Sparse | None,
        threads: int,
    ) -> Array:
        """Each term has a selector, and where the items of each of its rows start."""
        out, kernels = np.empty((len(self.kinds), len(items)), np.float32), _native.ranking
        kernels.gather_bands(out[: len(DENSE_KINDS)], starts, items, left, self.right, EDGES, threads)
        for feature, ((runs, selector), table) in enumerate(zip(by_term, self._tables, strict=True), len(DENSE_KINDS)):
            transposed = by_neighbour if feature == NEIGHBOURS_FEATURE else None
            kernels.gather_product(out[feature], runs, items, selector, table, transposed, self.n_items, threads)
        return out


def count_features(layout: Layout, repeats: bool) -> int:
    return len(DENSE_KINDS) + 2 + len(layout.contexts) + len(layout.attributes) + repeats * (3 + len(layout.contexts))

"""Events as codes, and the lists that held-out ones ask for."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.types import Array, SparseArray
from cmf_core.flattenings.pairs import distinct_rows


class Events(NamedTuple):
    users: Array  # int32; -1 for a guest
    items: Array  # int32
    counts: Array  # bool: whether it meets the goal
    weights: Array
    times: Array | None
    orders: Array | None
    contexts: Array  # int32 (events, parts of the given columns)

    def take(self, rows: Array) -> Events:
        return Events(*(None if column is None else column[rows] for column in self))  # type: ignore[arg-type]

    @property
    def keys(self) -> list[Array]:
        """What orders a user's events."""
        return [key for key in (self.times, self.orders) if key is not None]


class Lists(NamedTuple):
    users: Array
    times: Array | None  # None if all are asked at the end of the training events
    contexts: Array
    relevant: SparseArray  # (lists, items), with the items that no list can hold
    examples: Array  # each list's earliest event
    new_only: bool  # whether a user's own items are left out

    @property
    def n_relevant(self) -> Array:
        return np.asarray(np.diff(self.relevant.indptr))

    def hits(self, best: Array) -> tuple[Array, Array]:
        """The row and rank of each relevant item in (lists, k) items, where -1 is an empty place."""
        rows, places = np.nonzero(best >= 0)
        found = self.relevant[rows, best[rows, places]] if len(rows) else np.zeros(0, bool)
        return rows[found], places[found] + 1


def wanted_rows(train: Events, test: Events, new_only: bool) -> Array:
    """The held-out events that a list should hold. Guests are not one user, so theirs count only if all are guests."""
    wanted = test.counts & ((test.users >= 0) | (test.users < 0).all())
    if new_only:
        pairs = distinct_rows([np.concatenate([train.users, test.users]), np.concatenate([train.items, test.items])])[0]
        known, asked = np.split(pairs, [len(train.users)])
        wanted &= (asked > known.max()) | (test.users < 0)
    return np.flatnonzero(wanted)


def make_lists(test: Events, rows: Array, keys: list[Array], n_items: int, new_only: bool, timed: bool) -> Lists:
    """A list for each user and distinct value of the `keys`, or for each event of a guest."""
    if test.times is not None:
        rows = rows[np.argsort(test.times[rows], kind="stable")[::-1]]
    owners = np.where(test.users[rows] < 0, -1 - rows, test.users[rows])
    numbers, last = distinct_rows([owners, *(key[rows] for key in keys)])
    relevant = sp.csr_array((np.ones(len(rows), bool), (numbers, test.items[rows])), (len(last), n_items))
    first = test.take(rows[last])
    return Lists(first.users, first.times if timed else None, first.contexts, relevant, rows[last], new_only)

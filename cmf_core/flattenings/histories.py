"""Events as codes, and a log of them in the order of users and time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.flattenings.order import Order
from cmf_core.flattenings.sparse import starts_of
from cmf_core.runtime.threads import take, thread_count


class Events(NamedTuple):
    """A column is None where the log has no such thing."""

    users: Array  # int32, as are the items
    items: Array
    times: Array | None = None  # float64 seconds
    orders: Array | None = None  # float64
    weights: Array | None = None  # float32
    kinds: Array | None = None  # uint8: zero for an event that lists should predict
    contexts: Array | None = None  # int32 (events, contexts)

    @property
    def size(self) -> int:
        return len(self.items)

    def take(self, rows: Array | slice, n_threads: int | None = 1) -> Events:
        def of(column: Any) -> Any:
            return column[rows] if isinstance(rows, slice) else take(column, rows, n_threads)

        return Events._make(column if column is None else of(column) for column in self)

    @classmethod
    def joined(cls, parts: Sequence[Events]) -> Events:
        if any(part.weights is not None for part in parts):
            parts = [part._replace(weights=part.all_weights()) for part in parts]
        return cls(*(None if c[0] is None else np.concatenate(c) for c in zip(*parts, strict=True)))  # type: ignore[arg-type]

    def all_weights(self) -> Array:
        return np.ones(self.size, np.float32) if self.weights is None else self.weights


@dataclass(frozen=True)
class Histories:
    """Each user's events, earliest first. Those that tie in time and order are one step: a basket."""

    events: Events
    starts: Array  # int64, by user

    @classmethod
    def of(cls, events: Events, n_users: int, n_threads: int | None = 1) -> Histories:
        """From events in any order."""
        if events.size and (events.users[1:] < events.users[:-1]).any():
            order = Order.by(events.users, n_users).arranged(np.arange(events.size, dtype=np.int32), n_threads)
            events = events.take(order, n_threads)
        starts, rows = starts_of(np.bincount(events.users, minlength=n_users)), np.empty(events.size, np.int32)
        if events.size:
            native.counting.sort_runs(events, starts, rows, thread_count(n_threads, 8 * events.size))
        return cls(events.take(rows, n_threads), starts)

    @property
    def n_users(self) -> int:
        return len(self.starts) - 1

    def where(self, kept: Array, n_threads: int | None = 1) -> Histories:
        rows = np.flatnonzero(kept)
        return Histories(self.events.take(rows, n_threads), np.searchsorted(rows, self.starts))

    @cached_property
    def step_starts(self) -> Array:
        """The first event of each step, and then the number of events."""
        begins = np.zeros(self.events.size + 1, bool)
        begins[self.starts] = True
        for column in self.events.times, self.events.orders:
            if column is not None:
                begins[1:-1] |= column[1:] != column[:-1]
        return np.flatnonzero(begins)

    @cached_property
    def steps(self) -> Array:
        """Each event's step, counted through all users."""
        return np.repeat(np.arange(len(self.step_starts) - 1, dtype=np.int32), np.diff(self.step_starts))


def runs(firsts: Array, stops: Array) -> tuple[Array, Array]:
    """Several ranges end to end: where each begins in the result, and their numbers."""
    starts = starts_of(stops - firsts)
    return starts, np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], stops - firsts)

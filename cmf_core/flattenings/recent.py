"""The events that have come since a log was last sorted, which readers use while a writer adds to them."""

from typing import NamedTuple

import numpy as np

from cmf_core import native
from cmf_core.arrays.growing import with_room
from cmf_core.arrays.types import Array
from cmf_core.flattenings.histories import Events
from cmf_core.runtime.threads import thread_count

N_COUNTERS, FIRST_SEEN, LAST_SEEN, COUNTER_WIDTH = 8, 8, 9, 10  # of a row of counts, as in counters.pxd
MOST_RISING = 32


def count_items(events: Events, counters: Array, n_items: int, n_threads: int | None = 1) -> Array:
    """Each item's decayed counts as of its last event. `counters` has their rates, and then a row for each kind."""
    counts = np.zeros((n_items, COUNTER_WIDTH))
    if events.size:
        native.counting.count_log(events, counters, counts, thread_count(n_threads, events.size))
    return counts


def counts_at(counts: Array, counters: Array, now: float | Array) -> Array:
    """(items, N_COUNTERS)."""
    return np.asarray(counts[:, :N_COUNTERS] * np.exp2(np.minimum(counts[:, LAST_SEEN, None] - now, 0) * counters[0]))


def joined_counts(ours: Array, theirs: Array, counters: Array) -> Array:
    """The counts of two logs' events together."""
    last = np.maximum(ours[:, LAST_SEEN, None], theirs[:, LAST_SEEN, None])
    summed = counts_at(ours, counters, last) + counts_at(theirs, counters, last)
    both = np.column_stack([summed, np.minimum(ours[:, FIRST_SEEN], theirs[:, FIRST_SEEN]), last])
    return np.where(theirs[:, :1] == 0, ours, np.where(ours[:, :1] == 0, theirs, both))


class RecentEvents(NamedTuple):
    """One version of them. Later ones share its arrays, but write only past its `size`, apart from the heads.

    Each event is chained to its user's and its item's previous one, so a reader skips back to what it may see.
    """

    events: Events
    size: int
    user_heads: Array  # int32: the latest event, or -1
    item_heads: Array
    earlier_of_user: Array  # int32, by event
    earlier_of_item: Array
    counts: Array  # by event: its item's, after it
    totals: Array  # the counts of all items together
    rising: Array  # int32: the items of these events that are counted most of late
    end: float  # the time of the log's last event

    @classmethod
    def none(cls, like: Events, counts: Array, counters: Array) -> RecentEvents:
        """To follow a log whose items have these counts."""
        seen = counts[counts[:, 0] > 0]
        end, nothing = float(seen[:, LAST_SEEN].max()) if len(seen) else 0.0, np.empty(0, np.int32)
        totals = np.append(counts_at(seen, counters, end).sum(axis=0), [seen[:, FIRST_SEEN].min(initial=end), end])
        events = like.take(nothing)._replace(weights=np.empty(0, np.float32))
        return cls(events, 0, nothing, nothing, nothing, nothing, counts[:0], totals, nothing, end)

    def added(self, batch: Events, learned_counts: Array, counters: Array, trend: int) -> RecentEvents:
        """The next version. `trend` is the counter by which items rise."""
        first, stop = self.size, self.size + batch.size
        events = Events(*(c if c is None else with_room(c, stop) for c in self.events))  # type: ignore[arg-type]
        for column, values in zip(events, batch, strict=True):
            if column is not None:
                column[first:stop] = 1 if values is None else values
        grown = len(self.earlier_of_user) < stop
        # A head must never lead a reader of an earlier version into arrays that it does not hold.
        user_heads, item_heads = (
            with_room(heads.copy() if grown else heads, int(codes.max()) + 1, -1)
            for heads, codes in ((self.user_heads, batch.users), (self.item_heads, batch.items))
        )
        after = self._replace(
            events=events,
            size=stop,
            user_heads=user_heads,
            item_heads=item_heads,
            earlier_of_user=with_room(self.earlier_of_user, stop),
            earlier_of_item=with_room(self.earlier_of_item, stop),
            counts=with_room(self.counts, stop),
            totals=self.totals.copy(),
        )
        native.counting.link(after, first, stop, counters, learned_counts, after.totals)
        end, items = float(after.totals[LAST_SEEN]), np.unique(np.concatenate([self.rising, batch.items]))
        counts = after.counts[item_heads[items]]
        lately = counts[:, trend] * np.exp2((counts[:, LAST_SEEN] - end) * counters[0, trend])
        return after._replace(rising=items[np.argsort(-lately, kind="stable")[:MOST_RISING]], end=end)

    def visible(self) -> Events:
        return self.events.take(slice(self.size))

"""Some users' whole histories. Every statistic of the items is a sum over such shards."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.types import Array, SparseArray
from cmf_core.flattenings.histories import Histories
from cmf_core.flattenings.sparse import transposed, with_values
from cmf_core.ranker.clock import Clock


@dataclass
class Shard:
    log: Histories
    n_items: int
    guest: int  # the code of the missing user, or -1
    seed: int
    n_threads: int | None
    _shared: dict[Any, Any] = field(default_factory=dict, init=False)

    def shared[T](self, compute: Callable[..., T], *arguments: Any) -> T:
        """`compute(self, *arguments)`, kept from its first call, for work that several steps need."""
        if compute not in self._shared:
            self._shared[compute] = compute(self, *arguments)
        result: T = self._shared[compute]
        return result

    @cached_property
    def people(self) -> Histories:
        """Without the guests, whose events are not one person's."""
        return self.log if self.guest < 0 else self.log.where(self.log.events.users != self.guest, self.n_threads)

    @cached_property
    def _counts_by_item(self) -> SparseArray:
        events = self.people.events
        layout = events.all_weights(), events.items, self.people.starts.astype(np.int32)
        counts = transposed(
            sp.csr_array(layout, (self.people.n_users, self.n_items)), self.n_threads
        )  # which sorts them
        counts.sum_duplicates()
        return counts

    @cached_property
    def counts(self) -> SparseArray:
        """(users, items) total weights."""
        return transposed(self._counts_by_item, self.n_threads)

    @cached_property
    def had(self) -> SparseArray:
        """(users, items): one for an item that the user had, or less if the weight was small."""
        return with_values(self.counts, np.minimum(self.counts.data, 1))

    @cached_property
    def had_by_item(self) -> SparseArray:
        return with_values(self._counts_by_item, np.minimum(self._counts_by_item.data, 1))


class RemoteShards(Protocol):
    """Shards that other processes hold."""

    def total[T](self, of_shard: Callable[..., T], arguments: tuple[Any, ...], join: Callable[[T, T], T]) -> T | None:
        """Each one's `of_shard(shard, *arguments)`, joined. None if they have no events."""

    def timed(self, clock: Clock) -> RemoteShards:
        """With a clock's readings for their real times."""

    def without(self, after: float, items: Array | None) -> RemoteShards:
        """With no event after a time, or of some items."""

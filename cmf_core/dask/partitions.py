"""Reading each partition of a frame on a worker, and joining what the partitions give."""

from collections.abc import Callable
from typing import NamedTuple

import dask

from cmf_core.arrays.types import Array, Name
from cmf_core.dask.conversion import check_unconverted, converts_objects
from cmf_core.dask.tasks import Delayed, Partition, freeze, join_in_tree, task_threads
from cmf_core.models.base import check_sample_weight
from cmf_core.tables.table import as_table

# From a partition's events, their weights, the partition's number and the kernel threads that it may use.
type Reducer[T] = Callable[[Partition, Array | None, int, int], T | None]


class Partitions(NamedTuple):
    parts: list[Delayed]
    weight: Name | None
    n_threads: int | None

    def reduce[T](self, reducer: Reducer[T], join: Callable[[T, T], T], numbers: range | None = None) -> T | None:
        """Of all the partitions, or of some. None if none gives anything."""
        task, settings = dask.delayed(_reduce), (self.weight, len(self.parts), self.n_threads, converts_objects())
        reducer = dask.delayed(reducer)  # so that each worker fetches what it holds once
        return join_in_tree(
            join, [task(reducer, self.parts[i], i, *settings) for i in numbers or range(len(self.parts))]
        )

    def reduce_all[T](self, reducer: Reducer[T], join: Callable[[T, T], T]) -> T:
        if (whole := self.reduce(reducer, join)) is None:
            whose = "" if self.weight is None else f" whose {self.weight!r} is above zero"
            raise ValueError(f"frame has no rows{whose}: there are no events to learn from")
        return whole


def _reduce[T](
    reducer: Reducer[T],
    events: Partition,
    number: int,
    weight: Name | None,
    n_partitions: int,
    n_threads: int | None,
    may_be_converted: bool,
) -> bytes | None:
    try:
        weights = None
        if weight is not None and len(events):
            weights = check_sample_weight(events[weight], as_table(events))
            events = events.drop(columns=weight)
            if weights is not None and not weights.all():
                events, weights = events[weights > 0], weights[weights > 0]
        if not len(events):
            return None
        if may_be_converted:
            check_unconverted(events)
        result = reducer(events, weights, number, task_threads(n_threads, n_partitions))
        return None if result is None else freeze(result)
    except (TypeError, ValueError) as error:
        error.add_note(f"in partition {number} of the frame")
        raise

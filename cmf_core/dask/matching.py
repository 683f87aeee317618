"""Bringing each partition of contexts the events that concern it."""

import dask

from cmf_core.arrays.types import Name
from cmf_core.dask.tasks import DaskFrame, Delayed, Partition, from_partitions

_PARTITION = "cmf_core.partition"


def matching_rows(events: DaskFrame, keys: list[Name], contexts: list[Delayed], meta: Partition) -> list[Delayed]:
    """For each partition of contexts, whose columns are `meta`'s, the events that match one of them on the keys."""
    wanted = [dask.delayed(_distinct_keys)(part, keys, number) for number, part in enumerate(contexts)]
    matched = events.merge(from_partitions(wanted, _distinct_keys(meta, keys, 0)), on=keys)
    return list(matched.set_index(_PARTITION, divisions=list(range(len(contexts) + 1))).to_delayed())


def _distinct_keys(contexts: Partition, keys: list[Name], number: int) -> Partition:
    return contexts[keys].drop_duplicates().assign(**{_PARTITION: number})

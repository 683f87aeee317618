"""Bringing each partition of contexts the events that concern it. Labels match by their text, as they do in a model."""

from collections.abc import Collection

import dask
import numpy as np
import pandas as pd

from cmf_core.arrays.types import Array, Name
from cmf_core.dask.tasks import DaskFrame, Delayed, Partition, from_partitions
from cmf_core.flattenings.coding import scramble, set_hashes
from cmf_core.tables.cells import Cells
from cmf_core.tables.modes import Mode
from cmf_core.tables.table import as_table
from cmf_core.tables.vocabulary import Vocabulary

_KEY, _PARTITION = "cmf_core.key", "cmf_core.partition"


def cell_hashes(cells: Cells) -> Array:
    """By row, a uint64 that is the same for the same labels in every partition, whatever their type there."""
    labels, members = Vocabulary(), cells.membership()
    ids = labels.add(cells)
    return scramble(set_hashes(members.indptr, labels.hashes()[ids[members.indices]])).take(cells.codes)


def with_levels(frame: DaskFrame, names: Collection[Name]) -> DaskFrame:
    """With its index as a column, if that has one of these names: a shuffle would drop it."""
    return frame.reset_index() if frame.index.name in names and frame.index.name not in frame.columns else frame


def matching_rows(events: DaskFrame, keys: list[Name], contexts: list[Delayed]) -> list[Delayed]:
    """For each partition of contexts, the events that match one of them on the keys, and by chance a few more."""
    empty = pd.DataFrame({_KEY: np.empty(0, np.uint64), _PARTITION: np.empty(0, int)})
    wanted = from_partitions([dask.delayed(_distinct_keys)(part, keys, i) for i, part in enumerate(contexts)], empty)
    keyed = [dask.delayed(_with_key)(part, keys) for part in events.to_delayed()]
    matched = from_partitions(keyed, _with_key(events._meta, keys)).merge(wanted, on=_KEY).drop(columns=_KEY)
    return list(matched.set_index(_PARTITION, divisions=list(range(len(contexts) + 1))).to_delayed())


def _keys(events: Partition, keys: list[Name]) -> Array:
    table, hashes = as_table(events).with_index(keys), np.zeros(len(events), np.uint64)
    for name in keys if len(events) else ():
        hashes = scramble(hashes) + cell_hashes(Mode(name).read(table))
    return hashes


def _with_key(events: Partition, keys: list[Name]) -> Partition:
    # Each partition may have categories of its own, which a shuffle does not keep apart.
    plain = {name: object for name, kind in events.dtypes.items() if isinstance(kind, pd.CategoricalDtype)}
    return events.astype(plain).assign(**{_KEY: _keys(events, keys)}).reset_index(drop=True)


def _distinct_keys(contexts: Partition, keys: list[Name], number: int) -> Partition:
    return pd.DataFrame({_KEY: np.unique(_keys(contexts, keys)), _PARTITION: number})

"""A log's events as codes, cut by user into shards that stay on the workers."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import dask
import numpy as np
import pandas as pd

from cmf_core.arrays.types import Array, Name
from cmf_core.dask.matching import cell_hashes
from cmf_core.dask.tasks import Delayed, Partition, freeze, from_partitions, join_in_tree, shared, task_threads
from cmf_core.flattenings.coding import scramble
from cmf_core.flattenings.histories import Events, Histories
from cmf_core.ranker.clock import Clock
from cmf_core.ranker.intake import BatchReader
from cmf_core.ranker.shard import Shard
from cmf_core.runtime.threads import serial_blas
from cmf_core.tables.arrays import is_valid
from cmf_core.tables.modes import Mode
from cmf_core.tables.table import as_table

SHARD_EVENTS = 4_000_000  # a worker then needs about 1 GB; smaller shards would each lack more of an item's neighbours


def user_keys(events: Partition, user: Name, number: int) -> Array:
    """By row, a uniform uint64 that is odd for a user, and the same in every partition. Each guest has an even one."""
    cells = Mode(user).read(as_table(events).with_index())
    if cells.members is not None:
        raise ValueError(f"to cut the log by user, each cell of {user!r} must hold one label")
    keys, guests = cell_hashes(cells) | np.uint64(1), np.flatnonzero(~is_valid(cells.texts)[cells.codes])
    keys[guests] = scramble((number << 32) + guests) & ~np.uint64(1)
    return keys


@dataclass(frozen=True)
class WorkerShards:
    """The ranker's `RemoteShards`."""

    shards: list[Delayed]
    n_items: int
    seed: int
    n_threads: int | None
    clock: Clock | None = None
    after: float = np.inf
    hidden: Array | None = None  # items

    @classmethod
    def of(
        cls,
        parts: list[Delayed],
        n_rows: int,
        intake: BatchReader,
        like: Events,
        least_key: int,
        seed: int,
        n_threads: int | None,
    ) -> Self:
        """Of the users from some key on. `like` has the log's columns, and the intake knows its items and contexts."""
        frozen, task = shared(freeze(intake)), dask.delayed(_as_codes)
        meta = _frame_of(like.take(slice(0)), np.empty(0, np.uint64))
        codes = from_partitions([task(frozen, part, i, least_key, meta) for i, part in enumerate(parts)], meta)
        by_user = codes.shuffle("key", npartitions=-(-n_rows // SHARD_EVENTS), ignore_index=True).to_delayed()
        shards = dask.persist(*(dask.delayed(_sorted)(part) for part in by_user))
        return cls(list(shards), intake.reader.n_items, seed, n_threads)

    def timed(self, clock: Clock) -> Self:
        return replace(self, clock=clock)

    def without(self, after: float, items: Array | None) -> Self:
        return replace(self, after=after, hidden=items)

    def total[T](self, of_shard: Callable[..., T], arguments: tuple[Any, ...], join: Callable[[T, T], T]) -> T | None:
        job, task = shared(freeze((replace(self, shards=[]), of_shard, arguments))), dask.delayed(_of_shard)
        return join_in_tree(join, [task(job, shard, len(self.shards)) for shard in self.shards])


def _frame_of(events: Events, keys: Array) -> Partition:
    columns = {name: own for name, own in events._asdict().items() if own is not None and own.ndim == 1}
    contexts = {} if events.contexts is None else {f"context {i}": own for i, own in enumerate(events.contexts.T)}
    return pd.DataFrame({**columns, **contexts, "key": keys}).drop(columns="users")


def _as_codes(frozen: bytes, events: Partition, number: int, least_key: int, empty: Partition) -> Partition:
    intake: BatchReader = pickle.loads(frozen)
    assert intake.reader.schema.user is not None
    keys = user_keys(events, intake.reader.name(intake.reader.schema.user), number) if len(events) else np.empty(0)
    if not (kept := keys >= least_key).any():
        return empty
    coded, rows = intake.events(as_table(events[kept]).with_index(), None, adding=False)
    return _frame_of(coded, keys[kept][rows])


def _sorted(codes: Partition) -> dict[str, Any]:
    """As plain arrays, whose size Dask can see."""
    keys = codes["key"].to_numpy()
    users, distinct = pd.factorize(keys * (keys & np.uint64(1)), sort=True)
    columns = {name: codes[name].to_numpy() for name in Events._fields if name in codes}
    if contexts := [name for name in codes if name.startswith("context ")]:
        columns["contexts"] = np.ascontiguousarray(codes[contexts].to_numpy())
    log = Histories.of(Events(users.astype(np.int32), **columns), len(distinct))
    return {"events": log.events._asdict(), "starts": log.starts, "guest": 0 if 0 in distinct[:1] else -1}


def _of_shard(job: bytes, stored: dict[str, Any], n_tasks: int) -> bytes | None:
    shards, of_shard, arguments = pickle.loads(job)
    events = Events(**stored["events"])
    log = Histories(events if shards.clock is None else shards.clock.timed(events), stored["starts"])
    if shards.hidden is not None:
        log = log.where(~np.isin(log.events.items, shards.hidden))
    if shards.after < np.inf:
        log = log.where(log.events.times <= shards.after)
    if not log.events.size:
        return None
    shard = Shard(log, shards.n_items, stored["guest"], shards.seed, task_threads(shards.n_threads, n_tasks))
    with serial_blas():
        return freeze(of_shard(shard, *arguments))

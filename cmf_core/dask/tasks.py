"""What all the graphs need: a share of the cores, values that travel once, and a tree of joins."""

import os
import pickle
from collections.abc import Callable, Iterable
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import dask
import dask.dataframe as dd
from dask.system import CPU_COUNT
from distributed import get_worker

from cmf_core.runtime.threads import thread_count, usable_cores

type DaskFrame = Any
type Delayed = Any
type Partition = Any  # a pandas DataFrame

FAN_IN = 4  # a join holds all its inputs in memory


def check_frame(frame: Any) -> None:
    if not isinstance(frame, dd.DataFrame):
        raise TypeError(
            f"frame must be a Dask DataFrame, not {type(frame).__name__}; "
            "for a table in memory, use the model's own methods"
        )


def task_threads(n_threads: int | None, n_tasks: int) -> int:
    """The kernel threads of one running task out of `n_tasks`: its share of the cores, and at most `n_threads`."""
    try:
        side_by_side = get_worker().state.nthreads
    except ValueError:
        side_by_side = dask.config.get("num_workers", None) or CPU_COUNT
    else:
        # A worker cannot see how many others share its machine, so only this variable gives it more.
        if "OMP_NUM_THREADS" not in os.environ:
            return 1
    share = usable_cores() // min(side_by_side, n_tasks)
    return int(max(min(share, thread_count(None), thread_count(n_threads)), 1))


def shared(value: Any) -> Delayed:
    """A key of its own, which each worker fetches once. A plain argument would be copied into every task."""
    return dask.delayed(value, traverse=False)


def from_partitions(parts: list[Delayed], meta: Any, divisions: Any = None) -> DaskFrame:
    # Dask would turn labels that pandas holds as objects, such as dates, into text.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(parts, meta=meta, divisions=divisions, verify_meta=False)


def freeze(value: Any) -> bytes:
    """As bytes, a result has a size that Dask can see, and no later task can change it."""
    return bytes(cloudpickle.dumps(value))  # unlike pickle, it also takes a subclass defined in a notebook


def join_in_tree[T](join: Callable[[T, T], T], parts: list[Delayed]) -> T | None:
    """Compute frozen parts and join them in order. Parts that are None are left out.

    The last join runs here, so that no worker has to hold the whole result.
    """
    while len(parts) > FAN_IN:
        groups = [parts[start : start + FAN_IN] for start in range(0, len(parts), FAN_IN)]
        parts = [dask.delayed(_join_parts)(join, *group) if len(group) > 1 else group[0] for group in groups]
    return _joined(join, dask.compute(*parts))


def _joined[T](join: Callable[[T, T], T], parts: Iterable[bytes | None]) -> T | None:
    whole: T | None = None
    for part in filter(None, parts):
        whole = pickle.loads(part) if whole is None else join(whole, pickle.loads(part))
    return whole


def _join_parts[T](join: Callable[[T, T], T], *parts: bytes | None) -> bytes | None:
    whole = _joined(join, parts)
    return None if whole is None else freeze(whole)

"""How many threads a call gets, and keeping BLAS's own pools out of their way."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from cmf_core import native
from cmf_core.arrays.checks import check_integer
from cmf_core.arrays.types import Array
from cmf_core.runtime import load, openmp

# Simple operations that make one more thread worth waking.
WORK_PER_THREAD = 32_768
RUN = 1 << 17  # rows that a NumPy call takes at a time: its temporaries stay in cache, and its overhead is slight
LONG_WORK = 1e9  # that outlasts many time slices, and so gains even from cores that it must share

_worker = threading.local()
_blas_lock = threading.Lock()
_blas_users = 0
_blas_limit: Any = None


def _after_fork() -> None:
    global _blas_lock
    _blas_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def usable_cores() -> int:
    """The cores that affinity and cgroup quotas allow."""
    from joblib import cpu_count

    openmp.unpin()
    return int(cpu_count())


def thread_count(n_threads: int | None, work: float = float("inf")) -> int:
    """The threads for a call: those asked for, but no more than there are cores, or than `work` can keep busy."""
    if n_threads is not None and n_threads != -1:
        check_integer(n_threads, "n_threads", least=1)
    if work < 2 * WORK_PER_THREAD or openmp.forked or n_threads == 1 or not native.runtime.openmp_version():
        return 1
    openmp.unpin()
    native.runtime.set_free_cores(load.ALL if LONG_WORK < work < float("inf") else load.free_cores())
    wanted = native.runtime.max_threads() if n_threads is None or n_threads == -1 else n_threads
    return int(min(wanted, usable_cores(), work / WORK_PER_THREAD))


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T], n_threads: int) -> list[R]:
    """For functions that spend their time without the GIL."""
    items = list(items)
    if n_threads == 1 or len(items) < 2 or load.free_cores() == 1:
        return [function(item) for item in items]
    return _wait_for(function, items, n_threads)


def for_runs(function: Callable[[slice], object], size: int, n_threads: int | None) -> None:
    """Call a function that spends its time without the GIL on consecutive runs, whose bounds depend on `size` alone."""
    runs = [slice(at, min(at + RUN, size)) for at in range(0, size, RUN)]
    map_in_threads(function, runs, 1 if len(runs) < 4 else thread_count(n_threads, size))


def take(array: Array, rows: Array, n_threads: int | None) -> Array:
    """`array[rows]`, for rows that are in range."""
    if len(rows) <= RUN:
        return array.take(rows, 0)
    taken = np.empty((len(rows), *array.shape[1:]), array.dtype)
    for_runs(lambda run: array.take(rows[run], 0, taken[run], "wrap"), len(rows), n_threads)  # "raise" would buffer
    return taken


def map_ahead[T, R](function: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
    """The calls run in order on another thread, one ahead of the result that is in use."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        pending = []
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 1:
                yield pending.pop(0).result()
        yield from (call.result() for call in pending)


def interruptibly[R](function: Callable[[], R]) -> R:
    """Run one long native call on another thread, so that this one can take Ctrl-C."""
    return _wait_for(lambda _: function(), [None], 1)[0]


def checkpoint() -> None:
    """End a worker's long task if its caller has stopped waiting, as after Ctrl-C."""
    if hasattr(_worker, "abandoned") and _worker.abandoned.is_set():
        raise KeyboardInterrupt


def _wait_for[T, R](function: Callable[[T], R], items: Iterable[T], n_threads: int) -> list[R]:
    from concurrent.futures import ThreadPoolExecutor

    abandoned = threading.Event()
    pool = ThreadPoolExecutor(n_threads, initializer=lambda: setattr(_worker, "abandoned", abandoned))
    try:
        return list(pool.map(function, items))
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


@cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller sees it)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is process-wide, so the last user to leave lifts it."""
    global _blas_users, _blas_limit
    with _blas_lock:
        if _blas_users == 0:
            _blas_limit = _blas_libraries().limit(limits=1)
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if _blas_users == 0:
                _blas_limit.restore_original_limits()

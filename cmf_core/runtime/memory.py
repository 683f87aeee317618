"""Refusing what cannot fit in memory, before it is allocated, and arrays that begin on a cache line."""

import math
import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cmf_core.arrays.types import Array

CACHE_LINE = 64
_ALWAYS_FITS = 1 << 27
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


class TooLargeError(MemoryError, ValueError):
    """The arguments ask for more memory than the machine has."""


@cache
def memory_limit() -> int:
    """The machine's memory in bytes, or its container's or job's where that is less."""
    import psutil

    texts = [path.read_text().strip() for path in _limit_files() if os.access(path, os.R_OK)]
    return min([int(psutil.virtual_memory().total), *(int(text) for text in texts if text.isdigit())])


def _limit_files() -> Iterator[Path]:
    """Those of this process's cgroups, in version 2 or 1, and of each cgroup above them."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for group in own, *own.parents:
            if not controllers:
                yield _CGROUP_ROOT / group / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUP_ROOT / "memory" / group / "memory.limit_in_bytes"


def format_bytes(n_bytes: float) -> str:
    units = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
    power = min(int(math.log2(max(n_bytes, 1))) // 10, len(units) - 1)
    return f"{n_bytes / 1024**power:.4g} {units[power]}"


def require_memory(what: str, shape: Sequence[int], cell_bytes: int, advice: str) -> None:
    needed = math.prod(int(dim) for dim in shape) * cell_bytes
    if needed > _ALWAYS_FITS and needed > memory_limit():
        raise TooLargeError(
            f"{what} of shape {' x '.join(map(str, shape))} needs {format_bytes(needed)}, "
            f"but there is {format_bytes(memory_limit())} of memory; {advice}"
        )


def empty_aligned(shape: Sequence[int], dtype: Any) -> Array:
    """An array that begins on a cache line, so that reading a row of whole lines fetches no more than those."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(n_bytes + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return np.ndarray(shape, dtype, memory, start)


def aligned(array: Array) -> Array:
    """The contiguous array, or a copy that begins on a cache line."""
    if array.ctypes.data % CACHE_LINE == 0:
        return array
    copy = empty_aligned(array.shape, array.dtype)
    copy[...] = array
    return copy

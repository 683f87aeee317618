"""Refusing what cannot fit in memory, before it is allocated."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

_ALWAYS_FITS = 1 << 27
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class TooLargeError(MemoryError, ValueError):
    """The arguments ask for more memory than the machine has."""


@cache
def memory_limit() -> int:
    """The machine's memory in bytes, or its container's where that is less."""
    import psutil

    texts = [path.read_text().strip() for path in map(Path, _CGROUP_LIMITS) if path.exists()]
    return min([int(psutil.virtual_memory().total), *(int(text) for text in texts if text.isdigit())])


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

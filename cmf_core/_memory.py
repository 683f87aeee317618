"""Refusing what cannot fit in memory, before it is allocated."""

import math
import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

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

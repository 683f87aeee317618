"""How many cores other processes leave free. A parallel loop waits for its slowest thread, and one that must share its
core is a whole time slice late."""

import os
import sys
import time
from typing import NamedTuple

WINDOW = 0.1  # seconds between readings; Linux counts in hundredths
MOST_SHARED = 0.4  # of a core that others may use before it counts as taken
ALL = 1 << 20


class _Reading(NamedTuple):
    at: float
    own: float  # seconds on any core, as is the next by core
    busy: dict[int, float]
    free: int


def _read() -> _Reading:
    busy = {}
    if sys.platform == "linux" and os.access("/proc/stat", os.R_OK):
        with open("/proc/stat", "rb") as lines:
            for name, user, nice, system, *_ in (line.split() for line in lines if line.startswith(b"cpu")):
                if name[3:]:
                    busy[int(name[3:])] = (int(user) + int(nice) + int(system)) / os.sysconf("SC_CLK_TCK")
    return _Reading(time.monotonic(), time.process_time(), busy, ALL)


_last = _read()


def free_cores() -> int:
    """Of those that this process may use, over the time since the last reading. At least one."""
    global _last
    before = _last
    if sys.platform == "linux" and before.busy and time.monotonic() - before.at >= WINDOW:
        now = _read()
        cores = os.sched_getaffinity(0) & now.busy.keys() & before.busy.keys()
        others = sum(now.busy[core] - before.busy[core] for core in cores) - max(now.own - before.own, 0)
        taken = int(others / (now.at - before.at) + 1 - MOST_SHARED)
        _last = now._replace(free=max(len(cores) - taken, 1) if taken > 0 else ALL)
    return _last.free

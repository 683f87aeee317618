"""One row of the sweep: our call, its peers, and the physical limit that it cannot beat."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from _timing import median_time, print_row, race, show_time, verdict
from threadpoolctl import threadpool_limits

quickly = partial(median_time, seconds=0.3)
COLUMNS = ("case", "cmf-core", "fastest peer", "ratio", "of the limit", "")


class Case(NamedTuple):
    title: str
    ours: Callable[[], object]
    peers: dict[str, Callable[[], object]]
    n_bytes: float = 0  # that the job must copy
    flops: float = 0
    reader: Callable[[], object] | None = None  # that only reads the job's input
    target: float = 2  # times the fastest peer's speed
    start: float = 0  # seconds of ours that are allowed for starting
    n_threads: int | None = None  # for every contestant and the limit


def bytes_of(frame):
    return int(frame.memory_usage(index=False).sum())


def copy_time(n_bytes):
    """Of a block of that size, so that one that fits in cache is held to the cache's rate."""
    source, target = np.ones(int(n_bytes) // 8), np.ones(int(n_bytes) // 8)
    return quickly(lambda: np.copyto(target, source), seconds=0.05)


@cache
def gemm_rate(n_threads):
    square = np.random.default_rng(0).random((2048, 2048))
    return 2 * len(square) ** 3 / quickly(lambda: square @ square)


def run_case(case):
    with threadpool_limits(case.n_threads):
        _run_case(case)


def _run_case(case):
    mine, name, theirs = race(case.ours, case.peers)
    limit = max(
        case.n_bytes and copy_time(case.n_bytes),
        case.flops and case.flops / gemm_rate(case.n_threads),
        quickly(case.reader) if case.reader else 0,
    )
    ratio = f"{theirs / mine:.{1 + (theirs < mine)}f}x" + ("" if case.target == 2 else f" (aim {case.target:.2g}x)")
    met = theirs >= case.target * (mine - case.start) or limit >= 0.85 * mine
    share = f"{limit / mine:.0%}" if limit else ""
    print_row(case.title, show_time(mine), f"{name} {show_time(theirs)}", ratio, share, verdict(met))

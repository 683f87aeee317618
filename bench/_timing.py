"""Timing and reporting shared by the benchmarks."""

import gc
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def fair_environment() -> None:
    """Start again without the variables that would slow the peers' BLAS."""
    if any(name in os.environ for name in HANDICAPS):
        environment = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def median_times(*functions: Callable[[], object], seconds: float = 0.6, turns: int = 3) -> list[float]:
    """Each one's median call. They take turns, so that a slow spell of the machine does not fall on one alone."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(turns):
        for function, own in zip(functions, times, strict=True):
            gc.collect()
            time.sleep(0.12 * (len(functions) > 1))  # lets the previous contestant's threads stop spinning
            stop = time.perf_counter() + seconds / turns
            while (start := time.perf_counter()) < stop:
                function()
                own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def median_time(function: Callable[[], object], seconds: float = 0.6, turns: int = 3) -> float:
    return median_times(function, seconds=seconds, turns=turns)[0]


def race(ours: Callable[[], object], peers: dict[str, Callable[[], object]]) -> tuple[float, str, float]:
    """Our median time, and the name and median time of the quickest peer. One three times slower is dropped early."""
    for function in ours, *peers.values():
        function()  # which compiles it or fills its caches
    if len(peers) > 1:
        first = {name: median_time(peer, 0.02, 1) for name, peer in peers.items()}
        peers = {name: peer for name, peer in peers.items() if first[name] < 3 * min(first.values())}
    mine, *theirs = median_times(ours, *peers.values())
    return mine, *min(zip(peers, theirs, strict=True), key=lambda pair: pair[1])


def in_fresh_process[T](function: Callable[..., T], *arguments: object) -> tuple[T, int]:
    """A call's result, and the peak resident bytes of a new process that made it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak[T](function: Callable[..., T], *arguments: object) -> tuple[T, int]:
    result = function(*arguments)
    # Unlike getrusage, this does not inherit the parent's peak.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return result, int(status["VmHWM"].split()[0]) * 1024


def show_time(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def wanted(names: Sequence[str]) -> list[str]:
    """The names given on the command line, or all of them."""
    return [name for name in names if name in sys.argv[1:]] or list(names)

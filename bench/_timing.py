"""Timing and reporting shared by the benchmarks."""

import gc
import importlib.util
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")

SHARED = Path(os.environ.get("CMF_CORE_SHARED", Path(__file__).resolve().parents[2] / "shared"))
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def fair_environment() -> None:
    """Start again without the variables that would slow the peers' BLAS."""
    if any(name in os.environ for name in HANDICAPS):
        environment = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def shared_module(name: str) -> ModuleType:
    """One of the files that come with the real data sets, which may not be redistributed."""
    path = SHARED / f"{name}.py"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.exists() or spec is None or spec.loader is None:
        sys.exit(f"{path} is missing; set CMF_CORE_SHARED to the folder that holds it")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def best_time(function: Callable[[], object], seconds: float = 0.5, least: int = 3) -> float:
    """The shortest of at least `least` calls, repeated for `seconds`."""
    gc.collect()
    time.sleep(0.15)  # lets the previous contestant's threads stop spinning
    times: list[float] = []
    while len(times) < least or sum(times) < seconds:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def fastest(peers: dict[str, Callable[[], object]], **options: float) -> tuple[str, float]:
    """The quickest peer and its time. One that is three times slower after a warm call is not timed further."""
    first = {name: best_time(peer, 0, 2) for name, peer in peers.items()}
    close = [name for name in peers if first[name] < 3 * min(first.values())]
    times = {name: min(first[name], best_time(peers[name], **{"least": 1, **options})) for name in close}
    name = min(times, key=times.__getitem__)
    return name, times[name]


def in_fresh_process(function: Callable[..., T], *arguments: object) -> tuple[T, int]:
    """A call's result, and the peak resident bytes of a new process that made it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function: Callable[..., T], *arguments: object) -> tuple[T, int]:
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

"""Loading the OpenMP runtime, and undoing what it does to a process: spinning, pinning, and hanging after a fork."""

import os
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module

from cmf_core.runtime import load  # noqa: F401  (its first reading should come early)

# libgomp hangs in a child that starts a team after its parent has had one, for this library or for another.
forked = False

_PINNING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")
_FORKED_WITHOUT_EXEC = 0x40  # among the flags of a Linux process


def start() -> None:
    """Done on import: threadpoolctl limits only the libraries that are loaded, and a fork may come before any call."""
    global forked
    forked = _inherited_libgomp()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)
    # libgomp reads its settings once, as it loads. By default its threads spin for milliseconds while they wait, so
    # that on a machine with other work to do, each parallel loop can cost a whole time slice.
    spin = {} if {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys() else {"GOMP_SPINCOUNT": "5000"}
    # It would pin every Python thread that calls a kernel to the same core, so it is told only of a list of cores.
    listed = "GOMP_CPU_AFFINITY" in os.environ or "{" in os.environ.get("OMP_PLACES", "")
    unpin()
    hidden = {name: os.environ.pop(name) for name in _PINNING if name in os.environ and not listed}
    os.environ.update(spin)
    try:
        import_module("_cmf_kernels.runtime")
    finally:
        os.environ.update(hidden)
        for name in spin:
            del os.environ[name]
    unpin()


def unpin() -> None:
    """Give this thread its cores back. Told to pin, each copy of libgomp confines the thread that loads it to one."""
    if sys.platform == "linux" and any(name in os.environ for name in _PINNING):
        os.sched_setaffinity(0, _before_pinning(frozenset(os.sched_getaffinity(0))))


@cache
def _before_pinning(cores: frozenset[int]) -> frozenset[int]:
    """A runtime pins to the first of its places. Any other set of cores is the user's choice, and stays."""
    import ctypes

    from threadpoolctl import ThreadpoolController

    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        runtime, places = library.dynlib, []
        for place in range(runtime.omp_get_num_places()):
            places.append((ctypes.c_int * runtime.omp_get_place_num_procs(place))())
            runtime.omp_get_place_proc_ids(place, places[-1])
        if len(places) > 1 and cores == set(places[0]):
            return cores.union(*places)
    return cores


def _note_fork() -> None:
    global forked
    forked = True


def _inherited_libgomp() -> bool:
    """Whether this process was forked before the import, perhaps from one that had used libgomp."""
    with suppress(OSError), open("/proc/self/stat", "rb") as status, open("/proc/self/maps", "rb") as maps:
        flags = int(status.read().rpartition(b")")[2].split()[6])
        return bool(flags & _FORKED_WITHOUT_EXEC) and b"/libgomp" in maps.read()
    return False

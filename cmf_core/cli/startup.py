"""Settings for a process that runs one command. On a small file, nearly all of its time goes on imports."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader

# Arrow loads pandas if it is installed, and works without it.
_HIDDEN = ("pandas",)
# SciPy imports these, for functions that no command calls.
_DEFERRED = ("numpy.f2py", "numpy.testing")


def shorten_startup() -> None:
    sys.meta_path.insert(0, _SparingFinder())
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its idle threads spin, and hold up the reader
    # Imports make many objects and no garbage, and the collector would walk them again and again, and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


class _SparingFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in _HIDDEN:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        if name in _DEFERRED and (spec := PathFinder.find_spec(name, path)) and spec.loader:
            spec.loader = LazyLoader(spec.loader)
            return spec
        return None

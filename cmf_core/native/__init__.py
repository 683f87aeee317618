"""The compiled kernels, on the best vector path that this CPU runs.

Kernels trust their arguments. Use them as `native.events.add_direct`, so that `use_path` takes effect.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import boosting as boosting
    from . import checks as checks
    from . import codes as codes
    from . import counting as counting
    from . import draws as draws
    from . import eigen as eigen
    from . import events as events
    from . import forest as forest
    from . import labels as labels
    from . import listwise as listwise
    from . import neighbours as neighbours
    from . import objects as objects
    from . import pairs as pairs
    from . import products as products
    from . import ranking as ranking
    from . import readout as readout
    from . import runtime as runtime
    from . import screening as screening
    from . import sweeps as sweeps
    from . import terms as terms
    from . import topk as topk
else:

    def __getattr__(name: str) -> Any:
        for module in (f"{name}_{current_path()}", name):
            if _is_built(module):
                _loaded.append(name)
                return globals().setdefault(name, _load(module))
        raise AttributeError(name)


_path: str | None = None
_loaded: list[str] = []


def _is_built(module: str) -> bool:
    return find_spec(f"_cmf_kernels.{module}") is not None


def _load(module: str) -> Any:
    return import_module(f"_cmf_kernels.{module}")


def available_paths() -> list[str]:
    """The vector paths that were built and that this CPU runs, slowest first."""
    on_cpu = _load("runtime").cpu_paths()
    return [path for path in on_cpu if _is_built(f"events_{path}")]


def use_path(path: str) -> str:
    global _path
    if path not in available_paths():
        raise ValueError(f"CMF_CORE_SIMD must be one of {', '.join(available_paths())} here, not {path!r}")
    _path = path
    while _loaded:
        globals().pop(_loaded.pop(), None)
    return path


def current_path() -> str:
    return _path or use_path(os.environ.get("CMF_CORE_SIMD") or available_paths()[-1])

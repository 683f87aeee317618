"""Covariance-based multilinear filtering, and the predictors and ranker grown from it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cmf_core import tensor as tensor
    from cmf_core.cmf.model import CMF as CMF
    from cmf_core.loading import load as load

# Loaded on first use, so that `import cmf_core.tensor` needs NumPy and SciPy only.
_HOMES = {
    "CMF": "cmf.model",
    "load": "loading",
}
_SUBMODULES = ("tensor",)

__all__ = ["CMF", "load", "tensor"]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"cmf_core.{_HOMES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"cmf_core.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("cmf-core")
    raise AttributeError(f"module 'cmf_core' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

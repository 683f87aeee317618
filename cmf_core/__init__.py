"""Covariance-based multilinear filtering, and the predictors and ranker grown from it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cmf_core.runtime import openmp

if TYPE_CHECKING:
    from cmf_core import tensor as tensor
    from cmf_core.cmf.model import CMF as CMF
    from cmf_core.estimators.classifier import CMFClassifier as CMFClassifier
    from cmf_core.estimators.regressor import CMFRegressor as CMFRegressor
    from cmf_core.evaluation.report import evaluate as evaluate
    from cmf_core.models.loading import load as load
    from cmf_core.ranker.model import CMFRanker as CMFRanker
    from cmf_core.storage.archive import ModelFileError as ModelFileError
    from cmf_core.tables.encoder import UnknownLabelsWarning as UnknownLabelsWarning

# Loaded on first use, so that `import cmf_core.tensor` needs NumPy and SciPy only.
_HOMES = {
    "CMF": "cmf.model",
    "CMFClassifier": "estimators.classifier",
    "CMFRanker": "ranker.model",
    "CMFRegressor": "estimators.regressor",
    "ModelFileError": "storage.archive",
    "UnknownLabelsWarning": "tables.encoder",
    "evaluate": "evaluation.report",
    "load": "models.loading",
}
_SUBMODULES = ("dask", "tensor")

__all__ = [
    "CMF",
    "CMFClassifier",
    "CMFRanker",
    "CMFRegressor",
    "ModelFileError",
    "UnknownLabelsWarning",
    "evaluate",
    "load",
    "tensor",
]

openmp.start()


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

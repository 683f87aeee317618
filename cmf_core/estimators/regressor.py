"""A number as the target."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cmf_core._types import Array, TableLike
from cmf_core.estimators import inputs
from cmf_core.estimators.estimator import Estimator
from cmf_core.estimators.targets import Target


class Regressor(Estimator):
    kind = "CMFRegressor"

    def _check_y(self, y: Array) -> Array:
        return inputs.check_quantities(y)

    def _as_quantity(self, y: Array) -> Array:
        return y

    def _plan_target(self, y: Array, weights: Array | None, classes: ArrayLike | None) -> Target:
        seen = y if weights is None else y[weights > 0]
        return Target(None, float(seen.min()), float(seen.max()))

    def _encode_target(self, y: Array, target: Target) -> Array:
        return y

    def partial_fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Take in new events and labels. The first call is a `fit`, and fixes bins, variances and calibration."""
        return self._partial_fit(X, y, sample_weight, None)

    def predict(self, X: TableLike) -> Array:
        return np.asarray(self._fitted.target.predictions(self._raw(X))[0])

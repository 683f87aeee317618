"""Classes as the target."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cmf_core._types import Array, Name, TableLike
from cmf_core.base.recommend import recommend
from cmf_core.estimators import inputs
from cmf_core.estimators.estimator import Estimator
from cmf_core.estimators.targets import Target
from cmf_core.tables.outcomes import positive_class

MOST_CLASSES = 1000


class Classifier(Estimator):
    kind = "CMFClassifier"

    @property
    def classes_(self) -> Array:
        classes = self._fitted.target.classes
        assert classes is not None
        return classes.copy()

    def _check_y(self, y: Array) -> Array:
        return inputs.check_classes(y)

    def _as_quantity(self, y: Array) -> Array:
        # Whether a row has the commonest class, which a few rows tell well enough.
        return np.asarray(y == Counter(y[:: len(y) // 1000 + 1].tolist()).most_common(1)[0][0], float)

    def _plan_target(self, y: Array, weights: Array | None, classes: ArrayLike | None) -> Target:
        if classes is None:
            classes = np.array(sorted(set(y.tolist())), object) if y.dtype == object else y
        found = np.unique(classes)
        if len(found) < 2:
            raise ValueError(f"y has one class, {found.tolist()[0]!r}, and a classifier needs two or more")
        if len(found) > MOST_CLASSES:
            raise ValueError(f"y has {len(found)} classes, and the limit is {MOST_CLASSES}; CMFRanker ranks more")
        return Target(found)

    def _encode_target(self, y: Array, target: Target) -> Array:
        assert target.classes is not None
        numbers = np.full(len(y), -1, np.int16)
        for number, label in enumerate(target.classes):
            numbers[y == label] = number
        if numbers.min() < 0:
            raise ValueError(
                f"y holds {y[numbers < 0][:1].tolist()[0]!r}, which is not among {target.classes.tolist()}; "
                "name every class in the first partial_fit, or fit again"
            )
        return numbers

    def _class_number(self, target_class: Any) -> int:
        classes = self.classes_.tolist()
        if target_class is None:
            if (number := positive_class(classes)) is None:
                raise ValueError(f"say which class to score: target_class must be one of {classes}")
            return number
        if target_class not in classes:
            raise ValueError(f"target_class must be one of {classes}, not {target_class!r}")
        return int(classes.index(target_class))

    def partial_fit(
        self, X: TableLike, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take in new events and labels. The first call is a `fit`, and fixes bins, variances and calibration."""
        if (
            classes is not None
            and self.__sklearn_is_fitted__()
            and not np.array_equal(np.unique(classes), self.classes_)
        ):
            raise ValueError(f"classes must stay {self.classes_.tolist()}, as at the first fit")
        return self._partial_fit(X, y, sample_weight, classes)

    def predict_proba(self, X: TableLike) -> Array:
        """(events, classes), in the order of `classes_`."""
        return np.ascontiguousarray(self._fitted.target.predictions(self._raw(X)).T)

    def predict(self, X: TableLike) -> Array:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])

    def recommend(
        self,
        contexts: TableLike,
        mode: Name | None = None,
        k: int = 10,
        *,
        candidates: TableLike | None = None,
        exclude: TableLike | None = None,
        exclude_on: Name | Sequence[Name] | None = None,
        target_class: Any = None,
    ) -> TableLike:
        """As for every model, by the probability of `target_class`. It may be left out for classes of yes and no."""
        target = self._class_number(target_class)
        return recommend(
            self._fitted, contexts, mode, k, candidates, exclude, exclude_on, target, self.n_threads, self.progress
        )

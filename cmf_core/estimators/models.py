"""The scikit-learn estimators."""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from cmf_core._checks import as_numbers, check_finite, check_integer, check_random_state
from cmf_core._plots import bar_chart
from cmf_core._types import Array, Name, TableLike
from cmf_core._warnings import warn
from cmf_core.base.model import Model, check_sample_weight, read_weighted
from cmf_core.base.recommend import recommend
from cmf_core.estimators.coordinates import AUTO_RANK, MOST_WIDTH
from cmf_core.estimators.fitted import FittedEstimator, Learned
from cmf_core.estimators.space import Events
from cmf_core.estimators.targets import Target
from cmf_core.tables.arrays import to_arrow
from cmf_core.tables.cells import Cells
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.table import Table, as_table, make_frame
from cmf_core.tables.text import is_number, parse_kind

MOST_CLASSES = 1000
MOST_PLOTTED = 25


class _Estimator(BaseEstimator, Model[FittedEstimator]):  # type: ignore[misc]
    _fitted_type = FittedEstimator

    def __init__(
        self,
        rank: int | str = "auto",
        attributes: str | Mapping[Name, Sequence[Name]] | None = "auto",
        *,
        roles: Mapping[Name, str] | None = None,
        random_state: int = 0,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.rank, self.attributes, self.roles = rank, attributes, roles
        self.random_state, self.n_threads, self.progress = random_state, n_threads, progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        return tags

    @abstractmethod
    def _plan_target(self, y: Array, weights: Array | None, classes: ArrayLike | None) -> Target: ...

    @abstractmethod
    def _encode_target(self, y: Array, target: Target) -> Array: ...

    def _table(self, X: TableLike, encoder: Encoder | None, strict: bool = False) -> Table:
        """The checks and wording that scikit-learn's users expect, ahead of the encoder's own."""
        table = as_table(X, "X")
        if table.flat and not table.named:
            raise ValueError("X must be a table with a row for each event. Reshape your data, as with X.reshape(-1, 1)")
        if encoder is None:
            if table.n_rows and not table.columns:
                raise ValueError(f"X has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of 1 is required.")
            return table
        if not table.named and table.columns and len(table.columns) not in (len(encoder.roles), len(encoder.columns)):
            raise ValueError(
                f"X has {len(table.columns)} features, but {type(self).__name__} "
                f"is expecting {len(encoder.roles)} features as input"
            )
        return encoder.match(table, "X", strict=strict)

    def _check_y(self, y: ArrayLike | None, table: Table) -> Array:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        array = np.asarray(column_or_1d(np.asarray(y), warn=True))
        if array.dtype.kind == "U" and isinstance(y, list | tuple):
            array = np.array(y, object).ravel()  # NumPy has made text of any numbers or NaN among it
        if len(array) != table.n_rows:
            raise ValueError(f"y has {len(array)} values, but X has {table.n_rows} rows")
        return array

    def _warn_of_quantities(self, encoder: Encoder, columns: list[Cells]) -> None:
        """Whole numbers are labels, as ids must be. Prices in cents look the same, but hardly repeat."""
        for mode, cells in zip(encoder.modes, columns, strict=True):
            assumed = mode.part == "label" and mode.column not in (self.roles or {})
            if assumed and len(cells.texts) > max(len(cells.codes) / 3, 100) and is_number(parse_kind(cells.kind)):
                warn(
                    f"column {mode.column!r} is taken as {len(cells.texts)} labels, most with hardly any rows; "
                    f"if it is a quantity, give it the role 'number' or 'time', and otherwise 'label' or 'ignore'"
                )

    def _fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None, classes: ArrayLike | None) -> Self:
        table = self._table(X, None)
        weights, y = check_sample_weight(sample_weight, table, "X"), self._check_y(y, table)
        rank = (
            AUTO_RANK
            if isinstance(self.rank, str) and self.rank == "auto"
            else check_integer(self.rank, "rank ('auto' or a number)", 0, MOST_WIDTH)
        )
        seed = check_random_state(self.random_state)
        encoder = Encoder.plan(table, self.roles)
        if not encoder.modes:
            raise ValueError("roles ignores every column of X")
        columns, kept_weights = read_weighted(encoder, table, weights, True, self.n_threads)
        self._warn_of_quantities(encoder, columns)
        target = self._plan_target(y, weights, classes)
        y = self._encode_target(y, target)[slice(None) if weights is None else weights > 0]
        fitted = FittedEstimator(encoder, target, 1.0 if kept_weights is None else float(kept_weights.mean()))
        fitted.train(columns, y, kept_weights, rank, self.attributes, seed, self.n_threads, self.progress)
        self._fit_result = fitted
        return self

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from these events alone. Only the weights' ratios matter."""
        return self._fit(X, y, sample_weight, None)

    def _partial_fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None, classes: ArrayLike | None
    ) -> Self:
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, sample_weight, classes)
        fitted = self._fitted
        table = self._table(X, fitted.encoder, strict=True)
        weights = check_sample_weight(sample_weight, table, "X")
        y = self._encode_target(self._check_y(y, table), fitted.target)[slice(None) if weights is None else weights > 0]
        with fitted.noting_interrupts():
            columns, weights = read_weighted(fitted.encoder, table, weights, False, self.n_threads)
            if len(y):
                fitted.take_in(columns, y, weights)
        return self

    def _read(self, X: TableLike) -> tuple[Learned, Events, Table]:
        fitted = self._fitted
        table, learned = self._table(X, fitted.encoder), fitted.learned
        return learned, fitted.completed(learned, fitted.encoder.read(table, self.n_threads), table.n_rows), table

    def _raw(self, X: TableLike) -> Array:
        learned, events, _ = self._read(X)
        return self._fitted.raw_scores(learned, events, self.n_threads)

    def raw_score(self, X: TableLike) -> Array:
        """The logit, or the prediction before it is clipped. With more than two classes, a column for each."""
        raw = self._raw(X)
        return np.asarray(raw[0] if len(raw) == 1 else raw.T)

    def _class_number(self, target_class: Any) -> int:
        if target_class is not None:
            raise ValueError("a regressor has no target_class")
        return 0

    def _term_names(self, learned: Learned) -> list[str | None]:
        """For the rows of `Score.explain`; None for a flattening that only the second stage reads."""
        names: list[str | None] = ["intercept"]
        for modes, _ in learned.space.flattenings:
            name = " x ".join(str(self.modes_[mode]) for mode in modes)
            while name in names or name == "adjustment":
                name += "'"
            names.append(name if len(modes) <= 2 else None)
        return [*names, "adjustment"]

    def explain(self, X: TableLike, target_class: Any = None) -> TableLike:
        """Each term's part in each score: "intercept", a column for each flattening, and "adjustment".

        Rows sum to `raw_score(X)`: to its column for `target_class`, or for the first of two classes, to its negative.
        """
        number, sign = self._fitted.target.score_of(self._class_number(target_class))
        learned, events, table = self._read(X)
        names = self._term_names(learned)
        rows = self._fitted.in_batches(
            learned.space, events, learned.scores[number].explain, len(names), self.n_threads
        )
        return make_frame(
            {name: to_arrow(sign * row) for name, row in zip(names, rows, strict=True) if name}, table.library
        )

    @property
    def importances_(self) -> dict[str, float]:
        """Each term's share of the variance of the scores of held-out training events, largest first."""
        learned = self._fitted.learned
        variances = np.sum([score.importances for score in learned.scores], axis=0)
        shares = zip(self._term_names(learned)[1:], (variances / (variances.sum() or 1)).tolist(), strict=True)
        return {name: share for name, share in sorted(shares, key=lambda pair: -pair[1]) if name}

    def plot_importances(self, path: str | os.PathLike[str] | None = None) -> Any:
        """A matplotlib figure of the largest importances, saved to `path` if there is one."""
        largest = dict(list(self.importances_.items())[:MOST_PLOTTED])
        return bar_chart({"importance": largest}, "share of the scores' variance", path)

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.encoder.roles)

    @property
    def feature_names_in_(self) -> Array:
        names = list(self._fitted.encoder.roles)
        if not all(isinstance(name, str) for name in names):
            raise AttributeError("the training table had no column names")
        return np.array(names, object)


class CMFClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Calibrated probabilities of two or more classes, from a table of labels, numbers and times.

    Parameters
    ----------
    rank : the most coordinates that a filtered mode gets. "auto" is up to 32, by its number of labels.
    attributes : which columns describe a mode's labels, for `recommend`: "auto", None, or as in {"item": ["genres"]}.
    roles : a dict from column to "label", "number", "time" or "ignore", in place of what the values suggest.
    random_state : seeds the simulations and the folds.
    n_threads : None uses every core that the process may.
    progress : None shows a bar for long work on a terminal.

    >>> X = {"user": ["ann", "bob"] * 20, "item": ["tea"] * 20 + ["jam"] * 20}
    >>> CMFClassifier().fit(X, [True, False] * 20).predict({"user": ["ann"], "item": ["jam"]})
    array([ True])
    """

    @property
    def classes_(self) -> Array:
        classes = self._fitted.target.classes
        assert classes is not None
        return classes

    def _check_y(self, y: ArrayLike | None, table: Table) -> Array:
        array = super()._check_y(y, table)
        if array.dtype == object:
            kinds = set(map(type, array.tolist()))
            if not all(issubclass(kind, str) for kind in kinds):
                array = (
                    np.array(array.tolist())
                    if all(issubclass(kind, int | np.bool_ | np.integer) for kind in kinds)
                    else array
                )
                if array.dtype == object:
                    raise ValueError("Unknown label type: y must be all text or all whole numbers, with none missing")
        elif array.dtype.kind == "f":
            check_finite(array, "y (which must not hold NaN or infinity)")
            check_classification_targets(array)
        elif array.dtype.kind not in "biuU":
            raise ValueError(f"Unknown label type: y must hold text or whole numbers, not {array.dtype}")
        return array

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
        if target_class is None and len(classes) == 2:
            return 1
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
        """As for every model, by the probability of `target_class`. Of two classes, the default is the second."""
        target = self._class_number(target_class)
        return recommend(
            self._fitted, contexts, mode, k, candidates, exclude, exclude_on, target, self.n_threads, self.progress
        )


class CMFRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A number, within the range seen in training, from a table of labels, numbers and times.

    The parameters are those of `CMFClassifier`.
    """

    def _check_y(self, y: ArrayLike | None, table: Table) -> Array:
        array = as_numbers(super()._check_y(y, table), "y").astype(float, copy=False)
        check_finite(array, "y (which must not hold NaN or infinity)")
        if np.abs(array).max() > 1e100:
            raise ValueError("y must stay within 1e100 of zero")
        return array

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

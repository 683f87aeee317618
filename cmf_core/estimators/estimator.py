"""What the classifier and the regressor do in the same way."""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cmf_core.arrays.checks import check_random_state
from cmf_core.arrays.types import Array, Name, TableLike
from cmf_core.estimators import inputs
from cmf_core.estimators.fitted import FittedEstimator
from cmf_core.estimators.fitting import Settings
from cmf_core.estimators.space import Events
from cmf_core.estimators.state import EstimatorState
from cmf_core.models.base import Model, check_sample_weight, read_weighted
from cmf_core.reporting.plots import bar_chart
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.results import make_frame
from cmf_core.tables.roles import given_roles
from cmf_core.tables.table import Table

MOST_PLOTTED = 25


class Estimator(Model[FittedEstimator]):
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

    @abstractmethod
    def _check_y(self, y: Array) -> Array: ...

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = False  # the checks would otherwise pass cells that are dicts
        return tags

    def _plan_classes(self, y: Array, classes: ArrayLike | None) -> Array | None:
        return None

    def _encode_target(self, y: Array, classes: Array | None) -> Array:
        return y

    @abstractmethod
    def _as_quantity(self, y: Array) -> Array:
        """Floats that a column can be seen to predict."""

    def _read_y(self, y: ArrayLike | None, table: Table) -> Array:
        return self._check_y(inputs.as_column(y, table.n_rows, type(self).__name__))

    def _settings(self) -> Settings:
        rank, seed = inputs.check_rank(self.rank), check_random_state(self.random_state)
        return Settings(rank, self.attributes, seed, self.n_threads, self.progress)

    def _fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None, classes: ArrayLike | None, streaming: bool
    ) -> Self:
        table = inputs.training_table(X).with_index(given_roles(self.roles))
        weights, y, settings = check_sample_weight(sample_weight, table, "X"), self._read_y(y, table), self._settings()
        encoder = Encoder.plan(table, self.roles, self._as_quantity(y))
        if not encoder.modes:
            raise ValueError("roles ignores every column of X")
        columns, kept_weights = read_weighted(encoder, table, weights, True, self.n_threads)
        found = self._plan_classes(y, classes)
        y = self._encode_target(y, found)[slice(None) if weights is None else weights > 0]
        self._fit_result = FittedEstimator.of(encoder, columns, found, y, kept_weights, settings, streaming)
        return self

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from these events alone.

        Parameters
        ----------
        X : table of shape (n_events, n_columns)
            Labels, lists of labels, numbers, times, free text and embeddings.
        y : array-like of shape (n_events,)
            The outcomes.
        sample_weight : array-like of shape (n_events,), optional
            Each event's precision. Only their ratios matter.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from cmf_core import CMFRegressor
        >>> X, y = {"user": ["ann", "bob"] * 20}, [5, 1] * 20
        >>> CMFRegressor().fit(X, y).roles_
        {'user': 'label'}
        """
        return self._fit(X, y, sample_weight, None, False)

    def _partial_fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None, classes: ArrayLike | None
    ) -> Self:
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, sample_weight, classes, True)
        while True:
            with (fitted := self._fitted).lock, fitted.noting_interrupts():
                if fitted is self._fitted:  # another writer may have learned again while this one waited
                    self._take_in(fitted, X, y, sample_weight)
                    return self

    def _take_in(self, fitted: FittedEstimator, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        table = inputs.matched_table(X, fitted.encoder, type(self).__name__, strict=True)
        if not table.n_rows:
            return
        weights, settings = check_sample_weight(sample_weight, table, "X"), self._settings()
        y = self._encode_target(self._read_y(y, table), fitted.target.classes)[
            slice(None) if weights is None else weights > 0
        ]
        columns, weights = read_weighted(fitted.encoder, table, weights, False, self.n_threads)
        if len(y):
            fitted.take_in(columns, y, weights)
            self._fit_result = fitted.kept_up(settings, given_roles(self.roles), table.source.untyped)

    def _read(self, fitted: FittedEstimator, X: TableLike) -> tuple[EstimatorState, Events, str]:
        """What has been learned so far, the events as it sees them, and their table's library."""
        learned, library = fitted.learned, "dict"
        if (events := fitted.one_event(learned.space, X)) is None:
            table = inputs.matched_table(X, fitted.encoder, type(self).__name__)
            events = fitted.events(learned.space, fitted.encoder.read(table, self.n_threads), table.n_rows)
            library = table.library
        return learned, learned.complete(events), library

    def _raw(self, X: TableLike) -> Array:
        learned, events, _ = self._read(self._fitted, X)
        return learned.raw_scores(events, self.n_threads)

    def raw_score(self, X: TableLike) -> Array:
        """Give the logit, or the prediction before it is clipped.

        Parameters
        ----------
        X : table of shape (n_events, n_columns)
            With every column of the fit.

        Returns
        -------
        ndarray of shape (n_events,)
            Or (n_events, n_classes), with more than two classes.

        Examples
        --------
        >>> from cmf_core import CMFRegressor
        >>> X, y = {"user": ["ann", "bob"] * 20}, [5, 1] * 20
        >>> CMFRegressor().fit(X, y).raw_score({"user": ["ann"]}).round()
        array([5.])
        """
        raw = self._raw(X)
        return np.asarray(raw[0] if len(raw) == 1 else raw.T)

    def _class_number(self, target_class: Any) -> int:
        if target_class is not None:
            raise ValueError("a regressor has no target_class")
        return 0

    def explain(self, X: TableLike, target_class: Any = None) -> TableLike:
        """Share each score among the flattenings, with what the trees and the polynomial make of their columns.

        Parameters
        ----------
        X : table of shape (n_events, n_columns)
            With every column of the fit.
        target_class : optional
            The class to explain. It is needed only with more than two.

        Returns
        -------
        table
            "intercept", and a column for each flattening, such as "user x genre". Rows sum to ``raw_score(X)``: to its
            column for `target_class`, or for the first of two classes, to its negative.

        Examples
        --------
        >>> from cmf_core import CMFRegressor
        >>> X, y = {"user": ["ann", "bob"] * 20}, [5, 1] * 20
        >>> parts = CMFRegressor().fit(X, y).explain({"user": ["ann"]})
        >>> {name: round(part[0]) for name, part in parts.items()}
        {'intercept': 3, 'user': 2}
        """
        fitted = self._fitted
        whole = target_class is None and fitted.target.n_scores == 1
        number, sign = (0, 1) if whole else fitted.target.score_of(self._class_number(target_class))
        learned, events, library = self._read(fitted, X)
        rows = zip(_term_names(fitted.encoder, learned), learned.explain(number, events, self.n_threads), strict=True)
        return make_frame({name: sign * row for name, row in rows}, library)

    @property
    def importances_(self) -> dict[str, float]:
        """Each flattening's share of the variance of the scores of held-out training events, largest first."""
        encoder, learned = (fitted := self._fitted).encoder, fitted.learned
        variances = np.sum([score.importances for score in learned.scores], axis=0)
        shares = zip(_term_names(encoder, learned)[1:], (variances / (variances.sum() or 1)).tolist(), strict=True)
        return dict(sorted(shares, key=lambda pair: -pair[1]))

    def plot_importances(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draw the largest of `importances_`.

        Parameters
        ----------
        path : str or path, optional
            A file to save the chart in.

        Returns
        -------
        matplotlib.figure.Figure
            The chart.

        Examples
        --------
        >>> from cmf_core import CMFRegressor
        >>> X, y = {"user": ["ann", "bob"] * 20}, [5, 1] * 20
        >>> len(CMFRegressor().fit(X, y).plot_importances().axes)
        1
        """
        largest = dict(list(self.importances_.items())[:MOST_PLOTTED])
        return bar_chart({"importance": largest}, "share of the scores' variance", path)

    @property
    def n_features_in_(self) -> int:
        """The number of training columns."""
        return len(self._fitted.encoder.roles)

    @property
    def feature_names_in_(self) -> Array:
        """The training columns' names, if they had any."""
        names = list(self._fitted.encoder.roles)
        if not all(isinstance(name, str) for name in names):
            raise AttributeError("the training table had no column names")
        return np.array(names, object)


def _term_names(encoder: Encoder, learned: EstimatorState) -> list[str]:
    """For the rows of `Score.explain`."""
    names, mode_names = {"intercept": None}, encoder.names
    for modes, _ in learned.space.flattenings:
        name = " x ".join(str(mode_names[mode]) for mode in modes)
        while name in names:
            name += "'"
        names[name] = None
    return list(names)

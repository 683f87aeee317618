"""A number as the target."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from cmf_core.arrays.types import Array, TableLike
from cmf_core.estimators import inputs
from cmf_core.estimators.estimator import Estimator


class CMFRegressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """A number, within the range seen in training, from a table of labels, numbers, times and text.

    Parameters
    ----------
    rank : int or "auto", default="auto"
        The most coordinates that a filtered mode gets. "auto" is up to 32, by its number of labels.
    attributes : "auto", dict or None, default="auto"
        Which columns describe a mode's labels, for `recommend`, as in ``{"item": ["genres"]}``.
    roles : dict, optional
        From column to "label", "number", "time", "text", "embedding" or "ignore", in place of what its values suggest.
    random_state : int, default=0
        Seeds the simulations, the folds and the trees.
    n_threads : int, optional
        By default, every core that the process may use.
    progress : bool, optional
        By default, a bar shows for long work on a terminal.

    Attributes
    ----------
    importances_ : dict
        Each flattening's share of the scores' variance.
    roles_ : dict
        Each training column's role.

    Examples
    --------
    >>> X = {"user": ["ann", "bob"] * 20, "item": ["tea"] * 20 + ["jam"] * 20}
    >>> CMFRegressor().fit(X, [5, 1] * 20).predict({"user": ["ann"], "item": ["jam"]}).round()
    array([5.])
    """

    kind = "CMFRegressor"

    def _check_y(self, y: Array) -> Array:
        return inputs.check_quantities(y)

    def _as_quantity(self, y: Array) -> Array:
        return y

    def partial_fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Take in new events and labels. A young model learns again whenever they have grown by a quarter.

        Parameters
        ----------
        X : table of shape (n_events, n_columns)
            With every column of the fit.
        y : array-like of shape (n_events,)
            The outcomes.
        sample_weight : array-like of shape (n_events,), optional
            Each event's precision, on the scale of the first fit's.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> X, y = {"user": ["ann", "bob"] * 20}, [5, 1] * 20
        >>> CMFRegressor().fit(X, y).partial_fit(X, y).n_events_
        80
        """
        return self._partial_fit(X, y, sample_weight, None)

    def predict(self, X: TableLike) -> Array:
        """Predict each event's outcome.

        Parameters
        ----------
        X : table of shape (n_events, n_columns)
            With every column of the fit.

        Returns
        -------
        ndarray of shape (n_events,)
            Within the range seen in training.

        Examples
        --------
        >>> X, y = {"user": ["ann", "bob"] * 20}, [5, 1] * 20
        >>> CMFRegressor().fit(X, y).predict({"user": ["bob"]}).round()
        array([1.])
        """
        return np.asarray(self._fitted.target.predictions(self._raw(X))[0])

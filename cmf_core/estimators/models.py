"""The estimators with scikit-learn's protocol. Commands use their bases, and are spared its long import."""

from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from cmf_core.estimators.classifier import Classifier
from cmf_core.estimators.regressor import Regressor


class _Tagged(BaseEstimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        return tags


class CMFClassifier(ClassifierMixin, _Tagged, Classifier):  # type: ignore[misc]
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


class CMFRegressor(RegressorMixin, _Tagged, Regressor):  # type: ignore[misc]
    """A number, within the range seen in training, from a table of labels, numbers and times.

    The parameters are those of `CMFClassifier`.
    """

"""Classes as the target."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from cmf_core.arrays.types import Array, Name, TableLike
from cmf_core.estimators import inputs
from cmf_core.estimators.estimator import Estimator
from cmf_core.serving.recommend import recommend
from cmf_core.tables.outcomes import positive_class

MOST_CLASSES = 1000


class CMFClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Calibrated probabilities of two or more classes, from a table of labels, numbers, times and text.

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
    classes_ : ndarray of shape (n_classes,)
        The classes, sorted.
    importances_ : dict
        Each flattening's share of the scores' variance.
    roles_ : dict
        Each training column's role.

    Examples
    --------
    >>> X = {"user": ["ann", "bob"] * 20, "item": ["tea"] * 20 + ["jam"] * 20}
    >>> CMFClassifier().fit(X, [True, False] * 20).predict({"user": ["ann"], "item": ["jam"]})
    array([ True])
    """

    kind = "CMFClassifier"

    @property
    def classes_(self) -> Array:
        """The classes, sorted."""
        classes = self._fitted.target.classes
        assert classes is not None
        return classes.copy()

    def _check_y(self, y: Array) -> Array:
        return inputs.check_classes(y)

    def _as_quantity(self, y: Array) -> Array:
        # Whether a row has the commonest class, which a few rows tell well enough.
        return np.asarray(y == Counter(y[:: len(y) // 1000 + 1].tolist()).most_common(1)[0][0], float)

    def _plan_classes(self, y: Array, classes: ArrayLike | None) -> Array:
        if classes is None:
            classes = np.array(sorted(set(y.tolist())), object) if y.dtype == object else y
        found = np.unique(classes)
        if len(found) < 2:
            raise ValueError(f"y has one class, {found.tolist()[0]!r}, and a classifier needs two or more")
        if len(found) > MOST_CLASSES:
            raise ValueError(f"y has {len(found)} classes, and the limit is {MOST_CLASSES}; CMFRanker ranks more")
        return found

    def _encode_target(self, y: Array, classes: Array | None) -> Array:
        assert classes is not None
        numbers = np.full(len(y), -1, np.int16)
        for number, label in enumerate(classes):
            numbers[y == label] = number
        if numbers.min() < 0:
            raise ValueError(
                f"y holds {y[numbers < 0][:1].tolist()[0]!r}, which is not among {classes.tolist()}; "
                "name every class in the first partial_fit, or fit again"
            )
        return numbers

    def _class_number(self, target_class: Any) -> int:
        return class_number(self.classes_, target_class)

    def partial_fit(
        self, X: TableLike, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take in new events and labels. A young model learns again whenever they have grown by a quarter.

        Parameters
        ----------
        X : table of shape (n_events, n_columns)
            With every column of the fit.
        y : array-like of shape (n_events,)
            The outcomes.
        classes : array-like, optional
            Every class, for a first call whose events lack some.
        sample_weight : array-like of shape (n_events,), optional
            Each event's precision, on the scale of the first fit's.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> X, y = {"user": ["ann", "bob"] * 20}, ["yes", "no"] * 20
        >>> CMFClassifier().fit(X, y).partial_fit(X, y).n_events_
        80
        """
        if (
            classes is not None
            and self.__sklearn_is_fitted__()
            and not np.array_equal(np.unique(classes), self.classes_)
        ):
            raise ValueError(f"classes must stay {self.classes_.tolist()}, as at the first fit")
        return self._partial_fit(X, y, sample_weight, classes)

    def predict_proba(self, X: TableLike) -> Array:
        """Give each class's probability.

        Parameters
        ----------
        X : table of shape (n_events, n_columns)
            With every column of the fit.

        Returns
        -------
        ndarray of shape (n_events, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> X, y = {"user": ["ann", "bob"] * 20}, ["yes", "no"] * 20
        >>> CMFClassifier().fit(X, y).predict_proba({"user": ["ann"]}).round()
        array([[0., 1.]])
        """
        return np.ascontiguousarray(self._fitted.target.predictions(self._raw(X)).T)

    def predict(self, X: TableLike) -> Array:
        """Give each event's likeliest class.

        Parameters
        ----------
        X : table of shape (n_events, n_columns)
            With every column of the fit.

        Returns
        -------
        ndarray of shape (n_events,)
            From among `classes_`.

        Examples
        --------
        >>> X, y = {"user": ["ann", "bob"] * 20}, ["yes", "no"] * 20
        >>> CMFClassifier().fit(X, y).predict({"user": ["ann"]}).tolist()
        ['yes']
        """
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
        """List the labels of one column that make a class likeliest, for each context.

        Parameters
        ----------
        contexts : table
            Any of the other columns. One that it lacks counts as unknown.
        mode : str or int
            The column to rank.
        k : int, default=10
            The most labels in a list.
        candidates : table or list, optional
            The labels to rank, with any attributes. By default, every label seen in training.
        exclude : table, optional
            Events whose labels must not be listed for the contexts that they match.
        exclude_on : str or list, optional
            The columns to match, if `exclude` has more than two.
        target_class : optional
            The class to rank by. Classes of yes and no need none.

        Returns
        -------
        table
            The columns row, the mode's name, score and rank, best first. Ties go to the earlier candidate.

        Examples
        --------
        >>> X = {"user": ["ann"] * 40, "item": ["tea", "jam"] * 20}
        >>> CMFClassifier().fit(X, [0, 1] * 20).recommend({"user": ["ann"]}, "item")["item"]
        array(['jam', 'tea'], dtype=object)
        """
        target = self._class_number(target_class)
        return recommend(
            self._fitted, contexts, mode, k, candidates, exclude, exclude_on, target, self.n_threads, self.progress
        )


def class_number(classes: Array, target_class: Any) -> int:
    """Where a class stands, or with none given, the yes of two."""
    labels = classes.tolist()
    if target_class is None:
        if (number := positive_class(labels)) is None:
            raise ValueError(f"say which class to score: target_class must be one of {labels}")
        return number
    if target_class not in labels:
        raise ValueError(f"target_class must be one of {labels}, not {target_class!r}")
    return int(labels.index(target_class))

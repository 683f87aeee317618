"""CMFRanker: top-k lists from a log of what happened."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from cmf_core.arrays.checks import check_random_state
from cmf_core.arrays.types import Array, Name, TableLike
from cmf_core.models.base import Model, check_sample_weight
from cmf_core.ranker.answers import Answers
from cmf_core.ranker.fitted import FittedRanker
from cmf_core.ranker.intake import Batch, TrainingSet
from cmf_core.ranker.schema import Settings
from cmf_core.reporting.warnings import warn
from cmf_core.tables.roles import given_roles
from cmf_core.tables.table import Table, as_table

SHORT_LOG = 1000  # events, from which the user's column may be misjudged
REPEATING = 0.02  # the share of repeats from which `repeats_` is true
SCORED_PLACES = 10


class Embeddings(NamedTuple):
    """Labels, and a float32 vector of unit length for each."""

    labels: Array
    vectors: Array


class CMFRanker(Model[FittedRanker]):
    """Ranks the labels of one column by what each user is likely to do next, from a log with no negatives.

    Covariances of the ranked mode retrieve a shortlist, and a small network re-ranks it. See docs/ranker.md.

    Parameters
    ----------
    mode : str or int, default="item"
        The column to rank.
    attributes : "auto", None or dict, default="auto"
        The log's columns that describe its labels, as in ``{"item": ["genres"]}``.
    user : str or int, optional
        The column of people. By default it is found in the data.
    time : str, int or None, default="auto"
        The clock. "auto" takes the log's one column of times, and None uses none.
    order : str or int, optional
        A column of numbers that orders each user's events, alone or within one time. Events that tie are a basket.
    goal : dict, optional
        The events that lists should predict, as in ``{"action": ["buy"]}``. The others are evidence.
    repeats : bool or "auto", default="auto"
        Whether a user's own items may come again. "auto" learns how likely that is.
    auto_refit : bool, default=True
        Whether `partial_fit` learns again once that is due. If not, only `refit` does.
    roles : dict, optional
        From a column of the log or of a side table to "label", "number", "time", "text" or "ignore".
    random_state : int, default=0
        Seeds the hold-outs and the network.
    n_threads : int, optional
        By default, every core that the process may use.
    progress : bool, optional
        By default, long work on a terminal shows a bar.

    Attributes
    ----------
    mode_, user_, time_ : str, int or None
        The ranked column, the users' and the clock.
    attributes_, contexts_ : list
        The columns that describe the items, and the contexts that were found to tell something.
    repeats_ : bool
        Whether users come back to their items.

    Examples
    --------
    >>> log = {"user": ["ann", "ann", "bob", "cat"], "item": ["tea", "jam", "tea", "egg"]}
    >>> CMFRanker().fit(log).recommend(["bob"], k=1, exclude=log)["item"]
    array(['jam'], dtype=object)
    """

    kind = "CMFRanker"
    _fitted_type = FittedRanker

    def __init__(
        self,
        mode: Name = "item",
        attributes: str | Mapping[Name, Sequence[Name]] | None = "auto",
        *,
        user: Name | None = None,
        time: Name | None = "auto",
        order: Name | None = None,
        goal: Mapping[Name, Any] | None = None,
        repeats: bool | str = "auto",
        auto_refit: bool = True,
        roles: Mapping[Name, str] | None = None,
        random_state: int = 0,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.mode, self.attributes, self.user, self.time, self.order = mode, attributes, user, time, order
        self.goal, self.repeats, self.auto_refit, self.roles = goal, repeats, auto_refit, roles
        self.random_state, self.n_threads, self.progress = random_state, n_threads, progress

    def fit(
        self,
        events: TableLike,
        items: TableLike | None = None,
        users: TableLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from these events alone.

        Parameters
        ----------
        events : table
            A row for each event, in any order.
        items, users : table, optional
            Side tables, with a key named like the log's column. They may hold labels, numbers, free text and
            embeddings, and labels that have no events yet.
        sample_weight : array of shape (n_events,), optional
            Not negative. Whole numbers with a long tail from one, or any with ``repeats=True``, count events.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMFRanker().fit(log).user_
        'user'
        """
        fitted, stock = start_fit(self, events, items, users, sample_weight)
        fitted.learn(stock, self.n_threads, self.progress)
        self._fit_result = fitted
        return self

    def partial_fit(
        self,
        events: TableLike | None = None,
        items: TableLike | None = None,
        users: TableLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add events or rows of side tables, at the cost of those. The next answer reflects them.

        With `auto_refit`, the call that makes the log 2% longer counts the covariances again, and the one that makes
        it a quarter longer learns everything again. New attributes for a known item are counted at once, too.
        Other threads go on being answered meanwhile.

        Parameters
        ----------
        events, items, users : table, optional
            As for `fit`. The events need the columns of the first fit.
        sample_weight : array of shape (n_events,), optional
            As for `fit`.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMFRanker().fit(log).partial_fit({"user": ["cat"], "item": ["egg"]}).n_events_
        4
        """
        if not self.__sklearn_is_fitted__():
            self.fit(events, items, users, sample_weight)
            encoder, contexts = self._fitted.encoder, self._fitted.reader.schema.contexts
            if (
                self.user is None
                and self.n_events_ < SHORT_LOG
                and any(encoder.modes[i].part == "label" for i in contexts)
            ):
                warn(f"this short first batch settles that {self.user_!r} is the user; say which is, with user=")
            return self
        if events is None and items is None and users is None:
            raise ValueError("give events, items or users to learn from")
        fitted = self._fitted
        fitted.require_histories("partial_fit", "fit it again there")
        table = None if events is None else fitted.encoder.match(events, strict=True)
        if table is not None and not table.n_rows:
            table = None
        with fitted.noting_interrupts():
            fitted.add(_batch(table, items, users, sample_weight), given_roles(self.roles))
            if self.auto_refit:
                fitted.keep_up(self.n_threads, self.progress)
        return self

    def refit(self) -> Self:
        """Learn again from all that the ranker holds. Other threads are answered from the earlier version meanwhile.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMFRanker(auto_refit=False).fit(log).partial_fit(log).refit().n_events_
        6
        """
        fitted = self._fitted
        fitted.require_histories("refit", "fit it again there")
        with fitted.lock:
            fitted.learn(fitted.stock(), self.n_threads, self.progress)
        return self

    @property
    def _answers(self) -> Answers:
        return Answers(self._fitted, self.n_threads, self.progress)

    def recommend(
        self,
        contexts: TableLike,
        mode: Name | None = None,
        k: int = 10,
        *,
        candidates: TableLike | None = None,
        exclude: TableLike | None = None,
        exclude_on: Name | Sequence[Name] | None = None,
        history: TableLike | None = None,
        max_per: Mapping[Name, int] | None = None,
    ) -> TableLike:
        """List what each context's user is likeliest to do next: from its time, or else from the end of the log.

        Parameters
        ----------
        contexts : table or list of users
            Any of the log's other columns, and of the users' side table. Those that it lacks are unknown.
        mode : str or int, optional
            The ranked column, which the ranker knows.
        k : int, default=10
            The most items in a list.
        candidates : table or list, optional
            The items to rank; new ones may come with their attributes. By default, all that have had events.
        exclude : table, optional
            Events whose items must not be listed for the contexts that they match.
        exclude_on : str or list, optional
            The columns to match, if `exclude` has more than two.
        history : table, optional
            Events that count as their users' latest, for this call alone, such as a cart under any new label.
        max_per : dict, optional
            The most items in a list with one label of an attribute, as in ``{"category": 2}``.

        Returns
        -------
        table
            The columns row, the mode's name, score and rank, best first within each row of `contexts`.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> cart = {"user": ["stranger"], "item": ["tea"]}
        >>> CMFRanker(repeats=False).fit(log).recommend(["stranger"], history=cart)["item"]
        array(['jam'], dtype=object)
        """
        if mode is not None and mode != self.mode_:
            raise ValueError(f"this ranker ranks {self.mode_!r}; to rank {mode!r}, fit one with mode={mode!r}")
        return self._answers.recommend(contexts, k, candidates, exclude, exclude_on, history, max_per)

    def query(self, events: TableLike, history: TableLike | None = None) -> Array:
        """Score events as `recommend` does.

        Parameters
        ----------
        events : table
            A user, an item, and any of the other columns.
        history : table, optional
            As for `recommend`.

        Returns
        -------
        ndarray of shape (n_events,)
            Log-odds, which compare only within one context.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMFRanker().fit(log).query({"user": ["bob"], "item": ["jam"]}).shape
        (1,)
        """
        return self._answers.query(events, history)

    def explain(self, events: TableLike, history: TableLike | None = None) -> TableLike:
        """Say why each event has its score.

        Parameters
        ----------
        events, history : table
            As for `query`.

        Returns
        -------
        table
            "intercept" and a column for each kind of evidence, which sum to the score; and "because", a list of up
            to three of the user's items without which the score would fall most.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMFRanker().fit(log).explain({"user": ["bob"], "item": ["jam"]})["because"][0]
        ['tea']
        """
        return self._answers.explain(events, history)

    def similar(self, labels: TableLike, k: int = 10) -> TableLike:
        """List each item's nearest others, by cosine in the spectral embedding.

        Parameters
        ----------
        labels : list or table
            Items; new ones may come with their attributes. One of which nothing is known gets no rows.
        k : int, default=10
            The most items in a list.

        Returns
        -------
        table
            The columns of `recommend`.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMFRanker().fit(log).similar(["tea"])["item"]
        array(['jam'], dtype=object)
        """
        return self._answers.similar(labels, k)

    def audience(self, items: TableLike, k: int = 100) -> TableLike:
        """List the users who are likeliest to have each item next. It takes about as long as a list for every user.

        Parameters
        ----------
        items : list or table
            Items; new ones may come with their attributes.
        k : int, default=100
            The most users in a list.

        Returns
        -------
        table
            The columns row, the user's column, score and rank.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMFRanker(repeats=False).fit(log).audience(["jam"])["user"]
        array(['bob'], dtype=object)
        """
        return self._answers.audience(items, k)

    def embeddings(self, column: Name | None = None) -> Embeddings:
        """Give vectors for a vector store. Inner products of items' vectors are the scores of `similar`.

        Parameters
        ----------
        column : str or int, optional
            The ranked column, which is the default, or the users'. Both share one space until the ranker counts again.

        Returns
        -------
        labels : ndarray of shape (n_labels,)
            Those of which anything is known.
        vectors : ndarray of shape (n_labels, n_dimensions)
            In float32, of unit length.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> labels, vectors = CMFRanker().fit(log).embeddings()
        >>> labels.tolist(), vectors.shape
        (['tea', 'jam'], (2, 32))
        """
        return Embeddings(*self._answers.embeddings(self.mode_ if column is None else column))

    def score(self, events: TableLike, y: None = None) -> float:
        """Measure the lists for the users of some held-out events, as scikit-learn's searches do.

        Parameters
        ----------
        events : table
            With the user's and the ranked column. With a `goal`, only its events count.
        y : None
            Not used.

        Returns
        -------
        float
            The mean nDCG@10 of a list for each user, known or not, and for each guest's row.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMFRanker(repeats=False).fit(log).score({"user": ["bob"], "item": ["jam"]})
        1.0
        """
        return self._answers.ndcg(events, SCORED_PLACES)

    def _column(self, position: int | None) -> Name | None:
        return None if position is None else self._fitted.reader.name(position)

    @property
    def mode_(self) -> Name:
        """The ranked column."""
        return self._fitted.reader.name(self._fitted.reader.schema.item)

    @property
    def user_(self) -> Name | None:
        """The column of people, unless the log has no other labels."""
        return self._column(self._fitted.reader.schema.user)

    @property
    def time_(self) -> Name | None:
        """The clock, if there is one."""
        return self._column(self._fitted.reader.schema.time)

    @property
    def repeats_(self) -> bool:
        """As `repeats` says, or else whether at least 2% of the events repeat an item of their user's."""
        traits = self._fitted.traits
        return traits.repeat_share >= REPEATING if traits.may_repeat is None else traits.may_repeat

    @property
    def attributes_(self) -> list[Name]:
        """The columns that describe the ranked labels, in the log or in `items`."""
        return self._fitted.current.items.columns

    @property
    def contexts_(self) -> list[Name]:
        """The modes that were found to tell something of the item, when a request gives them."""
        return [self.modes_[self._fitted.reader.schema.contexts[place]] for place in self._fitted.traits.contexts]


def start_fit(
    model: CMFRanker, events: TableLike, items: TableLike, users: TableLike, sample_weight: ArrayLike | None
) -> tuple[FittedRanker, TrainingSet]:
    """Check the parameters and read the tables. The result has yet to learn from the stock."""
    if not isinstance(model.repeats, bool | np.bool_) and model.repeats != "auto":
        raise ValueError(f"repeats must be True, False or 'auto', not {model.repeats!r}")
    batch = _batch(as_table(events).with_index(), items, users, sample_weight)
    if batch.events is None:
        raise ValueError("every sample_weight is zero: there are no events to learn from")
    settings = Settings(model.mode, model.attributes, model.user, model.time, model.order, model.goal, model.roles)
    repeats = None if isinstance(model.repeats, str) else bool(model.repeats)
    fitted, stock = FittedRanker.start(
        batch, settings, repeats, check_random_state(model.random_state), model.n_threads
    )
    if model.goal and stock.events.kinds is not None and stock.events.kinds.all():
        wanted = " and ".join(f"{labels!r} in {name!r}" for name, labels in model.goal.items())
        raise ValueError(f"no event has {wanted}, as goal asks, so there is nothing to learn to predict")
    return fitted, stock


def _batch(events: Table | None, items: TableLike, users: TableLike, sample_weight: ArrayLike | None) -> Batch:
    """Without the events of weight zero, which add no labels."""
    weights = None if events is None else check_sample_weight(sample_weight, events)
    if events is not None and weights is not None and not weights.all():
        events, weights = events.take(np.flatnonzero(weights)) if weights.any() else None, weights[weights > 0]
    sides = (None if side is None else as_table(side, name) for side, name in ((items, "items"), (users, "users")))
    return Batch(events, weights, *sides)

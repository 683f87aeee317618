"""CMFRanker: top-k lists from a log of what happened."""

import os
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cmf_core._checks import check_integer, check_random_state
from cmf_core._types import Array, Name, TableLike
from cmf_core._warnings import warn
from cmf_core.base.model import Model, check_sample_weight, in_chunks, read_weighted
from cmf_core.base.recommend import lists_as_frame, match_labels
from cmf_core.ranker.fitted import FittedRanker
from cmf_core.ranker.layout import MOST_MODES, SHORT_LOG
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.roles import given_roles
from cmf_core.tables.table import as_table, list_names
from cmf_core.tables.user import find_user

CHUNK_CELLS = 1 << 22  # events times flattenings, between looks at Ctrl-C


class CMFRanker(Model[FittedRanker]):
    """Ranks the labels of one column, given the others, from a log with no negatives.

    Parameters
    ----------
    mode : the column to rank.
    attributes : the columns that describe its labels: "auto", None, or as in {"item": ["genres"]}.
    user : the column whose history matters. None takes the one that says most about an event.
    roles : a dict from column to "label", "number", "time" or "ignore", in place of what the values suggest.
    random_state : seeds the held-out sample.
    n_threads : None uses every core that the process may.
    progress : None shows a bar for long work on a terminal.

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
        roles: Mapping[Name, str] | None = None,
        random_state: int = 0,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.mode, self.attributes, self.user, self.roles = mode, attributes, user, roles
        self.random_state, self.n_threads, self.progress = random_state, n_threads, progress

    def _start(self, events: TableLike, sample_weight: ArrayLike | None) -> FittedRanker:
        table = as_table(events).with_index()
        weights = check_sample_weight(sample_weight, table)
        named = {name: "label" for name in (self.mode, self.user) if name in table.columns}
        encoder = Encoder.plan(table, named | given_roles(self.roles))
        item = encoder.position(self.mode, "mode")
        if not 2 <= len(encoder.modes) <= MOST_MODES:
            raise ValueError(f"CMFRanker takes from 2 to {MOST_MODES} modes, not {list_names(encoder.names)}")
        fitted = FittedRanker(encoder, check_random_state(self.random_state))
        columns, weights = read_weighted(encoder, table, weights, True, self.n_threads)
        user = self.user
        labels = {m.column: columns[i] for i, m in enumerate(encoder.modes) if m.part == "label" and i != item}
        if user is None and labels:
            clocks = [mode.values(table) for mode in encoder.modes if mode.part == "period" and weights is None]
            user = find_user(labels, columns[item], clocks[0] if clocks else None, table.source)
        fitted.start(columns, weights, item, user, self.attributes, self.n_threads)
        return fitted

    def fit(self, events: TableLike, *, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from these events alone."""
        fitted = self._start(events, sample_weight)
        fitted.scorer(self.n_threads, self.progress)
        self._fit_result = fitted
        return self

    def partial_fit(self, events: TableLike, *, sample_weight: ArrayLike | None = None) -> Self:
        """Add events. The next query sees them; it relearns the filter and blends once the log has grown by 5%."""
        if not self.__sklearn_is_fitted__():
            self._fit_result = self._start(events, sample_weight)
            if self.user is None and self.n_events_ < SHORT_LOG and self._fitted.layout.contexts:
                warn(f"this short first batch settles that {self.user_!r} is the user; say which is, with user=")
            return self
        fitted = self._fitted
        table = fitted.encoder.match(events, strict=True)
        weights = check_sample_weight(sample_weight, table)
        with fitted.noting_interrupts():
            columns, weights = read_weighted(fitted.encoder, table, weights, False, self.n_threads)
            for part, part_weights in in_chunks(columns, weights, CHUNK_CELLS // len(fitted.layout.flattenings)):
                fitted.add(part, part_weights, self.n_threads)
        return self

    def query(self, events: TableLike) -> Array:
        """Each event's score, as `recommend` gives it. Scores compare only within one context."""
        fitted = self._fitted
        table = fitted.encoder.match(events)
        if table.n_rows == 0:
            return np.empty(0, np.float32)
        columns = fitted.encoder.read(table, self.n_threads)
        return fitted.scorer(self.n_threads, self.progress).scores(columns, table.n_rows, self.n_threads)

    def similar(self, labels: TableLike, k: int = 10) -> TableLike:
        """For each label, the k others nearest by cosine in the covariance filter, in the columns of `recommend`.

        `labels` is a list, or a table that may also give the attributes of new labels. A new label with no known
        attribute gets no rows.
        """
        fitted, k = self._fitted, check_integer(k, "k", least=1)
        table = match_labels(fitted.encoder, labels, fitted.layout.item, "labels")
        columns = fitted.encoder.read(table, self.n_threads)
        scores, best, typed = fitted.scorer(self.n_threads, self.progress).similar(columns, k, self.n_threads)
        return lists_as_frame(scores, best, self.mode_, typed, table.library)

    @property
    def mode_(self) -> Name:
        """The ranked column."""
        return self._fitted.default_mode()

    @property
    def user_(self) -> Name:
        """The mode whose history the covariance filter reads."""
        return self.modes_[self._fitted.layout.user]

    @property
    def attributes_(self) -> list[Name]:
        """The modes that describe the ranked labels."""
        return [self.modes_[mode] for mode in self._fitted.layout.attributes]

    def save(self, path: str | os.PathLike[str]) -> None:
        self._fitted.scorer(self.n_threads, self.progress)  # so that loading has nothing to learn
        super().save(path)

"""CMF: the paper's pipeline on labelled tables."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cmf_core.arrays.checks import check_integer
from cmf_core.arrays.types import Array, Name, SparseArray, TableLike
from cmf_core.cmf.fitted import FittedCMF
from cmf_core.cmf.settings import check_settings
from cmf_core.models.base import ByMode, Model, check_sample_weight, in_chunks, read_weighted, state_of, with_state
from cmf_core.reporting.progress import progress_bar
from cmf_core.runtime.atomic import uninterrupted
from cmf_core.tables.arrays import take
from cmf_core.tables.encoder import Encoder, stack_codes
from cmf_core.tables.roles import assign_roles, given_roles
from cmf_core.tables.table import as_table, list_names
from cmf_core.tensor import covariance_filters
from cmf_core.tensor.events import read_events


class CMF(Model[FittedCMF]):
    """Covariance-based multilinear filtering of a log in which every column is a mode.

    Parameters
    ----------
    dims : int or dict, default=64
        The most positions that a mode may take; in a dict by column, others get 64. A mode with more labels is
        random-indexed, and any other is exact.
    nnz : int, default=4
        The positions in a random-indexed label's row.
    centring : {"slice", "fibre"}, default="slice"
        Whose means are subtracted before filtering.
    filtered : bool, default=True
        False answers from the unfiltered state, which is N-way random indexing.
    dtype : {"float64", "float32"}, default="float64"
        Of the state and the scores. The sums behind them are always float64.
    roles : dict, optional
        From a column to "label" or "ignore". Fractional numbers and times need one.
    random_state : int, default=0
        Seeds the labels' random rows.
    n_threads : int, optional
        By default, every core that the process may use.
    progress : bool, optional
        By default, long work on a terminal shows a bar.

    Attributes
    ----------
    modes_, labels_ : list
        Each mode's name, and its labels in the order of their codes.
    indexes_, filters_ : list
        Each mode's index and filter.
    state_ : ndarray or None
        The unfiltered state.
    core_, factors_ : ndarray, list or None
        Those of a reduced model.
    n_events_ : int
        How many events it has taken in.

    References
    ----------
    Szwabe, Misiorek and Ciesielczyk (2015). Multilinear Filtering Based on a Hierarchical Structure of Covariance
    Matrices. Schedae Informaticae 24.

    Examples
    --------
    >>> model = CMF().fit({"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]})
    >>> model.query({"user": ["bob", "bob"], "item": ["tea", "jam"]}).round(2)
    array([ 0.6 , -0.03])
    """

    kind = "CMF"
    _fitted_type = FittedCMF

    def __init__(
        self,
        dims: int | Mapping[Name, int] = 64,
        nnz: int = 4,
        centring: str = "slice",
        filtered: bool = True,
        dtype: DTypeLike = "float64",
        *,
        roles: Mapping[Name, str] | None = None,
        random_state: int = 0,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.dims, self.nnz, self.centring, self.filtered, self.dtype = dims, nnz, centring, filtered, dtype
        self.roles, self.random_state, self.n_threads, self.progress = roles, random_state, n_threads, progress

    def fit(self, events: TableLike, y: None = None, *, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from these events alone. The filters are built at the first query.

        Parameters
        ----------
        events : table
            A row for each event, of 2 to 12 columns of labels.
        y : None
            There are no outcomes; scikit-learn's pipelines pass None.
        sample_weight : array-like of shape (n_events,), optional
            Not negative. An event of weight zero adds no labels.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMF().fit(log).n_events_
        3
        """
        if y is not None:
            raise TypeError("CMF takes no y; give weights as sample_weight=, or outcomes to an estimator")
        table = as_table(events).with_index(given_roles(self.roles))
        weights = check_sample_weight(sample_weight, table)
        roles = assign_roles(table, self.roles, by_type=True)
        for name, role in roles.items():
            if role not in ("label", "ignore"):
                column, held = table.sourced(name), "times" if role.startswith("time") else "fractional numbers"
                raise column.error(None, f"holds {held}, and CMF has no bins; give {column.roles('label', 'ignore')}")
        encoder = Encoder.plan(table, roles)
        parameters = self.dims, self.nnz, self.centring, self.filtered, self.dtype, self.random_state
        fitted = FittedCMF(encoder, check_settings(encoder.names, *parameters))
        columns, weights = read_weighted(encoder, table, weights, True, self.n_threads)
        sums, fitted.n_events = fitted.learner("learn"), len(columns[0].codes)
        chunk = sums.check_room([len(cells.texts) for cells in columns])
        with progress_bar(self.progress, fitted.n_events, "fitting", "events") as advance:
            sums.add(columns, weights, chunk, self.n_threads, advance)
        self._fit_result = fitted
        return self

    def partial_fit(self, events: TableLike, *, sample_weight: ArrayLike | None = None) -> Self:
        """Add events. Any batching of a log gives the scores of one `fit`.

        After Ctrl-C the model holds the batch's first events, and the exception's note says how many.

        Parameters
        ----------
        events : table
            A row for each event, with every column of the fit.
        sample_weight : array-like of shape (n_events,), optional
            Not negative. An event of weight zero adds no labels.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMF().fit(log).partial_fit(log).n_events_
        6
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(events, sample_weight=sample_weight)
        fitted = self._fitted
        sums, table = fitted.learner("learn from more events"), fitted.encoder.match(events, strict=True)
        if not table.n_rows:
            return self
        weights = check_sample_weight(sample_weight, table)
        with fitted.noting_interrupts():
            columns, weights = read_weighted(fitted.encoder, table, weights, False, self.n_threads)
            n_events = len(columns[0].codes)
            with fitted.lock, progress_bar(self.progress, n_events, "fitting", "events") as advance:
                chunk = sums.check_room(sums.counts_with(columns))
                for part, part_weights in in_chunks(columns, weights, chunk):
                    with uninterrupted():
                        fitted.forget_scores()
                        sums.add(part, part_weights, chunk, self.n_threads, advance)
                        fitted.n_events += len(part[0].codes)
        return self

    def score(self, events: TableLike, y: None = None) -> float:
        """Measure the model on held-out events, as scikit-learn's searches do.

        Parameters
        ----------
        events : table
            A row for each event, with every column of the fit.
        y : None
            Not used.

        Returns
        -------
        float
            The chance that an event outscores one whose columns were shuffled.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> 0 <= CMF().fit(log).score(log) <= 1
        True
        """
        table, rng = self._fitted.encoder.match(events), np.random.default_rng(0)
        shuffled = {name: take(table.column(name), rng.permutation(table.n_rows)) for name in table.names}
        own, others = self.query(table), np.sort(self.query(shuffled))
        return float(sum(np.searchsorted(others, own, side).mean() for side in ("left", "right")) / (2 * len(others)))

    def merge(self, other: CMF) -> Self:
        """Make a new model, as if fitted on two models' events.

        Parameters
        ----------
        other : CMF
            With the same columns and parameters.

        Returns
        -------
        CMF
            The sum of both.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMF().fit(log).merge(CMF().fit(log)).n_events_
        6
        """
        if not isinstance(other, CMF):
            raise TypeError(f"a CMF merges only with another CMF, not with {type(other).__name__}")
        ours, theirs = self._fitted, state_of(other)
        parts = [(fitted, fitted.learner("be merged")) for fitted in (ours, theirs)]
        if set(self.modes_) != set(other.modes_):
            raise ValueError(
                f"cannot merge models of different columns: {list_names(self.modes_)} and {list_names(other.modes_)}"
            )
        for name, one, another in zip(ours.settings._fields, ours.settings, theirs.settings, strict=True):
            if one != another:
                raise ValueError(f"cannot merge models whose {name} differs: {one!r} and {another!r}")
        merged = FittedCMF(ours.encoder.blank(), ours.settings)
        for mode, vocabulary in zip(self.modes_, merged.encoder.vocabularies, strict=True):
            if vocabulary.hashed_as != theirs.encoder.vocabularies[other.modes_.index(mode)].hashed_as:
                raise ValueError(f"cannot merge models that index the decimals of {mode!r} in two ways; fit both again")
        for fitted, sums in parts:
            with fitted.lock:
                merged.learner("be merged").absorb(sums)
                merged.n_events += fitted.n_events
        return with_state(self, merged)

    def query(self, events: TableLike) -> Array:
        """Score events.

        Parameters
        ----------
        events : table
            A row for each event, with every column of the fit. One event may be a tuple, or a dict of labels.

        Returns
        -------
        ndarray of shape (n_events,)
            The filtered state at each event.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMF().fit(log).query(("bob", "tea")).round(2)
        array([0.6])
        """
        fitted = self._fitted
        encoder = fitted.encoder
        if (labels := encoder.find_event(events)) is not None:
            return fitted.scorer(self.n_threads).score_event(labels)
        table = encoder.match(events)
        columns, scorer = encoder.read(table, self.n_threads), fitted.scorer(self.n_threads)
        if table.n_rows == 0:
            return np.empty(0, scorer.padded.dtype)
        rows = [scorer.modes[i].of_cells(cells, encoder.find(i, cells)) for i, cells in columns.items()]
        return read_events(
            scorer.padded, stack_codes([cells.codes for cells in columns.values()]), rows, self.n_threads
        )

    def reduce(self, ranks: Mapping[Name, int] | Sequence[int]) -> Self:
        """Make a new, small model from the HOSVD of the filtered state.

        Parameters
        ----------
        ranks : dict or sequence of int
            By column, or for each mode. Modes that a dict does not name stay whole.

        Returns
        -------
        CMF
            It answers, but learns no more.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMF().fit(log).reduce({"user": 1}).core_.shape
        (1, 2)
        """
        fitted = self._fitted
        if not isinstance(ranks, Mapping):
            if not isinstance(ranks, Sequence) or len(ranks) != len(self.modes_):
                raise ValueError(f"ranks must be a dict by column, or a rank for each of {list_names(self.modes_)}")
            ranks = dict(zip(self.modes_, ranks, strict=True))
        checked = {
            fitted.encoder.position(name, "ranks"): check_integer(rank, f"ranks[{name!r}]", least=1)
            for name, rank in ranks.items()
        }
        return with_state(self, fitted.reduced(checked, self.n_threads))

    def encode(self, events: TableLike) -> Array:
        """Turn events into codes for `cmf_core.tensor`.

        Parameters
        ----------
        events : table
            A row for each event, with every column of the fit.

        Returns
        -------
        ndarray of shape (n_events, n_modes)
            Positions in `labels_` and rows of `indexes_`, with -1 for an unknown label.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMF().fit(log).encode({"user": ["bob"], "item": ["egg"]}).tolist()
        [[1, -1]]
        """
        encoder = self._fitted.encoder
        columns = encoder.read(encoder.match(events), self.n_threads)
        for position, cells in columns.items():
            if cells.members is not None:
                raise ValueError(f"column {self.modes_[position]!r} has cells of several labels; use query_rows")
        return stack_codes([encoder.find(i, cells, warning=False)[cells.codes] for i, cells in columns.items()])

    def query_rows(self, events: TableLike) -> tuple[Array, list[SparseArray]]:
        """Give the arguments of `cmf_core.tensor.query`, for unknown labels and several in a cell too.

        Parameters
        ----------
        events : table
            A row for each event, with every column of the fit.

        Returns
        -------
        codes : ndarray of shape (n_events, n_modes)
            Into `rows`.
        rows : list of scipy.sparse.csr_array
            For each mode, the square-rooted row of each distinct cell.

        Examples
        --------
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> codes, rows = CMF().fit(log).query_rows(log)
        >>> codes.shape, rows[0].shape
        ((3, 2), (2, 2))
        """
        fitted = self._fitted
        columns = fitted.encoder.read(fitted.encoder.match(events), self.n_threads)
        scorer = fitted.scorer(self.n_threads)
        rows = [scorer.modes[i].plain_matrix(cells, fitted.encoder.find(i, cells)) for i, cells in columns.items()]
        return stack_codes([cells.codes for cells in columns.values()]), rows

    @property
    def indexes_(self) -> ByMode:
        """Each mode's index, a sparse (n_labels, dim) whose rows sum to one."""
        with self._fitted.lock:
            return ByMode(self.modes_, [axis.rows().to_matrix() for axis in self._fitted.axes])

    @property
    def state_(self) -> Array | None:
        """The unfiltered state, sqrt(P / total weight). None in a reduced model."""
        return None if self._fitted.sums is None else self._fitted.state()

    @property
    def filters_(self) -> ByMode | None:
        """Each mode's filter; identities with `filtered=False`. None in a reduced model."""
        state, settings = self.state_, self._fitted.settings
        if state is None:
            return None
        if not settings.filtered:
            return ByMode(self.modes_, [np.eye(dim, dtype=state.dtype) for dim in state.shape])
        return ByMode(self.modes_, covariance_filters(state, settings.centring, n_threads=self.n_threads))

    @property
    def core_(self) -> Array | None:
        """A reduced model's core. None in any other."""
        return self._fitted.scorer(self.n_threads).tensor.copy() if self._fitted.sums is None else None

    @property
    def factors_(self) -> ByMode | None:
        """A reduced model's factors (dim, rank), with the identity for a whole mode. None in any other."""
        fitted = self._fitted
        if fitted.sums is not None:
            return None
        factors = [
            fitted.factors[i].copy() if i in fitted.factors else np.eye(axis.dim, dtype=fitted.settings.dtype)
            for i, axis in enumerate(fitted.axes)
        ]
        return ByMode(self.modes_, factors)

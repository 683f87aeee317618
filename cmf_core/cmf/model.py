"""CMF: the paper's pipeline on labelled tables."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cmf_core._atomic import uninterrupted
from cmf_core._checks import check_integer
from cmf_core._progress import progress_bar
from cmf_core._types import Array, Name, SparseArray, TableLike
from cmf_core.base.model import ByMode, Model, check_sample_weight, in_chunks, read_weighted, with_state
from cmf_core.cmf.fitted import FittedCMF
from cmf_core.cmf.settings import check_settings
from cmf_core.tables.arrays import take
from cmf_core.tables.encoder import Encoder, stack_codes
from cmf_core.tables.roles import assign_roles, given_roles
from cmf_core.tables.table import as_table, list_names
from cmf_core.tensor import covariance_filters
from cmf_core.tensor._events import read_events


class CMF(Model[FittedCMF]):
    """Covariance-based multilinear filtering of a log in which every column is a mode.

    Parameters
    ----------
    dims : the most positions that a mode may take: one int, or a dict by column (others get 64). A mode with more
        labels is random-indexed; any other is exact.
    nnz : positions in a random-indexed label's row.
    centring : "slice" or "fibre".
    filtered : False answers from the unfiltered state, which is N-way random indexing.
    dtype : of the state and the scores. The sums behind them are always float64.
    roles : a dict from column to "label" or "ignore". Fractional numbers and times need one.
    random_state : seeds the labels' random rows.
    n_threads : None uses every core that the process may.
    progress : None shows a bar for long work on a terminal.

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
        """Learn from these events alone; `y` is not used. The filters are built at the first query."""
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
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(events, sample_weight=sample_weight)
        fitted = self._fitted
        sums, table = fitted.learner("learn from more events"), fitted.encoder.match(events, strict=True)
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
        """The chance that a held-out event outscores one whose columns were shuffled, for scikit-learn's searches."""
        table, rng = self._fitted.encoder.match(events), np.random.default_rng(0)
        shuffled = {name: take(table.column(name), rng.permutation(table.n_rows)) for name in table.names}
        own, others = self.query(table), np.sort(self.query(shuffled))
        return float(sum(np.searchsorted(others, own, side).mean() for side in ("left", "right")) / (2 * len(others)))

    def merge(self, other: "CMF") -> Self:
        """A new model, as if fitted on both models' events."""
        if not isinstance(other, CMF):
            raise TypeError(f"a CMF merges only with another CMF, not with {type(other).__name__}")
        ours, theirs = self._fitted, other._fitted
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
        """A score for each event. One event may be given as a tuple, or as a dict of labels."""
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
        """A new, small model: the HOSVD of the filtered state. Modes that `ranks` does not name stay whole."""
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
        """Codes (n_events, n_modes) into `labels_` and `indexes_`, with -1 for an unknown label."""
        encoder = self._fitted.encoder
        columns = encoder.read(encoder.match(events), self.n_threads)
        for position, cells in columns.items():
            if cells.members is not None:
                raise ValueError(f"column {self.modes_[position]!r} has cells of several labels; use query_rows")
        return stack_codes([encoder.find(i, cells, warning=False)[cells.codes] for i, cells in columns.items()])

    def query_rows(self, events: TableLike) -> tuple[Array, list[SparseArray]]:
        """Codes and square-rooted rows for `tensor.query`, which also cover unknown labels and several in a cell."""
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

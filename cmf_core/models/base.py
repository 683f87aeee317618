"""What every model does in the same way: parameters, saving, pickling and recommending."""

import os
from abc import ABC
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from cmf_core.arrays.checks import check_weights
from cmf_core.arrays.types import Array, Document, Name, TableLike
from cmf_core.serving.recommend import Rankable, recommend
from cmf_core.storage.archive import write_document
from cmf_core.storage.fitted import Fitted
from cmf_core.tables.arrays import to_objects_or_numbers
from cmf_core.tables.cells import Cells
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.table import Table


class ByMode(list[Any]):
    """A list in the order of the modes, which also takes a mode's name as an index."""

    def __init__(self, names: Sequence[Name], values: Sequence[Any]) -> None:
        super().__init__(values)
        self.names = list(names)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.names:
            raise KeyError(key)
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)


class Model[F: Fitted](BaseEstimator, ABC):  # type: ignore[misc]
    kind: ClassVar[str]  # the public class, as a model file names it
    _fitted_type: ClassVar[type[Fitted]]
    _fit_result: F
    n_threads: int | None
    progress: bool | None
    random_state: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit_result" in self.__dict__

    @property
    def _fitted(self) -> F:
        if "_fit_result" not in self.__dict__:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._fit_result

    @property
    def metadata(self) -> dict[str, Any]:
        """Notes of your own, as JSON values, which `save` keeps."""
        notes: dict[str, Any] = self.__dict__.setdefault("_metadata", {})
        return notes

    @metadata.setter
    def metadata(self, notes: dict[str, Any]) -> None:
        self._metadata = dict(notes)

    @property
    def modes_(self) -> list[Name]:
        """The modes' names."""
        return self._fitted.encoder.names

    @property
    def roles_(self) -> dict[Name, str]:
        """Each training column's role."""
        return dict(self._fitted.encoder.roles)

    @property
    def notations_(self) -> dict[Name, str]:
        """The decimal mark, date format or unit of time that a training column was found to be written in."""
        return {mode.column: mode.notation for mode in self._fitted.encoder.modes if mode.notation is not None}

    @property
    def bins_(self) -> dict[Name, Array]:
        """For each column of numbers or times, the edges between its bins or periods. A time is in seconds."""
        return {mode.column: mode.edges.copy() for mode in self._fitted.encoder.modes if mode.edges is not None}

    @property
    def labels_(self) -> ByMode:
        """Each mode's labels, in the order of their codes. The missing label is None."""
        vocabularies = self._fitted.encoder.vocabularies
        return ByMode(self.modes_, [to_objects_or_numbers(vocabulary.labels()) for vocabulary in vocabularies])

    @property
    def n_events_(self) -> int:
        """How many events the model has taken in."""
        return self._fitted.n_events

    def recommend(
        self,
        contexts: TableLike,
        mode: Name | None = None,
        k: int = 10,
        *,
        candidates: TableLike | None = None,
        exclude: TableLike | None = None,
        exclude_on: Name | Sequence[Name] | None = None,
    ) -> TableLike:
        """List the best labels of one column for each context.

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

        Returns
        -------
        table
            The columns row, the mode's name, score and rank, best first. Ties go to the earlier candidate.

        Examples
        --------
        >>> from cmf_core import CMF
        >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
        >>> CMF().fit(log).recommend({"user": ["bob"]}, "item", exclude=log)["item"]
        array(['jam'], dtype=object)
        """
        assert isinstance(self._fitted, Rankable)
        return recommend(
            self._fitted, contexts, mode, k, candidates, exclude, exclude_on, 0, self.n_threads, self.progress
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, for `cmf_core.load`.

        Parameters
        ----------
        path : str or path
            An earlier file there is replaced only once the new one is complete.

        Examples
        --------
        >>> import pathlib, tempfile, cmf_core
        >>> model = cmf_core.CMF().fit({"user": ["ann", "bob"], "item": ["tea", "jam"]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(path := pathlib.Path(folder, "model.cmf"))
        ...     cmf_core.load(path).n_events_
        2
        """
        fitted = self._fitted
        params = {key: _plain_parameter(value) for key, value in self.get_params(deep=False).items()}
        with fitted.lock:
            write_document(
                path, {"model": self.kind, "params": params, "metadata": self.metadata, "fitted": fitted.to_document()}
            )

    @classmethod
    def _from_document(cls, document: Document) -> Self:
        model = cls(**document["params"])
        model.metadata = document["metadata"]
        model._fit_result = cls._fitted_type.from_document(document["fitted"])  # type: ignore[assignment]
        return model


def state_of[F: Fitted](model: Model[F]) -> F:
    """What a fitted model has learned, for the packages that serve every model."""
    return model._fitted


def with_state[M: Model[Any]](model: M, fitted: Fitted) -> M:
    """A new model with the parameters and the metadata of this one, and another state."""
    twin = type(model)(**model.get_params())
    twin._fit_result, twin.metadata = fitted, model.__dict__.get("_metadata", {})
    return twin


def _plain_parameter(value: Any) -> Any:
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    if isinstance(value, Mapping):
        return {key: _plain_parameter(own) for key, own in value.items()}
    return sorted(value, key=str) if isinstance(value, set | frozenset) else value


def check_sample_weight(sample_weight: ArrayLike | None, table: Table, argument: str = "events") -> Array | None:
    """Weights that a model can learn from, for a table that has events."""
    if table.n_rows == 0:
        raise ValueError(f"{argument} has no rows: there are no events to learn from")
    if sample_weight is None:
        return None
    weights = check_weights(sample_weight, table.n_rows, "sample_weight").astype(np.float64, copy=False)
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative, but is {weights.min()} in row {weights.argmin()}")
    if weights.max() > 1e100:
        raise ValueError(f"sample_weight must be at most 1e100, but is {weights.max()} in row {weights.argmax()}")
    return weights


def read_weighted(
    encoder: Encoder, table: Table, weights: Array | None, first: bool, n_threads: int | None
) -> tuple[list[Cells], Array | None]:
    """Every mode's cells and the weights, without the events of weight zero, which add no labels."""
    cells = list(encoder.read(table, n_threads).values())
    if weights is None or weights.all():
        return cells, weights
    if first and not weights.any():
        raise ValueError("every sample_weight is zero: there are no events to learn from")
    kept = np.flatnonzero(weights)
    return [column.take(kept) for column in cells], weights[kept]


def in_chunks(columns: list[Cells], weights: Array | None, size: int) -> Iterator[tuple[list[Cells], Array | None]]:
    """Runs of events, each with only its own labels, so that a model may stop after any of them."""
    n_events = len(columns[0].codes)
    for start in range(0, n_events, size):
        rows = slice(start, start + size)
        yield (
            columns if n_events <= size else [cells.take(rows) for cells in columns],
            None if weights is None else weights[rows],
        )

"""A user's table, whatever library made it."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from cmf_core import native
from cmf_core.arrays.types import Array, ArrowArray, Name, TableLike
from cmf_core.tables.arrays import take
from cmf_core.tables.columns import as_arrow, is_column
from cmf_core.tables.numbers import Numbers, read_numbers
from cmf_core.tables.objects import CONTAINERS, Field
from cmf_core.tables.source import Column, ColumnError, Source
from cmf_core.tables.times import Times, read_times


@dataclass(frozen=True)
class Table:
    columns: dict[Name, Any]  # as the user's library holds them; `column` converts one when it is needed
    n_rows: int
    library: str = "dict"
    named: bool = True
    flat: bool = False  # a bare list of labels
    lists_in_event: tuple[Name, ...] = field(default=())  # the lists in a dict that was read as one event
    source: Source = Source()  # noqa: RUF009 (it is frozen)
    index: dict[Name, Any] = field(default_factory=dict)  # a frame's named levels, which are columns on request
    _readings: dict[tuple[Any, ...], Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def names(self) -> list[Name]:
        return list(self.columns)

    def column(self, name: Name) -> ArrowArray:
        with naming(name):
            self.columns[name] = as_arrow(self.columns[name])
        return self.columns[name]

    def sourced(self, name: Name) -> Column:
        return Column(name, self.column(name), self.source)

    def numbers(self, name: Name, habit: str | None = None, stated: str | None = None) -> Numbers:
        return self._read(read_numbers, name, habit, stated)

    def times(self, name: Name, habit: str | None = None, stated: str | None = None) -> Times:
        return self._read(read_times, name, habit, stated)

    def _read[R: (Numbers, Times)](
        self, read: Callable[..., R], name: Name, habit: str | None, stated: str | None
    ) -> R:
        """Roles, bins and codes all need a column's reading, so it is kept under the notation that it found too."""
        if (reading := self._readings.get((read, name, stated or habit))) is None:
            reading = read(self.sourced(name), habit, stated)
            self._readings[read, name, stated or habit] = self._readings[read, name, reading.notation] = reading
        return reading

    def with_index(self, names: Iterable[Any] | None = None) -> Table:
        """With these levels of the index, or all of them, as its first columns."""
        wanted = self.index if names is None else [name for name in self.index if name in names]
        levels = {name: self.index[name] for name in wanted if name not in self.columns}
        return replace(self, columns=levels | self.columns, named=True, flat=False) if levels else self

    def renamed(self, names: Sequence[Name]) -> Table:
        return replace(self, columns=dict(zip(names, self.columns.values(), strict=True)), named=True)

    def take(self, rows: Array) -> Table:
        columns = {name: take(self.column(name), rows) for name in self.names}
        return replace(self, columns=columns, n_rows=len(rows), source=self.source.rearranged(), index={})

    def select(self, names: Sequence[Name]) -> Table:
        return replace(self, columns={name: self.columns[name] for name in names})


@contextmanager
def naming(name: Name) -> Iterator[None]:
    """Say which column an error is about."""
    try:
        yield
    except ColumnError:
        raise
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"column {name!r}: {error}") from None
    except ValueError as error:
        raise ValueError(f"column {name!r}: {error}") from None


def list_names(names: Sequence[Name]) -> str:
    return ", ".join(map(repr, names))


def plain_name(name: Any) -> Name:
    return int(name) if isinstance(name, int | np.integer) else str(name)


def as_table(data: TableLike, argument: str = "events") -> Table:
    if isinstance(data, Table):
        return replace(data, columns=dict(data.columns))
    kind = type(data)  # not the frame itself, whose columns may be attributes
    library = kind.__module__.partition(".")[0]
    if library == "dask" or hasattr(kind, "collect") or sp.issparse(data):
        raise TypeError(f"{argument} must be a dense table in memory, not a lazy or sparse {library} {kind.__name__}")
    if hasattr(kind, "to_frame"):
        names = getattr(data, "names", [data.name])  # an index may have several levels
        named = not any(name in (None, "") for name in names)
        return replace(as_table(data.to_frame(), argument), named=named, flat=not named and len(names) == 1)
    if hasattr(data, "iloc"):
        table = _from_columns(list(data.columns), [column for _, column in data.items()], argument, "pandas")
        levels = [(name, level) for level, name in enumerate(data.index.names) if isinstance(name, str)]
        index: dict[Name, Any] = {name: data.index.get_level_values(level).to_series() for name, level in levels}
        return replace(table, index=index, n_rows=len(data)) if index else table
    if library == "polars":
        return _from_columns(data.columns, data.get_columns(), argument, "polars")
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return Table({0: data}, len(data), "arrow", named=False, flat=True)
    if hasattr(data, "__arrow_c_stream__"):
        table = (
            data if isinstance(data, pa.Table | pa.RecordBatch) else pa.RecordBatchReader.from_stream(data).read_all()
        )
        return _from_columns(table.column_names, table.columns, argument, "arrow")
    if isinstance(data, Mapping):
        return _from_mapping(data, argument)
    if isinstance(data, list | tuple | range | set | frozenset):
        return _from_rows(data if isinstance(data, Sequence) else sorted(data, key=str), argument)
    if hasattr(data, "__array__"):
        return _from_array(np.asanyarray(data), argument)
    raise TypeError(
        f"{argument} must be a table (a data frame, a dict of columns, a 2-D array or a list of tuples), "
        f"not {kind.__name__}"
        + (f"; for one label, write [{data!r}]" if isinstance(data, str | int) else "")
        + ("; a file must be read first, as by pandas" if isinstance(data, str | os.PathLike) else "")
    )


def _from_columns(names: list[Any], columns: list[Any], argument: str, library: str = "dict") -> Table:
    names = [plain_name(name) for name in names]
    for name, count in Counter(map(str, names)).items():
        if count > 1:
            raise ValueError(f"{argument} has {count} columns named {name!r}")
    for name, column in zip(names, columns, strict=True):
        if len(column) != len(columns[0]):
            raise ValueError(f"column {name!r} has {len(column)} rows, but column {names[0]!r} has {len(columns[0])}")
    return Table(dict(zip(names, columns, strict=True)), len(columns[0]) if columns else 0, library)


def _from_mapping(data: Mapping[Any, Any], argument: str) -> Table:
    if all(map(is_column, data.values())):
        return _from_columns(list(data), list(data.values()), argument)
    for name, value in data.items():
        if is_column(value) and not isinstance(value, CONTAINERS):
            raise ValueError(f"{argument} mixes single values with the whole column {name!r}; give all one length")
    lists = tuple(plain_name(name) for name, value in data.items() if isinstance(value, list | np.ndarray))
    return replace(_from_columns(list(data), [[value] for value in data.values()], argument), lists_in_event=lists)


def _from_rows(rows: Sequence[Any], argument: str) -> Table:
    if len(rows) == 0:
        return Table({}, 0, named=False)
    if isinstance(rows[0], Mapping):
        keys, rows = rows[0].keys(), list(rows)
        if not all(isinstance(row, (dict, Mapping)) and row.keys() == keys for row in rows):
            raise ValueError(f"every row of {argument} must be a dict with the keys {list_names(list(keys))}")
        return _from_columns(list(keys), [Field(rows, key) for key in keys], argument)
    if isinstance(rows, tuple) and not all(map(is_column, rows)):
        rows = [rows]
    if not is_column(rows[0]):
        return Table({0: list(rows)}, len(rows), named=False, flat=True)
    checked = list(rows)
    try:
        native.objects.check_rows(checked, len(rows[0]))
    except ValueError as error:
        raise ValueError(f"{argument}: {error}") from None
    columns = [Field(checked, position) for position in range(len(rows[0]))]
    if hasattr(rows[0], "_fields"):
        return _from_columns(list(rows[0]._fields), columns, argument)
    return Table(dict(enumerate(columns)), len(rows), named=False)


def _from_array(array: Array, argument: str) -> Table:
    if array.dtype.names:
        return _from_columns(list(array.dtype.names), [array[name] for name in array.dtype.names], argument)
    if array.ndim == 1:
        return Table({0: array}, len(array), named=False, flat=True)
    if array.ndim != 2:
        raise ValueError(f"{argument} must have two dimensions, but its shape is {array.shape}")
    return Table(
        dict(enumerate(array.T if np.ma.isMaskedArray(array) else np.asarray(array).T)), len(array), named=False
    )

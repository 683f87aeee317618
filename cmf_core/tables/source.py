"""Where a table came from: how its text is written, and how a message names its rows and the arguments to give."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import pyarrow as pa

from cmf_core.arrays.types import ArrowArray, Name
from cmf_core.tables.arrays import chunks_of, to_objects, without_views
from cmf_core.tables.numbering import is_text
from cmf_core.tables.text import TEXT

_RUNS = 8


@dataclass(frozen=True)
class Source:
    """A table made in Python. The commands have a subclass for files."""

    untyped: bool = False  # as in CSV: text may stand for numbers
    decimal: str | None = None  # stated for all columns, as is the next
    date_format: str | None = None
    semicolons: bool = False  # between cells, as where the decimal mark is a comma

    def place(self, row: int | None) -> str:
        return "" if row is None else f"row {row}: "

    def option(self, name: str) -> str:
        return name

    def argument(self, name: str, value: Any) -> str:
        return f"{name}={value!r}"

    def role(self, column: Name, role: str) -> str:
        return self.argument("roles", {column: role})

    def if_missing(self) -> str:
        return "if that means a missing value, make it None"

    def rearranged(self) -> Self:
        """For a table of some of the rows."""
        return replace(self)


class Column(NamedTuple):
    name: Name
    values: ArrowArray
    source: Source = Source()

    @property
    def kind(self) -> pa.DataType:
        kind = self.values.type
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    def plain(self) -> ArrowArray:
        """One array, with no dictionary, and with text of one layout."""
        if pa.types.is_nested(self.kind):
            raise self.error(None, "holds several values in a cell, which can only be labels")
        kind = TEXT if is_text(self.kind) else self.kind
        chunks = [
            without_views(chunk.dictionary).take(chunk.indices).cast(kind)
            if pa.types.is_dictionary(chunk.type)
            else chunk.cast(kind)
            for chunk in chunks_of(self.values)
        ]
        return chunks[0] if len(chunks) == 1 else pa.concat_arrays([pa.nulls(0, kind), *chunks])

    def sample(self, size: int) -> ArrowArray:
        """About this many values that are not missing, in a few runs from all over the column."""
        n_rows, n_runs = len(self.values), min(size, _RUNS)
        if n_rows > size:
            runs = [self.values.slice(n_rows * run // n_runs, size // n_runs) for run in range(n_runs)]
            chunks = pa.chunked_array([chunk for run in runs for chunk in chunks_of(run)], self.values.type)
            if 4 * len(found := self._replace(values=chunks).plain().drop_null()) >= size:
                return found
        return self.plain().drop_null()[:size]

    def roles(self, *roles: str) -> str:
        """The arguments that would give the column one of these roles."""
        return " or ".join(self.source.role(self.name, role) for role in roles)

    def describe(self, row: int | None, cause: str) -> str:
        subject = f"{self.source.place(row)}column {self.name!r}"
        if row is None:
            return f"{subject} {cause}"
        value = to_objects(self.values.slice(row, 1))[0]
        return f"{subject} {'is empty' if value is None else f'holds {value!r:.60}'}, {cause}"

    def error(self, row: int | None, cause: str) -> ColumnError:
        return ColumnError(self.describe(row, cause))


class ColumnError(ValueError):
    """A column is malformed or ambiguous. The message says which."""

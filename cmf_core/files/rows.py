"""A batch of rows that remembers where in which file each one stood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cmf_core._types import Array, ArrowArray
from cmf_core.files.errors import FileError, abridged
from cmf_core.tables.arrays import to_arrow, to_objects

Record = tuple[int, list[str]]  # a line's or a row's number, and its cells


class Origin(NamedTuple):
    file: str
    unit: str  # "line" or "row"
    numbers: range | Array  # from 1, as an editor or a spreadsheet counts


@dataclass(frozen=True)
class Rows:
    table: pa.Table
    origins: Sequence[Origin]  # of consecutive runs of rows
    typed: bool = False  # the file gave each column's type, so its text is meant as text
    delimiter: str | None = None

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @property
    def file(self) -> str:
        return self.origins[0].file

    def place(self, row: int) -> str:
        """Such as "events.csv, line 12"."""
        for origin in self.origins:
            if row < len(origin.numbers):
                return f"{origin.file}, {origin.unit} {origin.numbers[row]}"
            row -= len(origin.numbers)
        raise IndexError(row)

    def cell_error(self, name: str, row: int, cause: str) -> FileError:
        value = to_objects(self.table[name].slice(row, 1))[0]
        content = "is empty" if value is None else f"holds {abridged(value)}"
        return FileError(f"{self.place(row)}: column {name!r} {content}, {cause}")

    def with_table(self, table: pa.Table) -> "Rows":
        return replace(self, table=table)

    def with_columns(self, columns: Sequence[ArrowArray]) -> "Rows":
        """Others in the place of each, under the same names."""
        return self.with_table(pa.table(columns, names=self.table.column_names))

    def slice(self, start: int, stop: int) -> "Rows":
        origins, at = [], 0
        for origin in self.origins:
            numbers = origin.numbers[max(start - at, 0) : max(stop - at, 0)]
            origins += [origin._replace(numbers=numbers)] if len(numbers) else []
            at += len(origin.numbers)
        origins = origins or [self.origins[0]._replace(numbers=range(0))]
        return replace(self, table=self.table.slice(start, stop - start), origins=origins)

    def keep(self, kept: Array) -> "Rows":
        """The rows of one file where `kept` is true."""
        (origin,) = self.origins
        origin = origin._replace(numbers=np.asarray(origin.numbers)[kept])
        return replace(self, table=self.table.filter(to_arrow(kept)), origins=[origin])


def concatenate(parts: Sequence[Rows]) -> Rows:
    origins = [origin for part in parts for origin in part.origins]
    return replace(parts[0], table=pa.concat_tables([part.table for part in parts]), origins=origins)

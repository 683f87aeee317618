"""A batch of rows that remembers where in which file each one stood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from cmf_core.arrays.types import Array
from cmf_core.tables.arrays import to_arrow


@dataclass(frozen=True)
class Rows:
    table: pa.Table
    file: str  # the first, if there are several
    places: pa.Table  # for each row, words such as "events.csv, line", and a number from 1
    typed: bool = False  # the file gave each column's type, so its text is meant as text
    delimiter: str | None = None

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def place(self, row: int) -> str:
        return " ".join(str(column[row].as_py()) for column in self.places.columns)

    def with_table(self, table: pa.Table) -> Rows:
        return replace(self, table=table)

    def __getitem__(self, rows: slice) -> Rows:
        return replace(self, table=self.table[rows], places=self.places[rows])

    def keep(self, kept: Array) -> Rows:
        return replace(self, table=self.table.filter(to_arrow(kept)), places=self.places.filter(to_arrow(kept)))


def numbered(table: pa.Table, file: str, unit: str, numbers: Array | Sequence[int]) -> Rows:
    """The rows of one file, whose `unit` is "line" or "row"."""
    words = pa.DictionaryArray.from_arrays(to_arrow(np.zeros(len(table), np.int8)), [f"{file}, {unit}"])
    return Rows(table, file, pa.table([words, to_arrow(np.asarray(numbers, np.int64))], ["words", "number"]))


def concatenate(parts: Sequence[Rows]) -> Rows:
    table, places = pa.concat_tables(part.table for part in parts), pa.concat_tables(part.places for part in parts)
    return replace(parts[0], table=table, places=places)

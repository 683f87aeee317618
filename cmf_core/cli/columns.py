"""A file's rows as a table whose messages name lines and options. What the columns mean is settled in tables/."""

import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc

from cmf_core.arrays.types import Array, Name
from cmf_core.cli.messages import UsageError
from cmf_core.files.cells import without
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Rows
from cmf_core.tables.cells import split_cells
from cmf_core.tables.numbers import read_numbers
from cmf_core.tables.roles import split_role
from cmf_core.tables.source import Source
from cmf_core.tables.table import Table, list_names


@dataclass(frozen=True)
class FileSource(Source):
    file: str = ""
    rows: Rows | None = None

    def place(self, row: int | None) -> str:
        return f"{self.file if row is None or self.rows is None else self.rows.place(row)}: "

    def option(self, name: str) -> str:
        return f"--{name.replace('_', '-')}"

    def argument(self, name: str, value: Any) -> str:
        return f"{self.option(name)} {shlex.quote(str(value))}"

    def role(self, column: Name, role: str) -> str:
        plain, notation = split_role(role)
        if notation is None:
            return f"--role {column}={role}"
        return self.argument("decimal" if plain == "number" else "date_format", notation)

    def if_missing(self) -> str:
        return "if that means a missing value, give it with --na"

    def rearranged(self) -> Self:
        return replace(self, rows=None)


def table_of(rows: Rows, names: Iterable[str], options: ReadOptions, separators: Mapping[str, str]) -> Table:
    """Some of the columns, less the `--na` texts, and with those in `separators` as lists."""
    columns: dict[Name, Any] = {name: without(rows.table[name], options.na) for name in names}
    for name in separators.keys() & columns.keys():
        columns[name] = split_cells(
            columns[name], separators[name], lambda labels: without(pc.utf8_trim_whitespace(labels), options.na)
        )
    source = FileSource(not rows.typed, options.decimal, options.date_format, rows.delimiter == ";", rows.file, rows)
    return Table(columns, len(rows), "arrow", source=source)


def read_weights(rows: Rows, name: str | None, options: ReadOptions) -> Array | None:
    if name is None:
        return None
    column = table_of(rows, [name], options, {}).sourced(name)
    weights = read_numbers(column, remedy="it is the --weight").values
    if not (sound := np.isfinite(weights) & (weights >= 0)).all():
        raise column.error(int(sound.argmin()), "but a --weight must be a finite number, and not negative")
    return weights


def require_columns(rows: Rows, names: Iterable[str], asker: str, others: Collection[Rows] = ()) -> None:
    """`others` are files that may have them instead."""
    present = [name for own in (rows, *others) for name in own.table.column_names]
    if lacking := [name for name in names if name not in present]:
        files = (f"{own.file} has the columns {list_names(own.table.column_names)}" for own in (rows, *others))
        raise UsageError(
            f"{asker} {list_names(lacking)}, but {' and '.join(files)}"
            + ("" if rows.typed else " (if that is not its header, see --names, --skip and --delimiter)")
        )

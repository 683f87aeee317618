"""A file's rows as a table whose messages name lines and options. What the columns mean is settled in tables/."""

import shlex
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow.compute as pc

from cmf_core._types import Name
from cmf_core.cli.messages import UsageError
from cmf_core.files.cells import without
from cmf_core.files.errors import warn
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Rows
from cmf_core.tables.cells import split_cells
from cmf_core.tables.numbering import is_text
from cmf_core.tables.patterns import SAMPLED_CELLS
from cmf_core.tables.roles import split_role
from cmf_core.tables.source import Column, Source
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


def warn_of_respellings(column: Column, kind: str, remedy: str) -> None:
    """Point out a word that was typed in two ways, as "Yes" and "yes." are."""
    if not (column.source.untyped and is_text(column.kind)):
        return
    seen: dict[str, str] = {}
    for text in pc.unique(column.sample(SAMPLED_CELLS)).to_pylist():
        word = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        if word.replace(" ", "").isalpha() and seen.setdefault(word, text) != text:
            warn(column.describe(None, f"holds {seen[word]!r} and {text!r}, which are two {kind}; {remedy}"))
            return


def require_columns(rows: Rows, names: Iterable[str], asker: str) -> None:
    present = rows.table.column_names
    if lacking := [name for name in names if name not in present]:
        raise UsageError(
            f"{asker} {list_names(lacking)}, but {rows.file} has the columns {list_names(present)}"
            + ("" if rows.typed else " (if that is not its header, see --names, --skip and --delimiter)")
        )

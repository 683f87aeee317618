"""From a file's text to what a model takes: labels, lists of labels, numbers and times."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from cmf_core._types import Array, ArrowArray
from cmf_core.cli.messages import UsageError
from cmf_core.files.cells import holds_text, tidy
from cmf_core.files.errors import warn
from cmf_core.files.matching import matches, sample_of
from cmf_core.files.numbers import look_fractional, look_like_amounts, look_numeric, read_numbers
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Rows
from cmf_core.files.times import (
    NotATimeError,
    is_named_like_a_time,
    look_like_day_numbers,
    look_like_seconds,
    look_like_times,
    read_seconds,
    read_times,
)
from cmf_core.tables.arrays import combined, to_floats
from cmf_core.tables.cells import split_cells
from cmf_core.tables.numbering import is_text
from cmf_core.tables.roles import assign_roles
from cmf_core.tables.table import as_table, list_names, naming
from cmf_core.tables.text import TEXT, has_fractions, is_number

_IF_MISSING = "if that means a missing value, give it with --na"


@dataclass
class Converter:
    options: ReadOptions
    separators: dict[str, str]  # of the columns with several labels in a cell
    habits: dict[str, str] = field(default_factory=dict)  # each column's decimal mark or date format so far
    time_units: dict[str, str] = field(default_factory=dict)  # of the times that are given as small numbers

    def convert(self, rows: Rows, roles: Mapping[str, str]) -> pa.Table:
        return pa.table({name: self.column(rows, name, role) for name, role in roles.items()})

    def column(self, rows: Rows, name: str, role: str) -> ArrowArray:
        column = rows.table[name]
        if role == "label" and name in self.separators:
            return split_cells(column, self.separators[name], lambda labels: tidy(labels, self.options.na))
        if role == "label":
            return column
        date_format = self._date_format(name)
        if role == "time" and pa.types.is_integer(column.type) and date_format:
            # Dates such as 20240131 may be stored as integers.
            column = column.cast(TEXT) if look_like_times(column.cast(TEXT), date_format) else column
        if not holds_text(column.type):
            return self._seconds(rows, name, column) if role == "time" and is_number(column.type) else column
        rows = _with_plain_text(rows, name)
        column = rows.table[name]
        if role == "time" and (look_like_times(column, date_format) or not look_numeric(column, self.options.decimal)):
            return self._times(rows, name, f"give its form with --date-format, or, {_IF_MISSING}")
        numbers = self._numbers(rows, name, _IF_MISSING)
        return self._seconds(rows, name, numbers) if role == "time" else numbers

    def suggest(self, rows: Rows, name: str) -> tuple[str, ArrowArray]:
        """The role that a column's values suggest, and the column in that role."""
        column, as_labels = rows.table[name], f"--role {name}=label"
        if name in self.separators:
            return "label", self.column(rows, name, "label")
        if rows.typed or not is_text(column.type):
            role = assign_roles(as_table(rows.table.select([name])), None)[name]
            return (
                self._number_or_time(rows, name, column)
                if role == "number" and is_number(column.type)
                else (role, column)
            )
        if look_like_times(column, self.options.date_format):
            remedy = f"the column is read as labels; see --na and --date-format, or give {as_labels}"
            try:
                return "time", self._times(rows, name, remedy)
            except NotATimeError as error:
                warn(str(error))
        elif look_fractional(column, self.options.decimal):
            numbers = self._numbers(rows, name, f"{_IF_MISSING}; if the column holds labels, give {as_labels}")
            if any(map(has_fractions, numbers.chunks)):
                return self._number_or_time(rows, name, numbers)
        elif look_like_seconds(column):
            _warn_of_times(rows, name, "seconds since 1970", "label")
        elif is_named_like_a_time(name) and _are_whole_days(sample_of(column)):
            _warn_of_times(rows, name, "a spreadsheet's day numbers", "label")
        elif look_like_amounts(column):
            warn(
                f"{rows.file}: column {name!r} holds numbers with a unit, which are read as labels; "
                f"remove the unit, or give {as_labels}"
            )
        return "label", column

    def finite_numbers(self, rows: Rows, name: str, remedy: str) -> Array:
        """For a column that needs a number in every row."""
        text = holds_text(rows.table[name].type)
        column = self._numbers(_with_plain_text(rows, name), name, remedy) if text else rows.table[name]
        with naming(name):
            numbers = to_floats(combined(column))
        if not np.isfinite(numbers).all():
            raise rows.cell_error(name, int(np.isfinite(numbers).argmin()), f"but needs a finite number; {remedy}")
        return numbers

    def _number_or_time(self, rows: Rows, name: str, numbers: ArrowArray) -> tuple[str, ArrowArray]:
        if look_like_day_numbers(numbers):
            if is_named_like_a_time(name):  # the values alone might be prices
                return "time", self._seconds(rows, name, numbers)
            _warn_of_times(rows, name, "a spreadsheet's day numbers", "number")
        return "number", numbers

    def _date_format(self, name: str) -> str | None:
        habit = self.habits.get(name, "")
        return self.options.date_format or (habit if "%" in habit else None)

    def _numbers(self, rows: Rows, name: str, remedy: str) -> ArrowArray:
        numbers, mark = read_numbers(rows, name, self.options.decimal, self.habits.get(name), remedy)
        self.habits |= {name: mark} if mark else {}
        return numbers

    def _times(self, rows: Rows, name: str, remedy: str) -> ArrowArray:
        times, form = read_times(rows, name, self.options.date_format, self.habits.get(name), remedy)
        self.habits |= {name: form} if form else {}
        return times

    def _seconds(self, rows: Rows, name: str, numbers: ArrowArray) -> ArrowArray:
        place = f"{rows.file}: column {name!r}"
        seconds, unit = read_seconds(numbers, place, self.options.date_format, self.time_units.get(name))
        self.time_units |= {name: unit} if unit else {}
        return seconds


def _are_whole_days(texts: ArrowArray) -> bool:
    return bool(matches(texts, r"\d{5}").all()) and look_like_day_numbers(texts)


def _warn_of_times(rows: Rows, name: str, form: str, role: str) -> None:
    warn(
        f"{rows.file}: column {name!r} may hold {form}, but is read as {role}s; "
        f"say which with --role {name}=time or --role {name}={role}"
    )


def warn_of_respellings(rows: Rows, name: str, kind: str, remedy: str) -> None:
    """Point out a word that was typed in two ways, as "Yes" and "yes." are."""
    if rows.typed or not is_text(rows.table[name].type):
        return
    seen: dict[str, str] = {}
    for text in sample_of(rows.table[name]).to_pylist():
        word = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        if word.replace(" ", "").isalpha() and seen.setdefault(word, text) != text:
            warn(f"{rows.file}: column {name!r} holds {seen[word]!r} and {text!r}, which are two {kind}; {remedy}")
            return


def require_columns(rows: Rows, names: Iterable[str], asker: str) -> None:
    present = rows.table.column_names
    if lacking := [name for name in names if name not in present]:
        raise UsageError(
            f"{asker} {list_names(lacking)}, but {rows.file} has the columns {list_names(present)}"
            + ("" if rows.typed else " (if that is not its header, see --names, --skip and --delimiter)")
        )


def _with_plain_text(rows: Rows, name: str) -> Rows:
    return rows.with_table(pa.table({name: rows.table[name].cast(TEXT)})) if rows.typed else rows

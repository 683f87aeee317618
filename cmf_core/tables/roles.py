"""What each column means. Python, the commands, `evaluate` and Dask all ask here. Names never count."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core.arrays.types import Array, Name
from cmf_core.reporting.warnings import warn
from cmf_core.tables import epochs
from cmf_core.tables.arrays import chunks_of, combined, to_floats
from cmf_core.tables.dates import fits_format, holds_dates
from cmf_core.tables.embeddings import vector_width
from cmf_core.tables.modes import PARTS
from cmf_core.tables.numbering import is_text
from cmf_core.tables.numbers import DECIMAL_MARKS, holds_numerals, writes_fractions
from cmf_core.tables.patterns import SAMPLED_CELLS, matches, mostly_match
from cmf_core.tables.source import Column
from cmf_core.tables.table import Table, list_names
from cmf_core.tables.text import has_fractions, is_number
from cmf_core.tables.whole_numbers import are_quantities, are_times

ROLES = tuple(PARTS)
_WITH_UNIT = r"\p{Sc} ?[\d.,]+|[\d.,]*\d[.,]\d+ ?[^\d.,]{1,4}"
LEAST_TEXTS = 100  # rows, among fewer of which any label may be rare
_GLANCE = 64  # cells, which spare most columns a longer look


def split_role(role: str) -> tuple[str, str | None]:
    """A role and its notation: "time:%d/%m/%Y" holds both."""
    plain, _, notation = role.partition(":")
    return plain, notation or None


def check_role(role: Any, name: str) -> str:
    plain, notation = split_role(role) if isinstance(role, str) else (None, None)
    if plain not in ROLES:
        raise ValueError(f"{name} must be one of {list_names(ROLES)}, not {role!r}")
    dated = plain == "time" and notation is not None and (notation in epochs.NOTATIONS or "%" in notation)
    if notation is not None and not dated and not (plain == "number" and notation in DECIMAL_MARKS):
        raise ValueError(
            f"{name} is {role!r}, but only a number takes a decimal mark, as in 'number:,', and a time a format, "
            f"as in 'time:%d/%m/%Y', or one of {list_names(epochs.NOTATIONS)}"
        )
    return str(role)


def given_roles(roles: Any) -> dict[Name, str]:
    if roles is not None and not isinstance(roles, Mapping):
        raise TypeError(f"roles must be a dict from column to role, not {type(roles).__name__}")
    return {name: check_role(role, f"roles[{name!r}]") for name, role in (roles or {}).items()}


def assign_roles(table: Table, roles: Any, outcome: Array | None = None, by_type: bool = False) -> dict[Name, str]:
    """Every column's role, with any notation: the one given, or the one that its values suggest.

    An `outcome` for each row tells quantities from ids among whole numbers, and means an estimator, which also reads
    free text and embeddings. `by_type` leaves whole numbers, and text
    that came as text, as labels.
    """
    given = given_roles(roles)
    if strange := [name for name in given if name not in table.columns]:
        raise ValueError(f"roles names {strange[0]!r}, which is not among the columns {list_names(table.names)}")
    if outcome is not None:
        given |= describing_roles(table, given)
    return {name: given.get(name) or _suggested_role(table, name, outcome, by_type) for name in table.names}


def _suggested_role(table: Table, name: Name, outcome: Array | None, by_type: bool) -> str:
    column = table.sourced(name)
    kind, stated = column.kind, column.source.date_format
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "time"
    if not (is_number(kind) or (is_text(kind) and (column.source.untyped or not by_type))):
        return "label"
    if stated and stated not in epochs.NOTATIONS and _is_dated(table, column, stated):
        return "time"
    if is_text(kind):
        if not matches(column.sample(_GLANCE), r"(?s).*\d.*").any():
            return "label"
        if holds_dates(column):
            return _noted("time", table.times(name).notation)
        if not column.source.untyped or not holds_numerals(column):
            _warn_of_units(column)
            return "label"
    if _is_fractional(table, column):
        return _role_of_fractions(table, column)
    if by_type:
        return "label"
    if are_times(table, column):
        return _noted("time", table.times(name).notation)
    return "number" if outcome is not None and are_quantities(table, column, outcome) else "label"


def _noted(role: str, notation: str | None) -> str:
    return role if notation is None else f"{role}:{notation}"


def _is_dated(table: Table, column: Column, date_format: str) -> bool:
    """Whether a column is in the format that was stated for all. An id may fit one such as %Y%m%d by chance."""
    if not fits_format(column, date_format):
        return False
    try:
        table.times(column.name)
    except ValueError:
        if is_text(column.kind) and not holds_numerals(column):
            raise
        return False
    return True


def _is_fractional(table: Table, column: Column) -> bool:
    if is_text(column.kind):
        return writes_fractions(column.plain()) and has_fractions(table.numbers(column.name).values)
    if pa.types.is_integer(column.kind):
        return False
    encoded = pa.types.is_dictionary(column.values.type)
    return any(has_fractions(to_floats(chunk.dictionary if encoded else chunk)) for chunk in chunks_of(column.values))


def _role_of_fractions(table: Table, column: Column) -> str:
    numbers, mark = table.numbers(column.name)
    finite = numbers[np.isfinite(numbers)]
    if epochs.likely_notation(finite[:_GLANCE]) and epochs.likely_notation(finite):
        return _noted("time", table.times(column.name).notation)
    if epochs.may_be_days(finite):
        if epochs.fall_on_the_clock(finite):
            return _noted("time", table.times(column.name).notation)
        choices = column.roles("time", "number")
        warn(column.describe(None, f"may hold a spreadsheet's day numbers, but is read as numbers; give {choices}"))
    return _noted("number", mark)


def _warn_of_units(column: Column) -> None:
    if column.source.untyped and mostly_match(column, _WITH_UNIT):
        cause = f"holds numbers with a unit, which are read as labels; remove the unit, or give {column.roles('label')}"
        warn(column.describe(None, cause))


def describing_roles(table: Table, roles: Mapping[Name, str]) -> dict[Name, str]:
    """Among events: the columns of embeddings, and of text that hardly repeats, unlike the titles of a catalogue."""
    found: dict[Name, str] = {}
    for name in (name for name in table.names if name not in roles):
        column = table.sourced(name)
        if vector_width(column) and has_fractions(to_floats(combined(column.values).flatten())):
            found[name] = "embedding"
        elif table.n_rows >= LEAST_TEXTS and is_free_text(column) and _hardly_repeats(column):
            found[name] = "text"
    return found


def _hardly_repeats(column: Column) -> bool:
    n_cells = len(column.values) - column.values.null_count
    return not holds_dates(column) and bool(2 * pc.count_distinct(column.plain()).as_py() > n_cells)


def is_free_text(column: Column) -> bool:
    """Whether cells are mostly phrases that differ, as titles are, and not the names of a few categories."""
    if not is_text(column.kind):
        return False
    sample = column.sample(SAMPLED_CELLS)
    distinct = pc.unique(sample)
    return 2 * len(distinct) > len(sample) and 2 * int(matches(distinct, r"(?s).*\pL.* .*|.* .*\pL.*").sum()) > len(
        distinct
    )

"""Numbers written as text, with a decimal point or comma, and perhaps with their thousands set apart."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from cmf_core._types import ArrowArray
from cmf_core.files.matching import matches, mostly_match
from cmf_core.files.rows import Rows
from cmf_core.tables.arrays import combined, is_valid

_GROUPING = {".": "[,' \u00a0\u202f]", ",": "[.' \u00a0\u202f]"}
_WITH_UNIT = r"\p{Sc} ?[\d.,]+|[\d.,]*\d[.,]\d+ ?[^\d.,]{1,4}"


def _pattern(decimal: str | None) -> str:
    if decimal is None:
        return "|".join(map(_pattern, _GROUPING))
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{_GROUPING[decimal]}\d{{3}})+"
    return rf"[-+]?(?:(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf|infinity))"


def is_numeral(text: str) -> bool:
    return re.fullmatch(_pattern(None), text) is not None


def look_numeric(column: ArrowArray, decimal: str | None) -> bool:
    return mostly_match(column, _pattern(decimal))


def look_fractional(column: ArrowArray, decimal: str | None) -> bool:
    if not look_numeric(column, decimal) or pc.all(pc.ascii_is_decimal(column)).as_py():
        return False
    fraction = r"[-+]?[\d.,' \x{a0}\x{202f}]*(?:[.,]\d*[1-9]\d*(?:[eE][-+]?\d+)?|\d[eE]-\d+)"
    return any(matches(chunk, fraction).any() for chunk in column.chunks)


def look_like_amounts(column: ArrowArray) -> bool:
    """Whether the cells are numbers with a unit, such as $4 or 2.5 kg."""
    return mostly_match(column, _WITH_UNIT)


def read_numbers(
    rows: Rows, name: str, decimal: str | None, habit: str | None, remedy: str
) -> tuple[ArrowArray, str | None]:
    """A column of text as floats, and its decimal mark. `habit` decides where either mark would do."""
    column = rows.table[name]
    # Between semicolons, or where commas were decimal before, 1.234 may well be a thousand and more.
    if decimal == "." or (decimal is None and (habit == "." or (habit is None and rows.delimiter != ";"))):
        try:
            return column.cast(pa.float64()), habit
        except pa.ArrowInvalid:
            pass
    missing = ~is_valid(combined(column))
    fits = {mark: matches(column, _pattern(mark)) | missing for mark in decimal or _GROUPING}
    mark = max(fits, key=lambda mark: int(fits[mark].sum()))
    if not fits[mark].all():
        raise rows.cell_error(name, int(fits[mark].argmin()), f"which is not a number; {remedy}")
    marked = matches(column, ".*[.,].*")
    if len(fits) == 2 and all(fit.all() for fit in fits.values()) and marked.any():
        if habit is None:
            cause = "in which the mark may set off decimals or thousands; give --decimal . or --decimal ,"
            raise rows.cell_error(name, int(marked.argmax()), cause)
        mark = habit
    plain = pc.replace_substring(pc.replace_substring_regex(column, rf"^\+|{_GROUPING[mark]}", ""), mark, ".")
    return plain.cast(pa.float64()), mark if marked.any() else habit

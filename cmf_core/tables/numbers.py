"""A column as numbers. Text may have a decimal point or comma, and its thousands set apart."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from cmf_core.arrays.types import Array, ArrowArray
from cmf_core.tables.arrays import is_valid, to_floats
from cmf_core.tables.numbering import is_text
from cmf_core.tables.patterns import matches, mostly_match
from cmf_core.tables.source import Column

_GROUPING = {".": "[,' \u00a0\u202f]", ",": "[.' \u00a0\u202f]"}
_FRACTION = r"[-+]?[\d.,' \x{a0}\x{202f}]*(?:[.,]\d*[1-9]\d*(?:[eE][-+]?\d+)?|\d[eE]-\d+|(?i:inf|infinity))"
DECIMAL_MARKS = tuple(_GROUPING)


class Numbers(NamedTuple):
    values: Array  # float64, with NaN where missing
    notation: str | None = None  # the decimal mark, if the text shows it


def _numeral(decimal: str | None) -> str:
    if decimal is None:
        return "|".join(map(_numeral, DECIMAL_MARKS))
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{_GROUPING[decimal]}\d{{3}})+"
    return rf"[-+]?(?:(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf|infinity))"


def holds_numerals(column: Column) -> bool:
    """Whether a column of text is, but for strays, one of numbers."""
    return mostly_match(column, _numeral(column.source.decimal))


def writes_fractions(texts: ArrowArray) -> bool:
    return not pc.all(pc.ascii_is_decimal(texts)).as_py() and bool(matches(texts, _FRACTION).any())


def read_numbers(column: Column, habit: str | None = None, stated: str | None = None, remedy: str = "") -> Numbers:
    """`stated` is the only decimal mark allowed, and `habit` decides where either would do."""
    values, source = column.plain(), column.source
    if not is_text(values.type):
        try:
            return Numbers(to_floats(values), habit)
        except pa.ArrowNotImplementedError:
            raise column.error(None, f"holds values of type {values.type}, which are not numbers") from None
    stated = stated or source.decimal
    # Between semicolons, or where commas were decimal before, 1.234 may well be a thousand and more.
    if (stated or habit or ("," if source.semicolons else ".")) == ".":
        try:
            return Numbers(to_floats(values), habit)
        except pa.ArrowInvalid:
            pass
    missing = ~is_valid(values) | matches(values, "")
    fits = {mark: matches(values, _numeral(mark)) | missing for mark in stated or DECIMAL_MARKS}
    mark = max(fits, key=lambda mark: int(fits[mark].sum()))
    if not fits[mark].all():
        remedy = remedy or f"{source.if_missing()}; if the column holds labels, give {column.roles('label')}"
        raise column.error(int(fits[mark].argmin()), f"which is not a number; {remedy}")
    marked = matches(values, ".*[.,].*")
    if len(fits) == 2 and all(fit.all() for fit in fits.values()) and marked.any():
        if habit is None:
            cause = f"in which the mark may set off decimals or thousands; give {column.roles('number:.', 'number:,')}"
            raise column.error(int(marked.argmax()), cause)
        mark = habit
    plain = pc.replace_substring(pc.replace_substring_regex(values, rf"^\+|{_GROUPING[mark]}", ""), mark, ".")
    return Numbers(to_floats(pc.replace_substring_regex(plain, "^$", "nan")), mark if marked.any() else habit)

"""Dates and times written as text."""

import bisect
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core._types import Array, ArrowArray
from cmf_core.files.errors import FileError, warn
from cmf_core.files.matching import matches, mostly_match
from cmf_core.files.rows import Rows
from cmf_core.tables.arrays import combined, is_valid, to_arrow, to_floats

_DATES = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y"),
)
_CLOCKS = (" %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S UTC")
_ANY_DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[ -][A-Za-z]{3,9}[ -]\d{4}|[A-Za-z]{3,9} \d\d?,? \d{4})(?:[T ]\d\d?:\d\d.*)?"
)
_ISO_TYPES = [pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")]
_TIME_WORDS = ("at", "created", "date", "datetime", "datum", "day", "time", "timestamp", "ts", "updated", "when")

SECONDS_FORMAT = "%s"
_EARLIEST_SECONDS = 1e8  # that are likely: 1973
_DAY_NUMBERS = 10_000, 80_000  # 1927 to 2119; as seconds they would all be on one day
_RECENT_DAY_NUMBERS = 34_700, 51_136  # 1995 to 2039, for a column that is not known to hold times
_DAY_OF_1970 = 25_569


class NotATimeError(FileError):
    """A cell is not a time in any known form."""


def look_like_times(column: ArrowArray, date_format: str | None) -> bool:
    if (
        date_format
        and date_format != SECONDS_FORMAT
        and _parse(column.drop_null().slice(0, 1), date_format).drop_null()
    ):
        return True
    return mostly_match(column, _ANY_DATE)


def look_like_seconds(column: ArrowArray) -> bool:
    """Whether the cells are whole numbers that, as seconds since 1970, would fall between 1995 and 2039."""
    return mostly_match(column, r"[89]\d{8}|1\d{9}|2[01]\d{8}")


def look_like_day_numbers(numbers: ArrowArray) -> bool:
    return _lie_within(numbers, *_RECENT_DAY_NUMBERS)


def are_dates(seconds: Array) -> bool:
    """Whether times are on the calendar, and do not count from some start of their own."""
    return bool(len(seconds) and seconds.max() >= _EARLIEST_SECONDS)


def is_named_like_a_time(name: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    return bool(words) and words[-1].lower() in _TIME_WORDS


def read_seconds(
    numbers: ArrowArray, place: str, date_format: str | None, habit: str | None
) -> tuple[ArrowArray, str | None]:
    """Times that are given as numbers, as seconds since 1970; and their unit, if they are too small to show it."""
    if not _lie_within(numbers, -np.inf, _EARLIEST_SECONDS):
        return numbers, habit
    unit = "seconds" if date_format == SECONDS_FORMAT else habit
    if unit is None and _lie_within(numbers, *_DAY_NUMBERS):
        unit = "days"
        warn(
            f"{place} is read as a spreadsheet's day numbers; if it holds seconds, give --date-format {SECONDS_FORMAT}"
        )
    elif unit is None:
        unit = "seconds"
        warn(
            f"{place}, as seconds since 1970, is all before 1974; for dates such as 20240131 give --date-format %Y%m%d"
        )
    if unit == "seconds":
        return numbers, unit
    days = to_floats(combined(numbers))
    # A spreadsheet rounds the fraction, so that 10:00 may be saved as 09:59:59.9997.
    return to_arrow(np.round((days - _DAY_OF_1970) * 86_400), ~np.isnan(days)), unit


def _lie_within(numbers: ArrowArray, least: float, most: float) -> bool:
    extremes = pc.min_max(numbers.cast(pa.float64(), safe=False)).as_py()
    return extremes["min"] is not None and bool(least <= extremes["min"] and extremes["max"] < most)


def read_times(
    rows: Rows, name: str, date_format: str | None, habit: str | None, remedy: str
) -> tuple[ArrowArray, str | None]:
    """A column of text as timestamps, and its format, unless ISO 8601. `habit` decides where two would do."""
    column = rows.table[name]
    if (times := _from_iso(column)) is not None:
        return times, habit
    distinct = pc.unique(column).drop_null()  # in the order of their rows
    first = distinct.slice(0, 1)
    # strptime would take a year of two digits for one in the first century.
    usual = _DATES if matches(first, r"(?s).*\d{4}.*")[0] else ()
    formats = [date_format] if date_format else [habit, *usual] if habit else usual
    readings = {form: _parse(distinct, form) for form in formats if not _parse(first, form).null_count}
    complete = {form: times for form, times in readings.items() if not times.null_count}
    if not complete:
        n_iso = bisect.bisect(range(len(distinct)), False, key=lambda i: _from_iso(distinct[: i + 1]) is None)
        stray = max([n_iso, *(int(is_valid(times).argmin()) for times in readings.values())])
        row = pc.index(column, distinct[stray]).as_py()
        raise NotATimeError(*rows.cell_error(name, row, f"which is not a time in a known form; {remedy}").args)
    chosen = habit if habit in complete else next(iter(complete))
    if habit not in complete and (rival := next((f for f in complete if complete[f] != complete[chosen]), None)):
        differs = pc.not_equal(complete[chosen], complete[rival])
        row = pc.index(column, distinct.filter(differs)[0]).as_py()
        cause = f"in which the day or the month may be first; give --date-format {chosen} or --date-format {rival}"
        raise rows.cell_error(name, row, cause)
    return complete[chosen].take(pc.index_in(column, distinct)), chosen


def _from_iso(column: ArrowArray) -> ArrowArray | None:
    for kind in _ISO_TYPES:
        try:
            return column.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _parse(texts: ArrowArray, date_format: str) -> ArrowArray:
    """Null where a text is not such a date, with or without a time of day."""
    times = pc.strptime(texts, date_format, "s", error_is_null=True)
    for clock in _CLOCKS:
        if times.null_count and "%z" not in date_format:
            times = pc.coalesce(times, pc.strptime(texts, date_format + clock, "s", error_is_null=True))
    return combined(times)

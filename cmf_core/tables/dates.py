"""Dates and times written as text."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core.arrays.types import Array, ArrowArray
from cmf_core.tables.arrays import is_valid, to_floats, to_seconds
from cmf_core.tables.numbering import Numbering
from cmf_core.tables.patterns import matches, mostly_match
from cmf_core.tables.source import Column
from cmf_core.tables.text import canonical_texts

ISO = "%Y-%m-%d"
_FORMATS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%m %d, %Y", "%d %m, %Y"),
    *("%Y/%m/%d", "%Y.%m.%d", ISO, "%Y%m%d", "%d/%b/%Y"),
    *(
        form.replace("%b", month)
        for form in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y")
        for month in ("%b", "%B")
    ),
)
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
_ANY_DATE = (
    rf"{_WEEKDAY}(?:(?:19|2[01])\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:19|2[01])\d\d|\d\d?/\d\d?/\d\d"
    rf"|\d\d? \d\d?, \d{{4}}|\d\d?[ /-]{_MONTH}[ /-]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}})"
    rf"(?:(?:[T:]|,? +(?:at )?)\d\d?:\d\d.*)?|{_WEEKDAY}{_MONTH} +\d\d? \d\d:\d\d.* \d{{4}}"
)
_OFFSET = r"Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?"
_PARTS = (
    rf"(?s)^\s*{_WEEKDAY}(?P<date>.*?)(?:(?:[T:]|,? +(?:at )?)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    rf"(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?[ \x{{202f}}]?(?P<half>[AaPp][Mm])? ?(?P<offset>{_OFFSET})?)?\s*$"
)
_CLOCK_DIRECTIVES = r"(?:T|,? +)%[HI]:%M(?::%S(?:\.%f)?)? ?(?:%p)? ?(?:%z|Z)?$"
_SHORTHANDS = {"%F": ISO, "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y", "%e": "%d"}  # C has them; Python does not


class Written(NamedTuple):
    """Seconds since 1970 on the writer's own clock, and that clock's offset from UTC. NaN where not given."""

    wall: Array
    offsets: Array | None = None
    notation: str | None = None


def holds_dates(column: Column) -> bool:
    """Whether a column of text is, but for strays, one of dates."""
    return mostly_match(column, _ANY_DATE)


def fits_format(column: Column, date_format: str) -> bool:
    """Whether the first value is a date in a format. It may be a number, as for %d%m%Y."""
    first = canonical_texts(column.sample(1))
    return len(first) == 1 and bool(np.isfinite(_parse(first, date_format).wall[0]))


def read_dates(column: Column, habit: str | None, stated: str | None) -> Written:
    """`stated` is the only format allowed besides ISO 8601, and `habit` decides where two would do."""
    texts = column.plain()
    if not (stated or habit or "").startswith("%Y-%d") and (iso := _from_iso(texts)) is not None:
        return iso._replace(notation=habit)
    numbering = Numbering(texts.type)
    codes, distinct = numbering.number([texts]), numbering.values()
    present = is_valid(distinct) & ~matches(distinct, r"\s*")
    formats = [stated, ISO] if stated else list(dict.fromkeys([habit or ISO, *_FORMATS]))
    first = distinct[int(present.argmax()) :][:1]
    readings = {form: _parse(distinct, form) for form in formats if np.isfinite(_parse(first, form).wall).all()}
    strays = {form: np.flatnonzero(present & np.isnan(reading.wall)) for form, reading in readings.items()}
    complete = [form for form in readings if not len(strays[form])]
    if not present.any():
        return Written(np.full(len(texts), np.nan), None, habit)
    if not complete:
        stray = max([int(present.argmax()), *(int(found[0]) for found in strays.values())])
        raise column.error(
            int((codes == stray).argmax()),
            f"which is not a time in the column's form; {column.source.if_missing()}, or give the form, as in "
            f"{column.roles('time:%d/%m/%y')}, or {column.roles('label')}",
        )
    chosen, reading = complete[0], readings[complete[0]]
    for rival in [] if chosen in (stated, habit) else complete[1:]:
        if (differs := present & (readings[rival].wall != reading.wall)).any():
            choices = column.roles(f"time:{chosen}", f"time:{rival}")
            raise column.error(
                int(differs[codes].argmax()), f"in which the day or the month may be first; give {choices}"
            )
    offsets = None if reading.offsets is None else reading.offsets[codes]
    return Written(reading.wall[codes], offsets, habit if chosen == ISO else chosen)


def _from_iso(texts: ArrowArray) -> Written | None:
    """Arrow's cast is many times faster than patterns, for a column in which all have an offset or none has."""
    for kind in (pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")):
        try:
            texts.drop_null()[:1].cast(kind)  # a cast that fails costs as much as one that works
            seconds = to_seconds(texts.cast(kind))
        except pa.ArrowInvalid:
            continue
        if kind.tz is None:
            return Written(seconds)
        offsets = _by_distinct(pc.utf8_slice_codeunits(texts, -6), _offset_seconds)
        return Written(seconds + offsets, offsets)
    return None


def _parse(texts: ArrowArray, date_format: str) -> Written:
    for shorthand, spelled in _SHORTHANDS.items():
        date_format = date_format.replace(shorthand, spelled)
    day_format = re.sub(_CLOCK_DIRECTIVES, "", date_format)
    if re.search("%[HIa]", day_format, re.IGNORECASE):  # an unusual order or clock, which only strptime can follow
        moments = [_moment(text, date_format) for text in texts.to_pylist()]
        return Written(*np.array(moments).reshape(-1, 2).T)
    date, hour, minute, second, half, offset = pc.extract_regex(texts, _PARTS).flatten()
    hours, minutes, seconds = (
        to_floats(pc.utf8_lpad(pc.replace_substring(part, ",", "."), 1, "0")) for part in (hour, minute, second)
    )
    hours = np.where(matches(half, ".M|.m"), hours % 12 + 12 * matches(half, "[Pp]."), hours)
    midnights = _by_distinct(date, lambda text: _moment(text, day_format)[0])
    return Written(midnights + 3600 * hours + 60 * minutes + seconds, _by_distinct(offset, _offset_seconds))


def _moment(text: str | None, date_format: str) -> tuple[float, float]:
    try:
        moment = datetime.strptime(text or "", date_format)
    except ValueError, re.error:
        return np.nan, np.nan
    offset = moment.utcoffset()
    return moment.replace(tzinfo=UTC).timestamp(), np.nan if offset is None else offset.total_seconds()


def _offset_seconds(text: str | None) -> float:
    if found := re.search(r"([+-])(\d\d):?(\d\d)?$", text or ""):
        return (1 if found[1] == "+" else -1) * (3600 * int(found[2]) + 60 * int(found[3] or 0))
    return 0 if text else np.nan


def _by_distinct(texts: ArrowArray, convert: Callable[[str | None], float]) -> Array:
    numbering = Numbering(texts.type)
    codes = numbering.number([texts])
    return np.asarray(np.array([convert(text) for text in numbering.values().to_pylist()], float)[codes])

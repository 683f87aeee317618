"""How a column becomes modes: as labels, as quantile bins of a number, or as the parts of a time."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core._checks import check_choice
from cmf_core._types import Array, ArrowArray, Name
from cmf_core.tables.arrays import chunks_of, is_valid, to_arrow, to_floats, to_numpy
from cmf_core.tables.cells import Cells, is_list, read_cells
from cmf_core.tables.numbering import is_text
from cmf_core.tables.table import Table, list_names, naming
from cmf_core.tables.text import TEXT, has_fractions

ROLES = ("label", "number", "time", "ignore")
PARTS = ("label", "number", "hour", "weekday", "period")
MOST_BINS = 32
_TIMESTAMP = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:?\d\d)?)?$"
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class Mode(NamedTuple):
    column: Name
    part: str = "label"
    edges: Array | None = None  # between the bins of a number or a period
    zone: str | None = None  # in which the hours and weekdays of times that have a zone are read

    @property
    def name(self) -> Name:
        return self.column if self.part in ("label", "number") else f"{self.column}.{self.part}"

    def read(self, column: ArrowArray) -> Cells:
        if self.part == "label":
            return read_cells(column)
        values = numbers_of(column) if self.part == "number" else _time_part(column, self.part, self.zone)
        bins = np.nan_to_num(values) if self.edges is None else np.searchsorted(self.edges, values, side="right")
        return read_cells(to_arrow(bins.astype(np.int16), ~np.isnan(values)))


def assign_roles(table: Table, roles: Any, times_in_text: bool = True) -> dict[Name, str]:
    """Every column's role: the one given, or the one that its values suggest."""
    if roles is not None and not isinstance(roles, Mapping):
        raise TypeError(f"roles must be a dict from column to role, not {type(roles).__name__}")
    for name, role in (roles or {}).items():
        check_choice(role, f"roles[{name!r}]", ROLES)
        if name not in table.columns:
            raise ValueError(f"roles names {name!r}, which is not among the columns {list_names(table.names)}")
    return {name: (roles or {}).get(name) or _suggested_role(table.column(name), times_in_text) for name in table.names}


def _suggested_role(column: ArrowArray, times_in_text: bool) -> str:
    encoded = pa.types.is_dictionary(column.type)
    kind = column.type.value_type if encoded else column.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "time"
    if times_in_text and is_text(kind) and _starts_with_a_time(column) and _are_times(column):
        return "time"
    fractional = any(has_fractions(chunk.dictionary if encoded else chunk) for chunk in chunks_of(column))
    return "number" if fractional else "label"


def _starts_with_a_time(column: ArrowArray) -> bool:
    """A cheap look that spares most text columns the whole test."""
    first = next((value for value in column.slice(0, 20).to_pylist() if value is not None), "")
    return isinstance(first, str) and (first == "" or re.match(_TIMESTAMP, first) is not None)


def _are_times(column: ArrowArray) -> bool:
    """Whether text is nothing but ISO 8601 timestamps, as `read_csv` leaves them."""
    verdicts = {pc.all(pc.match_substring_regex(chunk, _TIMESTAMP)).as_py() for chunk in _plain_chunks(column)}
    return verdicts - {None} == {True}


def plan_modes(table: Table, name: Name, role: str) -> list[Mode]:
    if role in ("label", "ignore"):
        return [Mode(name)] if role == "label" else []
    column = table.column(name)
    with naming(name):
        if role == "number":
            return [Mode(name, "number", _quantile_edges(numbers_of(column)))]
        edges = _quantile_edges(seconds_of(column))
        zone = next((_timestamps(chunk).type.tz for chunk in _plain_chunks(column.slice(0, 1000))), None)
        return [Mode(name, "hour", None, zone), Mode(name, "weekday", None, zone), Mode(name, "period", edges)]


def _quantile_edges(values: Array) -> Array:
    """Edges midway between values, for about the cube root of their count in bins."""
    ordered = np.sort(values[np.isfinite(values)])
    n_bins = int(np.clip(1.5 * len(ordered) ** (1 / 3), 2, MOST_BINS))
    steps = np.flatnonzero(ordered[1:] > ordered[:-1])
    if len(steps) >= n_bins:
        wanted = np.arange(1, n_bins) * len(ordered) / n_bins - 1
        # Both sides of a value that a quantile falls within, so that a common value gets a bin to itself.
        after = np.searchsorted(steps, wanted).clip(max=len(steps) - 1)
        heavy = np.diff(steps, prepend=-1)[after] > len(ordered) / n_bins
        steps = steps[np.union1d(after, (after[heavy] - 1).clip(min=0))]
    return np.asarray(ordered[steps] / 2 + ordered[steps + 1] / 2)


def _plain_chunks(column: ArrowArray) -> list[ArrowArray]:
    if is_list(column.type):
        raise TypeError("cells with several values can only be labels")
    chunks = chunks_of(column)
    if pa.types.is_dictionary(column.type):
        text = is_text(column.type.value_type)
        return [(chunk.dictionary.cast(TEXT) if text else chunk.dictionary).take(chunk.indices) for chunk in chunks]
    return [chunk.cast(TEXT) for chunk in chunks] if is_text(column.type) else chunks


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0), *parts])


def numbers_of(column: ArrowArray) -> Array:
    return _joined([to_floats(chunk) for chunk in _plain_chunks(column)])


def _timestamps(chunk: ArrowArray) -> ArrowArray:
    """Times, dates, ISO 8601 text, or seconds since 1970."""
    if pa.types.is_timestamp(chunk.type):
        return chunk
    if pa.types.is_date(chunk.type):
        return chunk.cast(pa.timestamp("s"))
    if is_text(chunk.type) and not pc.all(pc.match_substring_regex(chunk, r"^-?\d+(\.\d*)?$")).as_py():
        zoned = pc.any(pc.match_substring_regex(chunk, r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$")).as_py()
        return chunk.cast(pa.timestamp("us", "UTC" if zoned else None))
    seconds = to_floats(chunk)
    if (np.abs(seconds) > 1e11).any():
        raise ValueError("a time given as a number counts seconds since 1970, and these are too large for that")
    return to_arrow(np.nan_to_num(seconds).astype(np.int64), ~np.isnan(seconds)).view(pa.timestamp("s"))


def seconds_of(column: ArrowArray) -> Array:
    """Seconds since 1970, with NaN for a missing time."""
    return _time_part(column, "period")


def numbers_or_seconds(column: ArrowArray) -> Array:
    """Anything that orders events: numbers in any unit, or times."""
    try:
        return numbers_of(column)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return seconds_of(column)


def _time_part(column: ArrowArray, part: str, zone: str | None = None) -> Array:
    def read(times: ArrowArray) -> Array:
        if part == "period":
            return np.where(is_valid(times), to_numpy(times, np.int64) / _TICKS_PER_SECOND[times.type.unit], np.nan)
        if zone is not None and times.type.tz is not None:
            times = times.cast(pa.timestamp(times.type.unit, zone))
        return to_floats(pc.hour(times) if part == "hour" else pc.day_of_week(times))

    return _joined([read(_timestamps(chunk)) for chunk in _plain_chunks(column)])

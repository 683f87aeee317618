"""A column as times: the instants that order its events, and the hours on the clock where they happened."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core.arrays.types import Array, ArrowArray
from cmf_core.reporting.warnings import warn
from cmf_core.tables import epochs
from cmf_core.tables.arrays import to_arrow, to_seconds
from cmf_core.tables.dates import fits_format, holds_dates, read_dates
from cmf_core.tables.numbering import is_text
from cmf_core.tables.numbers import holds_numerals, read_numbers
from cmf_core.tables.source import Column
from cmf_core.tables.text import canonical_texts


class Times(NamedTuple):
    """Seconds since 1970, with NaN where missing."""

    instants: Array
    wall: Array  # on the clock as written
    notation: str | None = None  # a date format or a unit
    zone: str | None = None  # that all the times are in
    zoned: Array | bool = False  # which of them give their zone or offset

    def on_clock(self, zone: str | None) -> Array:
        """The wall-clock seconds in a zone. Times that give none are taken to be in it."""
        if zone is None or zone == self.zone or not np.any(self.zoned):
            return self.wall
        ticks = to_arrow(np.nan_to_num(np.floor(self.instants)).astype(np.int64), ~np.isnan(self.instants))
        return np.where(self.zoned, _local_seconds(ticks.view(pa.timestamp("s", zone))), self.wall)


def read_times(column: Column, habit: str | None = None, stated: str | None = None) -> Times:
    """From timestamps, dates, text or numbers. `stated` is the user's notation, and `habit` the training column's."""
    kind = column.kind
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        values = column.plain() if pa.types.is_timestamp(kind) else column.plain().cast(pa.timestamp("s"))
        instants, zone = to_seconds(values), values.type.tz
        return Times(instants, instants if zone is None else _local_seconds(values), habit, zone, zone is not None)
    numeric = not is_text(kind) or holds_numerals(column)
    if stated is None and (shared := column.source.date_format):
        # An option for all columns counts only for those that it can be meant for.
        meant = numeric if shared in epochs.NOTATIONS else not numeric or fits_format(column, shared)
        stated = shared if meant else None
    form = stated or habit
    if form is not None and form not in epochs.NOTATIONS:
        numeric = numeric and not fits_format(column, form)
    elif stated is not None:
        numeric = numeric or not holds_dates(column)
    return _from_numbers(column, habit, stated) if numeric else _from_text(column, habit, stated)


def _from_text(column: Column, habit: str | None, stated: str | None) -> Times:
    if not is_text(column.kind):
        column = column._replace(values=canonical_texts(column.plain()))
    habit, stated = (None if form in epochs.NOTATIONS else form for form in (habit, stated))
    wall, offsets, notation = read_dates(column, habit, stated)
    if offsets is None or not (zoned := ~np.isnan(offsets)).any():
        return Times(wall, wall, notation)
    given = offsets[zoned]
    usual = np.quantile(given, 0.5, method="lower")  # for the times among them that give none
    return Times(wall - np.where(zoned, offsets, usual), wall, notation, None if given.any() else "UTC", zoned)


def _from_numbers(column: Column, habit: str | None, stated: str | None) -> Times:
    remedy = f"{column.source.if_missing()}, or give the form of the times, as in {column.roles('time:%d/%m/%y')}"
    numbers = read_numbers(column, remedy=remedy).values
    finite = numbers[np.isfinite(numbers)]
    notation = stated if stated in epochs.NOTATIONS else epochs.notation_of(finite, habit)
    seconds = epochs.to_epoch_seconds(numbers, notation or epochs.SECONDS)
    if (wrong := ~np.isnan(numbers) & ~(np.abs(seconds) < 1e12)).any():
        raise column.error(int(wrong.argmax()), f"which is not a time in the column's form; {remedy}")
    if notation == epochs.DAYS and epochs.DAYS not in (stated, habit):
        cause = f"is read as a spreadsheet's day numbers; if it holds seconds, give {column.roles('time:%s')}"
        warn(column.describe(None, cause))
    return Times(seconds, seconds, notation)


def _local_seconds(times: ArrowArray) -> Array:
    return to_seconds(pc.local_timestamp(times))

"""Times written as numbers: counts since 1970, a spreadsheet's day numbers, and digits such as 20240131."""

import numpy as np

from cmf_core.arrays.types import Array

SECONDS, DAYS, DIGITS = "%s", "days", "digits"
TICKS_PER_SECOND = {SECONDS: 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
NOTATIONS = (*TICKS_PER_SECOND, DAYS, DIGITS)
DAY = 86_400

LIKELY_SECONDS = 7.9e8, 2.2e9  # 1995 to 2039: what is taken for a time unasked
_CALENDAR_SECONDS = 1e8, 1e11  # 1973 to 5138, a range that the units do not share
_LIKELY_DAYS = 34_700, 51_136
_POSSIBLE_DAYS = 10_000, 80_000  # 1927 to 2119; as seconds they would all be on one day
_DAY_OF_1970 = 25_569
_STRAY_SHARE = 0.02  # of stand-ins, such as zeros, that a column of times may hold


def likely_notation(numbers: Array) -> str | None:
    """The notation in which finite numbers would be times of our own day, if there is one."""
    if not len(numbers):
        return None
    if np.isfinite(_from_digits(numbers[:1])).all() and np.isfinite(_from_digits(numbers)).all():
        return DIGITS
    n_given = max(int(np.sum((numbers != 0) & (numbers != -1))), len(numbers) // 4)  # those stand for no time
    for unit, ticks in TICKS_PER_SECOND.items():
        within = np.count_nonzero((numbers >= LIKELY_SECONDS[0] * ticks) & (numbers < LIKELY_SECONDS[1] * ticks))
        if within > (1 - _STRAY_SHARE) * n_given:
            return unit
    return None


def may_be_days(numbers: Array) -> bool:
    return bool(len(numbers) and _LIKELY_DAYS[0] <= numbers.min() and numbers.max() < _LIKELY_DAYS[1])


def fall_on_the_clock(days: Array) -> bool:
    """Whether fractions are whole seconds or minutes of a day, with more decimals than an amount has."""
    seconds = days % 1 * DAY
    on_ticks = any(
        (np.abs(seconds - tick * np.round(seconds / tick)) < off).all() for tick, off in ((1, 0.05), (60, 0.5))
    )
    return on_ticks and bool(np.count_nonzero(np.abs(days - days.round(4)) > 1e-8) > max(len(days) / 2, 4))


def notation_of(numbers: Array, habit: str | None) -> str | None:
    """For finite numbers that are known to be times. Their size decides, and `habit` where it cannot."""
    if not len(numbers):
        return habit
    likely = likely_notation(numbers)
    if habit in TICKS_PER_SECOND and likely in (None, DIGITS):
        return habit
    if likely or habit == DAYS:
        return likely or habit
    if _POSSIBLE_DAYS[0] <= numbers.min() and numbers.max() < _POSSIBLE_DAYS[1]:
        return DAYS
    largest = np.abs(numbers).max()
    return next((unit for unit, ticks in TICKS_PER_SECOND.items() if largest < _CALENDAR_SECONDS[1] * ticks), "ns")


def are_on_calendar(seconds: Array) -> bool:
    """Whether times are dates, and do not count from some start of their own."""
    return bool(len(seconds) and seconds.max() >= _CALENDAR_SECONDS[0])


def to_epoch_seconds(numbers: Array, notation: str) -> Array:
    if notation == DIGITS:
        return _from_digits(numbers)
    if notation == DAYS:
        # A spreadsheet rounds the fraction, so that 10:00 may be saved as 09:59:59.9997.
        return np.asarray(np.round((numbers - _DAY_OF_1970) * DAY))
    return numbers / TICKS_PER_SECOND[notation]


def _from_digits(numbers: Array) -> Array:
    """Year, month and day, and perhaps hour, minute and second, with nothing between. NaN for any other number."""
    whole = np.where((numbers >= 1e7) & (numbers < 1e14) & (numbers == np.floor(numbers)), numbers, 0).astype(np.int64)
    digits = whole * 100 ** (3 - np.searchsorted([10**8, 10**10, 10**12], whole, "right"))
    year, month, day, hour, minute, second = digits // 10**10, *(digits // 100**i % 100 for i in range(4, -1, -1))
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    valid = (year >= 1900) & (year < 2100) & (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    valid &= (hour < 24) & (minute < 60) & (second < 60)
    return np.asarray(np.where(valid, days.astype(np.int64) * DAY + 3600 * hour + 60 * minute + second, np.nan))

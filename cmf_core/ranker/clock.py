"""The ranker's clock, which nearly stops while the whole log is silent for long.

Otherwise the first event after a silence, as when a model of an old export goes live, would be all that is trending.
"""

from typing import NamedTuple

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.flattenings.histories import Events
from cmf_core.tables.epochs import DAY

# A silence is longer than a holiday, than a share of the log's active span, and than several of a coarse clock's ticks.
LEAST_DAYS, LEAST_SHARE, LEAST_TICKS = 14, 1 / 20, 4
KEPT_SHARE = 1 / 200  # of the active span: what a silence then takes, which still sets sessions apart


def active_days(events: Events) -> Array:
    """The days that have events, counted from 1970 and in order."""
    days = np.empty(0) if events.times is None else np.floor(events.times / DAY)
    return np.unique(days[np.diff(days, prepend=np.nan) != 0])


class Clock(NamedTuple):
    """All in whole days, so that real times can be had back exactly."""

    silences: Array  # float64 (n, 2): the first day of each, and the day after its last
    longest: float  # that the log may be without events and not be silent
    kept: float  # what each silence takes on this clock

    @classmethod
    def of(cls, days: Array) -> Clock:
        """For a log with these active days."""
        gaps = np.append(np.diff(days), 1)
        tick = float(np.quantile(gaps, 0.5, method="lower"))
        least = max(LEAST_DAYS, LEAST_TICKS * tick)
        span = float(np.minimum(gaps, least).sum())
        longest = float(max(least, np.ceil(LEAST_SHARE * span)))
        return cls(np.empty((0, 2)), longest, max(tick, float(round(KEPT_SHARE * span))))._with_days(days)

    def _with_days(self, days: Array) -> Clock:
        empty = np.column_stack([days[:-1] + 1, days[1:]])
        return self._replace(silences=np.concatenate([self.silences, empty[np.diff(days) - 1 > self.longest]]))

    def continued(self, end: float, batch: Events) -> Clock:
        """With the silences that a batch shows after the log's real `end`."""
        if batch.times is None or batch.times.max(initial=end) - end <= self.longest * DAY:
            return self
        days, last = active_days(batch), np.floor(end / DAY)
        return self._with_days(np.append(last, days[days > last]))

    def _skipped(self) -> Array:
        """The seconds that were passed over by the start of each silence, and by its end."""
        return np.append(0, np.cumsum((np.diff(self.silences) - self.kept) * DAY).repeat(2))[:-1]

    def reading(self, times: Array) -> Array:
        """What it shows at some real times."""
        if not len(self.silences):
            return times
        return np.asarray(times - np.interp(times, self.silences.ravel() * DAY, self._skipped()))

    def real(self, readings: Array) -> Array:
        if not len(self.silences):
            return readings
        skipped = self._skipped()
        return np.asarray(readings + np.interp(readings, self.silences.ravel() * DAY - skipped, skipped))

    def timed(self, events: Events) -> Events:
        """With readings for their real times."""
        if events.times is None or not len(self.silences):
            return events
        return events._replace(times=self.reading(events.times))

"""Taking in the tables of one `fit` or `partial_fit`: their labels, events, weights and attributes."""

import time
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from cmf_core.arrays.types import Array, Name, SparseArray
from cmf_core.flattenings.histories import Events
from cmf_core.flattenings.pairs import distinct_rows
from cmf_core.flattenings.side_table import SideTable
from cmf_core.ranker.reader import LabelColumn, Reader
from cmf_core.tables.cells import Cells
from cmf_core.tables.numbering import numbering_of
from cmf_core.tables.spelling import respelled
from cmf_core.tables.table import Table

HEAVIEST = 1e4  # times the usual weight; past it, one event would drown the rest
FAR_FUTURE = 2 * 365 * 86_400
MOST_TIMES = 1e8


class WeightScale(NamedTuple):
    unit: float = 1.0
    counted: bool = False  # a weight says how many times its event happened

    @classmethod
    def of(cls, weights: Array | None, repeats: bool | None) -> WeightScale:
        """Whole numbers that tail off from one are counts, as in a summed log. Ratings and grades of action are not."""
        if weights is None:
            return cls()
        if repeats is not False and (weights == np.floor(weights)).all() and weights.max() > 1:
            values, counts = np.unique(weights, return_counts=True)
            if repeats or (values[counts.argmax()] == 1 and len(values) >= 8 and values[-1] > 10):
                return cls(1.0, True)
        return cls(float(np.median(weights)), bool(repeats))

    def scaled(self, weights: Array) -> Array:
        most = MOST_TIMES if self.counted else HEAVIEST
        return np.asarray(np.clip(weights / self.unit, 1 / HEAVIEST, most), np.float32)


class Batch(NamedTuple):
    """The tables of one call. Any may be absent."""

    events: Table | None
    weights: Array | None
    items: Table | None
    users: Table | None


class TrainingSet(NamedTuple):
    """All that a ranker learns from."""

    events: Events
    items: SideTable
    users: SideTable


class _Rows(NamedTuple):
    """Of a side table: read, but not yet added."""

    keys: LabelColumn
    terms: dict[str, SparseArray]


class BatchReader(NamedTuple):
    reader: Reader
    weighing: WeightScale
    roles: Mapping[Name, str]
    end: float | None  # of the log so far, if there is one
    cells: dict[int, Cells]  # the columns that have been read already
    by_majority: bool = False  # attributes that were found in the data may have stray values
    undated: float | None = None  # the time of an event that has none, if the rest of the log has settled it

    def read(self, batch: Batch, before: TrainingSet) -> TrainingSet:
        """The batch's events, and the side tables with its rows. Faults are found before labels are added."""
        schema = self.reader.schema
        items, of_items = self._side_rows(before.items, batch.items, schema.item, "items")
        users, of_users = self._side_rows(before.users, batch.users, schema.user, "users")
        events = before.events
        if batch.events is not None:
            if schema.attributes and self.end is not None:
                items.read(batch.events.select(schema.attributes))
            events, rows = self.events(batch.events, batch.weights)
            for name in schema.attributes if events.size else ():
                items = self._with_attribute(items, name, batch.events, events, np.arange(batch.events.n_rows)[rows])
        items = items if of_items is None else items.added(of_items.keys.add(), of_items.terms)
        return TrainingSet(
            events, items, users if of_users is None else users.added(of_users.keys.add(), of_users.terms)
        )

    def _side_rows(
        self, side: SideTable, table: Table | None, position: int | None, argument: str
    ) -> tuple[SideTable, _Rows | None]:
        if table is None or not table.n_rows:
            return side, None
        if position is None:
            raise ValueError("users describes the users, but the log has no column of them")
        key = self.reader.name(position)
        table = table.with_index([key])
        try:
            self.reader.require(table, [position], argument)
        except ValueError as error:
            error.add_note(f"{argument} is a side table of attributes; the ranker takes no y")
            raise
        keys = self.reader.labels(table, position)
        if keys.cells.members is not None or not keys.present().all():
            raise ValueError(f"{argument} needs one label of {key!r} in every row")
        if self.cells:
            find = partial(numbering_of(self.cells[position].texts).number, adding=False)
            keys.cells = respelled(keys.cells, lambda texts: find([texts])) if table.source.untyped else keys.cells
            if (find([keys.cells.texts]) < 0).all():
                raise ValueError(f"no label in column {key!r} of {argument} is among those of the events")
        described = table.select([name for name in table.names if name != key])
        side = side.planned(described, self.roles, {})
        return side, _Rows(keys, side.read(described, adding=True))

    def events(self, table: Table, weights: Array | None, adding: bool = True) -> tuple[Events, Array | slice]:
        if (clock := self.reader.schema.time) is not None:
            times = np.nan_to_num(self.reader.encoder.modes[clock].values(table))
            # A stand-in such as 2099-01-01 would become the end of the log, and make every other event look ancient.
            if times.max() > max(time.time(), self.end or 0) + FAR_FUTURE and (
                self.end is not None or times.max() > np.quantile(times, 0.9) + FAR_FUTURE
            ):
                cause = "which is years after both today and the rest of the log; mend it, or leave it empty"
                raise table.sourced(self.reader.name(clock)).error(int(times.argmax()), cause)
        events, rows, _ = self.reader.events(table, adding, self.cells)
        if weights is not None:
            events = events._replace(weights=self.weighing.scaled(weights[rows]))
        if events.times is not None and (missing := np.isnan(events.times)).any():
            # With no time, an event of the first fit is as old as any, and a later one has just happened.
            earliest = self.undated or (0 if missing.all() else events.times[~missing].min())
            events = events._replace(times=np.where(missing, earliest if self.end is None else self.end, events.times))
        return events, rows

    def _with_attribute(self, items: SideTable, name: Name, table: Table, events: Events, rows: Array) -> SideTable:
        """Each item takes its latest value in a column of the log."""
        encoder = self.reader.encoder
        order = np.arange(events.size) if events.times is None else np.argsort(events.times, kind="stable")
        if self.by_majority and encoder.roles[name] == "label":
            pairs = distinct_rows([events.items, self.cells[encoder.position(name, "attributes")].codes[rows]])[0]
            counts, most = np.bincount(pairs)[pairs], np.zeros(self.reader.n_items, int)
            np.maximum.at(most, events.items, counts)
            order = order[(counts == most[events.items])[order]]
        codes, last = np.unique(events.items[order[::-1]], return_index=True)
        described = table.select([name]).take(rows[order[::-1][last]])
        mode = next(mode for mode in encoder.modes if mode.column == name)
        role = encoder.roles[name] + (f":{mode.notation}" if mode.notation else "")
        items = items.planned(
            described, ({} if role == "label" else {name: role}) | dict(self.roles), encoder.separators
        )
        return items.added(codes, items.read(described, adding=True))

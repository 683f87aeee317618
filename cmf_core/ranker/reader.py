"""From a user's tables to events and requests as codes."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cmf_core.arrays.types import Array, Document, Name
from cmf_core.flattenings.coding import Coding, Codings
from cmf_core.flattenings.histories import Events, Histories
from cmf_core.ranker.requests import Requests
from cmf_core.ranker.schema import Schema
from cmf_core.tables.arrays import is_valid
from cmf_core.tables.cells import Cells
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.numbering import numbering_of
from cmf_core.tables.table import Table, list_names
from cmf_core.tables.text import simple_text

FEW = 32  # rows of plain labels, which are quicker to look up one by one than through Arrow


class LabelColumn:
    """One column of a table, read when it is made, so that a fault in it is found before anything changes."""

    def __init__(
        self, encoder: Encoder, coding: Coding, position: int, table: Table, cells: Cells | None = None
    ) -> None:
        self._encoder, self._coding, self._position, self._table = encoder, coding, position, table
        name, self.texts = encoder.modes[position].column, None
        values = table.columns[name]
        if cells is not None:
            self.cells = cells
        elif type(values) is list and len(values) <= FEW and not (coding.has_sets or encoder.separators):
            try:
                self.texts = [simple_text(value) for value in values]
                self._found = np.array([coding.vocabulary.find_one(text) for text in self.texts], np.int32)
            except TypeError, UnicodeError:
                self.texts = None
        if self.texts is None:
            _ = self.cells

    @cached_property
    def cells(self) -> Cells:
        name = self._encoder.modes[self._position].column
        return self._encoder.read(self._table.select([name]), 1)[self._position]

    def exploded(self) -> Array | slice:
        """Give each label of a cell a row of its own, and tell which row that was."""
        if self.texts is not None:
            return slice(None)
        rows, self.cells = self.cells.exploded()
        return rows

    def find(self, warning: bool = False) -> Array:
        """Each row's code, or -1."""
        if self.texts is not None:
            if warning and self.texts and self._found.max() < 0:
                self._encoder.warn_unknown(self._position)
            return self._found
        ids = self._encoder.find(self._position, self.cells, warning)
        return self._coding.find(self.cells, ids).take(self.cells.codes)

    def add(self, by_count: bool = False) -> Array:
        if self.texts is not None and self._found.min() >= 0:
            return self._found
        if self.cells.members is None and not self._coding.has_sets:
            return self._coding.vocabulary.add_sorted(self.cells, by_count).take(self.cells.codes)
        return self._coding.add(self.cells).take(self.cells.codes)

    def present(self) -> Array:
        if self.texts is not None:
            return np.array([text is not None for text in self.texts], bool)
        return (
            is_valid(self.cells.texts)[self.cells.codes]
            if self.cells.members is None
            else np.ones(len(self.cells.codes), bool)
        )

    def among(self, labels: list[str]) -> Array:
        """Each row's place among some labels, or -1. Of a cell's several labels, the last in that order counts."""
        if self.texts is not None:
            return np.array([labels.index(text) if text in labels else -1 for text in self.texts], int)
        places = np.array([labels.index(text) if text in labels else -1 for text in self.cells.texts.to_pylist()], int)
        if (members := self.cells.members) is not None:
            places = np.maximum.reduceat(places[members.indices], members.indptr[:-1])
        return np.asarray(places[self.cells.codes])

    def grouped_with(self, other: LabelColumn) -> tuple[Array, Array, int]:
        """This column's rows numbered by label, the other's in those numbers or -1, and how many there are."""
        if self.texts is not None and other.texts is not None:
            numbers = {text: number for number, text in enumerate(dict.fromkeys(self.texts))}
            ours, theirs = ([numbers.get(text, -1) for text in own.texts or ()] for own in (self, other))
            return np.array(ours, np.int32), np.array(theirs, np.int32), len(numbers)
        if self.cells.members is not None or other.cells.members is not None:
            raise ValueError("with a history, each cell of the user's column must hold one label")
        found = numbering_of(self.cells.texts).number([other.cells.texts], adding=False)
        return self.cells.codes, found.take(other.cells.codes), len(self.cells.texts)


class Reader(NamedTuple):
    encoder: Encoder
    codings: Codings
    schema: Schema

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.encoder.to_document(), self.codings.to_document(), self.schema)

    def name(self, position: int) -> Name:
        return self.encoder.modes[position].column

    def labels(self, table: Table, position: int, cells: Cells | None = None) -> LabelColumn:
        return LabelColumn(self.encoder, self.codings[position], position, table, cells)

    @property
    def guest(self) -> int:
        """The code of the missing user, or -1 if there has been none."""
        if self.schema.user is None:
            return 0
        coding = self.codings[self.schema.user]
        return -1 if coding.has_sets else coding.vocabulary.find_one(None)

    @property
    def n_users(self) -> int:
        return 1 if self.schema.user is None else len(self.codings[self.schema.user])

    @property
    def n_items(self) -> int:
        return len(self.codings[self.schema.item])

    @property
    def context_sizes(self) -> list[int]:
        modes = self.encoder.modes
        return [len(self.codings[i]) if modes[i].part == "label" else modes[i].n_bins + 1 for i in self.schema.contexts]

    def require(self, table: Table, positions: list[int | None], argument: str) -> None:
        names = dict.fromkeys(self.name(i) for i in positions if i is not None)
        if lacking := [name for name in names if name not in table.columns]:
            raise ValueError(f"{argument} lacks the column {list_names(lacking)}; it has {list_names(table.names)}")

    def _numbers(self, table: Table, position: int | None) -> Array | None:
        if position is None or self.name(position) not in table.columns:
            return None
        return np.array(self.encoder.modes[position].values(table))

    def _bins(self, table: Table, position: int) -> Array:
        """The last code stands for a missing value."""
        mode = self.encoder.modes[position]
        values = mode.values(table)
        return np.where(np.isnan(values), mode.n_bins, mode.bins(values)).astype(np.int32)

    def _kinds(self, columns: dict[int, LabelColumn]) -> Array | None:
        goal, others = self.schema.goal, self.schema.other_kinds
        if not goal:
            return None
        counts = np.all([columns[mode].among(labels) >= 0 for mode, labels in goal.items()], axis=0)
        places = columns[next(iter(goal))].among(others)
        return np.where(counts, 0, 1 + np.where(places < 0, len(others), places)).astype(np.uint8)

    def _contexts(self, table: Table, columns: dict[int, LabelColumn], adding: bool, warning: bool = False) -> Array:
        codes = np.full((table.n_rows, len(self.schema.contexts)), -1, np.int32)
        binned = [i for i in self.schema.contexts if i not in columns and self.name(i) in table.columns]
        bins = {i: self._bins(table, i) for i in binned}  # before any label is added
        for place, i in enumerate(self.schema.contexts):
            if i in columns:
                codes[:, place] = columns[i].add() if adding else columns[i].find(warning)
            elif i in bins:
                codes[:, place] = bins[i]
        return codes

    def _label_columns(
        self, table: Table, positions: list[int | None], cells: dict[int, Cells]
    ) -> dict[int, LabelColumn]:
        modes = self.encoder.modes
        wanted = [
            i for i in positions if i is not None and modes[i].part == "label" and modes[i].column in table.columns
        ]
        return {i: self.labels(table, i, cells.get(i)) for i in wanted}

    def events(
        self, table: Table, adding: bool, cells: dict[int, Cells] | None = None
    ) -> tuple[Events, Array | slice, LabelColumn | None]:
        """An event for each item of each row, which row that was, and the column of users. A missing time is NaN."""
        schema = self.schema
        columns = self._label_columns(table, [schema.item, schema.user, *schema.contexts], cells or {})
        times, orders, kinds = (
            self._numbers(table, schema.time),
            self._numbers(table, schema.order),
            self._kinds(columns),
        )
        if times is None and schema.time is not None:
            times = np.full(table.n_rows, np.nan)
        if orders is not None and np.isnan(orders).any():
            assert schema.order is not None
            raise table.sourced(self.name(schema.order)).error(int(np.isnan(orders).argmax()), "but orders the events")
        if orders is None and schema.order is not None:
            orders = np.full(table.n_rows, np.inf)
        contexts = self._contexts(table, columns, adding) if schema.contexts else None
        people = None if schema.user is None else columns[schema.user]
        users = np.zeros(table.n_rows, np.int32) if people is None else people.add() if adding else people.find()
        rows = columns[schema.item].exploded()
        items = columns[schema.item].add(by_count=True) if adding else columns[schema.item].find()
        events = Events(users, users, times, orders, None, kinds, contexts).take(rows)._replace(items=items)
        if not (present := columns[schema.item].present()).all():
            events, rows = events.take(np.flatnonzero(present)), np.arange(table.n_rows)[rows][present]
        return events, rows, people

    def requests(self, table: Table, history: Table | None, n_items: int, warning: bool = True) -> Requests:
        """A request for each row of a table of contexts. Items from `n_items` on are too new to be known."""
        schema = self.schema
        asked = [i for i in schema.contexts if i not in schema.goal and self.name(i) in table.columns]
        columns = self._label_columns(table, [schema.user, *asked], {})
        people = None if schema.user is None else columns.get(schema.user)
        users = np.full(table.n_rows, -1, np.int32) if people is None else people.find(warning and history is None)
        if (guest := self.guest) >= 0:
            users = np.where(users == guest, np.int32(-1), users)
        contexts = None
        if asked:
            known = replace(table, columns={self.name(i): table.columns[self.name(i)] for i in asked})
            contexts = self._contexts(known, columns, False, warning=True)
        requests = Requests(users, self._numbers(table, schema.time), contexts)
        if contexts is not None and requests.times is not None and schema.time is not None:  # no time, so no hour
            of_clock = [self.name(i) == self.name(schema.time) for i in schema.contexts]
            contexts[np.isnan(requests.times)[:, None] & of_clock] = -1
        return (
            requests
            if history is None or not history.n_rows
            else self._with_history(requests, people, history, n_items)
        )

    def _with_history(self, requests: Requests, people: LabelColumn | None, history: Table, n_items: int) -> Requests:
        schema = self.schema
        if schema.user is None or people is None:
            raise ValueError("history is matched to the contexts by user, so both need the user's column")
        self.require(history, [schema.user, schema.item, *schema.goal], "history")
        events, rows, owners = self.events(history, False)
        assert owners is not None
        histories, groups, n_groups = people.grouped_with(owners)
        groups = np.where(owners.present(), groups, -1)[rows]
        if groups.max(initial=-1) < 0 and 0 < len(requests.users) <= FEW:  # a batch may well have none
            self.encoder.warn_unmatched("no user in history is among the contexts, so it has no effect")
        if events.size and events.items.max() < 0:
            self.encoder.warn_unknown(schema.item)
        events = events._replace(users=groups, items=np.where(events.items < n_items, events.items, np.int32(-1)))
        if groups.min(initial=0) < 0:
            events = events.take(np.flatnonzero(groups >= 0))
        if events.times is not None:  # those with no time are the latest
            events = events._replace(times=np.where(np.isnan(events.times), np.inf, events.times))
        return requests._replace(histories=histories, given=Histories.of(events, n_groups))


def _restored(of_encoder: Document, of_codings: list[Document | None], schema: Schema) -> Reader:
    encoder = Encoder.from_document(of_encoder)
    return Reader(encoder, Codings.from_document(of_codings, encoder.vocabularies), schema)

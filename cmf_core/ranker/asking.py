"""A call's tables as requests to one version of a ranker, and its labels as that version's items."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cmf_core.arrays.types import Array, ArrowArray, TableLike
from cmf_core.flattenings.histories import Histories
from cmf_core.flattenings.side_table import SideTable
from cmf_core.ranker.reader import Reader
from cmf_core.ranker.requests import Requests
from cmf_core.ranker.snapshot import Snapshot
from cmf_core.tables.arrays import to_arrow
from cmf_core.tables.numbering import Numbering
from cmf_core.tables.results import Labels
from cmf_core.tables.table import Table, as_table, list_names
from cmf_core.tables.text import TEXT, restore_type
from cmf_core.tables.vocabulary import Vocabulary


class Items(NamedTuple):
    """A column of items, of which the model may never have met some."""

    codes: Array  # int32, by row
    snapshot: Snapshot  # which has those too
    new: ArrowArray | None = None  # their texts
    present: Array | slice = slice(None)  # the rows that have a label


def read_requests(reader: Reader, snapshot: Snapshot, table: Table, history: TableLike | None) -> Requests:
    events = None
    if history is not None:
        events = reader.encoder.match(history, "history", whole=False, strict=True, also=snapshot.side_columns)
    described = any(name in table.columns for name in snapshot.users.columns)
    requests = reader.requests(table, events, snapshot.n_items, warning=not described)
    if len((clock := snapshot.clock).silences):
        times, given = requests.times, requests.given
        requests = requests._replace(
            times=None if times is None else clock.reading(times),
            given=given and Histories(clock.timed(given.events), given.starts),
        )
    if snapshot.traits is None:
        return requests
    return requests._replace(traits=snapshot.traits_of(requests.users, snapshot.users.read(table)))


def match_items(reader: Reader, side: SideTable, labels: TableLike, argument: str) -> Table:
    """A list of items, or a table of them and their attributes."""
    name = reader.name(reader.schema.item)
    table = as_table(labels, argument).with_index([name])
    if not table.named and len(table.columns) <= 1:
        table = table.renamed([name]) if table.columns else Table({name: []}, 0)
    reader.require(table, [reader.schema.item], argument)
    ignored = [column for column, role in reader.encoder.roles.items() if role == "ignore"]
    if others := [column for column in table.names if column not in (name, *side.columns, *side.unread, *ignored)]:
        raise ValueError(
            f"{argument} has {list_names(others)}, which is not an attribute of {name!r}; "
            f"leave it out, or fit with it in items or with attributes={{{name!r}: [{others[0]!r}]}}"
        )
    return table


def read_items(reader: Reader, snapshot: Snapshot, table: Table, warning: bool = True) -> Items:
    """A new item takes the attributes of its last row. A known one keeps its own."""
    column = reader.labels(table, reader.schema.item)
    if column.texts is None and column.cells.members is not None:
        raise ValueError(f"column {reader.name(reader.schema.item)!r}: each cell must hold one label here, not several")
    described = any(name in table.columns for name in snapshot.items.columns)
    codes = column.find(warning and not described)
    if not len(codes) or (codes.min() >= 0 and codes.max() < snapshot.n_items):
        return Items(codes, snapshot)
    rows = np.flatnonzero((codes < 0) | (codes >= snapshot.n_items))
    new, codes = column.cells.take(rows), codes.copy()
    codes[rows], last = snapshot.n_items + new.codes, np.empty(len(new.texts), np.intp)
    last[new.codes] = rows
    attributes = table.select([name for name in snapshot.items.columns if name in table.columns])
    return Items(codes, snapshot.with_new_items(attributes.take(last)), new.texts, column.present())


class ItemLabels:
    """Items' codes back as labels. Those of the learned items are converted once."""

    def __init__(self, vocabulary: Vocabulary, items: Items) -> None:
        self._vocabulary, self._items = vocabulary, items
        self._n_known = items.snapshot.n_items - (0 if items.new is None else len(items.new))

    def take(self, codes: Array, library: str) -> object:
        kept, n_learned = self._items.snapshot.kept, len(self._items.snapshot.engine.tables.counts)
        if codes.max(initial=0) < n_learned:
            if "labels" not in kept:
                kept["labels"] = Labels(restore_type(self._vocabulary.texts()[:n_learned], self._vocabulary.kind))
            return kept["labels"].take(codes, library)
        distinct, places = np.unique(codes, return_inverse=True)
        return Labels(restore_type(self.texts().take(to_arrow(distinct)), self._vocabulary.kind)).take(places, library)

    def texts(self) -> ArrowArray:
        known = self._vocabulary.texts()[: self._n_known]
        return known if self._items.new is None else pa.concat_arrays([known, self._items.new])

    def find(self, texts: ArrowArray) -> Array:
        codes = self._vocabulary.find(texts)
        codes[codes >= self._n_known] = -1
        if self._items.new is None:
            return codes
        new = Numbering(TEXT)
        new.number([self._items.new])
        places = new.number([texts], adding=False)
        return np.where(places >= 0, self._n_known + places, codes).astype(np.int32)

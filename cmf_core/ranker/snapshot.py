"""One version of a ranker. Readers take the current one and never wait; a writer puts a new one in its place."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.growing import extended
from cmf_core.arrays.types import Array, Name, SparseArray
from cmf_core.flattenings.histories import Events
from cmf_core.flattenings.neighbours import to_halves
from cmf_core.flattenings.side_table import SideTable
from cmf_core.flattenings.sparse import Sparse, sparse_times_dense
from cmf_core.learning.term_weights import unit_rows
from cmf_core.ranker.clock import Clock
from cmf_core.ranker.corpus import user_traits
from cmf_core.ranker.requests import Catalogue, Engine
from cmf_core.tables.table import Table, list_names


@dataclass(frozen=True)
class Snapshot:
    engine: Engine
    clock: Clock  # whose readings are all the times in the engine
    items: SideTable
    users: SideTable
    offered: Array  # bool, by item: whether it has had events
    traits: Sparse | None  # the users' attributes, as they were when the tables were counted
    kept: dict[Any, Any] = field(default_factory=dict)  # what readers have worked out that holds until the next count
    n_unlearned: int = 0  # recent events whose items had none when the tables were counted
    outdated: bool = False  # some of the tables' items have other attributes now

    @classmethod
    def of(cls, engine: Engine, clock: Clock, items: SideTable, users: SideTable) -> Snapshot:
        """For tables that were counted from the first batch of each side table."""
        tables, traits = engine.tables, None
        if tables.user_descriptions:
            traits = Sparse.of(user_traits(users.batches[0][1], tables.user_descriptions))
        return cls(engine, clock, items, users, tables.counts[:, 0] > 0, traits)

    @property
    def n_items(self) -> int:
        return self.engine.catalogue.n_items

    @property
    def side_columns(self) -> list[Name]:
        return [name for side in (self.items, self.users) for name in (*side.columns, *side.unread)]

    @property
    def n_offered(self) -> int:
        return int(np.count_nonzero(self.offered))

    def terms_of(self, attribute: str) -> SparseArray:
        """Every item's raw terms."""
        side, terms = self.kept.get(("terms", attribute), (None, None))
        if side is not self.items or terms.shape[0] != self.n_items:
            terms = self.items.terms(attribute, np.arange(self.n_items))
            self.kept["terms", attribute] = self.items, terms
        return terms

    def labels_of(self, column: Name) -> SparseArray:
        """(items, labels) for a column that describes them."""
        names = {own.mode.column: name for name, own in self.items.attributes.items() if own.mode.part == "label"}
        if column not in names:
            raise ValueError(
                f"max_per names {column!r}, but the attributes that hold labels are "
                f"{list_names(list(names)) or 'none'}; "
                f"fit with it in items, and with roles={{{column!r}: 'label'}}"
            )
        return self.terms_of(names[column])

    def updated(self, events: Events, items: SideTable, users: SideTable, n_items: int) -> Snapshot:
        engine, offered, tables = self.engine, self.offered, self.engine.tables
        n_learned = len(tables.counts)
        redescribed = items is not self.items and items.batches and items.batches[-1][0].max() >= n_learned
        if redescribed or n_items > self.n_items:
            engine = _with_items(engine._replace(catalogue=Catalogue(n_learned, [])), items, n_items)
        if n_items > len(offered) or not offered[events.items].all():
            offered = extended(offered, n_items, False)
            offered[events.items] = True
        if events.size:
            engine = engine.with_events(events)
        unlearned = (events.items >= n_learned) | (tables.counts[np.minimum(events.items, n_learned - 1), 0] == 0)
        return Snapshot(
            engine,
            self.clock,
            items,
            users,
            offered,
            self.traits,
            self.kept,
            self.n_unlearned + int(unlearned.sum()),
            self.outdated,
        )

    def differs_from(self, items: SideTable, codes: Array) -> bool:
        """Whether a side table changes what the tables have learned of some items."""
        codes = codes[codes < len(self.engine.tables.counts)]
        names = self.engine.tables.item_descriptions if len(codes) else ()
        return any((self.items.terms(name, codes) != items.terms(name, codes)).nnz for name in names)

    def with_new_items(self, attributes: Table) -> Snapshot:
        """For one call: items that the model has never met, with their attributes."""
        n_items, items = self.n_items + attributes.n_rows, self.items.detached(attributes.names)
        items = items.added(np.arange(self.n_items, n_items, dtype=np.int32), items.read(attributes, adding=True))
        engine = _with_items(
            self.engine._replace(catalogue=Catalogue(len(self.engine.tables.counts), [])), items, n_items
        )
        return replace(self, engine=engine, items=items, offered=extended(self.offered, n_items, False))

    def traits_of(self, users: Array, given: dict[str, SparseArray]) -> Sparse | None:
        """Some users' attributes, with those that a request gives in the place of the stored ones."""
        descriptions = self.engine.tables.user_descriptions
        if self.traits is None:
            return None
        if not given and not np.isin(users, self._redescribed_users).any():
            return self.traits.take(np.where(users < len(self.traits.starts) - 1, users, np.int32(-1)))
        rows = np.arange(len(users), dtype=np.int32)
        stored = {name: self.users.terms(name, users) for name in descriptions}
        both = replace(self.users, batches=()).added(rows, stored).added(rows, given)
        return Sparse.of(user_traits({name: both.terms(name, rows) for name in descriptions}, descriptions))

    @cached_property
    def _redescribed_users(self) -> Array:
        return np.concatenate([np.empty(0, np.int32), *(codes for codes, _ in self.users.batches[1:])])


def _with_items(engine: Engine, items: SideTable, n_items: int) -> Engine:
    """With the terms and the cold-start vectors of the items that came after the tables were counted."""
    tables = engine.tables
    codes, extras = np.arange(len(tables.counts), n_items), []
    terms = {name: own.weights.apply(items.terms(name, codes)) for name, own in tables.item_descriptions.items()}
    for source in tables.sources if terms else ():
        rows: Sparse | Array | None = None
        if source.attribute is not None:
            rows = Sparse.of(terms[source.attribute])
        elif source.cold_start is not None:
            together = sp.hstack(list(terms.values()), format="csr")
            rows = to_halves(unit_rows(sparse_times_dense(together, source.cold_start, 1)))
        extras.append(rows)
    return engine._replace(catalogue=Catalogue(n_items, extras))

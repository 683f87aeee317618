"""A bounded summary of a whole log, from which the ranker settles its roles, bins, attributes and user column."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cmf_core._types import Array, Name
from cmf_core.base.coding import set_hashes
from cmf_core.dask.tasks import Partition
from cmf_core.ranker.fitted import FittedRanker
from cmf_core.ranker.layout import information
from cmf_core.ranker.model import CMFRanker
from cmf_core.tables.cells import Cells, read_cells
from cmf_core.tables.roles import assign_roles
from cmf_core.tables.table import as_table, naming
from cmf_core.tables.vocabulary import Vocabulary

SAMPLED_EVENTS = 50_000
SAMPLED_LABELS = 8192


class LabelSample(NamedTuple):
    """A column's cells of lowest hash, each with its count in the whole log.

    A sample of events cannot stand in for it: among millions of users, it would meet hardly any twice.
    """

    hashes: Array
    counts: Array

    @classmethod
    def of(cls, cells: Cells) -> "LabelSample":
        vocabulary = Vocabulary()
        ids = vocabulary.add(cells)
        hashes = vocabulary.hashes()[ids]
        if cells.members is not None:
            hashes = set_hashes(cells.members.indptr, hashes[cells.members.indices])
        return cls.lowest(hashes, np.bincount(cells.codes, minlength=len(hashes)))

    @classmethod
    def lowest(cls, hashes: Array, counts: Array) -> "LabelSample":
        distinct, places = np.unique(hashes[counts > 0], return_inverse=True)
        return cls(distinct[:SAMPLED_LABELS], np.bincount(places, counts[counts > 0])[:SAMPLED_LABELS])

    def joined(self, other: "LabelSample") -> "LabelSample":
        return self.lowest(*map(np.concatenate, zip(self, other, strict=True)))


class Survey(NamedTuple):
    events: Partition  # those of lowest priority, in the log's order
    priorities: Array
    roles: dict[Name, str]
    labels: dict[Name, LabelSample]  # of the columns that might be the user
    n_events: int

    @classmethod
    def of(cls, model: CMFRanker, events: Partition, number: int) -> "Survey":
        table = as_table(events)
        roles, labels = assign_roles(table, model.roles), {}
        for name, role in roles.items():
            if model.user is None and role == "label" and name != model.mode:
                column = table.column(name)
                with naming(name):
                    labels[name] = LabelSample.of(read_cells(column))
        priorities = np.random.default_rng([model.random_state or 0, number]).random(len(events))
        return cls(events, priorities, roles, labels, len(events))._thinned()

    def joined(self, other: "Survey") -> "Survey":
        # One fraction anywhere makes a column a number.
        roles = {name: other.roles[name] if role == "label" else role for name, role in self.roles.items()}
        return Survey(
            pd.concat([self.events, other.events], ignore_index=True),
            np.concatenate([self.priorities, other.priorities]),
            roles,
            {name: ours.joined(other.labels[name]) for name, ours in self.labels.items() if name in other.labels},
            self.n_events + other.n_events,
        )._thinned()

    def _thinned(self) -> "Survey":
        if len(self.priorities) <= SAMPLED_EVENTS:
            return self
        rows = np.sort(np.argpartition(self.priorities, SAMPLED_EVENTS)[:SAMPLED_EVENTS])
        return self._replace(events=self.events.take(rows), priorities=self.priorities[rows])

    def template(self, model: CMFRanker) -> FittedRanker:
        """A ranker with no events, for every partition to start from."""
        planner = CMFRanker(**{**model.get_params(), "roles": self.roles})
        plan = planner._start(self.events, None)
        attributes = [plan.encoder.names[mode] for mode in plan.layout.attributes]
        if users := [name for name in self.labels if name not in attributes]:
            planner.user = max(users, key=lambda name: information(self.labels[name].counts, self.n_events))
            plan = planner._start(self.events, None)
        return plan.blank()

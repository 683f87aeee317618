"""The events of a young model, from which it learns again as they grow, so that its first batch settles nothing."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cmf_core.arrays.documents import read_array, read_value
from cmf_core.arrays.types import Array, Document, Name
from cmf_core.estimators.targets import Target
from cmf_core.flattenings.coding import Codings
from cmf_core.tables.arrays import to_arrow
from cmf_core.tables.cells import Cells
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.modes import Mode, fine_edges
from cmf_core.tables.roles import describing_roles
from cmf_core.tables.source import Source
from cmf_core.tables.table import Table
from cmf_core.tables.vocabulary import Vocabulary

# Events are kept until a model has learned from this many: by `fit`, and in a stream. A stream that still lacks a
# class, or all of a column's values, keeps them longer.
FIT_EVENTS, STREAM_EVENTS, LACKING_EVENTS = 5000, 200_000, 2_000_000
GROWTH = 1.25  # all the learning then costs five times the last
MOST_BATCHES = 64  # past which they are joined


class Batch(NamedTuple):
    codes: Array  # (modes, events)
    values: dict[int, Array]  # by mode, as `Cells` has them
    y: Array
    weights: Array

    @classmethod
    def of(cls, codes: Array, columns: Sequence[Cells], y: Array, weights: Array | None) -> Batch:
        values = {i: cells.values.copy() for i, cells in enumerate(columns) if cells.values is not None}
        return cls(codes.copy(), values, y.astype(float), np.ones(len(y)) if weights is None else weights.copy())


class ReplayBuffer(NamedTuple):
    batches: tuple[Batch, ...]
    n_learned: int

    def added(self, batch: Batch) -> ReplayBuffer:
        return self._replace(batches=(*(self.batches if len(self.batches) < MOST_BATCHES else [self.joined()]), batch))

    def joined(self) -> Batch:
        codes, values, y, weights = zip(*self.batches, strict=True)
        by_mode = {mode: np.concatenate([own[mode] for own in values]) for mode in values[0]}
        return Batch(np.hstack(codes), by_mode, np.concatenate(y), np.concatenate(weights))

    def to_document(self) -> Document:
        return {**self.joined()._asdict(), "n_learned": self.n_learned}

    @classmethod
    def from_document(
        cls, document: Document, modes: Sequence[Mode], sizes: Sequence[int], target: Target
    ) -> ReplayBuffer:
        codes = read_array(document, "codes", np.int32, [len(sizes), None], (0, np.inf))
        n_events = codes.shape[1]
        y = read_array(document, "y", float, [n_events], None if target.classes is None else (0, len(target.classes)))
        weights = read_array(document, "weights", float, [n_events], (5e-324, np.inf))
        if not n_events or (codes.max(axis=1) >= sizes).any():
            raise ValueError("the kept events do not fit the labels")
        stored = document["values"]
        values = {
            i: read_array(stored, i, float, [n_events], finite=False) for i, mode in enumerate(modes) if mode.is_binned
        }
        values |= {
            i: read_array(stored, i, np.float32, [n_events, mode.width]) for i, mode in enumerate(modes) if mode.width
        }
        return cls((Batch(codes, values, y, weights),), read_value(document, "n_learned", int))


def is_young(encoder: Encoder, target: Target, y: Array, streaming: bool) -> bool:
    if not streaming or len(y) < STREAM_EVENTS:
        return streaming or len(y) < FIT_EVENTS
    lacks_class = target.classes is not None and len(np.unique(y)) < len(target.classes)
    return len(y) < LACKING_EVENTS and (lacks_class or any(own.kind == "null" for own in encoder.vocabularies))


def read_again(
    batch: Batch, encoder: Encoder, codings: Codings, options: Mapping[Name, Collection[str]], untyped: bool
) -> tuple[Encoder, list[Cells]]:
    """With bins that suit all the events, and for some columns of labels, another of the roles in `options`."""
    roles, modes = dict(encoder.roles), []
    columns: list[Cells] = []
    for i, mode in enumerate(encoder.modes):
        cells = codings[i].as_cells()._replace(codes=batch.codes[i], values=batch.values.get(i))
        if mode.edges is not None:
            mode = mode._replace(edges=fine_edges(batch.values[i]))
            cells = mode.binned(batch.values[i])
        elif mode.column in options and cells.members is None:
            labels = encoder.vocabularies[i].labels().take(to_arrow(batch.codes[i]))
            table = Table({mode.column: labels}, len(labels), source=Source(untyped))
            if (alone := _planned_alone(table, options[mode.column], batch.y)) is not None:
                roles |= alone.roles
                modes += alone.modes
                columns += alone.read(table, 1).values()
                continue
        modes.append(mode)
        columns.append(cells)
    return replace(encoder, roles=roles, modes=modes, vocabularies=[Vocabulary() for _ in modes]), columns


def _planned_alone(table: Table, options: Collection[str], y: Array) -> Encoder | None:
    """For one column, unless it stays labels."""
    (name,) = table.names
    if [*options] == ["text"] and describing_roles(table, {}).get(name) != "text":
        return None
    alone = Encoder.plan(table, None, y)
    return None if alone.roles[name] == "label" else alone

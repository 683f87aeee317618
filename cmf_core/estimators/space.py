"""What the scores of all classes share, because it never sees the outcome: codes, flattenings and coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmf_core.arrays.growing import extended
from cmf_core.arrays.types import Array, SparseArray
from cmf_core.estimators.coordinates import Coordinates
from cmf_core.estimators.flattenings import Flattening
from cmf_core.estimators.quantities import Quantity
from cmf_core.estimators.terms import cell_sums, row_sums
from cmf_core.flattenings.sparse import take_rows
from cmf_core.learning.term_weights import TermWeights


class Points(NamedTuple):
    """The coordinates of events whose label is unknown in one mode."""

    rows: Array  # by event: into `table`, or -1
    table: Array


class Events(NamedTuple):
    """Events as a fitted model sees them."""

    codes: Array  # (modes, events) of int32, and -1 where a cell is unknown
    unknown: Sequence[int] = ()  # the modes that may have a -1
    described: dict[int, Points] = {}  # for unknown cells whose coordinates follow from their labels  # noqa: RUF012
    numbers: dict[int, Array] = {}  # by mode, for every quantity  # noqa: RUF012
    terms: dict[int, SparseArray] = {}  # by mode, where some cells are new: their weighed terms  # noqa: RUF012

    @property
    def size(self) -> int:
        return int(self.codes.shape[1])

    def take(self, rows: Array | slice) -> Events:
        codes = np.ascontiguousarray(self.codes[:, rows]) if isinstance(rows, slice) else self.codes.take(rows, axis=1)
        described = {i: Points(at[rows], table) for i, (at, table) in self.described.items()}
        numbers, terms = ({i: own[rows] for i, own in by_mode.items()} for by_mode in (self.numbers, self.terms))
        return Events(codes, self.unknown, described, numbers, terms)


class Space(NamedTuple):
    counts: list[Array]  # by mode: each code's total weight
    coordinates: dict[int, Coordinates]
    flattenings: list[Flattening]
    quantities: dict[int, Quantity] = {}  # noqa: RUF012
    term_weights: dict[int, TermWeights] = {}  # of words, many tags and embeddings  # noqa: RUF012

    @property
    def sizes(self) -> list[int]:
        return [len(counts) for counts in self.counts]

    def new_points(self, events: Events) -> dict[int, Points]:
        """By mode. An unknown cell stands where its own labels put it, or else where its event's other labels do."""
        found = dict(events.described)
        for mode in events.unknown:
            if mode in self.coordinates and mode in self.quantities and self.quantities[mode].ordinal:
                nearest = self.quantities[mode].nearest(events.numbers[mode])
                found[mode] = Points(
                    np.where(events.codes[mode] < 0, nearest, np.int32(-1)), self.coordinates[mode].table
                )
            elif mode in self.coordinates and self.coordinates[mode].cold_start:
                new, rows = np.flatnonzero(events.codes[mode] < 0), np.full(events.size, -1, np.int32)
                if len(new):
                    rows[new] = np.arange(len(new))
                    found[mode] = Points(rows, self.coordinates[mode].cold_start_points(events.codes.take(new, axis=1)))
        return found

    def points(self, events: Events) -> dict[int, Array]:
        """Every event's coordinates, by mode."""
        points = {mode: take_rows(own.table, events.codes[mode]) for mode, own in self.coordinates.items()}
        for mode, (rows, table) in self.new_points(events).items():
            points[mode] += take_rows(table, rows)
        return points

    def grown(self, events: Events, codes: Array, sizes: list[int], weights: Array) -> Space:
        """With room for new codes, which keep the mean of their events' coordinates. `events` has them as unknown."""
        added = [cell_sums(column, size, weights) for column, size in zip(codes, sizes, strict=True)]
        counts = [extended(old, len(new)) + new for old, new in zip(self.counts, added, strict=True)]
        coordinates, new_points = dict(self.coordinates), self.new_points(events)
        for mode in (i for i, own in self.coordinates.items() if i in events.unknown or len(own.table) < sizes[i]):
            table = extended(coordinates[mode].table, sizes[mode])
            if mode in new_points:
                rows, points = new_points[mode]
                new = np.flatnonzero(rows >= 0)
                owners = codes[mode][new]
                shares = (weights[new] / counts[mode][owners]).astype(np.float32)
                table += row_sums(owners, rows[new], len(table), points, shares)
            coordinates[mode] = coordinates[mode]._replace(table=table)
        quantities = {i: own.grown(events.numbers[i], codes[i], sizes[i]) for i, own in self.quantities.items()}
        return self._replace(counts=counts, coordinates=coordinates, quantities=quantities)

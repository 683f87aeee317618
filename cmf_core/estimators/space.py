"""What the scores of all classes share, because it never sees the outcome: codes, flattenings and coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmf_core._growing import extended
from cmf_core._threads import map_in_threads
from cmf_core._types import Array, SparseArray
from cmf_core.base.coding import Coding
from cmf_core.base.sparse import take_rows
from cmf_core.estimators import coordinates as coords
from cmf_core.estimators.coordinates import Coordinates
from cmf_core.estimators.flattenings import Flattening, Placed, place, place_pairs, whole_context
from cmf_core.estimators.terms import cell_sums
from cmf_core.tables.arrays import to_floats
from cmf_core.tables.roles import Mode

CYCLES = {"hour": 24, "weekday": 7}


class Points(NamedTuple):
    """Events' coordinates in one mode."""

    rows: Array  # into `table` for a known label, and -1 otherwise
    table: Array
    new_rows: Array | None = None  # into `new_table` for any other label, and -1 otherwise
    new_table: Array | None = None

    def dense(self) -> Array:
        points = take_rows(self.table, self.rows)
        if self.new_rows is not None and self.new_table is not None:
            points += take_rows(self.new_table, self.new_rows)
        return points


class Events(NamedTuple):
    """Events as a fitted model sees them."""

    codes: list[Array]  # int32, and -1 where a cell is unknown
    # For modes whose coordinates follow from their labels: each event's row in a table for this batch's cells.
    described: dict[int, tuple[Array, Array]] = {}  # noqa: RUF012

    def take(self, rows: Array | slice) -> "Events":
        return Events(
            [codes[rows] for codes in self.codes], {i: (at[rows], table) for i, (at, table) in self.described.items()}
        )


class Space(NamedTuple):
    counts: list[Array]  # by mode: each code's total weight
    coordinates: dict[int, Coordinates]
    flattenings: list[Flattening]

    @property
    def sizes(self) -> list[int]:
        return [len(counts) for counts in self.counts]

    def known(self, mode: int, codes: Array) -> Array:
        """The codes, with -1 for one that has had no events."""
        counts = self.counts[mode]
        return np.where((codes < len(counts)) & (counts.take(codes, mode="clip") > 0), codes, np.int32(-1))

    def points(self, mode: int, events: Events) -> Points:
        codes, coordinates = events.codes[mode], self.coordinates[mode]
        new = np.flatnonzero(codes < 0)
        if len(new) == 0 or not (coordinates.guesses or mode in events.described):
            return Points(codes, coordinates.table)
        new_rows = np.full(len(codes), -1, np.int32)
        if coordinates.guesses:
            new_rows[new], table = np.arange(len(new)), coordinates.guess(events.codes, new)
        else:
            rows, table = events.described[mode]
            new_rows[new] = rows[new]
        return Points(codes, coordinates.table, new_rows, table)

    def grown(self, events: Events, codes: list[Array], sizes: list[int], weights: Array) -> "Space":
        """With room for new codes, which keep the mean of their events' coordinates. `events` has them as unknown."""
        added = [cell_sums(column, size, weights) for column, size in zip(codes, sizes, strict=True)]
        counts = [extended(old, len(new)) + new for old, new in zip(self.counts, added, strict=True)]
        coordinates = {}
        for mode, old in self.coordinates.items():
            table, new = extended(old.table, sizes[mode]), np.flatnonzero(events.codes[mode] < 0)
            shares = (weights[new] / counts[mode][codes[mode][new]]).astype(np.float32)
            np.add.at(table, codes[mode][new], self.points(mode, events.take(new)).dense() * shares[:, None])
            coordinates[mode] = old._replace(table=table)
        return Space(counts, coordinates, self.flattenings)


def build_space(
    modes: Sequence[Mode],
    codings: Sequence[Coding],
    codes: list[Array],
    weights: Array,
    rank: int,
    seed: int,
    n_threads: int,
) -> tuple[Space, list[Placed], list[Array]]:
    """The space of these training events, the events in each of its flattenings, and each cell's weight."""
    sizes = [len(coding) for coding in codings]
    counts = [cell_sums(column, size, weights).astype(float) for column, size in zip(codes, sizes, strict=True)]
    members: list[SparseArray | None] = [coding.members() if coding.has_sets else None for coding in codings]
    placed = place_pairs(codes, counts, n_threads)
    masses = map_in_threads(lambda pair: cell_sums(pair.cells, pair.size, weights), placed, n_threads)
    pairs = list(zip(placed, masses, strict=True))

    def coordinates_of(i: int) -> Coordinates | None:
        rng, mode = np.random.default_rng([seed, i]), modes[i]
        if mode.part != "label":
            n_bins = CYCLES[mode.part] if mode.edges is None else len(mode.edges) + 1
            bins = to_floats(codings[i].vocabulary.texts())
            return coords.of_bins(bins, n_bins, mode.edges is None, counts[i]) if sizes[i] > 2 else None
        if members[i] is not None:
            return coords.of_sets(members[i], counts[i], rank, rng)
        meetings = coords.meetings_of(i, pairs, members) if sizes[i] > coords.MANY_LABELS else []
        return coords.from_covariance(i, meetings, codes, weights, counts, rank, rng) if meetings else None

    largest_first = sorted(range(len(modes)) if rank else [], key=lambda i: -sizes[i])
    found = dict(zip(largest_first, map_in_threads(coordinates_of, largest_first, n_threads), strict=True))
    coordinates = {i: table for i, table in sorted(found.items()) if table is not None}

    # Where one mode determines the other, their pair adds nothing to the finer of the two.
    pairs = [(pair, mass) for pair, mass in pairs if pair.size > max(sizes[i] for i in pair.flattening.modes)]
    context = whole_context([pair for pair, _ in pairs], counts)
    singles = [(place((i,), codes, sizes), count.astype(np.float32)) for i, count in enumerate(counts)]
    if context is not None:
        joint = place(context, codes, sizes)
        pairs.append((joint, cell_sums(joint.cells, joint.size, weights)))
    placed, masses = [entry[0] for entry in singles + pairs], [entry[1] for entry in singles + pairs]
    return Space(counts, coordinates, [entry.flattening for entry in placed]), placed, masses

"""From the training events to a space: the flattenings to keep, and each mode's coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmf_core._threads import map_in_threads
from cmf_core._types import Array, SparseArray
from cmf_core.base.coding import Codings
from cmf_core.base.order import Order
from cmf_core.estimators import coordinates as coords
from cmf_core.estimators.coordinates import Coordinates
from cmf_core.estimators.flattenings import Placed, chosen_pairs, place, whole_context
from cmf_core.estimators.space import Space
from cmf_core.estimators.terms import Solver, cell_sums
from cmf_core.tables.arrays import to_floats
from cmf_core.tables.modes import Mode


class Log(NamedTuple):
    """The training events, sorted by the mode with most codes, whose flattenings are the largest."""

    codes: Array
    weights: Array  # float32, of mean one
    counts: list[Array]  # by mode: each code's total weight
    order: Order

    @classmethod
    def of(cls, codes: Array, weights: Array, counts: list[Array]) -> "Log":
        """`codes` is sorted in place."""
        widest = int(np.argmax([len(count) for count in counts]))
        order = Order.by(codes[widest], len(counts[widest]))
        for column in codes:
            column[...] = order.arranged(column)
        return cls(codes, order.arranged(weights), counts, order)


class Placement(NamedTuple):
    """A log in its space."""

    log: Log
    space: Space
    placed: list[Placed]  # by flattening, as is the next
    cell_weights: list[Array]

    def solver(self) -> Solver:
        return Solver(self.placed, {mode: own.table for mode, own in self.space.coordinates.items()}, self.space.sizes)


def place_log(log: Log, modes: Sequence[Mode], codings: Codings, rank: int, seed: int, n_threads: int) -> Placement:
    counts, sizes = log.counts, codings.sizes

    def weighed(kept: tuple[int, ...]) -> tuple[Placed, Array]:
        entry = place(kept, log.codes, sizes)
        return entry, cell_sums(entry.cells, entry.size, log.weights)

    pairs = map_in_threads(weighed, chosen_pairs(counts), n_threads)
    members: list[SparseArray | None] = [coding.members() if coding.has_sets else None for coding in codings]

    def coordinates_of(i: int) -> Coordinates | None:
        mode = modes[i]
        if mode.part not in ("label", "words"):
            bins = to_floats(codings[i].vocabulary.texts())
            return coords.of_bins(bins, mode.n_bins, mode.edges is None, counts[i]) if sizes[i] > 2 else None
        if members[i] is not None:
            return coords.of_sets(members[i], counts[i], rank, np.random.default_rng([seed, i]))
        if sizes[i] <= coords.MANY_LABELS or not (meetings := coords.meetings_of(i, pairs, members)):
            return None
        rng = np.random.default_rng([seed, i])
        table = coords.from_covariance(meetings, counts, i, rank, rng)
        rows = log.order.draw(coords.GUESS_EVENTS, rng)
        return coords.with_guesses(table, meetings, counts, i, log.codes.take(rows, axis=1), log.weights[rows])

    largest_first = sorted(range(len(modes)) if rank else [], key=lambda i: -sizes[i])
    found = dict(zip(largest_first, map_in_threads(coordinates_of, largest_first, n_threads), strict=True))
    coordinates = {i: table for i, table in sorted(found.items()) if table is not None}

    # Where one mode determines the other, their pair adds nothing to the finer of the two.
    pairs = [(pair, mass) for pair, mass in pairs if pair.size > max(sizes[i] for i in pair.flattening.modes)]
    entries = [(place((i,), log.codes, sizes), count.astype(np.float32)) for i, count in enumerate(counts)] + pairs
    if (context := whole_context([pair for pair, _ in pairs], counts)) is not None:
        entries.append(weighed(context))
    placed = [entry for entry, _ in entries]
    space = Space(counts, coordinates, [entry.flattening for entry in placed])
    return Placement(log, space, placed, [mass for _, mass in entries])

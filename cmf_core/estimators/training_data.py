"""From the training events to a space: the flattenings to keep, and each mode's coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmf_core.arrays.types import Array, SparseArray
from cmf_core.estimators import coordinates as coords
from cmf_core.estimators import hierarchy
from cmf_core.estimators.coordinates import Coordinates
from cmf_core.estimators.descriptions import Described
from cmf_core.estimators.flattenings import CellIndex, place, whole_context
from cmf_core.estimators.quantities import COARSE_BINS, Quantity, coarse_bins
from cmf_core.estimators.space import Space
from cmf_core.estimators.terms import Solver, cell_sums
from cmf_core.flattenings.coding import Codings
from cmf_core.flattenings.order import Order
from cmf_core.runtime.threads import map_in_threads
from cmf_core.tables.arrays import to_floats
from cmf_core.tables.dependence import impurity
from cmf_core.tables.modes import Mode

# A mode of many labels seldom repeats a cell, so its pairs show no evidence until it is filtered. These limits keep
# the work on such modes the same however wide the table is.
MOST_FILTERED, MOST_PARTNERS, MOST_SPARSE_PAIRS = 16, 16, 24
MOST_DISTINCT = 0.7  # labels to an event, past which a label's covariance is little but its own row
# From this many events, threads share each pass. Below, passes are too short, and threads take whole folds instead.
LONG_LOG = 500_000
MOST_CONTRASTS = 3  # of many classes, that are screened


class Threads(NamedTuple):
    by_task: int  # such as a fold or a flattening
    by_event: int

    @classmethod
    def of(cls, n_threads: int, n_events: int) -> Threads:
        return cls(1, n_threads) if n_events >= LONG_LOG else cls(n_threads, 1)


class Log(NamedTuple):
    """The training events, sorted by the mode with most codes, whose flattenings are the largest."""

    codes: Array
    numbers: dict[int, Array]  # by mode, for those that are quantities
    weights: Array  # float32, of mean one
    counts: list[Array]  # by mode: each code's total weight
    order: Order

    @classmethod
    def of(cls, codes: Array, numbers: dict[int, Array], weights: Array, counts: list[Array], n_threads: int) -> Log:
        """`codes` and `numbers` are sorted in place."""
        widest = int(np.argmax([len(count) for count in counts]))
        order = Order.by(codes[widest], len(counts[widest]))
        for column in (*codes, *numbers.values()):
            column[...] = order.arranged(column, n_threads)
        return cls(codes, numbers, order.arranged(weights, n_threads), counts, order)


class TrainingData(NamedTuple):
    """A log in its space."""

    log: Log
    space: Space
    cell_index: list[CellIndex]  # by flattening, as is the next; the first are the lone modes, in their order
    cell_weights: list[Array]
    n_with_terms: int  # of the flattenings; any other is only counted
    described: dict[int, Described]
    threads: Threads

    def solver(self) -> Solver:
        tables = {mode: own.table for mode, own in self.space.coordinates.items()}
        return Solver(self.cell_index, tables, self.space.sizes, self.threads.by_event)


def index_log(
    log: Log,
    outcomes: Sequence[Array],
    modes: Sequence[Mode],
    codings: Codings,
    quantities: dict[int, Quantity],
    described: dict[int, Described],
    rank: int,
    seed: int,
    n_threads: int,
) -> TrainingData:
    counts, sizes, threads = log.counts, codings.sizes, Threads.of(n_threads, len(log.weights))
    members: list[SparseArray | None] = [coding.members() if coding.has_sets else None for coding in codings]
    positions = {i: own.by_code for i, own in quantities.items() if own.by_code is not None and own.ordinal}
    positions |= {i: to_floats(codings[i].vocabulary.texts()) for i, mode in enumerate(modes) if mode.is_binned}
    variety = np.array([impurity(count) for count in counts])
    by_variety = [i for i in np.argsort(-variety, kind="stable").tolist() if sizes[i] > 1]
    most_labels = MOST_DISTINCT * len(log.weights)
    filtered = [i for i in by_variety if i not in positions and coords.MANY_LABELS < sizes[i] <= most_labels][
        :MOST_FILTERED
    ]
    sparse = {(min(i, j), max(i, j)) for i in filtered for j in by_variety[: MOST_PARTNERS + 1] if i != j}
    chosen: set[tuple[int, ...]] = set(
        sorted(sorted(sparse), key=lambda pair: -variety[list(pair)].prod())[:MOST_SPARSE_PAIRS]
    )
    chosen |= _screened(log, outcomes, positions, seed, n_threads)

    def weighed(kept: tuple[int, ...]) -> tuple[CellIndex, Array]:
        entry = place(kept, log.codes, sizes, threads.by_event)
        return entry, cell_sums(entry.cells, entry.size, log.weights, threads.by_event)

    wanted = sorted(chosen | sparse, key=lambda kept: (len(kept), kept))
    joint = dict(zip(wanted, map_in_threads(weighed, wanted, threads.by_task), strict=True))
    pairs = [own for kept, own in joint.items() if len(kept) == 2]

    def coordinates_of(i: int) -> Coordinates | None:
        rng = np.random.default_rng([seed, i])
        if i in positions and modes[i].is_binned:
            return coords.of_bins(positions[i], modes[i].n_bins, modes[i].edges is None, counts[i])
        if i in positions:
            return coords.of_ordinals(positions[i], counts[i])
        if (own := members[i]) is not None:
            return coords.of_sets(own, counts[i], rank, rng)
        if not (cooccurrences := coords.cooccurrences_of(i, pairs, members)):
            return None
        table = coords.from_covariance(cooccurrences, counts, i, rank, rng, threads.by_event)
        rows = log.order.draw(coords.COLD_START_EVENTS, rng)
        return coords.with_cold_start(table, cooccurrences, counts, i, log.codes.take(rows, axis=1), log.weights[rows])

    spaced = {
        *filtered,
        *(i for i in positions if sizes[i] > 2),
        *(i for i, own in enumerate(members) if own is not None),
    }
    largest_first = sorted(spaced if rank else [], key=lambda i: (-sizes[i], i))
    found = dict(zip(largest_first, map_in_threads(coordinates_of, largest_first, threads.by_task), strict=True))
    coordinates = {i: table for i, table in sorted(found.items()) if table is not None}

    # Where one mode determines the others, their flattening adds nothing to it.
    entries = [own for kept, own in joint.items() if kept in chosen and own[0].size > max(sizes[i] for i in kept)]
    entries[:0] = [(place((i,), log.codes, sizes), count.astype(np.float32)) for i, count in enumerate(counts)]
    n_with_terms, context = len(entries), whole_context([entry for entry, _ in entries], counts)
    if context is not None and context not in chosen:
        entries.append(weighed(context))
    cell_index, weights = [entry for entry, _ in entries], {i: own.weights for i, own in described.items()}
    space = Space(counts, coordinates, [entry.flattening for entry in cell_index], quantities, weights)
    return TrainingData(log, space, cell_index, [mass for _, mass in entries], n_with_terms, described, threads)


def _screened(
    log: Log, outcomes: Sequence[Array], positions: dict[int, Array], seed: int, n_threads: int
) -> set[tuple[int, ...]]:
    rng = np.random.default_rng(seed)
    rows = log.order.draw(hierarchy.EVENTS, rng)
    codes, sizes = log.codes.take(rows, axis=1), [len(count) for count in log.counts]
    for mode, by_code in positions.items():
        if sizes[mode] > COARSE_BINS + 1:
            codes[mode], sizes[mode] = coarse_bins(by_code, log.counts[mode]).take(codes[mode]), COARSE_BINS + 1
    mixes = (
        np.eye(len(outcomes)) if len(outcomes) <= MOST_CONTRASTS else rng.normal(size=(MOST_CONTRASTS, len(outcomes)))
    )
    found: set[tuple[int, ...]] = set()
    for mix in mixes:
        contrast = np.sum([share * own.take(rows) for share, own in zip(mix, outcomes, strict=True)], axis=0)
        found.update(hierarchy.flattenings_by_evidence(codes, sizes, contrast, log.weights[rows], rng, n_threads))
    return found

"""A filtered mode's coordinates for each of its codes. They come from who met what, and never from the outcome."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from cmf_core import native
from cmf_core.arrays.types import Array, SparseArray
from cmf_core.estimators.flattenings import CellIndex
from cmf_core.estimators.terms import cell_sums
from cmf_core.flattenings.pairs import Pairs
from cmf_core.flattenings.sparse import by_entry, scaled, sparse_times_dense, starts_of, transposed, with_values
from cmf_core.learning.embedding import singular_vectors
from cmf_core.learning.ridge import fit_ridge

MANY_LABELS = 40  # a mode with more gets a covariance filter
AUTO_RANK = 32  # a sweep's time grows with it, and 32 floats are two cache lines
MOST_WIDTH = 128  # tags that get a coordinate each; more are reduced to their leading components
LABELS_PER_RANK = 8  # with fewer, coordinates would only tell the labels apart, as the cell term does
POWER_STEPS = 4  # of subspace iteration: the span of the vectors matters, and not each one
COUNT_SHARE = 0.4  # of the coordinate that is a label's log count, beside the eigenvectors' 1
WAVES = 4  # enough for a trend and a bump or two; the cell term takes what is finer
COLD_START_PRIOR = 2.0  # the ridge's pseudo-count, in labels
COLD_START_EVENTS, COLD_START_STEPS = 20_000, 4  # they bound its time on a long log
OVERSAMPLE = 8  # more vectors than are kept, which speeds the last ones' convergence


class Coordinates(NamedTuple):
    table: Array  # (codes, width), centred and of unit mean square length over the training events
    # A new cell's coordinates are `offset` plus its labels' rows of `by_label`, or the sum of its event's `cold_start`.
    by_label: Array | None = None
    offset: Array | None = None
    cold_start: dict[int, Array] = {}  # by other mode  # noqa: RUF012

    def of_members(self, members: SparseArray) -> Array:
        """For cells given as (cells, labels). A cell with no known label stands at the centre."""
        assert self.by_label is not None
        known = unit_rows(members[:, : len(self.by_label)])
        centred = sparse_times_dense(known, self.by_label, 1) + self.offset
        return np.asarray(centred * (np.diff(known.indptr) > 0)[:, None])

    def cold_start_points(self, codes: Array) -> Array:
        """For events whose label is unknown: the coordinates that their other labels suggest."""
        guessed = np.zeros((codes.shape[1], self.table.shape[1]), np.float32)
        for mode, table in self.cold_start.items():
            native.terms.add_known_rows(guessed, codes[mode], table)
        return guessed


def unit_rows(matrix: SparseArray) -> SparseArray:
    squares = np.bincount(by_entry(matrix, np.arange(matrix.shape[0])), matrix.data**2, matrix.shape[0])
    return with_values(matrix, matrix.data / by_entry(matrix, np.sqrt(squares + 1e-12)))


def _padded(table: Array) -> Array:
    """The kernels read rows in octets."""
    return np.pad(table.astype(np.float32), [(0, 0), (0, -table.shape[1] % 8)])


def _leading_vectors(
    matrix: SparseArray, back: SparseArray, rank: int, rng: np.random.Generator, n_threads: int = 1
) -> tuple[Array, Array]:
    start = rng.random((matrix.shape[1], rank + OVERSAMPLE + -rank % 8), np.float32) - np.float32(0.5)
    vectors, values = singular_vectors(matrix, back, start, POWER_STEPS, n_threads)
    return vectors[:, :rank], values[:rank]


def _centre_and_scale(table: Array, counts: Array) -> tuple[Array, float]:
    centre = counts @ table / counts.sum()
    return centre, float(1 / np.sqrt(counts @ ((table - centre) ** 2).sum(1) / counts.sum() + 1e-9))


def _standardised(table: Array, counts: Array) -> Array:
    centre, scale = _centre_and_scale(table, counts)
    return np.asarray((table - centre) * scale)


def from_labels(members: SparseArray, by_label: Array, counts: Array) -> Coordinates:
    by_label = _padded(by_label)
    table = sparse_times_dense(unit_rows(members), by_label, 1)
    centre, scale = _centre_and_scale(table, counts)
    offset = (-centre * scale).astype(np.float32)
    return Coordinates(table * np.float32(scale) + offset, by_label * np.float32(scale), offset)


def of_sets(members: SparseArray, counts: Array, rank: int, rng: np.random.Generator) -> Coordinates:
    """A set of labels stands at its members, or where they are many, at their leading components."""
    if members.shape[1] <= MOST_WIDTH:
        return from_labels(members, np.eye(members.shape[1]), counts)
    rows = unit_rows(members)
    return from_labels(members, _leading_vectors(rows, rows.T.tocsr(), rank, rng)[0], counts)


def of_bins(bins: Array, n_bins: int, cyclic: bool, counts: Array) -> Coordinates:
    """Slow waves along ordered bins, so that neighbours share what they learn. NaN is the missing bin."""
    orders = np.arange(1, WAVES + 1)
    if cyclic:
        angles = np.outer(2 * np.pi * bins / n_bins, orders)
        waves = np.hstack([np.cos(angles), np.sin(angles)]) / np.tile(orders, 2)
    else:
        waves = np.cos(np.outer(np.pi * (bins + 0.5) / n_bins, orders)) / orders
    return from_labels(sp.eye_array(len(bins), format="csr"), np.nan_to_num(waves), counts)


def of_ordinals(values: Array, counts: Array) -> Coordinates:
    """The same waves, along the ranks of labels that are numbers."""
    ranks = np.where(np.isnan(values), np.nan, values.argsort().argsort())
    return of_bins(ranks, int(np.count_nonzero(~np.isnan(values))), False, counts)


class Cooccurrence(NamedTuple):
    """A flattening of order two, seen from one of its modes."""

    other: int
    own_codes: Array
    other_codes: Array
    weights: Array  # by cell
    members: SparseArray | None  # of the other mode, where it has sets
    pairs: Pairs

    def matrix(self, size: int, n_others: int, n_threads: int) -> SparseArray:
        """The weights, with a row for each of this mode's codes."""
        if self.other_codes is self.pairs.seconds:
            return self.pairs.to_matrix(self.weights, n_others)
        return transposed(self.pairs.to_matrix(self.weights, size), n_threads)


def cooccurrences_of(
    mode: int, pairs: Sequence[tuple[CellIndex, Array]], members: Sequence[SparseArray | None]
) -> list[Cooccurrence]:
    found = [(pair.flattening.partner(mode), pair, weights) for pair, weights in pairs if mode in pair.flattening.modes]
    return [
        Cooccurrence(other, pair.labels[mode], pair.labels[other], weights, members[other], pair.flattening.pairs)
        for other, pair, weights in found
        if other is not None and pair.flattening.pairs is not None
    ]


def from_covariance(
    cooccurrences: list[Cooccurrence],
    counts: Sequence[Array],
    mode: int,
    rank: int,
    rng: np.random.Generator,
    n_threads: int,
) -> Array:
    """The leading eigenvectors of the mode's covariance over its flattenings, and its labels' log counts."""
    own = counts[mode]
    parts = [np.log1p(own)[:, None]]
    if (rank := min(rank, len(own) // LABELS_PER_RANK) - 1) > 0:
        unfolding = _unfolding(cooccurrences, counts, len(own), n_threads)
        parts.insert(
            0, np.multiply(*_leading_vectors(transposed(unfolding, n_threads), unfolding, rank, rng, n_threads))
        )
    parts = [_standardised(part, own) for part in parts]
    parts[-1] *= COUNT_SHARE
    return _padded(_standardised(np.hstack(parts), own))


def _unfolding(cooccurrences: list[Cooccurrence], counts: Sequence[Array], size: int, n_threads: int) -> SparseArray:
    """The square-rooted flattenings side by side, with columns damped by their mass and rows of unit length."""
    blocks = []
    for cooccurrence in cooccurrences:
        block = cooccurrence.matrix(size, len(counts[cooccurrence.other]), n_threads)
        block = block if cooccurrence.members is None else block @ unit_rows(cooccurrence.members)
        blocks.append(with_values(block, np.sqrt(block.data)))
    roots = blocks[0] if len(blocks) == 1 else sp.hstack(blocks, "csr")
    damping = 1 / (cell_sums(roots.indices.astype(np.int32, copy=False), roots.shape[1], roots.data, n_threads) + 1)
    lengths = np.sqrt(with_values(roots, np.square(roots.data)) @ damping + np.float32(1e-12))
    return scaled(roots, 1 / lengths, np.sqrt(damping), n_threads)


def with_cold_start(
    table: Array, cooccurrences: list[Cooccurrence], counts: Sequence[Array], mode: int, sample: Array, weights: Array
) -> Coordinates:
    """Cold start: regress a sample of events' coordinates on their other labels."""
    others = [cooccurrence.other for cooccurrence in cooccurrences]
    starts = starts_of(np.array([len(counts[other]) for other in others]))
    columns = (sample[others].T + starts[:-1]).astype(np.int32).ravel()
    layout = np.ones(len(columns), np.float32), columns, np.arange(len(weights) + 1, dtype=np.int32) * len(others)
    # The prior counts distinct labels of this mode, not events: one label's many events are one observation.
    clumping = np.concatenate(
        [
            np.bincount(own.other_codes, own.weights**2, len(counts[own.other])) / (counts[own.other] + 1e-9)
            for own in cooccurrences
        ]
    )
    precision = (
        (COLD_START_PRIOR * (clumping - 1) * (weights.sum() / counts[mode].sum()) + COLD_START_PRIOR)
        .clip(1e-3)
        .astype(np.float32)
    )
    terms = sp.csr_array(layout, (len(weights), starts[-1]))
    solved = fit_ridge(terms, table[sample[mode]], 1, precision[:, None], weights[:, None], COLD_START_STEPS)
    return Coordinates(table, cold_start=dict(zip(others, np.split(solved, starts[1:-1]), strict=True)))

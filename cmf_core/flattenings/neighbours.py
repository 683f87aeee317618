"""Item-kNN tables: sparse covariances of the item mode, cut to each item's largest."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cmf_core import native
from cmf_core.arrays.checks import contiguous
from cmf_core.arrays.types import Array, SparseArray
from cmf_core.flattenings.histories import Histories
from cmf_core.flattenings.order import Order
from cmf_core.flattenings.sparse import Sparse, starts_of
from cmf_core.runtime.memory import empty_aligned
from cmf_core.runtime.threads import checkpoint, thread_count

CHANNELS = 4
ALL_ROWS = slice(None)
ROUND_WORK = 3e8  # additions between looks at Ctrl-C


def to_halves(values: Array) -> Array:
    """bfloat16, as uint16."""
    halves = empty_aligned(values.shape, np.uint16)
    native.neighbours.to_halves(contiguous(values, np.float32).reshape(-1), halves.reshape(-1))
    return halves


def from_halves(halves: Array) -> Array:
    return (halves.astype(np.uint32) << 16).view(np.float32)


class Neighbours(NamedTuple):
    table: Sparse  # with CHANNELS halves to an entry, of which the first chose it
    peaks: Array  # (rows, CHANNELS): each row's largest values

    def channel(self, number: int) -> Sparse:
        return self.table._replace(values=from_halves(self.table.values[:, number]))


class _Rows(NamedTuple):
    """What a kernel fills, and how."""

    skip_diagonal: bool
    row_scales: Array
    column_scales: Array
    key_scales: Array
    lengths: Array
    columns: Array
    values: Array
    peaks: Array


class _Steps(NamedTuple):
    item_starts: Array
    occurrences: Array
    items: Array
    steps: Array
    weights: Array
    by_lag: Array
    most_events: int


def top_product(
    left: Sparse | SparseArray,
    right: Sparse | SparseArray,
    row_scales: Array,
    column_scales: Array,
    k: int,
    n_threads: int | None,
    skip_diagonal: bool = True,
    rows: slice = ALL_ROWS,
) -> Neighbours:
    """Each row's k largest entries of left @ right, which hold nothing negative.

    Both scales have a column for each channel, or one for all, which gives the product under several normalisations.
    Those outside `rows` are left empty.
    """
    left, right = Sparse.of(left), Sparse.of(right)
    usual = right.lengths.take(left.columns[:: len(left.columns) // 10_000 + 1])
    work = left.starts * (usual.mean() if len(usual) else 0)
    kernel = partial(native.neighbours.product, left, right)
    return _fill(kernel, work, row_scales, column_scales, k, skip_diagonal, n_threads, rows)


def top_entries(
    matrix: SparseArray, row_scales: Array, column_scales: Array, k: int, n_threads: int | None
) -> Neighbours:
    """Each row's k largest entries, after scaling."""
    identity = Sparse.picking(np.arange(matrix.shape[0], dtype=np.int32))
    return top_product(identity, matrix, row_scales, column_scales, k, n_threads, skip_diagonal=False)


def top_lagged(
    log: Histories,
    weights: Array,
    by_lag: Array,
    most_events: int,
    row_scales: Array,
    column_scales: Array,
    k: int,
    n_threads: int | None,
    rows: slice = ALL_ROWS,
) -> Neighbours:
    """Each item's k largest sums over the pairs of one user's events, by their `weights` and the steps between them.

    `by_lag` is (2 * reach + 1, CHANNELS), from the furthest step back to the furthest on. Events over
    `most_events` apart make no pair, which bounds what huge baskets cost.
    """
    events, n_items, reach = log.events, len(row_scales), len(by_lag) // 2
    item_starts = starts_of(np.bincount(events.items, minlength=n_items))
    occurrences = Order.by(events.items, n_items).arranged(np.arange(events.size, dtype=np.int32), n_threads)
    apart = log.steps + events.users * np.int32(reach)
    arrays = contiguous(weights, np.float32), contiguous(by_lag, np.float32)
    steps = _Steps(item_starts, occurrences, events.items, apart, *arrays, most_events)
    kernel = partial(native.neighbours.lagged, steps)
    return _fill(kernel, item_starts * 4 * len(by_lag), row_scales, column_scales, k, True, n_threads, rows)


def top_sum(*parts: Neighbours, k: int) -> Neighbours:
    """Each row's k largest entries of a sum of square tables."""
    tables, ones = [part.table for part in parts], np.ones(len(parts[0].peaks))
    kernel = partial(native.neighbours.summed, tables)
    return _fill(kernel, np.sum([table.starts for table in tables], axis=0), ones, ones, k, False, 1, ALL_ROWS)


def _fill(
    kernel: Callable[..., None],
    work: Array,
    row_scales: Array,
    column_scales: Array,
    k: int,
    skip_diagonal: bool,
    n_threads: int | None,
    wanted: slice,
) -> Neighbours:
    """`work` is cumulative by row."""
    n_rows, k = len(row_scales), max(min(k, len(column_scales)), 1)
    by_row, by_column = (
        contiguous(
            np.broadcast_to(scales if scales.ndim == 2 else scales[:, None], (len(scales), CHANNELS)), np.float32
        )
        for scales in (row_scales, column_scales)
    )
    rows = _Rows(
        *(skip_diagonal, by_row, by_column, by_column[:, 0].copy()),
        np.zeros(n_rows, np.int32),
        np.empty((n_rows, k), np.int32),
        np.empty((n_rows * k, CHANNELS), np.uint16),
        np.zeros((n_rows, CHANNELS), np.float32),
    )
    bounds = [0, *np.searchsorted(work, np.arange(ROUND_WORK, work[-1], ROUND_WORK)), n_rows]
    for first, stop in pairwise(np.clip(bounds, *wanted.indices(n_rows)[:2]).tolist()):
        checkpoint()
        kernel(rows, first, stop, thread_count(n_threads, work[-1]))
    native.neighbours.close_up(rows)
    starts = starts_of(rows.lengths)
    return Neighbours(Sparse(starts, rows.columns.reshape(-1)[: starts[-1]], rows.values[: starts[-1]]), rows.peaks)

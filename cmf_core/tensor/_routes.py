"""Choosing how events meet a tensor: which route, in what blocks, and with how much scratch.

Accumulation's scratch stays under 128 MiB whatever the number of events or threads: the three budgets below,
with three tensors of the last at once, and the kernels' own counters.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cmf_core._threads import thread_count
from cmf_core._types import Array
from cmf_core.tensor._rows import Rows

SORT_BYTES = 40 << 20
PLANES_BYTES = 36 << 20
ABSORBED_CELLS = 3 << 19  # 12 MiB

MAX_BLOCK = 1 << 22
MAX_PLANES = 1 << 15
MAX_ADDING_THREADS = 32
BLOCK_CELLS = 1 << 26  # cells visited between looks at Ctrl-C
CACHED_BYTES = 3 << 19  # a tensor this small is walked as fast in place
GEMM_ADVANTAGE = 6  # multiply-adds of a mode product in the time that a walk visits one cell


class Route(NamedTuple):
    spread: list[int]  # the modes in which a label has several positions, outermost first
    block: int
    n_threads: int
    plane_dtype: np.dtype[Any] | None = None  # None on the direct route
    plane_size: int = 0

    def allocate(self, with_numbers: bool) -> tuple[Array, Array, Array]:
        """A plane for each thread, and room for a block's sorted codes and numbers. Empty on the direct route."""
        block = 0 if self.plane_dtype is None else self.block
        return (
            np.zeros((self.n_threads, self.plane_size), self.plane_dtype),
            np.empty(block * max(len(self.spread), 2), np.int32),
            np.empty(block * with_numbers),
        )


def spread_modes(rows: list[Rows]) -> list[int]:
    """The innermost loop is the fastest, so dense rows go last, and plain ones before them."""
    spread = [i for i, mode in enumerate(rows) if not mode.is_single]
    return sorted(spread, key=lambda i: (rows[i].is_dense, rows[i].starts is None and rows[i].values is None))


def choose_route(
    rows: list[Rows], n_events: int, dtype: np.dtype[Any], n_threads: int | None, adding: bool, countable: bool = False
) -> Route:
    spread = spread_modes(rows)
    visits = math.prod(mode.width for mode in rows)
    size, plane_size = math.prod(mode.dim for mode in rows), math.prod(rows[i].dim for i in spread)
    threads = thread_count(n_threads, n_events * (visits + 4))
    if adding:
        threads = min(threads, MAX_ADDING_THREADS)
    # A longer block copies each plane less often. A query holds its scores in any case, so it may take more scratch.
    sorted_events = SORT_BYTES * (1 if adding else 2) // (4 * max(len(spread), 2) + (0 if countable else 12))
    longest = min(MAX_BLOCK, sorted_events, max(BLOCK_CELLS // visits, 1))
    block = max(math.ceil(n_events / max(math.ceil(n_events / longest), 1)), 1)

    plane_dtype = np.dtype(np.uint32 if countable else np.float64) if adding else dtype
    n_planes = min(threads, PLANES_BYTES // (plane_size * plane_dtype.itemsize))
    sorting_pays = visits >= 4 and block * visits >= 2 * (size + n_planes * plane_size)
    if not adding:
        # A plane also makes a dense innermost mode contiguous, which lets it be read in vectors.
        gains = size * dtype.itemsize > CACHED_BYTES or (bool(spread) and rows[spread[-1]].is_dense)
        sorting_pays = sorting_pays and gains and size > plane_size
    if sorting_pays and 2 * n_planes > threads and size // plane_size <= MAX_PLANES:
        return Route(spread, block, n_planes, plane_dtype, plane_size)
    if adding and (size * dtype.itemsize <= CACHED_BYTES or visits < 4) and visits < 64:
        threads = 1  # each thread would read every event, which costs more than sharing the writes saves
    return Route(spread, block, threads)


def modes_to_absorb(rows: list[Rows], n_events: int) -> list[int]:
    """The modes whose index is cheaper to multiply into the tensor once than to walk for every event."""
    size, visits = math.prod(mode.dim for mode in rows), float(math.prod(mode.width for mode in rows))
    absorbed: list[int] = []
    if size > ABSORBED_CELLS or n_events * visits < 1 << 16:
        return absorbed
    for i in sorted(range(len(rows)), key=lambda i: rows[i].n_labels / rows[i].dim):
        mode = rows[i]
        grown = size // mode.dim * mode.n_labels
        saved = n_events * (visits - visits / mode.width)
        cost = max(grown, size) * 4 + grown * mode.dim / GEMM_ADVANTAGE
        if saved > cost and max(grown, mode.n_labels * mode.dim) <= ABSORBED_CELLS:
            absorbed.append(i)
            size, visits = grown, visits / mode.width
    return absorbed

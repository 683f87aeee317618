"""Choosing how events meet a tensor: which route, in what blocks, and with how much scratch.

Accumulation's scratch stays under 128 MiB whatever the number of events or threads: the three budgets below,
with three tensors of the last at once, and the kernels' own counters.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.runtime.threads import thread_count
from cmf_core.tensor.rows import Rows

SORT_BYTES = 40 << 20
PLANES_BYTES = 36 << 20
ABSORBED_CELLS = 3 << 19  # 12 MiB

MAX_BLOCK = 1 << 22
MAX_PLANES = 1 << 15
MAX_ADDING_THREADS = 32
BLOCK_CELLS = 1 << 26  # cells visited between looks at Ctrl-C
REUSE = 32  # visits to each cell of a plane that make copying it negligible
FEW_CELLS = 1 << 15  # up to this many visits, planning would cost more than it saves
CACHED_BYTES = 3 << 19  # a tensor this small is walked as fast in place
LAST_CACHE_BYTES = 12 << 20  # and one this small is read faster in place than by sorting several visits an event
GEMM_ADVANTAGE = 6  # multiply-adds of a mode product in the time that a walk visits one cell


class Route(NamedTuple):
    walked: list[int]  # the modes whose rows are walked, outermost first; any other places the walk
    block: int
    n_threads: int = 1
    apart: bool = False  # on the direct route: each thread adds its share of the events to a tensor of its own
    plane_dtype: np.dtype[Any] | None = None  # None on the direct route
    plane_size: int = 0
    n_visits: int = 1  # the planes that each event has cells in

    def allocate(self, with_numbers: bool) -> tuple[Array, Array, Array]:
        """A plane for each thread, and room for a block's sorted codes and numbers."""
        return (
            np.zeros((self.n_threads, self.plane_size), self.plane_dtype),
            np.empty(self.block * self.n_visits * max(len(self.walked), 2), np.int32),
            np.empty(self.block * self.n_visits * with_numbers),
        )


def spread_modes(rows: list[Rows]) -> list[int]:
    """The modes with several positions for a label. The innermost loop is the fastest, so the longest rows go last."""
    ranked = [(mode.is_dense, mode.is_plain, mode.width, i) for i, mode in enumerate(rows) if not mode.is_single]
    return [entry[-1] for entry in sorted(ranked)]


def choose_route(rows: list[Rows], n_events: int, dtype: np.dtype[Any], n_threads: int | None, job: str) -> Route:
    """`job` is "read", "add", or "count", which is to add with neither weights nor values."""
    spread, cells = spread_modes(rows), math.prod([mode.width for mode in rows])
    if n_events * cells <= FEW_CELLS:
        return Route(spread, n_events or 1)
    threads = thread_count(n_threads, n_events * (cells + 4))
    if job != "read":
        threads = min(threads, MAX_ADDING_THREADS)
    plane_dtype = dtype if job == "read" else np.dtype(np.uint32 if job == "count" else float)
    ways, dense = _ways_to_walk(rows, spread, plane_dtype.itemsize), [i for i in spread if rows[i].is_dense]
    if job == "read" and len(dense) > 1 and all(mode.is_dense or mode.is_plain for mode in rows):
        ways.append(dense)  # which is read by matrix products
    for walked in reversed(ways):
        if route := _plane_route(rows, walked, n_events, plane_dtype, threads, job):
            return route
    block, size = _even_block(n_events, BLOCK_CELLS // cells), math.prod(mode.dim for mode in rows)
    if job == "read" or threads == 1:
        return Route(spread, block, threads)
    if 4 * threads * size <= min(n_events * cells, PLANES_BYTES // 2):
        return Route(spread, block, threads, apart=True)
    # Threads that share a tensor each read every event, which can cost more than sharing the writes saves.
    sharing_pays = cells >= 64 or (cells >= 4 and size * dtype.itemsize > CACHED_BYTES)
    return Route(spread, block, threads if sharing_pays else 1)


def _ways_to_walk(rows: list[Rows], spread: list[int], cell_bytes: int) -> list[list[int]]:
    """All the spread modes, and then fewer, until their plane is small enough for what a visit does in it."""
    ways = [spread]
    for dropped in (i for i in spread[:-1] if rows[i].is_plain):
        rest = [i for i in ways[-1] if i != dropped]
        cells, plane_bytes = math.prod(rows[i].width for i in rest), math.prod(rows[i].dim for i in ways[-1])
        if cells < 4 or plane_bytes * cell_bytes <= CACHED_BYTES * (1 if cells >= 16 else 4):
            break
        ways.append(rest)
    return ways


def _plane_route(
    rows: list[Rows], walked: list[int], n_events: int, plane_dtype: np.dtype[Any], threads: int, job: str
) -> Route | None:
    """None where sorting would not pay."""
    size, plane_size = math.prod(mode.dim for mode in rows), math.prod(rows[i].dim for i in walked)
    cells, plane_cells = math.prod(mode.width for mode in rows), math.prod(rows[i].width for i in walked)
    n_visits, n_planes = cells // plane_cells, min(threads, PLANES_BYTES // (plane_size * plane_dtype.itemsize))
    # A longer block copies each plane less often. A query holds its scores in any case, so it may take more scratch.
    visit_bytes = 4 * max(len(walked), 2) + (0 if job == "count" else 12)
    longest = SORT_BYTES * (2 if job == "read" else 1) // (visit_bytes * n_visits)
    block = _even_block(n_events, min(longest, min(BLOCK_CELLS, max(REUSE * size, 1 << 21)) // cells))
    pays = plane_cells >= 4 and block * cells >= 2 * (size + n_planes * plane_size)
    if job == "read" and pays:
        is_cached = size * plane_dtype.itemsize <= (CACHED_BYTES if n_visits == 1 else LAST_CACHE_BYTES)
        # A plane also makes dense modes contiguous, which lets them be read in vectors.
        pays = rows[walked[-1]].is_dense or (size > plane_size and not is_cached)
    if pays and longest and 2 * n_planes > threads and size // plane_size <= MAX_PLANES:
        return Route(walked, block, n_planes, False, plane_dtype, plane_size, n_visits)
    return None


def _even_block(n_events: int, longest: int) -> int:
    return math.ceil(n_events / math.ceil(n_events / min(max(longest, 1), MAX_BLOCK)))


def modes_to_absorb(rows: list[Rows], n_events: int) -> list[int]:
    """The modes whose index is cheaper to multiply into the tensor once than to walk for every event."""
    cells: float = math.prod([mode.width for mode in rows])
    absorbed: list[int] = []
    if n_events * cells < 2 * FEW_CELLS or (size := math.prod(mode.dim for mode in rows)) > ABSORBED_CELLS:
        return absorbed
    for i in sorted(range(len(rows)), key=lambda i: rows[i].n_labels / rows[i].dim):
        mode = rows[i]
        grown = size // mode.dim * mode.n_labels
        saved = n_events * (cells - cells / mode.width)
        cost = max(grown, size) * 4 + grown * mode.dim / GEMM_ADVANTAGE
        if saved > cost and max(grown, mode.n_labels * mode.dim) <= ABSORBED_CELLS:
            absorbed.append(i)
            size, cells = grown, cells / mode.width
    return absorbed

"""The one top-k. A model describes its scores as a sum of three kinds of product, and the kernel does the rest."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cmf_core import _native
from cmf_core._checks import contiguous
from cmf_core._memory import require_memory
from cmf_core._threads import thread_count
from cmf_core._types import Array, SparseArray

ROUND_WORK = 4e9  # multiply-adds between looks at Ctrl-C
MOST_ROWS = 16_384


class Sparse(NamedTuple):
    starts: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, matrix: SparseArray, dtype: np.dtype[Any]) -> "Sparse":
        parts = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, dtype)
        return cls(*(contiguous(array, kind) for array, kind in parts))


class Block(NamedTuple):
    """The context's side of each product, for some rows."""

    left: Array | None = None  # times `right`, transposed
    picks: SparseArray | None = None  # times `table`
    selectors: Sequence[SparseArray] = ()  # each times one of `additions`
    finish: Callable[[Array], Array] | None = None  # from sums (rows, k) to scores; it must keep their order


# Given the first row and the row after the last.
Blocks = Callable[[int, int], Block]


class Candidates:
    """The candidates' side of each product, laid out once for any number of calls."""

    def __init__(
        self,
        size: int,
        dtype: Any,
        right: Array | None = None,
        table: Array | None = None,
        additions: Sequence[SparseArray] = (),
    ) -> None:
        self.size, self.dtype = size, np.dtype(dtype)
        self.width = 0 if right is None else right.shape[1]
        self.panels = None
        if right is not None and right.size:
            self.panels = np.zeros(_native.topk.packed_size(size, self.width), dtype)
            _native.topk.pack(contiguous(right, dtype), self.panels)
        self.table = None if table is None else contiguous(table, dtype)
        self.additions = [Sparse.of(_with_sorted_columns(matrix), self.dtype) for matrix in additions]


def _with_sorted_columns(matrix: SparseArray) -> SparseArray:
    return matrix if matrix.has_sorted_indices else matrix.sorted_indices()


def top_k(
    candidates: Candidates,
    blocks: Blocks,
    n_rows: int,
    k: int,
    excluded: tuple[SparseArray, SparseArray] | None,
    n_threads: int | None,
    advance: Callable[[int], object] = lambda _: None,
) -> tuple[Array, Array]:
    """Scores and candidate numbers, each (n_rows, k) and best first; a place that stays empty has the number -1.

    `excluded` is a pair of matrices whose product is not zero where a row must not get a candidate.
    """
    k, dtype = min(k, candidates.size), candidates.dtype
    require_memory("the result", (n_rows, k), 48, "lower k, or pass fewer contexts at a time")
    scores, best = np.empty((n_rows, k), dtype), np.empty((n_rows, k), np.int32)
    if k == 0:
        return scores, best
    banned = []
    if excluded is not None:
        pattern = _with_sorted_columns(excluded[1])
        banned = [Sparse.of(pattern, dtype)._replace(values=np.full(pattern.nnz, -np.inf, dtype))]
    row_work = candidates.size * (candidates.width + 16)
    step = int(np.clip(ROUND_WORK / row_work, 96, MOST_ROWS))
    for start in range(0, n_rows, step):
        stop = min(start + step, n_rows)
        block = blocks(start, stop)
        selectors = [*block.selectors, *([] if excluded is None else [excluded[0][start:stop]])]
        pairs = zip(selectors, candidates.additions + banned, strict=True)
        _native.topk.select(
            scores[start:stop],
            best[start:stop],
            None if block.left is None or candidates.panels is None else contiguous(block.left, dtype),
            candidates.panels,
            None if block.picks is None else Sparse.of(block.picks, dtype),
            candidates.table,
            [(Sparse.of(selector, dtype), addition) for selector, addition in pairs],
            candidates.size,
            thread_count(n_threads, (stop - start) * row_work / 16),
        )
        if block.finish is not None:
            scores[start:stop] = block.finish(np.where(best[start:stop] < 0, 0, scores[start:stop]))
        advance(stop - start)
    return scores, best

"""The one top-k. A model describes its scores as a sum of three kinds of product, and the kernel does the rest."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cmf_core import native
from cmf_core.arrays.checks import contiguous
from cmf_core.arrays.types import Array, SparseArray
from cmf_core.flattenings.sparse import Sparse
from cmf_core.runtime.memory import require_memory
from cmf_core.runtime.threads import thread_count
from cmf_core.serving.additions import Addition

ROUND_WORK = 4e9  # multiply-adds between looks at Ctrl-C
MOST_ROWS = 16_384
RESCORE_WORK = 8_000


class Block(NamedTuple):
    """The context's side of each product, for some rows."""

    left: Array | None = None  # times `right`, transposed
    picks: SparseArray | None = None  # times `table`
    selectors: Sequence[Sparse] = ()  # each times one of `additions`
    # For a model whose sums only approximate its scores. From the rows (within the block) and numbers of the
    # shortlisted candidates, it gives the keys to order them by and the scores to report.
    rescore: Callable[[Array, Array], tuple[Array, Array]] | None = None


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
        additions: Sequence[Addition] = (),
        shortlist: int = 0,
    ) -> None:
        self.shortlist = shortlist  # the least number that a block's `rescore` is given for each row
        self.size, self.dtype = size, np.dtype(dtype)
        self.width = 0 if right is None else right.shape[1]
        self.panels = None
        if right is not None and right.size:
            self.panels = np.zeros(native.topk.packed_size(size, self.width), dtype)
            native.topk.pack(contiguous(right, dtype), self.panels)
        self.table = None if table is None else contiguous(table, dtype)
        self.additions = list(additions)


def top_k(
    candidates: Candidates,
    blocks: Blocks,
    n_rows: int,
    k: int,
    excluded: tuple[Sparse, SparseArray] | None,
    n_threads: int | None,
    advance: Callable[[int], object] = lambda _: None,
) -> tuple[Array, Array]:
    """Scores and candidate numbers, each (n_rows, k) and best first; a place that stays empty has the number -1.

    `excluded` is a pair of matrices whose product is not zero where a row must not get a candidate.
    """
    k, dtype = min(k, candidates.size), candidates.dtype
    require_memory("the result", (n_rows, k), 48, "lower k, or pass fewer contexts at a time")
    scores, best = np.empty((n_rows, k), float if candidates.shortlist else dtype), np.empty((n_rows, k), np.int32)
    if k == 0:
        return scores, best
    banned = []
    if excluded is not None:
        pattern = excluded[1] if excluded[1].has_sorted_indices else excluded[1].sorted_indices()
        banned = [Addition(Sparse.of(pattern, dtype)._replace(values=np.full(pattern.nnz, -np.inf, dtype)))]
    depth = min(max(candidates.shortlist, 8 * k), candidates.size) if candidates.shortlist else k
    row_work = candidates.size * (candidates.width + 16) + depth * (RESCORE_WORK if candidates.shortlist else 64)
    step = min(max(int(ROUND_WORK / row_work), 96), MOST_ROWS)
    for start in range(0, n_rows, step):
        stop = min(start + step, n_rows)
        block = blocks(start, stop)
        selectors = [*block.selectors, *([] if excluded is None else [excluded[0].run(slice(start, stop))])]
        pairs = [own.product(selector) for selector, own in zip(selectors, candidates.additions + banned, strict=True)]
        sums, chosen = np.empty((stop - start, depth), dtype), np.empty((stop - start, depth), np.int32)
        native.topk.select(
            sums,
            chosen,
            None if block.left is None or candidates.panels is None else contiguous(block.left, dtype),
            candidates.panels,
            None if block.picks is None else Sparse.of(block.picks, dtype),
            candidates.table,
            [(Sparse.of(selector, dtype), addition) for selector, addition in pairs],
            candidates.size,
            thread_count(n_threads, (stop - start) * row_work / 16),
        )
        if block.rescore is not None:
            sums, chosen = _rescored(block.rescore, chosen, k)
        scores[start:stop], best[start:stop] = sums, chosen
        advance(stop - start)
    return scores, best


def _rescored(rescore: Callable[[Array, Array], tuple[Array, Array]], chosen: Array, k: int) -> tuple[Array, Array]:
    chosen.sort(axis=1)  # by number, so that a stable sort settles ties as the kernel does
    filled = chosen >= 0
    keys, scores = np.full(chosen.shape, -np.inf), np.zeros(chosen.shape)
    if filled.any():
        keys[filled], scores[filled] = rescore(np.nonzero(filled)[0], chosen[filled])
    order = np.argsort(-keys, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(scores, order, 1), np.take_along_axis(chosen, order, 1)

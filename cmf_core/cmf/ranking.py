"""CMF's scores as a top-k problem: contexts x tensor x candidates, multiplied in the cheapest order."""

import math
from functools import reduce

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.types import Array, SparseArray
from cmf_core.cmf.scorer import Scorer
from cmf_core.runtime.memory import require_memory
from cmf_core.serving.recommend import Ranking
from cmf_core.serving.top_k import Block, Blocks, Candidates
from cmf_core.tables.cells import Cells
from cmf_core.tables.encoder import Encoder
from cmf_core.tensor.products import multiply_modes
from cmf_core.tensor.rows import row_kronecker

PICK_COST = 5  # of one picked row of a table, in columns of a dense product
SLICE_COST = 8  # of copying a slice of the tensor, in readings of it


def rank_with(
    scorer: Scorer, encoder: Encoder, candidates: dict[int, Cells], context: list[int], n_threads: int | None
) -> Ranking:
    def cell_rows(columns: dict[int, Cells], warn: bool) -> list[SparseArray]:
        return [
            scorer.modes[i].of_cells(cells, encoder.find(i, cells, warn)).to_matrix() for i, cells in columns.items()
        ]

    lacking = [i for i in range(len(scorer.modes)) if i not in candidates and i not in context]
    tensor, listed = scorer.padded, cell_rows(candidates, False)
    for number, mode in enumerate(candidates):
        tensor, listed[number] = _narrowed(tensor, mode, listed[number])
    if lacking:
        tensor = multiply_modes(tensor, {i: scorer.modes[i].unknown_rows.to_dense() for i in lacking}, n_threads)
    n_context_cells = math.prod(tensor.shape[i] for i in context)
    matrix = tensor.transpose([*lacking, *context, *candidates]).reshape(n_context_cells, -1)

    n_candidates = len(next(iter(candidates.values())).codes)
    right = _event_rows(listed, list(candidates.values()), 0, n_candidates)
    pick_width = PICK_COST * math.prod(scorer.modes[i].unknown_rows.width for i in context)
    contract_first = matrix.shape[1] < min(n_context_cells, pick_width)
    picking = not contract_first and pick_width < n_context_cells
    width = matrix.shape[1] if contract_first else n_context_cells
    require_memory("the candidates' table", (n_candidates, width), 24, "pass fewer candidates or context columns")
    if contract_first:
        side = Candidates(n_candidates, tensor.dtype, right=right.toarray())
    elif picking:
        side = Candidates(n_candidates, tensor.dtype, table=(right @ matrix.T).T)
    else:
        side = Candidates(n_candidates, tensor.dtype, right=right @ matrix.T)

    def blocks(contexts: dict[int, Cells], n_rows: int) -> Blocks:
        rows = cell_rows(contexts, True)

        def block(start: int, stop: int) -> Block:
            left = _event_rows(rows, list(contexts.values()), start, stop)
            return Block(picks=left) if picking else Block(left=left @ matrix if contract_first else left.toarray())

        return block

    return Ranking(side, blocks)


def _narrowed(tensor: Array, mode: int, rows: SparseArray) -> tuple[Array, SparseArray]:
    """Without the positions that no row has, so that a short list of candidates reads only its own slices."""
    if not 0 < SLICE_COST * rows.nnz < tensor.shape[mode]:
        return tensor, rows
    used, places = np.unique(rows.indices, return_inverse=True)
    return tensor.take(used, mode), sp.csr_array((rows.data, places, rows.indptr), (rows.shape[0], len(used)))


def _event_rows(rows: list[SparseArray], columns: list[Cells], start: int, stop: int) -> SparseArray:
    """For some events, the Kronecker product of their modes' rows."""
    parts = [_take(matrix, cells.codes[start:stop]) for matrix, cells in zip(rows, columns, strict=True)]
    return reduce(_kronecker, parts) if parts else sp.csr_array(np.ones((stop - start, 1)))


def _take(matrix: SparseArray, codes: Array) -> SparseArray:
    """Contexts are mostly distinct, and SciPy's indexing is slow to start."""
    return matrix if np.array_equal(codes, np.arange(matrix.shape[0])) else matrix[codes]


def _kronecker(left: SparseArray, right: SparseArray) -> SparseArray:
    return sp.csr_array(row_kronecker(left, right), (left.shape[0], left.shape[1] * right.shape[1]))

"""Checking a user's sparse matrix. SciPy's conversions trust its arrays, as the kernels do."""

import numpy as np

from cmf_core import native
from cmf_core.arrays.checks import MAX_DIM, contiguous
from cmf_core.arrays.types import Array, SparseArray


def check_sparse(matrix: SparseArray, name: str) -> tuple[SparseArray, int]:
    """The matrix as CSR, and the length that its rows share, which is negative if they differ."""
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {matrix.dtype}")
    n_rows, n_columns = matrix.shape
    if matrix.format == "csr":
        if (length := _row_length(matrix, n_rows, n_columns)) != native.checks.MALFORMED:
            return matrix, length
    elif _converts_safely(matrix, n_rows, n_columns):
        return check_sparse(matrix.tocsr(), name)
    raise ValueError(f"{name} is a malformed sparse matrix: its entries do not lie within its shape {matrix.shape}")


def _converts_safely(matrix: SparseArray, n_rows: int, n_columns: int) -> bool:
    if matrix.format == "coo":
        within = _within(matrix.row, n_rows) and _within(matrix.col, n_columns)
        return bool(within and matrix.row.shape == matrix.col.shape == matrix.data.shape)
    if matrix.format == "bsr":
        height, width = matrix.blocksize if matrix.data.ndim == 3 else (0, 0)
        if height * width == 0 or n_rows % height or n_columns % width:
            return False
        return _row_length(matrix, n_rows // height, n_columns // width, 3) != native.checks.MALFORMED
    return matrix.format != "csc" or _row_length(matrix, n_columns, n_rows) != native.checks.MALFORMED


def _row_length(matrix: SparseArray, n_major: int, n_minor: int, data_ndim: int = 1) -> int:
    starts, columns, data = matrix.indptr, matrix.indices, matrix.data
    shaped = starts.shape == (n_major + 1,) and columns.ndim == 1 and data.ndim == data_ndim
    if not shaped or starts.dtype.kind not in "iu" or columns.dtype.kind not in "iu" or starts[-1] > len(data):
        return native.checks.MALFORMED
    word = np.int32 if starts.dtype.type is columns.dtype.type is np.int32 and n_minor <= MAX_DIM else np.int64
    return native.checks.row_length(contiguous(starts, word), contiguous(columns, word), n_minor)


def _within(numbers: Array, size: int) -> bool:
    if numbers.ndim != 1 or numbers.dtype.kind not in "iu":
        return False
    return numbers.size == 0 or bool(numbers.min() >= 0 and numbers.max() < size)

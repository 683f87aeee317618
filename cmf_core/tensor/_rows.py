"""A mode's index in the form that the kernels walk. Whatever builds a `Rows` vouches for its positions."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cmf_core import _native
from cmf_core._checks import MAX_DIM, as_numbers, check_finite, check_integer, contiguous
from cmf_core._types import Array, SparseArray


class Rows(NamedTuple):
    n_labels: int
    dim: int
    width: int = 1  # entries in a row; the mean, rounded up, where rows are ragged
    positions: Array | None = None  # flat int32; None where each label is its own position
    step: int = 1  # between two labels' positions; 0 where they all share one row
    starts: Array | None = None  # int64, for ragged rows
    values: Array | None = None  # flat float64; None where every value equals `scale`
    scale: float = 1.0

    @property
    def is_single(self) -> bool:
        """Whether each label has one position, and all have the same value."""
        return self.width == 1 and self.starts is None and self.values is None

    @property
    def is_dense(self) -> bool:
        return self.step == 0

    def to_matrix(self) -> SparseArray:
        if self.positions is None:
            return sp.eye_array(self.dim, format="csr") * self.scale
        positions = np.tile(self.positions, self.n_labels) if self.is_dense else self.positions
        starts = np.arange(self.n_labels + 1) * self.width if self.starts is None else self.starts
        values = np.full(starts[-1], self.scale) if self.values is None else self.values
        return sp.csr_array((values, positions, starts), (self.n_labels, self.dim))

    def to_dense(self) -> Array:
        if self.is_dense and self.values is not None:
            return self.values.reshape(self.n_labels, self.dim)
        return np.asarray(self.to_matrix().toarray())


def exact_rows(size: int) -> Rows:
    return Rows(size, size)


def uniform_rows(positions: Array, dim: int, value: float) -> Rows:
    """Rows of one length and one value, from positions of shape (n_labels, width)."""
    n_labels, width = positions.shape
    return Rows(n_labels, dim, width, contiguous(positions, np.int32).reshape(-1), width, scale=value)


def dense_rows(matrix: Array) -> Rows:
    n_labels, dim = matrix.shape
    return Rows(n_labels, dim, dim, np.arange(dim, dtype=np.int32), 0, values=contiguous(matrix, float).reshape(-1))


def sparse_rows(matrix: SparseArray) -> Rows:
    """Rows from a well-formed CSR matrix, in the plainest form that holds them."""
    n_labels, dim = map(int, matrix.shape)
    n_entries = int(matrix.indptr[-1])
    if n_entries == 0:
        return uniform_rows(np.zeros((n_labels, 1), np.int32), dim, 0.0)
    positions, values = contiguous(matrix.indices[:n_entries], np.int32), contiguous(matrix.data[:n_entries], float)
    width = -(-n_entries // n_labels)
    ragged = width * n_labels != n_entries or _longest_row(matrix, dim) != width
    starts = contiguous(matrix.indptr, np.int64) if ragged else None
    if _native.checks.all_equal(values):
        return Rows(n_labels, dim, width, positions, width, starts, None, float(values[0]))
    return Rows(n_labels, dim, width, positions, width, starts, values)


def check_index(index: Any, mode: int) -> Rows:
    """Check one of a user's `indexes`: a size, a sparse matrix or a dense one."""
    name = f"indexes[{mode}] (mode {mode})"
    if np.isscalar(index):
        return exact_rows(check_integer(index, name, 1, MAX_DIM))
    is_sparse = sp.issparse(index)
    matrix = index if is_sparse else as_numbers(index, name)
    if len(matrix.shape) != 2 or not 1 <= matrix.shape[1] <= MAX_DIM or matrix.shape[0] > MAX_DIM:
        raise ValueError(f"{name} must be a size or a matrix (n_labels, dim), but its shape is {matrix.shape}")
    if is_sparse:
        rows = sparse_rows(check_sparse(matrix, name))
        if rows.values is not None or not math.isfinite(rows.scale):
            check_finite(np.array([rows.scale]) if rows.values is None else rows.values, name)
        return rows
    check_finite(matrix, name)
    mostly_zero = 4 * np.count_nonzero(matrix) <= matrix.size
    return sparse_rows(sp.csr_array(matrix.astype(float, copy=False))) if mostly_zero else dense_rows(matrix)


def check_sparse(matrix: SparseArray, name: str) -> SparseArray:
    """The matrix as CSR, with its arrays checked first: SciPy's conversions trust them, as the kernels do."""
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {matrix.dtype}")
    n_rows, n_columns = matrix.shape
    if matrix.format == "coo":
        sound = _within(matrix.row, n_rows) and _within(matrix.col, n_columns)
        sound = sound and matrix.row.shape == matrix.col.shape == matrix.data.shape
    elif matrix.format == "bsr":
        height, width = matrix.blocksize if matrix.data.ndim == 3 else (0, 0)
        sound = height * width > 0 and n_rows % height == n_columns % width == 0
        sound = sound and _is_compressed(matrix, n_rows // height, n_columns // width)
    elif matrix.format in ("csr", "csc"):
        sound = matrix.data.ndim == 1 and _is_compressed(matrix, *matrix.shape[:: 1 if matrix.format == "csr" else -1])
    else:
        return check_sparse(matrix.tocsr(), name)
    if not sound:
        raise ValueError(f"{name} is a malformed sparse matrix: its entries do not lie within its shape {matrix.shape}")
    return matrix.tocsr()


def _is_compressed(matrix: SparseArray, n_major: int, n_minor: int) -> bool:
    starts, columns = matrix.indptr, matrix.indices
    if starts.shape != (n_major + 1,) or columns.ndim != 1 or not {starts.dtype.kind, columns.dtype.kind} <= set("iu"):
        return False
    return bool(starts[-1] <= len(matrix.data) and _longest_row(matrix, n_minor) >= 0)


def _longest_row(matrix: SparseArray, n_minor: int) -> int:
    narrow = matrix.indptr.dtype == matrix.indices.dtype == np.int32 and n_minor <= MAX_DIM
    signed, unsigned = (np.int32, np.uint32) if narrow else (np.int64, np.uint64)
    starts, columns = (contiguous(array, signed).view(unsigned) for array in (matrix.indptr, matrix.indices))
    return _native.checks.longest_row(starts, columns, n_minor)


def _within(numbers: Array, size: int) -> bool:
    if numbers.ndim != 1 or numbers.dtype.kind not in "iu":
        return False
    return numbers.size == 0 or bool(numbers.min() >= 0 and numbers.max() < size)


def row_kronecker(left: SparseArray, right: SparseArray) -> tuple[Array, Array, Array]:
    """The Kronecker product of each pair of CSR rows, as (values, int64 columns, row starts)."""
    left_lengths, right_lengths = np.diff(left.indptr), np.diff(right.indptr)
    starts = np.concatenate([[0], np.cumsum(left_lengths * right_lengths.astype(np.int64))])
    repeats = np.repeat(right_lengths, left_lengths)
    run_starts = np.cumsum(repeats) - repeats
    on_right = np.arange(starts[-1]) + np.repeat(np.repeat(right.indptr[:-1], left_lengths) - run_starts, repeats)
    columns = np.repeat(left.indices.astype(np.int64) * right.shape[1], repeats) + right.indices[on_right]
    return np.repeat(left.data, repeats) * right.data[on_right], columns, starts

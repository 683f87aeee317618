"""A mode's index in the form that the kernels walk. Whatever builds a `Rows` vouches for its positions."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cmf_core import native
from cmf_core.arrays.checks import MAX_DIM, as_numbers, check_finite, check_integer, contiguous
from cmf_core.arrays.types import Array, SparseArray
from cmf_core.tensor.sparse import check_sparse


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
    def is_plain(self) -> bool:
        """Whether all rows have the same length, and all entries the same value."""
        return self.starts is None and self.values is None

    @property
    def is_single(self) -> bool:
        return self.width == 1 and self.starts is None and self.values is None

    @property
    def is_dense(self) -> bool:
        return self.step == 0

    def to_matrix(self) -> SparseArray:
        if self.positions is None:
            return sp.eye_array(self.dim, format="csr") * self.scale
        positions = np.tile(self.positions, self.n_labels) if self.is_dense else self.positions
        starts = np.arange(self.n_labels + 1) * self.width if self.starts is None else self.starts
        if starts[-1] <= MAX_DIM:
            starts = starts.astype(np.int32)  # or SciPy would widen the positions to match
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


def sparse_rows(matrix: SparseArray, name: str = "an index") -> Rows:
    """Rows from a sparse matrix, in the plainest form that holds them."""
    matrix, length = check_sparse(matrix, name)
    n_labels, dim = map(int, matrix.shape)
    n_entries = int(matrix.indptr[-1])
    if n_entries == 0:
        return uniform_rows(np.zeros((n_labels, 1), np.int32), dim, 0.0)
    positions, values = contiguous(matrix.indices[:n_entries], np.int32), contiguous(matrix.data[:n_entries], float)
    width = -(-n_entries // n_labels)
    starts = None if length == width else contiguous(matrix.indptr, np.int64)
    if native.checks.all_equal(values) and math.isfinite(scale := float(values[0])):
        return Rows(n_labels, dim, width, positions, width, starts, None, scale)
    check_finite(values, name)
    return Rows(n_labels, dim, width, positions, width, starts, values)


def check_index(index: Any, mode: int) -> Rows:
    """Check one of a user's `indexes`: a size, a sparse matrix or a dense one."""
    name, is_sparse = f"indexes[{mode}] (mode {mode})", sp.issparse(index)
    if not is_sparse and np.isscalar(index):
        return exact_rows(check_integer(index, name, 1, MAX_DIM))
    matrix = index if is_sparse else as_numbers(index, name)
    shape = matrix.shape
    if len(shape) != 2 or not 1 <= shape[1] <= MAX_DIM or shape[0] > MAX_DIM:
        raise ValueError(f"{name} must be a size or a matrix (n_labels, dim), but its shape is {shape}")
    if is_sparse:
        return sparse_rows(matrix, name)
    check_finite(matrix, name)
    mostly_zero = 4 * np.count_nonzero(matrix) <= matrix.size
    return sparse_rows(sp.csr_array(matrix.astype(float, copy=False))) if mostly_zero else dense_rows(matrix)


def row_kronecker(left: SparseArray, right: SparseArray) -> tuple[Array, Array, Array]:
    """The Kronecker product of each pair of CSR rows, as (values, int64 columns, row starts)."""
    left_lengths, right_lengths = np.diff(left.indptr), np.diff(right.indptr)
    starts = np.concatenate([[0], np.cumsum(left_lengths * right_lengths.astype(np.int64))])
    repeats = np.repeat(right_lengths, left_lengths)
    run_starts = np.cumsum(repeats) - repeats
    on_right = np.arange(starts[-1]) + np.repeat(np.repeat(right.indptr[:-1], left_lengths) - run_starts, repeats)
    columns = np.repeat(left.indices.astype(np.int64) * right.shape[1], repeats) + right.indices[on_right]
    return np.repeat(left.data, repeats) * right.data[on_right], columns, starts

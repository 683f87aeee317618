"""Small steps on CSR matrices."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cmf_core import native
from cmf_core.arrays.checks import contiguous
from cmf_core.arrays.documents import read_array
from cmf_core.arrays.types import Array, Document, SparseArray
from cmf_core.runtime.memory import empty_aligned
from cmf_core.runtime.threads import thread_count


class Sparse(NamedTuple):
    """A CSR matrix as the kernels take it. Making one costs a small part of what SciPy's checks do."""

    starts: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, matrix: SparseArray, dtype: Any = np.float32) -> Sparse:
        """From SciPy's matrix, or from one of these."""
        starts, columns, values = matrix if isinstance(matrix, cls) else (matrix.indptr, matrix.indices, matrix.data)
        return cls(contiguous(starts, np.int64), contiguous(columns, np.int32), contiguous(values, dtype))

    @classmethod
    def from_document(cls, document: Document, n_rows: int, n_columns: int, values: Array | None = None) -> Sparse:
        """`values` stands in for the document's, if those are not float32."""
        values = read_array(document, "values", np.float32, [None], (-1e15, 1e15)) if values is None else values
        starts = read_array(document, "starts", np.int64, [n_rows + 1])
        if starts[0] != 0 or starts[-1] != len(values) or (starts[1:] < starts[:-1]).any():
            raise ValueError("a table's rows are out of order")
        return cls(starts, read_array(document, "columns", np.int32, [len(values)], (0, n_columns)), values)

    @classmethod
    def picking(cls, codes: Array, value: float = 1) -> Sparse:
        """A row for each int32 code, with `value` in that column; an empty row where it is negative."""
        known = codes >= 0
        columns = codes[known]
        return cls(starts_of(known), columns, np.full(len(columns), value, np.float32))

    @classmethod
    def empty(cls, n_rows: int) -> Sparse:
        return cls(np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))

    @property
    def lengths(self) -> Array:
        return np.subtract(self.starts[1:], self.starts[:-1])

    def take(self, rows: Array) -> Sparse:
        """Some rows, by int32 number, of a float32 matrix; an empty one where the number is negative."""
        starts = starts_of((self.starts[rows + 1] - self.starts[rows]) * (rows >= 0))
        columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        native.pairs.copy_rows(self, rows, starts, columns, values)
        return Sparse(starts, columns, values)

    def run(self, rows: slice) -> Sparse:
        """Consecutive rows, which share this matrix's memory."""
        starts = self.starts[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        return Sparse(starts - starts[0], self.columns[entries], self.values[entries])

    def to_matrix(self, n_columns: int) -> SparseArray:
        """Convert to a csr_array."""
        layout = self.values, self.columns, self.starts.astype(np.int32)
        return sp.csr_array(layout, (len(self.starts) - 1, n_columns))

    def scaled(self, by_row: Array) -> Sparse:
        return Sparse(self.starts, self.columns, self.values * by_row.repeat(self.lengths))


def starts_of(lengths: Array) -> Array:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=starts[1:])
    return starts


def one_hot(codes: Array, size: int) -> SparseArray:
    """`Sparse.picking`, for SciPy."""
    return Sparse.picking(codes.astype(np.int32, copy=False)).to_matrix(size)


def with_values(matrix: SparseArray, values: Array) -> SparseArray:
    """The same entries, with other values in float32."""
    return sp.csr_array((values.astype(np.float32, copy=False), matrix.indices, matrix.indptr), matrix.shape)


def by_entry(matrix: SparseArray, by_row: Array) -> Array:
    """Each row's number, for each of its entries."""
    return np.repeat(by_row, np.diff(matrix.indptr))


def scaled(matrix: SparseArray, by_row: Array, by_column: Array, n_threads: int | None) -> SparseArray:
    values, scales = (
        np.empty(matrix.nnz, np.float32),
        (contiguous(by_row, np.float32), contiguous(by_column, np.float32)),
    )
    native.pairs.scale(Sparse.of(matrix), *scales, values, thread_count(n_threads, matrix.nnz))
    return with_values(matrix, values)


def transposed(matrix: SparseArray, n_threads: int | None) -> SparseArray:
    """In float32, with sorted rows. Entries that repeat stay apart."""
    (n_rows, n_columns), n = matrix.shape, matrix.nnz
    result = Sparse(np.zeros(n_columns + 1, np.int64), np.empty(n, np.int32), np.empty(n, np.float32))
    if n:
        native.pairs.transpose(Sparse.of(matrix), *result, thread_count(n_threads, n * min(n / n_columns / 16, 1)))
    return result.to_matrix(n_rows)


def take_rows(table: Array, codes: Array) -> Array:
    """Rows of a dense table; zeros where a code is negative."""
    rows = table.take(codes, axis=0)
    rows[codes < 0] = 0
    return rows


def sparse_times_dense(matrix: Sparse | SparseArray, dense: Array, n_threads: int | None) -> Array:
    sparse = Sparse.of(matrix)
    product = empty_aligned((len(sparse.starts) - 1, dense.shape[1]), np.float32)
    if not len(dense):
        product[...] = 0
    elif product.size:
        threads = thread_count(n_threads, len(sparse.values) * dense.shape[1] / 16)
        native.pairs.multiply(sparse, contiguous(dense, np.float32), product, threads)
    return product

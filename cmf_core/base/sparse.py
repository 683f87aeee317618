"""Small steps on CSR matrices."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cmf_core._checks import contiguous
from cmf_core._types import Array, SparseArray


class Sparse(NamedTuple):
    """A CSR matrix as the kernels take it."""

    starts: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, matrix: SparseArray, dtype: Any = np.float32) -> "Sparse":
        parts = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, dtype)
        return cls(*(contiguous(array, kind) for array, kind in parts))


def one_hot(codes: Array, size: int) -> SparseArray:
    """A row for each code; an empty one where it is negative."""
    known = codes >= 0
    starts = np.zeros(len(codes) + 1, np.int32)
    np.cumsum(known, out=starts[1:])
    return sp.csr_array((np.ones(starts[-1], np.float32), codes[known].astype(np.int32), starts), (len(codes), size))


def with_values(matrix: SparseArray, values: Array) -> SparseArray:
    """The same entries, with other values in float32."""
    return sp.csr_array((values.astype(np.float32, copy=False), matrix.indices, matrix.indptr), matrix.shape)


def by_entry(matrix: SparseArray, by_row: Array) -> Array:
    """Each row's number, for each of its entries."""
    return np.repeat(by_row, np.diff(matrix.indptr))


def take_rows(table: Array, codes: Array) -> Array:
    """Rows of a dense table; zeros where a code is negative."""
    rows = table.take(codes, axis=0)
    rows[codes < 0] = 0
    return rows

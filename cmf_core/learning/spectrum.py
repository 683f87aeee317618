"""A mode's covariance filter in low rank: the leading eigenvectors of M'M for a sparse M, by subspace iteration."""

import numpy as np

from cmf_core import _native
from cmf_core._checks import contiguous
from cmf_core._threads import checkpoint, thread_count
from cmf_core._types import Array, SparseArray
from cmf_core.base.sparse import Sparse

OVERSAMPLE = 8
FLOAT = np.dtype(np.float32)


def in_octets(width: int) -> int:
    """Dense rows are padded with zeros to a multiple of eight."""
    return -(-width // 8) * 8


def sparse_times_dense(matrix: SparseArray, dense: Array, n_threads: int | None) -> Array:
    sparse = Sparse.of(matrix)
    product = np.zeros((len(sparse.starts) - 1, dense.shape[1]), FLOAT)
    if product.size and len(dense):
        threads = thread_count(n_threads, len(sparse.values) * dense.shape[1] / 16)
        _native.pairs.multiply(sparse, contiguous(dense, FLOAT), product, threads)
    return product


def spectrum(
    matrix: SparseArray, transposed: SparseArray, start: Array, n_steps: int, n_threads: int | None
) -> tuple[Array, Array]:
    """Eigenvectors as columns, as many as `start` has, and their eigenvalues. Those past M's rank are zero."""
    basis, squares = start, np.zeros(start.shape[1])
    for _ in range(n_steps):
        checkpoint()
        basis = sparse_times_dense(transposed, sparse_times_dense(matrix, basis, n_threads), n_threads)
        squares, rotation = np.linalg.eigh((basis.T @ basis).astype(float))
        squares, rotation = squares[::-1], rotation[:, ::-1]
        alive = squares > 1e-6 * squares[0]
        squares = np.where(alive, squares, 0)
        # Fixed signs, so that what is drawn at random along these directions does not depend on rounding.
        signs = np.where(rotation[np.abs(rotation).argmax(0), np.arange(len(squares))] < 0, -1, 1)
        basis = basis @ (rotation * (alive * signs / np.sqrt(np.where(alive, squares, 1)))).astype(FLOAT)
    return basis, np.sqrt(squares)


def random_start(n_rows: int, rank: int, rng: np.random.Generator) -> Array:
    return rng.random((n_rows, in_octets(rank + OVERSAMPLE)), np.float32) - np.float32(0.5)

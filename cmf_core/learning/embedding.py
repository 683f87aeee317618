"""A spectral embedding: the leading right singular vectors of a sparse matrix, by subspace iteration."""

import numpy as np

from cmf_core._threads import checkpoint, map_in_threads, thread_count
from cmf_core._types import Array, SparseArray
from cmf_core.base.sparse import Sparse, sparse_times_dense
from cmf_core.tensor import mode_dot
from cmf_core.tensor._products import gram

GRAM_ROWS = 8192  # summed in fixed parts, so that the number of threads cannot change a bit of the result


def singular_vectors(
    matrix: Sparse | SparseArray, transposed: Sparse | SparseArray, start: Array, n_steps: int, n_threads: int | None
) -> tuple[Array, Array]:
    """As many vectors as `start` has columns, and their singular values. Those past the matrix's rank are zero."""
    basis, squares = start, np.zeros(start.shape[1])
    for _ in range(n_steps):
        checkpoint()
        basis = sparse_times_dense(transposed, sparse_times_dense(matrix, basis, n_threads), n_threads)
        parts = [basis[at : at + GRAM_ROWS] for at in range(0, len(basis), GRAM_ROWS)]
        grams = map_in_threads(lambda part: gram(part, 1, 1), parts, thread_count(n_threads, basis.size))
        squares, rotation = np.linalg.eigh(np.sum(grams, axis=0).astype(np.float32))
        squares = np.where(squares > 1e-6 * squares[-1], squares, 0)[::-1]
        scales = np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=squares > 0)
        # Fixed signs, so that what is drawn at random along these directions does not depend on rounding.
        rotation *= np.sign(rotation[np.abs(rotation).argmax(axis=0), np.arange(len(rotation))])
        basis = mode_dot(basis, (rotation[:, ::-1] * scales).T, 1, n_threads=n_threads)
    return basis, squares**0.25

"""A spectral embedding: the leading right singular vectors of a sparse matrix, by subspace iteration."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cmf_core.arrays.types import Array, SparseArray
from cmf_core.flattenings.sparse import Sparse, sparse_times_dense
from cmf_core.runtime.memory import aligned
from cmf_core.runtime.threads import checkpoint, map_in_threads, thread_count
from cmf_core.tensor.products import gram, multiply_modes

GRAM_ROWS = 4096  # summed in fixed parts, so that the number of threads cannot change a bit of the result
MOST_IMAGES = 1 << 26  # numbers between the two products, past which the basis goes through in parts


def gram_times(matrix: Sparse, transposed: Sparse, basis: Array, n_threads: int | None) -> Array:
    """transposed @ matrix @ basis."""
    step = max(MOST_IMAGES // len(matrix.starts) // 32 * 32, 32)
    parts = [
        sparse_times_dense(transposed, sparse_times_dense(matrix, basis[:, at : at + step], n_threads), n_threads)
        for at in range(0, basis.shape[1], step)
    ]
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def singular_vectors(
    matrix: Sparse | SparseArray, transposed: Sparse | SparseArray, start: Array, n_steps: int, n_threads: int | None
) -> tuple[Array, Array]:
    """As many vectors as `start` has columns, and their singular values. Those past the matrix's rank are zero."""
    product = partial(gram_times, Sparse.of(matrix), Sparse.of(transposed), n_threads=n_threads)
    return subspace_iteration(product, start, n_steps, n_threads)


def subspace_iteration(
    product: Callable[[Array], Array], start: Array, n_steps: int, n_threads: int | None
) -> tuple[Array, Array]:
    """`singular_vectors`, of a matrix that is known only by its `gram_times`."""
    basis, squares = aligned(start), np.zeros(start.shape[1])
    for _ in range(n_steps):
        checkpoint()
        basis = aligned(product(basis))
        parts = [basis[at : at + GRAM_ROWS] for at in range(0, len(basis), GRAM_ROWS)]
        grams = map_in_threads(lambda part: gram(part, 1, 1), parts, thread_count(n_threads, basis.size))
        squares, rotation = np.linalg.eigh(np.sum(grams, axis=0).astype(np.float32))
        squares = np.where(squares > 1e-6 * squares[-1], squares, 0)[::-1]
        scales = np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=squares > 0)
        # Fixed signs, so that what is drawn at random along these directions does not depend on rounding.
        rotation *= np.sign(rotation[np.abs(rotation).argmax(axis=0), np.arange(len(rotation))])
        basis = multiply_modes(basis, {1: (rotation[:, ::-1] * scales).T}, n_threads, overwrite=True)
    return basis, squares**0.25

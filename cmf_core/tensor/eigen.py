"""Leading eigenvectors, with signs that do not depend on rounding."""

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.runtime.threads import interruptibly, serial_blas, thread_count

QUICK_EIGEN_DIM = 1_200


def leading_eigenvectors(matrices: list[Array], ranks: list[int], n_threads: int | None) -> list[Array]:
    """For each symmetric float64 matrix, which is overwritten, its leading eigenvectors as columns."""
    vectors = [np.empty((rank, len(matrix))) for matrix, rank in zip(matrices, ranks, strict=True)]
    threads = thread_count(n_threads, sum(len(matrix) ** 3 for matrix in matrices))

    def solve() -> None:
        with serial_blas():
            native.eigen.leading_eigenvectors(matrices, vectors, threads)

    if any(len(matrix) > QUICK_EIGEN_DIM for matrix in matrices):
        interruptibly(solve)
    else:
        solve()
    return [fix_signs(rows[::-1].T) for rows in vectors]


def fix_signs(vectors: Array) -> Array:
    sizes = np.abs(vectors)
    # The first of the largest entries, so that rounding cannot settle a tie between them.
    largest = np.argmax(sizes >= sizes.max(0) * (1 - 1e-6), axis=0)
    return np.ascontiguousarray(vectors * np.sign(vectors[largest, np.arange(vectors.shape[1])]))

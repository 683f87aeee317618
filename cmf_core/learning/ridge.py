"""Ridge regression on sparse terms. It gives a new label its embedding (cold start), and words their effects."""

import numpy as np

from cmf_core.arrays.types import Array, SparseArray
from cmf_core.flattenings.sparse import sparse_times_dense
from cmf_core.runtime.threads import checkpoint

# Beside rows of unit length, a term of one label explains at most half of its embedding.
COLD_START_PRECISION, COLD_START_STEPS = 1.0, 6


def fit_ridge(
    terms: SparseArray,
    targets: Array,
    n_threads: int | None,
    precision: Array | float = COLD_START_PRECISION,
    weights: Array | None = None,
    n_steps: int = COLD_START_STEPS,
) -> Array:
    """The (terms, targets) coefficients, by preconditioned conjugate gradients on all targets at once.

    The prior's `precision` broadcasts to the coefficients, and `weights` to the targets. All are float32.
    """
    transposed = terms.T.tocsr()

    def gathered(by_row: Array) -> Array:
        return sparse_times_dense(transposed, by_row if weights is None else by_row * weights, n_threads)

    residual, squares = gathered(targets), transposed.power(2)
    diagonal = squares.sum(axis=1)[:, None] if weights is None else squares @ weights
    scale = (1 / (diagonal + precision)).astype(np.float32)
    solution, direction = np.zeros_like(residual), scale * residual
    energy = np.einsum("ij,ij->j", residual, direction)
    for _ in range(n_steps):
        checkpoint()
        image = gathered(sparse_times_dense(terms, direction, n_threads))
        image += precision * direction
        step = energy / (np.einsum("ij,ij->j", direction, image) + 1e-20)
        solution += step * direction
        residual -= step * image
        before, energy = energy, np.einsum("ij,ij->j", residual, scaled := scale * residual)
        direction = scaled + energy / (before + 1e-20) * direction
    return solution

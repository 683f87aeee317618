"""Cold start: the embedding that a label's attributes predict."""

import numpy as np

from cmf_core._types import Array, SparseArray
from cmf_core.learning.spectrum import sparse_times_dense

RIDGE = 1.0  # beside rows of unit length: a term of one label explains at most half of its embedding
STEPS = 6


def fit_cold_start(terms: SparseArray, embedding: Array, n_threads: int | None) -> Array:
    """The (terms, width) coefficients of a ridge regression, by preconditioned conjugate gradients on all columns."""
    transposed = terms.T.tocsr()
    residual = sparse_times_dense(transposed, embedding, n_threads)
    scale = (1 / (transposed.power(2).sum(axis=1) + RIDGE)).astype(np.float32)[:, None]
    solution, direction = np.zeros_like(residual), scale * residual
    energy = np.einsum("ij,ij->j", residual, direction)
    for _ in range(STEPS):
        image = sparse_times_dense(transposed, sparse_times_dense(terms, direction, n_threads), n_threads)
        image += RIDGE * direction
        step = energy / (np.einsum("ij,ij->j", direction, image) + 1e-20)
        solution += step * direction
        residual -= step * image
        before, energy = energy, np.einsum("ij,ij->j", residual, scaled := scale * residual)
        direction = scaled + energy / (before + 1e-20) * direction
    return solution

"""The dense features of items that have had no events, predicted from their attributes by ridge regression."""

import numpy as np

from cmf_core._types import Array, SparseArray

RIDGE = 5.0
STEPS = 15


def guess_rows(design: SparseArray, rows: Array, new_design: SparseArray) -> Array:
    """`design` holds the known items' attributes, and `rows` their features."""
    mean = rows.mean(axis=0, dtype=float)
    residual = design.T @ (rows - mean)
    scale = 1 / (design.power(2).sum(axis=0) + RIDGE)[:, None]
    solution, direction = np.zeros_like(residual), scale * residual
    energy = (residual * direction).sum(axis=0)
    for _ in range(STEPS):  # preconditioned conjugate gradients, on all columns at once
        image = design.T @ (design @ direction) + RIDGE * direction
        step = energy / ((direction * image).sum(axis=0) + 1e-300)
        solution += step * direction
        residual -= step * image
        before, energy = energy, (scale * residual**2).sum(axis=0)
        direction = scale * residual + energy / (before + 1e-300) * direction
    return np.asarray(mean + new_design @ solution, np.float32)

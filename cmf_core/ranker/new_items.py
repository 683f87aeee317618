"""Items that have had no events: dense features predicted from their attributes, which also stand in for neighbours."""

from collections.abc import Sequence

import numpy as np

from cmf_core._types import Array, SparseArray
from cmf_core.ranker.features import DENSE_KINDS, NEIGHBOURS_FEATURE
from cmf_core.ranker.lists import Lists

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


def fit_stand_in(lists: Sequence[Lists]) -> Array:
    """The mix of dense features that is nearest to the neighbours feature, which a new item lacks.

    Without it, a blend that leans on neighbours and only corrects them with the bands would rank new items backwards.
    """
    size = len(DENSE_KINDS)
    products = np.zeros((size + 1, size + 1))
    for part in lists:
        rows = part.features[[*range(size), NEIGHBOURS_FEATURE]]
        products += (rows * part.masses) @ rows.T
    gram = products[:size, :size]
    return np.asarray(np.linalg.solve(gram + np.diag(1e-3 * gram.diagonal() + 1e-9), products[:size, size]))

"""Items that have had no events: dense features predicted from their attributes, which also stand in for neighbours."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from cmf_core._types import Array, SparseArray
from cmf_core.ranker.features import DENSE_KINDS, NEIGHBOURS_FEATURE
from cmf_core.ranker.lists import Lists

RIDGE = 5.0
STEPS = 15


class Guess(NamedTuple):
    mean: Array
    coefficients: dict[int, Array]  # by attribute mode: (labels, dense features)


def fit_guess(designs: Mapping[int, SparseArray], rows: Array) -> Guess:
    """A ridge regression of the known items' features, `rows`, on their shares of each attribute's labels."""
    design = sp.hstack([sp.csr_array((len(rows), 0)), *designs.values()], format="csr")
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
    ends = np.cumsum([own.shape[1] for own in designs.values()], dtype=int)
    return Guess(mean, dict(zip(designs, np.split(solution, ends)[:-1], strict=True)))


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

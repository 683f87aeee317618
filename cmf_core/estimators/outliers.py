"""Lone values far beyond all the others, such as a 999999 for "missing", which would decide a whole fit."""

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.reporting.warnings import warn

# How many times further out than the bulk's edge a value must lie. A log-normal tail with a sigma of 2 reaches 5.
GAP = 20
BULK = 0.999  # the quantile that is its edge, so at most one outcome in a thousand is moved
HEAVIEST = 3  # the weight of this rank is the edge, so that the few events of a rare class may all be heavy


def without_far_outcomes(y: Array, known: tuple[float, float] | None = None) -> Array:
    """With the far ones moved to the edge of the rest. `known` is the range that earlier events had."""
    middle = float(np.median(y)) if known is None else sum(known) / 2
    distances, rank = np.abs(y - middle), min(int(BULK * len(y)), len(y) - 3)
    edge = max(
        float(np.partition(distances, rank)[rank]) if rank > len(y) / 2 else 0,
        0 if known is None else known[1] - middle,
    )
    if edge == 0 or not (far := distances > GAP * edge).any():
        return y
    warn(f"y holds {y[far][0]:g}, far beyond its other values; {far.sum()} such count as the most extreme of those")
    return np.where(far, middle + np.sign(y - middle) * edge, y)


def without_far_weights(weights: Array, known: float = 0) -> Array:
    """`known` is the largest that earlier events had."""
    edge = max(float(np.partition(weights, -HEAVIEST)[-HEAVIEST]) if len(weights) >= 2 * HEAVIEST else 0, known)
    if edge == 0 or weights.max() <= GAP * edge:
        return weights
    warn(f"sample_weight holds {weights.max():g}, far above its other values; it counts as {GAP * edge:g}")
    return np.minimum(weights, GAP * edge)

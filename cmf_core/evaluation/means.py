"""The baseline that a predictor must beat: a shrunken mean for each label."""

from collections.abc import Sequence

import numpy as np

from cmf_core.arrays.types import Array

PRIOR_EVENTS = 5  # the pseudo-count that shrinks a label's mean
SWEEPS = 5


def label_means(train: Sequence[Array], y: Array, test: Sequence[Array], weights: Array | None = None) -> Array:
    """The overall mean plus each label's shrunken effect. `train` and `test` hold a column of codes for each mode."""
    weights = np.ones(len(y)) if weights is None else weights / weights.mean()
    mean = np.average(y, weights=weights)
    residual = y - mean
    effects = [np.zeros(max(seen.max(), asked.max()) + 1) for seen, asked in zip(train, test, strict=True)]
    masses = [np.bincount(codes, weights, len(effect)) for codes, effect in zip(train, effects, strict=True)]
    for _ in range(SWEEPS):
        for codes, effect, mass in zip(train, effects, masses, strict=True):
            step = (np.bincount(codes, weights * residual, len(effect)) - PRIOR_EVENTS * effect) / (mass + PRIOR_EVENTS)
            effect += step
            residual -= step[codes]
    return np.asarray(mean + sum(effect[codes] for effect, codes in zip(effects, test, strict=True)))

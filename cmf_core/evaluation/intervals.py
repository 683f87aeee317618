"""95% intervals, from a bootstrap over units that are independent: users, or events with their copies."""

import numpy as np
from scipy.special import ndtr, stdtrit

from cmf_core.arrays.types import Array
from cmf_core.evaluation.metrics import Figure

RESAMPLES = 2000  # so that 50 lie beyond each end of a 95% interval
MOST_BLOCKS = 400  # more units are pooled at random, which bounds the cost and moves a width by about 4%


class Bootstrap:
    """One set of resamples for every figure, so that differences are paired.

    A resample's figure is taken from the influences, which is exact for a mean and spares a sort for the others.
    """

    def __init__(self, units: Array, seed: int) -> None:
        rng = np.random.default_rng(seed)
        distinct, numbers = np.unique(units, return_inverse=True)
        self._n = n = min(len(distinct), MOST_BLOCKS)
        self._blocks = rng.permutation(len(distinct))[numbers] % n
        drawn = rng.integers(n, size=(RESAMPLES, n)) + n * np.arange(RESAMPLES)[:, None]
        self._counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)

    def interval(self, figure: Figure) -> tuple[float, float]:
        """NaN where one unit is all that there is."""
        if self._n < 2 or np.isnan(figure.value):
            return np.nan, np.nan
        # Plain percentiles are too close together when units are few, so they are set as Student's t would be.
        tail = ndtr(np.sqrt(self._n / (self._n - 1)) * stdtrit(self._n - 1, 0.025))
        moves = self._counts @ np.bincount(self._blocks, figure.influence, self._n)
        low, high = figure.value + np.quantile(moves, [tail, 1 - tail])
        return float(low), float(high)

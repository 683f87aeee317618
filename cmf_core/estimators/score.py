"""One fitted score: its terms, and what the second stage makes of their contributions."""

from typing import NamedTuple

import numpy as np

from cmf_core._types import Array
from cmf_core.estimators.reading import Located, Reader
from cmf_core.estimators.second_stage import SecondStage
from cmf_core.estimators.terms import State
from cmf_core.estimators.variances import Variances


class Score(NamedTuple):
    mean: float  # of the training outcomes, as is `spread`; the terms fit them standardised
    spread: float
    logistic: bool
    variances: Variances
    states: list[State]  # by flattening
    mean_square: float  # of the training residuals
    leading: list[int]  # the flattenings that the second stage reads
    second_stage: SecondStage
    guarded: list[int]  # modes in which new labels were too rare in training for the second stage to know them
    importances: Array  # the held-out variance of each flattening's contribution, and last of the adjustment

    @property
    def line(self) -> tuple[float, float]:
        """From the terms' sum to a logit, or to the outcome's own units."""
        intercept, slope = self.second_stage.line.tolist()
        return (intercept, slope) if self.logistic else (self.mean + self.spread * intercept, self.spread * slope)

    def _read(self, reader: Reader, located: Located) -> tuple[Array, Array, Array]:
        """The contributions, their sum and the adjustment."""
        parts = reader.contributions(located)
        features, totals = reader.features(located, parts)
        adjustment = self.second_stage.adjustment(features)
        for mode in located.events.unknown:
            if mode in self.guarded:
                adjustment *= located.events.codes[mode] >= 0
        return parts, totals, adjustment if self.logistic else adjustment * self.spread

    def raw(self, reader: Reader, located: Located) -> Array:
        _, totals, adjustment = self._read(reader, located)
        intercept, slope = self.line
        return intercept + slope * totals + adjustment

    def explain(self, reader: Reader, located: Located) -> Array:
        """Rows that sum to `raw`: the intercept, each flattening, and the adjustment."""
        parts, _, adjustment = self._read(reader, located)
        intercept, slope = self.line
        return np.vstack([np.full(len(adjustment), intercept), slope * parts.astype(float), adjustment])

"""One fitted score: its terms, and what the second stage makes of their contributions."""

from typing import NamedTuple

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.estimators.reading import EncodedBatch, Reader
from cmf_core.estimators.second_stage import N_BLOCKS, SecondStage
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
    numbered: list[int]  # the lone flattenings whose mode's numbers it reads
    second_stage: SecondStage
    guarded: list[int]  # modes in which new labels were too rare in training for the second stage to know them
    importances: Array  # the held-out variance of each flattening's part

    @property
    def line(self) -> tuple[float, float]:
        """From the terms' sum to a logit, or to the outcome's own units."""
        intercept, slope = self.second_stage.line.tolist()
        return (intercept, slope) if self.logistic else (self.mean + self.spread * intercept, self.spread * slope)

    def _guard(self, encoded: EncodedBatch, adjustment: Array) -> None:
        for mode in encoded.events.unknown:
            if mode in self.guarded:
                adjustment *= encoded.known(mode)

    def raw(self, reader: Reader, encoded: EncodedBatch) -> Array:
        features, totals = reader.features(encoded, reader.contributions(encoded))
        adjustment, (intercept, slope) = self.second_stage.adjustment(features), self.line
        self._guard(encoded, adjustment)
        return intercept + slope * totals + (adjustment if self.logistic else adjustment * self.spread)

    def explain(self, reader: Reader, encoded: EncodedBatch) -> Array:
        """Rows that sum to `raw`: the intercept, and each flattening."""
        parts = reader.contributions(encoded)
        rows = self.adjustment_by_flattening(parts, reader.features(encoded, parts)[0])
        self._guard(encoded, rows)
        rows[0] += self.line[0]
        rows[1:] += self.line[1] * parts.astype(float)
        return rows

    def adjustment_by_flattening(self, parts: Array, features: Array) -> Array:
        """A constant, and then a row for each flattening. What the sum earns goes to its parts, by their sizes."""
        constant, shares = self.second_stage.shares(features)
        rows, sizes = np.zeros((1 + len(parts), parts.shape[1])), np.abs(parts, dtype=float)
        total = sizes.sum(axis=0)
        rows[0], rows[1:] = constant + shares[0] * (total == 0), sizes * (shares[0] / np.maximum(total, 1e-300))
        by_leading, by_number = np.split(shares[1:], [N_BLOCKS * len(self.leading)])
        rows[1:][self.leading] += by_leading.reshape(N_BLOCKS, len(self.leading), -1).sum(axis=0)
        rows[1:][self.numbered] += by_number
        return rows if self.logistic else rows * self.spread

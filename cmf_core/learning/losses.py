"""The pointwise losses: log-loss, and half the squared error."""

from typing import NamedTuple

import numpy as np

from cmf_core.arrays.types import Array


def sigmoid(raw: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(np.minimum(-raw, 80))))


def _softplus(raw: Array) -> Array:
    return np.asarray(np.maximum(raw, 0) + np.log(1 + np.exp(-np.minimum(np.abs(raw), 80))))


class Loss(NamedTuple):
    outcomes: Array  # float32, as is the next
    weights: Array
    logistic: bool

    def of_first(self, n_events: int) -> Loss:
        return Loss(self.outcomes[:n_events], self.weights[:n_events], self.logistic)

    def gradient_hessian(self, raw: Array, rows: slice) -> tuple[Array, Array]:
        """At some events' scores. The gradient is the negative one."""
        weights = self.weights[rows]
        if not self.logistic:
            return weights * (self.outcomes[rows] - raw), weights
        chances = sigmoid(raw)
        return weights * (self.outcomes[rows] - chances), weights * (chances * (1 - chances) + 1e-6)

    def by_event(self, raw: Array) -> Array:
        losses = _softplus(raw) - self.outcomes * raw if self.logistic else (self.outcomes - raw) ** 2 / 2
        return np.asarray(self.weights * losses)

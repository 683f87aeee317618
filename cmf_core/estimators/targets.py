"""What an estimator predicts: classes, or a number within the range seen in training."""

from typing import Any, NamedTuple

import numpy as np

from cmf_core.arrays.documents import read_value
from cmf_core.arrays.types import Array, Document
from cmf_core.learning.losses import sigmoid

BOTH_SIGNS = np.array([[-1.0], [1.0]])


class Target(NamedTuple):
    classes: Array | None = None  # sorted. Two classes share one score, and more have one each.
    low: float = 0.0
    high: float = 0.0

    @property
    def n_scores(self) -> int:
        return 1 if self.classes is None or len(self.classes) == 2 else len(self.classes)

    def outcomes(self, y: Array) -> list[Array]:
        """For each score, what it is fitted to. A classifier's y holds class numbers."""
        return [y] if self.classes is None else [y == number for number in range(len(self.classes))[-self.n_scores :]]

    def widened(self, y: Array) -> Target:
        if self.classes is not None:
            return self
        return Target(None, min(self.low, float(y.min())), max(self.high, float(y.max())))

    def predictions(self, raw: Array) -> Array:
        """From (scores, events) to (classes, events) of probabilities, or to (1, events) of numbers."""
        if self.classes is None:
            return np.minimum(np.maximum(raw, self.low), self.high)
        if len(raw) == 1:
            return sigmoid(raw * BOTH_SIGNS)
        chances = sigmoid(raw)
        return np.asarray(chances / sum(chances))

    def score_of(self, number: int) -> tuple[int, int]:
        """Which score speaks for a class, and with what sign."""
        if self.classes is None or self.n_scores > 1:
            return number, 1
        return 0, 1 if number else -1

    def ranked(self, raw: Array, number: int) -> tuple[Array, Array]:
        """Keys to order events by, which neither clip nor saturate where that can be helped, and their predictions."""
        predictions = self.predictions(raw)[number].copy()  # a view would hold every class's
        return predictions if self.n_scores > 1 else raw[0] * self.score_of(number)[1], predictions

    def to_document(self) -> Document:
        if self.classes is None:
            return {"low": self.low, "high": self.high}
        return {
            "classes": self.classes.tolist(),
            "kind": self.classes.dtype.str if self.classes.dtype.kind in "biuf" else self.classes.dtype.kind,
        }

    @classmethod
    def from_document(cls, document: Document) -> Target:
        if "classes" not in document:
            return cls(None, read_value(document, "low", float), read_value(document, "high", float))
        kind: Any = read_value(document, "kind", str)
        if kind not in ("U", "O") and np.dtype(kind).kind not in "biuf":
            raise ValueError("the classes are neither numbers nor text")
        classes = np.array(read_value(document, "classes", list), kind)
        if classes.ndim != 1 or len(classes) < 2:
            raise ValueError("a classifier has two classes or more")
        return cls(classes)

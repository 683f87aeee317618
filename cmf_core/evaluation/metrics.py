"""Metrics of predictions and of top-k lists."""

import numpy as np

from cmf_core._types import Array


def _at_thresholds(truth: Array, scores: Array, weights: Array | None) -> tuple[Array, Array]:
    """The weight of positives and of negatives at each distinct score, highest first."""
    order = np.argsort(-scores)
    ordered = scores[order]
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    mass = np.ones(len(order)) if weights is None else weights[order]
    positive = truth[order].astype(bool)
    return np.add.reduceat(mass * positive, starts), np.add.reduceat(mass * ~positive, starts)


def auroc(truth: Array, scores: Array, weights: Array | None = None) -> float:
    """The chance that a positive outscores a negative, with ties as half. NaN without both."""
    positives, negatives = _at_thresholds(truth, scores, weights)
    pairs = positives.sum() * negatives.sum()
    return float((negatives * (np.cumsum(positives) - positives / 2)).sum() / pairs) if pairs else np.nan


def average_precision(truth: Array, scores: Array, weights: Array | None = None) -> float:
    positives, negatives = _at_thresholds(truth, scores, weights)
    precision = np.cumsum(positives) / np.maximum(np.cumsum(positives + negatives), np.finfo(float).tiny)
    return float((positives * precision).sum() / positives.sum()) if positives.any() else np.nan


def log_loss(classes: Array, probabilities: Array, weights: Array | None = None) -> float:
    """`classes` holds column numbers of `probabilities`."""
    right = probabilities[np.arange(len(classes)), classes]
    return float(np.average(-np.log(np.maximum(right, np.finfo(float).eps)), weights=weights))


def rmse(truth: Array, predictions: Array, weights: Array | None = None) -> float:
    return float(np.sqrt(np.average((truth - predictions) ** 2, weights=weights)))


def ndcg(hit_rows: Array, hit_ranks: Array, n_relevant: Array, k: int) -> float:
    """The mean over lists, given the row and rank (from 1) of every relevant item that they hold."""
    gains = np.bincount(hit_rows, 1 / np.log2(hit_ranks + 1), len(n_relevant))
    ideal = np.cumsum(1 / np.log2(np.arange(min(k, n_relevant.max())) + 2))
    return float(np.mean(gains / ideal[np.minimum(n_relevant, k) - 1]))


def recall(hit_rows: Array, n_relevant: Array) -> float:
    return float(np.mean(np.bincount(hit_rows, minlength=len(n_relevant)) / n_relevant))

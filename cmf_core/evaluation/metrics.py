"""Metrics of predictions and of top-k lists, with each event's or list's part in them, which intervals need."""

from typing import NamedTuple

import numpy as np

from cmf_core.arrays.types import Array

LOWER_IS_BETTER = ("rmse", "log_loss")


class Figure(NamedTuple):
    value: float
    influence: Array  # by event or list: to first order, how the value moves if that one counts once more


def mean_of(values: Array, weights: Array | None = None) -> Figure:
    shares = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    mean = float(np.average(values, weights=weights))
    return Figure(mean, shares * (values - mean))


def separation(truth: Array, scores: Array, weights: Array | None = None) -> tuple[Figure, Figure]:
    """AUROC, with the influences of DeLong et al. (1988), and average precision. NaN without both classes."""
    positive, mass = truth.astype(bool), np.ones(len(truth)) if weights is None else weights
    level = np.unique(-scores, return_inverse=True)[1]
    positives, negatives = np.bincount(level, mass * positive), np.bincount(level, mass * ~positive)
    n_positives, n_negatives = positives.sum(), negatives.sum()
    if not (n_positives and n_negatives):
        unknown = Figure(np.nan, np.full(len(truth), np.nan))
        return unknown, unknown

    above = (positives.cumsum() - positives / 2) / n_positives
    below = 1 - (negatives.cumsum() - negatives / 2) / n_negatives
    area = float((negatives * above).sum() / n_negatives)
    on_area = np.where(positive, (below[level] - area) / n_positives, (above[level] - area) / n_negatives)

    listed = np.maximum((positives + negatives).cumsum(), np.finfo(float).tiny)
    precision = positives.cumsum() / listed
    average = float((positives * precision).sum() / n_positives)
    # An event also moves the precision at every positive that scores no more than it does.
    raised, diluted = (np.cumsum((positives / listed * own)[::-1])[::-1] for own in (1, precision))
    on_average = (positive * (precision + raised - average)[level] - diluted[level]) / n_positives
    return Figure(area, mass * on_area), Figure(average, mass * on_average)


def log_loss(classes: Array, probabilities: Array, weights: Array | None = None) -> Figure:
    """`classes` holds column numbers of `probabilities`."""
    right = probabilities[np.arange(len(classes)), classes]
    return mean_of(-np.log(np.maximum(right, np.finfo(float).eps)), weights)


def rmse(truth: Array, predictions: Array, weights: Array | None = None) -> Figure:
    squared = mean_of((truth - predictions) ** 2, weights)
    root = float(np.sqrt(squared.value))
    return Figure(root, squared.influence / (2 * root or 1))


def recall(hit_rows: Array, n_relevant: Array) -> Figure:
    return mean_of(np.bincount(hit_rows, minlength=len(n_relevant)) / n_relevant)


def coverage(rows: Array, items: Array, n_lists: int, n_offered: int) -> Figure:
    """A list's influence is the jackknife's: the items that no other list holds."""
    counts = np.bincount(items, minlength=1)
    alone = np.bincount(rows[counts[items] == 1], minlength=n_lists) / n_offered
    return Figure(np.count_nonzero(counts) / n_offered, alone - alone.mean())

"""From the first stage's sum to a calibrated score, learned on events that the first stage did not see.

A line calibrates the sum. An adjustment then reads each leading flattening's contribution, weight, mean outcome and
excess error, through a ridge whose strength follows the evidence, so that it stays at zero where it has nothing to add.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from cmf_core import _native
from cmf_core._threads import map_in_threads
from cmf_core._types import Array
from cmf_core.estimators.trees import Trees, boost

NEWTON_STEPS = 4
N_BLOCKS = 4  # features for each leading flattening; the sum itself comes before them all
CUBED_BLOCKS = (0, 2)
CHUNK = 4096
CLIP = 5.0
LEAST_SPREAD = 0.05  # so that a feature that hardly varies is not magnified
LEAST_EVIDENCE = 1.0
# Two events of one cell are each in the other's features, so the evidence counts their agreement twice.
TEMPER = 0.5


class SecondStage(NamedTuple):
    line: Array  # intercept and slope of the calibration alone
    adjusted_line: Array
    centres: Array  # (n_features, 1), as are the next
    scales: Array
    coefficients: Array  # (3, n_features): of each standardised feature, of it times the sum, and of its cube
    trees: Trees | None

    def adjustment(self, features: Array) -> Array:
        """What is added to the calibrated sum."""
        intercept, slope = (self.adjusted_line - self.line).tolist()
        extra = np.empty(features.shape[1])
        _native.boosting.polynomial(
            extra, features, intercept, slope, self.centres, self.scales, CLIP, self.coefficients
        )
        if self.trees is not None:
            self.trees.add_to(extra, features)
        return extra


def sigmoid(raw: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(np.minimum(-raw, 80))))


def _softplus(raw: Array) -> Array:
    return np.asarray(np.maximum(raw, 0) + np.log(1 + np.exp(-np.minimum(np.abs(raw), 80))))


@dataclass
class _Loss:
    """Log-loss, or squared error over twice its variance."""

    outcomes: Array
    weights: Array
    logistic: bool

    def slopes(self, raw: Array, rows: slice) -> tuple[Array, Array]:
        """The negative gradient and the curvature."""
        weights = self.weights[rows]
        if not self.logistic:
            return weights * (self.outcomes[rows] - raw), weights
        chances = sigmoid(raw)
        return weights * (self.outcomes[rows] - chances), weights * (chances * (1 - chances) + 1e-6)

    def total(self, raw: Array, rows: slice) -> float:
        outcomes = self.outcomes[rows]
        losses = _softplus(raw) - outcomes * raw if self.logistic else (outcomes - raw) ** 2 / 2
        return float((self.weights[rows] * losses).sum(dtype=float))


def _design(features: Array, centres: Array, scales: Array) -> Array:
    standard = features - centres
    standard *= scales
    np.clip(standard, -CLIP, CLIP, out=standard)
    rest = standard[1:]
    cubed = rest.reshape(N_BLOCKS, -1, rest.shape[1])[list(CUBED_BLOCKS)].reshape(-1, rest.shape[1])
    return np.concatenate(
        [np.ones_like(features[:1]), features[:1], rest, rest * standard[0], cubed * cubed * cubed / 3]
    )


def _covariance_root(hessian: Array, precision: Array) -> Array:
    """R such that R'R is the inverse of the Hessian with the prior's precision on its diagonal."""
    matrix = hessian + np.diag(precision)
    lower, failed = scipy.linalg.lapack.dpotrf(matrix, lower=True)
    if not failed:
        return np.asarray(scipy.linalg.lapack.dtrtri(lower, lower=True, overwrite_c=True)[0])
    values, vectors = np.linalg.eigh(matrix)  # rounding has left a direction with less than the prior's curvature
    return np.asarray((vectors / np.sqrt(np.maximum(values, precision.min()))).T)


def _newton(
    designs: Sequence[Array],
    loss: _Loss,
    prior: tuple[Array, Array],
    start: Array,
    n_steps: int,
    groups: Sequence[slice],
    n_threads: int,
) -> tuple[Array, float]:
    """Penalised Newton steps over chunks of events. Each group's ridge is set to maximise the evidence.

    Also returns the log Bayes factor for the groups' coefficients, those after the first two, against their absence.
    """
    (centre, precision), beta = prior, start

    def normal_equations(chunk: int) -> tuple[Array, Array]:
        design = designs[chunk]
        gradient, curvature = loss.slopes(beta.astype(np.float32) @ design, slice(chunk * CHUNK, (chunk + 1) * CHUNK))
        scaled = design * np.sqrt(curvature)
        return (scaled @ scaled.T).astype(float), design @ gradient

    @lru_cache(2)  # a step's accepted trial is the next step's start
    def total_loss(coefficients: bytes) -> float:
        trial = np.frombuffer(coefficients, np.float32)
        return loss.total(np.concatenate([trial @ design for design in designs]), slice(None))

    def objective(trial: Array) -> float:
        return total_loss(trial.astype(np.float32).tobytes()) + float(precision @ (trial - centre) ** 2) / 2

    for step in range(n_steps):
        before = beta
        if step == 0 or loss.logistic:
            parts = map_in_threads(normal_equations, range(len(designs)), n_threads)
            hessian, gradient = (np.sum(part, axis=0, dtype=float) for part in zip(*parts, strict=True))
            hessian[np.diag_indices_from(hessian)] *= 1 + 1e-5  # above float32 rounding, so it stays positive definite
            target = hessian @ beta + gradient
        for _ in range(4 if groups else 1):
            root = _covariance_root(hessian, precision)
            beta = root @ (target + precision * centre) @ root
            determined = 1 - precision * np.einsum("ij,ij->j", root, root)
            for group in groups:
                precision[group] = min(max(determined[group].sum() / (beta[group] @ beta[group] + 1e-12), 10), 1e7)
        if loss.logistic:
            # A whole step overshoots where a class is rare and predictable, since the curvature there is near zero.
            bar = objective(before)
            trials = (before + (beta - before) / 2**halvings for halvings in range(12))
            beta = next((trial for trial in trials if objective(trial) <= bar), before)
    root = _covariance_root(TEMPER * hessian, precision)
    covariance = root.T @ root
    own, spread = (covariance @ (TEMPER * target + precision * centre))[2:], covariance[2:, 2:]
    log_ratio = np.linalg.slogdet(spread)[1] + np.log(precision[2:]).sum()
    return beta, float(own @ np.linalg.solve(spread, own) + log_ratio) / 2


def fit_second_stage(
    features: Array,
    outcomes: Array,
    weights: Array,
    line: Array,
    logistic: bool,
    rng: np.random.Generator,
    n_threads: int,
) -> SecondStage:
    """`line` is the calibration to expect before these events are seen."""
    if not logistic:
        weights = weights / np.float32(np.average((outcomes - features[0]) ** 2, weights=weights) + 1e-6)
    loss, chunks = _Loss(outcomes, weights, logistic), [slice(at, at + CHUNK) for at in range(0, len(outcomes), CHUNK)]
    centres = features.mean(1, keepdims=True)
    # Each by its spread where it is not zero. A cell that seldom repeats would otherwise get a large, noisy effect,
    # which every training row then feels, as its own cell has always been seen.
    present = np.maximum(np.count_nonzero(features, axis=1, keepdims=True), 1) / len(outcomes)
    scales = (1 / (features.std(1, keepdims=True) / np.sqrt(present) + LEAST_SPREAD)).astype(np.float32)
    designs = map_in_threads(lambda rows: _design(features[:, rows], centres, scales), chunks, n_threads)

    precision = np.array([1.0, 4 / line[1] ** 2])
    calibration, _ = _newton([design[:2] for design in designs], loss, (line, precision), line * [1, 0.5], 8, [], 1)
    n_leading, zeros = (len(features) - 1) // N_BLOCKS, np.zeros(len(designs[0]) - 2)
    groups = [slice(at, at + n_leading) for at in range(2, len(designs[0]), n_leading)]
    prior = np.r_[line, zeros], np.r_[precision, zeros + 1000]
    beta, evidence = _newton(designs, loss, prior, np.r_[calibration, zeros], NEWTON_STEPS, groups, n_threads)
    if evidence < LEAST_EVIDENCE:
        beta = np.r_[calibration, zeros]

    by_block = np.zeros((3, N_BLOCKS, n_leading), np.float32)
    by_block[:2] = beta[2 : 2 + 2 * N_BLOCKS * n_leading].reshape(2, N_BLOCKS, -1)
    by_block[2, list(CUBED_BLOCKS)] = beta[2 + 2 * N_BLOCKS * n_leading :].reshape(len(CUBED_BLOCKS), -1) / 3
    raw = np.concatenate([beta.astype(np.float32) @ design for design in designs])
    del designs
    trees = boost(features, raw, loss.slopes, loss.total, rng, n_threads)
    return SecondStage(calibration, beta[:2], centres, scales, np.pad(by_block.reshape(3, -1), [(0, 0), (1, 0)]), trees)

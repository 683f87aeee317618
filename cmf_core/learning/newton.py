"""Ridge and logistic regression by Newton's method, with prior precisions that maximise the evidence (MacKay, 1992)."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import scipy

from cmf_core.arrays.types import Array
from cmf_core.learning.losses import Loss
from cmf_core.runtime.threads import map_in_threads

CHUNK = 4096  # events in each design but the last
# Two events of one cell are each in the other's features, so the evidence counts their agreement twice.
TEMPER = 0.5


def _covariance_root(hessian: Array, precision: Array) -> Array:
    """R such that R'R is the inverse of the Hessian with the prior's precision on its diagonal."""
    matrix = hessian + np.diag(precision)
    lower, failed = scipy.linalg.lapack.dpotrf(matrix, lower=True)
    if not failed:
        return np.asarray(scipy.linalg.lapack.dtrtri(lower, lower=True, overwrite_c=True)[0])
    values, vectors = np.linalg.eigh(matrix)  # rounding has left a direction with less than the prior's curvature
    return np.asarray((vectors / np.sqrt(np.maximum(values, precision.min()))).T)


def newton(
    designs: Sequence[Array],
    loss: Loss,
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
        gradient, curvature = loss.gradient_hessian(
            beta.astype(np.float32) @ design, slice(chunk * CHUNK, (chunk + 1) * CHUNK)
        )
        scaled = design * np.sqrt(curvature)
        return (scaled @ scaled.T).astype(float), design @ gradient

    @lru_cache(2)  # a step's accepted trial is the next step's start
    def total_loss(coefficients: bytes) -> float:
        trial = np.frombuffer(coefficients, np.float32)
        return float(loss.by_event(np.concatenate([trial @ design for design in designs])).sum(dtype=float))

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

"""Learning a blend's weights from lists: a softmax fit, then a short climb of a smooth rank metric."""

from collections.abc import Sequence

import numpy as np
import scipy  # which loads `optimize` at its first use, and so not for a model that only answers

from cmf_core import _native
from cmf_core._threads import checkpoint, thread_count
from cmf_core._types import Array
from cmf_core.ranker.lists import Lists

RIDGE = 10.0
NEWTON_STEPS = 12
RANK_SCALE = 5.0
TRUST = 10.0  # the variance of the climb's prior, in the softmax fit's standard errors
CLIMB_STEPS = 10


class _Problem:
    """Lists with their features centred within each list and scaled."""

    def __init__(self, lists: Sequence[Lists], used: Array) -> None:
        self.targets, self.masses, self.sizes = (np.concatenate([part[i] for part in lists]) for i in (1, 2, 3))
        self.targets *= np.count_nonzero(self.targets) / self.targets.sum()
        self.starts = np.concatenate([[0], np.cumsum(self.sizes)]).astype(np.int64)
        features = np.hstack([part.features[used] for part in lists])
        features -= self.spread_out(self.sums(features) / self.sizes.astype(np.float32))
        self.spreads = np.sqrt(np.einsum("fc,fc->f", features, features) / features.shape[1]) + np.float32(1e-3)
        features /= self.spreads[:, None]
        self.features = features

    def sums(self, values: Array) -> Array:
        return np.asarray(np.add.reduceat(values, self.starts[:-1], axis=-1))

    def spread_out(self, by_list: Array) -> Array:
        return np.repeat(by_list, self.sizes, axis=-1)

    def scores(self, weights: Array) -> Array:
        """Less each list's highest."""
        scores = weights.astype(np.float32) @ self.features
        scores -= self.spread_out(np.maximum.reduceat(scores, self.starts[:-1]))
        return np.asarray(scores)


def _odds(scores: Array) -> Array:
    return np.asarray(np.exp(np.maximum(scores, -40)))


def _fit_softmax(problem: _Problem, centre: Array, weights: Array) -> tuple[Array, Array]:
    """Newton's method. Also returns a square root of the weights' covariance."""
    features, hits, observed = problem.features, problem.sums(problem.targets), problem.features @ problem.targets

    def evaluate(trial: Array) -> tuple[float, Array]:
        scores = problem.scores(trial)
        odds = _odds(scores) * problem.masses
        totals = problem.sums(odds)
        loss = hits @ np.log(totals, dtype=float) - problem.targets @ scores + RIDGE / 2 * ((trial - centre) ** 2).sum()
        return float(loss), odds * problem.spread_out(hits / totals)

    loss, expected = evaluate(weights)
    for _ in range(NEWTON_STEPS):
        checkpoint()
        weighted = features * expected
        sums = problem.sums(weighted).astype(float)
        curvatures, axes = np.linalg.eigh(weighted @ features.T - (sums / hits) @ sums.T)
        errors = axes / np.sqrt(np.maximum(curvatures, 0) + RIDGE)
        step, before = errors @ (errors.T @ (observed - sums.sum(axis=1) - RIDGE * (weights - centre))), loss
        for _ in range(10):
            trial_loss, trial_expected = evaluate(weights + step)
            if trial_loss <= loss:
                weights, loss, expected = weights + step, trial_loss, trial_expected
                break
            step /= 2
        if before - loss < 1e-3 * hits.sum():
            break
    return weights, errors


def _climb(problem: _Problem, weights: Array, errors: Array, n_threads: int | None) -> Array:
    rivals, longest = problem.masses * (problem.targets == 0), int(problem.sizes.max())
    gains, slopes = np.empty(len(problem.sizes)), np.empty_like(rivals)
    threads = thread_count(n_threads, 4 * len(rivals))

    def objective(move: Array) -> tuple[float, Array]:
        odds = _odds(problem.scores(weights + errors @ move))
        _native.ranking.soft_gains(
            gains, slopes, odds, problem.targets, rivals, problem.starts, longest, RANK_SCALE, threads
        )
        return float(move @ move / (2 * TRUST) - gains.sum()), move / TRUST - errors.T @ (problem.features @ slopes)

    best = scipy.optimize.minimize(
        objective,
        np.zeros(len(weights)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": CLIMB_STEPS, "maxfun": 2 * CLIMB_STEPS},
    )
    return np.asarray(weights + errors @ best.x)


def learn_blend(
    lists: Sequence[Lists], prior: Array, start: Array, used: Array, climb: bool, n_threads: int | None
) -> Array:
    """A weight for each feature. Those that are not `used` keep their prior."""
    if not lists:
        return prior
    problem = _Problem(lists, used)
    weights, errors = _fit_softmax(problem, prior[used] * problem.spreads, start[used] * problem.spreads)
    blend = prior.copy()
    blend[used] = (_climb(problem, weights, errors, n_threads) if climb else weights) / problem.spreads
    return blend

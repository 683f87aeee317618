"""Each term's variance, learned by matching the fit against a twin fit on outcomes simulated from those variances."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.estimators.space import Space
from cmf_core.estimators.terms import CELLS, Solver, State
from cmf_core.estimators.training_data import TrainingData
from cmf_core.runtime.threads import RUN, for_runs, map_in_threads
from cmf_core.tables.dependence import impurity

UPDATES = 5  # each costs four sweeps, and these are most of a long fit's time
SWEEPS_PER_UPDATE = 2  # the twin is as far from convergence as the fit, so their ratio needs few
PSEUDO_NUMBERS = 5.0  # steadies the ratio for a term with few numbers
MOST_GROWTH = 4.0  # in one update, so that a ratio of small sums cannot overshoot
DEAD = 2e-3  # a shrinking term is dropped below this share of the noise


class Variances(NamedTuple):
    noise: float
    terms: list[dict[int, float]]  # by flattening, then by term


def _starting_variances(space: Space, n_with_terms: int, noise: float) -> list[dict[int, float]]:
    """Half the outcome's variance, shared out by how much each flattening's modes vary."""
    variety = [impurity(counts) + 1e-6 for counts in space.counts]
    shares = [
        dict.fromkeys(
            [*(mode for mode in modes if mode in space.coordinates and len(modes) <= 2), CELLS],
            math.prod(variety[mode] for mode in modes) ** 2,
        )
        if number < n_with_terms
        else {}
        for number, (modes, _) in enumerate(space.flattenings)
    ]
    total = sum(sum(own.values()) for own in shares)
    return [{key: max(noise * share / total, 1e-9) for key, share in own.items()} for own in shares]


def _square(values: Array) -> float:
    return float(np.vdot(values, values))


def _normal(shape: tuple[int, ...], spread: float, rng: np.random.Generator, n_threads: int) -> Array:
    values = np.empty(math.prod(shape), np.float32)
    streams = [rng, *rng.spawn(len(values) // RUN)] if len(values) > RUN else [rng]

    def draw(run: slice) -> None:
        streams[run.start // RUN].standard_normal(dtype=np.float32, out=values[run])
        values[run] *= spread

    for_runs(draw, len(values), n_threads)
    return values.reshape(shape)


def _rescaled(truth: Array, fitted: Array, factor: float, n_threads: int) -> Array:
    """Scale both in place, and give what their difference has lost."""
    lost = np.empty_like(truth)

    def scale(run: slice) -> None:
        np.multiply(truth[run] - fitted[run], 1 - factor, out=lost[run])
        truth[run] *= factor
        fitted[run] *= factor

    for_runs(scale, len(truth), n_threads)
    return lost


class _Fit:
    """Terms that are fitted to some outcomes, and what they leave of them."""

    def __init__(self, solver: Solver, states: list[State], residuals: Array) -> None:
        self.solver, self.states, self.residuals = solver, states, residuals
        self._shifts: dict[int, State] = {}

    def shift(self, number: int, key: int, values: Array) -> None:
        """Note numbers of a term, which the next `settle` takes off the residuals."""
        self._shifts.setdefault(number, State({}, self.states[number].masses)).values[key] = values

    def settle(self, variances: Variances, weights: Array) -> float:
        """Sweep, and give the weighted sum of squared residuals."""
        self.solver.subtract(self._shifts, self.residuals)
        self._shifts = {}
        steps = self.solver.steps(self.states, variances.terms, variances.noise)
        self.solver.sweep(steps, SWEEPS_PER_UPDATE, weights, self.residuals)
        return float((weights * self.residuals) @ self.residuals)


def learn_variances(
    data: TrainingData, outcomes: Array, rng: np.random.Generator, advance: Callable[[int], object]
) -> Variances:
    """For outcomes of zero mean and unit variance."""
    noise, weights, solver = 0.5, data.log.weights, data.solver()
    by_task, by_event = data.threads
    terms = _starting_variances(data.space, data.n_with_terms, noise)
    states = [solver.zero_state(i, list(own), data.cell_weights[i]) for i, own in enumerate(terms)]
    real = _Fit(solver, states, outcomes.copy())

    truths = [
        {key: _normal(array.shape, math.sqrt(own[key]), rng, by_event) for key, array in state.values.items()}
        for state, own in zip(states, terms, strict=True)
    ]
    jitter = data.log.order.arranged(_normal(outcomes.shape, 1, rng, by_event), by_event) / np.sqrt(weights)
    blank = [State({key: np.zeros(a.shape, a.dtype) for key, a in own.values.items()}, own.masses) for own in states]
    twin = _Fit(data.solver(), blank, jitter * math.sqrt(noise))
    for i, truth in enumerate(truths):
        for key, values in truth.items():
            twin.shift(i, key, -values)

    rising: dict[tuple[int, int], bool] = {}
    for _ in range(UPDATES):
        settle = partial(_Fit.settle, variances=Variances(noise, terms), weights=weights)
        real_error, twin_error = map_in_threads(settle, (real, twin), by_task)
        for i, own in enumerate(terms):
            for key, variance in list(own.items()):
                ours, theirs, pseudo = real.states[i].values[key], twin.states[i].values[key], PSEUDO_NUMBERS * variance
                ratio = (_square(ours) + pseudo) / (_square(theirs) + pseudo)
                steady = rising.get((i, key), ratio > 1) == (ratio > 1)  # hurry until the direction turns
                rising[i, key], growth = ratio > 1, min(max(ratio ** (1 + steady), 1 / MOST_GROWTH), MOST_GROWTH)
                own[key] *= growth
                if growth < 1 and own[key] < DEAD * noise:
                    del own[key], real.states[i].values[key], twin.states[i].values[key]
                    real.shift(i, key, -ours)
                    growth = 0
                # The twin's truth and its fit are scaled to the new variance, which spares simulating afresh.
                twin.shift(i, key, _rescaled(truths[i][key], theirs, math.sqrt(growth), by_event))
        growth = min(max(real_error / (twin_error + 1e-20), 0.5), 2)
        twin.residuals += jitter * ((math.sqrt(growth) - 1) * math.sqrt(noise))
        noise *= growth
        advance(1)
    return Variances(noise, terms)

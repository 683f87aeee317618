"""Each term's variance, learned by matching the fit against a twin fit on outcomes simulated from those variances."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cmf_core._threads import map_in_threads
from cmf_core._types import Array
from cmf_core.estimators.flattenings import Placed, impurity
from cmf_core.estimators.space import Space
from cmf_core.estimators.terms import CELLS, Solver, State

UPDATES = 5
SWEEPS_PER_UPDATE = 2
PSEUDO_NUMBERS = 5.0  # steadies the ratio for a term with few numbers
MOST_GROWTH = 4.0
DEAD = 2e-3  # a shrinking term is dropped below this share of the noise


class Variances(NamedTuple):
    noise: float
    terms: list[dict[int, float]]  # by flattening, then by term


def make_solver(space: Space, placed: list[Placed]) -> Solver:
    return Solver(placed, {mode: entry.table for mode, entry in space.coordinates.items()}, space.sizes)


def _starting_variances(space: Space, noise: float) -> list[dict[int, float]]:
    """Half the outcome's variance, shared out by how much each flattening's modes vary."""
    variety = [impurity(counts) + 1e-6 for counts in space.counts]
    shares = [
        dict.fromkeys(
            [*(mode for mode in modes if mode in space.coordinates), CELLS],
            math.prod(variety[mode] for mode in modes) ** 2,
        )
        if len(modes) <= 2
        else {}
        for modes, _ in space.flattenings
    ]
    total = sum(sum(own.values()) for own in shares)
    return [{key: max(noise * share / total, 1e-9) for key, share in own.items()} for own in shares]


def _square(values: Array) -> float:
    return float(np.vdot(values, values))


def learn_variances(
    space: Space,
    placed: list[Placed],
    cell_weights: list[Array],
    outcomes: Array,
    weights: Array,
    rng: np.random.Generator,
    n_threads: int,
    advance: Callable[[int], object],
) -> Variances:
    """For outcomes of zero mean and unit variance."""
    noise = 0.5
    variances = _starting_variances(space, noise)
    solvers = make_solver(space, placed), make_solver(space, placed)
    real = map_in_threads(
        lambda i: solvers[0].zero_state(i, list(variances[i]), cell_weights[i]), range(len(placed)), n_threads
    )
    twin = [State({key: np.zeros_like(array) for key, array in state.values.items()}, state.masses) for state in real]
    truths = [
        {key: rng.standard_normal(array.shape, np.float32) * math.sqrt(own[key]) for key, array in state.values.items()}
        for state, own in zip(real, variances, strict=True)
    ]
    jitter = rng.standard_normal(len(outcomes), np.float32) / np.sqrt(weights)
    residuals = outcomes.copy(), jitter * -math.sqrt(noise)
    solvers[1].subtract({i: State(truth, real[i].masses) for i, truth in enumerate(truths)}, residuals[1])
    np.negative(residuals[1], out=residuals[1])
    rising: dict[tuple[int, int], bool] = {}

    def settle(which: int) -> float:
        for _ in range(SWEEPS_PER_UPDATE):
            solvers[which].sweep((real, twin)[which], variances, noise, weights, residuals[which])
        return float((weights * residuals[which]) @ residuals[which])

    for update in range(UPDATES):
        real_error, twin_error = map_in_threads(settle, range(2), n_threads)
        last = update == UPDATES - 1
        shifts, dropped = ({i: State({}, state.masses) for i, state in enumerate(real)} for _ in range(2))
        for i, own in enumerate(variances):
            for key, variance in list(own.items()):
                ours, theirs, pseudo = real[i].values[key], twin[i].values[key], PSEUDO_NUMBERS * variance
                ratio = (_square(ours) + pseudo) / (_square(theirs) + pseudo)
                steady = rising.get((i, key), ratio > 1) == (ratio > 1)  # hurry until the direction turns
                rising[i, key], growth = ratio > 1, min(max(ratio ** (1 + steady), 1 / MOST_GROWTH), MOST_GROWTH)
                own[key] *= growth
                if growth < 1 and own[key] < DEAD * noise:
                    del own[key], twin[i].values[key]
                    dropped[i].values[key], growth = -real[i].values.pop(key), 0
                if not last:
                    shifts[i].values[key] = (truths[i][key] - theirs) * (1 - math.sqrt(growth))
                    theirs *= math.sqrt(growth)
                    truths[i][key] *= math.sqrt(growth)
        growth = min(max(real_error / (twin_error + 1e-20), 0.5), 2)
        if not last:
            solvers[0].subtract(dropped, residuals[0])
            solvers[1].subtract(shifts, residuals[1])
            residuals[1][...] += jitter * ((math.sqrt(growth) - 1) * math.sqrt(noise))
        noise *= growth
        advance(1)
    return Variances(noise, variances)

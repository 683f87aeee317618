"""Taking in new events without the old ones. Each number moves as far as the weight behind it allows.

The result is a new space and new scores, so readers of the old ones are never disturbed.
"""

from typing import NamedTuple

import numpy as np

from cmf_core._growing import extended
from cmf_core._types import Array
from cmf_core.estimators.flattenings import Flattening, Placed, place
from cmf_core.estimators.score import Located, Score, sum_rows
from cmf_core.estimators.space import Events, Space
from cmf_core.estimators.terms import CELLS, Factor, State, cell_sums, row_masses
from cmf_core.estimators.training import SWEEPS, Solution
from cmf_core.estimators.variances import make_solver


class Join(NamedTuple):
    """A batch in one flattening, and how its cells join the model's."""

    placed: Placed
    weights: Array  # of the batch's cells
    gaps: Array  # where the model's cells gain new ones
    numbers: Array  # of the batch's cells in the joined flattening
    flattening: Flattening


def _join(old: Flattening, old_sizes: list[int], codes: list[Array], sizes: list[int], weights: Array) -> Join:
    placed = place(old.modes, codes, sizes)
    masses = cell_sums(placed.cells, placed.size, weights)
    if old.pairs is None or placed.flattening.pairs is None:
        before = old_sizes[old.modes[0]]
        return Join(placed, masses, np.full(placed.size - before, before), np.arange(placed.size), old)
    pairs, gaps, numbers = old.pairs.joined(placed.flattening.pairs)
    return Join(placed, masses, gaps, numbers, Flattening(old.modes, pairs))


def update(
    space: Space,
    scores: list[Score],
    events: Events,
    codes: list[Array],
    sizes: list[int],
    outcomes: list[Array],
    weights: Array,
) -> tuple[Space, list[Score]]:
    """`events` is the batch as the old space sees it, and `codes` the same with its new cells numbered."""
    joins = [_join(flattening, space.sizes, codes, sizes, weights) for flattening in space.flattenings]
    grown = space.grown(events, codes, sizes, weights)._replace(flattenings=[join.flattening for join in joins])
    located = Located(grown, Events(codes), [join.numbers[join.placed.cells].astype(np.int32) for join in joins])
    return grown, [_updated(score, own, located, joins, weights) for score, own in zip(scores, outcomes, strict=True)]


def _with_room(state: State, join: Join, sizes: list[int]) -> State:
    def grow(key: int, array: Array) -> Array:
        if key == CELLS:
            return np.insert(array, join.gaps, 0, axis=-1)
        partner = join.flattening.partner(key)
        return extended(array, 1 if partner is None else sizes[partner])

    factor = state.factor
    if factor is not None:
        n_rows = [sizes[mode] for mode in join.flattening.modes]
        values = [extended(factor.values[side], n_rows[side]) for side in range(2)]
        variances = [extended(factor.variances[side], n_rows[side], factor.priors[side]) for side in range(2)]
        factor = Factor(values, variances, factor.priors)
    return State(
        {key: grow(key, array) for key, array in state.values.items()},
        {key: grow(key, array) for key, array in state.masses.items()},
        factor,
        None if state.moments is None else grow(CELLS, state.moments),
    )


def _updated(score: Score, outcomes: Array, located: Located, joins: list[Join], weights: Array) -> Score:
    space, noise, placed = located.space, score.variances.noise, [join.placed for join in joins]
    states = [_with_room(state, join, space.sizes) for state, join in zip(score.states, joins, strict=True)]
    standard = ((outcomes - score.mean) / score.spread).astype(np.float32)
    residuals = (standard - sum_rows(located.contributions(states))).astype(np.float32)

    solver = make_solver(space, placed)
    changes = [solver.zero_state(i, list(states[i].values), join.weights) for i, join in enumerate(joins)]
    for state, change, join in zip(states, changes, joins, strict=True):
        change.stiffness = {key: state.masses[key][_touched(key, join)] for key in state.values}
        if state.factor is not None:
            change.extra_vectors = _factor_sides(state.factor, join, noise)
    for _ in range(SWEEPS):
        solver.sweep(changes, score.variances.terms, noise, weights, residuals)
    Solution(changes, weights, residuals, score.mean_square).add_moments(placed, score.leading, standard)

    for state, change, join in zip(states, changes, joins, strict=True):
        for own, added in ((state.values, change.values), (state.masses, change.masses)):
            for key, array in own.items():
                array[_touched(key, join)] += added[key]
        if state.moments is not None:
            state.moments[:, join.numbers] += change.moments
        if state.factor is not None:
            for side, (_, _, moves, _, mass, stiffness, _) in enumerate(change.extra_vectors):
                state.factor.values[side] += moves
                state.factor.variances[side] = noise / (stiffness + mass)
    return score._replace(states=states)


def _touched(key: int, join: Join) -> Array | slice:
    return join.numbers if key == CELLS else slice(None)


def _factor_sides(
    factor: Factor, join: Join, noise: float
) -> list[tuple[Array, Array, Array, Array, Array, Array, float]]:
    """Each side of the factor as a term whose coordinates are the other side, held still."""
    codes, sides = [join.placed.labels[mode] for mode in join.flattening.modes], []
    for own, other in ((0, 1), (1, 0)):
        moves, fixed = np.zeros_like(factor.values[own]), factor.values[other]
        mass = row_masses(codes[own], codes[other], len(moves), fixed, join.weights)
        sides.append(
            (codes[own], codes[other], moves, fixed, mass, noise / np.maximum(factor.variances[own], 1e-12), 0.0)
        )
    return sides

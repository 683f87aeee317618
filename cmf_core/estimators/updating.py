"""Taking in new events without the old ones. Each number moves as far as the weight behind it allows.

The batch is solved on its own codes and cells, and its changes are added to a copy of the model, so readers of the old
one are never disturbed.
"""

from typing import NamedTuple

import numpy as np

from cmf_core.arrays.growing import extended, with_gaps
from cmf_core.arrays.types import Array
from cmf_core.estimators.flattenings import CellIndex, Flattening, pair_shape, place
from cmf_core.estimators.reading import EncodedBatch, Reader
from cmf_core.estimators.score import Score
from cmf_core.estimators.space import Events, Space
from cmf_core.estimators.terms import CELLS, Factor, Solver, State, Vector, cell_sums, row_sums
from cmf_core.estimators.training import SWEEPS, Solution

# Of a log that is read in batches: the random events that a first fit takes, in about 1.5 GB. The rest are updates.
FIRST_EVENTS = 4_000_000


class Batch(NamedTuple):
    codes: Array  # the model's
    held: list[Array]  # by mode: the model's codes that the batch holds, rising
    own_codes: Array  # into `held`
    weights: Array

    @classmethod
    def of(cls, codes: Array, weights: Array) -> Batch:
        held, own_codes = zip(*(np.unique(column, return_inverse=True) for column in codes), strict=True)
        return cls(codes, list(held), np.array(own_codes, np.int32), weights)

    @property
    def sizes(self) -> list[int]:
        return [len(codes) for codes in self.held]


class Join(NamedTuple):
    """A batch in one flattening, and how its cells join the model's."""

    cell_index: CellIndex
    weights: Array  # of the batch's cells
    gaps: Array  # where the model's cells gain new ones
    numbers: Array  # of the batch's cells in the joined flattening
    flattening: Flattening

    def rows(self, key: int, batch: Batch) -> Array | slice:
        """Where a term's numbers for the batch stand among the model's."""
        if key == CELLS:
            return self.numbers
        return slice(None) if (partner := self.flattening.partner(key)) is None else batch.held[partner]


def _join(old: Flattening, old_sizes: list[int], sizes: list[int], batch: Batch) -> Join:
    modes = old.modes
    # Cells of higher order are known by a hash, which must be of the model's own codes.
    cell_index = place(modes, batch.own_codes if len(modes) <= 2 else batch.codes, batch.sizes)
    weights, added = cell_sums(cell_index.cells, cell_index.size, batch.weights), cell_index.flattening.pairs
    if old.pairs is None or added is None:
        before = old_sizes[modes[0]]
        return Join(cell_index, weights, np.full(sizes[modes[0]] - before, before, np.int64), batch.held[modes[0]], old)
    first, second = added.firsts(), added.seconds
    if len(modes) == 2:
        first, second = batch.held[modes[0]][first], batch.held[modes[1]][second]
    pairs, gaps, numbers = old.pairs.joined(first, second, pair_shape(modes, sizes)[0])
    return Join(cell_index, weights, gaps, numbers, Flattening(modes, pairs))


def update(
    space: Space,
    scores: list[Score],
    events: Events,
    codes: Array,
    sizes: list[int],
    outcomes: list[Array],
    weights: Array,
) -> tuple[Space, list[Score]]:
    """`events` is the batch as the old space sees it, and `codes` the same with its new cells numbered."""
    batch = Batch.of(codes, weights)
    joins = [_join(flattening, space.sizes, sizes, batch) for flattening in space.flattenings]
    grown = space.grown(events, codes, sizes, weights)._replace(flattenings=[join.flattening for join in joins])
    return grown, [
        _updated(score, own, grown, events, batch, joins) for score, own in zip(scores, outcomes, strict=True)
    ]


def _updated(score: Score, outcomes: Array, space: Space, events: Events, batch: Batch, joins: list[Join]) -> Score:
    noise, cell_index = score.variances.noise, [join.cell_index for join in joins]
    states = [_with_new_cells(state, join, space.sizes) for state, join in zip(score.states, joins, strict=True)]
    for state, join in zip(states, joins, strict=True):
        if state.coefficients is not None and (mode := join.flattening.modes[0]) in events.terms:
            new = events.codes[mode] < 0
            state.values[CELLS][batch.codes[mode, new]] = (events.terms[mode] @ state.coefficients)[new]
    cells = np.array([join.numbers[join.cell_index.cells] for join in joins], np.int32)
    parts = Reader(space, states).contributions(EncodedBatch(Events(batch.codes), cells, {}))
    standard = ((outcomes - score.mean) / score.spread).astype(np.float32)
    residuals = (standard - parts.sum(axis=0, dtype=float)).astype(np.float32)

    solver = Solver(
        cell_index, {mode: own.table[batch.held[mode]] for mode, own in space.coordinates.items()}, batch.sizes
    )
    changes = [solver.zero_state(i, list(states[i].values), join.weights) for i, join in enumerate(joins)]
    for state, change, join in zip(states, changes, joins, strict=True):
        change.prior_precision = {key: state.masses[key][join.rows(key, batch)] for key in state.values}
        if state.factor is not None:
            change.extra_vectors = _factor_sides(state.factor, join, batch, noise)
    solver.sweep(solver.steps(changes, score.variances.terms, noise), SWEEPS, batch.weights, residuals)
    Solution(changes, batch.weights, residuals, score.mean_square).add_moments(cell_index, score.leading, standard)

    for state, change, join in zip(states, changes, joins, strict=True):
        _add_change(state, change, join, batch, noise)
    return score._replace(states=states)


def _with_new_cells(state: State, join: Join, sizes: list[int]) -> State:
    def grow(key: int, array: Array) -> Array:
        if key == CELLS:
            return with_gaps(array, join.gaps)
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
        state.coefficients,
    )


def _factor_sides(factor: Factor, join: Join, batch: Batch, noise: float) -> list[Vector]:
    """Each side of the factor as a term whose coordinates are the other side, held still."""
    codes = [join.cell_index.labels[mode] for mode in join.flattening.modes]
    held, sides = [batch.held[mode] for mode in join.flattening.modes], []
    for own, other in ((0, 1), (1, 0)):
        fixed = factor.values[other][held[other]]
        masses = row_sums(codes[own], codes[other], len(held[own]), np.square(fixed), join.weights)
        prior_precision = noise / np.maximum(factor.variances[own][held[own]], 1e-12)
        sides.append(Vector(codes[own], codes[other], np.zeros_like(masses), fixed, masses, prior_precision))
    return sides


def _add_change(state: State, change: State, join: Join, batch: Batch, noise: float) -> None:
    for own, added in ((state.values, change.values), (state.masses, change.masses)):
        for key, array in own.items():
            array[join.rows(key, batch)] += added[key]
    if state.moments is not None:
        state.moments[:, join.numbers] += change.moments
    if state.factor is not None:
        for side, (mode, moved) in enumerate(zip(join.flattening.modes, change.extra_vectors, strict=True)):
            assert moved.prior_precision is not None
            state.factor.values[side][batch.held[mode]] += moved.values
            state.factor.variances[side][batch.held[mode]] = noise / (moved.prior_precision + moved.masses)

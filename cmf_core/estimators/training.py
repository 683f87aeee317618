"""Fitting one score: its variances, its terms, and a second stage on folds that the terms did not see."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cmf_core._threads import map_in_threads
from cmf_core._types import Array
from cmf_core.base.order import Order
from cmf_core.estimators.flattenings import Placed
from cmf_core.estimators.placing import Placement
from cmf_core.estimators.reading import Located, Reader
from cmf_core.estimators.score import Score
from cmf_core.estimators.second_stage import fit_second_stage
from cmf_core.estimators.space import Events
from cmf_core.estimators.terms import FACTOR_RANK, Factor, State, cell_sums
from cmf_core.estimators.variances import UPDATES, Variances, learn_variances

SWEEPS = 4
FACTOR_SHARE = 0.1  # of the noise, that the factor is first expected to explain
FOLDS = 5
FOLD_EVENTS = 20_000  # smaller logs use more of their folds
MOST_HELD = 100_000
N_LEADING = 8
COMMON_UNKNOWN = 0.1
N_STEPS = UPDATES + 3  # that a fit reports to its progress bar


class Training:
    def __init__(self, placement: Placement, seed: int, n_threads: int) -> None:
        self.placement, self.seed, self.n_threads = placement, seed, n_threads
        self.space, self.placed = placement.space, placement.placed
        self.codes, self.weights = placement.log.codes, placement.log.weights

    def fit(self, outcomes: Array, logistic: bool, advance: Callable[[int], object]) -> Score:
        rng = np.random.default_rng(self.seed)
        mean = float(np.average(outcomes, weights=self.weights.astype(float)))
        spread = math.sqrt(np.average((outcomes - mean) ** 2, weights=self.weights)) or 1.0
        standard = ((outcomes - mean) / spread).astype(np.float32)
        variances = learn_variances(self.placement, standard, rng, self.n_threads, advance)

        folds = _folds(self.placement.log.order, rng)
        fits = map_in_threads(lambda held: self._solve(standard, variances, held), [None, *folds], self.n_threads)
        advance(2)
        held_out = [self._locate(rows) for rows in folds]
        parts = [Reader(self.space, fit.states).contributions(at) for at, fit in zip(held_out, fits[1:], strict=True)]
        importances = np.mean([part.var(axis=1) for part in parts], axis=0)
        leading = self._leading(importances)
        map_in_threads(lambda fit: fit.add_moments(self.placed, leading, standard), fits, self.n_threads)
        by_fold = zip(fits[1:], held_out, parts, strict=True)
        features = np.hstack([Reader(self.space, fit.states, leading).features(at, own)[0] for fit, at, own in by_fold])
        del fits[1:], parts, held_out, by_fold

        rows, chance = np.concatenate(folds), min(max(mean, 1e-6), 1 - 1e-6)
        expected = [math.log(chance / (1 - chance)), min(spread / (chance * (1 - chance)), 4)] if logistic else [0, 1]
        targets = (outcomes if logistic else standard)[rows].astype(np.float32)
        second = fit_second_stage(
            features, targets, self.weights[rows], np.array(expected, float), logistic, rng, self.n_threads
        )
        adjustments = second.adjustment(np.ascontiguousarray(features[:, :FOLD_EVENTS]))
        importances = np.append(importances * second.line[1] ** 2, adjustments.var())
        advance(1)
        return Score(
            mean,
            spread,
            logistic,
            variances,
            fits[0].states,
            fits[0].mean_square,
            leading,
            second,
            self._guarded(rows),
            importances,
        )

    def _solve(self, outcomes: Array, variances: Variances, held: Array | None) -> "Solution":
        """From zero, and alike for the folds and the whole, so that the second stage learns on what it will get."""
        weights, solver = self.weights, self.placement.solver()
        if held is not None:
            weights = weights.copy()
            weights[held] = 0
        factored, states = self._factored(), []
        for number, (entry, own) in enumerate(zip(self.placed, variances.terms, strict=True)):
            # Summed afresh, not subtracted: trees would find the sign of what rounding left behind.
            in_use = held is not None and (own or len(entry.flattening.modes) != 2 or number == factored)
            masses = cell_sums(entry.cells, entry.size, weights) if in_use else self.placement.cell_weights[number]
            states.append(solver.zero_state(number, list(own), masses))
        residuals = outcomes.copy()
        steps, n_left = solver.steps(states, variances.terms, variances.noise), SWEEPS + 1
        if factored is not None:
            # The factor joins after one sweep, and its variances are learned after another, once it has directions.
            factor = states[factored].factor = self._new_factor(factored, variances.noise)
            for settled in (False, True):
                solver.sweep(steps, 1, weights, residuals)
                factor.settled = settled
                steps[factored] = solver.step(factored, states[factored], variances.terms[factored], variances.noise)
                n_left -= 1
        solver.sweep(steps, n_left, weights, residuals)
        mean_square = float((weights * residuals) @ residuals / (weights.sum() + 1e-9))
        return Solution(states, weights, residuals, mean_square, held is not None)

    def _factored(self) -> int | None:
        """The largest pair of modes that both have a covariance filter."""
        filtered = {mode for mode, entry in self.space.coordinates.items() if entry.guesses}
        pairs = [
            i for i, (modes, _) in enumerate(self.space.flattenings) if len(modes) == 2 and filtered.issuperset(modes)
        ]
        return max(pairs, key=lambda i: self.placed[i].size, default=None)

    def _new_factor(self, number: int, noise: float) -> Factor:
        prior = math.sqrt(FACTOR_SHARE * noise / FACTOR_RANK)
        shapes = [(self.space.sizes[mode], FACTOR_RANK) for mode in self.space.flattenings[number].modes]
        drawn = np.random.default_rng(self.seed).standard_normal(shapes[1], np.float32) * math.sqrt(prior)
        variances = [np.zeros(shape, np.float32) for shape in shapes]
        return Factor([np.zeros(shapes[0], np.float32), drawn], variances, np.full((2, FACTOR_RANK), prior, np.float32))

    def _locate(self, rows: Array) -> Located:
        return Located(Events(self.codes).take(rows), np.array([entry.cells.take(rows) for entry in self.placed]), {})

    def _leading(self, importances: Array) -> list[int]:
        """The flattenings that contribute most, their own modes, and the whole context."""
        modes = [flattening.modes for flattening in self.space.flattenings]
        best = {modes[i] for i in np.argsort(-importances, kind="stable")[:N_LEADING] if importances[i] > 0}
        best |= {(mode,) for kept in best for mode in kept} or {modes[0]}
        return [i for i, kept in enumerate(modes) if kept in best or len(kept) > 2]

    def _guarded(self, rows: Array) -> list[int]:
        alone = (
            counts[codes[rows]] < 1.001 * self.weights[rows]
            for counts, codes in zip(self.space.counts, self.codes, strict=True)
        )
        return [mode for mode, flags in enumerate(alone) if flags.mean() < COMMON_UNKNOWN]


@dataclass
class Solution:
    states: list[State]
    weights: Array
    residuals: Array
    mean_square: float
    is_fold: bool = False

    def add_moments(self, placed: list[Placed], leading: list[int], outcomes: Array) -> None:
        errors = self.residuals**2 - self.mean_square
        amounts = np.array([np.ones_like(outcomes), self.weights * outcomes, self.weights * errors])
        for number in leading:
            moments = cell_sums(placed[number].cells, placed[number].size, amounts)
            # A held-out event sees its cell's count without itself alone, as a new event will. That is a count of
            # events and not of weight, because its own weight, left out, would give its outcome away.
            moments[0] -= self.is_fold
            self.states[number].moments = moments


def _folds(order: Order, rng: np.random.Generator) -> list[Array]:
    n_events = len(order.positions)
    n_folds = 1 if n_events >= FOLDS * MOST_HELD else min(max(round(FOLD_EVENTS / n_events), 2), FOLDS, n_events)
    drawn = order.draw(FOLDS * MOST_HELD, rng)
    return [drawn[fold::FOLDS] for fold in range(n_folds)]

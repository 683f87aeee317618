"""Fitting one score: its variances, its terms, and a second stage on folds that the terms did not see."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cmf_core._threads import map_in_threads
from cmf_core._types import Array
from cmf_core.estimators.flattenings import Placed
from cmf_core.estimators.score import Located, Score
from cmf_core.estimators.second_stage import fit_second_stage
from cmf_core.estimators.space import Events, Space
from cmf_core.estimators.terms import FACTOR_RANK, Factor, State, cell_sums
from cmf_core.estimators.variances import UPDATES, Variances, learn_variances, make_solver

SWEEPS = 4
FACTOR_SHARE = 0.1  # of the noise, that the factor is first expected to explain
FOLDS = 5
FOLD_EVENTS = 20_000  # smaller logs use more of their folds
MOST_HELD = 100_000
N_LEADING = 8
COMMON_UNKNOWN = 0.1
N_STEPS = UPDATES + 3  # that a fit reports to its progress bar


@dataclass
class Training:
    space: Space
    placed: list[Placed]
    cell_weights: list[Array]
    codes: list[Array]
    weights: Array  # float32, of mean one
    seed: int
    n_threads: int

    def fit(self, outcomes: Array, logistic: bool, advance: Callable[[int], object]) -> Score:
        rng = np.random.default_rng(self.seed)
        mean = float(np.average(outcomes, weights=self.weights.astype(float)))
        spread = math.sqrt(np.average((outcomes - mean) ** 2, weights=self.weights)) or 1.0
        standard = ((outcomes - mean) / spread).astype(np.float32)
        variances = learn_variances(
            self.space, self.placed, self.cell_weights, standard, self.weights, rng, self.n_threads, advance
        )

        folds = _folds(len(outcomes), rng)
        fits = map_in_threads(lambda held: self._solve(standard, variances, held), [None, *folds], self.n_threads)
        advance(2)
        held_out = [self._locate(rows) for rows in folds]
        parts = [located.contributions(fit.states) for located, fit in zip(held_out, fits[1:], strict=True)]
        importances = np.mean([part.var(axis=1) for part in parts], axis=0)
        leading = self._leading(importances)
        map_in_threads(lambda fit: fit.add_moments(self.placed, leading, standard), fits, self.n_threads)
        features = np.hstack(
            [at.features(fit.states, part, leading) for at, fit, part in zip(held_out, fits[1:], parts, strict=True)]
        )
        del fits[1:], parts, held_out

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
        weights, solver = self.weights, make_solver(self.space, self.placed)
        if held is not None:
            weights = weights.copy()
            weights[held] = 0
        factored, states = self._factored(), []
        for number, (entry, own) in enumerate(zip(self.placed, variances.terms, strict=True)):
            # Summed afresh, not subtracted: trees would find the sign of what rounding left behind.
            in_use = held is not None and (own or len(entry.flattening.modes) != 2 or number == factored)
            masses = cell_sums(entry.cells, entry.size, weights) if in_use else self.cell_weights[number]
            states.append(solver.zero_state(number, list(own), masses))
        residuals = outcomes.copy()
        for sweep in range(SWEEPS + 1):
            if factored is not None and sweep == 1:
                states[factored].factor = self._new_factor(factored, variances.noise)
            if factored is not None and (factor := states[factored].factor) is not None:
                factor.settled = sweep > 1
            solver.sweep(states, variances.terms, variances.noise, weights, residuals)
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
        return Located(self.space, Events(self.codes).take(rows), [entry.cells[rows] for entry in self.placed])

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
        amounts = [(self.weights * values).astype(float) for values in (outcomes, self.residuals**2 - self.mean_square)]
        for number in leading:
            entry = placed[number]
            moments = np.array([cell_sums(entry.cells, entry.size, part) for part in (None, *amounts)])
            # A held-out event sees its cell's count without itself alone, as a new event will. That is a count of
            # events and not of weight, because its own weight, left out, would give its outcome away.
            moments[0] -= self.is_fold
            self.states[number].moments = moments


def _folds(n_events: int, rng: np.random.Generator) -> list[Array]:
    n_folds = 1 if n_events >= FOLDS * MOST_HELD else min(max(round(FOLD_EVENTS / n_events), 2), FOLDS, n_events)
    order = rng.choice(n_events, min(n_events, FOLDS * MOST_HELD), replace=False)
    return [order[fold::FOLDS] for fold in range(n_folds)]

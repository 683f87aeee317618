"""Fitting one score: its variances, its terms, and a second stage on folds that the terms did not see."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.estimators.descriptions import regress
from cmf_core.estimators.flattenings import CellIndex
from cmf_core.estimators.reading import EncodedBatch, Reader
from cmf_core.estimators.score import Score
from cmf_core.estimators.second_stage import StageInputs, feature_rows, fit_second_stage
from cmf_core.estimators.selection import leading_flattenings, smooth_modes
from cmf_core.estimators.space import Events
from cmf_core.estimators.terms import CELLS, FACTOR_RANK, Factor, State, cell_sums
from cmf_core.estimators.training_data import TrainingData
from cmf_core.estimators.variances import DEAD, UPDATES, Variances, learn_variances
from cmf_core.flattenings.order import Order
from cmf_core.flattenings.sparse import starts_of
from cmf_core.learning.losses import Loss
from cmf_core.runtime.threads import map_in_threads

SWEEPS = 4  # stopping early shrinks a little more, which the second stage calibrates
FACTOR_SHARE = 0.1  # of the noise, that the factor is first expected to explain
FOLDS = 4  # more cost more, and gained nothing
# Events for the second stage. Where there are numbers, its trees do much of the learning, and need more.
MOST_HELD = 100_000, 400_000
CHOOSING_EVENTS, IMPORTANCE_EVENTS = 8000, 800  # of a fold: to choose the leading flattenings, and for `importances_`
COMMON_UNKNOWN = 0.1  # the share of lone labels from which the second stage has met enough unknown ones
N_STEPS = UPDATES + 3  # that a fit reports to its progress bar


class Training:
    def __init__(self, data: TrainingData, seed: int, n_threads: int) -> None:
        self.data, self.seed, self.n_threads = data, seed, n_threads
        self.space, self.cell_index = data.space, data.cell_index
        self.codes, self.weights = data.log.codes, data.log.weights
        self.by_task, self.by_event = data.threads

    def fit(self, outcomes: Array, logistic: bool, advance: Callable[[int], object]) -> Score:
        rng = np.random.default_rng(self.seed)
        mean = float(np.average(outcomes, weights=self.weights.astype(float)))
        spread = math.sqrt(np.average((outcomes - mean) ** 2, weights=self.weights)) or 1.0
        standard = ((outcomes - mean) / spread).astype(np.float32)
        regressions, left = {}, standard.copy()
        for mode, described in self.data.described.items():
            regressions[mode] = regress(described.by_code, self.codes[mode], left, self.weights, rng, self.n_threads)
            left -= regressions[mode].out_of_fold
        variances = learn_variances(self.data, left, rng, advance)

        folds = _folds(self.data.log.order, MOST_HELD[bool(smooth_modes(self.data))], rng)
        fits = map_in_threads(lambda held: self._solve(left, variances, held), [None, *folds], self.by_task)
        advance(2)
        final, by_mode = fits.pop(0), {mode: own.out_of_fold for mode, own in regressions.items()}
        held_out = self._read_folds(fits, folds, by_mode, standard)
        final.add_moments(self.cell_index, held_out.leading, standard, self.by_event)

        rows, chance = np.concatenate(folds), min(max(mean, 1e-6), 1 - 1e-6)
        expected = [math.log(chance / (1 - chance)), min(spread / (chance * (1 - chance)), 4)] if logistic else [0, 1]
        loss = Loss((outcomes if logistic else standard)[rows].astype(np.float32), self.weights[rows], logistic)
        features, parts, leading, offer = held_out
        second = fit_second_stage(features, offer, loss, np.array(expected, float), rng, self.n_threads)
        features, numbered, first = (
            features[:, : parts.shape[1]].copy(),
            list(self.space.quantities),
            leading[: offer.n_first],
        )
        if second.trees is None:
            for number in leading[len(first) :]:
                final.states[number].moments = None
            features, leading, numbered = features[feature_rows(len(leading), len(first))], first, []
        for mode, regression in regressions.items():
            state = final.states[mode]
            state.coefficients, state.values[CELLS] = (
                regression.coefficients,
                regression.by_code + state.values.get(CELLS, 0),
            )
            variances.terms[mode].setdefault(CELLS, DEAD * variances.noise)
        terms = variances, final.states, final.mean_square
        score = Score(
            mean, spread, logistic, *terms, leading, numbered, second, self._guarded(rows, first), np.empty(0)
        )
        by_flattening = score.adjustment_by_flattening(parts, features)[1:] + score.line[1] * parts
        advance(1)
        return score._replace(importances=by_flattening.var(axis=1))

    def _read_folds(
        self, fits: list[Solution], folds: list[Array], regressed: dict[int, Array], outcomes: Array
    ) -> HeldOut:
        """`fits` is emptied, to free its memory."""

        def contributions(fold: int) -> tuple[EncodedBatch, Array]:
            encoded = self._locate(folds[fold])
            parts = Reader(self.space, fits[fold].states).contributions(encoded)
            for mode, out_of_fold in regressed.items():
                parts[mode] += out_of_fold[folds[fold]]
            return encoded, parts

        read = map_in_threads(contributions, range(len(folds)), self.n_threads)
        importances = np.mean([parts[:, :CHOOSING_EVENTS].var(axis=1) for _, parts in read], axis=0)
        leading, offer = leading_flattenings(self.data, importances)
        starts = starts_of(np.array([*map(len, folds)]))
        features = np.empty((len(offer.priorities), starts[-1]), np.float32)

        def summarise(fold: int) -> None:
            fits[fold].add_moments(self.cell_index, leading, outcomes, self.by_event)
            reader = Reader(self.space, fits[fold].states, leading, list(self.space.quantities))
            features[:, starts[fold] : starts[fold + 1]] = reader.features(*read[fold])[0]

        map_in_threads(summarise, range(len(folds)), self.by_task)
        fits.clear()
        return HeldOut(features, read[0][1][:, :IMPORTANCE_EVENTS].copy(), leading, offer)

    def _solve(self, outcomes: Array, variances: Variances, held: Array | None) -> Solution:
        """From zero, and alike for the folds and the whole, so that the second stage learns on what it will get."""
        weights, solver = self.weights, self.data.solver()
        if held is not None:
            weights = weights.copy()
            weights[held] = 0
        factored, states = self._factored(), []
        for number, (entry, own) in enumerate(zip(self.cell_index, variances.terms, strict=True)):
            # Summed afresh, not subtracted: trees would find the sign of what rounding left behind.
            in_use = held is not None and (own or len(entry.flattening.modes) != 2 or number == factored)
            masses = (
                cell_sums(entry.cells, entry.size, weights, self.by_event) if in_use else self.data.cell_weights[number]
            )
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
        filtered = {mode for mode, entry in self.space.coordinates.items() if entry.cold_start}
        pairs = [
            i for i, (modes, _) in enumerate(self.space.flattenings) if len(modes) == 2 and filtered.issuperset(modes)
        ]
        return max(pairs, key=lambda i: self.cell_index[i].size, default=None)

    def _new_factor(self, number: int, noise: float) -> Factor:
        prior = math.sqrt(FACTOR_SHARE * noise / FACTOR_RANK)
        shapes = [(self.space.sizes[mode], FACTOR_RANK) for mode in self.space.flattenings[number].modes]
        drawn = np.random.default_rng(self.seed).standard_normal(shapes[1], np.float32) * math.sqrt(prior)
        variances = [np.zeros(shape, np.float32) for shape in shapes]
        return Factor([np.zeros(shapes[0], np.float32), drawn], variances, np.full((2, FACTOR_RANK), prior, np.float32))

    def _locate(self, rows: Array) -> EncodedBatch:
        events = Events(self.codes, numbers=self.data.log.numbers).take(rows)
        return EncodedBatch(events, np.array([entry.cells.take(rows) for entry in self.cell_index]), {})

    def _guarded(self, rows: Array, first: list[int]) -> list[int]:
        def is_seldom_new(mode: int) -> bool:
            alone = self.space.counts[mode][self.codes[mode, rows]] < 1.001 * self.weights[rows]
            return bool(alone.mean() < COMMON_UNKNOWN)

        return [mode for mode in first if mode < len(self.codes) and is_seldom_new(mode)]


class HeldOut(NamedTuple):
    features: Array
    some_parts: Array  # the contributions to the first few events
    leading: list[int]
    offer: StageInputs


@dataclass
class Solution:
    states: list[State]
    weights: Array
    residuals: Array
    mean_square: float
    is_fold: bool = False

    def add_moments(self, cell_index: list[CellIndex], leading: list[int], outcomes: Array, n_parts: int = 1) -> None:
        errors = self.residuals**2 - self.mean_square
        amounts = np.array([np.ones_like(outcomes), self.weights * outcomes, self.weights * errors])
        for number in leading:
            moments = cell_sums(cell_index[number].cells, cell_index[number].size, amounts, n_parts)
            # A held-out event sees its cell's count without itself alone, as a new event will. That is a count of
            # events and not of weight, because its own weight, left out, would give its outcome away.
            moments[0] -= self.is_fold
            self.states[number].moments = moments


def _folds(order: Order, most_held: int, rng: np.random.Generator) -> list[Array]:
    """As many as it takes to hold out so many events."""
    n_events, drawn = len(order.positions), order.draw(FOLDS * most_held, rng)
    n_folds = min(max(round(FOLDS * most_held / n_events), 1), FOLDS, n_events)
    return [drawn[fold::FOLDS] for fold in range(n_folds)]

"""From the first stage's sum to a calibrated score, learned on events that the first stage did not see.

A line calibrates the sum. A polynomial then reads the foremost flattenings' contributions, counts, mean outcomes and
excess errors, through a ridge whose strength follows the evidence. Boosted trees read those of more flattenings, and
the raw numbers. Each of the two is dropped where it has nothing to add.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.learning.boosting import boost
from cmf_core.learning.losses import Loss
from cmf_core.learning.newton import CHUNK, newton
from cmf_core.learning.trees import Trees
from cmf_core.runtime.threads import map_in_threads

NEWTON_STEPS = 4  # it starts from the calibration, which is near
N_BLOCKS = 4  # features for each leading flattening; the sum itself comes before them all, and the numbers after
CUBED_BLOCKS = (0, 2)  # contributions and mean outcomes, whose effect may flatten at the extremes
CLIP = 5.0  # standard deviations, so that a cube cannot run away on a new event
LEAST_SPREAD = 0.05  # so that a feature that hardly varies is not magnified
LEAST_EVIDENCE = 1.0  # in nats: the polynomial must be e times as likely as the line alone
POLYNOMIAL_EVENTS = 10 * CHUNK  # which settle its hundred or so coefficients
# Trees start from this share of the terms' score, and the two are then blended. From all of it they only chase its
# noise, and from none they lose the labels' effects.
START = 0.25
EXPECTED_BLEND, BLEND_PRECISION = (0.45, 0.8), 100.0  # the usual weights of that score and of the trees
# Out-of-fold features tell a little of each other's outcomes, so trees would seem to gain on noise. Where the terms
# take less than this share off the loss, the trees get only the numbers, and must gain so many standard errors.
LEAST_SKILL, UNSKILLED_GAIN = 0.005, 2.0


class StageInputs(NamedTuple):
    """What the second stage is given."""

    priorities: Array  # by feature: see `boost`
    silenced: Array  # the features that neither the trees nor the polynomial may read
    n_leading: int
    n_first: int  # of those flattenings, which the polynomial reads too
    least_gain: float  # in standard errors, for the trees to be kept


class SecondStage(NamedTuple):
    line: Array  # intercept and slope of the calibration alone
    adjusted_line: Array
    centres: Array  # (features but the numbers, 1), as are the next
    scales: Array
    coefficients: Array  # (3, those features): of each standardised feature, of it times the sum, and of its cube
    trees: Trees | None

    def adjustment(self, features: Array) -> Array:
        """What is added to the calibrated sum."""
        intercept, slope = (self.adjusted_line - self.line).tolist()
        extra, own = np.empty(features.shape[1]), features[: len(self.centres)]
        native.readout.polynomial(extra, own, intercept, slope, self.centres, self.scales, CLIP, self.coefficients)
        if self.trees is not None:
            self.trees.add_to(extra, features)
        return extra

    def shares(self, features: Array) -> tuple[float, Array]:
        """The adjustment as a constant, and a row for each feature."""
        intercept, slope = (self.adjusted_line - self.line).tolist()
        standard = np.clip((features[: len(self.centres)] - self.centres) * self.scales, -CLIP, CLIP).astype(float)
        linear, crossed, cubic = self.coefficients[:, :, None]
        shares = np.zeros(features.shape)
        shares[: len(standard)] = standard * (linear + crossed * standard[0] + cubic * standard * standard)
        shares[0] += slope * features[0].astype(float)
        return intercept + (0 if self.trees is None else self.trees.add_shares(shares, features)), shares


def feature_rows(n_leading: int, n_first: int) -> Array:
    """Where the sum and the features of the first few leading flattenings stand."""
    return np.append(0, 1 + np.arange(N_BLOCKS)[:, None] * n_leading + np.arange(n_first))


def _design(features: Array, centres: Array, scales: Array) -> Array:
    standard = features - centres
    standard *= scales
    np.clip(standard, -CLIP, CLIP, out=standard)
    rest = standard[1:]
    cubed = rest.reshape(N_BLOCKS, -1, rest.shape[1])[list(CUBED_BLOCKS)].reshape(-1, rest.shape[1])
    return np.concatenate(
        [np.ones_like(features[:1]), features[:1], rest, rest * standard[0], cubed * cubed * cubed / 3]
    )


def fit_second_stage(
    features: Array, offer: StageInputs, loss: Loss, line: Array, rng: np.random.Generator, n_threads: int
) -> SecondStage:
    """`line` is the calibration to expect. With no trees, the result knows only the polynomial's flattenings."""
    if not loss.logistic:
        noise = np.average((loss.outcomes - features[0]) ** 2, weights=loss.weights)
        loss = loss._replace(weights=loss.weights / np.float32(noise + 1e-6))
    features[offer.silenced] = 0
    first = features[rows := feature_rows(offer.n_leading, offer.n_first)]
    second = _fit_polynomial(first[:, :POLYNOMIAL_EVENTS], loss.of_first(POLYNOMIAL_EVENTS), line, n_threads)
    raw = second.line[0] + second.line[1] * first[0] + second.adjustment(first)
    mean = float(np.average(loss.outcomes, weights=loss.weights))
    base = float(np.log((mean + 1e-6) / (1 - mean + 1e-6))) if loss.logistic else mean
    if loss.by_event(raw).sum() > (1 - LEAST_SKILL) * loss.by_event(np.full_like(raw, base)).sum():
        are_numbers = np.arange(len(features)) > N_BLOCKS * offer.n_leading
        offer = offer._replace(priorities=offer.priorities * are_numbers, least_gain=UNSKILLED_GAIN)
    boosted = boost(features, offer.priorities, (base + START * (raw - base)).astype(np.float32), loss, rng, n_threads)
    if boosted is None:
        return second

    trees, added = boosted
    held, raw, expected = loss.of_first(len(added)), raw[: len(added)], np.array([base, *EXPECTED_BLEND])
    design = np.array([np.ones(len(added)), raw - base, added], np.float32)
    designs = [design[:, at : at + CHUNK] for at in range(0, len(added), CHUNK)]
    intercept, kept, share = blend = newton(designs, held, (expected, np.full(3, BLEND_PRECISION)), expected, 3, [], 1)[
        0
    ]
    gains = held.by_event(raw) - held.by_event(blend @ design)
    if gains.sum() <= offer.least_gain * gains.std() * np.sqrt(len(gains)):
        return second
    widened = np.zeros((5, 1 + N_BLOCKS * offer.n_leading), np.float32)
    widened[:, rows] = np.vstack([second.centres.T, second.scales.T, kept * second.coefficients])
    line, trees = (
        kept * second.adjusted_line + [intercept - kept * base, 0],
        replace(trees, leaves=trees.leaves * np.float32(share)),
    )
    return SecondStage(second.line, line, widened[0, :, None], widened[1, :, None], widened[2:], trees)


def _fit_polynomial(features: Array, loss: Loss, line: Array, n_threads: int) -> SecondStage:
    n_events, centres = features.shape[1], features.mean(1, keepdims=True)
    # Each by its spread where it is not zero. A cell that seldom repeats would otherwise get a large, noisy effect,
    # which every training row then feels, as its own cell has always been seen.
    present = np.maximum(np.count_nonzero(features, axis=1, keepdims=True), 1) / n_events
    scales = (1 / (features.std(1, keepdims=True) / np.sqrt(present) + LEAST_SPREAD)).astype(np.float32)
    chunks = [features[:, at : at + CHUNK] for at in range(0, n_events, CHUNK)]
    designs = map_in_threads(lambda chunk: _design(chunk, centres, scales), chunks, n_threads)

    precision = np.array([1.0, 4 / line[1] ** 2])
    calibration, _ = newton([design[:2] for design in designs], loss, (line, precision), line * [1, 0.5], 8, [], 1)
    n_leading, zeros = (len(features) - 1) // N_BLOCKS, np.zeros(len(designs[0]) - 2)
    groups = [slice(at, at + n_leading) for at in range(2, len(designs[0]), n_leading)]
    prior = np.r_[line, zeros], np.r_[precision, zeros + 1000]
    beta, evidence = newton(designs, loss, prior, np.r_[calibration, zeros], NEWTON_STEPS, groups, n_threads)
    if evidence < LEAST_EVIDENCE:
        beta = np.r_[calibration, zeros]

    by_block = np.zeros((3, N_BLOCKS, n_leading), np.float32)
    by_block[:2] = beta[2 : 2 + 2 * N_BLOCKS * n_leading].reshape(2, N_BLOCKS, -1)
    by_block[2, list(CUBED_BLOCKS)] = beta[2 + 2 * N_BLOCKS * n_leading :].reshape(len(CUBED_BLOCKS), -1) / 3
    return SecondStage(calibration, beta[:2], centres, scales, np.pad(by_block.reshape(3, -1), [(0, 0), (1, 0)]), None)

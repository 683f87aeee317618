"""Gradient boosting (Friedman, 2001), bagged: each member holds out other events, and together they stop early."""

from functools import partial
from typing import NamedTuple

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.flattenings.sparse import starts_of
from cmf_core.learning.losses import Loss
from cmf_core.learning.trees import NEVER, NEVER_CUT, Binning, Trees
from cmf_core.runtime.threads import checkpoint, map_in_threads, thread_count

# Chosen on twelve tables of 400 to 50,000 rows, and on logs. Most trade time for a thousandth or two of AUROC.
LEAST_EVENTS = 100
# By the number of events: the members, and the parts of which each holds out one. More members steady a small table.
BAGGING = {6000: (8, 8), 40_000: (4, 4), np.inf: (2, 8)}
LEAVES, BINS = 64, 64  # more of either would take a tree's histograms out of the cache
RATE, RATE_EVENTS = 0.06, 16_000  # beyond so many events, the rate rises as their root, and fewer trees do
PRIOR, SQUARED_PRIOR = 5.0, 20.0  # the Hessian that draws a node to its parent's value, for log-loss and squared error
DRAWN, LEAST_SHARE, MOST_SHARE = 4000, 0.35, 0.6  # the events that a tree sees, and their share
CHOSEN = 3.3  # times the root of the number of features: those that a tree sees
JITTER = 0.8  # the spread of the log of a random factor on each cut's gain, which makes the trees differ
ROUND, MOST_TREES = 24, 600
PATIENCE, LEAST_PROGRESS = 48, 4e-4  # boosting stops when so many trees take less than this share off the loss
EDGE_SAMPLE = 8192


class _Problem(NamedTuple):
    """See src/boosting.pyx."""

    bins: Array
    blocks: Array
    block_features: Array
    outcomes: Array
    weights: Array
    jitter: Array
    n_bins: int
    logistic: bool
    rate: float
    prior: float
    share: float


class _Member:
    def __init__(self, problem: _Problem, raw: Array, held: range, n_chosen: int, rng: np.random.Generator) -> None:
        self.problem, self.raw, self.held, self.n_chosen, self.rng = problem, raw.copy(), held, n_chosen, rng
        self.features = np.empty((MOST_TREES, LEAVES), np.int32)
        self.cuts, self.leaves = np.empty_like(self.features, np.uint8), np.empty_like(self.features, np.float32)
        self.losses = np.empty(MOST_TREES)

    def grow(self, trees: slice) -> None:
        chosen = self.rng.random((trees.stop - trees.start, len(self.problem.blocks))).argsort()[:, : self.n_chosen]
        asked = self.held.start, self.held.stop, chosen.astype(np.int32), int(self.rng.integers(2**32))
        grown = self.features[trees], self.cuts[trees], self.leaves[trees], self.losses[trees]
        native.boosting.grow(self.problem, self.raw, *asked, *grown)


def boost(
    features: Array, priorities: Array, raw: Array, loss: Loss, rng: np.random.Generator, n_threads: int | None
) -> tuple[Trees, Array] | None:
    """Trees that improve on the scores `raw`, and what they add to the first events where those were held out.

    Events come shuffled. `priorities` says how often each feature is offered, from zero to one.
    """
    n_features, n_events = features.shape
    if n_events < LEAST_EVENTS or not priorities.any():
        return None
    binning = _quantile_binning(features, priorities > 0, BINS)
    problem = _problem(binning.bins(features), priorities, loss, rng)
    start = _padded(raw, problem.bins)
    n_chosen = -(-int(CHOSEN * np.sqrt(priorities.sum()) + 1) // native.boosting.BLOCK_FEATURES)
    n_members, n_parts = next(plan for most, plan in BAGGING.items() if n_events <= most)
    bounds = np.arange(n_members + 1) * n_events // n_parts
    members = [
        _Member(problem, start, range(*bounds[number : number + 2]), n_chosen, own)
        for number, own in enumerate(rng.spawn(n_members))
    ]
    threads, losses = (
        thread_count(n_threads, 64 * n_events),
        np.array([loss.by_event(raw)[: bounds[-1]].sum(dtype=float)]),
    )
    while len(losses) <= MOST_TREES and _is_falling(losses):
        checkpoint()
        trees = slice(len(losses) - 1, len(losses) - 1 + ROUND)
        map_in_threads(partial(_Member.grow, trees=trees), members, threads)
        losses = np.append(losses, sum(member.losses[trees] for member in members))
    n_trees = int(losses.argmin())
    if n_trees == 0:
        return None
    held_out = np.zeros(bounds[-1])
    for member in members:
        own = held_out[member.held.start : member.held.stop]
        bins = np.pad(problem.bins[:, member.held.start : member.held.stop], [(0, 0), (0, native.forest.RUN_EVENTS)])
        native.forest.add_leaves(own, bins, member.features[:n_trees], member.cuts[:n_trees], member.leaves[:n_trees])
    split_on, cuts, leaves = (
        np.concatenate([getattr(member, name)[:n_trees] for member in members])
        for name in ("features", "cuts", "leaves")
    )
    places = binning.starts[split_on] + cuts
    real = (cuts < NEVER_CUT) & (places < binning.starts[split_on + 1])
    thresholds = np.append(binning.edges, NEVER)[np.where(real, places, -1)]
    return Trees(split_on, thresholds, leaves / np.float32(n_members), n_features), held_out


def _is_falling(losses: Array) -> bool:
    if len(losses) == 1:
        return True
    earlier = losses[: max(len(losses) - PATIENCE, 1)].min()
    return bool(losses.min() < (1 - LEAST_PROGRESS) * earlier)


def _quantile_binning(features: Array, used: Array, n_bins: int) -> Binning:
    """Edges midway between values: all where they are few, and else by quantile of the events and the values."""
    by_feature: list[Array] = [np.empty(0, np.float32)] * len(features)
    for feature in np.flatnonzero(used):
        values = np.sort(features[feature, :EDGE_SAMPLE])
        steps = np.flatnonzero(values[1:] > values[:-1])
        edges = values[steps] / 2 + values[steps + 1] / 2
        if len(steps) >= n_bins - 1:
            shares = steps / steps[-1] + np.arange(len(steps)) / len(steps)
            edges = edges[np.unique(np.searchsorted(shares, np.arange(1, n_bins - 1) * (shares[-1] / (n_bins - 1))))]
        by_feature[feature] = np.append(-NEVER, edges) if np.isnan(values[-1]) else edges  # which sets NaN apart
    return Binning(starts_of(np.array([*map(len, by_feature)])), np.concatenate(by_feature, dtype=np.float32))


def _padded(values: Array, bins: Array) -> Array:
    return np.pad(values.astype(np.float32), (0, bins.shape[1] - len(values)))


def _problem(bins: Array, priorities: Array, loss: Loss, rng: np.random.Generator) -> _Problem:
    """Features are dealt into blocks, from which each tree draws. A few are dealt several times, for variety."""
    used = np.flatnonzero(priorities)
    n_features, n_events, width = len(used), len(loss.outcomes), native.boosting.BLOCK_FEATURES
    n_blocks = max(int(1.5 * n_features) // width + 1, min(n_features // 4, 8))
    turns = (np.arange(n_blocks)[:, None] + rng.random((n_blocks, n_features))) / priorities[used]
    dealt = np.resize(np.argsort(turns, axis=None) % n_features, n_blocks * width)
    block_features = used[dealt].reshape(-1, width).astype(np.int32)
    blocks = np.empty((n_blocks, n_events, width), np.uint8)
    for own, block in zip(block_features, blocks, strict=True):
        native.boosting.interleave(bins, own, block)
    jitter = np.exp(JITTER * rng.standard_normal(2 * BINS * width, np.float32))
    return _Problem(
        *(bins, blocks, block_features, _padded(loss.outcomes, bins), _padded(loss.weights, bins)),
        jitter,
        *(
            BINS,
            loss.logistic,
            RATE * max(n_events / RATE_EVENTS, 1) ** 0.5,
            PRIOR if loss.logistic else SQUARED_PRIOR * float(loss.weights.mean()),
        ),
        float(np.clip(DRAWN / n_events, LEAST_SHARE, MOST_SHARE)),
    )

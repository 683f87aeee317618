"""Shallow boosted trees on the second stage's features, kept only where they pay on events held out from them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cmf_core import _native
from cmf_core._threads import checkpoint, thread_count
from cmf_core._types import Array

LEAST_EVENTS = 20_000
MOST_TREES = 80
RATE = 0.15
LEAF_PRIOR = 20.0
FEATURE_SHARE = 0.25
PATIENCE = 6
LEAST_GAIN = 0.005


class Trees(NamedTuple):
    """Each is (n_trees, leaves of a tree)."""

    features: Array
    thresholds: Array
    leaves: Array

    def add_to(self, raw: Array, features: Array) -> None:
        _native.boosting.add_trees(raw, features, *self)


def boost(
    features: Array,
    raw: Array,
    slopes: Callable[[Array, slice], tuple[Array, Array]],
    loss: Callable[[Array, slice], float],
    rng: np.random.Generator,
    n_threads: int | None,
) -> Trees | None:
    """Improve on the scores `raw`. Both functions take some events' scores and which events they are."""
    n_features, n_events = features.shape
    if n_events < LEAST_EVENTS:
        return None
    kernels, threads = _native.boosting, thread_count(n_threads, features.size / 8)
    n_bins, n_leaves = kernels.N_BINS, kernels.TREE_LEAVES
    sample = np.sort(features[:, :4096], axis=1)
    edges = np.ascontiguousarray(sample[:, np.arange(1, n_bins) * 4096 // n_bins])
    bins, nodes = np.empty(features.shape, np.uint8), np.empty(n_events, np.uint8)
    kernels.to_bins(features, edges, bins, threads)

    fitting, checking = slice(n_events * 7 // 8), slice(n_events * 7 // 8, None)
    split_on, cuts = np.zeros((2, MOST_TREES, n_leaves), np.int32)
    leaves, raw = np.zeros((MOST_TREES, n_leaves), np.float32), raw.astype(np.float32)
    losses = [loss(raw[checking], checking)]
    while (tree := len(losses) - 1) < min(MOST_TREES, int(np.argmin(losses)) + PATIENCE):
        checkpoint()
        chosen = rng.permutation(n_features)[: int(FEATURE_SHARE * n_features) + 1].astype(np.int32)
        both = np.stack(slopes(raw[fitting], fitting), axis=1)
        kernels.grow_tree(bins, chosen, both, LEAF_PRIOR, split_on[tree], cuts[tree], nodes, leaves[tree], threads)
        leaves[tree] *= RATE
        raw += leaves[tree].take(nodes)
        losses.append(loss(raw[checking], checking))
    if min(losses) >= (1 - LEAST_GAIN) * losses[0]:
        return None
    kept = slice(np.argmin(losses))
    never = np.full((n_features, 1), np.finfo(np.float32).max, np.float32)
    return Trees(split_on[kept], np.hstack([edges, never])[split_on[kept], cuts[kept]], leaves[kept])

"""A sum of full binary trees: its scores, and each feature's share in them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cmf_core import native
from cmf_core.arrays.documents import read_array
from cmf_core.arrays.types import Array, Document
from cmf_core.flattenings.sparse import starts_of

NEVER = np.finfo(np.float32).max  # the threshold of a node that sends every event left
NEVER_CUT = 255
LEAF_COUNTS = 8, 16, 32, 64, 128


class Binning(NamedTuple):
    """Each feature's rising edges, of which it has fewer than 256."""

    starts: Array
    edges: Array

    def bins(self, features: Array) -> Array:
        """(features, events) as bytes, padded to the kernels' runs."""
        n_events, run = features.shape[1], native.forest.RUN_EVENTS
        padded = n_events if n_events <= native.forest.FEW_EVENTS else n_events + -n_events % run
        bins = np.zeros((len(features), padded), np.uint8)
        native.forest.to_bins(features, *self, bins)
        return bins


@dataclass
class Trees:
    """Each array is (trees, leaves of a tree). Nodes are in heap order from 1, and larger values go right."""

    features: Array
    thresholds: Array
    leaves: Array
    n_features: int

    @cached_property
    def _cuts(self) -> tuple[Binning, Array]:
        """The thresholds as bins, which are quicker to compare than floats."""
        real = self.thresholds < NEVER
        values, ranks = np.unique(self.thresholds[real], return_inverse=True)
        keys, places = np.unique(self.features[real] * np.int64(len(values)) + ranks, return_inverse=True)
        owners, ranks = np.divmod(keys, max(len(values), 1))
        starts = starts_of(np.bincount(owners, minlength=self.n_features))
        if np.diff(starts).max() > NEVER_CUT:
            raise ValueError("the trees cut a feature in too many places")
        cuts = np.full(real.shape, NEVER_CUT, np.uint8)
        cuts[real] = places - starts[self.features[real]]
        return Binning(starts, values[ranks]), cuts

    def add_to(self, raw: Array, features: Array) -> None:
        binning, cuts = self._cuts
        native.forest.add_leaves(raw, binning.bins(features), self.features, cuts, self.leaves)

    def add_shares(self, shares: Array, features: Array) -> float:
        """Credit each step of an event's paths to the feature that it split on (Saabas). Returns the roots' sum."""
        (binning, cuts), n_leaves = self._cuts, self.leaves.shape[1]
        values = np.hstack([np.zeros_like(self.leaves), self.leaves], dtype=float)
        for node in range(n_leaves - 1, 0, -1):
            left, right = values[:, 2 * node], values[:, 2 * node + 1]
            values[:, node] = np.where(cuts[:, node] == NEVER_CUT, left, (left + right) / 2)
        native.forest.attribute(shares, binning.bins(features), self.features, cuts, values)
        return float(values[:, 1].sum())

    def to_document(self) -> Document:
        return {"features": self.features, "thresholds": self.thresholds, "leaves": self.leaves}

    @classmethod
    def from_document(cls, document: Document, n_features: int) -> Trees:
        features = read_array(document, "features", np.int32, [None, None], (0, n_features))
        if features.shape[1] not in LEAF_COUNTS:
            raise ValueError("the trees are not full")
        thresholds, leaves = (read_array(document, key, np.float32, features.shape) for key in ("thresholds", "leaves"))
        trees = cls(features, thresholds, leaves, n_features)
        _ = trees._cuts
        return trees

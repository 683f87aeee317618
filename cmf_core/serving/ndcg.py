"""The nDCG of top-k lists, from their hits. scikit-learn's would need a score for every item."""

import numpy as np

from cmf_core.arrays.types import Array


def ndcg_by_list(hit_rows: Array, hit_ranks: Array, n_relevant: Array, k: int) -> Array:
    """Given the row and rank (from 1) of every relevant item that the lists hold."""
    gains = np.bincount(hit_rows, 1 / np.log2(hit_ranks + 1), len(n_relevant))
    ideal = np.cumsum(1 / np.log2(np.arange(min(k, n_relevant.max())) + 2))
    return np.asarray(gains / ideal[np.minimum(n_relevant, k) - 1])

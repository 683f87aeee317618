"""Whether one column's labels settle another's, as an item settles its genre and an order its customer."""

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array

# A dependent column departs from a label's first value at most this often, relative to one that ignores the label.
DEPARTURE_SHARE = 0.1


def impurity(counts: Array) -> float:
    """The chance that two events have different labels."""
    return float(1 - ((counts / counts.sum()) ** 2).sum())


def determines(codes: Array, others: Array, counts: Array | None = None, other_counts: Array | None = None) -> bool:
    """Whether nearly every label of `codes` has one value in `others`. Both are int32, and counts save a pass."""
    counts = np.bincount(codes) if counts is None else counts
    other_counts = np.bincount(others) if other_counts is None else other_counts
    by_chance = (len(codes) - np.count_nonzero(counts)) * impurity(other_counts)
    if by_chance < 1:
        return False
    most, earliest = int(DEPARTURE_SHARE * by_chance), np.full(len(counts), -1, np.int32)
    return native.codes.count_departures(codes, others, earliest, most) <= most

"""The pairs of codes that occur, numbered in sorted order: the cells of a sparse flattening."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from cmf_core import _native
from cmf_core._documents import read_array
from cmf_core._types import Array, Document, SparseArray


class Pairs(NamedTuple):
    starts: Array  # int64, by first code
    seconds: Array  # int32, rising within each first code

    @property
    def size(self) -> int:
        return len(self.seconds)

    def firsts(self) -> Array:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))

    def find(self, first: Array, second: Array) -> Array:
        """The number of each pair, or -1."""
        found = np.empty(len(first), np.int32)
        _native.pairs.find(self.starts, self.seconds, first, second, found)
        return found

    def to_matrix(self, values: Array, n_seconds: int) -> SparseArray:
        return sp.csr_array((values, self.seconds, self.starts.astype(np.int32)), (len(self.starts) - 1, n_seconds))

    def joined(self, other: "Pairs") -> tuple["Pairs", Array, Array]:
        """The pairs of both, where ours gain new ones (as `np.insert` takes it), and the other's new numbers."""
        firsts = other.firsts()
        new = self.find(firsts, other.seconds) < 0
        gaps = np.searchsorted(_keys(self.firsts(), self.seconds), _keys(firsts[new], other.seconds[new]))
        n_firsts = max(len(self.starts), len(other.starts)) - 1
        starts = np.pad(self.starts, (0, n_firsts + 1 - len(self.starts)), "edge")
        starts[1:] += np.cumsum(np.bincount(firsts[new], minlength=n_firsts))
        both = Pairs(starts, np.insert(self.seconds, gaps, other.seconds[new]))
        return both, gaps, both.find(firsts, other.seconds)

    @classmethod
    def from_document(cls, document: Document, n_firsts: int | None, n_seconds: int) -> "Pairs":
        seconds = read_array(document, "seconds", np.int32, [None], (0, n_seconds))
        starts = read_array(document, "starts", np.int64, [None if n_firsts is None else n_firsts + 1])
        if len(starts) == 0 or starts[0] != 0 or starts[-1] != len(seconds) or (starts[1:] < starts[:-1]).any():
            raise ValueError("a table's rows are out of order")
        pairs = cls(starts, seconds)
        if (np.diff(_keys(pairs.firsts(), seconds)) <= 0).any():
            raise ValueError("a table's columns are out of order")
        return pairs


def _keys(first: Array, second: Array) -> Array:
    return np.asarray(first.astype(np.int64) << 31 | second)


def number_pairs(first: Array, second: Array, n_firsts: int, n_seconds: int) -> tuple[Pairs, Array]:
    """The distinct pairs of two int32 columns, and each row's number among them."""
    grid = n_firsts * n_seconds
    keys = np.multiply(first, n_seconds, dtype=np.int32 if grid < 2**31 else np.int64)
    keys += second
    small = grid <= max(2 * len(keys), 1 << 12)
    if small:
        occurs = np.zeros(grid, bool)
        occurs[keys] = True
        distinct = np.flatnonzero(occurs)
    else:
        keys.sort()
        distinct = keys[np.concatenate([[True], keys[1:] != keys[:-1]])[: len(keys)]]
    starts = np.searchsorted(distinct, np.arange(n_firsts + 1, dtype=distinct.dtype) * n_seconds)
    pairs = Pairs(starts.astype(np.int64, copy=False), (distinct % n_seconds).astype(np.int32))
    return pairs, (np.cumsum(occurs, dtype=np.int32) - 1).take(keys) if small else pairs.find(first, second)


def mix(numbers: Array) -> Array:
    """A well-spread uint64 for each integer. Stored models depend on it."""
    mixed = (numbers.astype(np.uint64) + np.uint64(2)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(mixed ^ (mixed >> np.uint64(27)))

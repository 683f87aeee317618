"""The pairs of codes that occur, numbered in sorted order: the cells of a sparse flattening."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cmf_core import native
from cmf_core.arrays.documents import read_array
from cmf_core.arrays.growing import extended, with_gaps
from cmf_core.arrays.types import Array, Document, SparseArray
from cmf_core.flattenings.sparse import Sparse
from cmf_core.runtime.threads import for_runs, take
from cmf_core.tables.numbering import renumber


class Pairs(NamedTuple):
    starts: Array  # int64, by first code
    seconds: Array  # int32, rising within each first code

    @property
    def size(self) -> int:
        return len(self.seconds)

    def firsts(self) -> Array:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))

    def find(self, first: Array, second: Array, n_threads: int = 1) -> Array:
        """The number of each pair, or -1."""
        found = np.empty(len(first), np.int32)
        for_runs(lambda run: native.pairs.find(*self, first[run], second[run], found[run]), len(first), n_threads)
        return found

    def to_matrix(self, values: Array, n_seconds: int) -> SparseArray:
        return Sparse(self.starts, self.seconds, values).to_matrix(n_seconds)

    def joined(self, first: Array, second: Array, n_firsts: int) -> tuple[Pairs, Array, Array]:
        """With more pairs, given distinct and sorted. Also the gaps that the new ones fill, and each one's number."""
        new, places = self.find(first, second) < 0, np.empty(len(first), np.int64)
        native.pairs.find_gaps(self.starts, self.seconds, first, second, places)
        gaps, numbers = places[new], places + np.cumsum(new) - new
        if len(gaps) == 0 and len(self.starts) == n_firsts + 1:
            return self, gaps, numbers
        starts = extended(self.starts, n_firsts + 1, self.size)
        starts[1:] += np.bincount(first[new], minlength=n_firsts).cumsum()
        seconds = with_gaps(self.seconds, gaps)
        seconds[numbers] = second
        return Pairs(starts, seconds), gaps, numbers

    @classmethod
    def from_document(cls, document: Document, n_firsts: int | None, n_seconds: int) -> Pairs:
        seconds = read_array(document, "seconds", np.int32, [None], (0, n_seconds))
        starts = read_array(document, "starts", np.int64, [None if n_firsts is None else n_firsts + 1])
        if len(starts) == 0 or starts[0] != 0 or starts[-1] != len(seconds) or (starts[1:] < starts[:-1]).any():
            raise ValueError("a table's rows are out of order")
        in_order = np.ones(len(seconds) + 1, bool)
        np.greater(seconds[1:], seconds[:-1], out=in_order[1:-1])
        in_order[starts] = True
        if not in_order.all():
            raise ValueError("a table's columns are out of order")
        return cls(starts, seconds)


def number_pairs(first: Array, second: Array, n_firsts: int, n_seconds: int, n_threads: int = 1) -> tuple[Pairs, Array]:
    """The distinct pairs of two int32 columns, and each row's number among them."""
    grid = n_firsts * n_seconds
    keys = np.empty(len(first), np.int32 if grid < 2**31 else np.int64)
    small = grid <= max(2 * len(keys), 1 << 12)
    occurs = np.zeros(grid * small, bool)

    def mark(run: slice) -> None:
        own = np.multiply(first[run], n_seconds, out=keys[run], dtype=keys.dtype)
        own += second[run]
        if small:
            occurs[own] = True

    for_runs(mark, len(keys), n_threads)
    if small:
        distinct = np.flatnonzero(occurs)
    else:
        keys.sort()
        distinct = keys[np.concatenate([[True], keys[1:] != keys[:-1]])[: len(keys)]]
    starts = np.searchsorted(distinct, np.arange(n_firsts + 1, dtype=distinct.dtype) * n_seconds)
    seconds = np.empty(len(distinct), np.int32)
    for_runs(
        lambda run: np.remainder(distinct[run], n_seconds, seconds[run], casting="unsafe"), len(seconds), n_threads
    )
    pairs = Pairs(starts.astype(np.int64, copy=False), seconds)
    if small:
        return pairs, take(np.cumsum(occurs, dtype=np.int32) - 1, keys, n_threads)
    return pairs, pairs.find(first, second, n_threads)


def distinct_rows(columns: Iterable[Array]) -> tuple[Array, Array]:
    """Each event's number among the distinct rows of some columns of codes, and the last event with each number."""
    numbers = np.zeros(1, np.int32)
    for codes in columns:
        numbers, distinct = renumber(numbers.astype(np.int64) << 32 | codes.astype(np.uint32))
    last = np.empty(len(distinct), np.intp)
    last[numbers] = np.arange(len(numbers))
    return numbers, last

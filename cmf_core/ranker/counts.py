"""All that the ranker keeps of a log: its flattenings' counts and a bounded random sample. Both merge."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmf_core._documents import read_array
from cmf_core._growing import with_gaps
from cmf_core._types import Array, Document, SparseArray
from cmf_core.base.pairs import Pairs, number_pairs
from cmf_core.tensor._events import count_codes

SAMPLE_SIZE = 8000
POSITIVE = (np.finfo(float).smallest_subnormal, 1e200)


class Tally(NamedTuple):
    """The total weight of each cell of one flattening, whose last mode is the ranked one."""

    keys: Pairs | None  # with three modes, the pairs of the first two
    cells: Pairs  # of a key, or the first mode's code, and an item
    weights: Array

    @classmethod
    def of(cls, columns: Sequence[Array], weights: Array | None, sizes: Sequence[int]) -> "Tally":
        keys, rows = number_pairs(columns[0], columns[1], *sizes[:2]) if len(columns) == 3 else (None, columns[0])
        cells, numbers = number_pairs(rows, columns[-1], sizes[0] if keys is None else keys.size, sizes[-1])
        return cls(keys, cells, count_codes(numbers, cells.size, weights))

    def columns(self) -> list[Array]:
        rows = self.cells.firsts()
        leading = [rows] if self.keys is None else [self.keys.firsts()[rows], self.keys.seconds[rows]]
        return [*leading, self.cells.seconds]

    def joined(self, other: "Tally", n_firsts: int) -> "Tally":
        """The sum of both, at the cost of a copy of this one."""
        keys, cells, rows, n_rows = self.keys, self.cells, other.cells.firsts(), n_firsts
        if keys is not None and other.keys is not None:
            keys, gaps, numbers = keys.joined(other.keys.firsts(), other.keys.seconds, n_firsts)
            cells = Pairs(np.insert(cells.starts, gaps, cells.starts[gaps]), cells.seconds)
            rows, n_rows = numbers[rows].astype(np.int32), keys.size
        cells, gaps, numbers = cells.joined(rows, other.cells.seconds, n_rows)
        weights = with_gaps(self.weights, gaps)
        weights[numbers] += other.weights
        return Tally(keys, cells, weights)

    def find(self, columns: Sequence[Array]) -> Array:
        return self.cells.find(columns[0] if self.keys is None else self.keys.find(*columns[:2]), columns[-1])

    def without(self, columns: Sequence[Array], weights: Array) -> "Tally":
        """As if some of its events had not happened. Their cells keep a weight of exactly zero if that empties them."""
        found = self.find(columns)
        left = self.weights - count_codes(found[found >= 0], self.cells.size, weights[found >= 0])
        left[left <= 1e-9 * self.weights] = 0
        return self._replace(weights=left)

    def to_matrix(self, unit: float, n_items: int) -> SparseArray:
        """In events of mean weight."""
        matrix = self.cells.to_matrix((self.weights / unit).astype(np.float32), n_items)
        if not matrix.data.all():
            matrix = matrix.copy()
            matrix.eliminate_zeros()
        return matrix

    def to_document(self) -> Document:
        return {"keys": self.keys and self.keys._asdict(), "cells": self.cells._asdict(), "weights": self.weights}

    @classmethod
    def from_document(cls, document: Document, sizes: Sequence[int]) -> "Tally":
        keys = Pairs.from_document(document["keys"], sizes[0], sizes[1]) if len(sizes) == 3 else None
        cells = Pairs.from_document(document["cells"], sizes[0] if keys is None else keys.size, sizes[-1])
        if cells.size == 0:
            raise ValueError("a flattening has no cells")
        return cls(keys, cells, read_array(document, "weights", float, [cells.size], POSITIVE))


class Sample(NamedTuple):
    """The events of lowest random priority, in that order."""

    priorities: Array
    codes: Array  # (modes, events)
    weights: Array

    def take(self, rows: Array | slice) -> "Sample":
        return Sample(self.priorities[rows], np.ascontiguousarray(self.codes[:, rows]), self.weights[rows])

    @classmethod
    def draw(cls, codes: Array, weights: Array | None, rng: np.random.Generator) -> "Sample":
        n_events = len(codes[0])
        rows = rng.choice(n_events, min(SAMPLE_SIZE, n_events), replace=False)
        # The lowest of n_events uniform numbers, without drawing the rest.
        gaps = np.cumsum(rng.standard_exponential(len(rows)))
        priorities = gaps / (gaps[-1] + rng.standard_gamma(n_events + 1 - len(rows)))
        return cls(priorities, codes.take(rows, axis=1), np.ones(len(rows)) if weights is None else weights[rows])

    def joined(self, other: "Sample") -> "Sample":
        if len(self.priorities) == SAMPLE_SIZE and other.priorities[0] >= self.priorities[-1]:
            return self
        both = Sample(*(np.concatenate(parts, axis=-1) for parts in zip(self, other, strict=True)))
        return both.take(np.argsort(both.priorities, kind="stable")[:SAMPLE_SIZE])

    @classmethod
    def from_document(cls, document: Document, sizes: Sequence[int]) -> "Sample":
        priorities = read_array(document, "priorities", float, [None])
        codes = read_array(document, "codes", np.int32, [len(sizes), len(priorities)], (0, max(sizes)))
        if len(priorities) == 0 or (codes.max(axis=1) >= sizes).any():
            raise ValueError("the sample is empty, or its codes are out of range")
        return cls(priorities, codes, read_array(document, "weights", float, [len(priorities)], POSITIVE))


class Counts:
    def __init__(self, flattenings: Sequence[tuple[int, ...]]) -> None:
        # Batches wait beside the first tally until they outweigh it, so adding one costs what it holds.
        self.parts: dict[tuple[int, ...], list[Tally]] = {modes: [] for modes in flattenings}
        self.sample: Sample | None = None

    def add(self, tallies: dict[tuple[int, ...], Tally], sample: Sample, sizes: Sequence[int]) -> None:
        self.sample = sample if self.sample is None else self.sample.joined(sample)
        for modes, parts in self.parts.items():
            parts.append(tallies[modes])
            if sum(part.cells.size + len(part.cells.starts) for part in parts[1:]) > 2 * parts[0].cells.size:
                self._combine(modes, sizes)

    def tallies(self, sizes: Sequence[int]) -> dict[tuple[int, ...], Tally]:
        for modes, parts in self.parts.items():
            if len(parts) > 1:
                self._combine(modes, sizes)
        return {modes: parts[0] for modes, parts in self.parts.items()}

    def _combine(self, modes: tuple[int, ...], sizes: Sequence[int]) -> None:
        first, *waiting = self.parts[modes]
        columns = [np.concatenate(column) for column in zip(*(part.columns() for part in waiting), strict=True)]
        added = Tally.of(columns, np.concatenate([part.weights for part in waiting]), [sizes[mode] for mode in modes])
        self.parts[modes] = [first.joined(added, sizes[modes[0]])]

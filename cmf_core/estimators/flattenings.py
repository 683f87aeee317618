"""The flattenings that an estimator keeps, and the cell of each that an event falls in."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cmf_core._threads import map_in_threads
from cmf_core._types import Array
from cmf_core.base.pairs import Pairs, mix, number_pairs

MOST_PAIRS = 64
HASHED_ROWS = 1 << 14  # of a flattening of order three or more, whose cells are told apart by a 45-bit hash
HASHED_COLUMNS = 2**31 - 1


class Flattening(NamedTuple):
    modes: tuple[int, ...]
    pairs: Pairs | None  # None with one mode, whose cells are its codes

    def find(self, codes: Sequence[Array]) -> Array:
        """Each event's cell, or -1."""
        return codes[self.modes[0]] if self.pairs is None else self.pairs.find(*_as_pair(self.modes, codes))

    def partner(self, mode: int) -> int | None:
        """The other mode of a pair."""
        return sum(self.modes) - mode if len(self.modes) == 2 else None


class Placed(NamedTuple):
    """A flattening with a batch of events in it."""

    flattening: Flattening
    cells: Array  # by event
    size: int
    labels: dict[int | None, Array]  # each cell's code in each mode; None stands for the one row of a lone mode


def _as_pair(modes: tuple[int, ...], codes: Sequence[Array]) -> tuple[Array, Array]:
    if len(modes) == 2:
        return codes[modes[0]], codes[modes[1]]
    multipliers = mix(np.array(modes)) | np.uint64(1)
    hashed = mix(sum(codes[mode].astype(np.uint64) * by for mode, by in zip(modes, multipliers, strict=True)))  # type: ignore[arg-type]
    return (hashed >> np.uint64(50)).astype(np.int32), (hashed % np.uint64(HASHED_COLUMNS)).astype(np.int32)


def place(modes: tuple[int, ...], codes: Sequence[Array], sizes: Sequence[int]) -> Placed:
    if len(modes) == 1:
        size = sizes[modes[0]]
        labels = {None: np.zeros(size, np.int32), modes[0]: np.arange(size, dtype=np.int32)}
        return Placed(Flattening(modes, None), codes[modes[0]], size, labels)
    shape = [sizes[mode] for mode in modes] if len(modes) == 2 else (HASHED_ROWS, HASHED_COLUMNS)
    pairs, cells = number_pairs(*_as_pair(modes, codes), *shape)
    labels = {modes[0]: pairs.firsts(), modes[1]: pairs.seconds} if len(modes) == 2 else {}
    return Placed(Flattening(modes, pairs), cells, pairs.size, labels)


def impurity(counts: Array) -> float:
    """The chance that two events have different labels."""
    return float(1 - ((counts / counts.sum()) ** 2).sum())


def place_pairs(codes: Sequence[Array], counts: Sequence[Array], n_threads: int) -> list[Placed]:
    """The flattenings of order two; where there are too many, those whose modes vary most."""
    sizes, variety = [len(count) for count in counts], [impurity(count) for count in counts]
    pairs = [pair for pair in combinations(range(len(codes)), 2) if min(sizes[mode] for mode in pair) > 1]
    chosen = sorted(sorted(pairs, key=lambda pair: -variety[pair[0]] * variety[pair[1]])[:MOST_PAIRS])
    return map_in_threads(lambda modes: place(modes, codes, sizes), chosen, n_threads)


def whole_context(pairs: Sequence[Placed], counts: Sequence[Array]) -> tuple[int, ...] | None:
    """All the modes that the most varied one is paired with. Their joint counts feed the second stage."""
    widest = int(np.argmax([impurity(count) for count in counts]))
    modes = tuple(sum(pair.flattening.modes) - widest for pair in pairs if widest in pair.flattening.modes)
    return modes if len(modes) > 2 else None

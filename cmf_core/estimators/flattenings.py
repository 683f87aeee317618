"""The flattenings that an estimator keeps, and the cell of each that an event falls in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.flattenings.pairs import Pairs, number_pairs
from cmf_core.tables.dependence import impurity


class Flattening(NamedTuple):
    modes: tuple[int, ...]
    pairs: Pairs | None  # None with one mode, whose cells are its codes

    def partner(self, mode: int) -> int | None:
        """The other mode of a pair."""
        return sum(self.modes) - mode if len(self.modes) == 2 else None


class CellIndex(NamedTuple):
    """A flattening with a batch of events in it."""

    flattening: Flattening
    cells: Array  # by event
    size: int
    labels: dict[int | None, Array]  # each cell's code in each mode; None stands for the one row of a lone mode


def pair_shape(modes: tuple[int, ...], sizes: Sequence[int]) -> tuple[int, int]:
    """The range of the pairs of a flattening of two modes or more."""
    return (sizes[modes[0]], sizes[modes[1]]) if len(modes) == 2 else native.pairs.HASHED_SHAPE


def _as_pair(modes: tuple[int, ...], codes: Array) -> tuple[Array, Array]:
    if len(modes) == 2:
        return codes[modes[0]], codes[modes[1]]
    hashed = np.empty((2, codes.shape[1]), np.int32)
    native.pairs.hash_codes(codes, np.array(modes, np.int32), hashed)
    return hashed[0], hashed[1]


def place(modes: tuple[int, ...], codes: Array, sizes: Sequence[int], n_threads: int = 1) -> CellIndex:
    if len(modes) == 1:
        size = sizes[modes[0]]
        labels = {None: np.zeros(size, np.int32), modes[0]: np.arange(size, dtype=np.int32)}
        return CellIndex(Flattening(modes, None), codes[modes[0]], size, labels)
    pairs, cells = number_pairs(*_as_pair(modes, codes), *pair_shape(modes, sizes), n_threads)
    labels = {modes[0]: pairs.firsts(), modes[1]: pairs.seconds} if len(modes) == 2 else {}
    return CellIndex(Flattening(modes, pairs), cells, pairs.size, labels)


def whole_context(cell_index: Sequence[CellIndex], counts: Sequence[Array]) -> tuple[int, ...] | None:
    """All the modes that the most varied one is paired with. Their joint counts feed the second stage."""
    widest = int(np.argmax([impurity(count) for count in counts]))
    partners = (entry.flattening.partner(widest) for entry in cell_index if widest in entry.flattening.modes)
    modes = tuple(partner for partner in partners if partner is not None)
    return modes if len(modes) > 2 else None

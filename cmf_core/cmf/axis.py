"""One mode of the state: its labels' total weights, and the rows that place them."""

import copy

import numpy as np

from cmf_core.arrays.growing import with_room
from cmf_core.arrays.types import Array, Name
from cmf_core.cmf.settings import Settings
from cmf_core.tables.vocabulary import Vocabulary
from cmf_core.tensor.indexing import draw_positions
from cmf_core.tensor.rows import Rows, uniform_rows


class Axis:
    def __init__(self, name: Name, vocabulary: Vocabulary, settings: Settings, weights: Array | None = None) -> None:
        self.name, self.vocabulary = name, vocabulary
        self.limit, self.nnz, self._seed = settings.dims[name], settings.nnz, settings.random_state
        self._weights = np.zeros(0) if weights is None else weights
        self._positions, self._n_drawn = np.empty((0, self.nnz), np.int32), 0

    @property
    def is_exact(self) -> bool:
        return len(self.vocabulary) <= self.limit

    @property
    def dim(self) -> int:
        return min(len(self.vocabulary), self.limit)

    @property
    def weights(self) -> Array:
        return self._weights[: len(self.vocabulary)]

    def add_weights(self, ids: Array, weights: Array) -> None:
        self._weights = with_room(self._weights, len(self.vocabulary))
        self._weights[ids] += weights

    def copy(self, vocabulary: Vocabulary) -> Axis:
        """For a copy of the vocabulary."""
        twin = copy.copy(self)
        twin.vocabulary, twin._weights, twin._positions = vocabulary, self._weights.copy(), self._positions.copy()
        return twin

    def random_positions(self) -> Array:
        """(n_labels, nnz), drawn once for each label."""
        size = len(self.vocabulary)
        if self._n_drawn < size:
            hashes = self.vocabulary.hashes(self._n_drawn)
            self._positions = with_room(self._positions, size)
            self._positions[self._n_drawn : size] = draw_positions(
                hashes, self._seed, str(self.name), self.limit, self.nnz
            )
            self._n_drawn = size
        return self._positions[:size]

    def rows(self, ids: Array | None = None, room: int | None = None) -> Rows:
        """The index rows of some labels, or of all, in a mode that has `room` positions."""
        if self.is_exact:
            return uniform_rows((np.arange(self.dim) if ids is None else ids)[:, None], room or self.dim, 1.0)
        positions = self.random_positions()
        return uniform_rows(positions.copy() if ids is None else positions.take(ids, 0), self.limit, 1 / self.nnz)

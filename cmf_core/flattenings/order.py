"""Events in the order of one mode."""

from typing import NamedTuple

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.runtime.threads import for_runs


class Order(NamedTuple):
    """Events sorted stably by one mode, so that all that is kept by its labels is visited in one sweep of memory."""

    positions: Array  # of each event as it was given

    @classmethod
    def by(cls, codes: Array, size: int) -> Order:
        positions = np.empty(len(codes), np.intp)
        native.codes.sort_positions(codes, np.zeros(size, np.intp), positions)
        return cls(positions)

    def arranged(self, values: Array, n_threads: int | None = 1) -> Array:
        """From a value for each event as given to one for each in this order."""
        moved = np.empty(len(values), values.dtype)
        for_runs(lambda run: moved.__setitem__(self.positions[run], values[run]), len(values), n_threads)
        return moved

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """The positions of up to `size` random events, which are the same events in any order."""
        return self.positions.take(rng.choice(len(self.positions), min(size, len(self.positions)), replace=False))

"""Arrays that gain rows batch by batch."""

import numpy as np

from cmf_core._types import Array


def with_room(array: Array, n_rows: int, fill: float = 0) -> Array:
    """The array itself if it has n_rows, or a longer copy. It grows by half at least, so copying stays linear."""
    if n_rows <= len(array):
        return array
    longer = np.full((max(n_rows, len(array) * 3 // 2), *array.shape[1:]), fill, array.dtype)
    longer[: len(array)] = array
    return longer


def extended(array: Array, n_rows: int, fill: float | Array = 0) -> Array:
    """A copy with exactly n_rows."""
    longer = np.empty((n_rows, *array.shape[1:]), array.dtype)
    longer[: len(array)], longer[len(array) :] = array, fill
    return longer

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

"""Arrays that gain rows batch by batch."""

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array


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


def with_gaps(array: Array, gaps: Array) -> Array:
    """A copy with a zero before each of these positions of the last axis: `np.insert`, at the speed of a copy."""
    longer = np.empty((*array.shape[:-1], array.shape[-1] + len(gaps)), array.dtype)
    for source, out in zip(np.atleast_2d(array), np.atleast_2d(longer), strict=True):
        native.codes.open_gaps(source.view(np.uint8), gaps, array.itemsize, out.view(np.uint8))
    return longer

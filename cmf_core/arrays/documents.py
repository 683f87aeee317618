"""Reading a stored model's values. A file is input like any other: nothing in it is trusted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cmf_core.arrays.checks import check_finite, contiguous
from cmf_core.arrays.types import Array


def read_value[T](document: Mapping[Any, Any], key: str | int, kind: type[T]) -> T:
    value = document[key]
    if type(value) is not kind:
        raise ValueError(f"{key} is not of type {kind.__name__}")
    if isinstance(value, float):
        check_finite(np.array([value]), str(key))
    return value


def read_array(
    document: Mapping[Any, Any],
    key: str | int,
    dtype: Any,
    shape: Sequence[int | None],
    within: tuple[float, float] | None = None,
    finite: bool = True,
) -> Array:
    """A contiguous array of this type and shape (None is any size), with values in [low, high) if given."""
    array = document[key]
    if not isinstance(array, np.ndarray) or array.dtype.newbyteorder("=") != dtype:
        raise ValueError(f"{key} is not an array of {np.dtype(dtype)}")
    if array.ndim != len(shape) or any(
        size not in (None, found) for size, found in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"{key} has the shape {array.shape}, which does not fit the rest of the model")
    if finite:
        check_finite(array, str(key))
    if within is not None and array.size and not within[0] <= array.min() <= array.max() < within[1]:
        raise ValueError(f"{key} holds values out of range")
    return contiguous(array, dtype)


def read_optional(
    document: Mapping[Any, Any],
    key: str,
    dtype: Any,
    shape: Sequence[int | None],
    within: tuple[float, float] | None = None,
) -> Array | None:
    return None if document[key] is None else read_array(document, key, dtype, shape, within)


def owned(array: Array) -> Array:
    """The array, or a copy if it cannot be written to, as when it is mapped from a pickle."""
    return array if array.flags.writeable else array.copy()

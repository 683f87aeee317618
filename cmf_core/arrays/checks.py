"""Checks of plain arguments. Each error names the argument."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cmf_core.arrays.types import Array

MAX_DIM = 2**31 - 1
MAX_SEED = 2**64 - 1


def check_integer(value: Any, name: str, least: int = 0, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least or (most is not None and value > most):
        bounds = f"at least {least}" if most is None else f"from {least} to {most}"
        raise ValueError(f"{name} must be {bounds}, not {value}")
    return int(value)


def check_random_state(value: Any) -> int:
    """A model's seed. None is 0, so that every fit can be repeated."""
    return check_integer(value or 0, "random_state", 0, MAX_SEED)


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_float_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        checked = np.dtype(dtype)
    except TypeError:
        checked = np.dtype(object)
    if checked not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype!r}")
    return checked


def without_gaps(values: Any, name: str) -> Any:
    """Refuse the missing values that NumPy would fill in: a mask's, and those of an Arrow dictionary."""
    if type(values).__module__.startswith("pyarrow") and hasattr(values, "is_null"):
        missing = values.null_count or (hasattr(values.type, "index_type") and None in values.unique().to_pylist())
    else:
        missing = np.ma.is_masked(values)
    if missing:
        raise ValueError(f"{name} has missing values; fill them, or leave their rows out")
    return values


def as_numbers(values: ArrayLike, name: str) -> Array:
    """An array of real numbers, in the type that they came in."""
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def contiguous(array: Array, dtype: DTypeLike) -> Array:
    """The array as a kernel takes it, copied only if it must be."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def check_finite(array: Array, name: str) -> None:
    if array.size and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        first = np.argwhere(~np.isfinite(array))[0]
        raise ValueError(f"{name} must be finite, but holds {array[tuple(first)]} at {', '.join(map(str, first))}")


def check_weights(weights: ArrayLike, n_events: int, name: str) -> Array:
    """One finite number for each event, taken by position."""
    array = as_numbers(without_gaps(weights, name), name)
    if array.shape != (n_events,):
        raise ValueError(f"{name} must have shape ({n_events},), one for each event, not {array.shape}")
    check_finite(array, name)
    return array

"""Checks of the arguments that tensor operations share."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cmf_core import native
from cmf_core.arrays.checks import as_numbers, check_integer, contiguous
from cmf_core.arrays.types import Array
from cmf_core.runtime.threads import thread_count

MAX_ORDER = 31


def check_tensor(x: ArrayLike, least_order: int = 1) -> Array:
    """x as a contiguous array: float32 if it came so, and otherwise float64."""
    array = as_numbers(x, "x")
    if not least_order <= array.ndim <= MAX_ORDER:
        raise ValueError(f"x must have from {least_order} to {MAX_ORDER} modes, but its shape is {array.shape}")
    if array.size == 0:
        raise ValueError(f"x has an empty mode: its shape is {array.shape}")
    return contiguous(array, np.float32 if array.dtype.type is np.float32 else np.float64)


def check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any] | None = None) -> Array:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    if out.dtype not in ((np.float32, np.float64) if dtype is None else (dtype,)):
        raise TypeError(f"out must be {dtype or 'float32 or float64'}, not {out.dtype}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    return out


def check_mode(mode: Any, order: int, name: str = "mode") -> int:
    return check_integer(mode, name, -order, order - 1) % order


def check_list(values: Any, name: str, length: int | None = None) -> list[Any]:
    """One entry for each mode."""
    if isinstance(values, str | dict) or not hasattr(values, "__iter__") or hasattr(values, "tocsr"):
        raise TypeError(f"{name} must be a sequence with an entry for each mode, not {type(values).__name__}")
    entries = list(values)
    if length is not None and len(entries) != length:
        raise ValueError(f"{name} must have an entry for each of the {length} modes, but has {len(entries)}")
    if not 1 <= len(entries) <= MAX_ORDER:
        raise ValueError(f"{name} must have from 1 to {MAX_ORDER} entries, not {len(entries)}")
    return entries


def check_codes(codes: ArrayLike, sizes: Sequence[int], n_threads: int | None) -> Array:
    """An integer array (n_events, n_modes) in which every code is below its mode's size."""
    array = np.asarray(codes)
    if array.ndim != 2 or array.shape[1] != len(sizes):
        raise ValueError(f"codes must have shape (n_events, {len(sizes)}), a column for each mode, not {array.shape}")
    if len(array) == 0:
        return np.empty(array.shape, np.int32)
    if array.dtype.kind not in "iu":
        raise TypeError(f"codes must be integers, not {array.dtype}")
    if _is_word(array):
        threads = thread_count(n_threads, array.size / 4)
        if native.checks.codes_in_range(array.view(f"u{array.itemsize}"), sizes, threads):
            return array
    for mode, (column, size) in enumerate(zip(array.T, sizes, strict=True)):
        if column.min() < 0 or column.max() >= size:
            row = int(np.argmax((column < 0) | (column >= size)))
            raise ValueError(f"codes has {column[row]} in row {row} of mode {mode}, which has {size} labels")
    return array


def as_int32(codes: Array) -> Array:
    """Checked codes as int32. They are below 2^31, so a wider type's low word serves without a copy."""
    if codes.dtype == np.int32 and codes.flags.aligned:
        return codes
    if not _is_word(codes):
        return codes.astype(np.int32)
    offset = 0 if np.little_endian else codes.itemsize - 4
    layout = np.dtype({"names": ["low"], "formats": [np.int32], "offsets": [offset], "itemsize": codes.itemsize})
    return codes.view(layout)["low"]


def _is_word(codes: Array) -> bool:
    return codes.itemsize >= 4 and codes.dtype.isnative and codes.flags.aligned


def around(x: Array, first: int, stop: int | None = None) -> Array:
    """A contiguous x seen as three axes: the modes before `first`, those up to `stop`, and those after."""
    stop = first + 1 if stop is None else stop
    return x.reshape(math.prod(x.shape[:first]), -1, math.prod(x.shape[stop:]))

"""Results as frames of the caller's library, or as a dict of NumPy arrays for a caller who used none."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from cmf_core.arrays.types import Array, ArrowArray, Name, TableLike
from cmf_core.tables.arrays import to_arrow, to_objects_or_numbers


class Labels:
    """Values that results pick from again and again. They are converted once for each library."""

    def __init__(self, values: ArrowArray) -> None:
        self._values = values
        self._converted: dict[str, Any] = {}

    def take(self, rows: Array, library: str) -> Any:
        """A column for `make_frame`."""
        if library not in ("dict", "pandas"):
            return self._values.take(to_arrow(rows))
        if library not in self._converted:
            # A missing value changes the type of all, and a few rows are not worth converting the rest.
            if self._values.null_count or len(self._values) > max(8 * len(rows), 1 << 14):
                return column_for(self._values.take(to_arrow(rows)), library)
            self._converted[library] = column_for(self._values, library)
        return self._converted[library].take(rows)


def column_for(values: ArrowArray, library: str) -> Any:
    """A column for `make_frame`."""
    if library == "pandas":
        return values.to_pandas(integer_object_nulls=True).array
    return to_objects_or_numbers(values) if library == "dict" else values


def make_frame(columns: Mapping[Name, Any], library: str) -> TableLike:
    """From NumPy arrays of numbers, and columns that were made for this library."""
    if library == "dict":
        return dict(columns)
    if library == "pandas":
        return sys.modules["pandas"].DataFrame(columns, copy=False)
    table = pa.table({str(name): to_arrow(c) if isinstance(c, np.ndarray) else c for name, c in columns.items()})
    return sys.modules["polars"].from_arrow(table) if library == "polars" else table

"""One column of any library as Arrow."""

from typing import Any

import numpy as np
import pyarrow as pa

from cmf_core.arrays.types import ArrowArray
from cmf_core.tables.arrays import dictionary_of, to_arrow
from cmf_core.tables.objects import Field, from_objects

_ARROW_UNITS = ("s", "ms", "us", "ns")


def is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | dict)


def as_arrow(column: Any) -> ArrowArray:
    """An Arrow array or chunked array."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if hasattr(column, "iloc"):
        column = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    if isinstance(column, np.ndarray) and not np.ma.isMaskedArray(column):
        if column.ndim != 1:
            raise ValueError(f"it must have one value for each row, but its shape is {column.shape}")
        if column.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        if column.dtype.kind in "biuf":
            return to_arrow(column.astype(np.float64) if column.itemsize > 8 else column)
        if column.dtype.kind in "mM" and (unit := np.datetime_data(column.dtype)[0]) not in _ARROW_UNITS:
            dated = column.dtype.kind == "M" and unit in ("Y", "M", "W", "D")
            column = column.astype(f"{column.dtype.kind}8[{'D' if dated else 'ns' if unit[1:] == 's' else 's'}]")
        if column.dtype.kind in "mMUS":
            return pa.array(column, from_pandas=True)
    elif hasattr(column, "categories"):
        return dictionary_of(to_arrow(column.codes, column.codes >= 0), as_arrow(column.categories.to_series()))
    elif hasattr(column, "__arrow_c_stream__"):
        if str(getattr(column, "dtype", "")) not in ("Object", "Int128", "UInt128"):  # Arrow has no such types
            # Through a frame where there is one: Polars 1 streams a lone column of times or categories as integers.
            return pa.table(column.to_frame()).column(0) if hasattr(column, "to_frame") else pa.chunked_array(column)
    elif hasattr(column, "__arrow_array__") or getattr(getattr(column, "dtype", None), "kind", "") == "M":
        converted = pa.array(column)
        if not isinstance(converted.type, pa.ExtensionType):
            return converted
    return from_objects(column if isinstance(column, list | np.ndarray | Field) else list(column))

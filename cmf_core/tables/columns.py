"""One column of any library, or of Python objects, as Arrow."""

import datetime
import decimal
import enum
import sys
import uuid
from typing import Any

import numpy as np
import pyarrow as pa

from cmf_core import _native
from cmf_core._types import ArrowArray
from cmf_core.tables.arrays import to_arrow
from cmf_core.tables.text import LARGEST_EXACT, TEXT, canonical_texts, simple_text

CONTAINERS = (list, tuple, set, frozenset, np.ndarray)
_SCALARS = (str, bytes, int, float, np.generic, decimal.Decimal, datetime.date, datetime.time, datetime.timedelta)


def is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | dict)


def as_arrow(column: Any) -> ArrowArray:
    """An Arrow array or chunked array. Python objects become a dictionary, or lists of one."""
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
        if column.dtype.kind in "mMUS":
            return pa.array(column, from_pandas=True)
    elif hasattr(column, "categories"):
        return _dictionary(to_arrow(column.codes, column.codes >= 0), as_arrow(column.categories.to_series()))
    elif hasattr(column, "__arrow_c_stream__"):
        if str(getattr(column, "dtype", "")) != "Object":
            # Through a frame where there is one: Polars 1 streams a lone column of times or categories as integers.
            return pa.table(column.to_frame()).column(0) if hasattr(column, "to_frame") else pa.chunked_array(column)
    elif hasattr(column, "__arrow_array__") or getattr(getattr(column, "dtype", None), "kind", "") == "M":
        converted = pa.array(column)
        if not isinstance(converted.type, pa.ExtensionType):
            return converted
    return _from_objects(column.tolist() if isinstance(column, np.ndarray) else list(column))


def _dictionary(indices: ArrowArray, values: ArrowArray) -> ArrowArray:
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_dictionary(values.type) or pa.types.is_nested(values.type):
        return values.take(indices)
    return pa.DictionaryArray.from_arrays(indices, values, safe=False)


def _from_objects(values: list[Any]) -> ArrowArray:
    if not _native.objects.holds_any(values, CONTAINERS):
        return _from_scalars(values)
    starts = np.empty(len(values) + 1, np.int64)
    members = _native.objects.flatten_cells(values, CONTAINERS, starts)
    if _native.objects.holds_any(members, CONTAINERS):
        raise TypeError("a cell may hold several labels, but not lists of lists")
    return pa.LargeListArray.from_arrays(to_arrow(starts), _from_scalars(members))


def _from_scalars(values: list[Any]) -> ArrowArray:
    codes = np.empty(len(values), np.int32)
    try:
        distinct = _native.objects.number_objects(values, codes)
    except TypeError as error:
        raise TypeError(f"a label argument must be a string, a number or a date ({error})") from None
    return _dictionary(to_arrow(codes), _typed(distinct))


def _typed(distinct: list[Any]) -> ArrowArray:
    """Distinct values in their common type, and as their canonical texts where they have none."""
    kinds = set(map(type, distinct)) - {type(None)}
    if not kinds <= {str, int}:
        distinct = [_plain(value) for value in distinct]
        kinds = set(map(type, distinct)) - {type(None)}
    if kinds == {int, float} and all(abs(value) <= LARGEST_EXACT for value in distinct if type(value) is int):
        kinds = {float}
    if len(kinds) <= 1:
        try:
            return pa.array(distinct)
        except OverflowError:
            pass  # integers past 64 bits
    return pa.array([_text(value) for value in distinct], TEXT)


def _plain(value: Any) -> Any:
    pandas = sys.modules.get("pandas")
    if isinstance(value, enum.Enum):
        value = value.value
    if value is None or (pandas and value is pandas.NA) or value != value:
        return None
    if isinstance(value, np.float32):
        return float(value) if value.is_integer() else float(str(value))
    if isinstance(value, np.generic) and not isinstance(value, np.datetime64 | np.timedelta64):
        return value.item()
    if isinstance(value, uuid.UUID) or (pandas and isinstance(value, pandas.Interval | pandas.Period)):
        return str(value)
    if not isinstance(value, _SCALARS):
        raise TypeError(f"a label argument must be a string, a number or a date, not {type(value).__name__}")
    return value


def _text(value: Any) -> str | None:
    try:
        return simple_text(value)
    except TypeError:
        text: str | None = canonical_texts(pa.array([value]))[0].as_py()
        return text

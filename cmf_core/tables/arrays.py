"""Moving flat data between NumPy and Arrow. Arrow's own converters import pandas, which takes longer than most fits."""

from typing import Any

import numpy as np
import pyarrow as pa

from cmf_core.arrays.checks import contiguous
from cmf_core.arrays.types import Array, ArrowArray

_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def to_arrow(values: Array, valid: Array | None = None) -> ArrowArray:
    """Numbers or booleans, null where `valid` is false."""
    values = contiguous(values, values.dtype.newbyteorder("="))
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [bitmap(valid), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_texts(offsets: Array, utf8: Array | bytes, valid: Array | None = None) -> ArrowArray:
    """Text from int64 offsets into its bytes, unchecked."""
    buffers = [bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(utf8)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def bitmap(valid: Array | None) -> pa.Buffer | None:
    return None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))


def to_numpy(array: ArrowArray, dtype: type[np.generic] | type[bool]) -> Array:
    """The values of an array of fixed-width numbers, as they lie in memory. Those that are null are arbitrary."""
    if len(array) == 0:
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def is_valid(array: ArrowArray) -> Array:
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count == 0)
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def to_floats(array: ArrowArray) -> Array:
    """Numbers as float64, with NaN for null."""
    array = array.cast(pa.float64(), safe=False)
    values = to_numpy(array, np.float64)
    return np.where(is_valid(array), values, np.nan) if array.null_count else values


def to_seconds(times: ArrowArray) -> Array:
    """Timestamps as seconds since 1970, with NaN for null."""
    seconds = to_numpy(times, np.int64) / _TICKS_PER_SECOND[times.type.unit]
    return np.where(is_valid(times), seconds, np.nan) if times.null_count else seconds


def to_objects_or_numbers(array: ArrowArray) -> Array:
    """A NumPy array that keeps every value: of objects where there is text or a null."""
    plain = pa.types.is_integer(array.type) or pa.types.is_floating(array.type) or pa.types.is_boolean(array.type)
    if plain and not array.null_count:
        return np.array(array)
    return np.fromiter(to_objects(array), object, len(array))


def to_objects(array: ArrowArray) -> list[Any]:
    """Python's values. Only pandas has objects for times with nanoseconds, so without it they come as text."""
    try:
        return list(array.to_pylist())
    except ValueError:
        return list(array.cast(_times_as_text(array.type)).to_pylist())


def _times_as_text(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _times_as_text(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_times_as_text(kind.key_type), _times_as_text(kind.item_type))
    if pa.types.is_nested(kind):
        return pa.large_list(_times_as_text(kind.value_type))
    return pa.large_string() if getattr(kind, "unit", None) == "ns" else kind


def chunks_of(column: ArrowArray) -> list[ArrowArray]:
    return list(column.chunks) if isinstance(column, pa.ChunkedArray) else [column]


def combined(column: ArrowArray) -> ArrowArray:
    return widened(column).combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def widened(column: ArrowArray) -> ArrowArray:
    """In a type that all its chunks fit in together, as text of over 2 GiB and small dictionary codes may not."""
    kind = column.type
    if len(chunks_of(column)) < 2:
        return column
    if pa.types.is_dictionary(kind) and kind.index_type.bit_width < 32:
        return column.cast(pa.dictionary(pa.int32(), kind.value_type))
    if column.nbytes < 1 << 30:
        return column
    if pa.types.is_list(kind) and kind.value_type == pa.string():
        return column.cast(pa.large_list(pa.large_string()))
    return column.cast(pa.large_string()) if kind in (pa.string(), pa.binary()) else column


def take(column: ArrowArray, rows: Array) -> ArrowArray:
    return widened(without_views(column)).take(to_arrow(rows))


def dictionary_of(indices: ArrowArray, values: ArrowArray) -> ArrowArray:
    values = combined(values)
    if pa.types.is_dictionary(values.type) or pa.types.is_nested(values.type):
        return values.take(indices)
    return pa.DictionaryArray.from_arrays(indices, values, safe=False)


def without_views(column: ArrowArray) -> ArrowArray:
    """Arrow cannot take rows from the string views that Polars gives."""
    kind = column.type
    if kind in (pa.string_view(), pa.binary_view()):
        return column.cast(pa.large_string())
    if getattr(kind, "value_type", None) == pa.string_view():
        encoded = pa.types.is_dictionary(kind)
        return column.cast(
            pa.dictionary(kind.index_type, pa.large_string()) if encoded else pa.large_list(pa.large_string())
        )
    return column

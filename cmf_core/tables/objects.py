"""A column of Python objects as Arrow."""

import datetime
import decimal
import enum
import sys
import uuid
from typing import Any

import numpy as np
import pyarrow as pa

from cmf_core import native
from cmf_core.arrays.types import Array, ArrowArray
from cmf_core.tables.arrays import dictionary_of, to_arrow, to_texts
from cmf_core.tables.numbering import Numbering
from cmf_core.tables.text import LARGEST_EXACT, TEXT, canonical_texts, check_exact, simple_text

CONTAINERS = (list, tuple, set, frozenset, np.ndarray)
PIECE = 4096  # objects that stay in cache for the few passes over them
_PLAIN_TYPES: dict[Any, type] = {np.str_: str, np.float64: float, **{np.dtype(code).type: int for code in "bBhHiIlLqQ"}}
_SCALARS = (str, bytes, int, float, np.generic, decimal.Decimal, datetime.date, datetime.time, datetime.timedelta)


class Field:
    """One column of a list of tuples, lists or dicts, read when it is needed."""

    def __init__(self, rows: list[Any], key: Any) -> None:
        self._rows, self._key = rows, key

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice) -> list[Any]:
        return native.objects.field(self._rows[rows], self._key)


def from_objects(column: list[Any] | Array | Field) -> ArrowArray:
    """Plain values, a dictionary, or lists of either."""
    if (plain := _from_one_type(column)) is not None:
        return plain
    values = _as_list(column[:])
    if not native.objects.holds_any(values, CONTAINERS):
        return _from_scalars(values)
    starts = np.empty(len(values) + 1, np.int64)
    members = native.objects.flatten_cells(values, CONTAINERS, np.ndarray, starts)
    if native.objects.holds_any(members, CONTAINERS):
        raise TypeError("a cell may hold several labels, but not lists of lists")
    return pa.LargeListArray.from_arrays(to_arrow(starts), from_objects(members))


def _as_list(values: list[Any] | Array) -> list[Any]:
    return values if isinstance(values, list) else values.tolist()


def _from_one_type(column: list[Any] | Array | Field) -> ArrowArray | None:
    """A column of nothing but `str`, `int` or `float`, and missing values. None for any other."""
    kind, pieces, texts = None, [], Numbering(TEXT)
    for start in range(0, len(column), PIECE):
        values = _as_list(column[start : start + PIECE])
        valid = np.empty(len(values), np.uint8)
        found = native.objects.common_type(values, valid)
        found = _PLAIN_TYPES.get(found, found)
        if (kind := kind or found) not in (str, int, float) or found not in (kind, None):
            return None
        try:
            piece = _pack(values, valid, kind)
        except OverflowError:
            return None
        if len(column) <= PIECE:
            return piece
        # Long columns repeat their texts, so only the distinct ones are kept.
        pieces.append(to_arrow(texts.number([piece])) if kind is str else piece)
    if not pieces:
        return None
    whole = pa.concat_arrays(pieces)
    return dictionary_of(whole, texts.values()) if kind is str else whole


def _pack(values: list[Any], valid: Array, kind: type | None) -> ArrowArray:
    if kind is str:
        offsets = np.empty(len(values) + 1, np.int64)
        return to_texts(offsets, native.objects.pack_texts(values, valid, offsets), valid)
    numbers = np.empty(len(values), np.int64 if kind is int else float)
    native.objects.pack_numbers(values, valid, numbers)
    return to_arrow(numbers, valid)


def _from_scalars(values: list[Any]) -> ArrowArray:
    codes = np.empty(len(values), np.int32)
    try:
        distinct = native.objects.number_objects(values, codes)
    except TypeError as error:
        raise TypeError(f"a label argument must be a string, a number or a date ({error})") from None
    return dictionary_of(to_arrow(codes), _typed(distinct))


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
    return pa.array([label_text(value) for value in distinct], TEXT)


def _plain(value: Any) -> Any:
    pandas = sys.modules.get("pandas")
    if isinstance(value, enum.Enum):
        value = value.value
    if value is None or (pandas and value is pandas.NA) or value != value:
        return None
    if isinstance(value, np.float32 | np.float16):
        check_exact(np.array([value], float), 8 * value.itemsize)
        return float(value) if value.is_integer() else float(str(value))
    if isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0] not in ("s", "ms", "us", "ns"):
        return value.item()  # Arrow has no such unit
    if isinstance(value, np.generic) and not isinstance(value, np.datetime64 | np.timedelta64):
        return value.item()
    if isinstance(value, uuid.UUID) or (pandas and isinstance(value, pandas.Interval | pandas.Period)):
        return str(value)
    if not isinstance(value, _SCALARS):
        raise TypeError(f"a label argument must be a string, a number or a date, not {type(value).__name__}")
    return value


def label_text(value: Any) -> str | None:
    try:
        return simple_text(value)
    except TypeError:
        text: str | None = canonical_texts(pa.array([value]))[0].as_py()
        return text

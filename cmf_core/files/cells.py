"""Cells of text as their writer meant them: without padding, with composed accents, and null where missing."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core._types import ArrowArray
from cmf_core.tables.arrays import chunks_of
from cmf_core.tables.text import TEXT

_PADDING = " \t\n\0\u00a0\u3000"


def tidy(column: ArrowArray, na: Sequence[str]) -> ArrowArray:
    """For a column whose empty cells are null already."""
    buffers = [memoryview(data) for chunk in chunks_of(column) if (data := chunk.buffers()[2])]
    # As signed numbers, the bytes of spaces and of all but ASCII lie below the printable ones.
    lowest = min((np.frombuffer(data, np.int8).min() for data in buffers), default=127)
    if lowest < 0 and not all(unicodedata.is_normalized("NFC", str(data, errors="ignore")) for data in buffers):
        column = _composed(column)
    if lowest <= ord(" "):
        column = pc.utf8_trim(column, _PADDING)
        na = [*na, ""] if pc.min(pc.binary_length(column)).as_py() == 0 else na
    return without(column, na)


def _composed(column: ArrowArray) -> ArrowArray:
    """In older versions of Arrow, `utf8_normalize` takes accents apart even when asked to compose them."""
    distinct = pc.unique(column).drop_null()
    composed = text_column([unicodedata.normalize("NFC", text) for text in distinct.to_pylist()])
    return composed.cast(column.type).take(pc.index_in(column, distinct))


def without(column: ArrowArray, missing: Sequence[str]) -> ArrowArray:
    """Null for each of these texts. A column of another type stays as it is."""
    if not missing:
        return column
    if pa.types.is_dictionary(column.type) or pa.types.is_string_view(column.type):
        column = column.cast(column.type.value_type if pa.types.is_dictionary(column.type) else TEXT)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    return pc.if_else(pc.is_in(column, text_column(missing).cast(column.type)), pa.nulls(1, column.type)[0], column)


def text_column(texts: Sequence[str], empty_is_null: bool = False) -> ArrowArray:
    """Built from buffers, as `pa.array` imports pandas, which takes longer than most commands."""
    data = list(map(str.encode, texts))
    lengths = np.fromiter(map(len, data), np.int64, len(data))
    validity = pa.py_buffer(np.packbits(lengths > 0, bitorder="little")) if empty_is_null else None
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    return pa.Array.from_buffers(TEXT, len(data), [validity, pa.py_buffer(offsets), pa.py_buffer(b"".join(data))])


def text_scalar(text: str) -> pa.Scalar:
    return text_column([text])[0]


def text_cells(texts: Sequence[str]) -> ArrowArray:
    """As Arrow's CSV parser gives them."""
    return text_column(texts, empty_is_null=True).cast(pa.string())

"""Cells of text as their writer meant them: without padding, with composed accents, and null where missing."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core._types import ArrowArray
from cmf_core.tables.arrays import chunks_of
from cmf_core.tables.numbering import is_text
from cmf_core.tables.text import TEXT

_PADDING = " \t\n\0\u00a0\u3000"


def holds_text(kind: pa.DataType) -> bool:
    return is_text(kind.value_type if pa.types.is_dictionary(kind) else kind)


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
    composed = pa.array([unicodedata.normalize("NFC", text) for text in distinct.to_pylist()], column.type)
    return composed.take(pc.index_in(column, distinct))


def without(column: ArrowArray, missing: Sequence[str]) -> ArrowArray:
    """Null for each of these texts. A column of another type stays as it is."""
    if not missing:
        return column
    if pa.types.is_dictionary(column.type) or pa.types.is_string_view(column.type):
        column = column.cast(column.type.value_type if pa.types.is_dictionary(column.type) else TEXT)
    if column.type not in (pa.string(), TEXT):
        return column
    return pc.if_else(pc.is_in(column, pa.array(missing, column.type)), None, column)


def text_cells(texts: Sequence[str]) -> ArrowArray:
    """As Arrow's CSV parser gives them."""
    return without(pa.array(texts, pa.string()), [""])

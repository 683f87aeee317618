"""Cells of text as their writer meant them: without padding, with composed accents, and null where missing."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core.arrays.types import ArrowArray
from cmf_core.tables.arrays import chunks_of
from cmf_core.tables.numbering import is_text


def holds_text(kind: pa.DataType) -> bool:
    return is_text(kind.value_type if pa.types.is_dictionary(kind) else kind)


def tidy(column: ArrowArray, na: Sequence[str] = ()) -> ArrowArray:
    """For a column whose empty cells are null already, or named in `na`."""
    buffers = [memoryview(data) for chunk in chunks_of(column) if (data := chunk.buffers()[2])]
    # As signed numbers, the bytes of spaces and of all but ASCII lie below the printable ones.
    lowest = min((np.frombuffer(data, np.int8).min() for data in buffers), default=127)
    if lowest < 0 and not all(unicodedata.is_normalized("NFC", str(data, errors="ignore")) for data in buffers):
        # In older versions of Arrow, `utf8_normalize` takes accents apart even when asked to compose them.
        column = pa.array([text and unicodedata.normalize("NFC", text) for text in column.to_pylist()], column.type)
    if lowest <= ord(" "):
        column, na = pc.utf8_trim(column, " \t\n\0\u00a0\u3000"), [*na, ""]
    return without(column, na)


def without(column: ArrowArray, missing: Sequence[str]) -> ArrowArray:
    """Null for each of these texts. A column of another type stays as it is."""
    if not missing or not holds_text(column.type):
        return column
    column = column if column.type == pa.string() else column.cast(pa.large_string())
    found = pc.is_in(column, pa.array(missing, column.type))
    return pc.if_else(found, None, column) if pc.any(found).as_py() else column

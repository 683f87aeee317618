"""Cells of text as their writer meant them: without padding, with composed accents, and null where missing."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core._types import ArrowArray
from cmf_core.files.errors import FileError, abridged, warn
from cmf_core.files.header import Record
from cmf_core.files.rows import Origin, Rows
from cmf_core.tables.arrays import chunks_of, combined, is_valid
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


def text_cells(texts: Sequence[str]) -> ArrowArray:
    """As Arrow's CSV parser gives them."""
    return text_column(texts, empty_is_null=True).cast(pa.string())


def rows_of_records(records: Sequence[Record], names: Sequence[str], file: str, unit: str) -> Rows:
    """For records that have a cell for each name."""
    columns = list(zip(*(cells for _, cells in records), strict=True)) or [()] * len(names)
    table = pa.table([text_cells(column) for column in columns], names=list(names))
    return Rows(table, [Origin(file, unit, np.array([number for number, _ in records], np.int64))])


def tidy_grid(rows: Rows, na: Sequence[str]) -> Rows:
    """A sheet's or a delimited file's rows, tidied, without blank rows and without the columns that have no name."""
    names, columns = rows.table.column_names, [tidy(column, ()) for column in rows.table.columns]
    rows = rows.with_table(pa.table(columns, names=names))
    if all(column.null_count for column in columns):
        rows = rows.keep(np.any([is_valid(combined(column)) for column in columns], axis=0))
    for position, (name, column) in enumerate(zip(names, rows.table.columns, strict=True)):
        if name or column.null_count == len(column):
            continue
        if position == 0:
            warn(f"{rows.file}: the first column has no name, and is left out as an index")
            continue
        row = int(is_valid(combined(column)).argmax())
        raise FileError(
            f"{rows.place(row)}: column {position + 1} holds {abridged(column[row].as_py())} but has no name; "
            "say where the header is with --skip, or name the columns with --names A,B,C"
        )
    named = {name: without(column, na) for name, column in zip(names, rows.table.columns, strict=True) if name}
    return rows.with_table(pa.table(named))

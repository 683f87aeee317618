"""Arrow columns as the text of CSV cells. Arrow's own writer quotes every text, and takes no lists."""

import json
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core.arrays.types import ArrowArray
from cmf_core.tables.arrays import combined, to_objects
from cmf_core.tables.cells import is_list

# A text that begins so is written with one more apostrophe, and read with one fewer.
FORMULA = r"'*[-=+@\t\r\n]"
_NUMBER = r"^[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?$"
_TEXT = pa.large_string()


def csv_lines(columns: list[ArrowArray], delimiter: str, raw: bool) -> memoryview:
    """A line for each row. Unless `raw`, a text that a spreadsheet would take for a formula gets an apostrophe."""
    empty = '""' if len(columns) == 1 else ""  # a blank line is no row
    *cells, last = (_cells(column, delimiter, raw).fill_null(empty) for column in columns)
    lines = _joined(*cells, _joined(last, "\n"), between=delimiter)
    return memoryview(lines.buffers()[2])[: np.frombuffer(lines.buffers()[1], np.int64)[len(lines)]]


def as_text(column: ArrowArray) -> ArrowArray:
    column, kind = combined(column), column.type
    if is_list(kind) and not pa.types.is_nested(kind.value_type):
        members = column.cast(pa.large_list(kind.value_type))
        filled = pa.LargeListArray.from_arrays(members.offsets, as_text(members.values).fill_null(""))
        return pc.if_else(members.is_valid(), pc.binary_join(filled, pa.scalar("|", _TEXT)), None)
    if not pa.types.is_nested(kind) and kind != pa.uuid():
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return column.cast(_TEXT)
    write = partial(json.dumps, ensure_ascii=False, default=str) if pa.types.is_nested(kind) else str
    return pa.array([None if value is None else write(value) for value in to_objects(column)], _TEXT)


def _cells(column: ArrowArray, delimiter: str, raw: bool) -> ArrowArray:
    cells = as_text(column)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return cells
    data = bytes(cells.buffers()[2] or b"")  # tells sooner than a pattern that nothing needs quotes, as is usual
    if not raw and any(start in data for start in b"-=+@\t\r\n"):
        formulas = pc.and_not(pc.match_substring_regex(cells, f"^{FORMULA}"), pc.match_substring_regex(cells, _NUMBER))
        cells = pc.if_else(formulas, _joined("'", cells), cells)
    special = f'"\n\r\t;{delimiter}'  # a spreadsheet might split a cell at a semicolon or a tab, and find a formula
    if any(character in data for character in special.encode()):
        quoted = _joined('"', pc.replace_substring(cells, '"', '""'), '"')
        cells = pc.if_else(pc.match_substring_regex(cells, f"[{special}]"), quoted, cells)
    return cells


def _joined(*parts: ArrowArray | str, between: str = "") -> ArrowArray:
    return pc.binary_join_element_wise(*(pa.scalar(p, _TEXT) if isinstance(p, str) else p for p in (*parts, between)))

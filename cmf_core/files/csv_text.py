"""Arrow columns as the text of CSV cells. Arrow's own writer quotes every text, and takes no lists."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core._types import ArrowArray
from cmf_core.files.matching import matches
from cmf_core.tables.arrays import combined, to_arrow, to_objects
from cmf_core.tables.cells import is_list
from cmf_core.tables.text import TEXT

_FORMULA_STARTS = "=+-@\t\r"
_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"


def csv_lines(columns: list[ArrowArray], delimiter: str, raw: bool) -> memoryview:
    """A line for each row. Unless `raw`, a text that a spreadsheet would take for a formula gets an apostrophe."""
    cells = [_cells(column, delimiter, raw) for column in columns]
    if len(cells) == 1:
        cells = [pc.coalesce(cells[0], _text('""'))]  # a blank line is no row
    cells[-1] = pc.binary_join_element_wise(cells[-1], _text(""), _text("\n"), null_handling="replace")
    lines = pc.binary_join_element_wise(*cells, _text(delimiter), null_handling="replace")
    end = np.frombuffer(lines.buffers()[1], np.int64)[len(lines)]
    return memoryview(lines.buffers()[2])[:end]


def as_text(column: ArrowArray) -> ArrowArray:
    column, kind = combined(column), column.type
    if is_list(kind) and not pa.types.is_nested(kind.value_type):
        members = column.cast(pa.large_list(TEXT))
        filled = pa.LargeListArray.from_arrays(members.offsets, pc.coalesce(members.values, _text("")))
        return pc.if_else(members.is_valid(), pc.binary_join(filled, _text("|")), None)
    if not pa.types.is_nested(kind):
        try:
            return column.cast(TEXT)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass
    values = to_objects(column)
    return pa.array([None if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in values], TEXT)


def _cells(column: ArrowArray, delimiter: str, raw: bool) -> ArrowArray:
    cells = as_text(column)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or not cells.buffers()[2]:
        return cells
    # Few columns hold anything to quote, which their bytes tell sooner than a pattern does.
    data = cells.buffers()[2].to_pybytes()
    if not raw and any(start.encode() in data for start in _FORMULA_STARTS):
        formulas = matches(cells, r"(?s)[-=+@\t\r].*")
        if formulas.any():
            quoted = pc.binary_join_element_wise(_text("'"), cells, _text(""))
            cells = pc.if_else(to_arrow(formulas & ~matches(cells, _NUMBER)), quoted, cells)
    # Semicolons and tabs too, at which a spreadsheet might split a cell and find a formula.
    special = f'"\n\r\t;{delimiter}'
    if any(character.encode() in data for character in special):
        quoted = pc.binary_join_element_wise(_text('"'), pc.replace_substring(cells, '"', '""'), _text('"'), _text(""))
        cells = pc.if_else(pc.match_substring_regex(cells, f"[{special}]"), quoted, cells)
    return cells


def _text(text: str) -> pa.Scalar:
    return pa.scalar(text, TEXT)

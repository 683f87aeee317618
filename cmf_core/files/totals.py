"""The row of totals that a spreadsheet may put under a table."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from cmf_core.files.errors import FileError, warn
from cmf_core.files.numbers import is_numeral, read_numbers
from cmf_core.files.rows import Rows, concatenate
from cmf_core.tables.arrays import combined, to_floats

_CAPTION = re.compile(
    r"(?:grand |sub-?)?(?:totals?|sum)|total général|totale|totaal|summe|gesamt(?:summe|ergebnis)?|suma|razem"
    "|итого|合計|合计|总计|합계",
    re.IGNORECASE,
)
_LEAST_SUMMED = 3  # with fewer numbers above it, a sum is often chance


def without_totals(parts: Iterator[Rows], decimal: str | None) -> Iterator[Rows]:
    """One file's rows, of which there is at least one part. Each is held back until it is known not to be the last."""
    last = next(parts)
    earlier, whole = last.slice(0, 0), True
    for part in filter(len, parts):
        if len(last):
            yield last
        earlier, last, whole = last, part, whole and not len(earlier)
    if len(last):
        rows, place = concatenate([earlier, last]), last.place(len(last) - 1)
        cells = {name: rows.table[name][-1].as_py() for name in rows.table.column_names}
        if _are_totals(cells, rows, whole, decimal):
            warn(f"{place} is a row of totals, and is left out; if it is an event, give --keep-totals")
            last = last.slice(0, len(last) - 1)
        elif None in cells.values() and _is_caption(next(filter(None, cells.values()), "")):
            warn(f"{place} looks like a row of totals, but is read as an event; if it is, delete it")
    yield last


def _is_caption(text: str) -> bool:
    return _CAPTION.fullmatch(text.rstrip(": ")) is not None


def _are_totals(cells: dict[str, str | None], rows: Rows, whole: bool, decimal: str | None) -> bool:
    """It takes two of three signs, as an event may show one: a caption, a column's only gap, and a sum."""
    words = {name: cell for name, cell in cells.items() if cell and not is_numeral(cell)}
    # A word that is also higher up in its column is a label, such as the firm Total.
    if len(words) > 1 or any(pc.index(rows.table[name], cells[name]).as_py() < len(rows) - 1 for name in words):
        return False
    caption = any(map(_is_caption, words.values()))
    gap = len(rows) > 1 and any(cell is None and rows.table[name].null_count == 1 for name, cell in cells.items())
    if caption == gap:
        return caption
    numerals = (name for name, cell in cells.items() if cell and name not in words)
    return any(_is_sum(rows, name, whole, decimal, caption) for name in numerals)


def _is_sum(rows: Rows, name: str, whole: bool, decimal: str | None, captioned: bool) -> bool:
    """Unless these rows are the `whole` file, its sum is known only to be more than theirs."""
    try:
        numbers = to_floats(combined(read_numbers(rows, name, decimal, None, "")[0]))
    except FileError:
        return False
    *above, last = numbers[np.isfinite(numbers) & (numbers != 0)].tolist() or [0]
    if len(above) < _LEAST_SUMMED or last != numbers[-1]:
        return False
    if min(above) < 0 and not (whole and captioned):
        return False  # votes of 1 and -1 often add up to one of them
    return bool(np.isclose(last, sum(above), 1e-4) if whole else last >= sum(above))

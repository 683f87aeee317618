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
    r"(?:grand |sub-?)?(?:totals?|sum)|total général|totale|totaal|summe|gesamt\w*|suma|razem"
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
    if len(last) and _ends_in_totals(concatenate([earlier, last]), whole, decimal):
        warn(f"{last.place(len(last) - 1)} is a row of totals, and is left out")
        last = last.slice(0, len(last) - 1)
    yield last


def _ends_in_totals(rows: Rows, whole: bool, decimal: str | None) -> bool:
    """It takes two of three signs, as an event may show one: a caption, a gap, and a number that is a sum."""
    cells = {name: rows.table[name][-1].as_py() for name in rows.table.column_names}
    words = {name: cell for name, cell in cells.items() if cell and not is_numeral(cell)}
    # A word that is also higher up in its column is a label, such as the firm Total.
    if len(words) > 1 or any(pc.index(rows.table[name], cells[name]).as_py() < len(rows) - 1 for name in words):
        return False
    caption = any(_CAPTION.fullmatch(word.rstrip(": ")) for word in words.values())
    gap = any(cell is None and (caption or rows.table[name].null_count == 1) for name, cell in cells.items())
    if caption == gap:
        return caption
    return any(_is_sum(rows, name, whole, decimal) for name, cell in cells.items() if cell and name not in words)


def _is_sum(rows: Rows, name: str, whole: bool, decimal: str | None) -> bool:
    """Unless these rows are the `whole` file, its sum is known only to be more than theirs."""
    try:
        numbers = to_floats(combined(read_numbers(rows, name, decimal, None, "")[0]))
    except FileError:
        return False
    *above, last = numbers[np.isfinite(numbers) & (numbers != 0)].tolist() or [0]
    if len(above) < _LEAST_SUMMED or last != numbers[-1]:
        return False
    return bool(np.isclose(last, sum(above), 1e-4) if whole else min(above) > 0 and last >= sum(above))

"""The events of a sheet or a delimited file, without what people and programs put around them."""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core.files.cells import tidy, without
from cmf_core.files.errors import FileError, warn
from cmf_core.files.names import check_names, clean_name, folded
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Rows, concatenate

Record = tuple[range, list[str]]  # the lines or the row that some cells stand on, and those cells

FIRST_ROWS = 10_000  # by which the header is judged
_VALUE = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")  # a number or a time
_ID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|\S+@\S+\.\w+|https?://\S+|\d+")
_TOTAL = re.compile(
    r"(?i)(?:(?:grand |sub-?)?(?:totals?|sum)|total général|totale|totaal|summe|gesamt(?:summe|ergebnis)?|suma|razem"
    "|yhteensä|итого|合計|合计|总计|합계)[: ]*"
)


class Header(NamedTuple):
    names: list[str]  # "" for a column without one
    lines: range = range(0)  # none, if --names stands in for it


def find_header(records: Iterable[Record], file: str, unit: str, options: ReadOptions) -> Header:
    head = list(islice((record for record in records if "".join(record[1]).strip()), FIRST_ROWS))
    known = {folded(name) for name in (*(options.names or ()), *options.expected) if not _VALUE.fullmatch(name)}
    # One of the several files that a command reads may have a header after all.
    if options.names and not (
        head and (head[0][1] == [*options.names] or set(map(folded, head[0][1])) <= {*known, ""})
    ):
        return Header(list(options.names))
    if not head:
        raise FileError(f"{file} is empty" + (f" after --skip {options.skip}" if options.skip else ""))
    vouched = options.names or options.skip is not None
    # A title fills at most half as many cells as the rows under it. So does ",user", the header of an indexed column.
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head[:100]]
    indexed = len(head[0][1]) == len(head[-1][1]) == 2 and not head[0][1][0]
    first = 0 if vouched or indexed else next(i for i, n in enumerate(filled) if 2 * n > statistics.median_high(filled))
    (lines, cells), *below = head[first:]
    names, place = list(map(clean_name, cells)), f"{file}, {unit} {lines.start}"
    if first:
        warn(f"{place} is taken as the header, and what is above it as a title; if that is wrong, give --skip")
    advice = f"name the columns with --names A,B,C, or give --skip {lines.start - 1} if this is the header"
    if not options.names and (value := next(filter(_VALUE.fullmatch, names), None)):
        if not vouched:
            raise FileError(f"{place}: {value!r:.60} looks like a value, not a column's name; {advice}")
        warn(f"{place} is taken as the header, though {value!r:.60} looks like a value; if it is one, give --names")
    check_names(names, place)
    if not vouched and known.isdisjoint(map(folded, names)):
        columns = zip(names, *(row for _, row in below if len(row) == len(names) and row != cells), strict=True)
        if alike := [name for name, *column in columns if name and _is_like(name, column)]:
            doubt = f"{place}: {alike[0]!r:.60} looks like the values under it, not a column's name; {advice}"
            # Real names may look so too: "liked" over liked and disliked, or "team1" and "team2" over team7.
            if len({re.sub(r"\d+", "0", name) for name in alike}) > 1 and 2 * len(alike) > len(names):
                raise FileError(doubt)
            warn(doubt)
    return Header(names, lines)


def _is_like(name: str, cells: Sequence[str]) -> bool:
    """Whether a name recurs in its column, or has the form of the ids there, as u17 has among u3 and u204."""
    form, *forms = (_ID.sub("0", text.strip()[:200]) for text in [name, *filter(None, cells[:100])])
    return name in cells or 2 * forms.count(form) > len(forms)


def read_grid(parts: Iterator[Rows], header: Header, options: ReadOptions) -> Iterator[Rows]:
    """From the rows under a header, in one part or more. Each is held back until it is known not to be the last."""
    events = (_events(rows, header, options.na) for rows in parts)
    last = next(events)
    earlier = last[:0]
    for part in filter(len, events):
        yield last
        earlier, last = last, part
    yield last[:-1] if len(last) and not options.keep_totals and _ends_in_totals(concatenate([earlier, last])) else last


def _events(rows: Rows, header: Header, na: Sequence[str]) -> Rows:
    """With tidy cells, and without blank rows, repeats of the header, and columns that have no name."""
    names = rows.table.column_names
    rows = rows.with_table(pa.table(list(map(tidy, rows.table.columns)), names))
    if all(column.null_count for column in rows.table.columns):
        rows = rows.keep(np.any([column.is_valid() for column in rows.table.columns], axis=0))
    named = [name for name in names if name]
    if header.lines and all(pc.any(pc.equal(rows.table[name], name)).as_py() for name in named):
        repeats = np.all([pc.equal(rows.table[name], name).fill_null(False) for name in named], axis=0)
        if repeats.any():
            warn(f"{rows.file} repeats its header; the repeats are left out")
            rows = rows.keep(~repeats)
    for position, column in enumerate(rows.table.columns):
        if not names[position] and (row := pc.index(column.is_valid(), True).as_py()) >= 0:
            if position:
                raise FileError(
                    f"{rows.place(row)}: column {position + 1} holds {column[row].as_py()!r:.60} but has no name; "
                    "say where the header is with --skip, or name the columns with --names A,B,C"
                )
            warn(f"{rows.file}: the first column has no name, and is left out as an index")
    return rows.with_table(pa.table({name: without(rows.table[name], na) for name in named}))


def _ends_in_totals(rows: Rows) -> bool:
    """The last row must say so. As Total is also a firm, the word must be new, and stand by a first gap or a sum."""
    filled = [column for column in rows.table.columns if column[-1].is_valid]
    if not filled or not _TOTAL.fullmatch(filled[0][-1].as_py()):
        return False
    plain = filled[0][-1] not in filled[0][:-1] and all(_VALUE.fullmatch(column[-1].as_py()) for column in filled[1:])
    gap = len(rows) > 1 and any(column.null_count == 1 and not column[-1].is_valid for column in rows.table.columns)
    if totals := plain and (gap or any(map(_ends_in_sum, filled[1:]))):
        warn(f"{rows.place(-1)} is a row of totals, and is left out; if it is an event, give --keep-totals")
    elif len(filled) < rows.table.num_columns:
        warn(f"{rows.place(-1)} looks like a row of totals, but is read as an event; if it is not one, delete it")
    return totals


def _ends_in_sum(column: pa.ChunkedArray) -> bool:
    """These may not be all of the file's rows, so their sum is only the least that its own can be."""
    texts = [text.replace(",", ".") for text in column.drop_null().to_pylist()]
    numbers = [float(text) for text in texts if re.fullmatch(r"-?\d+\.?\d*", text)]
    return len(numbers) == len(texts) > 3 and numbers[-1] >= 0.9999 * sum(numbers[:-1]) > 0

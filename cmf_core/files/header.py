"""Which row of a sheet or a delimited file names the columns, if any does."""

import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow.compute as pc

from cmf_core._types import ArrowArray
from cmf_core.files.errors import FileError, abridged, warn
from cmf_core.files.matching import mostly_match
from cmf_core.files.names import check_distinct, clean_name, folded
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Record, Rows

FIRST_ROWS = 100  # among which the header is sought
_VALUE = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")  # a number or a time
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_ADDRESS = re.compile(r"\S+@\S+\.\w+|https?://\S+")


class Header(NamedTuple):
    names: list[str]  # "" for a column without one
    n_records: int  # that stand above the events
    number: int | None = None  # of its line or row; None if --names stands in for it


def find_header(records: Sequence[Record], file: str, unit: str, options: ReadOptions) -> Header:
    """The header among the first records after `options.skip`."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in records]
    if not any(filled):
        if options.names:
            return Header(list(options.names), len(records))
        raise FileError(f"{file} is empty" + (f" after --skip {options.skip}" if options.skip else ""))
    first = next(i for i, count in enumerate(filled) if count)
    if options.names:
        if not _names_columns(records[first][1], options.names, options.expected):
            return Header(list(options.names), first)
    elif options.skip is None:
        # A title, unlike a header, fills at most half as many cells as the rows under it.
        usual = statistics.median_high(count for count in filled if count)
        title, first = first, next(i for i, count in enumerate(filled) if 2 * count > usual or _is_indexed(records, i))
        if first > title:
            warn(
                f"{file}: {unit} {records[first][0]} is taken as the header, and what is above it as a title; "
                "if that is wrong, give --skip"
            )
    number, cells = records[first]
    names, place = [clean_name(cell) for cell in cells], f"{file}, {unit} {number}"
    if not options.names and (value := next(filter(_VALUE.fullmatch, names), None)):
        if options.skip is None:
            raise FileError(_doubt(place, value, "a value", number))
        warn(f"{place} is taken as the header, though {abridged(value)} looks like a value; if it is one, give --names")
    check_distinct(names, place)
    return Header(names, first + 1, number)


def check_header(header: Header, rows: Rows, options: ReadOptions) -> None:
    """Refuse a header of words that is an event, by the look of the first rows under it."""
    names = rows.table.column_names
    vouched = options.names or options.skip is not None or set(map(folded, names)) & set(map(folded, options.expected))
    if header.number is None or vouched:
        return
    if alike := [name for name in names if _is_like_values(name, rows.table[name])]:
        place = f"{rows.file}, {rows.origins[0].unit} {header.number}"
        # Real names may look so too: "liked" over liked and disliked, or "team1" and "team2" over team7.
        forms = {re.sub(r"\d+", "0", name) for name in alike}
        doubt = _doubt(place, alike[0], "the values under it", header.number)
        if len(forms) > 1 and 2 * len(alike) > len(names):
            raise FileError(doubt)
        warn(doubt)


def _is_like_values(name: str, column: ArrowArray) -> bool:
    """Whether a name recurs in its column, or has the form of the ids there, as u17 has among u3 and u204."""
    if pc.any(pc.equal(column, name)).as_py():
        return True
    numbered = r"\d+".join(rf"\Q{part}\E" for part in re.split(r"\d+", name))
    form = next((known.pattern for known in (_UUID, _ADDRESS) if known.fullmatch(name)), numbered)
    return "\\E" not in name and mostly_match(column, form)


def _doubt(place: str, name: str, likeness: str, number: int) -> str:
    return (
        f"{place}: {abridged(name)} looks like {likeness}, not a column's name; "
        f"name the columns with --names A,B,C, or give --skip {number - 1} if this is the header"
    )


def _names_columns(cells: list[str], names: Sequence[str], expected: Sequence[str]) -> bool:
    """Whether a file has a header after all, as one of the several that a command reads may have."""
    known = {folded(name) for name in (*names, *expected) if not _VALUE.fullmatch(name)}
    return cells == list(names) or set(map(folded, cells)) <= {*known, ""}


def _is_indexed(records: Sequence[Record], i: int) -> bool:
    """Whether a record is the header ",user" that pandas writes for one column and its index."""
    cells = records[i][1]
    return len(cells) == len(records[-1][1]) == 2 and not cells[0] and bool(cells[1])

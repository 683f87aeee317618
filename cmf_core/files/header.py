"""Which row of a sheet or a delimited file names the columns, and how a user's spelling of a name finds them."""

import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cmf_core.files.errors import FileError, abridged, warn
from cmf_core.files.options import ReadOptions

FIRST_ROWS = 100  # among which the header is sought
_VALUE = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")  # a number or a time

Record = tuple[int, list[str]]  # a line's or a row's number, and its cells


class Header(NamedTuple):
    names: list[str]  # "" for a column without one
    n_records: int  # that stand above the events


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
    names = [clean_name(cell) for cell in cells]
    if not options.names and (value := next(filter(_VALUE.fullmatch, names), None)):
        doubt = (
            f"{file}, {unit} {number}: {abridged(value)} looks like a value, not a column's name; "
            "name the columns with --names A,B,C"
        )
        if options.skip is None:
            raise FileError(f"{doubt}, or give --skip {number - 1} if this is the header")
        warn(doubt)
    check_distinct(names, f"{file}, {unit} {number}")
    return Header(names, first + 1)


def _names_columns(cells: list[str], names: Sequence[str], expected: Sequence[str]) -> bool:
    """Whether a file has a header after all, as one of the several that a command reads may have."""
    known = {folded(name) for name in (*names, *expected) if not _VALUE.fullmatch(name)}
    return cells == list(names) or set(map(folded, cells)) <= {*known, ""}


def _is_indexed(records: Sequence[Record], i: int) -> bool:
    """Whether a record is the header ",user" that pandas writes for one column and its index."""
    cells = records[i][1]
    return len(cells) == len(records[-1][1]) == 2 and not cells[0] and bool(cells[1])


def check_distinct(names: Iterable[str], place: str) -> None:
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise FileError(f"{place}: {count} columns are named {name!r}; rename them with --skip 1 --names A,B,C")


def clean_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def folded(name: str) -> str:
    return clean_name(name).casefold()


def respell(names: Sequence[str], spellings: Iterable[str]) -> list[str]:
    """The names, each in the given spelling that differs from it, and from no other, only in case and spacing."""
    counts = Counter(map(folded, names))
    wanted = {folded(spelling): spelling for spelling in reversed(list(spellings))}
    return [wanted.get(folded(name), name) if counts[folded(name)] == 1 else name for name in names]

"""What a user may say about a file that it cannot say itself, and what a command wants of it."""

from typing import NamedTuple


class ReadOptions(NamedTuple):
    format: str | None = None  # stands in for the file name's ending, as "csv" or "jsonl.gz"
    encoding: str | None = None
    delimiter: str | None = None
    quoting: str | None = None  # "double", "backslash" or "none"
    skip: int | None = None  # lines above the header
    names: tuple[str, ...] | None = None
    na: tuple[str, ...] = ()  # texts that mean a missing value, besides the empty one
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    keep_totals: bool = False
    expected: tuple[str, ...] = ()  # names that columns take if their own differ only in case and spacing
    only_expected: bool = False  # other columns keep their names, but hold nulls
    encoded: bool = False  # text may come as a dictionary, where that is quicker to read

"""Excel workbooks. Each cell becomes the text that a CSV file would hold, as a column's cells may differ in type."""

import datetime
import itertools
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import IO, Any

from cmf_core._extras import import_extra
from cmf_core.files.errors import FileError, warn
from cmf_core.files.grid import read_grid, rows_of_records
from cmf_core.files.header import FIRST_ROWS, find_header
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Record, Rows
from cmf_core.tables.table import list_names
from cmf_core.tables.text import LARGEST_EXACT

_BATCH_ROWS = 1 << 15


def read_workbook(stream: IO[bytes], name: str, options: ReadOptions) -> Iterator[Rows]:
    with closing(_records(stream, name, options)) as records:
        first = list(itertools.islice(records, FIRST_ROWS))
        # A table need not start in column A.
        margin = min((next(i for i, cell in enumerate(cells) if cell) for _, cells in first), default=0)
        header = find_header([(number, cells[margin:]) for number, cells in first], name, "row", options)
        rest = itertools.chain(first[header.n_records :], records)
        yield from read_grid(_parts(rest, [""] * margin + header.names, name), header, options)


def _parts(records: Iterator[Record], names: list[str], file: str) -> Iterator[Rows]:
    while True:
        batch = list(itertools.islice(records, _BATCH_ROWS))
        width = max([len(names), *(len(cells) for _, cells in batch)])
        padded = [(number, _padded(cells, width)) for number, cells in batch]
        yield rows_of_records(padded, _padded(names, width), file, "row")
        if len(batch) < _BATCH_ROWS:
            return


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


def _records(stream: IO[bytes], name: str, options: ReadOptions) -> Generator[Record, None, None]:
    """The rows that hold anything."""
    openpyxl = import_extra("openpyxl", "files")
    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions that it would not write back
    try:
        with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book:
            sheet = _choose_sheet(book, name, options.sheet)
            sheet.reset_dimensions()  # some programs state too small a range, which would cut rows off
            for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
                cells = [_text(value, options.decimal or ".") for value in values]
                if number > (options.skip or 0) and any(cells):
                    yield number, cells
    except (KeyError, SyntaxError, TypeError, IndexError) as error:
        raise FileError(f"cannot read {name}: it is damaged or not a workbook ({error})") from None


def _choose_sheet(book: Any, name: str, wanted: str | None) -> Any:
    titles = [sheet.title for sheet in book.worksheets]
    if wanted is not None:
        if wanted not in titles:
            raise FileError(f"{name} has no sheet {wanted!r}; --sheet must be one of {list_names(titles)}")
        return book[wanted]
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if len(visible) > 1:
        warn(
            f"{name}: reading the first of the sheets {list_names([sheet.title for sheet in visible])}; "
            "choose another with --sheet"
        )
    return visible[0]


def _text(value: Any, decimal: str) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        whole = value.is_integer() and abs(value) <= LARGEST_EXACT
        return str(int(value)) if whole else repr(value).replace(".", decimal)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else str(value)

"""Workbooks, read by calamine. Each cell becomes the text that a CSV file would hold, as types may be mixed."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, islice, zip_longest
from typing import IO, Any

import pyarrow as pa

from cmf_core.files.cells import without
from cmf_core.files.errors import FileError, warn
from cmf_core.files.grid import FIRST_ROWS, find_header, read_grid
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Rows, numbered
from cmf_core.runtime.extras import import_extra
from cmf_core.tables.table import list_names
from cmf_core.tables.text import LARGEST_EXACT

MOST_BYTES = 1 << 30
MOST_SPARSE_CELLS = 4_000_000  # that a sheet may span if under a twentieth of them are filled
_FILLED_CELL = rb"""\sr=["']([A-Z]+)%b["'][^>]*+(?<!/)><(?!/)"""
_ROWS, _COLUMNS = (re.compile(rb"""%b-repeated=["'](\d+)""" % unit) for unit in (b"rows", b"columns"))


def read_workbook(stream: IO[bytes], file: str, options: ReadOptions) -> Iterator[Rows]:
    _check_size(stream, file)
    sheet, decimal = _load_sheet(stream, file, options.sheet), options.decimal or "."
    rows = islice(enumerate(sheet.iter_rows(preserve_errors=True), 1), options.skip, None)
    filled = (row for row in rows if row[1].count("") < len(row[1]))
    head = [(number, _texts(values, decimal)) for number, values in islice(filled, FIRST_ROWS)]
    # A table need not start in the first column, nor be as wide as its title.
    margin = min((next(i for i, cell in enumerate(cells) if cell) for _, cells in head), default=0)
    header = find_header(((range(n, n + 1), cells[margin:]) for n, cells in head), file, "row", options)
    batches = chain(
        [[row for row in head if row[0] >= header.lines.stop]], iter(lambda: [*islice(filled, FIRST_ROWS)], [])
    )
    return read_grid((_rows(batch, [""] * margin + header.names, file, decimal) for batch in batches), header, options)


def _rows(rows: list[tuple[int, list[Any]]], names: list[str], file: str, decimal: str) -> Rows:
    columns = [*zip_longest(names, zip(*(values for _, values in rows), strict=True), fillvalue="")]
    texts = [without(pa.array(_texts(values or [""] * len(rows), decimal), pa.string()), [""]) for _, values in columns]
    return numbered(pa.table(texts, [name for name, _ in columns]), file, "row", [number for number, _ in rows])


def _texts(values: Iterable[Any], decimal: str) -> list[str]:
    return [value if type(value) is str else _text(value, decimal) for value in values]


def _text(value: Any, decimal: str) -> str:
    if type(value) is float:
        whole = value.is_integer() and abs(value) <= LARGEST_EXACT
        return str(int(value)) if whole else repr(value).replace(".", decimal)
    if type(value) is datetime:
        return value.isoformat(" ")  # as `str` gives it, but sooner
    return str(value).lower() if type(value) is bool else str(value)


def _load_sheet(stream: IO[bytes], file: str, wanted: str | None) -> Any:
    calamine = import_extra("python_calamine", "files")
    try:
        stream.seek(0)
        book = calamine.load_workbook(stream)
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
        titles = [sheet.name for sheet in sheets if wanted or sheet.visible == calamine.SheetVisibleEnum.Visible]
        if wanted and wanted not in titles:
            raise FileError(f"{file} has no sheet {wanted!r}; --sheet must be one of {list_names(titles)}")
        if not wanted and len(titles) > 1:
            warn(f"{file}: reading the first of the sheets {list_names(titles)}; choose another with --sheet")
        return book.get_sheet_by_name(wanted or titles[0], load_merged_cells=False)
    except (calamine.CalamineError, IndexError) as error:
        raise FileError(f"cannot read {file}: it is damaged or not a workbook ({error})") from None


def _check_size(stream: IO[bytes], file: str) -> None:
    """calamine takes memory for every cell up to the farthest that is filled, and aborts if there is too little."""
    parts = (archive := zipfile.ZipFile(stream)).infolist() if zipfile.is_zipfile(stream) else []
    parts = [part for part in parts if part.filename.lower().endswith(".xml")]
    if max(stream.seek(0, io.SEEK_END), sum(part.file_size for part in parts)) > MOST_BYTES:
        raise FileError(f"{file} unpacks to more than the limit of {MOST_BYTES:,} bytes; save the sheet as CSV")
    sheets = ((_ods_extents if part.filename == "content.xml" else _xlsx_extents)(archive.read(part)) for part in parts)
    for height, width, filled in chain.from_iterable(sheets):
        if height * width > max(MOST_SPARSE_CELLS, 20 * filled):
            raise FileError(
                f"{file}: a sheet spans {height:,} rows and {width:,} columns for {filled:,} filled cells, past the "
                f"limit of {MOST_SPARSE_CELLS:,} for one so empty; clear the far cells, or save the sheet as CSV"
            )


def _xlsx_extents(xml: bytes) -> Iterator[tuple[int, int, int]]:
    """For each sheet in a part of the file: the last filled row and column, and the filled cells."""
    if b"sheetData" in xml and (last := re.match(b"(?s).*" + _FILLED_CELL % rb"(\d+)", xml)):
        columns = re.findall(_FILLED_CELL % rb"\d+", xml)
        widths = (sum((letter - 64) * 26**i for i, letter in enumerate(column[::-1])) for column in set(columns))
        yield int(last[2]), max(widths), len(columns)


def _ods_extents(xml: bytes) -> Iterator[tuple[int, int, int]]:
    for table in xml.split(b"</table:table>")[:-1]:
        width = max(_count(row, b"<table:table-cell", _COLUMNS) for row in table.split(b"</table:table-row>"))
        yield _count(table, b"<table:table-row", _ROWS), width, table.count(b"office:value-type")


def _count(xml: bytes, tag: bytes, repeated: re.Pattern[bytes]) -> int:
    """The cells or rows up to the last value. In .ods, one tag may stand for many."""
    if xml.find(b"-repeated") < 0:  # as in most rows; this counts any empty cells at the end too
        return xml.count(tag)
    end = xml.find(b">", last) if (last := xml.rfind(b"office:value-type")) >= 0 else 0
    repeats = repeated.findall(xml, 0, end)
    return xml.count(tag, 0, end) + sum(map(int, repeats)) - len(repeats)

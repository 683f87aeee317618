"""CSV, TSV and their like.

Arrow parses the blocks that are well formed. It neither names a bad line nor minds a stray quote, so any other block
goes to the standard library's strict parser, which does both.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cmf_core._extras import import_extra
from cmf_core._types import Array
from cmf_core.files.errors import FileError
from cmf_core.files.grid import read_grid, rows_of_records
from cmf_core.files.header import FIRST_ROWS, Header, find_header
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Origin, Record, Rows
from cmf_core.files.text import Text, count_byte
from cmf_core.tables.arrays import combined

_DELIMITERS = ",\t;|"
_SNIFFED_CHARACTERS = 1 << 13
_PIECE_BYTES = 1 << 19  # that one of Arrow's threads parses
_LONGEST_CELL = 1 << 24
_MOST_CELL_LINES = 1000  # past which a cell is left to the strict parser
_STAND_IN = "\x1f"  # for a delimiter that is not one ASCII character, which is all that the parsers take


def read_delimited(text: Text, options: ReadOptions) -> Iterator[Rows]:
    csv.field_size_limit(_LONGEST_CELL)
    parser = _Parser(text, options)
    parts = itertools.chain([parser.as_rows([])], itertools.starmap(parser.parse, text.blocks()))
    return read_grid(parts, parser.header, options)


def _dialect(text: Text, options: ReadOptions) -> tuple[str, str]:
    """The delimiter and the quoting."""
    delimiter, quoting = options.delimiter, options.quoting
    if stated := re.fullmatch(r'"?sep=(.)"?\s*', "".join(text.peek(1))):  # as Excel understands it
        delimiter = delimiter or stated[1]
        text.skip(1)
    sample = "".join(text.peek(FIRST_ROWS))[:_SNIFFED_CHARACTERS].replace("\0", "")
    possible = [delimiter] if delimiter else [mark for mark in _DELIMITERS if mark in sample] or [","]
    # The sniffer takes longer to load than a small file to fit, so it is asked only when there is a choice.
    if delimiter or (possible in ([","], ["\t"]) and '\\"' not in sample):
        return possible[0], quoting or "double"
    found = import_extra("clevercsv", "files").Detector().detect(sample, delimiters=possible)
    escaped = found is not None and found.escapechar == "\\" and '\\"' in sample
    return (found and found.delimiter) or ",", quoting or ("backslash" if escaped else "double")


class _Parser:
    def __init__(self, text: Text, options: ReadOptions) -> None:
        self._text = text
        self._delimiter, self._quoting = _dialect(text, options)
        self._mark = self._delimiter if len(self._delimiter.encode()) == 1 else _STAND_IN
        self.header = self._read_header(options)

    def _read_header(self, options: ReadOptions) -> Header:
        text, first = self._text, self._text.line
        lines = text.peek(FIRST_ROWS)
        records = list(self._records(lines, first, strict=False))
        header = find_header(records, text.name, "line", options)
        text.skip(records[header.n_records][0] - first if header.n_records < len(records) else len(lines))
        return header

    def parse(self, numbers: range, block: bytes) -> Rows:
        quoted = self._quoting != "none" and b'"' in block
        if quoted:
            block += self._rest_of_cell(block)
            numbers = range(numbers.start, self._text.line)
        if (table := self._parse_regular(block, quoted)) is not None:
            starts = numbers if len(table) == len(numbers) else _first_lines(table, numbers.start)
            return Rows(table, [Origin(self._text.name, "line", starts)], delimiter=self._delimiter)
        lines = io.StringIO(block.decode()).readlines()
        return self.as_rows(list(filter(self._is_event, self._records(lines, numbers.start, strict=True))))

    def as_rows(self, records: list[Record]) -> Rows:
        return replace(rows_of_records(records, self.header.names, self._text.name, "line"), delimiter=self._delimiter)

    def _rest_of_cell(self, block: bytes) -> bytes:
        """The lines that close the block's last quote. If it was a stray one, they only make the block longer."""
        lines: list[str] = []
        n_quotes = count_byte(block, '"')
        while n_quotes % 2 and len(lines) < _MOST_CELL_LINES and (line := self._text.read_line()):
            lines.append(line)
            n_quotes += line.count('"')
        return "".join(lines).encode()

    def _parse_regular(self, block: bytes, quoted: bool) -> pa.Table | None:
        if self._quoting == "backslash" and b"\\" in block:
            return None
        if self._mark != self._delimiter:
            block = block.replace(self._delimiter.encode(), self._mark.encode())
        if quoted and not _has_plain_quotes(block, self._mark):
            return None
        positions = [str(position) for position in range(len(self.header.names))]
        # A thread of Arrow's that lets go of Python's bytes while the process exits would abort it.
        copy = pa.BufferOutputStream()
        copy.write(block)
        try:
            table = pyarrow.csv.read_csv(
                copy.getvalue(),
                pyarrow.csv.ReadOptions(column_names=positions, block_size=_PIECE_BYTES),
                pyarrow.csv.ParseOptions(
                    delimiter=self._mark,
                    quote_char='"' if quoted else False,
                    newlines_in_values=quoted,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(positions, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        return table.rename_columns(self.header.names)

    def _records(self, lines: list[str], first: int, strict: bool) -> Iterator[Record]:
        """The records that begin in these lines. When strict, the last one may run on into the file."""
        source: Iterable[str] = itertools.chain(lines, iter(self._text.read_line, "")) if strict else lines
        quoting: Any = csv.QUOTE_NONE if self._quoting == "none" else csv.QUOTE_MINIMAL
        reader = csv.reader(
            (line.replace(self._delimiter, self._mark) for line in source),
            delimiter=self._mark,
            quoting=quoting,
            escapechar="\\" if self._quoting == "backslash" else None,
            skipinitialspace=True,
            strict=strict,
        )
        while reader.line_num < len(lines):
            number = first + reader.line_num
            try:
                yield number, next(reader)
            except csv.Error:
                raise FileError(
                    f"{self._text.name}, line {number}: a quoted cell is not closed, or has text after its quote; "
                    'if quotes are plain text here, give --quoting none, or --quoting backslash for \\"'
                ) from None

    def _is_event(self, record: Record) -> bool:
        number, cells = record
        if len(cells) == len(self.header.names):
            return True
        if not any(cell.strip() for cell in cells):
            return False
        expected = "the header has" if self.header.number else "--names gives"
        raise FileError(
            f"{self._text.name}, line {number}: {len(cells)} cell{'s' * (len(cells) != 1)} where {expected} "
            f"{len(self.header.names)}, with {self._delimiter!r} between cells; "
            "mend the line, or see --delimiter and --skip"
        )


def _first_lines(table: pa.Table, first: int) -> Array:
    """The line on which each row begins, where cells hold line breaks."""
    heights = np.ones(len(table), np.int64)
    for cells in map(combined, table.columns):
        offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)
        breaks = np.flatnonzero(np.frombuffer(cells.buffers()[2] or b"", np.uint8, offsets[-1]) == ord("\n"))
        heights += np.bincount(np.searchsorted(offsets, breaks, "right") - 1, minlength=len(cells))
    return np.asarray(first + np.cumsum(heights) - heights)


def _has_plain_quotes(block: bytes, mark: str) -> bool:
    """Whether each cell that begins with a quote also ends with one."""
    delimiter = f"\\x{ord(mark):02x}"
    cell = rf'"(?:[^"]|"")*"| *(?:[^" \n{delimiter}][^\n{delimiter}]*)?'
    offsets = pa.py_buffer(np.array([0, len(block)], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(block)])
    return bool(pc.match_substring_regex(whole, rf"\A(?:(?:{cell})[\n{delimiter}])*\z")[0].as_py())

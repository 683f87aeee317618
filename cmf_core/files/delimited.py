"""CSV, TSV and their like, parsed by Arrow. It takes any quote on trust, so the quotes are checked here."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cmf_core.arrays.types import Array
from cmf_core.files.csv_text import FORMULA
from cmf_core.files.errors import FileError
from cmf_core.files.grid import Record, find_header, read_grid
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Rows, numbered
from cmf_core.files.text import LONGEST_LINE, Block, count_lines
from cmf_core.runtime.extras import import_extra
from cmf_core.runtime.threads import map_ahead

_QUOTED = {"double": r'"(?:[^"]|"")*"', "backslash": r'"(?:[^"\\]|""|\\(?s:.))*"'}
_GUARDED = f"^'({FORMULA})"


def read_delimited(blocks: Iterator[Block], file: str, options: ReadOptions) -> Iterator[Rows]:
    line, data = next(blocks, (1, b""))
    if stated := re.match(rb'"?sep=([\t -~])"? *\n', data):  # as Excel understands it
        line, data = line + 1, data[stated.end() :]
        options = options._replace(delimiter=options.delimiter or stated[1].decode())
    parser = _Parser(file, data, options)
    blocks = parser.whole_records(chain([(line, data)], blocks))
    line, data = next(blocks, (1, b""))
    header = find_header(parser.heading(line, data), file, "line", options)
    tall = [(header.lines.start, i, name) for i, name in enumerate(header.names) if "\n" in name]
    parser.check_tall(tall, len(header.names))
    above = max(header.lines.stop - line, 0)
    blocks = chain([(line + above, data.split(b"\n", above)[-1] or b"\n")], blocks)
    return read_grid(map_ahead(lambda block: parser.parse(*block, header.names), blocks), header, options)


class _Parser:
    def __init__(self, file: str, head: bytes, options: ReadOptions) -> None:
        sample = head[:8192].decode(errors="ignore").replace("\0", "")
        marks = [options.delimiter] if options.delimiter else [mark for mark in ",\t;|" if mark in sample] or [","]
        if not options.delimiter and marks not in ([","], ["\t"]):  # the sniffer is slow to load
            found = import_extra("clevercsv", "files").Detector().detect(sample, delimiters=marks)
            marks = [(found and found.delimiter) or ","]
        self.file, self.delimiter, self.vouched = file, marks[0], options.quoting is not None
        self.mark = self.delimiter if len(self.delimiter.encode()) == 1 else "\x1f"  # Arrow takes one byte
        self.quoting = options.quoting or min(_QUOTED, key=lambda quoting: len(self._unclosed(head, quoting)))
        self.quote = None if self.quoting == "none" else '"'
        self.escape = "\\" if self.quoting == "backslash" else None

    def _cell(self, quoting: str) -> str:
        """The pattern of a cell and the mark after it."""
        ends = f"\\n\\x{ord(self.mark):02x}"
        return rf' *((?:{_QUOTED[quoting]} *|[^" {ends}][^{ends}]*)?[{ends}])'

    def _unclosed(self, data: bytes, quoting: str) -> bytes:
        """All from the first record in which a cell begins with a quote and does not end with one."""
        if quoting == "none" or b'"' not in data:
            return b""
        if pc.match_substring_regex(data, rf"\A(?:{self._cell(quoting)})*\z").as_py():  # quicker than finding the end
            return b""
        return bytes(pc.replace_substring_regex(data, rf"\A(?:{self._cell(quoting)})*(?m:^)", "").as_py())

    def whole_records(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Blocks that do not end within a quoted cell."""
        rest = b""
        for line, fresh in blocks:
            data = rest + (fresh if self.mark == self.delimiter else fresh.replace(self.delimiter.encode(), b"\x1f"))
            line, rest = line - count_lines(rest), self._unclosed(data, self.quoting)
            if whole := data.removesuffix(rest):
                yield line, whole
            if len(rest) > LONGEST_LINE:
                break
        if rest:
            raise FileError(
                f"{self.file}, line {line + count_lines(whole)}: a quoted cell is not closed within {LONGEST_LINE:,} "
                "bytes, or has text after its quote; if quotes are plain text here, give --quoting none, "
                'or --quoting backslash for \\"'
            )

    def heading(self, first: int, data: bytes) -> Iterator[Record]:
        """The records among which the header is sought. They differ in width, which Arrow does not allow."""
        csv.field_size_limit(2 * LONGEST_LINE)
        text, lines = io.StringIO(data.decode()), range(first)
        reader = csv.reader(
            text, delimiter=self.mark, quotechar=self.quote, escapechar=self.escape, skipinitialspace=True
        )
        for cells in reader:
            lines = range(lines.stop, first + reader.line_num)
            yield lines, [re.sub(_GUARDED, r"\1", cell) if cell[:1] == "'" else cell for cell in cells]

    def parse(self, first: int, data: bytes, names: list[str]) -> Rows:
        def set_aside(row: Any) -> str:
            ragged.append(row)
            return "skip"

        quoted = self.quote is not None and b'"' in data
        if quoted and re.search(b' "(?<![^ \n\\x%02x] ")' % ord(self.mark), data):  # Arrow sees no quote after a space
            data = pc.replace_substring_regex(data, self._cell(self.quoting), r"\1").as_py()
        ragged: list[Any] = []
        reading = pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
        parsing = pyarrow.csv.ParseOptions(delimiter=self.mark, ignore_empty_lines=False, invalid_row_handler=set_aside)
        parsing.quote_char, parsing.escape_char = quoted and '"', self.escape or False
        converting = pyarrow.csv.ConvertOptions(check_utf8=False, null_values=[""], strings_can_be_null=True)
        converting.column_types = dict.fromkeys(names, pa.string())
        table = pyarrow.csv.read_csv(pa.BufferReader(data), reading, parsing, converting)
        regular = len(table) == count_lines(data)
        lines = np.arange(first, first + len(table)) if regular else self._first_lines(table, ragged, first)
        columns = table.columns
        if b"'" in data and re.search(f"'{FORMULA}".encode(), data):
            columns = [pc.replace_substring_regex(column, _GUARDED, r"\1") for column in columns]
        if quoted and self.mark != self.delimiter:
            columns = [pc.replace_substring(column, self.mark, self.delimiter) for column in columns]
        return replace(numbered(pa.table(columns, names), self.file, "line", lines), delimiter=self.delimiter)

    def _first_lines(self, table: pa.Table, ragged: list[Any], first: int) -> Array:
        """The line on which each row begins. A row of another width must be blank, and no cell may hide rows."""
        breaks = np.array([pc.count_substring(column, "\n").fill_null(0) for column in table.columns])
        kept = ~np.isin(np.arange(len(table) + len(ragged)), [row.number - 1 for row in ragged])
        heights = np.ones(len(kept), np.int64)
        heights[kept] += breaks.sum(axis=0)
        lines = first + np.cumsum(heights) - heights
        for row in ragged:
            if any(cell.strip() not in ("", '""') for cell in row.text.split(self.mark)):
                cells = f"{row.actual_columns} cells" if row.actual_columns > 1 else "1 cell"
                raise FileError(
                    f"{self.file}, line {lines[row.number - 1]}: {cells} where the header has "
                    f"{len(breaks)}, with {self.delimiter!r} between cells; mend it, or see --delimiter and --skip"
                )
        lines = np.asarray(lines[kept])
        tall: list[tuple[int, int, str]] = []
        for i in np.flatnonzero(breaks.any(axis=1)).tolist():
            tall += zip(lines[breaks[i] > 0].tolist(), repeat(i), table[i].filter(breaks[i] > 0).to_pylist())
        self.check_tall(tall, len(breaks))
        return lines

    def check_tall(self, cells: list[tuple[int, int, str]], width: int) -> None:
        """Refuse a cell of several lines, given with its line and column, that two stray quotes may have made."""
        hiding = []
        for line, column, cell in () if self.vouched else cells:
            if cell.count(self.mark) < width - 1:
                continue
            lines = (self.mark * column + cell + self.mark * (width - 1 - column)).split("\n")
            fitting = [text.count(self.mark) == width - 1 for text in lines if text.strip()]
            hiding += [(line, len(lines))] if sum(fitting) > max(0.75 * len(fitting), 1) else []
        for line, height in sorted(hiding):
            if 2 * len(hiding) >= len(cells) or height > 10:  # among many texts, a short one may look so by chance
                raise FileError(
                    f"{self.file}, line {line}: the {height} lines of a quoted cell look like rows; "
                    "give --quoting none if quotes are plain text here, or --quoting double if it is one cell"
                )

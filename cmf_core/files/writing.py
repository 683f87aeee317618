"""Results, a batch at a time: to a file that appears only when complete, or to standard output."""

import gzip
import sys
import unicodedata
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from typing import Any

import pyarrow as pa

from cmf_core.files.csv_text import as_text, csv_lines
from cmf_core.files.errors import FileError
from cmf_core.files.opening import JSON_LINES, PARQUET, WORKBOOKS, endings
from cmf_core.runtime.atomic import replacing
from cmf_core.runtime.threads import map_ahead, map_in_threads
from cmf_core.tables.arrays import combined, to_floats


def write_tables(tables: Iterable[pa.Table], path: str | None, raw: bool) -> None:
    """Write one or more tables of the same columns. Without a path, a terminal gets them aligned, and a pipe as CSV."""
    if path is None or path == "-":
        return _print_aligned(tables) if sys.stdout.isatty() else _write_csv(tables, sys.stdout.buffer, ",", raw)
    ending, compression = output_format(path)
    with ExitStack() as stack:
        file: Any = stack.enter_context(replacing(path))
        if compression:
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        if ending not in PARQUET:
            return _write_csv(tables, file, "\t" if ending == "tsv" else ",", raw)
        import pyarrow.parquet as pq

        first = next(tables := iter(tables))
        # Scores seldom repeat, and to try a dictionary on them takes longer than to write them.
        repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
        writer = stack.enter_context(pq.ParquetWriter(file, first.schema, use_dictionary=repeating))
        deque(map_ahead(writer.write_table, chain([first], tables)), maxlen=0)


def output_format(path: str) -> tuple[str, str | None]:
    ending, compression = endings(path)
    if ending in WORKBOOKS + JSON_LINES or compression not in (None, "gz"):
        raise FileError(f"cannot write {path}: results go to .csv, .tsv, .csv.gz or .parquet")
    return ending, compression


def _write_csv(tables: Iterable[pa.Table], file: Any, delimiter: str, raw: bool) -> None:
    for number, table in enumerate(tables):
        if number == 0:
            file.write(csv_lines([pa.array([name]) for name in table.column_names], delimiter, raw))
        pieces = [batch.columns for batch in table.to_batches(1 << 16) if len(batch)]
        file.writelines(map_in_threads(lambda columns: csv_lines(columns, delimiter, raw), pieces, pa.cpu_count()))
        file.flush()


def _print_aligned(tables: Iterable[pa.Table]) -> None:
    widths: list[int] = []
    for table in tables:
        numeric = [pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in table.schema.types]
        for start in range(0, max(len(table), 1), 1 << 16):
            columns = list(map(_shown, table.slice(start, 1 << 16).columns))
            if not widths:
                columns = [[_printable(name), *cells] for name, cells in zip(table.column_names, columns, strict=True)]
                widths = [max(map(_width, cells)) for cells in columns]
            for row in zip(*columns, strict=True):
                print("  ".join(map(_padded, row, widths, numeric, strict=True)).rstrip())


def _shown(column: pa.ChunkedArray) -> list[str]:
    if not pa.types.is_floating(column.type):
        return [_printable(text or "") for text in as_text(column).to_pylist()]
    values = to_floats(combined(column)).tolist()
    return ["" if x != x else f"{x:.4f}" if x == 0 or 1e-3 <= abs(x) < 1e15 else f"{x:.2e}" for x in values]


def _printable(text: str) -> str:
    """With escapes for control characters, which a terminal would obey."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _padded(text: str, width: int, right: bool) -> str:
    return (text.rjust if right else text.ljust)(width - _width(text) + len(text))

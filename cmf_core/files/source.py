"""One table from one or many files of any format, whole or in batches."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa

from cmf_core.files.cells import holds_text
from cmf_core.files.delimited import read_delimited
from cmf_core.files.errors import FileError
from cmf_core.files.json_lines import read_json_lines
from cmf_core.files.names import respell
from cmf_core.files.opening import PARQUET, display_name, endings, expand, open_bytes
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Rows, concatenate
from cmf_core.files.text import Text
from cmf_core.files.workbook import read_workbook
from cmf_core.tables.table import list_names

BATCH_ROWS = 1 << 20
BATCH_BYTES = 1 << 26

_WORKBOOKS = ("xlsx", "xlsm")
_JSON_LINES = ("jsonl", "ndjson", "json")
_OTHER_SPREADSHEETS = ("xls", "xlsb", "ods", "numbers")


def read_whole(patterns: Sequence[str], options: ReadOptions) -> Rows:
    return concatenate(list(_read_files(expand(patterns), options)))


def read_batches(
    patterns: Sequence[str], options: ReadOptions, most_rows: int | None = None
) -> Generator[Rows, None, None]:
    """At least one batch, which is empty only if the files have no rows. Close it if you leave it early."""
    paths = expand(patterns)
    with closing(_read_files(paths, options)) as parts:
        batches = _regrouped(parts, most_rows or BATCH_ROWS)
        if not all(map(os.path.isfile, paths)):
            yield from batches  # a thread that waits on a pipe could not be called back
            return
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(next, batches, None)
            while (batch := coming.result()) is not None:
                coming = reader.submit(next, batches, None)
                yield batch


def _read_files(paths: list[str], options: ReadOptions) -> Generator[Rows, None, None]:
    first: Rows | None = None
    for path in paths:
        for rows in _read_file(path, options):
            known = options.expected if first is None else first.table.column_names
            rows = rows.with_table(rows.table.rename_columns(respell(rows.table.column_names, known)))
            if options.only_expected:
                rows = _only(rows, options.expected)
            first = rows.slice(0, 0) if first is None else first
            yield _conformed(rows, first)


def _read_file(path: str, options: ReadOptions) -> Iterator[Rows]:
    name, (ending, compression) = display_name(path), endings(path, options.format)
    if ending in _OTHER_SPREADSHEETS:
        raise FileError(f"{name}: .{ending} files cannot be read; save it as .xlsx or .csv, or give --format")
    with open_bytes(path, compression, rewindable=ending in PARQUET + _WORKBOOKS) as stream:
        if ending in PARQUET:
            from cmf_core.files.parquet import read_parquet

            yield from read_parquet(stream, name, options)
        elif ending in _WORKBOOKS:
            yield from read_workbook(stream, name, options)
        else:
            text = Text(stream, name, options.encoding)
            text.skip(options.skip or 0)
            is_json = ending in _JSON_LINES or (ending != "csv" and "".join(text.peek(1)).startswith(('{"', '{ "')))
            yield from (read_json_lines if is_json else read_delimited)(text, options)


def _only(rows: Rows, names: Sequence[str]) -> Rows:
    table = rows.table
    return rows.with_columns([table[name] if name in names else pa.nulls(len(rows)) for name in table.column_names])


def _conformed(rows: Rows, first: Rows) -> Rows:
    """The rows with the first file's columns, in its order and types."""
    schema = first.table.schema
    if rows.table.schema == schema:
        return rows
    if set(rows.table.column_names) != set(schema.names):
        raise FileError(
            f"{rows.file} has the columns {list_names(rows.table.column_names)}, "
            f"but {first.file} has {list_names(schema.names)}"
        )
    columns = []
    for field in schema:
        column = rows.table[field.name]
        # Text is never cast to numbers, which would make one label of 007 and 7.
        try:
            if holds_text(column.type) and not holds_text(field.type):
                raise TypeError
            if pa.types.is_dictionary(field.type) and column.type != field.type:
                column = column.cast(field.type.value_type)
            columns.append(column.cast(field.type))
        except (pa.ArrowException, TypeError):
            raise FileError(
                f"{rows.file}: column {field.name!r} has the type {column.type}, but {field.type} in {first.file}"
            ) from None
    return rows.with_table(pa.table(columns, schema=schema))


def _regrouped(parts: Iterable[Rows], most_rows: int) -> Iterator[Rows]:
    """Batches large enough to be worth a model's call."""
    held: list[Rows] = []
    n_rows = n_bytes = n_batches = 0
    for part in parts:
        held.append(part)
        n_rows, n_bytes = n_rows + len(part), n_bytes + part.table.get_total_buffer_size()
        if n_rows and (n_rows >= most_rows or n_bytes >= BATCH_BYTES):
            joined, step = concatenate(held), min(n_rows, most_rows)
            end = n_rows - n_rows % step
            yield from (joined.slice(start, start + step) for start in range(0, end, step))
            held = [joined.slice(end, n_rows)] if end < n_rows else []
            n_rows, n_bytes, n_batches = n_rows - end, 0, n_batches + 1
    if n_rows or not n_batches:
        yield concatenate(held)

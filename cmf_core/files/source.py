"""One table from one or many files of any format, whole or in batches."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, repeat

import pyarrow as pa

from cmf_core.files.cells import holds_text
from cmf_core.files.delimited import read_delimited
from cmf_core.files.errors import FileError
from cmf_core.files.json_lines import read_json_lines
from cmf_core.files.names import respell
from cmf_core.files.opening import JSON_LINES, PARQUET, WORKBOOKS, display_name, endings, expand, open_bytes
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Rows, concatenate
from cmf_core.files.text import read_blocks
from cmf_core.files.workbook import read_workbook
from cmf_core.runtime.threads import map_ahead
from cmf_core.tables.table import list_names

BATCH_ROWS = 1 << 20
BATCH_BYTES = 1 << 26
# Beside another type, Arrow would refuse the first two, and round decimals to the third.
_PROMOTED = {pa.bool_(): pa.int8(), pa.date32(): pa.timestamp("s"), pa.float32(): pa.float64()}


def read_whole(patterns: Sequence[str], options: ReadOptions) -> Rows:
    return concatenate(list(_read_files(expand(patterns), options)))


def read_batches(patterns: Sequence[str], options: ReadOptions, most_rows: int | None = None) -> Generator[Rows]:
    """At least one batch, which is empty only if the files have no rows. Close it if you leave it early."""
    paths = expand(patterns)
    with closing(_read_files(paths, options)) as parts:
        batches = _regrouped(parts, most_rows or BATCH_ROWS)
        if not all(map(os.path.isfile, paths)):
            yield from batches  # a thread that waits on a pipe could not be called back
            return
        with closing(map_ahead(lambda _: next(batches, None), repeat(None))) as ahead:
            yield from iter(ahead.__next__, None)


def _regrouped(parts: Iterator[Rows], most_rows: int) -> Iterator[Rows]:
    """Batches large enough to be worth a model's call."""
    held = next(parts)
    for part in chain([held[:0]], filter(len, parts)):
        if len(held) and held.table.get_total_buffer_size() >= BATCH_BYTES:
            yield held
            held = part
        else:
            held = concatenate([held, part]) if len(held) else part
        while len(held) > most_rows:
            yield held[:most_rows]
            held = held[most_rows:]
    yield held


def _read_files(paths: list[str], options: ReadOptions) -> Generator[Rows]:
    """With the first file's columns, in types that hold the values of all."""
    parts = chain.from_iterable(_read_file(path, options) for path in paths)
    first = next(parts)
    typed = any(endings(path, options.format)[0] in PARQUET for path in paths)
    schema = _widened(first.table.schema, first, first.file)
    for path in filter(os.path.isfile, paths[1:] if typed else ()):
        schema = _widened(schema, next(_read_file(path, options)), first.file)
    for rows in chain([first], parts):
        if rows.table.schema != schema:
            if _widened(schema, rows, first.file) != schema:
                raise FileError(f"{rows.file} has wider types than {first.file}; name it first")
            table = rows.table.rename_columns(respell(rows.table.column_names, schema.names))
            try:
                rows = rows.with_table(table.select(schema.names).cast(schema))
            except pa.ArrowException as error:
                raise FileError(f"{rows.file} does not fit the other files' types ({error}); give them one") from None
        yield rows


def _read_file(path: str, options: ReadOptions) -> Iterator[Rows]:
    name, (ending, compression) = display_name(path), endings(path, options.format)
    with open_bytes(path, compression, rewindable=ending in PARQUET + WORKBOOKS) as stream:
        if ending in PARQUET:
            from cmf_core.files.parquet import read_parquet

            parts = read_parquet(stream, name, options)
        elif ending in WORKBOOKS:
            parts = read_workbook(stream, name, options)
        else:
            blocks = read_blocks(stream, name, options)
            head = next(blocks, (1, b""))
            if ending == "tsv" and b"\t" in head[1].partition(b"\n")[0]:
                options = options._replace(delimiter=options.delimiter or "\t")
            is_json = ending in JSON_LINES or (ending != "csv" and head[1].startswith((b'{"', b'{ "')))
            parts = (read_json_lines if is_json else read_delimited)(chain([head], blocks), name, options)
        for rows in parts:
            names, columns = respell(rows.table.column_names, options.expected), rows.table.columns
            if options.only_expected:
                columns = [
                    columns[i] if key in options.expected else pa.nulls(len(rows)) for i, key in enumerate(names)
                ]
            yield rows.with_table(pa.table(columns, names))


def _widened(schema: pa.Schema, rows: Rows, first: str) -> pa.Schema:
    kinds = dict(zip(respell(rows.table.column_names, schema.names), rows.table.schema.types, strict=True))
    if kinds.keys() != set(schema.names):
        raise FileError(
            f"{rows.file} has the columns {list_names([*kinds])}, but {first} has {list_names(schema.names)}"
        )
    wider = {}
    for name, kind in zip(schema.names, schema.types, strict=True):
        try:
            wider[name] = _wider(kind, kinds[name])
        except pa.ArrowException:
            raise FileError(f"{rows.file}: column {name!r} has the type {kinds[name]}, but {kind} in {first}") from None
    return pa.schema(wider)


def _wider(*kinds: pa.DataType) -> pa.DataType:
    """A type for the values of two. Numbers become text, and not the reverse, which would make 007 and 7 one label."""
    types = pa.types
    plain = [kind.value_type if types.is_dictionary(kind) else kind for kind in kinds]
    if all(map(types.is_dictionary, kinds)):  # together, they may have more categories than their codes can count
        return pa.dictionary(pa.int32(), _wider(*plain))
    if plain[0] == plain[1]:
        return plain[0]
    if any(map(holds_text, plain)) and not any(map(types.is_nested, plain)):
        return pa.large_string()
    if not any(map(types.is_null, plain)):
        plain = [_PROMOTED.get(kind, kind) for kind in plain]
    return pa.unify_schemas([pa.schema({"": kind}) for kind in plain], promote_options="permissive").types[0]

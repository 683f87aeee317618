"""The events of a sheet or a delimited file, without what people and programs put around them."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core.files.cells import text_cells, tidy, without
from cmf_core.files.errors import FileError, abridged, warn
from cmf_core.files.header import Header, check_header
from cmf_core.files.matching import is_true
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Origin, Record, Rows
from cmf_core.files.totals import without_totals
from cmf_core.tables.arrays import combined, is_valid


def rows_of_records(records: Sequence[Record], names: Sequence[str], file: str, unit: str) -> Rows:
    """For records that have a cell for each name."""
    columns = list(zip(*(cells for _, cells in records), strict=True)) or [()] * len(names)
    table = pa.table([text_cells(column) for column in columns], names=list(names))
    return Rows(table, [Origin(file, unit, np.array([number for number, _ in records], np.int64))])


def read_grid(parts: Iterable[Rows], header: Header, options: ReadOptions) -> Iterator[Rows]:
    """From all the rows under a header, in one or more parts."""
    events = (_named_columns(_without_repeats(_tidied(rows), header), options.na) for rows in parts)
    for number, rows in enumerate(events if options.keep_totals else without_totals(events, options.decimal)):
        if number == 0:
            check_header(header, rows, options)
        yield rows


def _tidied(rows: Rows) -> Rows:
    """With tidy cells, and without blank rows."""
    columns = [tidy(column, ()) for column in rows.table.columns]
    rows = rows.with_columns(columns)
    if all(column.null_count for column in columns):
        return rows.keep(np.any([is_valid(combined(column)) for column in columns], axis=0))
    return rows


def _without_repeats(rows: Rows, header: Header) -> Rows:
    """Files that were joined end to end repeat their header."""
    if header.number is None:
        return rows
    repeats = np.ones(len(rows), bool)
    for name, column in zip(rows.table.column_names, rows.table.columns, strict=True):
        if name:
            repeats &= is_true(pc.equal(column, name))
        if not repeats.any():
            return rows
    warn(f"{rows.file} repeats its header; the repeats are left out")
    return rows.keep(~repeats)


def _named_columns(rows: Rows, na: Sequence[str]) -> Rows:
    names = rows.table.column_names
    for position, (name, column) in enumerate(zip(names, rows.table.columns, strict=True)):
        if name or column.null_count == len(column):
            continue
        if position == 0:
            warn(f"{rows.file}: the first column has no name, and is left out as an index")
            continue
        row = int(is_valid(combined(column)).argmax())
        raise FileError(
            f"{rows.place(row)}: column {position + 1} holds {abridged(column[row].as_py())} but has no name; "
            "say where the header is with --skip, or name the columns with --names A,B,C"
        )
    named = {name: without(column, na) for name, column in zip(names, rows.table.columns, strict=True) if name}
    return rows.with_table(pa.table(named))

"""Parquet, whose columns keep their types."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from cmf_core.files.cells import without
from cmf_core.files.names import check_distinct, folded
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Origin, Rows
from cmf_core.tables.numbering import is_text

_BATCH_ROWS = 1 << 18


def read_parquet(stream: IO[bytes], name: str, options: ReadOptions) -> Iterator[Rows]:
    file = pq.ParquetFile(stream)
    check_distinct(file.schema_arrow.names, name)
    # pandas stores an index that has no name as a column.
    names = [column for column in file.schema_arrow.names if not column.startswith("__index_level_")]
    expected = set(map(folded, options.expected))
    wanted = [column for column in names if folded(column) in expected or not options.only_expected]
    encoded = _encoded_texts(file) if options.encoded else None
    file = pq.ParquetFile(
        stream, metadata=file.metadata, read_dictionary=encoded, buffer_size=1 << 20, pre_buffer=False
    )

    def as_rows(table: pa.Table, first: int) -> Rows:
        columns = [without(table[key], options.na) if key in wanted else pa.nulls(len(table)) for key in names]
        return Rows(pa.table(columns, names=names), [Origin(name, "row", range(first, first + len(table)))], typed=True)

    first = 1
    yield as_rows(pa.Table.from_batches([], file.schema_arrow), first)
    for batch in file.iter_batches(_BATCH_ROWS, columns=wanted, use_threads=False):
        yield as_rows(pa.Table.from_batches([batch]), first)
        first += len(batch)


def _encoded_texts(file: pq.ParquetFile) -> list[str]:
    """The columns of text that are stored as codes. Written out, each text would take four bytes for its length."""
    if not file.num_row_groups:
        return []
    group, texts = file.metadata.row_group(0), {field.name for field in file.schema_arrow if is_text(field.type)}
    chunks = map(group.column, range(group.num_columns))
    return [
        c.path_in_schema for c in chunks if c.path_in_schema in texts and c.total_uncompressed_size < 4 * c.num_values
    ]

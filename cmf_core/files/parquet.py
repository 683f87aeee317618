"""Parquet, whose columns keep their types."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from cmf_core.files.cells import without
from cmf_core.files.names import check_distinct
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Origin, Rows

_BATCH_ROWS = 1 << 18


def read_parquet(stream: IO[bytes], name: str, options: ReadOptions) -> Iterator[Rows]:
    file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
    check_distinct(file.schema_arrow.names, name)
    # pandas stores an index that has no name as a column.
    names = [column for column in file.schema_arrow.names if not column.startswith("__index_level_")]

    def as_rows(table: pa.Table, first: int) -> Rows:
        columns = [without(table[key], options.na) for key in names]
        return Rows(pa.table(columns, names=names), [Origin(name, "row", range(first, first + len(table)))], typed=True)

    first = 1
    yield as_rows(pa.Table.from_batches([], file.schema_arrow), first)
    for batch in file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
        yield as_rows(pa.Table.from_batches([batch]), first)
        first += len(batch)

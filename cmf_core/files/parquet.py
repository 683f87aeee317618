"""Parquet, whose columns keep their types."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cmf_core.files.cells import holds_text, without
from cmf_core.files.names import check_names, folded
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Rows, numbered
from cmf_core.tables.arrays import to_arrow


def read_parquet(stream: IO[bytes], name: str, options: ReadOptions) -> Iterator[Rows]:
    file = pq.ParquetFile(stream)
    schema, expected = file.schema_arrow, set(map(folded, options.expected))
    # pandas stores an index that has no name as a column, and one that counts evenly only in its notes.
    names = [column for column in schema.names if not column.startswith("__index_level_")]
    indexes = [index for index in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(index, dict)]
    spans = {
        str(i["name"]): range(i["start"], i["stop"], i["step"]) for i in indexes if i["name"] not in (None, *names)
    }
    check_names(names, name)
    wanted = {column for column in names if folded(column) in expected or not options.only_expected}
    encoded = _encoded_texts(file) if options.encoded and file.num_row_groups else None
    file = pq.ParquetFile(
        stream, metadata=file.metadata, read_dictionary=encoded, buffer_size=1 << 20, pre_buffer=False
    )
    batches = file.iter_batches(1 << 18, columns=list(wanted), use_threads=False)
    n_read = 0
    for batch in chain([pa.Table.from_batches([], file.schema_arrow)], batches):
        numbers, n_read = np.arange(n_read + 1, n_read + len(batch) + 1), n_read + len(batch)
        columns = {key: without(batch[key], options.na) if key in wanted else pa.nulls(len(batch)) for key in names}
        for key, span in spans.items():
            if len(span) == file.metadata.num_rows:  # or the notes are those of another table
                columns[key] = to_arrow(span.start + span.step * (numbers - 1))
        yield replace(numbered(pa.table(columns), name, "row", numbers), typed=True)


def _encoded_texts(file: pq.ParquetFile) -> list[str]:
    """The columns of text that are stored as codes. Written out, each text would take four bytes for its length."""
    group, texts = file.metadata.row_group(0), {field.name for field in file.schema_arrow if holds_text(field.type)}
    chunks = (chunk for chunk in map(group.column, range(group.num_columns)) if chunk.path_in_schema in texts)
    return [chunk.path_in_schema for chunk in chunks if chunk.total_uncompressed_size < 4 * chunk.num_values]

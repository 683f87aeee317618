"""A model's answers beside the rows that asked for them, a batch at a time."""

import argparse
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing

import numpy as np
import pyarrow as pa

from cmf_core.arrays.types import ArrowArray
from cmf_core.cli.saved import SavedModel
from cmf_core.files.errors import warn
from cmf_core.files.rows import Rows
from cmf_core.files.writing import write_tables
from cmf_core.serving.recommend import RESULT_COLUMNS
from cmf_core.tables.arrays import combined, to_arrow, to_numpy

_RESULT_ROWS = 1 << 21  # of one batch


def write_columns(
    saved: SavedModel, arguments: argparse.Namespace, title: str, answer: Callable[[Rows], Mapping[str, ArrowArray]]
) -> None:
    """The input's rows, with more columns."""

    def extended(rows: Rows) -> pa.Table:
        table = rows.table
        for name, column in answer(rows).items():
            free = name
            while free in table.column_names:
                free = f"new_{free}"
            if free != name:
                warn(f"the input has a column {name!r} of its own, so the model's is {free!r}")
            table = table.append_column(free, column)
        return table

    with closing(saved.batches(arguments.files, title)) as batches:
        write_tables(map(extended, batches), arguments.output, arguments.raw)


def write_lists(
    saved: SavedModel,
    arguments: argparse.Namespace,
    title: str,
    listed: str,
    answer: Callable[[Rows], pa.Table],
    asked_as: str | None = None,
) -> None:
    """A list of the column `listed` for each row. The input's own is left out, or else called `asked_as`."""

    def tables(batches: Iterator[Rows]) -> Iterator[pa.Table]:
        first_row = 0
        for rows in batches:
            lists = answer(rows)
            numbers = to_numpy(combined(lists["row"]), np.int64)
            shown = {name: name for name in rows.table.column_names if name not in (listed, *RESULT_COLUMNS)}
            shown = shown if asked_as is None else {asked_as: listed} | {x: x for x in shown if x != asked_as}
            contexts = {name: rows.table[own].take(lists["row"]) for name, own in shown.items()}
            results = {name: lists[name] for name in (listed, "score", "rank")}
            yield pa.table({"row": to_arrow(numbers + first_row), **contexts, **results})
            first_row += len(rows)

    with closing(saved.batches(arguments.files, title, max(_RESULT_ROWS // arguments.k, 1))) as batches:
        write_tables(tables(batches), arguments.output, arguments.raw)

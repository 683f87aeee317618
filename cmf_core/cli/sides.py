"""The side tables of a ranker: the files of --items and --users, and what a model has made of them."""

import argparse
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from cmf_core.arrays.types import ArrowArray, Name
from cmf_core.cli.columns import require_columns, table_of
from cmf_core.cli.spelling import warn_of_respellings
from cmf_core.files.errors import FileError
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Rows
from cmf_core.files.source import read_whole
from cmf_core.models.base import state_of
from cmf_core.tables.arrays import combined
from cmf_core.tables.cells import is_list
from cmf_core.tables.embeddings import vector_width
from cmf_core.tables.numbering import is_text
from cmf_core.tables.roles import is_free_text
from cmf_core.tables.source import Column
from cmf_core.tables.table import Table

if TYPE_CHECKING:
    from cmf_core.flattenings.side_table import Attribute

_NUMBER = r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"
_GLANCE = 16  # rows, which tell lists of numbers from lists of words


def read_sides(arguments: argparse.Namespace, options: ReadOptions, spellings: Iterable[str]) -> dict[str, Rows]:
    """By the name of the ranker's argument. A key takes the spelling of the log's column."""
    options = options._replace(expected=(*options.expected, *spellings), only_expected=False, encoded=False)
    if options.names and arguments.files:  # those are the log's
        options = options._replace(names=None, skip=None)
    return {side: read_whole([path], options) for side in ("items", "users") if (path := getattr(arguments, side))}


def side_table(
    rows: Rows, options: ReadOptions, separators: Mapping[str, str], left_out: Collection[str], settled: Collection[str]
) -> Table:
    """`settled` has the columns whose roles are known already."""
    if not len(rows):
        raise FileError(f"{rows.file} has no rows: it describes nothing")
    table = table_of(rows, [name for name in rows.table.column_names if name not in left_out], options, separators)
    fresh = [name for name in table.names if name not in settled]
    for column in map(table.sourced, fresh):
        if not is_free_text(column):
            warn_of_respellings(column, "labels", f"mend the file, or give --role {column.name}=label")
    return with_numbers(table, [name for name in fresh if _is_embedding(table, name)])


def check_key(rows: Rows, side: str, key: Name | None, options: ReadOptions) -> None:
    """`key` is None for a user's column that is yet to be found."""
    if key is None:
        return
    require_columns(rows, [str(key)], f"--{side} needs")
    column = table_of(rows, [str(key)], options, {}).sourced(str(key))
    if column.values.null_count:
        row = pc.index(column.values.is_null(), True).as_py()
        raise column.error(row, f"but is the key of --{side}; fill or delete the row")


def with_numbers(table: Table, embeddings: Iterable[Name]) -> Table:
    """JSON Lines and --multi give lists of text, and an embedding is a list of numbers."""
    columns = [table.sourced(name) for name in embeddings if name in table.columns]
    return replace(table, columns=table.columns | {own.name: _numbers(own) for own in columns if _lists_text(own)})


def _lists_text(column: Column) -> bool:
    return is_list(column.kind) and is_text(column.kind.value_type)


def _is_embedding(table: Table, name: Name) -> bool:
    """Whether the column would be one, had its file kept the type."""
    if not (table.source.untyped and _lists_text(column := table.sourced(name))):
        return False
    lists = combined(column.values)
    first = lists.filter(pc.greater(pc.list_value_length(lists), 0))[:_GLANCE]
    numerals = pc.match_substring_regex(first.flatten(), _NUMBER)
    if 2 * pc.sum(numerals, min_count=0).as_py() <= len(numerals):
        return False
    return vector_width(column._replace(values=_numbers(column._replace(values=first), strict=False))) > 0


def _numbers(column: Column, strict: bool = True) -> ArrowArray:
    lists = combined(column.values).cast(pa.large_list(pa.large_string()))
    numerals = pc.match_substring_regex(lists.values, _NUMBER)
    if strict and (stray := pc.index(numerals, False).as_py()) >= 0:
        row = pc.index(pc.greater(lists.offsets, stray), True).as_py() - 1
        cause = f"but {lists.values[stray].as_py()!r} is not a number, and the column holds embeddings"
        raise column.error(row, cause)
    return pa.LargeListArray.from_arrays(lists.offsets, pc.if_else(numerals, lists.values, None).cast(pa.float64()))


def attributes_of(model: Any, side: str) -> list[Attribute]:
    """Of a ranker's "items" or "users". Other models have none."""
    return list(getattr(state_of(model).current, side).attributes.values()) if hasattr(model, "mode_") else []


def unread_columns(model: Any) -> list[Name]:
    """Those of a ranker's side tables that have the role "ignore"."""
    current = state_of(model).current if hasattr(model, "mode_") else None
    return [] if current is None else [*current.items.unread, *current.users.unread]

"""A partition's events in the few bytes that they need to travel to the calling process."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cmf_core.arrays.types import Array, ArrowArray, Name
from cmf_core.dask.tasks import Partition
from cmf_core.tables.arrays import combined, to_arrow, to_floats, without_views
from cmf_core.tables.numbering import is_text
from cmf_core.tables.table import Table, as_table
from cmf_core.tables.text import TEXT

SUMMED_FROM = 1_000_000  # rows


class PackedEvents(NamedTuple):
    names: list[Name]
    columns: pa.Table  # by position, since Arrow's names are text
    weights: Array | None
    n_events: int

    @classmethod
    def of(cls, events: Partition, weights: Array | None, levels: Iterable[Name] | None = None) -> PackedEvents:
        """With these named levels of the index as columns, or with all."""
        table = as_table(events).with_index(levels)
        columns = {str(position): _packed(table.column(name)) for position, name in enumerate(table.names)}
        return cls(table.names, pa.table(columns), weights, table.n_rows)

    def joined(self, other: PackedEvents) -> PackedEvents:
        for name, *fields in zip(self.names, self.columns.schema, other.columns.schema, strict=True):
            try:
                pa.unify_schemas([pa.schema([field]) for field in fields], promote_options="permissive")
            except pa.ArrowException:
                kinds = " and ".join(str(getattr(field.type, "value_type", field.type)) for field in fields)
                raise TypeError(f"column {name!r} has the types {kinds} in two partitions; give it one") from None
        columns = pa.concat_tables([self.columns, other.columns], promote_options="permissive")
        weights = None if self.weights is None and other.weights is None else np.append(self.counts, other.counts)
        return PackedEvents(self.names, columns, weights, self.n_events + other.n_events)

    @property
    def counts(self) -> Array:
        return np.ones(len(self.columns)) if self.weights is None else self.weights

    @property
    def table(self) -> Table:
        return Table(dict(zip(self.names, self.columns.columns, strict=True)), len(self.columns), "pandas")

    def summed_with(self, other: PackedEvents) -> PackedEvents:
        """`joined`, with each distinct row once, if there are many and that halves them."""
        both = self.joined(other)
        keys = both.columns.column_names
        if len(both.columns) < SUMMED_FROM or any(map(pa.types.is_nested, both.columns.schema.types)):
            return both
        weighted = both.columns.unify_dictionaries().append_column("weight", to_arrow(both.counts))
        summed = weighted.group_by(keys, use_threads=False).aggregate([("weight", "sum")])
        if 2 * len(summed) > len(both.columns):
            return both
        return both._replace(columns=summed.select(keys), weights=to_floats(combined(summed["weight_sum"])))


def pack(events: Partition, weights: Array | None, number: int, n_threads: int) -> PackedEvents:
    return PackedEvents.of(events, weights)


def _packed(column: ArrowArray) -> ArrowArray:
    """Text as codes, and all else as it is."""
    column = combined(without_views(column))
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if column.null_count == len(column):
        return pa.nulls(len(column))
    return column.cast(TEXT).dictionary_encode() if is_text(column.type) else column

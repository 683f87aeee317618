"""What the columns of a side table mean. Besides labels, numbers and times, they may hold free text and embeddings."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core._types import Array, Name
from cmf_core.tables.arrays import combined, is_valid, to_floats, to_numpy
from cmf_core.tables.cells import is_list
from cmf_core.tables.modes import MOST_BINS, Mode, plan_modes, quantile_edges
from cmf_core.tables.numbering import is_text
from cmf_core.tables.patterns import SAMPLED_CELLS, matches
from cmf_core.tables.roles import assign_roles, split_role
from cmf_core.tables.source import Column
from cmf_core.tables.table import Table
from cmf_core.tables.text import has_fractions, is_number

MOST_WIDTH = 8192  # of an embedding


def plan_descriptions(table: Table, roles: Mapping[Name, str]) -> list[tuple[Mode, int]]:
    """The ways to read each column, and how many coordinates those have that are embeddings."""
    given = {name: role for name, role in roles.items() if name in table.columns}
    planned: list[tuple[Mode, int]] = []
    for name, role in assign_roles(table, given).items():
        column, (role, notation) = table.sourced(name), split_role(role)
        if name not in given and role == "label":
            if width := vector_width(column):
                if width > MOST_WIDTH:
                    raise column.error(None, f"holds embeddings of {width} numbers, and the limit is {MOST_WIDTH}")
                planned.append((Mode(name, "vector"), width))
                continue
            if is_free_text(column):
                role = "text"
            elif _may_be_quantity(column):
                planned += [(mode, 0) for mode in (Mode(name), *plan_modes(table, name, "number", None))]
                continue
        planned += [(mode, 0) for mode in plan_modes(table, name, role, notation)[-1:]]
    # A value spills into its neighbours, so these bins can be finer than an estimator's.
    return [
        (mode if mode.edges is None else mode._replace(edges=quantile_edges(mode.values(table), MOST_BINS)), width)
        for mode, width in planned
    ]


def is_free_text(column: Column) -> bool:
    """Whether cells are mostly phrases that differ, as titles are, and not the names of a few categories."""
    if not is_text(column.kind):
        return False
    sample = column.sample(SAMPLED_CELLS)
    distinct = pc.unique(sample)
    return 2 * len(distinct) > len(sample) and 2 * int(matches(distinct, r"(?s).*\pL.* .*|.* .*\pL.*").sum()) > len(
        distinct
    )


def _may_be_quantity(column: Column) -> bool:
    """Many whole numbers may be ids or years, so they are read both ways, and the log shows which way tells."""
    if not (is_number(column.kind) or (column.source.untyped and is_text(column.kind))):
        return False
    distinct = pc.unique(column.plain()).drop_null()
    return len(distinct) > MOST_BINS and (is_number(column.kind) or bool(matches(distinct, r"-?\d+(\.0*)?").all()))


def vector_width(column: Column) -> int:
    """The length of the first lists, in a column of floats with fractions or of one length. Otherwise zero."""
    if not (is_list(column.kind) and pa.types.is_floating(column.kind.value_type)):
        return 0
    lists = combined(column.values).drop_null()
    lengths = set(pc.list_value_length(lists[:100]).to_pylist()) - {0}
    regular = len(lengths) == 1 and max(lengths) > 1
    return max(lengths, default=0) if regular or has_fractions(to_floats(lists.flatten())) else 0


def read_vectors(column: Column, width: int) -> Array:
    """(rows, width) in float32, with zeros for a missing cell."""
    lists = combined(column.values)
    vectors = np.zeros((len(lists), width), np.float32)
    if lists.null_count == len(lists):
        return vectors
    if not is_list(lists.type):
        raise column.error(None, f"must hold lists of {width} numbers, as it did in training")
    sizes = pc.list_value_length(lists).cast(pa.int64())
    lengths, values = to_numpy(sizes, np.int64) * is_valid(sizes), to_floats(lists.flatten())
    missing = (lengths == 0) | ((lengths == 1) & (width > 1))  # a frame may hold a lone NaN for a missing list
    if (wrong := ~missing & (lengths != width)).any() or not np.isnan(values[missing.repeat(lengths)]).all():
        raise column.error(int((wrong if wrong.any() else lengths == 1).argmax()), f"but needs {width} numbers")
    vectors[~missing] = values[~missing.repeat(lengths)].reshape(-1, width)
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        raise column.error(int(finite.argmin()), "which is not finite")
    return vectors

"""Columns that describe something: besides labels, numbers and times, free text and embeddings."""

from collections.abc import Mapping

import pyarrow.compute as pc

from cmf_core.arrays.types import Name
from cmf_core.tables.embeddings import vector_width
from cmf_core.tables.modes import MOST_BINS, Mode, plan_modes, quantile_edges
from cmf_core.tables.numbering import is_text
from cmf_core.tables.patterns import matches
from cmf_core.tables.roles import assign_roles, is_free_text, split_role
from cmf_core.tables.source import Column
from cmf_core.tables.table import Table
from cmf_core.tables.text import is_number


def plan_descriptions(table: Table, roles: Mapping[Name, str]) -> list[Mode]:
    """The ways to read each column of a side table."""
    given = {name: role for name, role in roles.items() if name in table.columns}
    planned: list[Mode] = []
    for name, role in assign_roles(table, given).items():
        column, (role, notation) = table.sourced(name), split_role(role)
        if name not in given and role == "label":
            if vector_width(column):
                role = "embedding"
            elif is_free_text(column):
                role = "text"
            elif _may_be_quantity(column):
                planned += [Mode(name), *plan_modes(table, name, "number", None)]
                continue
        planned += plan_modes(table, name, role, notation)[-1:]
    # A value spills into its neighbours, so these bins can be finer than an estimator's.
    return [
        mode if mode.edges is None else mode._replace(edges=quantile_edges(mode.values(table), MOST_BINS))
        for mode in planned
    ]


def _may_be_quantity(column: Column) -> bool:
    """Many whole numbers may be ids or years, so they are read both ways, and the log shows which way tells."""
    if not (is_number(column.kind) or (column.source.untyped and is_text(column.kind))):
        return False
    distinct = pc.unique(column.plain()).drop_null()
    return len(distinct) > MOST_BINS and (is_number(column.kind) or bool(matches(distinct, r"-?\d+(\.0*)?").all()))

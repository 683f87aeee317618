"""What a log's columns mean to a split, which comes before any model can say."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cmf_core.arrays.types import Array, Name
from cmf_core.evaluation.trial import cells_of
from cmf_core.tables.modes import plan_modes
from cmf_core.tables.numbering import is_text
from cmf_core.tables.numbers import holds_numerals
from cmf_core.tables.objects import label_text
from cmf_core.tables.roles import assign_roles, split_role
from cmf_core.tables.table import Table, list_names
from cmf_core.tables.text import is_number
from cmf_core.tables.user import find_user


def check_column(table: Table, name: Any, argument: str) -> None:
    if not isinstance(name, str | int | np.integer):
        raise TypeError(f"{table.source.option(argument)} must be the name of a column, not its values")
    if name not in table.columns:
        option, names = table.source.option(argument), list_names(table.names)
        raise ValueError(f"{option} names {name!r}, which is not among the columns {names}")


def settled_roles(table: Table, named: dict[Name, str]) -> dict[Name, str]:
    """The roles for both sides of a split, so that a notation that only the whole log shows is kept.

    Whole numbers that may be quantities are left to an estimator, which judges by the training outcomes alone.
    """
    roles = {name: role for name, role in assign_roles(table, named).items() if role != "label" or name in named}
    for name, role in roles.items():
        plan_modes(table, name, *split_role(role))  # a faulty cell is named by its place in the whole log
    return roles


def role_of(roles: Mapping[Name, str], name: Name) -> tuple[str, str | None]:
    return split_role(roles.get(name, "label"))


def moments(table: Table, name: Name, roles: Mapping[Name, str]) -> Array:
    """A column that orders events, as seconds or as its own numbers, with NaN where it is empty."""
    (role, notation), column = role_of(roles, name), table.sourced(name)
    if role != "time" and (is_number(column.kind) or (is_text(column.kind) and holds_numerals(column))):
        return table.numbers(name, None, notation).values
    return table.times(name, None, notation).instants


def meets_goal(table: Table, goal: Mapping[Name, Any] | None) -> Array:
    """Which events count. A table of test events that lacks a goal's column holds only such."""
    counts = np.ones(table.n_rows, bool)
    for name, wanted in (goal or {}).items():
        if name in table.columns:
            labels = wanted if isinstance(wanted, list | tuple | set | frozenset | np.ndarray) else [wanted]
            texts, cells = set(map(label_text, labels)) - {None}, cells_of(table, name)
            among = np.array([text in texts for text in cells.texts.to_pylist()], float)
            counts &= (cells.membership() @ among > 0)[cells.codes]
    return counts


def likely_user(
    table: Table, roles: Mapping[Name, str], mode: Name, times: Array | None, others: Sequence[Name]
) -> Name | None:
    """The column of people, as a ranker would find it. `others` are known to be something else."""
    names = [name for name in table.names if role_of(roles, name)[0] == "label" and name not in (mode, *others)]
    people = {name: cells_of(table, name) for name in names}
    return find_user(people, cells_of(table, mode), times, table.source) if people else None

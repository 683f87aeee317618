"""What each column of a log is to the ranker."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cmf_core.arrays.types import Array, Name
from cmf_core.flattenings.attributes import named_attributes
from cmf_core.ranker.tables import N_KINDS
from cmf_core.reporting.warnings import warn
from cmf_core.tables.cells import Cells
from cmf_core.tables.dependence import determines
from cmf_core.tables.embeddings import vector_width
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.epochs import NOTATIONS
from cmf_core.tables.numbering import renumber
from cmf_core.tables.objects import label_text
from cmf_core.tables.roles import assign_roles, given_roles, split_role
from cmf_core.tables.table import Table, list_names
from cmf_core.tables.user import find_user

MOST_MODES = 64


class Settings(NamedTuple):
    """The parameters that name columns."""

    mode: Name
    attributes: Any = "auto"
    user: Name | None = None
    time: Name | None = "auto"
    order: Name | None = None
    goal: Mapping[Name, Any] | None = None
    roles: Mapping[Name, str] | None = None


class Schema(NamedTuple):
    """Each is the position of a mode, unless it says otherwise."""

    item: int
    user: int | None  # without one, every event is a guest's
    time: int | None  # the clock's period
    order: int | None
    contexts: list[int]
    attributes: list[Name]  # the columns that describe the item
    goal: dict[int, list[str]]  # the labels that an event needs in order to count
    other_kinds: list[str]  # the commonest other labels of the goal's first column, which are told apart


def plan_encoder(table: Table, settings: Settings, elsewhere: list[Name]) -> Encoder:
    """`elsewhere` has the columns of side tables, which `roles` may name too."""
    if settings.goal is not None and not (isinstance(settings.goal, Mapping) and settings.goal):
        raise TypeError(f"goal must be None or a dict such as {{'action': ['buy']}}, not {settings.goal!r}")
    roles = {
        name: role
        for name, role in given_roles(settings.roles).items()
        if name in table.columns or name not in elsewhere
    }
    clock = None if settings.time == "auto" else settings.time
    named = [("mode", settings.mode, "label"), ("user", settings.user, "label"), ("time", clock, "time")]
    named += [("order", settings.order, "number"), *(("goal", name, "label") for name in settings.goal or ())]
    taken: dict[Name, str] = {}
    for argument, name, role in named:
        if name is None and argument != "mode":
            continue
        option = table.source.option(argument)
        if isinstance(name, bool) or not isinstance(name, str | int) or name not in table.columns:
            raise ValueError(f"{option} names {name!r}, which is not among the columns {list_names(table.names)}")
        if taken.setdefault(name, option) != option:
            raise ValueError(f"{option} and {taken[name]} both name {name!r}")
        if split_role(roles.setdefault(name, role))[0] != role:
            raise ValueError(f"{option} names {name!r}, which must then have the role {role!r}, not {roles[name]!r}")
    for name in table.names:
        if name not in roles and vector_width(column := table.sourced(name)):
            raise column.error(None, "holds embeddings; give those in a side table, as items or users")
    encoder = Encoder.plan(table, assign_roles(table, roles))
    if not 2 <= len(encoder.modes) <= MOST_MODES:
        raise ValueError(f"CMFRanker takes from 2 to {MOST_MODES} modes, not {list_names(encoder.names)}")
    return encoder


def plan_schema(table: Table, encoder: Encoder, settings: Settings, cells: Mapping[int, Cells]) -> Schema:
    """`cells` has every column of labels, by its mode."""
    modes, item = encoder.modes, encoder.position(settings.mode, "mode")
    order = None if settings.order is None else [mode.column for mode in modes].index(settings.order)
    goal = {
        encoder.position(name, "goal"): _goal_labels(name, wanted) for name, wanted in (settings.goal or {}).items()
    }
    declared = named_attributes(encoder, settings.attributes)
    if strange := [modes[mode].column for mode, _ in declared or () if mode != item]:
        raise ValueError(
            f"{table.source.option('attributes')} describes {strange[0]!r}, but only the ranked column has attributes "
            f"there; give the user's in a side table, as {table.source.option('users')}"
        )
    attributes = [modes[other].column for _, other in declared or ()]
    attributes += [name for name, role in encoder.roles.items() if role == "text"]
    people = {
        modes[i].column: own for i, own in cells.items() if i not in (item, *goal) and modes[i].column not in attributes
    }
    user = settings.user
    if user is None and people:
        first = next(iter(_clocks(table, encoder, settings.time, cells[item]).values()), None)
        user = find_user(people, cells[item], None if first is None else modes[first].values(table), table.source)
    owners = [cells[item], *([] if user is None else [cells[encoder.position(user, "user")]])]
    clocks = _clocks(table, encoder, settings.time, *owners)
    clocks = {name: i for name, i in clocks.items() if name not in attributes or name == settings.time}
    time = _only_clock(table, clocks, settings, user)
    for mode, labels in goal.items():
        if absent := set(labels).difference(cells[mode].texts.to_pylist()):
            warn(f"no event has {list_names(sorted(absent))} in column {modes[mode].column!r}, though goal names it")
    named = [user, *(modes[i].column for i in (item, time, order, *goal) if i is not None)]
    if declared is None:
        attributes += [
            name
            for name in encoder.columns
            if name not in (*named, *attributes) and _describes(table, encoder, name, cells, item)
        ]
    attributes = [name for name in dict.fromkeys(attributes) if name not in named]
    position = None if user is None else encoder.position(user, "user")
    contexts = [
        i for i, mode in enumerate(modes) if i not in (item, position, time, order) and mode.column not in attributes
    ]
    return Schema(item, position, time, order, contexts, attributes, goal, _other_kinds(goal, cells))


def _clocks(table: Table, encoder: Encoder, time: Name | None, *owners: Cells) -> dict[Name, int]:
    """The columns that may say when events happened. A time that an item or a user settles only describes them."""
    clocks = {mode.column: i for i, mode in enumerate(encoder.modes) if mode.part == "period"}
    if time != "auto":
        return {} if time is None else {time: clocks[time]}
    for name, position in list(clocks.items()):
        moments = renumber(encoder.modes[position].values(table).view(np.int64))[0]
        for rows, owner in (cells.exploded() for cells in owners):
            if determines(owner.codes, np.ascontiguousarray(moments[rows])):
                clocks.pop(name, None)
    return clocks


def _only_clock(table: Table, clocks: dict[Name, int], settings: Settings, user: Name | None) -> int | None:
    if len(clocks) > 1:
        choices = " or ".join(table.source.argument("time", name) for name in clocks)
        raise ValueError(f"{table.source.place(None)}there are several times; say when events happened with {choices}")
    for name in clocks if user is None and settings.time == "auto" else ():
        if name not in (settings.roles or {}) and table.times(name).notation in NOTATIONS:
            choices = " or ".join(table.source.argument(argument, name) for argument in ("user", "time"))
            raise table.sourced(name).error(None, f"may hold times or the users' ids; say which with {choices}")
    return next(iter(clocks.values()), None)


def _goal_labels(name: Name, wanted: Any) -> list[str]:
    labels = list(wanted) if isinstance(wanted, list | tuple | set | frozenset | np.ndarray) else [wanted]
    texts = sorted({text for text in map(label_text, labels) if text is not None})
    if not texts:
        raise ValueError(f"goal[{name!r}] must hold at least one label")
    return texts


def _describes(table: Table, encoder: Encoder, name: Name, cells: Mapping[int, Cells], item: int) -> bool:
    position = max(i for i, mode in enumerate(encoder.modes) if mode.column == name)
    own = cells[position] if position in cells else encoder.modes[position].read(table)
    rows, items = cells[item].exploded()
    codes: Array = np.ascontiguousarray(own.codes[rows])
    return determines(items.codes, codes)


def _other_kinds(goal: dict[int, list[str]], cells: Mapping[int, Cells]) -> list[str]:
    for mode, wanted in goal.items():
        own = cells[mode].exploded()[1]
        counted = sorted(zip(-np.bincount(own.codes), map(str, own.texts.to_pylist()), strict=True))
        return [text for _, text in counted if text not in wanted][: N_KINDS - 2]
    return []

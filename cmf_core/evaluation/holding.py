"""Holding out part of a table, and saying which."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from cmf_core.arrays.checks import check_choice
from cmf_core.arrays.types import Array, Name
from cmf_core.evaluation import splits
from cmf_core.evaluation.columns import check_column, meets_goal, moments, role_of
from cmf_core.evaluation.trial import Trial, cells_of, joint_codes
from cmf_core.flattenings.pairs import distinct_rows
from cmf_core.ranker.model import CMFRanker
from cmf_core.reporting.warnings import warn
from cmf_core.serving.exclusions import single_labels
from cmf_core.tables.table import Table, list_names
from cmf_core.tables.text import missing_at

SPLITS = ("auto", "time", "last", "random", "labels")
COARSE = 10  # rows to each distinct one, from which copies are likelier to be events that look alike


class Plan(NamedTuple):
    split: str
    by: Name | None
    clock: Name | None


def plan_split(table: Table, split: str, by: Name | None, roles: dict[Name, str], ranker: CMFRanker | None) -> Plan:
    """Settle "auto", and which column is the clock."""
    source, option = table.source, table.source.option("by")
    check_choice(split, source.option("split"), SPLITS)
    if by is not None:
        check_column(table, by, "by")
    clocks = [name for name in roles if role_of(roles, name)[0] == "time"]
    if by is not None and (split == "random" or (split == "auto" and by not in clocks)):
        choices = " or ".join(source.argument("split", own) for own in ("time", "labels"))
        raise ValueError(f"{option} {'has no use in a random split; give' if split == 'random' else 'needs'} {choices}")
    if split == "last" and ranker is None:
        raise ValueError(f"{source.argument('split', split)} is for lists, so it needs {source.option('mode')}")

    if by is not None and split != "labels":
        clocks = [by]
    elif ranker is not None and ranker.time in clocks:
        clocks = [ranker.time]
    clock, ordered = clocks[0] if len(clocks) == 1 else None, ranker is not None and ranker.order is not None
    if split == "auto":
        times = np.empty(0) if clock is None else moments(table, clock, roles)
        times = times[~np.isnan(times)]
        runs = 2 * len(times) > table.n_rows and times.min() < times.max()
        split = "time" if runs or by is not None else "last" if ordered else "random"
    elif split == "time" and clock is not None and (empty := np.isnan(moments(table, clock, roles))).any():
        raise table.sourced(clock).error(int(empty.argmax()), "and with no time the log cannot be split by it")
    if {"time": clock, "labels": by, "last": ordered or clock, "random": split}[split] is None:
        raise ValueError(
            f"{source.argument('split', split)} needs {option}, one of the columns {list_names(table.names)}"
        )
    return Plan(split, by if split == "labels" else None, clock)


def user_codes(table: Table, user: Name | None) -> Array:
    """-1 for a guest."""
    if user is None:
        return np.full(table.n_rows, -1, np.int32)
    cells = single_labels(table, user)
    return np.where(cells.codes == missing_at(cells.texts), np.int32(-1), cells.codes)


def hold_out(
    table: Table, plan: Plan, roles: dict[Name, str], weights: Array | None, ranker: CMFRanker | None, seed: int
) -> tuple[Trial, Array]:
    """Also which rows train. `table` lacks any target, so that no outcome decides a row's side."""
    split, by, clock = plan
    groups = cut = None
    if split == "time":
        assert clock is not None
        times = moments(table, clock, roles)
        training = splits.earlier(times)
    elif split == "last":
        assert ranker is not None
        users = user_codes(table, ranker.user)
        keys = [moments(table, name, roles) for name in (clock, ranker.order) if name is not None]
        training = splits.before_last(users, splits.number_steps(users, keys), meets_goal(table, ranker.goal))
    else:
        groups = _copies(table) if by is None else cells_of(table, by).codes
        training = splits.at_random(groups, seed)
    if training.all() or not training.any():
        lacking = {"last": "users with several events", "random": "distinct events"}
        column = by if split == "labels" else clock
        raise ValueError(f"there are too few {lacking.get(split, f'distinct values of {column!r}')} to split")

    tested, copied = np.flatnonzero(~training), 0.0
    events, share = f"{len(tested):,} events", f"{len(tested) / table.n_rows:.0%}"
    if split == "time":
        assert clock is not None
        first = int(tested[times[tested].argmin()])
        cut = table.take(np.array([first])).sourced(clock).plain()
        held_out = f"the latest {events} ({share}), from {_moment(table, clock, roles, first)} on"
    elif split == "last":
        held_out = f"each user's last {'basket' if len(tested) > len(np.unique(users[tested])) else 'event'}"
    elif split == "labels":
        assert groups is not None
        held_out = f"all {events} of {len(np.unique(groups[tested])):,} labels of {by!r}"
    else:
        assert groups is not None
        copied = 1 - (int(groups.max()) + 1) / table.n_rows
        held_out = f"{events} ({share}) at random" + (", with copies kept together" if copied else "")
        if ranker is None and copied > 1 - 1 / COARSE:
            warn(
                f"{copied:.0%} of the rows are copies of others, and copies stay on one side, so the figures are for "
                "combinations of values that were never seen; if they are separate events, add a column of ids with "
                f"the role 'ignore', or give {table.source.option('test')}"
            )
    if groups is None and ranker is None:
        groups = _copies(table.take(tested))
    elif groups is not None:
        groups = groups[tested]
    train, test = table.take(np.flatnonzero(training)), table.take(tested)
    of_train, of_test = (None, None) if weights is None else (weights[training], weights[tested])
    return Trial(train, test, roles, split, by, clock, held_out, of_train, of_test, groups, copied, cut), training


def own_trial(table: Table, test: Table, clock: Name | None, roles: dict[Name, str], weights: Array | None) -> Trial:
    """With the caller's test events, which count as they are."""
    test = replace(test.select([name for name in table.names if name in test.columns]), library="arrow")
    if test.names == table.names:
        codes = (np.concatenate(joint_codes(cells_of(table, name), cells_of(test, name))) for name in table.names)
        known, asked = np.split(distinct_rows(codes)[0], [table.n_rows])
        n_copies = int(np.count_nonzero(asked <= known.max()))
        # With no clock, some rows look alike by chance.
        if n_copies > (0 if clock is not None else test.n_rows / 2):
            warn(f"{n_copies:,} of the {test.n_rows:,} test events are copies of training events, which may flatter")
    held_out = f"the {test.n_rows:,} test events given"
    return Trial(table, test, roles, "test", None, clock, held_out, weights, None, _copies(test))


def _copies(table: Table) -> Array:
    """One number for the rows that are alike in every column."""
    groups = np.zeros(table.n_rows, np.int32)
    for name in table.names:
        groups, distinct = distinct_rows([groups, cells_of(table, name).codes])
        if len(distinct) == table.n_rows:
            break
    return groups


def _moment(table: Table, clock: Name, roles: dict[Name, str], row: int) -> str:
    role, notation = role_of(roles, clock)
    if role != "time":
        return f"{clock} {table.sourced(clock).plain()[row].as_py()}"
    seconds = float(table.times(clock, None, notation).wall[row])
    return str(datetime(1970, 1, 1) + timedelta(seconds=seconds)).removesuffix(" 00:00:00")

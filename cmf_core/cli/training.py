"""What `fit` and `evaluate` take from their files: the columns to learn from, the weights and the side tables."""

import argparse
from typing import Any

from cmf_core.arrays.types import Array
from cmf_core.cli.columns import read_weights, require_columns, table_of
from cmf_core.cli.messages import UsageError
from cmf_core.cli.options import checked_roles, read_options
from cmf_core.cli.sides import check_key, read_sides, side_table
from cmf_core.cli.spelling import warn_of_respellings
from cmf_core.files.errors import FileError
from cmf_core.files.rows import Rows
from cmf_core.files.source import read_whole
from cmf_core.tables.table import Table


class Training:
    """The first batch settles the columns for all later ones."""

    def __init__(self, arguments: argparse.Namespace, **named_by: list[str]) -> None:
        """`named_by` holds the columns that a command's own options name, and that it needs."""
        self._arguments, self._separators, roles = arguments, dict(arguments.multi), checked_roles(arguments)
        self.roles: dict[Any, str] = {name: role for name, role in roles.items() if role != "ignore"}
        self._ignored = [name for name in roles if name not in self.roles]
        self._features: list[str] = []
        self._unused: list[str] = []
        self._sides: dict[str, Rows] = {}
        self._needed = _named(arguments, "mode", "user", "time", "order") | named_by
        self._needed["goal"] = [name for name, _ in arguments.goal or ()]
        self._needed["attributes"] = [name for owner, names in arguments.attributes or () for name in (owner, *names)]
        self._named_by = _named(arguments, "target", "weight") | self._needed
        self._named_by |= {"columns": [*(arguments.columns or ())], "role": [*roles], "multi": [*self._separators]}
        expected = tuple(name for names in self._named_by.values() for name in names)
        self.options = read_options(arguments)._replace(
            expected=expected, only_expected=bool(arguments.columns), encoded=True
        )
        if arguments.weight is not None and arguments.weight in (arguments.target, arguments.mode):
            raise UsageError(f"{arguments.weight!r} cannot be both the --weight and what is predicted")
        if roles.get(arguments.mode, "label") != "label":
            raise UsageError(f"--mode ranks labels, so {arguments.mode!r} cannot have another --role")

    def read_whole(self) -> tuple[Table, Array | None, dict[str, Table]]:
        """The events, their weights, and the side tables by the names of the ranker's arguments."""
        arguments = self._arguments
        rows = read_whole(arguments.files, self.options)
        self._sides = read_sides(arguments, self.options, rows.table.column_names)
        events, sides = self.events(rows), {}
        for side, own in self._sides.items():
            check_key(own, side, arguments.mode if side == "items" else arguments.user, self.options)
            sides[side] = side_table(own, self.options, self._separators, self._ignored, self.roles)
        return events, read_weights(rows, arguments.weight, self.options), sides

    def read_test(self, path: str) -> Table:
        """Held-out events, in those of the log's columns that they have."""
        arguments = self._arguments
        rows = read_whole([path], self.options._replace(expected=(*self.options.expected, *self._features)))
        wanted = [*self._features, *filter(None, [arguments.target])]
        require_columns(rows, [arguments.mode] if arguments.mode else wanted, "--test needs")
        return table_of(
            rows, [name for name in wanted if name in rows.table.column_names], self.options, self._separators
        )

    def events(self, rows: Rows) -> Table:
        """The columns to learn from, and then any target."""
        first, target = not self._features, self._arguments.target
        if first:
            self._choose_columns(rows)
        table = table_of(rows, [*self._features, *filter(None, [target])], self.options, self._separators)
        for name in [name for name in table.names if name not in self.roles] if first else ():
            kind, remedy = ("classes", "") if name == target else ("labels", f", or give --role {name}=label")
            warn_of_respellings(table.sourced(name), kind, f"mend the file{remedy}")
        return table

    def notes(self) -> dict[str, Any]:
        """What the other commands need in order to read files as these were read."""
        named = {"target": self._arguments.target, "weight": self._arguments.weight}
        return named | {"unused": self._unused, "na": list(self.options.na), "multi": self._separators}

    def _choose_columns(self, rows: Rows) -> None:
        arguments, present = self._arguments, rows.table.column_names
        described = [name for own in self._sides.values() for name in own.table.column_names]
        for option, names in self._named_by.items():
            require_columns(
                rows, names, f"--{option} names", self._sides.values() if option in ("role", "multi") else ()
            )
        if len(rows) == 0:
            raise FileError(f"{rows.file} has no rows: there are no events to learn from")
        left_out = arguments.target, arguments.weight, *self._ignored
        for option in "user", "time", "order", "goal", "given":
            if clash := [name for name in self._needed.get(option, ()) if name in left_out]:
                raise UsageError(f"--{option} names {clash[0]!r}, which cannot also be ignored or be the --weight")
        wanted = dict.fromkeys([*(arguments.columns or present), *(x for xs in self._needed.values() for x in xs)])
        self._features = [name for name in wanted if name not in left_out]
        if not self._features:
            raise UsageError(f"no column of {rows.file} is left to learn from")
        used = [*self._features, *(name for name in described if name not in self._ignored)]
        self._unused = [name for name in dict.fromkeys([*present, *described]) if name not in used]
        self.roles = {name: role for name, role in self.roles.items() if name in used}


def _named(arguments: argparse.Namespace, *options: str) -> dict[str, list[str]]:
    return {option: [name] for option in options if (name := getattr(arguments, option))}

"""What `fit` and `evaluate` take from a log: the columns to learn from, and the weights."""

import argparse
from typing import Any

import numpy as np

from cmf_core._types import Array
from cmf_core.cli.columns import require_columns, table_of, warn_of_respellings
from cmf_core.cli.messages import UsageError
from cmf_core.cli.options import read_options
from cmf_core.files.errors import FileError
from cmf_core.files.rows import Rows
from cmf_core.tables.numbers import read_numbers
from cmf_core.tables.table import Table


class Training:
    """The first batch settles the columns for all later ones."""

    def __init__(self, arguments: argparse.Namespace, **named_by: list[str]) -> None:
        """`named_by` holds the columns that a command's own options name, and that it needs."""
        self._arguments, self._separators = arguments, dict(arguments.multi)
        self.roles: dict[Any, str] = {name: role for name, role in arguments.role if role != "ignore"}
        self._features: list[str] = []
        self._unused: list[str] = []
        self._needed = [*filter(None, [arguments.mode]), *(name for names in named_by.values() for name in names)]
        self._named_by = {
            **{option: [name] for option in ("target", "mode", "weight") if (name := getattr(arguments, option))},
            "columns": list(arguments.columns or ()),
            "role": list(dict(arguments.role)),
            "multi": list(self._separators),
            **named_by,
        }
        expected = tuple(name for names in self._named_by.values() for name in names)
        self.options = read_options(arguments)._replace(
            expected=expected, only_expected=bool(arguments.columns), encoded=True
        )
        if arguments.weight is not None and arguments.weight in (arguments.target, arguments.mode):
            raise UsageError(f"{arguments.weight!r} cannot be both the --weight and what is predicted")
        if dict(arguments.role).get(arguments.mode, "label") != "label":
            raise UsageError(f"--mode ranks labels, so {arguments.mode!r} cannot have another --role")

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

    def weights(self, rows: Rows) -> Array | None:
        if (name := self._arguments.weight) is None:
            return None
        column = table_of(rows, [name], self.options, {}).sourced(name)
        weights = read_numbers(column, remedy="it is the --weight").values
        if not (sound := np.isfinite(weights) & (weights >= 0)).all():
            raise column.error(int(sound.argmin()), "but a --weight must be a finite number, and not negative")
        return weights

    def notes(self) -> dict[str, Any]:
        """What the scoring commands need in order to read files as this one was read."""
        target = self._arguments.target
        return {"target": target, "unused": self._unused, "na": list(self.options.na), "multi": self._separators}

    def _choose_columns(self, rows: Rows) -> None:
        arguments, present = self._arguments, rows.table.column_names
        for option, names in self._named_by.items():
            require_columns(rows, names, f"--{option} names")
        if len(rows) == 0:
            raise FileError(f"{rows.file} has no rows: there are no events to learn from")
        left_out = arguments.target, arguments.weight, *(name for name, role in arguments.role if role == "ignore")
        wanted = dict.fromkeys([*(arguments.columns or present), *self._needed])
        self._features = [name for name in wanted if name not in left_out]
        if not self._features:
            raise UsageError(f"no column of {rows.file} is left to learn from")
        self._unused = [name for name in present if name not in self._features]
        self.roles = {name: role for name, role in self.roles.items() if name in self._features}

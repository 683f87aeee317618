"""What `fit` and `evaluate` make of a log: the columns to learn from, their roles, the target and the weights."""

import argparse
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cmf_core._types import Array, ArrowArray
from cmf_core.cli.columns import Converter, require_columns, warn_of_respellings
from cmf_core.cli.messages import UsageError
from cmf_core.cli.options import read_options
from cmf_core.files.cells import holds_text
from cmf_core.files.errors import FileError
from cmf_core.files.numbers import look_numeric
from cmf_core.files.rows import Rows
from cmf_core.tables.arrays import combined, is_valid, to_arrow
from cmf_core.tables.text import TEXT, is_number, restore_type


class Training:
    """The first batch settles the columns and their roles for all later ones."""

    def __init__(self, arguments: argparse.Namespace, **named_by: list[str]) -> None:
        """`named_by` holds the columns that a command's own options name."""
        self._arguments = arguments
        self.given_roles: dict[str, str] = dict(arguments.role)
        self.roles: dict[str, str] = {}
        self._unused: list[str] = []
        self._named_by = {
            **{option: [name] for option in ("target", "mode", "weight") if (name := getattr(arguments, option))},
            "columns": list(arguments.columns or ()),
            "role": list(self.given_roles),
            "multi": list(dict(arguments.multi)),
            **named_by,
        }
        expected = tuple(name for names in self._named_by.values() for name in names)
        self.options = read_options(arguments)._replace(
            expected=expected, only_expected=bool(arguments.columns), encoded=True
        )
        self.converter = Converter(self.options, dict(arguments.multi))
        if arguments.weight is not None and arguments.weight in (arguments.target, arguments.mode):
            raise UsageError(f"{arguments.weight!r} cannot be both the --weight and what is predicted")
        if self.given_roles.get(arguments.mode, "label") != "label":
            raise UsageError(f"--mode ranks labels, so {arguments.mode!r} cannot have another --role")

    def features(self, rows: Rows) -> pa.Table:
        if self.roles:
            return self.converter.convert(rows, self.roles)
        columns = {}
        for name in self._choose_columns(rows):
            if role := "label" if name == self._arguments.mode else self.given_roles.get(name):
                self.roles[name], columns[name] = role, self.converter.column(rows, name, role)
            else:
                self.roles[name], columns[name] = self.converter.suggest(rows, name)
            if self.roles[name] == "label" and name not in self.given_roles:
                warn_of_respellings(rows, name, "labels", f"mend the file, or give --role {name}=label")
        return pa.table(columns)

    def weights(self, rows: Rows) -> Array | None:
        name = self._arguments.weight
        if name is None:
            return None
        weights = self.converter.finite_numbers(rows, name, "it is the --weight")
        if weights.min() < 0:
            raise rows.cell_error(name, int((weights < 0).argmax()), "but a --weight must not be negative")
        return weights

    def target(self, rows: Rows) -> tuple[str, ArrowArray]:
        """Which estimator the target calls for, and its values. Numbers of more than two values get the regressor."""
        name, kind = self._arguments.target, self._arguments.model
        column = combined(rows.table[name])
        if column.null_count:
            raise rows.cell_error(name, int(is_valid(column).argmin()), "but is the --target; fill or delete the row")
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        untyped, n_values = not rows.typed and holds_text(column.type), len(pc.unique(column))
        if kind is None:
            numeric = is_number(column.type) or (untyped and look_numeric(column, self.options.decimal))
            kind = "regressor" if numeric and n_values > 2 else "classifier"
        if kind == "regressor":
            remedy = "mend the row or, if the --target holds classes, give --model classifier"
            return kind, to_arrow(self.converter.finite_numbers(rows, name, remedy))
        if n_values == 1:
            raise FileError(f"{rows.file}: the --target has one class, {column[0].as_py()!r}, and needs two or more")
        warn_of_respellings(rows, name, "classes", "mend the file")
        if untyped:
            column = _typed_classes(column, n_values)
        return kind, column

    def notes(self) -> dict[str, Any]:
        """What the scoring commands need in order to read files as this one was read."""
        return {
            "target": self._arguments.target,
            "unused": self._unused,
            "na": list(self.options.na),
            "multi": self.converter.separators,
            "habits": self.converter.habits,
            "time_units": self.converter.time_units,
        }

    def _choose_columns(self, rows: Rows) -> list[str]:
        arguments = self._arguments
        for option, names in self._named_by.items():
            require_columns(rows, names, f"--{option} names")
        if len(rows) == 0:
            raise FileError(f"{rows.file} has no rows: there are no events to learn from")
        present = rows.table.column_names
        needed = [arguments.mode, *self._named_by.get("by", ())]
        chosen = [
            name
            for name in dict.fromkeys([*(arguments.columns or present), *filter(None, needed)])
            if name not in (arguments.target, arguments.weight) and self.given_roles.get(name) != "ignore"
        ]
        if not chosen:
            raise UsageError(f"no column of {rows.file} is left to learn from")
        self._unused = [name for name in present if name not in chosen]
        return chosen


def _typed_classes(texts: ArrowArray, n_classes: int) -> ArrowArray:
    """Booleans and integers as Python would have them, which also puts the classes 2 and 10 in that order."""
    if n_classes == 2 and {text.lower() for text in pc.unique(texts).to_pylist()} == {"true", "false"}:
        return pc.equal(pc.ascii_lower(texts), "true")
    numbers = restore_type(texts.cast(TEXT), "int64")
    return numbers if pa.types.is_integer(numbers.type) else texts

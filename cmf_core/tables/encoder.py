"""The one table encoder: it matches a table's columns to a model's modes, and holds each mode's labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cmf_core.arrays.documents import read_value
from cmf_core.arrays.types import Array, Document, Name, TableLike
from cmf_core.reporting.warnings import warn
from cmf_core.runtime.threads import map_in_threads, thread_count
from cmf_core.tables.cells import Cells, split_cells
from cmf_core.tables.modes import PARTS, Mode, plan_modes
from cmf_core.tables.roles import ROLES, assign_roles, split_role
from cmf_core.tables.spelling import respelled
from cmf_core.tables.table import Table, as_table, list_names, naming
from cmf_core.tables.text import simple_text
from cmf_core.tables.vocabulary import Vocabulary


class UnknownLabelsWarning(UserWarning):
    """No label of a column was seen in training, as when two columns are swapped.

    Examples
    --------
    >>> import warnings, cmf_core
    >>> model = cmf_core.CMF().fit({"user": ["ann", "bob"], "item": ["tea", "jam"]})
    >>> with warnings.catch_warnings(action="ignore", category=cmf_core.UnknownLabelsWarning):
    ...     model.query({"user": ["stranger"], "item": ["tea"]}).shape
    (1,)
    """


@dataclass
class Encoder:
    roles: dict[Name, str]  # of every training column, in order
    modes: list[Mode]
    vocabularies: list[Vocabulary]
    separators: dict[Name, str] = field(default_factory=dict)  # of the columns whose text holds several labels

    @classmethod
    def plan(cls, table: Table, roles: Any, outcome: Array | None = None) -> Encoder:
        """Fix the roles and the bins from a first table. No label is added yet."""
        assigned = {name: split_role(role) for name, role in assign_roles(table, roles, outcome).items()}
        if outcome is None and (embedded := [name for name, (role, _) in assigned.items() if role == "embedding"]):
            raise ValueError(f"only the estimators and a ranker's side tables read embeddings, such as {embedded[0]!r}")
        modes = [
            mode for name, role in assigned.items() for mode in plan_modes(table, name, *role, outcome is not None)
        ]
        return cls({name: role for name, (role, _) in assigned.items()}, modes, [Vocabulary() for _ in modes])

    @property
    def names(self) -> list[Name]:
        return [mode.name for mode in self.modes]

    @property
    def columns(self) -> list[Name]:
        """The columns that a table must have."""
        return [name for name, role in self.roles.items() if role != "ignore"]

    def position(self, name: Any, argument: str) -> int:
        """Which mode a column of labels is."""
        if isinstance(name, bool) or name not in self.columns:
            raise ValueError(f"{argument} names {name!r}, which is not among the modes {list_names(self.columns)}")
        if self.roles[name] != "label":
            raise ValueError(f"{argument} names {name!r}, a {self.roles[name]}; fit with roles={{{name!r}: 'label'}}")
        return self.modes.index(Mode(name))

    def match(
        self,
        data: TableLike,
        argument: str = "events",
        *,
        whole: bool = True,
        strict: bool = False,
        also: Sequence[Name] = (),
    ) -> Table:
        """The table under the model's column names. `whole` needs them all; `strict` allows only `also` more."""
        table = as_table(data, argument).with_index(self.columns)
        if not table.columns and not table.named:
            return Table({name: [] for name in self.columns}, 0)
        nameless_model = list(self.roles) == list(range(len(self.roles)))
        if not table.named or (nameless_model and not any(name in self.roles for name in table.names)):
            fits = [names for names in (list(self.roles), self.columns) if len(names) == len(table.columns)]
            if not fits:
                raise ValueError(
                    f"{argument} has {len(table.columns)} unnamed columns, but the model has {list_names(self.columns)}"
                )
            table = table.renamed(fits[0])
        if whole and (lacking := [name for name in self.columns if name not in table.columns]):
            raise ValueError(f"{argument} lacks the column {list_names(lacking)}; it has {list_names(table.names)}")
        if strict and (extra := [name for name in table.names if name not in self.roles and name not in also]):
            raise ValueError(
                f"{argument} has the column {list_names(extra)}, but the model has only {list_names(self.columns)}"
            )
        for mode, vocabulary in zip(self.modes, self.vocabularies, strict=True):
            if mode.column in table.lists_in_event and not vocabulary.had_lists:
                raise ValueError(
                    f"{argument} mixes single values with a list for {mode.column!r}; give every column the same "
                    "length, or use a tuple for several labels in one event"
                )
        return table

    def read(self, table: Table, n_threads: int | None) -> dict[int, Cells]:
        """The cells of each mode whose column a matched table has, by the mode's position."""

        positions: dict[Name, list[int]] = {}
        for position, mode in enumerate(self.modes):
            if mode.column in table.columns:
                positions.setdefault(mode.column, []).append(position)

        def read_column(name: Name) -> dict[int, Cells]:
            own = table
            if name in self.separators:
                with naming(name):
                    lists = split_cells(table.column(name), self.separators[name], pc.utf8_trim_whitespace)
                own = replace(table, columns={name: lists})
            cells = {i: self.modes[i].read(own) for i in positions[name]}
            if table.source.untyped and self.roles[name] == "label":
                return {i: respelled(column, self.vocabularies[i].find) for i, column in cells.items()}
            return cells

        threads = min(thread_count(n_threads, table.n_rows), max(len(positions), 1))
        return {i: cells for part in map_in_threads(read_column, positions, threads) for i, cells in part.items()}

    def find(self, position: int, cells: Cells, warning: bool = True) -> Array:
        """The id of each distinct label of a column, or -1."""
        ids = self.vocabularies[position].find(cells.texts)
        if warning and len(ids) and ids.max() < 0:
            self.warn_unknown(position)
        return ids

    def find_event(self, data: TableLike) -> list[int] | None:
        """The ids of one event of plain labels, with no table made. None for anything else."""
        if self.separators:
            return None
        if type(data) is list and len(data) == 1 and type(data[0]) in (tuple, dict):
            data, columnar = data[0], False
        else:
            columnar = True
        try:
            if type(data) is dict:
                values: Sequence[Any] = [data[mode.column] for mode in self.modes]
                if columnar and all(type(value) is list and len(value) == 1 for value in data.values()):
                    values = [value[0] for value in values]
            elif type(data) is tuple and len(data) == len(self.modes) == len(self.roles):
                values = data
            else:
                return None
            pairs = zip(self.vocabularies, values, strict=True)
            ids = [vocabulary.find_one(simple_text(value)) for vocabulary, value in pairs]
        except KeyError, TypeError, UnicodeError:
            return None
        if -1 in ids:
            for position in (i for i, found in enumerate(ids) if found < 0):
                self.warn_unknown(position)
        return ids

    def warn_unknown(self, position: int) -> None:
        mode = self.modes[position]
        if mode.part == "label":
            message = f"no label in column {mode.column!r} was seen in training; only the other columns can count"
            self.warn_unmatched(message)

    def warn_unmatched(self, message: str) -> None:
        warn(message, UnknownLabelsWarning)

    def blank(self) -> Encoder:
        """The same roles and bins, with no labels."""
        vocabularies = [Vocabulary(vocabulary.hashed_as) for vocabulary in self.vocabularies]
        return Encoder(dict(self.roles), list(self.modes), vocabularies, self.separators)

    def copy(self) -> Encoder:
        return replace(self.blank(), vocabularies=[vocabulary.copy() for vocabulary in self.vocabularies])

    def to_document(self) -> Document:
        modes = zip(self.modes, self.vocabularies, strict=True)
        return {
            "roles": dict(self.roles),
            "separators": self.separators,
            "modes": [{**mode._asdict(), "labels": vocabulary.to_document()} for mode, vocabulary in modes],
        }

    @classmethod
    def from_document(cls, document: Document) -> Encoder:
        roles, stored = read_value(document, "roles", dict), read_value(document, "modes", list)
        modes = [Mode.from_document(mode) for mode in stored]
        sound = all(type(name) in (str, int) and role in ROLES for name, role in roles.items())
        if not sound or [mode[:2] for mode in modes] != [(name, part) for name in roles for part in PARTS[roles[name]]]:
            raise ValueError("the modes do not follow from the columns' roles")
        separators = dict(document["separators"])
        if not all(roles.get(name) == "label" and type(mark) is str and mark for name, mark in separators.items()):
            raise ValueError("the separators do not fit the columns")
        return cls(roles, modes, [Vocabulary.from_document(mode["labels"]) for mode in stored], separators)


def stack_codes(columns: Sequence[Array]) -> Array:
    """Columns of codes as (n_events, n_modes), laid out by column."""
    return np.stack(columns).T

"""A saved model, and files read in the way that it needs."""

import argparse
import warnings
from collections.abc import Collection, Generator, Iterable
from contextlib import closing
from functools import partial
from typing import Any, Self

from cmf_core.arrays.types import Name
from cmf_core.cli.columns import table_of
from cmf_core.cli.messages import UsageError
from cmf_core.cli.options import check_output, given_options, input_files, read_options
from cmf_core.cli.sides import attributes_of, unread_columns, with_numbers
from cmf_core.cli.spelling import warn_of_unsplit
from cmf_core.files.names import respell
from cmf_core.files.rows import Rows
from cmf_core.files.source import read_batches
from cmf_core.models.loading import load
from cmf_core.reporting.progress import progress_bar
from cmf_core.storage.migrations import command_notes
from cmf_core.tables.encoder import UnknownLabelsWarning
from cmf_core.tables.table import Table, list_names

_RANKER_COMMANDS = ("audience", "similar", "embeddings")
_RANKER_OPTIONS = ("history", "max_per", "items", "users", "role", "refit")


def load_for(arguments: argparse.Namespace) -> Any:
    """The model, if it can do what the command asks."""
    model = load(arguments.model)
    asked = [arguments.command] if arguments.command in _RANKER_COMMANDS else given_options(arguments, _RANKER_OPTIONS)
    if asked and not hasattr(model, "mode_"):
        raise UsageError(f"{asked[0]} is for a ranker, which fit --mode builds, and this model is a {model.kind}")
    return model


class SavedModel:
    def __init__(self, model: Any, arguments: argparse.Namespace, new: Collection[str] = ()) -> None:
        """`new` has columns that the command reads though the model lacks them."""
        self.model = model.set_params(n_threads=arguments.threads, progress=False)
        notes, attributes = command_notes(model.metadata), attributes_of(model, "items") + attributes_of(model, "users")
        described = [own.mode.column for own in attributes]
        # A file's column names are text, and those of a model fitted on an array are numbers.
        self.names: dict[str, Name] = {str(name): name for name in (*model.roles_, *described, *unread_columns(model))}
        self.roles = {str(name): role for name, role in model.roles_.items() if role != "ignore"}  # the log's
        self.readable = list(dict.fromkeys([*self.roles, *map(str, described)]))
        self.unused = [name for name in (*notes.get("unused", ()), *self.names) if name not in self.readable]
        self.options = read_options(arguments)._replace(
            expected=(*self.readable, *self.unused, *arguments.ignore, *new)
        )
        self.ignored = respell(arguments.ignore, self.options.expected)
        separators = {self.column(name, "--multi", new): mark for name, mark in arguments.multi}
        self.separators = notes.get("multi", {}) | separators
        self.reading = self.options._replace(na=(*notes.get("na", ()), *self.options.na))
        self.embeddings = [str(own.mode.column) for own in attributes if own.mode.width]
        self._unchecked = {name for name, role in self.roles.items() if role == "label"}

    @classmethod
    def to_answer(cls, arguments: argparse.Namespace) -> Self:
        check_output(arguments.output, [arguments.model, *input_files(arguments)])
        return cls(load_for(arguments), arguments)

    def column(self, name: str, option: str, new: Collection[str] = ()) -> str:
        """The model's spelling of a column that an option names."""
        (spelled,) = [name] if name in self.readable else respell([name], self.readable)
        if spelled not in self.readable and spelled not in new:
            raise UsageError(f"{option} names {name!r}, but the model has the columns {list_names(self.readable)}")
        return spelled

    def batches(self, files: list[str], title: str, most_rows: int | None = None) -> Generator[Rows]:
        batches = read_batches(files, self.options, most_rows)
        with closing(batches), progress_bar(None, None, title, "rows") as advance:
            for rows in batches:
                yield rows
                advance(len(rows))
                # Swapped columns show in the first batch. A short last one may well hold only new labels.
                warnings.simplefilter("ignore", UnknownLabelsWarning)

    def table(self, rows: Rows, names: Iterable[str]) -> Table:
        """Some columns, under the model's names."""
        table = with_numbers(table_of(rows, names, self.reading, self.separators), self.embeddings)
        for name in self._unchecked.intersection(table.names):
            self._unchecked.remove(name)
            warn_of_unsplit(table.sourced(name), partial(self._labels_of, name))
        return table.renamed([self.names.get(str(name), name) for name in table.names])

    def _labels_of(self, name: str) -> Any:
        return self.model.labels_[self.model.modes_.index(self.names[name])]

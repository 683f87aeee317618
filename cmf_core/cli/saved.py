"""A saved model, and files read in the way that it needs."""

import argparse
import re
import warnings
from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cmf_core._progress import progress_bar
from cmf_core._types import Name
from cmf_core.base.migrations import command_notes
from cmf_core.cli.columns import table_of
from cmf_core.cli.messages import UsageError
from cmf_core.cli.options import read_options
from cmf_core.files.errors import warn
from cmf_core.files.names import respell
from cmf_core.files.rows import Rows
from cmf_core.files.source import read_batches
from cmf_core.loading import load_plain
from cmf_core.tables.encoder import UnknownLabelsWarning
from cmf_core.tables.numbering import is_text
from cmf_core.tables.outcomes import positive_class
from cmf_core.tables.patterns import SAMPLED_CELLS
from cmf_core.tables.source import Column
from cmf_core.tables.table import Table, list_names
from cmf_core.tables.text import canonical_texts


class SavedModel:
    def __init__(self, arguments: argparse.Namespace, ignored: Iterable[str] = ()) -> None:
        self.model = load_plain(arguments.model).set_params(n_threads=arguments.threads, progress=False)
        notes = command_notes(self.model.metadata)
        # A file's column names are text, and those of a model fitted on an array are numbers.
        self.names: dict[str, Name] = {str(name): name for name in self.model.roles_}
        self.roles = {str(name): role for name, role in self.model.roles_.items() if role != "ignore"}
        self.unused: list[str] = [*notes.get("unused", ()), *(name for name in self.names if name not in self.roles)]
        self.options = read_options(arguments)._replace(expected=(*self.roles, *self.unused, *ignored))
        self._separators = notes.get("multi", {}) | {self.column(name, "--multi"): x for name, x in arguments.multi}
        self._reading = self.options._replace(na=(*notes.get("na", ()), *self.options.na))
        self._unchecked = {name for name, role in self.roles.items() if role == "label"}

    @property
    def is_classifier(self) -> bool:
        return hasattr(self.model, "predict_proba")

    def column(self, name: str, option: str) -> str:
        """The model's spelling of a column that an option names."""
        (spelled,) = [name] if name in self.roles else respell([name], self.roles)
        if spelled not in self.roles:
            raise UsageError(f"{option} names {name!r}, but the model has the columns {list_names(list(self.roles))}")
        return spelled

    def class_position(self, text: str | None) -> int | None:
        """Where --target-class stands among the classes. Without it, two classes must plainly be yes and no."""
        if text is None:
            if not self.is_classifier or len(classes := class_texts(self.model)) > 2:
                return None
            if (position := positive_class(classes)) is None:
                raise UsageError(f"say which class to score with --target-class, one of {list_names(classes)}")
            return position
        if not self.is_classifier:
            raise UsageError(f"--target-class is for a classifier, and this model is a {self.model.kind}")
        classes = class_texts(self.model)
        text = text.lower() if self.model.classes_.dtype == bool else text
        if text not in classes:
            raise UsageError(f"--target-class must be one of {list_names(classes)}, not {text!r}")
        return classes.index(text)

    def batches(self, files: list[str], title: str, most_rows: int | None = None) -> Generator[Rows, None, None]:
        batches = read_batches(files, self.options, most_rows)
        with closing(batches), progress_bar(None, None, title, "rows") as advance:
            for rows in batches:
                yield rows
                advance(len(rows))
                # Swapped columns show in the first batch. A short last one may well hold only new labels.
                warnings.simplefilter("ignore", UnknownLabelsWarning)

    def table(self, rows: Rows, names: Iterable[str]) -> Table:
        """Some columns, under the model's names."""
        table = table_of(rows, names, self._reading, self._separators)
        for name in self._unchecked.intersection(table.names):
            self._unchecked.remove(name)
            self._warn_of_unsplit(table.sourced(name))
        return table.renamed([self.names.get(str(name), name) for name in table.names])

    def _warn_of_unsplit(self, column: Column) -> None:
        """Point out a cell that is no label, but a list of labels. A model from Python knows no separators."""
        texts = pc.unique(column.sample(SAMPLED_CELLS)).to_pylist() if is_text(column.kind) else []
        lists = {text: parts for text in texts if len(parts := re.split(" *([|,;]) *", text)) > 1}
        known = (
            set(map(str, self.model.labels_[self.model.modes_.index(self.names[str(column.name)])])) if lists else ()
        )
        for text, (first, mark, *_) in lists.items():
            if text not in known and first in known:
                remedy = f"to split cells, give --multi '{column.name}={mark}'"
                warn(f"{text!r} is no label of the model, but {first!r} is; {remedy}")
                return


def class_texts(model: Any) -> list[str]:
    return [str(text) for text in canonical_texts(pa.array(model.classes_.tolist())).to_pylist()]

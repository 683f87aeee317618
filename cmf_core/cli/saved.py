"""A saved model, and files read in the way that it needs."""

import argparse
import re
import warnings
from collections.abc import Generator, Iterable
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core._progress import progress_bar
from cmf_core._types import Array, ArrowArray, Name, TableLike
from cmf_core.cli.columns import Converter
from cmf_core.cli.messages import UsageError
from cmf_core.cli.options import read_options
from cmf_core.files.cells import without
from cmf_core.files.errors import warn
from cmf_core.files.matching import matches, sample_of
from cmf_core.files.names import respell
from cmf_core.files.rows import Rows
from cmf_core.files.source import read_batches
from cmf_core.files.times import are_dates
from cmf_core.loading import command_notes, load_plain
from cmf_core.tables.arrays import to_arrow
from cmf_core.tables.encoder import UnknownLabelsWarning
from cmf_core.tables.numbering import is_text
from cmf_core.tables.table import as_table, list_names
from cmf_core.tables.text import canonical_texts

_SEPARATOR = "[|,;]"


class SavedModel:
    def __init__(self, arguments: argparse.Namespace, ignored: Iterable[str] = ()) -> None:
        self.model = load_plain(arguments.model).set_params(n_threads=arguments.threads, progress=False)
        notes = command_notes(self.model.metadata)
        # A file's column names are text, and those of a model fitted on an array are numbers.
        self.names: dict[str, Name] = {str(name): name for name in self.model.roles_}
        self.roles = {str(name): role for name, role in self.model.roles_.items() if role != "ignore"}
        self.unused: list[str] = [*notes.get("unused", ()), *(name for name in self.names if name not in self.roles)]
        self.options = read_options(arguments)._replace(expected=(*self.roles, *self.unused, *ignored))
        separators = notes.get("multi", {}) | {self.column(name, "--multi"): mark for name, mark in arguments.multi}
        self._na = (*notes.get("na", ()), *self.options.na)
        # Small numbers can stand for a spreadsheet's days only if the model was fitted on dates.
        counted = {str(name): "seconds" for name, edges in self.model.bins_.items() if not are_dates(edges)}
        habits, time_units = notes.get("habits", {}), counted | notes.get("time_units", {})
        self._converter = Converter(self.options._replace(na=self._na), separators, habits, time_units)
        self._split_checked: set[str] = set()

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
        """Where --target-class stands among the classes."""
        if text is None:
            return None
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

    def table(self, rows: Rows, names: Iterable[str]) -> TableLike:
        """Some columns as the model was fitted on them."""
        columns = {}
        for name in names:
            column = without(rows.table[name], self._na)
            column = self._converter.column(rows.with_table(pa.table({name: column})), name, self.roles[name])
            if self.roles[name] == "label" and is_text(column.type) and not rows.typed:
                self._warn_of_unsplit(column, name)
                column = _as_trained(column, self._labels[name])
            columns[name] = column
        return as_table(pa.table(columns)).renamed([self.names.get(name, name) for name in columns])

    @cached_property
    def _labels(self) -> dict[str, Array]:
        return dict(zip(map(str, self.model.modes_), self.model.labels_, strict=True))

    def _warn_of_unsplit(self, column: ArrowArray, name: str) -> None:
        """Point out a cell that is no label, but a list of labels. A model from Python knows no separators."""
        if name in self._split_checked:
            return
        self._split_checked.add(name)
        sample = sample_of(column)
        cells = sample.filter(to_arrow(matches(sample, f".*{_SEPARATOR}.*"))).to_pylist()
        known = set(map(str, self._labels[name])) if cells else set()
        for cell in cells:
            first, mark, *_ = re.split(f" *({_SEPARATOR}) *", cell)
            if cell not in known and first in known:
                warn(
                    f"{cell!r} is no label of the model, but {first!r} is; to split cells, give --multi '{name}={mark}'"
                )
                return


def class_texts(model: Any) -> list[str]:
    return [str(text) for text in canonical_texts(pa.array(model.classes_.tolist())).to_pylist()]


def _as_trained(texts: ArrowArray, labels: Array) -> ArrowArray:
    """Where a model was fitted on numbers or booleans, the 4.0 and True of a text file are its 4 and true."""
    example = next((label for label in labels if label is not None), None)
    if isinstance(example, bool | np.bool_):
        return pc.ascii_lower(texts)
    if isinstance(example, int | float | np.number) and not pc.all(pc.ascii_is_decimal(texts)).as_py():
        return pc.replace_substring_regex(texts, r"^(-?\d+)(?:(\.\d*[1-9])|\.)0*$", r"\1\2")
    return texts

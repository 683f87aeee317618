"""`cmf-core predict`: a score for each row."""

import argparse
from contextlib import closing

import numpy as np
import pyarrow as pa

from cmf_core._types import ArrowArray
from cmf_core.cli.columns import require_columns
from cmf_core.cli.options import check_output
from cmf_core.cli.saved import SavedModel, class_texts
from cmf_core.files.errors import warn
from cmf_core.files.rows import Rows
from cmf_core.files.writing import write_tables
from cmf_core.tables.arrays import to_arrow
from cmf_core.tables.text import TEXT


def run(arguments: argparse.Namespace) -> None:
    check_output(arguments.output, [arguments.model, *arguments.files])
    saved = SavedModel(arguments)
    position = saved.class_position(arguments.target_class)
    with closing(saved.batches(arguments.files, "scoring")) as batches:
        write_tables((_scored(saved, rows, position) for rows in batches), arguments.output, arguments.raw)


def _scored(saved: SavedModel, rows: Rows, position: int | None) -> pa.Table:
    require_columns(rows, saved.roles, "the model needs")
    table = rows.table
    for name, column in _scores(saved, rows, position).items():
        free = name
        while free in table.column_names:
            free = f"new_{free}"
        if free != name:
            warn(f"the input has a column {name!r} of its own, so the model's is {free!r}")
        table = table.append_column(free, column)
    return table


def _scores(saved: SavedModel, rows: Rows, position: int | None) -> dict[str, ArrowArray]:
    model, events = saved.model, saved.table(rows, saved.roles)
    if not saved.is_classifier:
        score = model.query if hasattr(model, "query") else model.predict
        return {"score": to_arrow(score(events) if len(rows) else np.empty(0))}
    n_classes = len(model.classes_)
    probabilities = model.predict_proba(events) if len(rows) else np.empty((0, n_classes))
    if position is not None or n_classes <= 2:
        return {"score": to_arrow(probabilities[:, -1 if position is None else position])}
    likeliest = pa.array(class_texts(model), TEXT).take(to_arrow(probabilities.argmax(axis=1)))
    return {"prediction": likeliest, "score": to_arrow(probabilities.max(axis=1))}

"""Score events with a saved model. The result is the input's rows with a score column."""

import argparse
from contextlib import closing
from typing import TYPE_CHECKING, Any

from cmf_core.cli import options
from cmf_core.files.errors import warn

if TYPE_CHECKING:
    from cmf_core.cli.saved import SavedModel
    from cmf_core.files.rows import Rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that fit wrote")
    options.add_events_argument(parser)
    parser.add_argument(
        "--target-class",
        metavar="CLASS",
        help="score a classifier's probability of this class (default: the last of two, or the likeliest of more)",
    )
    options.add_output_arguments(parser)
    options.add_threads_argument(parser)
    options.add_reading_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from cmf_core.cli.saved import SavedModel
    from cmf_core.files.writing import write_tables

    options.check_output(arguments.output, [arguments.model])
    saved = SavedModel(arguments)
    position = saved.class_position(arguments.target_class)
    with closing(saved.batches(arguments.files, "scoring")) as batches:
        write_tables((_scored(saved, rows, position) for rows in batches), arguments.output, arguments.raw)


def _scored(saved: "SavedModel", rows: "Rows", position: int | None) -> Any:
    from cmf_core.cli.columns import require_columns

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


def _scores(saved: "SavedModel", rows: "Rows", position: int | None) -> dict[str, Any]:
    import numpy as np

    from cmf_core.cli.saved import class_texts
    from cmf_core.files.cells import text_column
    from cmf_core.tables.arrays import to_arrow

    model, events = saved.model, saved.table(rows, saved.roles)
    if not saved.is_classifier:
        score = model.query if hasattr(model, "query") else model.predict
        return {"score": to_arrow(score(events) if len(rows) else np.empty(0))}
    n_classes = len(model.classes_)
    probabilities = model.predict_proba(events) if len(rows) else np.empty((0, n_classes))
    if position is not None or n_classes <= 2:
        return {"score": to_arrow(probabilities[:, -1 if position is None else position])}
    likeliest = text_column(class_texts(model)).take(to_arrow(probabilities.argmax(axis=1)))
    return {"prediction": likeliest, "score": to_arrow(probabilities.max(axis=1))}

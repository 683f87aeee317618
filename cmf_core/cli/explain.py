"""`cmf-core explain`: the parts of each row's score."""

import argparse

from cmf_core.arrays.types import ArrowArray
from cmf_core.cli.asking import events_table, history_argument
from cmf_core.cli.classes import class_argument
from cmf_core.cli.messages import UsageError
from cmf_core.cli.results import write_columns
from cmf_core.cli.saved import SavedModel
from cmf_core.files.rows import Rows


def run(arguments: argparse.Namespace) -> None:
    saved = SavedModel.to_answer(arguments)
    if not hasattr(saved.model, "explain"):
        raise UsageError(f"explain is for a model from fit --mode or --target, and this one is a {saved.model.kind}")
    settings = history_argument(saved, arguments) | class_argument(saved.model, arguments.target_class)

    def parts(rows: Rows) -> dict[str, ArrowArray]:
        found = saved.model.explain(events_table(saved, rows), **settings)
        # A part may be named after the column that it comes from.
        return {f"{name}_part" if name in saved.readable else name: found[name] for name in found.column_names}

    write_columns(saved, arguments, "explaining", parts)

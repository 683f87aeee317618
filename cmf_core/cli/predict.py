"""`cmf-core predict`: a score for each row."""

import argparse

import numpy as np
import pyarrow as pa

from cmf_core.arrays.types import ArrowArray
from cmf_core.cli.asking import events_table, history_argument
from cmf_core.cli.classes import class_position, class_texts, is_classifier
from cmf_core.cli.results import write_columns
from cmf_core.cli.saved import SavedModel
from cmf_core.files.rows import Rows
from cmf_core.tables.arrays import to_arrow
from cmf_core.tables.text import TEXT


def run(arguments: argparse.Namespace) -> None:
    saved = SavedModel.to_answer(arguments)
    model, history = saved.model, history_argument(saved, arguments)
    position = class_position(model, arguments.target_class)

    def scores(rows: Rows) -> dict[str, ArrowArray]:
        events = events_table(saved, rows)
        if not is_classifier(model):
            score = model.query if hasattr(model, "query") else model.predict
            return {"score": to_arrow(score(events, **history) if len(rows) else np.empty(0))}
        n_classes = len(model.classes_)
        probabilities = model.predict_proba(events) if len(rows) else np.empty((0, n_classes))
        if position is not None:
            return {"score": to_arrow(probabilities[:, position])}
        likeliest = pa.array(class_texts(model), TEXT).take(to_arrow(probabilities.argmax(axis=1)))
        return {"prediction": likeliest, "score": to_arrow(probabilities.max(axis=1))}

    write_columns(saved, arguments, "scoring", scores)

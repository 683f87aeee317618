"""A classifier's classes, as options and files spell them."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core.arrays.types import Array
from cmf_core.cli.messages import UsageError
from cmf_core.tables.arrays import is_valid, to_numpy
from cmf_core.tables.outcomes import positive_class, read_outcome
from cmf_core.tables.source import Column
from cmf_core.tables.table import Table, list_names
from cmf_core.tables.text import TEXT, canonical_texts


def is_classifier(model: Any) -> bool:
    return hasattr(model, "predict_proba")


def class_texts(model: Any) -> list[str]:
    return [str(text) for text in canonical_texts(pa.array(model.classes_.tolist())).to_pylist()]


def class_position(model: Any, text: str | None) -> int | None:
    """Where --target-class stands among the classes. Without it, two classes must plainly be yes and no."""
    if text is None:
        if not is_classifier(model) or len(classes := class_texts(model)) > 2:
            return None
        if (position := positive_class(classes)) is None:
            raise UsageError(f"say which class to score with --target-class, one of {list_names(classes)}")
        return position
    if not is_classifier(model):
        raise UsageError(f"--target-class is for a classifier, and this model is a {model.kind}")
    classes = class_texts(model)
    text = text.lower() if model.classes_.dtype == bool else text
    if text not in classes:
        raise UsageError(f"--target-class must be one of {list_names(classes)}, not {text!r}")
    return classes.index(text)


def class_argument(model: Any, text: str | None) -> dict[str, Any]:
    """The keyword for a call that is about one class, if the model has classes."""
    if (position := class_position(model, text)) is not None:
        return {"target_class": model.classes_[position]}
    if is_classifier(model):
        raise UsageError(f"say which class to rank by or explain, as in --target-class {model.classes_[-1]}")
    return {}


def read_classes(model: Any, column: Column) -> Array:
    """A column of the classes that the model has."""
    classes, texts = class_texts(model), canonical_texts(column.plain())
    places = pc.index_in(pc.ascii_lower(texts) if model.classes_.dtype == bool else texts, pa.array(classes, TEXT))
    if places.null_count:
        raise column.error(int(is_valid(places).argmin()), f"but the model's classes are {list_names(classes)}")
    return np.asarray(model.classes_[to_numpy(places, np.int32)])


def read_targets(model: Any, table: Table, name: str) -> Array:
    """More outcomes for a fitted classifier or regressor."""
    return (
        read_classes(model, table.sourced(name)) if is_classifier(model) else read_outcome(table, name, "regressor")[1]
    )

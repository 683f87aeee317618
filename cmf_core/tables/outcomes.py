"""What an outcome means: classes or a quantity, and which of two classes is the one that is hoped for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core.arrays.types import Array, Name
from cmf_core.tables.arrays import is_valid, to_objects_or_numbers
from cmf_core.tables.numbering import is_text
from cmf_core.tables.numbers import holds_numerals, read_numbers
from cmf_core.tables.table import Table
from cmf_core.tables.text import is_number, restore_type, simple_text

_NO_AND_YES = (("0", "1"), ("-1", "1"), ("false", "true"), ("f", "t"), ("no", "yes"), ("n", "y"))


def positive_class(classes: Sequence[Any]) -> int | None:
    """Where "yes" stands among two classes that plainly say yes and no. None for any others."""
    texts = [str(simple_text(label)).strip().lower().removesuffix(".0") for label in classes]
    return next((texts.index(pair[1]) for pair in _NO_AND_YES if sorted(texts) == sorted(pair)), None)


def read_outcome(table: Table, name: Name, kind: str | None) -> tuple[str, Array]:
    """The estimator that a target column calls for, unless `kind` names it, and the column as that one takes it."""
    column = table.sourced(name)
    values, source = column.plain(), column.source
    if values.null_count:
        raise column.error(int(is_valid(values).argmin()), "but is the target; fill or delete the row")
    untyped, distinct = source.untyped and is_text(values.type), pc.unique(values)
    if kind is None:
        numeric = is_number(values.type) or (untyped and holds_numerals(column))
        kind = "regressor" if numeric and len(distinct) > 2 else "classifier"
    if kind == "regressor" or pa.types.is_floating(values.type):
        remedy = f"mend the row or, if the target holds classes, give {source.argument('model', 'classifier')}"
        numbers = read_numbers(column, remedy=remedy).values
        if not np.isfinite(numbers).all():
            raise column.error(int(np.isfinite(numbers).argmin()), "but is the target; fill or delete the row")
        if kind == "regressor":
            return kind, numbers
    if len(distinct) == 1:
        raise column.error(None, f"is the target, but has one class, {distinct[0].as_py()!r}, and needs two or more")
    if untyped and sorted(text.lower() for text in distinct[:3].to_pylist()) == ["false", "true"]:
        values = pc.equal(pc.ascii_lower(values), "true")
    elif untyped and pa.types.is_integer((numbers := restore_type(values, "int64")).type):
        values = numbers  # which also puts the classes 2 and 10 in that order
    return kind, to_objects_or_numbers(values)

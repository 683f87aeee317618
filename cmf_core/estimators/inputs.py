"""Checks of the estimators' arguments, in the wording that scikit-learn's users and its own checks expect."""

import numpy as np
from numpy.typing import ArrayLike

from cmf_core.arrays.checks import as_numbers, check_finite, check_integer, without_gaps
from cmf_core.arrays.types import Array, TableLike
from cmf_core.estimators.coordinates import AUTO_RANK, MOST_WIDTH
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.table import Table, as_table

Y_NAME = "y (which must not hold NaN or infinity)"


def check_rank(rank: object) -> int:
    if isinstance(rank, str) and rank == "auto":
        return AUTO_RANK
    return check_integer(rank, "rank ('auto' or a number)", 0, MOST_WIDTH)


def _as_rows(X: TableLike) -> Table:
    table = as_table(X, "X")
    if table.flat and not table.named:
        raise ValueError("X must be a table with a row for each event. Reshape your data, as with X.reshape(-1, 1)")
    return table


def training_table(X: TableLike) -> Table:
    table = _as_rows(X)
    if table.n_rows and not table.columns:
        raise ValueError(f"X has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of 1 is required.")
    return table


def matched_table(X: TableLike, encoder: Encoder, model_name: str, strict: bool = False) -> Table:
    table = _as_rows(X)
    if not table.named and table.columns and len(table.columns) not in (len(encoder.roles), len(encoder.columns)):
        raise ValueError(
            f"X has {len(table.columns)} features, but {model_name} is expecting {len(encoder.roles)} features as input"
        )
    return encoder.match(table, "X", strict=strict)


def as_column(y: ArrayLike | None, n_rows: int, model_name: str) -> Array:
    if y is None:
        raise ValueError(f"{model_name} requires y to be passed, but the target y is None")
    if isinstance(y, str):
        raise ValueError(f"y must hold the outcomes, as in table[{y!r}], and X the other columns")
    array = np.asarray(without_gaps(y, Y_NAME))
    if array.ndim != 1 or array.dtype.kind == "c":
        from sklearn.utils.validation import column_or_1d

        array = np.asarray(column_or_1d(array, warn=True))
    if array.dtype.kind == "U" and isinstance(y, list | tuple):
        array = np.array(y, object).ravel()  # NumPy has made text of any numbers or NaN among it
    if len(array) != n_rows:
        raise ValueError(f"y has {len(array)} values, but X has {n_rows} rows")
    return array


def check_classes(y: Array) -> Array:
    if y.dtype == object:
        kinds = set(map(type, y.tolist()))
        if all(issubclass(kind, str) for kind in kinds):
            return y
        if all(issubclass(kind, int | np.bool_ | np.integer) for kind in kinds):
            y = np.array(y.tolist())
        if y.dtype == object:
            raise ValueError("Unknown label type: y must be all text or all whole numbers, with none missing")
    elif y.dtype.kind == "f":
        from sklearn.utils.multiclass import check_classification_targets

        check_finite(y, Y_NAME)
        check_classification_targets(y)
    elif y.dtype.kind not in "biuU":
        raise ValueError(f"Unknown label type: y must hold text or whole numbers, not {y.dtype}")
    return y


def check_quantities(y: Array) -> Array:
    y = as_numbers(y, "y").astype(float, copy=False)
    check_finite(y, Y_NAME)
    if np.abs(y).max() > 1e100:
        raise ValueError("y must stay within 1e100 of zero")
    return y

"""Which events train and which test."""

import numpy as np

from cmf_core._checks import check_choice
from cmf_core._types import Array, Name
from cmf_core.tables.cells import read_cells
from cmf_core.tables.roles import numbers_or_seconds
from cmf_core.tables.table import Table, list_names, naming

SPLITS = ("random", "time", "labels")
TRAINING_SHARE = 0.8


def training_rows(table: Table, split: str, by: Name | None, roles: dict[Name, str], seed: int) -> Array:
    """True for each event that trains. `by` names the times, or the column whose labels are held out."""
    check_choice(split, "split", SPLITS)
    if by is not None and split == "random":
        raise ValueError("by has no use in a random split; give split='time' or split='labels' too")
    if by is None and split != "random":
        times = [name for name, role in roles.items() if role == "time"]
        if split != "time" or len(times) != 1:
            raise ValueError(f"split={split!r} needs by, one of the columns {list_names(table.names)}")
        by = times[0]
    if by is not None and by not in table.columns:
        raise ValueError(f"by names {by!r}, which is not among the columns {list_names(table.names)}")

    if by is not None and split == "time":
        column = table.column(by)
        with naming(by):
            training = _earlier(numbers_or_seconds(column))
    else:
        groups = np.arange(table.n_rows) if by is None else read_cells(table.column(by)).codes
        n_groups = int(groups.max()) + 1
        training = np.random.default_rng(seed).permutation(n_groups)[groups] < int(TRAINING_SHARE * n_groups)
    if training.all() or not training.any():
        raise ValueError(f"there are too few {'events' if by is None else f'distinct values of {by!r}'} to split")
    return training


def _earlier(times: Array) -> Array:
    """Events of one moment stay on one side."""
    if np.isnan(times).any():
        raise ValueError(f"row {np.isnan(times).argmax()} has no time, so the log cannot be split by it")
    cut = np.quantile(times, TRAINING_SHARE, method="higher")
    return np.asarray(times < cut if cut > times.min() else times <= cut)

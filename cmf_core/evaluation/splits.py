"""Which events train and which test."""

import numpy as np

from cmf_core._checks import check_choice
from cmf_core._types import Array, Name
from cmf_core.tables.cells import read_cells
from cmf_core.tables.numbering import is_text
from cmf_core.tables.numbers import holds_numerals
from cmf_core.tables.roles import split_role
from cmf_core.tables.table import Table, list_names
from cmf_core.tables.text import is_number

SPLITS = ("random", "time", "labels")
TRAINING_SHARE = 0.8


def training_rows(table: Table, split: str, by: Name | None, roles: dict[Name, str], seed: int) -> Array:
    """True for each event that trains. `by` names the times, or the column whose labels are held out."""
    check_choice(split, "split", SPLITS)
    if by is not None and split == "random":
        raise ValueError("by has no use in a random split; give split='time' or split='labels' too")
    if by is None and split != "random":
        clocks = [name for name, role in roles.items() if split_role(role)[0] == "time"]
        if split != "time" or len(clocks) != 1:
            asked, needed = table.source.argument("split", split), table.source.option("by")
            raise ValueError(f"{asked} needs {needed}, one of the columns {list_names(table.names)}")
        by = clocks[0]
    if by is not None and by not in table.columns:
        raise ValueError(f"by names {by!r}, which is not among the columns {list_names(table.names)}")

    if by is not None and split == "time":
        role, notation = split_role(roles.get(by, "label"))
        column = table.sourced(by)
        numeric = role != "time" and (is_number(column.kind) or (is_text(column.kind) and holds_numerals(column)))
        times = table.numbers(by).values if numeric else table.times(by, None, notation).instants
        if np.isnan(times).any():
            raise column.error(int(np.isnan(times).argmax()), "and with no time the log cannot be split by it")
        training = _earlier(times)
    else:
        groups = np.arange(table.n_rows) if by is None else read_cells(table.column(by)).codes
        n_groups = int(groups.max()) + 1
        training = np.random.default_rng(seed).permutation(n_groups)[groups] < int(TRAINING_SHARE * n_groups)
    if training.all() or not training.any():
        raise ValueError(f"there are too few {'events' if by is None else f'distinct values of {by!r}'} to split")
    return training


def _earlier(times: Array) -> Array:
    """Events of one moment stay on one side."""
    cut = np.quantile(times, TRAINING_SHARE, method="higher")
    return np.asarray(times < cut if cut > times.min() else times <= cut)

"""A log split in two, and the form in which models compete on it."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from cmf_core.arrays.types import Array, ArrowArray, Name
from cmf_core.evaluation.metrics import Figure
from cmf_core.tables.cells import Cells, read_cells
from cmf_core.tables.numbering import Numbering, renumber
from cmf_core.tables.table import Table, naming
from cmf_core.tables.text import TEXT


class Trial(NamedTuple):
    train: Table
    test: Table
    roles: dict[Name, str]  # those that were given, and those of the columns that are not labels
    split: str  # "time", "last", "random" or "labels"; or "test", for the caller's own
    by: Name | None  # the column whose labels are held out
    clock: Name | None
    held_out: str  # in words
    train_weights: Array | None = None
    test_weights: Array | None = None
    units: Array | None = None  # by test event: those with one number were held out together
    copied: float = 0  # in a random split, the share of rows that are copies of earlier ones
    cut: ArrowArray | None = None  # the earliest cell of the clock that is held out


class Entry(NamedTuple):
    """One row of the report."""

    name: str
    figures: dict[str, Figure]
    fit_seconds: float
    predict_seconds: float
    setting: str = ""


class Comparison(NamedTuple):
    entries: list[Entry]  # the model, and then the baselines
    units: Array  # what the intervals resample, for each influence
    held_out: str


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = perf_counter()
    return work(*arguments), perf_counter() - started


def cells_of(table: Table, name: Name) -> Cells:
    column = table.column(name)
    with naming(name):
        return read_cells(column)


def joint_codes(first: Cells, second: Cells) -> tuple[Array, Array]:
    """The rows of two columns, numbered alike. The first keeps its numbers."""
    labels = Numbering(TEXT)
    numbers = [labels.number([cells.texts]) for cells in (first, second)]
    if first.members is not None or second.members is not None:
        # A set of labels is known by the sum of their random keys.
        keys = np.random.default_rng(0).integers(2**63, size=len(labels))
        sums = [
            cells.membership().astype(np.int64) @ keys[own] for cells, own in zip((first, second), numbers, strict=True)
        ]
        numbers = np.split(renumber(np.concatenate(sums))[0], [first.n_cells])
    return numbers[0][first.codes], numbers[1][second.codes]

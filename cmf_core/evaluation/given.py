"""The columns that a list may be asked with, besides the user."""

from collections.abc import Sequence

import numpy as np

from cmf_core.arrays.types import Array, Name
from cmf_core.evaluation.columns import moments, role_of
from cmf_core.evaluation.trial import Trial, cells_of
from cmf_core.flattenings.pairs import distinct_rows
from cmf_core.tables.dependence import impurity

# Both are shares of the way from chance to certainty.
NAMING = 1 / 3  # a price that a few items share is near 0.6, and a place or a device under 0.05
DESCRIBING = 0.7  # a price that varies is above it, and a user's age far below


def check_given(trial: Trial, given: Sequence[Name], mode: Name, user: Name | None, attributes: Sequence[Name]) -> None:
    """Refuse a column that could only be known once the item is."""
    table = trial.train
    for name in given:
        if name in (user, trial.clock):
            continue
        rows, items = cells_of(table, mode).exploded()
        leaks = name == mode or name in attributes or _names(cells_of(table, name).codes[rows], items.codes)
        if not leaks and role_of(trial.roles, name)[0] == "number":
            leaks = _describes(moments(table, name, trial.roles)[rows], items.codes)
        if leaks:
            raise ValueError(
                f"{table.source.option('given')} names {name!r}, which gives the {mode!r} away: it describes what was "
                "chosen, so it is not known when a list is asked for; leave it out"
            )


def _names(values: Array, items: Array) -> bool:
    """Whether another event with the same value is likely to have the same item."""
    pairs = distinct_rows([values, items])[0]
    others = np.bincount(values)[values] - 1
    agreement = np.mean((np.bincount(pairs)[pairs] - 1) / np.maximum(others, 1))
    room = impurity(np.bincount(items))
    return bool(room and agreement - (1 - room) > NAMING * room)


def _describes(values: Array, items: Array) -> bool:
    """Whether the item explains most of the variance of a number's ranks."""
    known = ~np.isnan(values)
    ranks, items = np.searchsorted(np.sort(values[known]), values[known]), items[known]
    counts = np.bincount(items)
    freedom = len(items) - np.count_nonzero(counts)
    within = ((ranks - (np.bincount(items, ranks) / np.maximum(counts, 1))[items]) ** 2).sum()
    return bool(freedom > 1 and within / freedom < (1 - DESCRIBING) * ranks.var())

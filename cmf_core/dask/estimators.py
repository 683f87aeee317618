"""Fitting an estimator on a random part of a frame, and taking in the rest batch by batch."""

from functools import partial
from typing import Any

import numpy as np

from cmf_core.arrays.types import Array, Name
from cmf_core.dask.packing import PackedEvents
from cmf_core.dask.partitions import Partitions
from cmf_core.dask.tasks import Partition
from cmf_core.estimators.classifier import CMFClassifier
from cmf_core.estimators.regressor import CMFRegressor
from cmf_core.estimators.updating import FIRST_EVENTS
from cmf_core.tables.arrays import to_objects_or_numbers
from cmf_core.tables.roles import given_roles


def fit_in_batches(model: CMFClassifier | CMFRegressor, partitions: Partitions, target: Name, n_rows: int) -> None:
    share, has_classes = FIRST_EVENTS / max(n_rows, 1), isinstance(model, CMFClassifier)
    drawn = partial(_drawn, target if has_classes else None, [*given_roles(model.roles)], share, model.random_state)
    model.fit(**_arguments(partitions.reduce_all(partial(drawn, True), PackedEvents.joined), target))
    n_parts = len(partitions.parts)
    step = max(int(n_parts * share), 1)
    for first in range(0, n_parts if share < 1 else 0, step):
        numbers = range(first, min(first + step, n_parts))
        if batch := partitions.reduce(partial(drawn, False), PackedEvents.joined, numbers):
            model.partial_fit(**_arguments(batch, target))


def _drawn(
    classes: Name | None,
    levels: list[Name],
    share: float,
    seed: int,
    first: bool,
    events: Partition,
    weights: Array | None,
    number: int,
    n_threads: int,
) -> PackedEvents | None:
    """A partition's rows for the first fit, among which is one of each class, or else its others."""
    in_first = np.random.default_rng([seed, number]).random(len(events)) < share
    in_first[0] = True
    if classes is not None:
        in_first |= ~events[classes].duplicated().to_numpy()
    kept = in_first == first
    return PackedEvents.of(events[kept], None if weights is None else weights[kept], levels) if kept.any() else None


def _arguments(events: PackedEvents, target: Name) -> dict[str, Any]:
    table = events.table
    y = to_objects_or_numbers(table.sourced(target).plain())
    return {
        "X": table.select([name for name in table.names if name != target]),
        "y": y,
        "sample_weight": events.weights,
    }

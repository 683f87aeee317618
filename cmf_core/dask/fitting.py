"""Fitting partitions apart, and joining what they have learned."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import dask

from cmf_core._checks import check_random_state
from cmf_core._types import Array, Name
from cmf_core.base.model import check_sample_weight
from cmf_core.cmf.model import CMF
from cmf_core.dask.conversion import check_unconverted, converts_objects
from cmf_core.dask.packing import PackedEvents
from cmf_core.dask.tasks import DaskFrame, Delayed, Partition, check_frame, freeze, join_in_tree, task_threads
from cmf_core.ranker.model import CMFRanker
from cmf_core.tables.table import as_table, list_names

M = TypeVar("M", bound=CMF | CMFRanker)
T = TypeVar("T")

# From a partition's events, their weights, the partition's number and the kernel threads that it may use.
Reducer = Callable[[Partition, Array | None, int, int], T]


def fit(model: M, frame: DaskFrame, *, sample_weight: Name | None = None) -> M:
    """A new model with the parameters of `model`, fitted on the frame's events alone.

    `model` is a `CMF`, or a `CMFRanker`, which gathers the events as codes and learns from them in this
    process. `sample_weight` names a column of weights, which is then not a mode.
    """
    if not isinstance(model, CMF | CMFRanker):
        given = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise TypeError(
            f"only a CMF() or a CMFRanker() can be fitted on Dask, not {given}; fit any other model on a sample, as "
            "from frame.sample(frac=0.01).compute(), and score the whole frame with cmf_core.dask.predict"
        )
    check_frame(frame)
    if sample_weight is not None and not isinstance(sample_weight, str | int):
        raise TypeError(f"sample_weight must be the name of a column, not {type(sample_weight).__name__}")
    if sample_weight is not None and sample_weight not in frame.columns:
        raise ValueError(
            f"sample_weight names {sample_weight!r}, which is not among the columns {list_names(frame.columns)}"
        )
    check_random_state(model.random_state)
    unfitted: Any = type(model)(**model.get_params())
    reduce = partial(_reduce_log, frame.to_delayed(), sample_weight, model.n_threads)
    if isinstance(model, CMF):
        return model._like(reduce(partial(_fit_cmf, unfitted), CMF.merge)._fitted)
    events = reduce(_pack, PackedEvents.joined)
    if events.n_events > len(events.columns) and model.repeats == "auto":
        unfitted.repeats = True  # so that the sums of its rows are read as counts
    fitted = unfitted.fit(events.table, sample_weight=events.weights)._fitted
    fitted.n_events += events.n_events - len(events.columns)
    return model._like(fitted)


def _reduce_log(
    partitions: list[Delayed],
    weight: Name | None,
    n_threads: int | None,
    reducer: Reducer[T],
    join: Callable[[T, T], T],
) -> T:
    task = dask.delayed(_reduce_partition)
    if converts_objects():
        reducer = partial(_checked, reducer)
    parts = [task(reducer, events, weight, i, len(partitions), n_threads) for i, events in enumerate(partitions)]
    if (whole := join_in_tree(join, parts)) is None:
        reason = "frame has no rows" if weight is None else f"frame has no rows whose {weight!r} is above zero"
        raise ValueError(f"{reason}: there are no events to learn from")
    return whole


def _checked(reducer: Reducer[T], events: Partition, weights: Array | None, number: int, n_threads: int) -> T:
    check_unconverted(events)
    return reducer(events, weights, number, n_threads)


def _reduce_partition(
    reducer: Reducer[T], events: Partition, weight: Name | None, number: int, n_partitions: int, n_threads: int | None
) -> bytes | None:
    """None for a partition with nothing to learn from."""
    try:
        weights = None
        if weight is not None and len(events):
            weights = check_sample_weight(events[weight], as_table(events))
            events = events.drop(columns=weight)
            if weights is not None and not weights.all():
                events, weights = events[weights > 0], weights[weights > 0]
        return freeze(reducer(events, weights, number, task_threads(n_threads, n_partitions))) if len(events) else None
    except (TypeError, ValueError) as error:
        error.add_note(f"in partition {number} of the frame")
        raise


def _fit_cmf(model: CMF, events: Partition, weights: Array | None, number: int, n_threads: int) -> CMF:
    # CMF has no bins and refuses numbers and times, so partitions cannot disagree about roles.
    own = type(model)(**{**model.get_params(), "n_threads": n_threads, "progress": False})
    return own.fit(events, sample_weight=weights)


def _pack(events: Partition, weights: Array | None, number: int, n_threads: int) -> PackedEvents:
    return PackedEvents.of(events, weights)

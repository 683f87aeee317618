"""Lazy scores and top-k lists from any fitted model."""

from collections.abc import Mapping, Sequence
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from cmf_core.arrays.types import Array, Name, TableLike
from cmf_core.dask.matching import matching_rows, with_levels
from cmf_core.dask.snapshot import ModelSnapshot
from cmf_core.dask.tasks import DaskFrame, Delayed, Partition, check_frame, from_partitions, shared
from cmf_core.estimators.classifier import CMFClassifier, class_number
from cmf_core.estimators.regressor import CMFRegressor
from cmf_core.models.base import Model, state_of
from cmf_core.ranker.model import CMFRanker
from cmf_core.serving.exclusions import key_columns
from cmf_core.tables.table import as_table, list_names


def predict(
    model: Model[Any],
    frame: DaskFrame,
    *,
    history: TableLike | None = None,
    target_class: Any = None,
    check_labels: bool = False,
) -> Any:
    """Score each event, lazily.

    Parameters
    ----------
    model : CMF, CMFClassifier, CMFRegressor or CMFRanker
        A fitted model.
    frame : dask.dataframe.DataFrame
        The events.
    history : table or dask.dataframe.DataFrame, optional
        For a ranker: events that count as their users' latest.
    target_class : optional
        The class whose probability a classifier gives. Classes of yes and no need none.
    check_labels : bool, default=False
        Read the frame now, to warn of a column in which no label is known.

    Returns
    -------
    dask.dataframe.Series
        "score", with the frame's index and partitions: what `query`, `predict` or `predict_proba` gives.

    Examples
    --------
    >>> from cmf_core import CMFRanker
    >>> log = {"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}
    >>> predict(CMFRanker().fit(log), dd.from_dict(log, npartitions=2)).compute().shape
    (3,)
    """
    _check_arguments(model, frame, target_class)
    options = _ranker_options(model, history=getattr(history, "_meta", history))
    if all(name in frame.columns for name in state_of(model).encoder.columns):
        # So that a Parquet reader skips the rest.
        frame = frame[[name for name in _read_columns(model) if name in frame.columns]]
    # An empty frame meets the same errors as the partitions would, before any work is done.
    meta = _scores(model, frame._meta, target_class, options)
    snapshot = shared(ModelSnapshot.of(model, frame.npartitions))
    if check_labels:
        _warn_of_unknown_columns(model, snapshot, frame.to_delayed())
    if not isinstance(history, dd.DataFrame):
        return frame.map_partitions(
            _score_partition, snapshot, target_class, shared(options), meta=meta, enforce_metadata=False
        )
    events = frame.to_delayed()
    by_partition = zip(events, _options_by_partition(model, options, history, events, frame._meta), strict=True)
    parts = [dask.delayed(_score_partition)(part, snapshot, target_class, own) for part, own in by_partition]
    return from_partitions(parts, meta, frame.divisions if frame.known_divisions else None)


def recommend(
    model: Model[Any],
    frame: DaskFrame,
    mode: Name | None = None,
    k: int = 10,
    *,
    candidates: TableLike | None = None,
    exclude: TableLike | None = None,
    exclude_on: Name | Sequence[Name] | None = None,
    history: TableLike | None = None,
    max_per: Mapping[Name, int] | None = None,
    target_class: Any = None,
    keep: Name | Sequence[Name] = (),
    check_labels: bool = False,
) -> DaskFrame:
    """List the best labels for each context, lazily.

    Parameters
    ----------
    model : CMF, CMFClassifier, CMFRegressor or CMFRanker
        A fitted model.
    frame : dask.dataframe.DataFrame or dask.dataframe.Series
        The contexts.
    mode : str or int, optional
        The column to rank. A ranker knows its own.
    k : int, default=10
        The most labels in a list.
    candidates : table or list, optional
        The labels to rank, in memory.
    exclude : table or dask.dataframe.DataFrame, optional
        Events whose labels must not be listed for the contexts that they match.
    exclude_on : str or list, optional
        The columns to match, if `exclude` has more than two.
    history : table or dask.dataframe.DataFrame, optional
        For a ranker: events that count as their users' latest.
    max_per : dict, optional
        For a ranker: the most items in a list with one label of an attribute.
    target_class : optional
        The class by whose probability a classifier ranks.
    keep : str or list, default=()
        Columns of the frame to copy into the result. The model need not know them.
    check_labels : bool, default=False
        Read the frame now, to warn of a column in which no label is known.

    Returns
    -------
    dask.dataframe.DataFrame
        The columns of the model's `recommend`, in which `row` counts the contexts across all partitions.

    Examples
    --------
    >>> from cmf_core import CMFRanker
    >>> log = dd.from_dict({"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}, npartitions=2)
    >>> lists = recommend(CMFRanker().fit(log.compute()), log[["user"]], k=1, keep="user", exclude=log)
    >>> lists.compute()[["user", "item"]].to_numpy().tolist()
    [['bob', 'jam']]
    """
    if isinstance(frame, dd.Series) and frame.name is not None:
        frame = frame.to_frame()
    _check_arguments(model, frame, target_class)
    keep = [keep] if isinstance(keep, str | int) else list(dict.fromkeys(keep))
    if lacking := [name for name in keep if name not in frame.columns]:
        raise ValueError(f"keep names {list_names(lacking)}, which is not among {list_names(frame.columns)}")
    options = {"mode": mode, "k": k, "candidates": candidates, "exclude_on": exclude_on}
    options |= _ranker_options(model, history=getattr(history, "_meta", history), max_per=max_per)
    if target_class is not None:
        options["target_class"] = target_class
    lazy_exclude = isinstance(exclude, dd.DataFrame)
    meta = _lists(model, frame._meta, 0, getattr(exclude, "_meta", exclude), keep, options)

    contexts = frame.to_delayed()
    snapshot = shared(ModelSnapshot.of(model, len(contexts)))
    if check_labels:
        _warn_of_unknown_columns(model, snapshot, contexts)
    if lazy_exclude:
        ranked: Any = getattr(model, "mode_", None) if mode is None else mode
        excluded = _exclusions_by_partition(
            with_levels(exclude, state_of(model).encoder.roles), exclude_on, ranked, contexts, frame._meta
        )
    else:
        excluded = [None if exclude is None else shared(exclude)] * len(contexts)
    by_partition = _options_by_partition(model, options, history, contexts, frame._meta)
    lengths = dask.delayed(np.array)([dask.delayed(len)(part) for part in contexts])
    parts = [
        dask.delayed(_list_partition)(snapshot, part, lengths, number, banned, keep, own)
        for number, (part, banned, own) in enumerate(zip(contexts, excluded, by_partition, strict=True))
    ]
    return from_partitions(parts, meta)


def _check_arguments(model: Any, frame: Any, target_class: Any) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"model must be a fitted cmf_core model, not {type(model).__name__}")
    check_frame(frame)
    if target_class is not None and not isinstance(model, CMFClassifier):
        raise ValueError(f"only a classifier takes target_class, not a {type(model).__name__}")


def _ranker_options(model: Model[Any], **options: Any) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    if given and not isinstance(model, CMFRanker):
        raise ValueError(f"only a ranker takes {next(iter(given))}, not a {type(model).__name__}")
    return given


def _read_columns(model: Model[Any]) -> list[Name]:
    """The log's, and those of a ranker's side tables, which describe new items and users."""
    described = [*model.attributes_, *state_of(model).current.users.columns] if isinstance(model, CMFRanker) else []
    return list(dict.fromkeys([*state_of(model).encoder.columns, *described]))


def _scores(model: Any, events: Partition, target_class: Any, options: dict[str, Any]) -> Any:
    if isinstance(model, CMFClassifier):
        scores = model.predict_proba(events)[:, class_number(model.classes_, target_class)]
    else:
        scores = model.predict(events) if isinstance(model, CMFRegressor) else model.query(events, **options)
    return pd.Series(scores, events.index, name="score")


def _score_partition(events: Partition, snapshot: ModelSnapshot, target_class: Any, options: dict[str, Any]) -> Any:
    return _scores(snapshot.open(events), events, target_class, options)


def _lists(
    model: Any, contexts: Partition, first_row: int, exclude: TableLike, keep: list[Name], options: dict[str, Any]
) -> Partition:
    only_kept = [name for name in keep if name not in _read_columns(model)]
    lists = model.recommend(contexts.drop(columns=only_kept), exclude=exclude, **options)
    if taken := [name for name in keep if name in lists.columns]:
        raise ValueError(f"keep names {list_names(taken)}, which the result has already")
    rows = lists["row"].to_numpy()
    for position, name in enumerate(keep, 1):
        lists.insert(position, name, contexts[name].take(rows).reset_index(drop=True))
    return lists.assign(row=rows + first_row)


def _list_partition(
    snapshot: ModelSnapshot,
    contexts: Partition,
    lengths: Array,
    number: int,
    exclude: TableLike,
    keep: list[Name],
    options: dict[str, Any],
) -> Partition:
    return _lists(snapshot.open(contexts), contexts, int(lengths[:number].sum()), exclude, keep, options)


def _options_by_partition(
    model: Any, options: dict[str, Any], history: Any, contexts: list[Delayed], meta: Partition
) -> list[Delayed]:
    common = shared(options)
    if not isinstance(history, dd.DataFrame):
        return [common] * len(contexts)
    history = with_levels(history, state_of(model).encoder.roles)
    if model.user_ not in history.columns or model.user_ not in as_table(meta).with_index().columns:
        raise ValueError("history is matched to the contexts by user, so both need the user's column")
    return [dask.delayed(dict)(common, history=own) for own in matching_rows(history, [model.user_], contexts)]


def _exclusions_by_partition(
    exclude: DaskFrame, exclude_on: Any, ranked: Name, contexts: list[Delayed], meta: Partition
) -> list[Delayed]:
    keys = key_columns(as_table(exclude._meta), exclude_on, as_table(meta).with_index(exclude.columns), ranked)
    if not keys:
        return list(exclude[[ranked]].drop_duplicates(split_out=1).to_delayed()) * len(contexts)
    return matching_rows(exclude[[*keys, ranked]], keys, contexts)


def _warn_of_unknown_columns(model: Model[Any], snapshot: Delayed, partitions: list[Delayed]) -> None:
    known: dict[int, bool] = {}
    # The first partition nearly always settles it.
    for some in (partitions[:1], partitions[1:]):
        for found in dask.compute(*(dask.delayed(_known_modes)(snapshot, part) for part in some)):
            known |= {position: known.get(position, False) or has_known for position, has_known in found.items()}
        if known and all(known.values()):
            return
    for position in (position for position, has_known in known.items() if not has_known):
        state_of(model).encoder.warn_unknown(position)


def _known_modes(snapshot: ModelSnapshot, events: Partition) -> dict[int, bool]:
    """Whether each mode that the events give has a known label."""
    model = snapshot.open(events)
    encoder = state_of(model).encoder
    columns = encoder.read(encoder.match(events, whole=False), model.n_threads) if len(events) else {}
    # A ranker keeps its attributes' labels elsewhere.
    kept = {position: cells for position, cells in columns.items() if len(encoder.vocabularies[position])}
    return {position: bool((encoder.find(position, cells) >= 0).any()) for position, cells in kept.items()}

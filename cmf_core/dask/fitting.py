"""`fit`: the checks of its arguments, and the way that each model takes."""

from functools import partial
from typing import Any, Literal

from cmf_core.arrays.checks import check_random_state
from cmf_core.arrays.types import Array, Name, TableLike
from cmf_core.cmf.model import CMF
from cmf_core.dask import ranker
from cmf_core.dask.estimators import fit_in_batches
from cmf_core.dask.partitions import Partitions
from cmf_core.dask.tasks import DaskFrame, Partition, check_frame
from cmf_core.estimators.classifier import CMFClassifier
from cmf_core.estimators.regressor import CMFRegressor
from cmf_core.models.base import Model, state_of, with_state
from cmf_core.ranker.fitted import FittedRanker
from cmf_core.ranker.model import CMFRanker
from cmf_core.tables.table import list_names


def fit[M: Model[Any]](
    model: M,
    frame: DaskFrame,
    *,
    target: Name | None = None,
    sample_weight: Name | None = None,
    items: TableLike | None = None,
    keep_histories: bool | Literal["auto"] = "auto",
) -> M:
    """Fit a new model on a Dask DataFrame.

    Parameters
    ----------
    model : CMF, CMFClassifier, CMFRegressor or CMFRanker
        Gives the parameters, and is left as it was.
    frame : dask.dataframe.DataFrame
        The events.
    target : str or int, optional
        The column of outcomes, which a classifier or a regressor needs.
    sample_weight : str or int, optional
        A column of weights, which is then not a mode.
    items : table, optional
        A ranker's side table, in memory.
    keep_histories : bool or "auto", default="auto"
        Whether a ranker holds every user's events, as after a local fit. If not, its size follows the items alone,
        and each call needs its users' events as `history`. "auto" keeps them up to 20 million rows, and with weights.

    Returns
    -------
    model
        An ordinary fitted model, of the same class.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from cmf_core import CMFRanker
    >>> log = dd.from_dict({"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]}, npartitions=2)
    >>> fit(CMFRanker(), log).n_events_
    3
    """
    _check_arguments(model, frame, target, sample_weight, items, keep_histories)
    own: Any = type(model)(**model.get_params())
    partitions = Partitions(frame.to_delayed(), sample_weight, model.n_threads)
    if isinstance(own, CMFRanker):
        return with_state(model, _fit_ranker(own, frame, partitions, items, keep_histories))
    if isinstance(own, CMF):
        own = partitions.reduce_all(partial(_fit_cmf, own), CMF.merge)
    else:
        assert target is not None
        fit_in_batches(own, partitions, target, len(frame))
    return with_state(model, state_of(own))


def _check_arguments(model: Any, frame: Any, target: Any, sample_weight: Any, items: Any, keep_histories: Any) -> None:
    if not isinstance(model, Model):
        given = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise TypeError(f"model must be a cmf_core model such as CMFRanker(), not {given}")
    check_frame(frame)
    for argument, name in ("target", target), ("sample_weight", sample_weight):
        if name is not None and not isinstance(name, str | int):
            raise TypeError(f"{argument} must be the name of a column, not {type(name).__name__}")
        if name is not None and name not in frame.columns:
            raise ValueError(f"{argument} names {name!r}, which is not among the columns {list_names(frame.columns)}")
    if isinstance(model, CMFClassifier | CMFRegressor) != (target is not None):
        raise ValueError(f"a {model.kind} {'needs a' if target is None else 'takes no'} target")
    if target is not None and target == sample_weight:
        raise ValueError(f"{target!r} cannot be both the target and the sample_weight")
    if not isinstance(keep_histories, bool) and keep_histories != "auto":
        raise ValueError(f"keep_histories must be True, False or 'auto', not {keep_histories!r}")
    if not isinstance(model, CMFRanker) and (items is not None or keep_histories != "auto"):
        raise ValueError(f"only a ranker takes items and keep_histories, not a {model.kind}")
    if keep_histories is False and sample_weight is not None:
        raise ValueError("a history has no weights, so sample_weight needs keep_histories=True")
    check_random_state(model.random_state)


def _fit_ranker(
    model: CMFRanker, frame: DaskFrame, partitions: Partitions, items: TableLike | None, keep_histories: bool | str
) -> FittedRanker:
    n_rows = 0 if keep_histories is True or partitions.weight is not None else len(frame)
    if n_rows > (0 if keep_histories is False else ranker.MOST_GATHERED):
        model.user = ranker.find_user(model, partitions, n_rows)
        if model.user is not None:
            return ranker.fit_in_shards(model, partitions, items, n_rows)
        if keep_histories is False:
            raise ValueError("keep_histories=False cuts the log by user; name their column with user=")
    return ranker.fit_gathered(model, partitions, items)


def _fit_cmf(model: CMF, events: Partition, weights: Array | None, number: int, n_threads: int) -> CMF:
    # CMF has no bins and refuses numbers and times, so partitions cannot disagree about roles.
    own = type(model)(**{**model.get_params(), "n_threads": n_threads, "progress": False})
    return own.fit(events, sample_weight=weights)

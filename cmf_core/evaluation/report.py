"""`evaluate`: one table of a model beside the baselines that it must beat."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from cmf_core.arrays.checks import check_integer, check_random_state
from cmf_core.arrays.types import Name, TableLike
from cmf_core.estimators.classifier import CMFClassifier
from cmf_core.estimators.regressor import CMFRegressor
from cmf_core.evaluation.columns import check_column, settled_roles
from cmf_core.evaluation.holding import hold_out, own_trial, plan_split
from cmf_core.evaluation.intervals import Bootstrap
from cmf_core.evaluation.metrics import LOWER_IS_BETTER, Figure
from cmf_core.evaluation.models import AnyModel, copy_of, kind_of, ranker_roles, share_columns, with_model_hints
from cmf_core.evaluation.prediction import compare_predictions, read_target
from cmf_core.evaluation.ranking import compare_lists
from cmf_core.evaluation.summary import draw, verdict
from cmf_core.evaluation.trial import Comparison
from cmf_core.models.base import check_sample_weight
from cmf_core.ranker.model import CMFRanker
from cmf_core.runtime.extras import import_extra
from cmf_core.tables.encoder import UnknownLabelsWarning
from cmf_core.tables.results import column_for, make_frame
from cmf_core.tables.roles import given_roles
from cmf_core.tables.table import Table, as_table, list_names

__all__ = ["evaluate", "verdict"]


def evaluate(
    events: TableLike,
    *,
    target: Name | None = None,
    mode: Name | None = None,
    model: AnyModel | str | None = None,
    test: TableLike | None = None,
    given: Name | Sequence[Name] | None = None,
    split: str = "auto",
    by: Name | None = None,
    items: TableLike | None = None,
    users: TableLike | None = None,
    k: int = 10,
    roles: Mapping[Name, str] | None = None,
    sample_weight: ArrayLike | None = None,
    plot: str | os.PathLike[str] | None = None,
    random_state: int = 0,
    n_threads: int | None = None,
) -> TableLike:
    """Hold out part of a log, and measure a model and strong baselines on it. See docs/evaluation.md.

    Parameters
    ----------
    events : table
        The log.
    target, mode : str or int, optional
        The column to predict, or the column to rank. A ranker's own `mode` serves if neither is given.
    model : CMFRanker, CMFClassifier, CMFRegressor, "classifier" or "regressor", optional
        A copy of it is fitted. By default, a target of more than two numbers is a quantity, and others are classes.
    test : table, optional
        Your own held-out events. All of `events` then trains.
    given : str or list, optional
        The columns that are known when a list is asked for, besides the user and the time.
    split : {"auto", "time", "last", "random", "labels"}, default="auto"
        Hold out the latest fifth, each user's last basket, a random fifth, or all events of a fifth of the labels of
        `by`. "auto" is "time" where there is a clock, or else "last" for a ranker with an `order`, or else "random".
    by : str or int, optional
        The clock, or the column whose labels are held out.
    items, users : table, optional
        Side tables, as for `CMFRanker.fit`.
    k : int, default=10
        The length of a list.
    roles : dict, optional
        As for the models. They are laid over those of `model`.
    sample_weight : array of shape (n_events,), optional
        They count in the fits, and in the metrics of predictions.
    plot : path, optional
        A file to draw the first metric in.
    random_state : int, default=0
        Seeds the split and the intervals, and the model unless that is configured.
    n_threads : int, optional
        By default, the model's.

    Returns
    -------
    table
        A row for the model, and then one for each baseline. Each metric has a 95% interval, as in ndcg_low and
        ndcg_high. lead is how much better the model is than that row in the first metric, with a paired interval, and
        held_out says what the figures are of. `verdict` puts the table in a sentence.

    Examples
    --------
    >>> log = {"user": [n % 20 for n in range(400)], "liked": [n % 2 for n in range(400)], "id": range(400)}
    >>> report = evaluate(log, target="liked", roles={"id": "ignore"})
    >>> report["model"][0], float(report["auroc"][0])
    ('CMFClassifier', 1.0)
    """
    table, k, seed = as_table(events), check_integer(k, "k", least=1), check_random_state(random_state)
    kind = kind_of(model, target, mode, table.source)
    named = given_roles(getattr(model, "roles", None)) | given_roles(roles)
    wanted = None if kind == "ranker" else [*named, target, by]
    table = table.with_index(wanted)
    _check_arguments(table, target, test, split, by, {"given": given, "items": items, "users": users})
    if plot is not None:
        import_extra("matplotlib", "plot")
    weights = check_sample_weight(sample_weight, table)
    if weights is not None and not weights.all():
        table, weights = table.take(np.flatnonzero(weights)), weights[weights > 0]
        check_sample_weight(weights, table)

    features = replace(table.select([name for name in table.names if name != target]), library="arrow", named=True)
    ranker, of_sides = None, {}
    if kind == "ranker":
        features, ranker = with_model_hints(features), copy_of(model, CMFRanker, seed, n_threads)
        ranker.mode = ranker.mode if mode is None else mode
        if items is not None or users is not None:
            of_sides = {name: named.pop(name) for name in list(named) if name not in table.columns}
        named = ranker_roles(ranker, features) | named
    asked = [] if given is None else [given] if isinstance(given, str | int) else list(given)
    for name in asked:
        check_column(features, name, "given")
    settled = settled_roles(features, named)
    plan = plan_split(features, split if test is None else "auto", by, settled, ranker)
    if plan.clock is not None:
        settled.setdefault(plan.clock, "ignore")  # raw times as labels would all be unknown

    if test is None:
        if ranker is not None:
            share_columns(ranker, features, plan, settled)
        tables, (trial, training) = [table], hold_out(features, plan, settled, weights, ranker, seed)
    else:
        needed = [] if ranker is not None else [name for name in table.names if settled.get(name) != "ignore"]
        tables = [table, _test_table(test, table, needed)]
        trial = own_trial(features, tables[1], plan.clock, settled, weights)
        training = np.arange(table.n_rows + trial.test.n_rows) < table.n_rows

    # A split of ours may hold out whole labels. In the caller's, none known is more likely a mistake.
    with warnings.catch_warnings(action="ignore" if test is None else None, category=UnknownLabelsWarning):
        if ranker is not None:
            ranker.roles = settled | of_sides
            comparison = compare_lists(trial, ranker, asked, items, users, k, seed)
        else:
            assert target is not None
            y, classes = read_target(tables, target, kind)
            estimator = (
                copy_of(model, CMFRegressor, seed, n_threads)
                if classes is None
                else copy_of(model, CMFClassifier, seed, n_threads)
            )
            estimator.roles = settled
            comparison = compare_predictions(trial, estimator, y[training], y[~training], classes)

    n_rows, columns = len(comparison.entries), _columns(comparison, seed)
    if ranker is not None:
        columns |= {"k": pa.array([k] * n_rows), "setting": pa.array([entry.setting for entry in comparison.entries])}
    if trial.cut is not None:
        columns["cut"] = pa.concat_arrays([trial.cut] * n_rows)
    columns["held_out"] = pa.array([comparison.held_out] * n_rows)
    report = make_frame({name: column_for(values, table.library) for name, values in columns.items()}, table.library)
    if plot is not None:
        draw(report, plot)
    return report


def _check_arguments(
    table: Table, target: Name | None, test: TableLike | None, split: str, by: Name | None, of_lists: dict[str, Any]
) -> None:
    option = table.source.option
    if target is not None:
        check_column(table, target, "target")
        for name, value in of_lists.items():
            if value is not None:
                raise ValueError(f"{option(name)} is for lists, so it needs {option('mode')}, not {option('target')}")
    if test is not None and (split != "auto" or by is not None):
        raise ValueError(f"{option('test')} is what is held out, so {option('split')} and {option('by')} have no use")


def _test_table(test: TableLike, events: Table, needed: Sequence[Name]) -> Table:
    table, option = as_table(test, "test").with_index(events.names), events.source.option("test")
    if not table.n_rows:
        raise ValueError(f"{option} has no rows")
    if not table.named and len(table.columns) == len(events.columns):
        table = table.renamed(events.names)
    if lacking := [name for name in needed if name not in table.columns]:
        raise ValueError(f"{option} lacks the column {list_names(lacking)}; it has {list_names(table.names)}")
    return table


def _columns(comparison: Comparison, seed: int) -> dict[str, pa.Array]:
    bootstrap, rows = Bootstrap(comparison.units, seed), []
    first, ours = next(iter(comparison.entries[0].figures.items()))
    sign = -1 if first in LOWER_IS_BETTER else 1
    for entry in comparison.entries:
        row: dict[str, Any] = {"model": entry.name, **{name: own.value for name, own in entry.figures.items()}}
        row |= {"fit_seconds": float(entry.fit_seconds), "predict_seconds": float(entry.predict_seconds)}
        for name, figure in entry.figures.items():
            ends = np.clip(bootstrap.interval(figure), 0, np.inf if name in LOWER_IS_BETTER else 1)
            row[f"{name}_low"], row[f"{name}_high"] = ends.tolist()
        theirs = entry.figures[first]
        lead = Figure(sign * (ours.value - theirs.value) + 0.0, sign * (ours.influence - theirs.influence))
        row["lead"], row["lead_low"], row["lead_high"] = lead.value, *bootstrap.interval(lead)
        rows.append(row)
    return {name: pa.array([row[name] for row in rows]) for name in rows[0]}

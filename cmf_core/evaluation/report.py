"""`evaluate`: one table of the suitable model beside trivial baselines."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from time import perf_counter

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from cmf_core._checks import check_choice, check_integer
from cmf_core._extras import import_extra
from cmf_core._plots import bar_chart
from cmf_core._types import Name, TableLike
from cmf_core.base.model import check_sample_weight
from cmf_core.evaluation.splits import training_rows
from cmf_core.evaluation.trial import Contest, Trial
from cmf_core.tables.columns import is_column
from cmf_core.tables.encoder import UnknownLabelsWarning
from cmf_core.tables.modes import plan_modes
from cmf_core.tables.results import column_for, make_frame
from cmf_core.tables.roles import assign_roles, given_roles, split_role
from cmf_core.tables.table import as_table, list_names


def evaluate(
    events: TableLike,
    *,
    target: Name | None = None,
    mode: Name | None = None,
    split: str = "random",
    by: Name | None = None,
    k: int = 10,
    roles: Mapping[Name, str] | None = None,
    sample_weight: ArrayLike | None = None,
    model: str | None = None,
    plot: str | os.PathLike[str] | None = None,
    random_state: int = 0,
    n_threads: int | None = None,
) -> TableLike:
    """Hold out a fifth of a log, and measure the suitable model and trivial baselines on it.

    Give `target` to predict a column, or `mode` to rank one. `split` is "random", "time" (the latest events by the
    column `by`) or "labels" (all events of some labels of `by`, which measures cold start). A target of more than two
    numbers is a quantity and any other holds classes, unless `model` says "classifier" or "regressor". `plot` is a file
    to draw the first metric in. The result has a row for each model.
    """
    table, k, seed = as_table(events), check_integer(k, "k", least=1), check_integer(random_state, "random_state")
    table = table.with_index(None if mode is not None else [*given_roles(roles), target, by])
    if (target is None) == (mode is None):
        raise ValueError("give either target, a column to predict, or mode, a column to rank")
    for argument, name in (("target", target), ("mode", mode)):
        if is_column(name):
            raise TypeError(f"{argument} must be the name of a column, not its values")
        if name is not None and name not in table.columns:
            raise ValueError(f"{argument} names {name!r}, which is not among the columns {list_names(table.names)}")
    if model is not None:
        check_choice(model, "model", ("classifier", "regressor"))
        if mode is not None:
            raise ValueError("model chooses between the estimators, so it needs target and not mode")
    if plot is not None:
        import_extra("matplotlib", "plot")
    weights = check_sample_weight(sample_weight, table)
    if weights is not None and not weights.all():
        table, weights = table.take(np.flatnonzero(weights)), weights[weights > 0]
        check_sample_weight(weights, table)

    features = replace(table.select([name for name in table.names if name != target]), library="arrow", named=True)
    # Whole numbers that may be quantities are left to the estimator, which judges by the training outcomes alone.
    named = {name: "label" for name in [mode] if name is not None} | given_roles(roles)
    assigned = {name: role for name, role in assign_roles(features, named).items() if role != "label" or name in named}
    for name, role in assigned.items():
        plan_modes(features, name, *split_role(role))  # a faulty cell is named by its place in the whole log
    training = training_rows(table, split, by, assigned, seed)
    if split == "time" and by in features.columns and by not in assigned:
        assigned[by] = "ignore"  # raw times as labels would all be unknown
    trial = Trial(features, training, weights, {"roles": assigned, "random_state": seed, "n_threads": n_threads})
    with warnings.catch_warnings(action="ignore", category=UnknownLabelsWarning):
        if mode is not None:
            from cmf_core.evaluation.ranking import ranking_contest

            rows = _run(ranking_contest(trial, mode, k, new_items=split == "labels" and by == mode))
        else:
            from cmf_core.evaluation.prediction import prediction_contest, read_target

            assert target is not None
            rows = _run(prediction_contest(trial, *read_target(table, target, model)))

    measures = list(next(iter(rows.values())))
    if plot is not None:
        bar_chart({"": {name: row[measures[0]] for name, row in rows.items()}}, measures[0], plot)
    columns = {"model": list(rows), **{measure: [row[measure] for row in rows.values()] for measure in measures}}
    return make_frame(
        {name: column_for(pa.array(values), table.library) for name, values in columns.items()}, table.library
    )


def _run(contest: Contest) -> dict[str, dict[str, float]]:
    rows = {}
    for name, entrant in contest.entrants.items():
        started = perf_counter()
        predict = entrant()
        fitted = perf_counter()
        predictions = predict()
        seconds = {"fit_seconds": fitted - started, "predict_seconds": perf_counter() - fitted}
        rows[name] = contest.measure(predictions) | seconds
    return rows

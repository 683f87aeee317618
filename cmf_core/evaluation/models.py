"""The model to judge: a copy of the caller's, with the arguments of `evaluate` laid over its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cmf_core.arrays.checks import check_choice
from cmf_core.arrays.types import Name
from cmf_core.estimators.classifier import CMFClassifier
from cmf_core.estimators.regressor import CMFRegressor
from cmf_core.evaluation.columns import check_column, likely_user, moments, role_of
from cmf_core.evaluation.holding import Plan
from cmf_core.ranker.model import CMFRanker
from cmf_core.tables.source import Source
from cmf_core.tables.table import Table

AnyModel = CMFRanker | CMFClassifier | CMFRegressor


class _ThroughModel(Source):
    def argument(self, name: str, value: Any) -> str:
        spelled = super().argument(name, value)
        return f"model=CMFRanker({spelled})" if name in ("user", "time") else spelled


def with_model_hints(table: Table) -> Table:
    """So that a ranker's messages name arguments that `evaluate` has. The commands' own are the same for both."""
    return replace(table, source=_ThroughModel()) if table.source == Source() else table


def kind_of(model: Any, target: Name | None, mode: Name | None, source: Source) -> str | None:
    """One of "ranker", "classifier" and "regressor", or None if the target's values decide."""
    kinds = {CMFRanker: "ranker", CMFClassifier: "classifier", CMFRegressor: "regressor"}
    kind = next((name for own, name in kinds.items() if isinstance(model, own)), None)
    of_model, of_target, of_mode = map(source.option, ("model", "target", "mode"))
    if isinstance(model, str):
        check_choice(model, of_model, ("classifier", "regressor"))
        kind = model
    elif model is not None and kind is None:
        raise TypeError(
            "model must be an instance of CMFRanker, CMFClassifier or CMFRegressor, or 'classifier' or 'regressor', "
            f"not {model!r:.60}"
        )
    if kind == "ranker" and target is not None:
        raise ValueError(f"{of_model} is a ranker, so it takes {of_mode} and not {of_target}")
    if kind != "ranker" and (target is None) == (mode is None):
        raise ValueError(f"give either {of_target}, a column to predict, or {of_mode}, a column to rank")
    if kind not in (None, "ranker") and mode is not None:
        raise ValueError(f"{of_model} is a {kind}, so it needs {of_target} and not {of_mode}")
    return kind if mode is None else "ranker"


def copy_of[M: CMFRanker | CMFClassifier | CMFRegressor](
    model: Any, default: type[M], seed: int, n_threads: int | None
) -> M:
    """Unfitted. A configured model keeps its own seed."""
    if not isinstance(model, default):
        return default(random_state=seed, n_threads=n_threads)
    threads: dict[str, Any] = {} if n_threads is None else {"n_threads": n_threads}
    return type(model)(**model.get_params() | threads)


def ranker_roles(ranker: CMFRanker, table: Table) -> dict[Name, str]:
    """The roles that a ranker's arguments imply."""
    if ranker.goal is not None and not isinstance(ranker.goal, Mapping):
        raise TypeError(f"goal must be None or a dict such as {{'action': ['buy']}}, not {ranker.goal!r}")
    check_column(table, ranker.mode, "mode")
    named = [("user", ranker.user, "label"), ("time", None if ranker.time == "auto" else ranker.time, "time")]
    named += [("order", ranker.order, "number"), *(("goal", name, "label") for name in ranker.goal or ())]
    roles = {ranker.mode: "label"}
    for argument, name, role in named:
        if name is not None:
            check_column(table, name, argument)
            roles.setdefault(name, role)
    return roles


def share_columns(ranker: CMFRanker, table: Table, plan: Plan, roles: dict[Name, str]) -> None:
    """Where the split goes by a clock or by users, make them the ranker's too."""
    clock = plan.clock if plan.clock is not None and role_of(roles, plan.clock)[0] == "time" else None
    if ranker.time == "auto" and clock is not None:
        ranker.time = clock
    if plan.split == "last" and ranker.user is None:
        declared = ranker.attributes.values() if isinstance(ranker.attributes, Mapping) else ()
        others: Sequence[Name] = [*(ranker.goal or ()), *(name for names in declared for name in names)]
        times = None if clock is None else moments(table, clock, roles)
        ranker.user = likely_user(table, roles, ranker.mode, times, others)

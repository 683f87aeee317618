"""From the options of `fit` and `evaluate` to the model that both of them use."""

import argparse
from typing import Any

import cmf_core
from cmf_core.arrays.types import Array
from cmf_core.cli.messages import UsageError
from cmf_core.cli.options import given_options
from cmf_core.tables.outcomes import read_outcome
from cmf_core.tables.table import Table

CMF_OPTIONS = ("dims", "nnz", "centring")
_RANKER_OPTIONS = ("user", "time", "no_time", "order", "goal", "repeats", "items", "users", "given")
_REPEATS: dict[str, bool | str] = {"yes": True, "no": False, "auto": "auto"}


def check_task(arguments: argparse.Namespace) -> None:
    model = arguments.model
    for option, models in ("target", ("classifier", "regressor")), ("mode", ("ranker",)):
        if model is not None and (getattr(arguments, option) is not None) != (model in models):
            raise UsageError(f"--model {model} {'needs' if model in models else 'takes no'} --{option}")
    if arguments.mode is None and (options := given_options(arguments, _RANKER_OPTIONS)):
        raise UsageError(f"{options[0]} needs --mode")
    if options := given_options(arguments, ("attributes",) if model == "cmf" else CMF_OPTIONS):
        raise UsageError(f"{options[0]} is {'not' if model == 'cmf' else 'only'} for --model cmf")


def new_model(arguments: argparse.Namespace, roles: dict[Any, str], events: Table) -> tuple[Any, Array | None]:
    """The unfitted model, and any target as it takes that."""
    settings: dict[str, Any] = {
        "attributes": _gathered(arguments.attributes) or "auto",
        "roles": roles or None,
        "random_state": arguments.seed,
        "n_threads": arguments.threads,
    }
    if arguments.mode is not None:
        ranker = cmf_core.CMFRanker(
            mode=arguments.mode,
            user=arguments.user,
            time=None if arguments.no_time else arguments.time or "auto",
            order=arguments.order,
            goal=_gathered(arguments.goal) or None,
            repeats=_REPEATS[arguments.repeats or "auto"],
            **settings,
        )
        return ranker, None

    from cmf_core.estimators.classifier import CMFClassifier
    from cmf_core.estimators.regressor import CMFRegressor

    kind, outcomes = read_outcome(events, arguments.target, arguments.model)
    return (CMFClassifier if kind == "classifier" else CMFRegressor)(**settings), outcomes


def _gathered(pairs: list[tuple[str, tuple[str, ...]]] | None) -> dict[Any, list[str]]:
    """An option may name one column twice."""
    lists: dict[Any, list[str]] = {}
    for name, members in pairs or ():
        lists.setdefault(name, []).extend(members)
    return lists

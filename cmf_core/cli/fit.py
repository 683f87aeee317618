"""`cmf-core fit`: from a log to a model file."""

import argparse
from contextlib import closing
from dataclasses import replace
from typing import Any

import cmf_core
from cmf_core._progress import progress_bar
from cmf_core.cli.choices import summary
from cmf_core.cli.messages import UsageError, note
from cmf_core.cli.options import check_output
from cmf_core.cli.training import Training
from cmf_core.cli.values import name_list
from cmf_core.files.opening import expand
from cmf_core.files.source import read_batches, read_whole
from cmf_core.tables.outcomes import read_outcome
from cmf_core.tables.table import Table

_CMF_OPTIONS = ("dims", "nnz", "centring")


def run(arguments: argparse.Namespace) -> None:
    _check_task(arguments)

    check_output(arguments.output, expand(arguments.files))
    attributes = {name: list(name_list(text)) for name, text in arguments.attributes or ()}
    training = Training(
        arguments,
        user=[arguments.user] if arguments.user else [],
        dims=[name for name, _ in arguments.dims or () if name],
        attributes=[name for owner, names in attributes.items() for name in (owner, *names)],
    )
    model = (
        _fit_stream(arguments, training) if arguments.model == "cmf" else _fit_whole(arguments, training, attributes)
    )
    model.metadata = {"command_line": training.notes()}
    model.save(arguments.output)
    note(f"{arguments.output}: {summary(model)}")


def _check_task(arguments: argparse.Namespace) -> None:
    model = arguments.model
    if arguments.output == "-":
        raise UsageError("-o must name a file for the model")
    if model is None and arguments.target is None and arguments.mode is None:
        raise UsageError("say what to fit: --target COLUMN to predict it, --mode COLUMN to rank it, or --model cmf")
    for option, models in ("target", ("classifier", "regressor")), ("mode", ("ranker",)):
        if model is not None and (getattr(arguments, option) is not None) != (model in models):
            raise UsageError(f"--model {model} {'needs' if model in models else 'takes no'} --{option}")
    if arguments.user is not None and arguments.mode is None:
        raise UsageError("--user needs --mode")
    for option in ("attributes",) if model == "cmf" else _CMF_OPTIONS:
        if getattr(arguments, option) is not None:
            raise UsageError(f"--{option} is {'not' if model == 'cmf' else 'only'} for --model cmf")


def _fit_stream(arguments: argparse.Namespace, training: Training) -> Any:
    model = None
    batches = read_batches(arguments.files, training.options)
    with closing(batches), progress_bar(None, None, "fitting", "events") as advance:
        for rows in batches:
            events, weights = training.events(rows), training.weights(rows)
            if weights is None or weights.any():
                if model is None:
                    model = _new_cmf(arguments, training.roles, events)
                else:  # labels stay as they are written, whatever the earlier batches held
                    events = replace(events, source=replace(events.source, untyped=False))
                model.partial_fit(events, sample_weight=weights)
            advance(len(rows))
    if model is None:
        raise UsageError("every --weight is zero: there are no events to learn from")
    return model.set_params(progress=None, n_threads=None)


def _new_cmf(arguments: argparse.Namespace, roles: dict[Any, str], events: Table) -> Any:
    settings = {name: getattr(arguments, name) for name in _CMF_OPTIONS if getattr(arguments, name) is not None}
    if "dims" in settings:
        dims, nnz = dict(settings["dims"]), arguments.nnz or cmf_core.CMF().nnz
        if min(dims.values()) < nnz:
            raise UsageError(f"--dims must be at least --nnz, which is {nnz}")
        if list(dims) == [""]:
            settings["dims"] = dims[""]
        else:
            settings["dims"] = (dict.fromkeys(events.names, dims.pop("")) if "" in dims else {}) | dims
    return cmf_core.CMF(
        **settings, roles=roles or None, random_state=arguments.seed, n_threads=arguments.threads, progress=False
    )


def _fit_whole(arguments: argparse.Namespace, training: Training, attributes: dict[str, list[str]]) -> Any:
    rows = read_whole(arguments.files, training.options)
    events, weights = training.events(rows), training.weights(rows)
    settings = {
        "attributes": attributes or "auto",
        "roles": training.roles or None,
        "random_state": arguments.seed,
        "n_threads": arguments.threads,
    }
    model: Any
    if arguments.mode is not None:
        model = cmf_core.CMFRanker(mode=arguments.mode, user=arguments.user, **settings)
        model.fit(events, sample_weight=weights)
    else:
        from cmf_core.estimators.classifier import Classifier
        from cmf_core.estimators.regressor import Regressor

        kind, target = read_outcome(events, arguments.target, arguments.model)
        estimator = Classifier if kind == "classifier" else Regressor
        model = estimator(**settings).fit(events.select(events.names[:-1]), target, sample_weight=weights)
    return model.set_params(n_threads=None)  # the file may be used on another machine

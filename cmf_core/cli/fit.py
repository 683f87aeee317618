"""`cmf-core fit`: from a log to a model file."""

import argparse
from contextlib import closing
from dataclasses import replace
from typing import Any

import cmf_core
from cmf_core.cli.choices import summary
from cmf_core.cli.columns import read_weights
from cmf_core.cli.messages import UsageError, note
from cmf_core.cli.options import check_output, input_files
from cmf_core.cli.streaming import fit_in_two_passes
from cmf_core.cli.task import CMF_OPTIONS, check_task, new_model
from cmf_core.cli.training import Training
from cmf_core.files.source import read_batches
from cmf_core.reporting.progress import progress_bar
from cmf_core.tables.table import Table


def run(arguments: argparse.Namespace) -> None:
    if arguments.output == "-":
        raise UsageError("-o must name a file for the model")
    if arguments.model is None and arguments.target is None and arguments.mode is None:
        raise UsageError("say what to fit: --target COLUMN to predict it, --mode COLUMN to rank it, or --model cmf")
    check_task(arguments)
    if arguments.stream and arguments.mode is not None:
        raise UsageError("--stream is for a --target; a ranker holds its events, unless it is fitted on Dask")
    check_output(arguments.output, input_files(arguments))

    training = Training(arguments, dims=[name for name, _ in arguments.dims or () if name])
    fit = _fit_cmf if arguments.model == "cmf" else fit_in_two_passes if arguments.stream else _fit_whole
    model = fit(arguments, training).set_params(progress=None, n_threads=None)  # the file may go to another machine
    model.metadata = {"command_line": training.notes()}
    model.save(arguments.output)
    note(f"{arguments.output}: {summary(model)}")


def _fit_cmf(arguments: argparse.Namespace, training: Training) -> Any:
    model = None
    batches = read_batches(arguments.files, training.options)
    with closing(batches), progress_bar(None, None, "fitting", "events") as advance:
        for rows in batches:
            events, weights = training.events(rows), read_weights(rows, arguments.weight, training.options)
            if weights is None or weights.any():
                if model is None:
                    model = _new_cmf(arguments, training.roles, events)
                else:  # labels stay as they are written, whatever the earlier batches held
                    events = replace(events, source=replace(events.source, untyped=False))
                model.partial_fit(events, sample_weight=weights)
            advance(len(rows))
    if model is None:
        raise UsageError("every --weight is zero: there are no events to learn from")
    return model


def _new_cmf(arguments: argparse.Namespace, roles: dict[Any, str], events: Table) -> Any:
    settings = {name: getattr(arguments, name) for name in CMF_OPTIONS if getattr(arguments, name) is not None}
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


def _fit_whole(arguments: argparse.Namespace, training: Training) -> Any:
    events, weights, sides = training.read_whole()
    model, outcomes = new_model(arguments, training.roles, events)
    if outcomes is None:
        model.fit(events, **sides, sample_weight=weights)
    else:
        model.fit(events.select(events.names[:-1]), outcomes, sample_weight=weights)
    return model

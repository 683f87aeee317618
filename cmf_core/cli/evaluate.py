"""`cmf-core evaluate`: the model that `fit` would build, beside baselines."""

import argparse
import os

import cmf_core
from cmf_core.cli.messages import UsageError, note
from cmf_core.cli.options import check_output, input_files
from cmf_core.cli.task import check_task, new_model
from cmf_core.cli.training import Training
from cmf_core.evaluation.report import verdict
from cmf_core.files.writing import output_format, write_tables
from cmf_core.runtime.extras import import_extra


def run(arguments: argparse.Namespace) -> None:
    if arguments.target is None and arguments.mode is None:
        raise UsageError("say what to judge: --target COLUMN to predict it, or --mode COLUMN to rank it")
    check_task(arguments)
    _check_split(arguments)

    # What can go wrong with the results does so before the work.
    for path in arguments.output, arguments.plot:
        check_output(path, input_files(arguments))
    if arguments.output:
        output_format(arguments.output)
    if arguments.plot:
        import_extra("matplotlib", "plot")
        if arguments.output and os.path.realpath(arguments.output) == os.path.realpath(arguments.plot):
            raise UsageError("-o and --plot name the same file")

    training = Training(arguments, by=[arguments.by] if arguments.by else [], given=list(arguments.given or ()))
    events, weights, sides = training.read_whole()
    report = cmf_core.evaluate(
        events,
        target=arguments.target,
        mode=arguments.mode,
        model=new_model(arguments, training.roles, events)[0],
        test=None if arguments.test is None else training.read_test(arguments.test),
        given=arguments.given,
        split=arguments.split,
        by=arguments.by,
        items=sides.get("items"),
        users=sides.get("users"),
        k=arguments.k,
        sample_weight=weights,
        plot=arguments.plot,
        random_state=arguments.seed,
        n_threads=arguments.threads,
    )
    write_tables([report], arguments.output, arguments.raw)
    note(verdict(report))


def _check_split(arguments: argparse.Namespace) -> None:
    if arguments.test is not None and (arguments.split != "auto" or arguments.by is not None):
        raise UsageError("--test holds the held-out events, so it takes no --split or --by")
    if arguments.split == "labels" and arguments.by is None:
        raise UsageError("--split labels needs --by COLUMN, the column whose labels are held out")
    if arguments.split == "random" and arguments.by is not None:
        raise UsageError("--by needs --split time or --split labels")

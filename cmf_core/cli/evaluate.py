"""`cmf-core evaluate`: the models beside trivial baselines."""

import argparse

import cmf_core
from cmf_core._extras import import_extra
from cmf_core.cli.messages import UsageError
from cmf_core.cli.options import check_output
from cmf_core.cli.training import Training
from cmf_core.files.source import read_whole
from cmf_core.files.writing import output_format, write_tables


def run(arguments: argparse.Namespace) -> None:
    if arguments.target is None and arguments.mode is None:
        raise UsageError("say what to judge: --target COLUMN to predict it, or --mode COLUMN to rank it")
    if arguments.model is not None and arguments.target is None:
        raise UsageError(f"--model {arguments.model} needs --target")
    if arguments.split == "labels" and arguments.by is None:
        raise UsageError("--split labels needs --by COLUMN, the column whose labels are held out")
    if arguments.split == "random" and arguments.by is not None:
        raise UsageError("--by needs --split time or --split labels")

    # What can go wrong with the results does so before the work.
    for path in arguments.output, arguments.plot:
        check_output(path, arguments.files)
    if arguments.output:
        output_format(arguments.output)
    if arguments.plot:
        import_extra("matplotlib", "plot")

    training = Training(arguments, by=[arguments.by] if arguments.by else [])
    rows = read_whole(arguments.files, training.options)
    table = cmf_core.evaluate(
        training.events(rows),
        target=arguments.target,
        mode=arguments.mode,
        split=arguments.split,
        by=arguments.by,
        k=arguments.k,
        roles=training.roles,
        sample_weight=training.weights(rows),
        model=arguments.model,
        plot=arguments.plot,
        random_state=arguments.seed,
        n_threads=arguments.threads,
    )
    write_tables([table], arguments.output, arguments.raw)

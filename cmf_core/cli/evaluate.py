"""Hold out some of a log's events, and compare the models with trivial baselines on them."""

import argparse

from cmf_core.cli import options
from cmf_core.cli.messages import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_events_argument(parser)
    options.add_training_arguments(parser)
    add = parser.add_argument
    add("--model", choices=("classifier", "regressor"), help="for --target (default: as for fit)")
    add(
        "--split",
        choices=("random", "time", "labels"),
        default="random",
        help="hold out events at random, the latest, or all those of some labels (default: random)",
    )
    add("--by", metavar="COLUMN", help="the column of times or labels to split by")
    add("-k", type=options.whole_number(1), default=10, help="the length of the lists for --mode (default: 10)")
    add("--plot", metavar="FILE", help="also draw the first metric")
    options.add_output_arguments(parser)
    options.add_reading_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.target is None and arguments.mode is None:
        raise UsageError("say what to judge: --target COLUMN to predict it, or --mode COLUMN to rank it")
    if arguments.model is not None and arguments.target is None:
        raise UsageError(f"--model {arguments.model} needs --target")
    if arguments.split == "labels" and arguments.by is None:
        raise UsageError("--split labels needs --by COLUMN, the column whose labels are held out")
    import cmf_core
    from cmf_core._extras import import_extra
    from cmf_core.cli.training import Training
    from cmf_core.files.source import read_whole
    from cmf_core.files.writing import output_format, write_tables

    # What can go wrong with the results does so before the work.
    for path in arguments.output, arguments.plot:
        options.check_output(path, arguments.files)
    if arguments.output:
        output_format(arguments.output)
    if arguments.plot:
        import_extra("matplotlib", "plot")

    training = Training(arguments, by=[arguments.by] if arguments.by else [])
    rows = read_whole(arguments.files, training.options)
    events, kind = training.features(rows), None
    if arguments.target is not None:
        kind, target = training.target(rows)
        events = events.append_column(arguments.target, target)
    table = cmf_core.evaluate(
        events,
        target=arguments.target,
        mode=arguments.mode,
        split=arguments.split,
        by=arguments.by,
        k=arguments.k,
        roles={name: role for name, role in training.given_roles.items() if name in training.roles},
        sample_weight=training.weights(rows),
        model=kind,
        plot=arguments.plot,
        random_state=arguments.seed,
        n_threads=arguments.threads,
    )
    write_tables([table], arguments.output, arguments.raw)

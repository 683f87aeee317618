"""Every command's options. Nothing heavy is imported here, so that --help is quick."""

import argparse
from typing import NoReturn

import cmf_core
from cmf_core.cli import groups, values
from cmf_core.cli.messages import UsageError


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="cmf-core", description="Context-aware prediction and ranking from logs of events.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command", required=True)
    for name, add_arguments, summary in (
        ("fit", _fit, "learn a model from a log of events, and save it"),
        ("update", _update, "add events or rows of side tables to a saved model"),
        ("predict", _predict, "score events with a saved model"),
        ("recommend", _recommend, "list the best labels of one column for each context"),
        ("explain", _explain, "say why each event has its score"),
        ("audience", _audience, "list the users who are likeliest to have each item next"),
        ("similar", _similar, "list each item's nearest others"),
        ("embeddings", _embeddings, "write a vector for each item or user"),
        ("evaluate", _evaluate, "compare a model with baselines on held-out events"),
        ("info", _info, "describe this build, or a saved model"),
        ("bench", _bench, "reproduce the paper's experiment"),
    ):
        add_arguments(commands.add_parser(name, help=summary, description=add_arguments.__doc__, allow_abbrev=False))
    return parser


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {self.prog} --help")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        print("cmf-core", cmf_core.__version__)
        parser.exit()


def _fit(parser: argparse.ArgumentParser) -> None:
    """Learn a model from a log of events, and save it. Say which with --target, --mode or --model cmf."""
    groups.add_events(parser)
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    parser.add_argument(
        "--model",
        choices=("classifier", "regressor", "ranker", "cmf"),
        help="(default: the ranker for --mode; the regressor for a --target of three or more numbers, "
        "and the classifier for any other)",
    )
    groups.add_training(parser)
    parser.add_argument(
        "--stream",
        action="store_true",
        help="for a --target and files too large to hold: fit 4 million random rows, and take in the rest in batches",
    )
    add = parser.add_argument_group("for --model cmf").add_argument
    add(
        "--dims", type=values.dims, action="append", metavar="[COLUMN=]N", help="most positions of a mode (default: 64)"
    )
    add("--nnz", type=values.whole_number(1), metavar="N", help="positions of a random-indexed label (default: 4)")
    add("--centring", choices=("slice", "fibre"), help="(default: slice)")
    groups.add_reading(parser)


def _update(parser: argparse.ArgumentParser) -> None:
    """Add events or rows of side tables to a saved model. The file is replaced once the new one is complete."""
    groups.add_model(parser)
    groups.add_events(parser, required=False)
    add = parser.add_argument
    add("-o", "--output", metavar="MODEL", help="the model file to write (default: MODEL itself)")
    add("--target", metavar="COLUMN", help="the outcome, for a classifier or a regressor (default: that of fit)")
    add("--weight", metavar="COLUMN", help="each event's weight (default: that of fit)")
    groups.add_side_tables(parser)
    groups.add_roles(parser, "what a side table's new column is")
    add("--refit", action="store_true", help="have a ranker learn again from all that it holds (default: when due)")
    groups.add_ignore(parser)
    groups.add_threads(parser)
    groups.add_reading(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    """Score events with a saved model. The result is the input's rows with a score column."""
    groups.add_model(parser)
    groups.add_events(parser)
    parser.add_argument(
        "--target-class",
        metavar="CLASS",
        help="score a classifier's probability of this class (default: the yes of two, or the likeliest of more)",
    )
    groups.add_history(parser)
    groups.add_answering(parser)


def _recommend(parser: argparse.ArgumentParser) -> None:
    """List the best labels of one column for each context. A column that the contexts lack counts as unknown."""
    groups.add_model(parser)
    groups.add_events(parser, "CONTEXTS")
    add = parser.add_argument
    add("--mode", metavar="COLUMN", help="the column to rank (default: the ranker's own)")
    add("-k", type=values.whole_number(1), default=10, help="labels for each context (default: 10)")
    add("--exclude", metavar="FILE", help="events whose labels must not come again, such as the training log")
    add(
        "--exclude-on",
        type=values.name_list,
        metavar="A,B",
        help="the columns on which an event must match; needed if --exclude has more than two",
    )
    add("--candidates", metavar="FILE", help="the labels to rank, with their attributes (default: all that are known)")
    groups.add_history(parser)
    add(
        "--max-per",
        type=values.cap,
        action="append",
        metavar="COLUMN=N",
        help="for a ranker: the most items in a list with one label of an attribute, as in category=2",
    )
    add("--target-class", metavar="CLASS", help="rank by a classifier's probability of this class")
    groups.add_answering(parser)


def _explain(parser: argparse.ArgumentParser) -> None:
    """Say why each event has its score. The result is the input's rows with a column for each part of the score."""
    groups.add_model(parser)
    groups.add_events(parser)
    parser.add_argument("--target-class", metavar="CLASS", help="explain a classifier's score for this class")
    groups.add_history(parser)
    groups.add_answering(parser)


def _audience(parser: argparse.ArgumentParser) -> None:
    """List the users who are likeliest to have each item next. New items may come with their attributes."""
    groups.add_model(parser)
    groups.add_events(parser, "ITEMS")
    parser.add_argument("-k", type=values.whole_number(1), default=100, help="users for each item (default: 100)")
    groups.add_answering(parser)


def _similar(parser: argparse.ArgumentParser) -> None:
    """List each item's nearest others. New items may come with their attributes."""
    groups.add_model(parser)
    groups.add_events(parser, "ITEMS")
    parser.add_argument("-k", type=values.whole_number(1), default=10, help="others for each item (default: 10)")
    groups.add_answering(parser)


def _embeddings(parser: argparse.ArgumentParser) -> None:
    """Write a ranker's vector of unit length for each item or user, as for a vector store."""
    groups.add_model(parser)
    parser.add_argument("--column", metavar="COLUMN", help="the ranked column, which is the default, or the users'")
    groups.add_output(parser)
    groups.add_threads(parser)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    """Compare the model that fit would build with baselines, on held-out events."""
    groups.add_events(parser)
    groups.add_training(parser)
    add = parser.add_argument
    add("--model", choices=("classifier", "regressor", "ranker"), help="(default: as for fit)")
    add(
        "--split",
        choices=("auto", "random", "time", "last", "labels"),
        default="auto",
        help="hold out events at random, the latest, each user's last, or all those of some labels "
        "(default: auto, which is by time where there is a clock)",
    )
    add("--by", metavar="COLUMN", help="the column of times or labels to split by")
    add("--test", metavar="FILE", help="your own held-out events, in place of a split")
    add(
        "--given",
        type=values.name_list,
        metavar="A,B",
        help="for --mode: the columns that a request knows besides the user and the time",
    )
    add("-k", type=values.whole_number(1), default=10, help="the length of the lists for --mode (default: 10)")
    add("--plot", metavar="FILE", help="also draw the first metric")
    groups.add_output(parser)
    groups.add_reading(parser)


def _info(parser: argparse.ArgumentParser) -> None:
    """Describe this build or, given a model file, that model."""
    parser.add_argument("model", nargs="?", metavar="MODEL", help="a file that fit wrote")
    parser.add_argument("--json", action="store_true", help="print JSON")


def _bench(parser: argparse.ArgumentParser) -> None:
    """Run the paper's experiment and print its tables beside the published figures."""
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--data", metavar="PATH", help="the MovieLens 100K folder or zip")
    source.add_argument("--download", action="store_true", help="fetch MovieLens 100K into your cache")
    parser.add_argument("--runs", type=int, default=50, metavar="N", help="random splits to average (default: 50)")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the tables")
    parser.add_argument("--plot", metavar="FILE", help="also draw the AUROC table")

"""Every command's options. Nothing heavy is imported here, so that --help is quick."""

import argparse
from typing import NoReturn

import cmf_core
from cmf_core.cli import values
from cmf_core.cli.messages import UsageError


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="cmf-core", description="Context-aware prediction and ranking from logs of events.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command", required=True)
    for name, add_arguments, summary in (
        ("fit", _fit, "learn a model from a log of events, and save it"),
        ("predict", _predict, "score events with a saved model"),
        ("recommend", _recommend, "list the best labels of one column for each context"),
        ("evaluate", _evaluate, "compare the models with trivial baselines on held-out events"),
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
    _add_events_argument(parser)
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    parser.add_argument(
        "--model",
        choices=("classifier", "regressor", "ranker", "cmf"),
        help="(default: the ranker for --mode; the regressor for a --target of three or more numbers, "
        "and the classifier for any other)",
    )
    _add_training_arguments(parser)
    parser.add_argument(
        "--attributes",
        type=values.pair("item=genres,year"),
        action="append",
        metavar="COLUMN=A,B",
        help="the columns that describe another's labels (default: found in the data)",
    )
    parser.add_argument(
        "--user", metavar="COLUMN", help="for --mode: whose events they are (default: found in the data)"
    )
    add = parser.add_argument_group("for --model cmf").add_argument
    add(
        "--dims", type=values.dims, action="append", metavar="[COLUMN=]N", help="most positions of a mode (default: 64)"
    )
    add("--nnz", type=values.whole_number(1), metavar="N", help="positions of a random-indexed label (default: 4)")
    add("--centring", choices=("slice", "fibre"), help="(default: slice)")
    _add_reading_arguments(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    """Score events with a saved model. The result is the input's rows with a score column."""
    parser.add_argument("model", metavar="MODEL", help="a file that fit wrote")
    _add_events_argument(parser)
    parser.add_argument(
        "--target-class",
        metavar="CLASS",
        help="score a classifier's probability of this class (default: the last of two, or the likeliest of more)",
    )
    _add_output_arguments(parser)
    _add_threads_argument(parser)
    _add_reading_arguments(parser)


def _recommend(parser: argparse.ArgumentParser) -> None:
    """List the best labels of one column for each context. A column that the contexts lack counts as unknown."""
    parser.add_argument("model", metavar="MODEL", help="a file that fit wrote")
    _add_events_argument(parser, "CONTEXTS")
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
    add("--target-class", metavar="CLASS", help="rank by a classifier's probability of this class")
    add("--ignore", type=values.name_list, default=(), metavar="A,B", help="columns of the files to pass over")
    _add_output_arguments(parser)
    _add_threads_argument(parser)
    _add_reading_arguments(parser)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    """Hold out some of a log's events, and compare the models with trivial baselines on them."""
    _add_events_argument(parser)
    _add_training_arguments(parser)
    add = parser.add_argument
    add("--model", choices=("classifier", "regressor"), help="for --target (default: as for fit)")
    add(
        "--split",
        choices=("random", "time", "labels"),
        default="random",
        help="hold out events at random, the latest, or all those of some labels (default: random)",
    )
    add("--by", metavar="COLUMN", help="the column of times or labels to split by")
    add("-k", type=values.whole_number(1), default=10, help="the length of the lists for --mode (default: 10)")
    add("--plot", metavar="FILE", help="also draw the first metric")
    _add_output_arguments(parser)
    _add_reading_arguments(parser)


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


def _add_events_argument(parser: argparse.ArgumentParser, metavar: str = "EVENTS") -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar=metavar,
        help="CSV, TSV, JSON Lines, Parquet or workbooks, also compressed; a pattern; or - for standard input",
    )


def _add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading files", "Needed only for what a file cannot tell alone.").add_argument
    add("--names", type=values.name_list, metavar="A,B", help="the columns of a file that has no header")
    add("--skip", type=values.whole_number(0), metavar="N", help="lines above the header")
    add("--na", action="append", default=[], metavar="TEXT", help="text for a missing value, besides an empty cell")
    add("--encoding", type=values.encoding, metavar="NAME", help="such as cp1252")
    add("--delimiter", type=values.delimiter, metavar="TEXT", help="between cells, such as ';', tab or ::")
    add("--quoting", choices=("double", "backslash", "none"), help="how a quote within quotes is written")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    add("--keep-totals", action="store_true", help="read a last row that says Total as an event")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the first)")
    add(
        "--format",
        type=values.file_format,
        metavar="ENDING",
        help=f"{', '.join(values.FORMATS)} or, say, csv.gz (default: by name)",
    )
    add(
        "--multi",
        type=values.pair("genres=|"),
        action="append",
        default=[],
        metavar="COLUMN=SEPARATOR",
        help="a column whose cells hold several labels, as in 'genres=|'; a model remembers it",
    )


def _add_training_arguments(parser: argparse.ArgumentParser) -> None:
    task = parser.add_mutually_exclusive_group()
    task.add_argument("--target", metavar="COLUMN", help="predict this column, with a classifier or a regressor")
    task.add_argument("--mode", metavar="COLUMN", help="rank this column's labels, for a log with no ratings")
    parser.add_argument("--columns", type=values.name_list, metavar="A,B", help="learn from these alone (default: all)")
    parser.add_argument("--weight", metavar="COLUMN", help="each event's weight")
    parser.add_argument(
        "--role",
        type=values.role,
        action="append",
        default=[],
        metavar="COLUMN=ROLE",
        help=f"{', '.join(values.ROLES)} (default: fractions are numbers, dates are times, all else is labels)",
    )
    parser.add_argument("--seed", type=values.whole_number(0), default=0, metavar="N", help="(default: 0)")
    _add_threads_argument(parser)


def _add_threads_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threads", type=values.whole_number(1), metavar="N", help="for the model (default: every core)"
    )


def _add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help=".csv, .tsv or .parquet (default: standard output)")
    parser.add_argument("--raw", action="store_true", help="write cells such as =1+1 without a leading apostrophe")

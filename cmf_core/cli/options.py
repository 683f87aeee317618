"""Options that several commands share."""

import argparse
import codecs
import os
from collections.abc import Callable, Sequence

from cmf_core.cli.messages import UsageError
from cmf_core.files.options import ReadOptions

_FORMATS = ("csv", "tsv", "jsonl", "parquet", "xlsx")
_ROLES = ("label", "number", "time", "ignore")


def add_events_argument(parser: argparse.ArgumentParser, metavar: str = "EVENTS") -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar=metavar,
        help="CSV, TSV, JSON Lines, Parquet or xlsx files, also compressed; a pattern; or - for standard input",
    )


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading files", "Needed only for what a file cannot tell alone.").add_argument
    add("--names", type=name_list, metavar="A,B", help="the columns of a file that has no header")
    add("--skip", type=whole_number(0), metavar="N", help="lines above the header")
    add("--na", action="append", default=[], metavar="TEXT", help="text for a missing value, besides an empty cell")
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1252")
    add("--delimiter", type=_delimiter, metavar="TEXT", help="between cells, such as ';', tab or ::")
    add("--quoting", choices=("double", "backslash", "none"), help="how a quote within quotes is written")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the first)")
    add("--format", type=_format, metavar="ENDING", help=f"{', '.join(_FORMATS)} or, say, csv.gz (default: by name)")
    add(
        "--multi",
        type=pair("genres=|"),
        action="append",
        default=[],
        metavar="COLUMN=SEPARATOR",
        help="a column whose cells hold several labels, as in 'genres=|'; a model remembers it",
    )


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    task = parser.add_mutually_exclusive_group()
    task.add_argument("--target", metavar="COLUMN", help="predict this column, with a classifier or a regressor")
    task.add_argument("--mode", metavar="COLUMN", help="rank this column's labels, for a log with no ratings")
    parser.add_argument("--columns", type=name_list, metavar="A,B", help="learn from these alone (default: all)")
    parser.add_argument("--weight", metavar="COLUMN", help="each event's weight")
    parser.add_argument(
        "--role",
        type=_role,
        action="append",
        default=[],
        metavar="COLUMN=ROLE",
        help=f"{', '.join(_ROLES)} (default: fractions are numbers, dates are times, all else is labels)",
    )
    parser.add_argument("--seed", type=whole_number(0), default=0, metavar="N", help="(default: 0)")
    add_threads_argument(parser)


def add_threads_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=whole_number(1), metavar="N", help="for the model (default: every core)")


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help=".csv, .tsv or .parquet (default: standard output)")
    parser.add_argument("--raw", action="store_true", help="write cells such as =1+1 without a leading apostrophe")


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    options = ReadOptions(**{name: value for name, value in vars(arguments).items() if name in ReadOptions._fields})
    if options.names and len(set(options.names)) < len(options.names):
        raise UsageError("--names holds a name twice")
    return options._replace(na=tuple(options.na))


def check_output(path: str | None, inputs: Sequence[str]) -> None:
    """Refuse, before the work, a file that cannot be written or that is needed."""
    if path is None or path == "-":
        return
    folder = os.path.dirname(path) or "."
    if os.path.isdir(path):
        raise UsageError(f"cannot write {path}: it is a folder")
    if not os.path.isdir(folder):
        raise UsageError(f"cannot write {path}: the folder {folder} does not exist")
    if os.path.isfile(path) and any(os.path.isfile(other) and os.path.samefile(path, other) for other in inputs):
        raise UsageError(f"cannot write {path}: it is also an input")


def name_list(text: str) -> tuple[str, ...]:
    names = tuple(name.strip() for name in text.split(","))
    if not all(names):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of names, such as user,item")
    return names


def whole_number(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return read


def pair(example: str) -> Callable[[str], tuple[str, str]]:
    def read(text: str) -> tuple[str, str]:
        name, _, value = text[:-1].rpartition("=")  # the value may itself be "="
        if not name:
            raise argparse.ArgumentTypeError(f"{text!r} is not of the form {example!r}")
        return name.strip(), value + text[-1]

    return read


def _role(text: str) -> tuple[str, str]:
    name, role = pair("price=number")(text)
    if role not in _ROLES:
        raise argparse.ArgumentTypeError(f"the role must be one of {', '.join(_ROLES)}, not {role!r}")
    return name, role


def _encoding(text: str) -> str:
    try:
        "a".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a known encoding") from None
    return codecs.lookup(text).name


def _delimiter(text: str) -> str:
    if not text or set(text) & set('"\r\n'):
        raise argparse.ArgumentTypeError(f"{text!r} cannot stand between cells")
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def _format(text: str) -> str:
    if text.lower().partition(".")[0] not in _FORMATS:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(_FORMATS)}, with or without .gz")
    return text

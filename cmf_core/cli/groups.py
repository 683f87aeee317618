"""The options that several commands share. Nothing heavy is imported here, so that --help is quick."""

import argparse

from cmf_core.cli import values


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that fit wrote")


def add_events(parser: argparse.ArgumentParser, metavar: str = "EVENTS", required: bool = True) -> None:
    parser.add_argument(
        "files",
        nargs="+" if required else "*",
        metavar=metavar,
        help="CSV, TSV, JSON Lines, Parquet or workbooks, also compressed; a pattern; or - for standard input",
    )


def add_reading(parser: argparse.ArgumentParser) -> None:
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


def add_training(parser: argparse.ArgumentParser) -> None:
    task = parser.add_mutually_exclusive_group()
    task.add_argument("--target", metavar="COLUMN", help="predict this column, with a classifier or a regressor")
    task.add_argument("--mode", metavar="COLUMN", help="rank this column's labels, for a log with no ratings")
    parser.add_argument(
        "--columns", type=values.name_list, metavar="A,B", help="learn from these of the log (default: all)"
    )
    parser.add_argument("--weight", metavar="COLUMN", help="each event's weight")
    add_roles(parser, "what a column is")
    parser.add_argument(
        "--attributes",
        type=values.named_list("item=genres,year"),
        action="append",
        metavar="COLUMN=A,B",
        help="the log's columns that describe another's labels (default: found in the data)",
    )
    parser.add_argument("--seed", type=values.whole_number(0), default=0, metavar="N", help="(default: 0)")
    add_threads(parser)
    add_ranker(parser)


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threads", type=values.whole_number(1), metavar="N", help="for the model (default: every core)"
    )


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help=".csv, .tsv or .parquet (default: standard output)")
    parser.add_argument("--raw", action="store_true", help="write cells such as =1+1 without a leading apostrophe")


def add_ranker(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for --mode")
    add = group.add_argument
    add("--user", metavar="COLUMN", help="whose events they are (default: found in the data)")
    clock = group.add_mutually_exclusive_group().add_argument
    clock("--time", metavar="COLUMN", help="when they happened (default: the log's one column of times)")
    clock("--no-time", action="store_true", default=None, help="take no column as the clock")
    add("--order", metavar="COLUMN", help="numbers that order each user's events, alone or within one time")
    add(
        "--goal",
        type=values.named_list("action=buy,cart"),
        action="append",
        metavar="COLUMN=A,B",
        help="the events that lists should predict; the others are evidence (default: all)",
    )
    add("--repeats", choices=("yes", "no", "auto"), help="whether a user's own items may come again (default: auto)")
    add_side_tables(group)


def add_side_tables(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--items", metavar="FILE", help="a row for each item: labels, numbers, text and embeddings")
    parser.add_argument("--users", metavar="FILE", help="the same for each user")


def add_roles(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--role",
        type=values.role,
        action="append",
        default=[],
        metavar="COLUMN=ROLE",
        help=f"{purpose}: {', '.join(values.ROLES)}, or with a notation, as in when=time:%%d/%%m/%%y "
        "(default: found from its values)",
    )


def add_history(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--history", metavar="FILE", help="for a ranker: events that count as their users' latest, such as carts"
    )


def add_ignore(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ignore", type=values.name_list, default=(), metavar="A,B", help="columns of the files to pass over"
    )


def add_answering(parser: argparse.ArgumentParser) -> None:
    """For a command that puts files to a saved model."""
    add_ignore(parser)
    add_output(parser)
    add_threads(parser)
    add_reading(parser)

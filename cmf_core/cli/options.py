"""What several commands do with their options."""

import argparse
import os
import sys
from collections.abc import Sequence

from cmf_core.cli.messages import UsageError
from cmf_core.files.opening import STANDARD_INPUT, matching_files
from cmf_core.files.options import ReadOptions
from cmf_core.tables.roles import check_role

_TABLE_OPTIONS = ("items", "users", "test", "history", "exclude", "candidates")


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    options = ReadOptions(**{name: value for name, value in vars(arguments).items() if name in ReadOptions._fields})
    if options.names and len(set(options.names)) < len(options.names):
        raise UsageError("--names holds a name twice")
    return options._replace(na=tuple(options.na))


def input_files(arguments: argparse.Namespace) -> list[str]:
    """The names and patterns of all the tables that a command reads."""
    names = [*getattr(arguments, "files", ()), *filter(None, map(vars(arguments).get, _TABLE_OPTIONS))]
    if names.count(STANDARD_INPUT) > 1:
        raise UsageError("only one file can be standard input")
    return names


def given_options(arguments: argparse.Namespace, names: Sequence[str]) -> list[str]:
    """Those of some options that the command has and was given, as they are typed."""
    return [f"--{name.replace('_', '-')}" for name in names if getattr(arguments, name, None)]


def checked_roles(arguments: argparse.Namespace) -> dict[str, str]:
    try:
        return {name: check_role(role, f"--role {name}") for name, role in arguments.role}
    except ValueError as error:
        raise UsageError(str(error)) from None


def check_output(path: str | None, inputs: Sequence[str]) -> None:
    """Refuse, before the work, a file that cannot be written or that a name or pattern in `inputs` stands for."""
    if path is None or path == "-":
        return
    folder = os.path.dirname(path) or "."
    if os.path.isdir(path):
        raise UsageError(f"cannot write {path}: it is a folder")
    if not os.path.isdir(folder):
        raise UsageError(f"cannot write {path}: the folder {folder} does not exist")
    if os.path.isfile(path) and any(_is_same(path, other) for name in inputs for other in matching_files(name)):
        raise UsageError(f"cannot write {path}: it is also an input; give the output another name")


def _is_same(path: str, other: str) -> bool:
    """Standard input may be a file too, as after `< events.csv`."""
    try:
        return os.path.samestat(os.stat(path), os.stat(sys.stdin.fileno() if other == STANDARD_INPUT else other))
    except OSError:
        return False

"""What several commands do with their options."""

import argparse
import os
import sys
from collections.abc import Sequence

from cmf_core.cli.messages import UsageError
from cmf_core.files.opening import STANDARD_INPUT, matching_files
from cmf_core.files.options import ReadOptions


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    options = ReadOptions(**{name: value for name, value in vars(arguments).items() if name in ReadOptions._fields})
    if options.names and len(set(options.names)) < len(options.names):
        raise UsageError("--names holds a name twice")
    return options._replace(na=tuple(options.na))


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
        raise UsageError(f"cannot write {path}: it is also an input; give -o another name")


def _is_same(path: str, other: str) -> bool:
    """Standard input may be a file too, as after `< events.csv`."""
    try:
        return os.path.samestat(os.stat(path), os.stat(sys.stdin.fileno() if other == STANDARD_INPUT else other))
    except OSError:
        return False

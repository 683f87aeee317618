"""Errors and warnings as single lines on standard error, in the command line's own terms."""

import io
import os
import re
import sys
import warnings
from collections.abc import Callable

from cmf_core.files.errors import FileError, FileWarning

FAILED, MISUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141

# The models' messages name Python's arguments. Each pattern is tried outside quotes, so no label or column changes.
_WORDS = {
    "exclude_on": "--exclude-on",
    "target_class": "--target-class",
    "sample_weight": "--weight",
    "random_state": "--seed",
    "n_threads": "--threads",
    "CMFRanker": "the ranker (fit --mode)",
    "CMFClassifier": "the classifier (--model classifier)",
    "CMFRegressor": "the regressor (--model regressor)",
    "dims": "--dims",
    "nnz": "--nnz",
    "roles": "--role",
    "y": "the --target",
    "needs by": "needs --by",
}
_FIRST_WORDS = "mode|user|exclude|candidates|attributes|target|split|by|rank"
_QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")"""
_PYTHON_TERMS = re.compile(
    rf"roles=\{{(?P<column>{_QUOTED}): '(?P<role>\w+)'\}}"
    rf"|(?P<keyword>exclude_on|dims|nnz|by|split|model|mode|target)=(?P<value>\[[^]]*]|\{{[^}}]*\}}|{_QUOTED}|\w+)"
    rf"|{_QUOTED}"
    rf"|(?<![\w./\\-])(?P<word>{'|'.join(_WORDS)})(?![\w/\\]|\.\w)"
    rf"|^(?P<first>{_FIRST_WORDS})(?= (?:must|names|has|lacks|is))"
)


class UsageError(ValueError):
    """The options do not fit each other, or the file."""


def note(message: str) -> None:
    print(message, file=sys.stderr)


def in_option_terms(message: str) -> str:
    def translate(found: re.Match[str]) -> str:
        if found["role"]:
            return f"--role {found['column'][1:-1]}={found['role']}"
        if found["keyword"]:
            value = re.sub(r"""[][{}'"]""", "", found["value"]).replace(", ", ",").replace(": ", "=")
            return f"--{found['keyword'].replace('_', '-')} {value}"
        return f"--{found['first']}" if found["first"] else _WORDS.get(found["word"], found[0])

    return _PYTHON_TERMS.sub(translate, message)


def run_reporting(run: Callable[[], None]) -> int:
    """The exit status of a command. CMF_CORE_TRACEBACK=1 lets its errors through."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    shown: set[str] = set()

    def show_once(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            _report("warning", str(message) if isinstance(message, FileWarning) else in_option_terms(str(message)))

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show_once
        try:
            run()
            sys.stdout.flush()
        except KeyboardInterrupt:
            return INTERRUPTED
        except BrokenPipeError:
            return PIPE_CLOSED
        except Exception as error:
            if os.environ.get("CMF_CORE_TRACEBACK"):
                raise
            _report("error", _describe(error))
            return MISUSED if isinstance(error, UsageError) else FAILED
        finally:
            _settle_output()
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, UsageError | FileError | OSError | ImportError):
        return str(error)
    if isinstance(error, ValueError | TypeError | MemoryError):
        return in_option_terms(str(error) or "out of memory")
    return f"unexpected {type(error).__name__}: {error} (set CMF_CORE_TRACEBACK=1 to see where)"


def _report(level: str, message: str) -> None:
    line = "".join(character if character.isprintable() else " " for character in message.strip())
    note(f"cmf-core: {level}: {line}")


def _settle_output() -> None:
    """Drop output that cannot be written, or Python fails on it again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

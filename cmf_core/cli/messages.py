"""Errors and warnings as single lines on standard error, and the exit status."""

import io
import os
import sys
import warnings
from collections.abc import Callable

FAILED, MISUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


class UsageError(ValueError):
    """The options do not fit each other, or the file."""


def note(message: str) -> None:
    print(message, file=sys.stderr)


def run_reporting(run: Callable[[], None]) -> int:
    """The exit status of a command. CMF_CORE_TRACEBACK=1 lets its errors through."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    shown: set[str] = set()

    def show_once(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            _report("warning", str(message))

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
    if isinstance(error, ValueError | TypeError | MemoryError | OSError | ImportError):
        return str(error) or "out of memory"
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

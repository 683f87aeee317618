"""The `cmf-core` command. `parser` and `groups` have the options, and each command's module has its `run`."""

from collections.abc import Sequence
from importlib import import_module

from cmf_core.cli.messages import run_reporting
from cmf_core.cli.parser import build_parser
from cmf_core.cli.startup import shorten_startup


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. Without `argv`, the process is taken to be the command's own."""
    if argv is None:
        shorten_startup()

    def run() -> None:
        arguments = build_parser().parse_args(argv)
        import_module(f"cmf_core.cli.{arguments.command}").run(arguments)

    return run_reporting(run)

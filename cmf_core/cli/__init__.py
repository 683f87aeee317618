"""The `cmf-core` command. Each command is a module with `add_arguments` and `run`, which imports what is heavy."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from cmf_core.cli.messages import UsageError, run_reporting

COMMANDS = {
    "fit": "learn a model from a log of events, and save it",
    "predict": "score events with a saved model",
    "recommend": "list the best labels of one column for each context",
    "evaluate": "compare the models with trivial baselines on held-out events",
    "info": "describe this build, or a saved model",
    "bench": "reproduce the paper's experiment",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {self.prog} --help")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        print("cmf-core", import_module("cmf_core").__version__)
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""

    def run() -> None:
        arguments = _parser().parse_args(argv)
        arguments.run(arguments)

    return run_reporting(run)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="cmf-core", description="Context-aware prediction and ranking from logs of events.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        module = import_module(f"cmf_core.cli.{name}")
        command = commands.add_parser(name, help=summary, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser

"""The `cmf-core` command. Each command is a module with `add_arguments` and `run`, which imports what is heavy."""

import argparse
from collections.abc import Sequence
from importlib import import_module

COMMANDS = {
    "bench": "reproduce the paper's MovieLens experiment",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="cmf-core")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        import_module(f"cmf_core.cli.{name}").add_arguments(commands.add_parser(name, help=summary))
    arguments = parser.parse_args(argv)
    import_module(f"cmf_core.cli.{arguments.command}").run(arguments)
    return 0

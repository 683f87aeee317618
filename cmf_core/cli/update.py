"""`cmf-core update`: a saved model takes in more events, or rows of side tables."""

import argparse
from contextlib import closing
from typing import Any

from cmf_core.cli.choices import summary
from cmf_core.cli.classes import read_targets
from cmf_core.cli.columns import read_weights, require_columns
from cmf_core.cli.messages import UsageError, note
from cmf_core.cli.options import check_output, checked_roles, input_files
from cmf_core.cli.saved import SavedModel, load_for
from cmf_core.cli.sides import check_key, read_sides, side_table, with_numbers
from cmf_core.files.rows import Rows
from cmf_core.storage.migrations import command_notes
from cmf_core.tables.table import Table


def run(arguments: argparse.Namespace) -> None:
    output, inputs = arguments.output or arguments.model, input_files(arguments)
    if output == "-":
        raise UsageError("-o must name a file for the model")
    if not (inputs or arguments.refit):
        raise UsageError("say what to update with: a file of events, --items, --users or --refit")
    check_output(output, inputs)

    model = load_for(arguments)
    before, n_before, notes = model.get_params(), model.n_events_, command_notes(model.metadata)
    target, weight = arguments.target or notes.get("target"), arguments.weight or notes.get("weight")
    if arguments.target is not None and not hasattr(model, "predict"):
        raise UsageError(f"--target is for a classifier or a regressor, and this model is a {model.kind}")
    if target is None and hasattr(model, "predict"):
        raise UsageError("this model was fitted in Python, so name the outcome's column with --target")
    described = [name for name, _ in (*arguments.role, *arguments.multi)] if arguments.items or arguments.users else []
    saved = SavedModel(model, arguments, [*filter(None, [target, weight]), *described])
    if arguments.refit:
        model.set_params(auto_refit=False)  # or it might learn twice

    sides = _side_tables(saved, arguments)
    if arguments.files:
        with closing(saved.batches(arguments.files, "updating")) as batches:
            for rows in batches:
                sides = {} if _add_events(saved, rows, target, weight, sides) else sides
    if sides:
        model.partial_fit(**sides)
    if arguments.refit:
        model.refit()
    model.set_params(**{name: value for name, value in before.items() if name != "roles"}).save(output)
    note(f"{output}: {model.n_events_ - n_before:,} more events; {summary(model)}")


def _add_events(saved: SavedModel, rows: Rows, target: str | None, weight: str | None, sides: dict[str, Table]) -> bool:
    """Whether there were any. A quiet day's file has none, and is no error."""
    require_columns(rows, [*saved.roles, *filter(None, [target, weight])], "the model needs")
    weights = read_weights(rows, weight, saved.reading)
    if not len(rows) or (weights is not None and not weights.any()):
        return False
    model = saved.model
    outcomes = [] if target is None else [read_targets(model, saved.table(rows, [target]), target)]
    model.partial_fit(saved.table(rows, saved.roles), *outcomes, **sides, sample_weight=weights)
    return True


def _side_tables(saved: SavedModel, arguments: argparse.Namespace) -> dict[str, Table]:
    """A column that the ranker has not met becomes an attribute, and the model remembers how it was read."""
    model, files, roles = saved.model, read_sides(arguments, saved.options, ()), checked_roles(arguments)
    new = [name for rows in files.values() for name in rows.table.column_names if name not in saved.readable]
    if fixed := [name for name in roles if name not in new or name in saved.unused]:
        raise UsageError(f"--role names {fixed[0]!r}, but only a new column of --items or --users can still take one")
    if strange := [
        name for name, _ in arguments.multi if name in saved.separators and name not in (*new, *saved.readable)
    ]:
        raise UsageError(f"--multi names {strange[0]!r}, which is neither in the model nor in a side table")
    tables = {}
    for side, rows in files.items():
        check_key(rows, side, model.mode_ if side == "items" else model.user_, saved.reading)
        if len(rows):
            left_out, settled = [*saved.unused, *saved.ignored], [*saved.readable, *roles]
            table = with_numbers(side_table(rows, saved.reading, saved.separators, left_out, settled), saved.embeddings)
            tables[side] = table.renamed([saved.names.get(str(name), name) for name in table.names])
    if roles:
        model.set_params(roles={**(model.roles or {}), **roles})
    if separators := {name: mark for name, mark in arguments.multi if name in new}:
        notes: dict[str, Any] = command_notes(model.metadata)
        model.metadata["command_line"] = notes | {"multi": notes.get("multi", {}) | separators}
    return tables

"""`cmf-core recommend`: a list for each context."""

import argparse
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from cmf_core.arrays.types import Name
from cmf_core.cli.asking import history_argument, items_table, known_table
from cmf_core.cli.classes import class_argument
from cmf_core.cli.columns import require_columns
from cmf_core.cli.messages import UsageError
from cmf_core.cli.results import write_lists
from cmf_core.cli.saved import SavedModel
from cmf_core.cli.sides import attributes_of
from cmf_core.files.names import respell
from cmf_core.files.rows import Rows
from cmf_core.files.source import read_whole
from cmf_core.tables.table import list_names


def run(arguments: argparse.Namespace) -> None:
    if arguments.exclude_on and arguments.exclude is None:
        raise UsageError("--exclude-on needs --exclude")
    saved = SavedModel.to_answer(arguments)
    mode, spellings = _ranked_column(saved, arguments.mode), saved.options.expected
    settings: dict[str, Any] = {"mode": saved.names[mode], "k": arguments.k}
    settings |= class_argument(saved.model, arguments.target_class) | history_argument(saved, arguments)
    if arguments.candidates is not None:
        candidates = read_whole([arguments.candidates], saved.options)
        settings["candidates"] = items_table(saved, candidates, mode, "--candidates")
    if arguments.max_per is not None:
        settings["max_per"] = {_capped_column(saved, name): most for name, most in arguments.max_per}
    keys: list[str] = []
    if arguments.exclude is not None:
        events = read_whole([arguments.exclude], saved.options._replace(encoded=True))
        keys = _exclusion_keys(events, respell(arguments.exclude_on or (), spellings), mode, saved)
        settings["exclude"] = saved.table(events, [*keys, mode])
        settings["exclude_on"] = settings["exclude"].names

    def lists_for(rows: Rows) -> pa.Table:
        require_columns(rows, keys, "--exclude is matched on")
        return saved.model.recommend(known_table(saved, rows, saved.readable), **settings)

    write_lists(saved, arguments, "recommending", mode, lists_for)


def _capped_column(saved: SavedModel, given: str) -> Name:
    labelled = [str(own.mode.column) for own in attributes_of(saved.model, "items") if own.mode.part == "label"]
    (name,) = [given] if given in labelled else respell([given], labelled)
    if name not in labelled:
        present = f"only {list_names(labelled)}" if labelled else "none; fit with --items or --attributes"
        raise UsageError(f"--max-per names {given!r}, but needs an attribute of labels, and the items have {present}")
    return saved.names[name]


def _ranked_column(saved: SavedModel, given: str | None) -> str:
    model = saved.model
    rankable = [name for name, role in saved.roles.items() if role == "label"]
    if hasattr(model, "mode_"):
        rankable, given = [str(model.mode_)], given or str(model.mode_)
    if given is None or (mode := saved.column(given, "--mode")) not in rankable:
        raise UsageError(f"--mode must name the column to rank, one of {list_names(rankable)}")
    if hasattr(type(model), "indexes_"):
        n_labels, dim = model.indexes_[model.modes_.index(saved.names[mode])].shape
        if n_labels > dim:
            raise UsageError(
                f"this CMF has hashed the {n_labels} labels of {mode!r} into {dim} positions, and cannot rank them; "
                f"fit it with --dims {mode}={n_labels}, or fit the ranker with --mode {mode}"
            )
    return mode


def _exclusion_keys(events: Rows, given: Sequence[str], mode: str, saved: SavedModel) -> list[str]:
    """The columns, besides the ranked one, on which an excluded event must match a context."""

    require_columns(events, [mode, *given], "--exclude needs")
    present = events.table.column_names
    keys = [name for name in dict.fromkeys(given or present) if name != mode]
    if not given and len(keys) > 1:
        likely = next((name for name in keys if saved.roles.get(name) == "label"), keys[0])
        raise UsageError(
            f"{events.file} has the columns {list_names(present)}; say which must match, "
            f"as in --exclude-on {likely},{mode}"
        )
    return [saved.column(name, "--exclude-on" if given else events.file) for name in keys]

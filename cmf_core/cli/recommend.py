"""`cmf-core recommend`: a list for each context."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from cmf_core.base.recommend import RESULT_COLUMNS
from cmf_core.cli.columns import require_columns
from cmf_core.cli.messages import UsageError
from cmf_core.cli.options import check_output
from cmf_core.cli.saved import SavedModel
from cmf_core.files.names import respell
from cmf_core.files.rows import Rows
from cmf_core.files.source import read_whole
from cmf_core.files.writing import write_tables
from cmf_core.tables.arrays import combined, to_arrow, to_numpy
from cmf_core.tables.table import list_names

_RESULT_ROWS = 1 << 21  # of one batch


def run(arguments: argparse.Namespace) -> None:
    if arguments.exclude_on and arguments.exclude is None:
        raise UsageError("--exclude-on needs --exclude")
    if [*arguments.files, arguments.exclude, arguments.candidates].count("-") > 1:
        raise UsageError("only one file can be standard input")

    others = filter(None, [arguments.model, arguments.exclude, arguments.candidates])
    check_output(arguments.output, [*arguments.files, *others])
    saved = SavedModel(arguments, arguments.ignore)
    with closing(saved.batches(arguments.files, "recommending", max(_RESULT_ROWS // arguments.k, 1))) as batches:
        write_tables(_lists(saved, batches, arguments), arguments.output, arguments.raw)


def _lists(saved: SavedModel, batches: Iterator[Rows], arguments: argparse.Namespace) -> Iterator[pa.Table]:
    mode, spellings = _ranked_column(saved, arguments.mode), saved.options.expected
    ignored = respell(arguments.ignore, spellings)
    settings: dict[str, Any] = {"mode": saved.names[mode], "k": arguments.k}
    if (position := saved.class_position(arguments.target_class)) is not None:
        settings["target_class"] = saved.model.classes_[position]
    elif saved.is_classifier and len(saved.model.classes_) > 2:
        raise UsageError(f"say which class to rank by, as in --target-class {saved.model.classes_[-1]}")
    if arguments.candidates is not None:
        candidates = read_whole([arguments.candidates], saved.options)
        require_columns(candidates, [mode], "--candidates needs")
        settings["candidates"] = saved.table(candidates, _known_columns(saved, candidates, ignored))
    keys: list[str] = []
    if arguments.exclude is not None:
        events = read_whole([arguments.exclude], saved.options._replace(encoded=True))
        keys = _exclusion_keys(events, respell(arguments.exclude_on or (), spellings), mode, saved)
        settings["exclude"] = saved.table(events, [*keys, mode])
        settings["exclude_on"] = settings["exclude"].names

    first_row = 0
    for rows in batches:
        require_columns(rows, keys, "--exclude is matched on")
        lists = saved.model.recommend(saved.table(rows, _known_columns(saved, rows, ignored)), **settings)
        numbers = to_numpy(combined(lists["row"]), np.int64)
        shown = [name for name in rows.table.column_names if name not in (mode, *RESULT_COLUMNS)]
        contexts = {name: rows.table[name].take(lists["row"]) for name in shown}
        results = {name: lists[name] for name in (mode, "score", "rank")}
        yield pa.table({"row": to_arrow(numbers + first_row), **contexts, **results})
        first_row += len(rows)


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


def _known_columns(saved: SavedModel, rows: Rows, ignored: Sequence[str]) -> list[str]:
    """A column that `fit` never saw may be a misspelt one, so it is not passed over unasked."""

    names = [name for name in rows.table.column_names if name not in ignored]
    known = [name for name in names if name in saved.roles]
    if not known:
        raise UsageError(
            f"{rows.file} has the columns {list_names(rows.table.column_names)}, and none of the model's "
            f"{list_names(list(saved.roles))}; if it has no header, give --names"
        )
    if strange := [name for name in names if name not in saved.roles and name not in saved.unused]:
        raise UsageError(
            f"{rows.file} has the column {list_names(strange)}, which is not among the model's "
            f"{list_names(list(saved.roles))}; pass over it with --ignore {','.join(strange)}"
        )
    return known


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

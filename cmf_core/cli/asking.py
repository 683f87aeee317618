"""Which of a file's columns go to a saved model, as contexts, events, items or a history."""

import argparse
from collections.abc import Sequence

from cmf_core.cli.columns import require_columns
from cmf_core.cli.messages import UsageError
from cmf_core.cli.saved import SavedModel
from cmf_core.files.errors import warn
from cmf_core.files.rows import Rows
from cmf_core.files.source import read_whole
from cmf_core.tables.table import Table, list_names


def known_table(saved: SavedModel, rows: Rows, wanted: Sequence[str], passed: Sequence[str] = ()) -> Table:
    """Any of the wanted columns. One that `fit` never saw may be a misspelt one, so it is not passed over unasked."""
    names = [name for name in rows.table.column_names if name not in saved.ignored]
    known = [name for name in names if name in wanted]
    if not known:
        raise UsageError(
            f"{rows.file} has the columns {list_names(rows.table.column_names)}, and none of the model's "
            f"{list_names(wanted)}; if it has no header, give --names"
        )
    if strange := [name for name in names if name not in (*wanted, *saved.unused, *passed)]:
        raise UsageError(
            f"{rows.file} has the column {list_names(strange)}, which is not among the model's "
            f"{list_names(wanted)}; pass over it with --ignore {','.join(strange)}"
        )
    return saved.table(rows, known)


def items_table(saved: SavedModel, rows: Rows, mode: str, asker: str) -> Table:
    """Labels of the ranked column, and their attributes."""
    require_columns(rows, [mode], f"{asker} needs")
    ranks = hasattr(saved.model, "mode_")
    return known_table(saved, rows, [mode, *map(str, saved.model.attributes_)] if ranks else saved.readable)


def events_table(saved: SavedModel, rows: Rows) -> Table:
    """Events to score, which may hold any other columns too. A ranker needs only the user and the item."""
    model, present = saved.model, [name for name in rows.table.column_names if name not in saved.ignored]
    if not hasattr(model, "mode_"):
        require_columns(rows, saved.roles, "the model needs")
        return saved.table(rows, saved.roles)
    require_columns(rows, _keys(saved), "the model needs")
    strange = [name for name in present if name not in (*saved.readable, *saved.unused)]
    telling = [str(name) for name in (model.time_, *model.contexts_) if name in model.roles_]
    if strange and (lacking := [name for name in telling if name not in rows.table.column_names]):
        warn(
            f"{rows.file} lacks {list_names(lacking)}, which counts as unknown, and has {list_names(strange)}, which "
            f"the model does not read; rename it, or give --ignore {','.join(strange)}"
        )
    return saved.table(rows, [name for name in present if name in saved.readable])


def history_argument(saved: SavedModel, arguments: argparse.Namespace) -> dict[str, Table]:
    """The keyword for a ranker's call, if there is a --history."""
    if arguments.history is None:
        return {}
    rows = read_whole([arguments.history], saved.options)
    require_columns(rows, [*_keys(saved), *map(str, saved.model.goal or ())], "--history needs")
    return {"history": known_table(saved, rows, list(saved.roles), saved.readable)}


def _keys(saved: SavedModel) -> list[str]:
    return [str(name) for name in (saved.model.user_, saved.model.mode_) if name is not None]

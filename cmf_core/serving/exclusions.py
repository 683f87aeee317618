"""Which candidates each context must not get."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.types import Array, ArrowArray, Name, SparseArray, TableLike
from cmf_core.flattenings.sparse import Sparse
from cmf_core.reporting.warnings import warn
from cmf_core.runtime.threads import map_in_threads, thread_count
from cmf_core.tables.arrays import is_valid
from cmf_core.tables.cells import Cells, read_cells
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.numbering import Numbering, numbering_of, renumber
from cmf_core.tables.spelling import respelled
from cmf_core.tables.table import Table, as_table, list_names, naming
from cmf_core.tables.vocabulary import Vocabulary


def exclusions(
    encoder: Encoder,
    exclude: TableLike,
    exclude_on: Any,
    contexts: Table,
    mode: Name,
    find_candidates: Callable[[ArrowArray], Array],
    n_candidates: int,
    n_threads: int | None,
) -> tuple[Sparse, SparseArray] | None:
    """Each context's group, and each group's excluded candidates. Labels match by text, known to the model or not."""
    events = as_table(exclude, "exclude").with_index(encoder.columns)
    if events.n_rows == 0:
        return None
    if not events.named:
        by_position = [name for name in encoder.roles if name == mode or name in contexts.columns]
        if len(events.columns) in (1, len(by_position)):
            events = events.renamed([mode] if len(events.columns) == 1 else by_position)
        else:
            events = encoder.match(events, "exclude")
    keys = key_columns(events, exclude_on, contexts, mode)
    threads = thread_count(n_threads, events.n_rows)
    labels, *columns = map_in_threads(lambda name: _cells(events, name, name == mode), [mode, *keys], threads)
    labels = _spelled_as(find_candidates, labels, encoder, mode)
    places = find_candidates(labels.texts)
    if (places < 0).all():
        encoder.find(encoder.position(mode, "mode"), labels)  # warns if the model knows none of them either

    of_context, of_event, n_groups = np.zeros(contexts.n_rows, np.int32), np.zeros(events.n_rows, np.int32), 1
    owner = max(keys, key=lambda key: len(_vocabulary(encoder, key)), default=None)
    for position, (key, theirs) in enumerate(zip(keys, columns, strict=True)):
        ours = single_labels(contexts, key)
        if contexts.source.untyped:
            ours = respelled(ours, _vocabulary(encoder, key).find)
        asked = partial(_find, numbering_of(ours.texts))
        theirs = _spelled_as(asked, theirs, encoder, key)
        numbers = asked(theirs.texts)
        known = _vocabulary(encoder, key)
        if (numbers < 0).all() and len(known) and (known.find(theirs.texts) < 0).all():
            warn(f"no {key!r} in exclude is among the contexts or known to the model, so nothing is excluded")
        if key == owner:
            numbers = np.where(is_valid(theirs.texts), numbers, -1)  # events with no owner are not one person's
        matched = numbers.take(theirs.codes)
        if position == 0:
            of_context, of_event, n_groups = ours.codes, matched, len(ours.texts)
            continue
        size = np.int64(len(ours.texts))
        joint = np.where((of_event < 0) | (matched < 0), -1, of_event * size + matched)
        groups, _ = renumber(np.concatenate([of_context * size + ours.codes, joint]))
        of_context, of_event = groups[: contexts.n_rows], groups[contexts.n_rows :]
        n_groups = int(of_context.max(initial=0)) + 1
        of_event = np.where(of_event < n_groups, of_event, -1)

    rows, labels = labels.exploded()
    numbers, of_event = places.take(labels.codes), of_event[rows]
    kept = (of_event >= 0) & (numbers >= 0)
    banned = sp.csr_array((np.ones(kept.sum(), bool), (of_event[kept], numbers[kept])), (n_groups, n_candidates))
    return Sparse.picking(of_context), banned


def _find(numbering: Numbering, texts: ArrowArray) -> Array:
    return numbering.number([texts], adding=False)


def _vocabulary(encoder: Encoder, name: Name) -> Vocabulary:
    return (
        encoder.vocabularies[encoder.position(name, "exclude")] if encoder.roles.get(name) == "label" else Vocabulary()
    )


def _spelled_as(find: Callable[[ArrowArray], Array], cells: Cells, encoder: Encoder, name: Name) -> Cells:
    """7.0 excludes 7, unless the model knows both."""
    known = _vocabulary(encoder, name)
    if (strange := known.find(cells.texts) < 0).any():
        cells = respelled(cells, known.find)
        strange = known.find(cells.texts) < 0
    return respelled(cells, find, strange) if strange.any() else cells


def key_columns(events: Table, exclude_on: Any, contexts: Table, mode: Name) -> list[Name]:
    """The columns, besides the ranked one, on which an event must match a context."""
    if exclude_on is None and len(events.columns) > 2:
        raise ValueError(
            f"exclude has the columns {list_names(events.names)}; say which must match with exclude_on, "
            f"such as exclude_on=[{next(name for name in events.names if name != mode)!r}, {mode!r}]"
        )
    names = events.names if exclude_on is None else [exclude_on] if isinstance(exclude_on, str | int) else exclude_on
    keys = [name for name in dict.fromkeys(names) if name != mode]
    if lacking := [name for name in (mode, *keys) if name not in events.columns]:
        raise ValueError(f"exclude lacks the column {list_names(lacking)}; it has {list_names(events.names)}")
    if lacking := [name for name in keys if name not in contexts.columns]:
        raise ValueError(f"exclude is matched on {list_names(lacking)}, which contexts lacks; see exclude_on")
    return keys


def single_labels(table: Table, name: Name) -> Cells:
    return _cells(table, name, False)


def _cells(table: Table, name: Name, several: bool) -> Cells:
    column = table.column(name)
    with naming(name):
        cells = read_cells(column)
        if cells.members is not None and not several:
            raise ValueError("each cell must hold one label here, not several")
    return cells

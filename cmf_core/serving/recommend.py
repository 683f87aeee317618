"""`recommend`, for every model: from tables to a top-k problem, and back."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cmf_core.arrays.checks import check_integer
from cmf_core.arrays.types import Array, ArrowArray, Name, TableLike
from cmf_core.reporting.progress import progress_bar
from cmf_core.serving.exclusions import exclusions, single_labels
from cmf_core.serving.top_k import Blocks, Candidates, top_k
from cmf_core.storage.fitted import Fitted
from cmf_core.tables.cells import Cells, is_list, read_cells
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.numbering import Numbering, numbering_of
from cmf_core.tables.patterns import matches
from cmf_core.tables.results import Labels, make_frame
from cmf_core.tables.table import Table, as_table, list_names
from cmf_core.tables.text import missing_at, restore_type

RESULT_COLUMNS = ("row", "score", "rank")


class Ranking(NamedTuple):
    candidates: Candidates
    blocks: Callable[[dict[int, Cells], int], Blocks]  # given the contexts' cells by mode, and their number of rows


@dataclass
class Shortlist:
    """The candidates, ready to be scored."""

    texts: ArrowArray
    labels: Labels  # the same, in the training type
    context: list[int]  # which of the contexts' modes count
    ranking: Ranking

    @cached_property
    def numbering(self) -> Numbering:
        return numbering_of(self.texts)

    def find(self, texts: ArrowArray) -> Array:
        return self.numbering.number([texts], adding=False)


class Rankable(Fitted):
    """What `recommend` asks of a fitted model whose scores are sums of products."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.last_shortlist: tuple[Any, Shortlist] | None = None  # of every label; an update must drop it

    def attributes_of(self, mode: int, labels: Cells) -> dict[int, Cells]:
        """The stored attributes of a column of labels, by mode."""
        return {}

    @abstractmethod
    def ranking(
        self, mode: int, candidates: dict[int, Cells], context: list[int], target: int, n_threads: int | None
    ) -> Ranking:
        """How to score these candidates for contexts that give the modes in `context`. Other modes are unknown."""


def recommend(
    model: Rankable,
    contexts: TableLike,
    mode: Name | None,
    k: int,
    candidates: TableLike | None,
    exclude: TableLike | None,
    exclude_on: Any,
    target: int,
    n_threads: int | None,
    progress: bool | None,
) -> TableLike:
    encoder, k = model.encoder, check_integer(k, "k", least=1)
    if (name := mode) is None:
        raise ValueError(f"mode must name the column to rank, one of {list_names(encoder.columns)}")
    ranked = encoder.position(name, "mode")
    if name in RESULT_COLUMNS:
        raise ValueError(f"the result has a column {name!r} of its own; fit with another name for that mode")
    if exclude is None and exclude_on is not None:
        raise ValueError("exclude_on was given without exclude")
    table = match_contexts(encoder, contexts, ranked)
    cells = encoder.read(table, n_threads)

    with model.lock:
        shortlist = _shortlist(model, ranked, candidates, list(cells), target, n_threads)
        blocks = shortlist.ranking.blocks({position: cells[position] for position in shortlist.context}, table.n_rows)
    excluded = None
    if exclude is not None:
        excluded = exclusions(
            encoder, exclude, exclude_on, table, name, shortlist.find, len(shortlist.texts), n_threads
        )
    with progress_bar(progress, table.n_rows, "recommending", "rows") as advance:
        scores, best = top_k(shortlist.ranking.candidates, blocks, table.n_rows, k, excluded, n_threads, advance)
    return lists_as_frame(scores, best, name, shortlist.labels, table.library)


def lists_as_frame(scores: Array, best: Array, name: Name, labels: Any, library: str) -> TableLike:
    filled = best >= 0
    rows, places = np.nonzero(filled)
    columns = {"row": rows, name: labels.take(best[filled], library), "score": scores[filled], "rank": places + 1}
    return make_frame(columns, library)


def match_contexts(
    encoder: Encoder, contexts: TableLike, ranked: int, default: Name | None = None, also: Sequence[Name] = ()
) -> Table:
    """`default` is the column that a bare list stands for, and `also` has other columns that the model knows."""
    table, name = as_table(contexts, "contexts").with_index(encoder.columns), encoder.modes[ranked].column
    others = [other for other in encoder.columns if other != name]
    bare = not table.named and len(table.columns) == 1
    if not table.named and len(table.columns) == len(others):
        table = table.renamed(others)
    elif not table.named and len(table.columns) == 1 and others:
        if default is None:
            default = _likeliest_column(encoder, single_labels(table, table.names[0]), others)
        table = table.renamed([default])
    if table.n_rows and _holds_a_cart(encoder, table, ranked, bare):
        raise ValueError(
            f"contexts holds labels of {name!r}, the ranked column, and lists do not depend on those; to rank what "
            "goes with them, give them to a CMFRanker as history, under a user's label"
        )
    return encoder.match(table, "contexts", whole=False, strict=True, also=also)


def _holds_a_cart(encoder: Encoder, table: Table, ranked: int, bare: bool) -> bool:
    """Whether contexts are nothing but ranked labels, or lists of them. Whole events may hold one, to no effect."""
    name, vocabulary = encoder.modes[ranked].column, encoder.vocabularies[ranked]
    if name in table.columns:
        return len(table.columns) == 1 or (is_list(table.column(name).type) and not vocabulary.had_lists)
    if not bare or encoder.roles.get(table.names[0]) != "label":
        return False
    values, own = table.columns[table.names[0]], encoder.position(table.names[0], "contexts")
    if type(values) is list and (type(values[0]) is not str or vocabulary.find_one(values[0]) < 0):
        return False
    texts = read_cells(table.column(table.names[0])).texts
    numerals = matches(texts, r"\d+").all()  # a new user's number may well be an item's too
    strangers = (encoder.vocabularies[own].find(texts) < 0).all()
    return bool(strangers and not numerals and (vocabulary.find(texts) >= 0).all())


def _likeliest_column(encoder: Encoder, cells: Cells, names: list[Name]) -> Name:
    """For a bare list: the one column that knows most of its labels."""
    known = {
        mode.column: int((vocabulary.find(cells.texts) >= 0).sum())
        for mode, vocabulary in zip(encoder.modes, encoder.vocabularies, strict=True)
        if mode.part == "label" and mode.column in names
    }
    best = [name for name, count in known.items() if count == max(known.values())] or names
    if len(best) > 1 and known.get(best[0], 1):
        raise ValueError(f"contexts could be any of {list_names(best)}; name its column, as in {{{best[0]!r}: labels}}")
    return best[0]


def _shortlist(
    model: Rankable, ranked: int, candidates: TableLike | None, given: list[int], target: int, n_threads: int | None
) -> Shortlist:
    key, vocabulary = (ranked, given, target, n_threads), model.encoder.vocabularies[ranked]
    if candidates is None and model.last_shortlist is not None and model.last_shortlist[0] == key:
        return model.last_shortlist[1]
    if candidates is None:
        labels = vocabulary.as_cells()
        missing = missing_at(labels.texts)
        cells = {ranked: labels if missing is None else labels.take(labels.codes != missing)}
    else:
        cells = _read_candidates(model.encoder, candidates, ranked, n_threads)
    # Contexts that are whole events describe their own item, not the candidates; otherwise they are meant.
    stored = model.attributes_of(ranked, cells[ranked])
    cells = {**{i: column for i, column in stored.items() if ranked in given or i not in given}, **cells}
    context = [position for position in given if position not in cells]
    texts = cells[ranked].texts
    ranking = model.ranking(ranked, cells, context, target, n_threads)
    shortlist = Shortlist(texts, Labels(restore_type(texts, vocabulary.kind)), context, ranking)
    if candidates is None:
        model.last_shortlist = key, shortlist
    return shortlist


def _match_labels(encoder: Encoder, labels: TableLike, mode: int, argument: str) -> Table:
    """A list of one mode's labels, or a table of them and their attributes."""
    name, table = encoder.modes[mode].column, as_table(labels, argument).with_index(encoder.columns)
    if not table.named and len(table.columns) <= 1:
        table = table.renamed([name]) if table.columns else Table({name: []}, 0)
    table = encoder.match(table, argument, whole=False, strict=True)
    if name not in table.columns:
        raise ValueError(f"{argument} lacks the column {name!r}; it has {list_names(table.names)}")
    return table


def _read_candidates(encoder: Encoder, candidates: TableLike, ranked: int, n_threads: int | None) -> dict[int, Cells]:
    """One row for each label, where it first stands, with the attributes that it has last."""
    name, table = encoder.modes[ranked].column, _match_labels(encoder, candidates, ranked, "candidates")
    labels = single_labels(table, name)
    last = np.empty(labels.n_cells, np.intp)
    last[labels.codes] = np.arange(table.n_rows)
    return {position: column.take(last) for position, column in encoder.read(table, n_threads).items()}

"""`recommend`: which candidates each request may get, and the best of them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cmf_core.arrays.checks import check_integer
from cmf_core.arrays.types import Array, Name, SparseArray, TableLike
from cmf_core.flattenings.pairs import distinct_rows
from cmf_core.ranker.asking import Items, match_items, read_items
from cmf_core.ranker.calibration import PLACES
from cmf_core.ranker.reader import Reader
from cmf_core.ranker.requests import Exclusions, Requests
from cmf_core.ranker.snapshot import Snapshot
from cmf_core.tables.table import Table

MOST_SCORED = 512  # candidates are all scored up to here; a longer list filters the retrieval
DEPTH_PER_PLACE = 2  # candidates that the shortlist gains for each place past the tenth
WIDENING = 8


class CandidatePool(NamedTuple):
    """The items that may be listed."""

    items: Items  # distinct codes; none where every item that has had events is meant
    allowed: Array  # bool, by item
    size: int
    whole: bool  # whether to score them all

    @classmethod
    def of(cls, items: Items, codes: Array) -> CandidatePool:
        allowed = np.zeros(items.snapshot.n_items, bool)
        allowed[codes] = True
        if np.count_nonzero(allowed) < len(codes):
            codes = codes[np.sort(np.unique(codes, return_index=True)[1])]
        # Retrieval knows little of items with no events, so a list made of those is scored whole.
        whole = len(codes) <= MOST_SCORED or 2 * np.count_nonzero(allowed & items.snapshot.offered) < len(codes)
        return cls(items._replace(codes=codes, present=slice(None)), allowed, len(codes), bool(whole))


def read_pool(reader: Reader, snapshot: Snapshot, candidates: TableLike | None) -> CandidatePool:
    if candidates is None:
        return CandidatePool(Items(np.empty(0, np.int32), snapshot), snapshot.offered, snapshot.n_offered, False)
    table = match_items(reader, snapshot.items, candidates, "candidates")
    # What is in stock comes with every call, and comparing it costs far less than looking it up.
    column, (before, kept) = table.columns[reader.name(reader.schema.item)], snapshot.kept.get("pool", (None, None))
    if kept is not None and len(kept[1]) == snapshot.n_items and _same(before, column, table):
        return CandidatePool(Items(kept[0], snapshot), *kept[1:])
    items = read_items(reader, snapshot, table)
    pool = CandidatePool.of(items, items.codes[items.present])
    if items.new is None and not table.source.untyped:
        own = column.copy() if hasattr(column, "copy") else column  # the caller may change theirs
        snapshot.kept["pool"] = own, (pool.items.codes, *pool[1:])
    return pool


def _same(before: Any, column: Any, table: Table) -> bool:
    if type(before) is not type(column) or table.source.untyped:
        return False
    if hasattr(column, "equals"):
        return bool(column.equals(before))
    if isinstance(column, np.ndarray):
        return column.dtype == before.dtype and np.array_equal(column, before)
    return type(column) is list and len(column) > MOST_SCORED // 8 and column == before


def best_items(
    pool: CandidatePool,
    requests: Requests,
    bans: Exclusions,
    k: int,
    n_threads: int | None,
    advance: Callable[[int], object] | None,
) -> tuple[Array, Array]:
    """Scores and items, each (requests, at most k) and best first. An empty place has the item -1."""
    engine, k = pool.items.snapshot.engine, min(k, pool.size)
    if not pool.whole:
        assert engine.weights is not None
        depth = min(engine.weights.retrieval.depth + DEPTH_PER_PLACE * max(k - PLACES, 0), pool.size)
        return engine.best(requests, bans._replace(allowed=pool.allowed), None, depth, k, n_threads, advance)
    scores, places = engine.best(requests, bans, pool.items.codes, 0, k, n_threads, advance)
    return scores, np.where(places < 0, places, pool.items.codes.take(places, mode="clip")) if k else places


Lister = Callable[[CandidatePool, Requests, Exclusions, int], tuple[Array, Array]]


def with_caps(lister: Lister, snapshot: Snapshot, max_per: Any) -> Lister:
    """Lists in which no label of some attributes comes more than so many times. They go as deep as it takes to fill."""
    if not isinstance(max_per, Mapping):
        raise TypeError(f"max_per must be a dict such as {{'category': 2}}, not {max_per!r}")
    caps = [(snapshot.labels_of(name), check_integer(most, f"max_per[{name!r}]", 1)) for name, most in max_per.items()]

    def capped(pool: CandidatePool, requests: Requests, bans: Exclusions, k: int) -> tuple[Array, Array]:
        k, rows = min(k, pool.size), np.arange(len(requests.users))
        scores, best, depth = np.zeros((len(rows), k), np.float32), np.full((len(rows), k), -1, np.int32), k
        while len(rows) and k:
            depth, unfilled = min(depth * WIDENING, pool.size), []
            for part in np.array_split(rows, len(rows) * depth // 4_000_000 + 1):
                for row, found, items in zip(
                    part, *lister(pool, requests.take(part), bans.take(part), depth), strict=True
                ):
                    places = _within_caps(items, caps, k)
                    scores[row, : len(places)], best[row], best[row, : len(places)] = found[places], -1, items[places]
                    unfilled += [row] * int(len(places) < k and depth < pool.size and items[-1] >= 0)
            rows = np.array(unfilled, int)
        return scores, best

    return capped


def _within_caps(items: Array, caps: list[tuple[SparseArray, int]], k: int) -> list[int]:
    places: list[int] = []
    counts: dict[tuple[int, int], int] = {}
    for place, item in enumerate(items[items >= 0].tolist()):
        keys = [
            (number, label)
            for number, (labels, _) in enumerate(caps)
            for label in labels.indices[labels.indptr[item] : labels.indptr[item + 1]].tolist()
        ]
        if all(counts.get(key, 0) < caps[key[0]][1] for key in keys):
            counts |= {key: counts.get(key, 0) + 1 for key in keys}
            places.append(place)
            if len(places) == k:
                break
    return places


def with_attributes_first(lister: Lister, snapshot: Snapshot, contexts: Table, names: list[Name]) -> Lister:
    """Lists that begin with the items which have the attributes that their context gives."""
    wanted = snapshot.items.read(contexts.select(names))
    items = {name: snapshot.terms_of(name) for name in wanted}
    keys = [np.asarray(terms @ np.random.default_rng(0).random(terms.shape[1])) for terms in wanted.values()]
    groups, examples = distinct_rows(np.unique(key, return_inverse=True)[1] for key in keys)

    def preferring(pool: CandidatePool, requests: Requests, bans: Exclusions, k: int) -> tuple[Array, Array]:
        k = min(k, pool.size)
        scores, best = np.zeros((len(groups), k), np.float32), np.full((len(groups), k), -1, np.int32)
        codes = pool.items.codes if len(pool.items.codes) else np.flatnonzero(pool.allowed).astype(np.int32)
        for group, example in enumerate(examples):
            rows, matching = np.flatnonzero(groups == group), np.ones(len(codes), bool)
            for name, terms in wanted.items():
                if (own := terms[[example]]).nnz:
                    matching &= (items[name][:, : own.shape[1]] @ own.toarray()[0, : items[name].shape[1]])[codes] > 0
            asked = requests.take(rows), bans.take(rows), k
            parts = [lister(CandidatePool.of(pool.items, codes[part]), *asked) for part in (matching, ~matching)]
            found, listed = (np.hstack(both) for both in zip(*parts, strict=True))
            order = np.argsort(listed < 0, axis=1, kind="stable")[:, :k]
            scores[rows], best[rows] = np.take_along_axis(found, order, 1), np.take_along_axis(listed, order, 1)
        return scores, best

    return preferring

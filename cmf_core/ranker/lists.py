"""Held-out events as short lists to learn from: the wanted items, their likeliest rivals, and a draw of the rest."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from cmf_core import _native
from cmf_core._types import Array
from cmf_core.base.sparse import Sparse, one_hot
from cmf_core.base.top_k import Block, Candidates, top_k
from cmf_core.ranker.features import Contexts, Features, Query
from cmf_core.tables.numbering import renumber

HEAD, TAIL = 32, 16


class Lists(NamedTuple):
    features: Array  # (features, listed items)
    targets: Array  # the weight of each listed item's held-out events
    masses: Array  # how many items each stands for
    sizes: Array


def make_lists(
    features: Features,
    candidates: Candidates,
    contexts: Contexts,
    items: Array,
    weights: Array,
    only_new: bool,
    guide: Array,
    rng: np.random.Generator,
) -> Lists | None:
    """One list for each distinct context; with `only_new`, of the items that its user has not had.

    The blend `guide` says which items are the rivals.
    """
    users = contexts.codes[features.layout.user]
    kept = np.arange(len(items))
    if only_new:
        kept = np.flatnonzero(features.seen[users, items] == 0)
    if len(kept) == 0:
        return None
    rows = np.zeros(len(kept), np.int32)
    for codes in contexts.codes.values():
        rows, distinct = renumber(rows.astype(np.int64) << 32 | codes[kept].astype(np.uint32))
    n_lists, representatives = len(distinct), np.empty(len(distinct), np.intp)
    representatives[rows] = kept
    wanted = sp.csr_array((weights[kept], (rows, items[kept])), (n_lists, features.n_items))
    query, users = features.query(contexts.take(representatives)), users[representatives]
    barred = features.seen[users] if only_new else sp.csr_array((n_lists, features.n_items))

    def block(start: int, stop: int) -> Block:
        part = (
            query
            if stop - start == n_lists
            else Query(query.left[start:stop], [s[start:stop] for s in query.selectors])
        )
        return features.block(part, np.broadcast_to(guide.astype(np.float32), (stop - start, len(guide))))

    _, head = top_k(
        candidates, block, n_lists, HEAD, (one_hot(np.arange(n_lists), n_lists), barred), features.n_threads
    )
    chances = np.sqrt(features.popularity) / np.sqrt(features.popularity).sum()
    drawn = np.repeat(np.arange(len(chances), dtype=np.int32), rng.multinomial(n_lists * TAIL, chances))
    tail, most = rng.permutation(drawn).reshape(n_lists, TAIL), wanted.nnz + head.size + len(drawn)
    starts, listed = np.empty(n_lists + 1, np.int64), np.empty(most, np.int32)
    targets, masses = np.zeros(most, np.float32), np.ones(most, np.float32)
    tail_masses = (1 / (TAIL * chances)).astype(np.float32)
    _native.ranking.list_candidates(
        Sparse.of(wanted), Sparse.of(barred), head, tail, tail_masses, starts, listed, targets, masses
    )
    used = slice(starts[-1])
    return Lists(features.gather(query, starts, listed[used]), targets[used], masses[used], np.diff(starts))

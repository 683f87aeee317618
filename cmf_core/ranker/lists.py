"""Held-out events as short lists to learn from: the wanted items, their likeliest rivals, and a draw of the rest."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from cmf_core import _native
from cmf_core._types import Array
from cmf_core.base.pairs import distinct_rows
from cmf_core.base.sparse import Sparse
from cmf_core.base.top_k import Block, Candidates, top_k
from cmf_core.ranker.features import Contexts, Features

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
    n_threads: int | None,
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
    rows, last = distinct_rows(codes[kept] for codes in contexts.codes.values())
    n_lists, representatives = len(last), kept[last]
    wanted = sp.csr_array((weights[kept], (rows, items[kept])), (n_lists, features.n_items))
    query, users = features.query(contexts.take(representatives), n_threads), users[representatives]
    barred = features.seen[users] if only_new else sp.csr_array((n_lists, features.n_items))

    def block(start: int, stop: int) -> Block:
        part = query.run(slice(start, stop))
        return features.block(part, np.broadcast_to(guide.astype(np.float32), (stop - start, len(guide))))

    excluded = Sparse.picking(np.arange(n_lists, dtype=np.int32)), barred
    _, head = top_k(candidates, block, n_lists, HEAD, excluded, n_threads)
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
    values = features.gather(query, starts, listed[used], n_threads)
    return Lists(values, targets[used], masses[used], np.diff(starts))

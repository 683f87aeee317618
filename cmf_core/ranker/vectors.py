"""Items and users in the ranker's spectral embedding."""

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.types import Array, SparseArray
from cmf_core.flattenings.histories import Events, runs
from cmf_core.flattenings.neighbours import from_halves
from cmf_core.flattenings.sparse import Sparse, sparse_times_dense
from cmf_core.learning.term_weights import unit_rows
from cmf_core.ranker.snapshot import Snapshot
from cmf_core.serving.top_k import Block, Candidates, top_k


def _learned_vectors(snapshot: Snapshot) -> Array:
    engine, number = snapshot.engine, snapshot.engine.tables.embedding
    learned = engine.tables.sources[number].right
    assert learned is not None
    vectors = np.zeros((snapshot.n_items, learned.shape[1]), np.float32)
    vectors[: len(learned)] = from_halves(learned)
    if engine.catalogue.extras and isinstance(cold := engine.catalogue.extras[number], np.ndarray):
        vectors[len(learned) :] = from_halves(cold)
    return vectors


def user_vectors(snapshot: Snapshot, users: Array, items: Array, n_threads: int | None) -> Array:
    """For users in rising order: the direction of the sum of their items' vectors."""
    log, recent = snapshot.engine.tables.log, snapshot.engine.recent.visible()
    bounds = np.minimum(users, log.n_users), np.minimum(users + 1, log.n_users)
    events = Events.joined(
        [
            log.events.take(runs(*(log.starts[b] for b in bounds))[1]),
            recent.take(np.flatnonzero(np.isin(recent.users, users))),
        ]
    )
    had = sp.csr_array(
        (events.all_weights(), (np.searchsorted(users, events.users), events.items)), (len(users), len(items))
    )
    return unit_rows(sparse_times_dense(had.sqrt(), items, n_threads))


def item_vectors(snapshot: Snapshot, guest: int, n_threads: int | None) -> Array:
    """Unit rows, or zeros where nothing is known. An item whose events are all recent is folded in from its users."""
    vectors, recent, counts = (
        _learned_vectors(snapshot),
        snapshot.engine.recent.visible(),
        snapshot.engine.tables.counts,
    )
    new = (recent.items >= len(counts)) | (counts[:, 0].take(recent.items, mode="clip") == 0)
    if (rows := np.flatnonzero(new & (recent.users != guest))).size:
        users, places = np.unique(recent.users[rows], return_inverse=True)
        np.add.at(vectors, recent.items[rows], user_vectors(snapshot, users, vectors, n_threads)[places])
    return unit_rows(vectors)


def nearest_items(snapshot: Snapshot, items: Array, guest: int, k: int, n_threads: int | None) -> tuple[Array, Array]:
    """Cosines and items, each (len(items), at most k), and then -1."""
    version, (made_for, made) = snapshot.engine, snapshot.kept.get("nearest", (None, None))
    if made_for is not version:
        vectors = item_vectors(snapshot, guest, n_threads)
        listed = np.flatnonzero(snapshot.offered & vectors.any(axis=1)).astype(np.int32)
        made = vectors, listed, Candidates(len(listed), np.float32, vectors[listed])
        snapshot.kept["nearest"] = version, made
    vectors, listed, candidates = made
    itself = Sparse.picking(np.arange(len(items), dtype=np.int32)), sp.csr_array(_places(items, listed))
    scores, best = top_k(
        candidates, lambda start, stop: Block(vectors[items[start:stop]]), len(items), k, itself, n_threads
    )
    return scores, np.where(
        (best >= 0) & vectors[items].any(axis=1)[:, None], listed.take(best, mode="clip") if len(listed) else best, -1
    )


def _places(items: Array, listed: Array) -> SparseArray:
    places = np.searchsorted(listed, items).astype(np.int32)
    return Sparse.picking(np.where(np.append(listed, np.int32(-1))[places] == items, places, np.int32(-1))).to_matrix(
        len(listed)
    )

"""User-kNN: what the users who are most like this one have had. Unlike a covariance, it rewards sharing many items."""

import numpy as np

from cmf_core.flattenings.neighbours import top_entries
from cmf_core.flattenings.sparse import transposed
from cmf_core.ranker.builder import ALL, RECENT, Builder, Feature
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.tables import SLOTS, Source

MOST_USERS = 100_000  # a sample stands for the rest, so that neither this table nor a list's time grows with them
PEERS = 250  # each one's items are read for every list, which is much of its time
POSTINGS = 100  # of an item's users: those with the shortest histories, of whom it says most
LONGEST = 100  # of a peer's items: the most popular
REACH = 64


def fit(corpus: Corpus, add: Builder) -> None:
    if corpus.traits.sequential and not corpus.traits.span:  # it adds to sessions, but nothing to long sequences
        return
    n_items, n_threads, rarity = corpus.n_items, corpus.n_threads, corpus.audiences**-0.5
    users = np.flatnonzero(np.diff(corpus.had.indptr) > 1)
    users = np.sort(np.random.default_rng(corpus.seed).permutation(users)[:MOST_USERS]).astype(np.int32)
    had = corpus.had[users]
    by_user = np.diff(had.indptr)[:, None] ** -np.array([0.3, 0, 0, 0])
    rows = top_entries(had, by_user, corpus.audiences[:, None] ** np.array([0.01, 0, 0, 0]), LONGEST, n_threads)
    postings = top_entries(transposed(had, n_threads), rarity, (had @ rarity) ** -0.5, POSTINGS, n_threads).channel(0)
    retrieval = np.array([0, len(users) / (rows.peaks[:, 0].sum() + 1e-9), 0, 0], np.float32)
    source = Source("peers", len(users), n_items, retrieval=retrieval, reach=REACH, table=rows.table, by_row=rows.peaks)
    view = RECENT if corpus.traits.sequential else ALL
    number = add.source(source._replace(leading=postings, peers=users, n_peers=PEERS), [view] * SLOTS)
    # The kernel weighs peers by their likeness to the powers 1, 2 and 4, and last by the likeness itself.
    for slot, name in enumerate(("near", "nearer", "nearest")):
        add.input(name, Feature(number, 4 * slot + (slot > 1)))
    add.input("likeness", times=add.of_source(number, 4 * 3 + 1))

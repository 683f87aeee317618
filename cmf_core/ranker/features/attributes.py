"""How much the candidate's attributes are like those of the user's items: a TF-IDF covariance for each column."""

import numpy as np
import scipy.sparse as sp

from cmf_core.flattenings.neighbours import top_entries, top_product
from cmf_core.flattenings.sparse import Sparse
from cmf_core.ranker.builder import Builder, Feature, main_views
from cmf_core.ranker.corpus import Corpus, sparse_terms
from cmf_core.ranker.tables import Source

NEIGHBOURS = 100  # they only retrieve; the exact likeness is computed for the shortlist
POSTINGS = 200  # of each term, among which neighbours are sought
REACH = 64


def fit(corpus: Corpus, add: Builder) -> None:
    if not corpus.item_terms:
        return
    views = main_views(corpus)
    for name, terms in corpus.item_terms.items():
        own = Source("terms", corpus.n_items, terms.shape[1], reach=4 * REACH, table=Sparse.of(terms), attribute=name)
        number = add.source(own, list(views.values()))
        for v, view in enumerate(views):
            add.input(f"{name}, {view}", Feature(number, v), knee=0.5, prior=0.5 * (v == 0))
    descriptions, n_threads = corpus.item_descriptions, corpus.n_threads
    terms = sp.hstack(
        [sparse_terms(rows, descriptions[name]) for name, rows in corpus.item_terms.items()], format="csr"
    )
    favoured, n_terms = corpus.audiences**0.2, terms.shape[1]
    postings = top_entries(terms.T.tocsr(), np.ones(n_terms), favoured, POSTINGS, n_threads)
    ones = np.ones(corpus.n_items)
    found = top_product(terms, postings.channel(0), ones, ones, NEIGHBOURS, n_threads)
    source = add.neighbours(found, dict.fromkeys(views.values(), 0.3), REACH)
    for v, view in enumerate(list(views)[:2]):
        add.input(f"nearest, {view}", Feature(source, 4 * v))

"""The covariance at lags in low rank: where the user's latest steps lead, and what lies near them."""

from cmf_core.base.sparse import sparse_times_dense
from cmf_core.learning.term_weights import unit_rows
from cmf_core.ranker.builder import Builder, Feature
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.features.transitions import CHANNELS, REACH, VIEWS, lagged

RANK = 128  # twice as much gained nothing


def fit(corpus: Corpus, add: Builder) -> None:
    if not corpus.traits.sequential:
        return
    for name in "forward", "near":
        matrix = corpus.shared(lagged).channel(CHANNELS.index(name)).to_matrix(corpus.n_items)
        vectors, values = corpus.embed(name, matrix, matrix.T.tocsr(), RANK)
        right = unit_rows(vectors * values)
        left = right if name == "near" else unit_rows(sparse_times_dense(matrix, vectors, corpus.n_threads))
        source = add.vectors(left, right, list(VIEWS.values()), REACH)
        for v, view in enumerate(VIEWS):
            add.input(f"{name}, {view}", Feature(source, v), knee=3)

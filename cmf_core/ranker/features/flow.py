"""The covariance at lags in low rank: where the user's latest steps lead, and what lies near them."""

from functools import partial

from cmf_core.flattenings.sparse import Sparse, sparse_times_dense, transposed
from cmf_core.learning.embedding import gram_times
from cmf_core.learning.term_weights import unit_rows
from cmf_core.ranker.builder import Builder, Feature
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.features.transitions import CHANNELS, REACH, VIEWS, lagged

RANK = 128  # twice as much gained nothing


def fit(corpus: Corpus, add: Builder) -> None:
    if not corpus.traits.sequential:
        return
    for name in "forward", "near":
        matrix = corpus.shared(lagged).channel(CHANNELS.index(name))
        back = Sparse.of(transposed(matrix.to_matrix(corpus.n_items), corpus.n_threads))
        vectors, values = corpus.embed(name, partial(gram_times, matrix, back, n_threads=corpus.n_threads), RANK)
        right = unit_rows(vectors * values)
        left = right if name == "near" else unit_rows(sparse_times_dense(matrix, vectors, corpus.n_threads))
        source = add.vectors(left, right, list(VIEWS.values()), REACH)
        for v, view in enumerate(VIEWS):
            add.input(f"{name}, {view}", Feature(source, v), knee=3)

"""The covariance at lags in low rank: where the user's latest steps lead."""

import numpy as np

from cmf_core.base.sparse import with_values
from cmf_core.learning.spectrum import sparse_times_dense
from cmf_core.learning.term_weights import unit_rows
from cmf_core.ranker.builder import ALL, LAST, LATELY, RECENT, Builder, Feature
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.features.transitions import VIEWS, lagged

RANK = 128
BACK = 0.3


def fit(corpus: Corpus, add: Builder) -> None:
    if not corpus.traits.ordered:
        return
    found = corpus.shared(lagged)
    near = found.channel(0).to_matrix(corpus.n_items)
    directed = with_values(near, found.channel(2).values + BACK * found.channel(3).values)
    vectors, values = corpus.embed("flow", directed, directed.T.tocsr(), RANK)
    left = unit_rows(sparse_times_dense(directed, vectors, corpus.n_threads))
    source = add.vectors(left, unit_rows(vectors * values), list(VIEWS.values()))
    for v, view in enumerate(VIEWS):
        add.input(view, Feature(source, v), knee=3)
    unit = unit_rows(np.multiply(*corpus.embed("near", near, near.T.tocsr(), RANK)))
    source = add.vectors(unit, unit, [LAST, RECENT, LATELY, ALL])
    for v in range(4):
        add.input(f"near {v}", Feature(source, v), knee=3)

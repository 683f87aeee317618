"""The same covariance in low rank, which also relates items that no user had together."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from cmf_core._types import Array
from cmf_core.learning.cold_start import fit_cold_start
from cmf_core.learning.spectrum import sparse_times_dense
from cmf_core.learning.term_weights import unit_rows
from cmf_core.ranker.builder import ALL, LAST, RECENT, Builder, Feature
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.features.cooccurrence import normalised

KNEE = 1
RANK = 256
BANDS = (0, 32, 96, 256)


def fit(corpus: Corpus, add: Builder) -> None:
    vectors, values = corpus.embed("spectrum", *corpus.shared(normalised), RANK)
    views = {"all": ALL, "recent": RECENT, "last": LAST} if corpus.traits.ordered else {"all": ALL}
    unit, cold_start = with_cold_start(corpus, unit_rows(vectors * values**2))
    add.embedding = source = add.vectors(unit, unit, list(views.values()), cold_start)
    for v, view in enumerate(views):
        add.input(f"cosine, {view}", Feature(source, v), knee=3, prior=1.0 * (v == 0))
    root = np.sqrt(corpus.audiences)[:, None]
    for start, stop in pairwise(BANDS):
        if start < vectors.shape[1]:
            band = vectors[:, start:stop]
            add.input(f"band from {start}", Feature(add.vectors(band / root, band * root, [ALL])), knee=KNEE)


def with_cold_start(corpus: Corpus, vectors: Array) -> tuple[Array, Array | None]:
    """With the vectors that their attributes predict for the items that have no events, and those coefficients."""
    if not corpus.item_terms:
        return vectors, None
    terms, cold = sp.hstack(list(corpus.item_terms.values()), format="csr"), ~vectors.any(axis=1)
    coefficients = fit_cold_start(terms[~cold], vectors[~cold], corpus.n_threads)
    vectors[cold] = unit_rows(sparse_times_dense(terms[cold], coefficients, corpus.n_threads))
    return vectors, coefficients

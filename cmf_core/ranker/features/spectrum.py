"""The covariance over users in low rank, which also relates items that no user had together."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from cmf_core._types import Array
from cmf_core.base.sparse import scaled, sparse_times_dense
from cmf_core.learning.ridge import fit_ridge
from cmf_core.learning.term_weights import unit_rows
from cmf_core.ranker.builder import ALL, Builder, Feature, main_views
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.tables import MOST_REACH

# Each band of eigenvectors is a low-pass graph filter (Shen et al., 2021), so the network learns the filter's shape.
BANDS, SEQUENCE_BANDS = (0, 2, 8, 32, 96, 256), (0, 32, 96, 256)
SEQUENCE_REACH = 48
LONG_SEQUENCES = 500_000  # pairs, from which the upper half of the rank costs a tenth of the time and adds under 1%
# Mean degrees that are added to each (Qin and Rohe, 2013). With none, a sparse log's leading vectors are small cliques.
# Large logs of sets did best with two, and small ones and sequences with one.
PSEUDO_COUNTS, LARGE = (1, 2), 100_000


def fit(corpus: Corpus, add: Builder) -> None:
    bands: tuple[int, ...]
    bands, reach = (SEQUENCE_BANDS, SEQUENCE_REACH) if corpus.traits.sequential else (BANDS, MOST_REACH)
    if corpus.traits.sequential and corpus.traits.n_pairs > LONG_SEQUENCES:
        bands = (0, 32, 128)
    pseudo_count = PSEUDO_COUNTS[corpus.traits.n_pairs > LARGE and not corpus.traits.sequential]
    lengths, audiences = np.diff(corpus.had.indptr).astype(np.float32), corpus.audiences
    # Where the spectrum is all that there is to go by, active users are damped more.
    by_user = (lengths + pseudo_count * lengths.mean() + 1e-6) ** (-0.5 if corpus.traits.ordered else -0.75)
    by_item = (audiences + pseudo_count * audiences.mean()) ** -0.5
    matrices = scaled(corpus.had, by_user, by_item), scaled(corpus.had_by_item, by_item, by_user)
    vectors, values = corpus.embed("spectrum", *matrices, bands[-1])

    views, (unit, cold_start) = main_views(corpus), _with_cold_start(corpus, unit_rows(vectors * values**2))
    add.embedding = add.vectors(unit, unit, list(views.values()), reach, cold_start)
    for v, view in enumerate(views):
        add.input(f"cosine, {view}", Feature(add.embedding, v), knee=3, prior=1.0 * (v == 0))
    for start, stop in pairwise(bands):
        if (band := vectors[:, start:stop]).size:
            source = add.vectors(band * by_item[:, None], band / by_item[:, None], [ALL], reach)
            add.input(f"band from {start}", Feature(source), knee=1)


def _with_cold_start(corpus: Corpus, vectors: Array) -> tuple[Array, Array | None]:
    """With the vectors that their attributes predict for the items that have no events, and those coefficients."""
    if not corpus.item_terms:
        return vectors, None
    terms, cold = sp.hstack(list(corpus.item_terms.values()), format="csr"), np.asarray(~vectors.any(axis=1))
    coefficients = fit_ridge(terms[~cold], vectors[~cold], corpus.n_threads)
    vectors[cold] = unit_rows(sparse_times_dense(terms[cold], coefficients, corpus.n_threads))
    return vectors, coefficients

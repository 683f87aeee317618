"""The covariance over users in low rank, which also relates items that no user had together."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.types import Array
from cmf_core.flattenings.sparse import Sparse, scaled, sparse_times_dense
from cmf_core.learning.embedding import gram_times
from cmf_core.learning.ridge import fit_ridge
from cmf_core.learning.term_weights import unit_rows
from cmf_core.ranker.builder import Builder, Feature, main_views
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.shard import Shard
from cmf_core.ranker.tables import MOST_REACH

# Each band of eigenvectors is a low-pass graph filter (Shen et al., 2021), so the network learns the filter's shape.
BANDS, SEQUENCE_BANDS = (0, 2, 8, 32, 96, 256), (0, 32, 96, 256)
SEQUENCE_REACH = 48  # items of a sequence that are read, since its latest say most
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
    mean_length, audiences = corpus.had.nnz / corpus.had.shape[0], corpus.audiences
    # Where the spectrum is all that there is to go by, active users are damped more.
    of_users = pseudo_count * mean_length + 1e-6, -0.5 if corpus.traits.ordered else -0.75
    by_item = (audiences + pseudo_count * audiences.mean()) ** -0.5
    vectors, values = corpus.embed(
        "spectrum", lambda basis: corpus.total(_product, basis, by_item, *of_users), bands[-1]
    )

    gains = (values / (values[0] or 1)) ** 2
    unit = vectors * gains
    norms = np.sqrt(np.einsum("ij,ij->i", unit, unit))
    unit /= norms[:, None] + np.float32(1e-20)
    views, cold_start = main_views(corpus), _fill_cold_rows(corpus, unit, norms == 0)
    add.embedding = add.vectors(unit, unit, list(views.values()), reach, cold_start)
    for v, view in enumerate(views):
        add.input(f"cosine, {view}", Feature(add.embedding, v), knee=3, prior=1.0 * (v == 0))
    for start, stop in pairwise(bands):
        if start < len(gains):
            # The scales and weights turn the unit rows back into the eigenvectors.
            in_band = (np.arange(len(gains)) >= start) & (np.arange(len(gains)) < stop) & (gains > 0)
            source = add.band(in_band / (gains**2 + 1e-20), norms * by_item, norms / by_item, reach)
            add.input(f"band from {start}", Feature(source), knee=1)


def _normalised(shard: Shard, by_item: Array, pseudo_count: float, power: float) -> tuple[Sparse, Sparse]:
    by_user = (np.diff(shard.had.indptr).astype(np.float32) + np.float32(pseudo_count)) ** np.float32(power)
    matrix = scaled(shard.had, by_user, by_item, shard.n_threads)
    return Sparse.of(matrix), Sparse.of(scaled(shard.had_by_item, by_item, by_user, shard.n_threads))


def _product(shard: Shard, basis: Array, *normalisation: object) -> Array:
    return gram_times(*shard.shared(_normalised, *normalisation), basis, shard.n_threads)


def _fill_cold_rows(corpus: Corpus, vectors: Array, cold: Array) -> Array | None:
    """Give the items that have no events the vectors that their attributes predict. Returns the coefficients."""
    if not corpus.item_terms:
        return None
    terms = sp.hstack(list(corpus.item_terms.values()), format="csr")
    coefficients = fit_ridge(terms[~cold], vectors[~cold], corpus.n_threads)
    vectors[cold] = unit_rows(sparse_times_dense(terms[cold], coefficients, corpus.n_threads))
    return coefficients

"""Item-kNN: the covariance of the item mode over users, normalised by degree on both sides."""

import numpy as np

from cmf_core._types import SparseArray
from cmf_core.base.sparse import by_entry, with_values
from cmf_core.flattenings.neighbours import top_product
from cmf_core.ranker.builder import ALL, LAST, RECENT, Builder, Feature
from cmf_core.ranker.corpus import Corpus

NEIGHBOURS = 200
REACH = 512
KNEE = 0.2
LONGEST = 1000  # histories are thinned to about this many items, since their pairs grow as the square
# Powers of the degree of the history's item and of the candidate, by channel.
POWERS = {"cosine": (0.7, 0.1), "rare": (0.5, 0.5), "count": (0, 0)}


def normalised(corpus: Corpus) -> tuple[SparseArray, SparseArray]:
    """(users, items), over the roots of both degrees; and its transpose."""
    had = corpus.had
    by_user = np.maximum(np.diff(had.indptr), 1).astype(np.float32) ** -0.5
    matrix = with_values(had, had.data * by_entry(had, by_user) * (corpus.audiences**-0.5).take(had.indices))
    return matrix, matrix.T.tocsr()


def fit(corpus: Corpus, add: Builder) -> None:
    matrix, transposed = corpus.shared(normalised)
    lengths = np.diff(matrix.indptr)
    if lengths.max(initial=0) > LONGEST:
        shares = by_entry(matrix, np.minimum(LONGEST / np.maximum(lengths, 1), 1).astype(np.float32))
        kept = np.random.default_rng(corpus.seed).random(matrix.nnz, np.float32) < shares
        matrix = with_values(matrix, matrix.data * kept / shares).copy()
        matrix.eliminate_zeros()
    powers = np.float32([*POWERS.values(), (0, 0)])
    scales = (corpus.audiences[:, None] ** (0.5 - powers[:, side]) for side in (0, 1))
    found = top_product(transposed, matrix, *scales, NEIGHBOURS, corpus.n_threads)
    views = {"all": ALL, "recent": RECENT, "last": LAST} if corpus.traits.ordered else {"all": ALL}
    source = add.neighbours(found, {view: 1 if view == ALL else 0.3 for view in views.values()}, REACH)
    for v, view in enumerate(views):
        for c, channel in enumerate(POWERS if v == 0 else ["cosine"]):
            feature = Feature(source, 4 * v + c)
            add.input(f"{channel}, {view}", feature, knee=KNEE, prior=0.5 * (v == c == 0))
            add.input(f"relative {channel}, {view}", feature, per=add.of_source(source, feature.index), knee=2)

"""Item-kNN: the covariance of the item mode over users, under several normalisations by degree."""

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.flattenings.neighbours import Neighbours, top_product
from cmf_core.flattenings.sparse import by_entry, scaled
from cmf_core.ranker.builder import ALL, Builder, Feature, main_views
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.shard import Shard

# Of each item. A small catalogue gets more, up to this many in all: its histories cover it so well that a short row
# loses 3% of nDCG. In a large one they cost much time, and the peers supply what they would add.
NEIGHBOURS, ENTRIES = (100, 1000), 3_000_000
# The history's items that are read, and the length to which a history is thinned, since its pairs grow as the square.
# In a sequence the transitions say more, and these need only be rough.
REACH, LONGEST = 512, 1000
SEQUENCE_REACH, SEQUENCE_LONGEST = 16, 60
MOST_PAIRS = 3e8  # in a large log, a sample of its pairs is as good as all
# Powers of the degree of the history's item and of the candidate. The first chooses the neighbours: by the cosine, they
# would be rare items that met by chance.
POWERS = {"likely": (0.7, 0.1), "cosine": (0.5, 0.5), "count": (0, 0)}


def _top_pairs(shard: Shard, k: int, rows: slice, longest: int, by_row: Array, by_column: Array) -> Neighbours:
    had, lengths = shard.had, np.maximum(np.diff(shard.had.indptr), 1).astype(np.float32)
    while longest > 10 and lengths @ np.minimum(lengths, longest) > MOST_PAIRS:
        longest = longest * 3 // 4
    shares = np.minimum(longest / lengths, 1)
    thinned = scaled(had, 1 / (lengths * shares), np.ones(shard.n_items), shard.n_threads)
    if shares.min(initial=1) < 1:
        thinned.data *= np.random.default_rng(shard.seed).random(had.nnz, np.float32) < by_entry(had, shares)
        thinned = thinned.copy()
        thinned.eliminate_zeros()
    return top_product(shard.had_by_item, thinned, by_row, by_column, k, shard.n_threads, rows=rows)


def fit(corpus: Corpus, add: Builder) -> None:
    reach, longest = (SEQUENCE_REACH, SEQUENCE_LONGEST) if corpus.traits.sequential else (REACH, LONGEST)
    powers = np.array([*POWERS.values(), (0, 0)], np.float32)
    by_row, by_column = (corpus.audiences[:, None] ** -powers[:, side] for side in (0, 1))
    n_neighbours = NEIGHBOURS[0] if corpus.traits.sequential else int(np.clip(ENTRIES / corpus.n_items, *NEIGHBOURS))
    found = corpus.top_sums(_top_pairs, longest, by_row, by_column, k=n_neighbours)
    views = main_views(corpus)
    source = add.neighbours(found, {view: 1 if view == ALL else 0.3 for view in views.values()}, reach)
    for v, view in enumerate(views):
        for c, channel in enumerate(list(POWERS)[: 1 if v else None]):
            feature = Feature(source, 4 * v + c)
            add.input(f"{channel}, {view}", feature, prior=0.5 * (v == c == 0))
            add.input(f"relative {channel}, {view}", feature, per=add.of_source(source, feature.place), knee=2)

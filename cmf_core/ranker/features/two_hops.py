"""The neighbours of an item's neighbours in time, which fill the gaps of a sparse log."""

import numpy as np

from cmf_core.flattenings.neighbours import top_entries, top_product
from cmf_core.ranker.builder import LAST, RECENT, Builder, Feature
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.features.transitions import lagged

NEIGHBOURS, FIRST_HOP = 150, 64  # counting costs the first hop times the transitions' own neighbours
REACH = 16  # items of a history; its views halve every two steps or sooner


def fit(corpus: Corpus, add: Builder) -> None:
    if not corpus.traits.sequential:
        return
    near, ones = corpus.shared(lagged).channel(0), np.ones(corpus.n_items)
    first = top_entries(near.to_matrix(corpus.n_items), ones, ones, FIRST_HOP, corpus.n_threads).channel(0)
    found = top_product(first, near, ones, ones, NEIGHBOURS, corpus.n_threads)
    source = add.neighbours(found, {LAST: 0.5, RECENT: 1}, REACH)
    for v, view in enumerate(("last", "recent")):
        add.input(view, Feature(source, 4 * v))
        add.input(f"relative, {view}", Feature(source, 4 * v), per=add.of_source(source, 4 * v), knee=2)

"""How often the candidate comes up in the request's contexts, for all users and for this one."""

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.types import SparseArray
from cmf_core.flattenings.neighbours import top_entries
from cmf_core.flattenings.sparse import Sparse
from cmf_core.ranker import tables
from cmf_core.ranker.builder import Builder, Feature
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.shard import Shard
from cmf_core.ranker.tables import Source

LEADING = 100  # items that each cue offers to the shortlist


def cues(counts: SparseArray, column: int, weight: float, n_threads: int | None) -> Source:
    """From (cues, items) counts."""
    counts = counts.sorted_indices()
    by_row, by_item = counts.sum(axis=1), counts.sum(axis=0)
    found = top_entries(counts, np.ones(len(by_row)), (by_item + 1) ** -0.5, LEADING, n_threads)
    leading = found.channel(0).scaled(1 / (found.peaks[:, 0] + np.float32(1e-20)))
    return Source(
        "cues",
        len(by_row),
        len(by_item),
        retrieval=np.full(tables.SLOTS, weight, np.float32),
        table=Sparse.of(counts),
        by_row=(by_row / (by_row.sum() + 1e-20)).astype(np.float32),
        by_item=by_item.astype(np.float32),
        leading=leading,
        column=column,
    )


def _counts(shard: Shard, column: int, size: int) -> SparseArray:
    events = shard.log.events
    assert events.contexts is not None
    known = events.contexts[:, column] >= 0
    entries = events.all_weights()[known], (events.contexts[known, column], events.items[known])
    return sp.csr_array(entries, (size, shard.n_items))


def fit(corpus: Corpus, add: Builder) -> None:
    columns = corpus.traits.contexts
    for place, column in enumerate(columns):
        counts = corpus.total(_counts, column, corpus.context_sizes[column])
        source = add.source(cues(counts, column, 0.3 / len(columns), corpus.n_threads))
        add.input(f"count {column}", Feature(source, 0), knee=-1, contextual=True)
        add.input(f"lift {column}", Feature(source, 1), knee=-2, prior=1.5 / len(columns) ** 0.5, contextual=True)
        add.input(f"given {column}", times=add.of_source(source), knee=-1, contextual=True)
        if corpus.traits.repeats:
            add.input(f"own {column}", Feature("own", tables.MATCHES + place), knee=-0.5, contextual=True)
    if columns and corpus.traits.repeats:
        add.input("own in all", Feature("own", tables.ALL_MATCH), knee=-0.05, prior=0.5, contextual=True)

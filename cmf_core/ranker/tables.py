"""All that the ranker has learned about items, as the kernels read it. See src/request.pxd."""

from typing import NamedTuple

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.flattenings.histories import Histories
from cmf_core.flattenings.recent import COUNTER_WIDTH
from cmf_core.flattenings.sparse import Sparse
from cmf_core.learning.network import Network
from cmf_core.learning.term_weights import TermWeights

N_VIEWS, N_KINDS, SLOTS, MOST_REACH = 16, 4, 4, 512
# The history's row for an item, after its weight in each view.
IS_OWN, STEPS_AGO, SINCE_LAST, SINCE_FIRST, N_STEPS, OVERDUE, ALL_MATCH, MATCHES = 16, 17, 18, 19, 20, 21, 23, 24
# A request's own features, after its total weight in each view.
UNIT, N_ITEMS, HISTORY_STEPS, IDLE, LAST_GAP, MEAN_VALUE, HAS_TIME, ZERO, TOTAL_COUNTS = range(16, 25)
BY_SOURCE = 40
FEATURES_BY_KIND = {
    "neighbours": SLOTS * SLOTS,
    "peers": SLOTS * SLOTS,
    "terms": SLOTS,
    "embedding": SLOTS,
    "band": 1,
    "cues": 2,
}

_NO_VIEWS, _NO_RETRIEVAL = np.zeros(1, np.int32), np.zeros(SLOTS, np.float32)


class Source(NamedTuple):
    """A table through which a history, or a cue such as the weekday, speaks for candidates."""

    kind: str
    n_rows: int
    width: int  # items, terms or coordinates
    views: Array = _NO_VIEWS  # int32: up to SLOTS views of the history
    retrieval: Array = _NO_RETRIEVAL  # float32: each one's weight in the shortlist
    reach: int = MOST_REACH  # the most items of a history that are read
    table: Sparse | None = None
    by_row: Array | None = (
        None  # the neighbours' peaks, the cues' shares of the events, or a band's scales in a history
    )
    by_item: Array | None = None  # the cues' counts of the items, or a band's scales of the candidates
    by_column: Array | None = None  # for a band of the spectral embedding: each coordinate's weight, in bfloat16
    left: Array | None = None  # an embedding in bfloat16, for the history's items and for the candidates
    right: Array | None = None
    leading: Sparse | None = None  # for cues: the items to retrieve; for peers: those who had each item
    peers: Array | None = None  # int32: which user each row is
    n_peers: int = 0  # the most that are read
    column: int = -1  # for cues: which context gives them, or -1 for the user's attributes; for a band: its first
    attribute: str | None = None  # for terms: whose they are
    cold_start: Array | None = None  # for an embedding: the coefficients of all the items' terms


class Description(NamedTuple):
    """How one attribute's terms are weighed."""

    weights: TermWeights
    anchors: Array | None = None  # that turn an embedding into sparse terms


class ItemTables(NamedTuple):
    log: Histories
    views: Array  # float32 (5 + N_KINDS, N_VIEWS): see history.pxd
    contexts: Array  # int32: those that the user's own events are matched on
    counters: Array  # float32 (1 + N_KINDS, N_COUNTERS)
    trend: int  # the counter that says what is popular now
    counts: Array
    values: Array  # float32 (items, values)
    sources: list[Source]
    embedding: int  # the source that `similar` uses
    item_descriptions: dict[str, Description]
    user_descriptions: dict[str, Description]
    boosts: Array | None
    popular: Array
    own_retrieval: Array
    popular_share: int  # of a shortlist, in 256ths
    own_share: int


class Layout(NamedTuple):
    """Where the features lie in a candidate's row, and which of them the networks take."""

    stride: int
    counts_at: int
    values_at: int
    sources_at: list[int]  # -1 for one that only retrieves
    inputs: Array  # int32 (3, inputs): a feature of the row, and those of the request to multiply and divide it by
    names: list[str]  # "block: input". The padding to a multiple of 16 has none.

    @classmethod
    def of(cls, n_contexts: int, n_values: int, sources: list[Source], read: list[bool]) -> Layout:
        """With no inputs yet. `read` says which sources give features, and a row ends with a one."""
        counts_at, sources_at = MATCHES + n_contexts, []
        end = counts_at + COUNTER_WIDTH + n_values
        for source, is_read in zip(sources, read, strict=True):
            sources_at.append(end if is_read else -1)
            end += FEATURES_BY_KIND[source.kind] * is_read
        return cls(end + 1, counts_at, counts_at + COUNTER_WIDTH, sources_at, np.empty((3, 0), np.int32), [])


class Retrieval(NamedTuple):
    weights: Array  # float32: multiplies each source's
    power: float  # of an item's count, which multiplies its boost
    popular_share: int
    own_share: int
    depth: int  # of a shortlist

    @classmethod
    def of(cls, tables: ItemTables, depth: int) -> Retrieval:
        """As the feature blocks have it."""
        return cls(np.ones(len(tables.sources), np.float32), 0.0, tables.popular_share, tables.own_share, depth)


class RankerWeights(NamedTuple):
    scales: Array  # float32: an input is log2(1 + value * scale)
    reference: Array  # the inputs of a usual candidate, from which `explain` measures
    network: Network
    context_network: Network | None  # adds to the score of a request that gives a time or a context
    retrieval: Retrieval

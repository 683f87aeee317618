"""The sparse tables of a top-k problem. Their columns are a mode's codes, and the top-k needs them by candidate."""

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.flattenings.sparse import Sparse, one_hot, starts_of
from cmf_core.tables.numbering import renumber

SPREAD_COST = 32  # of writing and sorting an entry, in the kernel's looks at one that is not due


class CandidateIndex:
    """Which candidates have each of a mode's `size` codes."""

    def __init__(self, codes: Array, size: int) -> None:
        self.n_candidates = len(codes)
        self.are_codes = len(codes) == size and np.array_equal(codes, np.arange(size))
        self.by_code = Sparse.empty(0) if self.are_codes else Sparse.of(one_hot(codes, size).T.tocsr())
        self.are_distinct = self.by_code.lengths.max(initial=0) <= 1

    def count(self, table: Sparse, rows: Array) -> Array:
        """How many entries `spread` makes of each row."""
        counts = np.empty(len(rows), np.int64)
        native.pairs.count_spread(table, rows, self.by_code.starts, counts)
        return counts

    def spread(self, table: Sparse, rows: Array, counts: Array) -> Sparse:
        """Some rows of a table by code, by candidate."""
        starts = starts_of(counts)
        spread = Sparse(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32))
        native.pairs.spread_rows(table, rows, self.by_code, spread.columns, spread.values)
        if self.n_candidates <= native.topk.CHUNK_SIZE:
            return spread
        matrix = spread.to_matrix(self.n_candidates)
        matrix.sort_indices()
        return Sparse.of(matrix)


class Addition:
    """A table with sorted columns. With `places` it is float32, and without, its columns are the candidates already.

    Only the rows that a call selects are laid out by candidate, so a short list costs little in a large model.
    """

    def __init__(self, table: Sparse, places: CandidateIndex | None = None) -> None:
        self._layout = table, None if places is None or places.are_codes else places
        self._n_read = 0

    def product(self, selector: Sparse) -> tuple[Sparse, Sparse]:
        """Two matrices whose product is (selector's rows, candidates)."""
        table, places = self._layout
        if places is None:
            return selector, table
        numbers, rows = renumber(selector.columns)
        lengths = table.starts[rows + 1] - table.starts[rows]
        self._n_read += int(lengths.sum())
        if places.are_distinct and self._n_read > len(table.columns):  # from here on, all at once is cheaper
            rows = np.arange(len(table.starts) - 1, dtype=np.int32)
            self._layout = places.spread(table, rows, places.count(table, rows)), None
            return self.product(selector)
        counts, n_chunks = places.count(table, rows), 1 + places.n_candidates // native.topk.CHUNK_SIZE
        if places.are_distinct or SPREAD_COST * counts.sum() <= n_chunks * lengths[numbers].sum():
            return selector._replace(columns=numbers), places.spread(table, rows, counts)
        # Many candidates share each code, as with genres. It is cheaper to look at each entry once a chunk.
        entries = table.take(selector.columns).scaled(selector.values)
        return entries._replace(starts=entries.starts[selector.starts]), places.by_code

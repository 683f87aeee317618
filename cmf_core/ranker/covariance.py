"""The ranked mode's covariance filter, in two forms: its leading eigenvectors, and each item's strongest entries."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from cmf_core import _native
from cmf_core._documents import read_array
from cmf_core._growing import extended
from cmf_core._threads import thread_count
from cmf_core._types import Array, Document, SparseArray
from cmf_core.base.pairs import Pairs
from cmf_core.base.sparse import Sparse, by_entry, with_values
from cmf_core.base.spectrum import OVERSAMPLE, random_start, spectrum

RANK = 64
POWER_STEPS, WARM_POWER_STEPS = 4, 3
USER_POWER = 0.75
NEIGHBOURS = 50
MOST_HISTORY = 64
NEIGHBOUR_MASS = 500.0  # the mean row sum, which only sets the unit of the blend's prior
CALL_ENTRIES = 1 << 20  # of the flattening, between looks at Ctrl-C


class Histories:
    """The square-rooted user x item flattening, and its margins."""

    def __init__(self, counts: SparseArray) -> None:
        self.matrix = with_values(counts, np.sqrt(counts.data))
        self.user_degrees, self.item_degrees = self.matrix.sum(axis=1), self.matrix.sum(axis=0)
        self.user_mean, self.item_mean = (float(d[d > 0].mean()) for d in (self.user_degrees, self.item_degrees))
        self.item_scales = (self.item_degrees + self.item_mean) ** -0.5

    @cached_property
    def transposed(self) -> SparseArray:
        """Only learning needs it, and an update does not learn."""
        return self.matrix.T.tocsr()


@dataclass
class Covariance:
    vectors: Array  # (items, RANK + OVERSAMPLE)
    values: Array
    neighbours: SparseArray  # (items, items)

    @cached_property
    def by_neighbour(self) -> Sparse:
        """`neighbours` transposed, which scores a few of a user's items far sooner."""
        return Sparse.of(self.neighbours.T.tocsr())

    def padded(self, n_items: int) -> "Covariance":
        """With nothing known of the items that have come since."""
        if n_items == len(self.vectors):
            return self
        neighbours = self.neighbours.copy()
        neighbours.resize(n_items, n_items)
        return Covariance(extended(self.vectors, n_items), self.values, neighbours)

    def to_document(self) -> Document:
        starts, seconds, strengths = Sparse.of(self.neighbours)
        return {
            "vectors": self.vectors,
            "values": self.values,
            "starts": starts,
            "seconds": seconds,
            "strengths": strengths,
        }

    @classmethod
    def from_document(cls, document: Document, most_items: int) -> "Covariance":
        vectors = read_array(document, "vectors", np.float32, [None, RANK + OVERSAMPLE])
        if len(vectors) > most_items:
            raise ValueError("there are more vectors than items")
        pairs = Pairs.from_document(document, len(vectors), len(vectors))
        neighbours = pairs.to_matrix(read_array(document, "strengths", np.float32, [pairs.size]), len(vectors))
        return cls(vectors, read_array(document, "values", float, [RANK + OVERSAMPLE], (0, np.inf)), neighbours)


def eigenvectors(histories: Histories, earlier: Array | None, seed: int, n_threads: int | None) -> tuple[Array, Array]:
    """Of the covariance with active users and popular items damped."""
    users, items = (histories.user_degrees + histories.user_mean) ** -USER_POWER, histories.item_scales
    scaled = [
        with_values(matrix, matrix.data * by_entry(matrix, rows) * columns.take(matrix.indices))
        for matrix, rows, columns in ((histories.matrix, users, items), (histories.transposed, items, users))
    ]
    start = random_start(len(items), RANK, np.random.default_rng(seed))
    if earlier is not None:
        start = np.where(earlier.any(axis=0), earlier, start / np.float32(len(start) ** 0.5))
    return spectrum(scaled[0], scaled[1], start, POWER_STEPS if earlier is None else WARM_POWER_STEPS, n_threads)


def neighbours(histories: Histories, n_threads: int | None) -> SparseArray:
    """For each item, those that share most users with it beyond chance."""
    users, items, by_item = histories.user_degrees, histories.item_degrees, histories.transposed
    user_scales, n_items = (users + 1) ** -0.5, len(items)
    chances = items * np.float32(np.sqrt(user_scales.astype(float) @ users**2) / items.sum(dtype=float))
    problem = Sparse.of(by_item), Sparse.of(histories.matrix), user_scales, np.sqrt(histories.item_scales), chances
    values, labels = np.zeros((n_items, NEIGHBOURS), np.float32), np.zeros((n_items, NEIGHBOURS), np.int32)
    cuts = np.unique([0, *np.searchsorted(by_item.indptr, np.arange(0, by_item.nnz, CALL_ENTRIES)), n_items])
    for start, stop in pairwise(cuts.tolist()):
        threads = thread_count(n_threads, by_item.nnz * MOST_HISTORY)
        _native.ranking.strongest_pairs(*problem, MOST_HISTORY, start, values[start:stop], labels[start:stop], threads)
    values = np.sqrt(values * histories.item_scales[:, None])
    values *= NEIGHBOUR_MASS * np.count_nonzero(items) / max(values.sum(dtype=float), 1e-20)
    # Sorted by label through one key, which is far quicker than sorting each row's pairs.
    keys = np.sort(labels.astype(np.int64) << 32 | values.view(np.uint32), axis=1)
    values = keys.astype(np.uint32).view(np.float32)
    starts = np.concatenate([[0], np.cumsum(np.count_nonzero(values, axis=1))]).astype(np.int32)
    return sp.csr_array((values[values > 0], (keys[values > 0] >> 32).astype(np.int32), starts), (n_items, n_items))

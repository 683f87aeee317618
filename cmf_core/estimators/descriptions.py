"""Words, many tags and embeddings: a ridge regression gives each term an effect of its own."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.types import Array, SparseArray
from cmf_core.flattenings.coding import members_by_id
from cmf_core.flattenings.sparse import sparse_times_dense
from cmf_core.learning.ridge import fit_ridge
from cmf_core.learning.term_weights import TermWeights
from cmf_core.tables.cells import Cells

FOLDS = 5  # with one more, times the precisions, these make whole octets for the kernel
PRECISIONS = np.array([0.1, 0.6, 4, 25], np.float32)  # beside rows of unit length; the folds choose
STEPS = 20


def raw_terms(cells: Cells, ids: Array, n_labels: int) -> SparseArray:
    """A row for each distinct cell: its known labels, or its embedding."""
    if cells.values is None:
        return members_by_id(cells, ids, n_labels)
    examples = np.zeros(cells.n_cells, np.intp)
    examples[cells.codes] = np.arange(len(cells.codes))
    return sp.csr_array(cells.values[examples])


class Described(NamedTuple):
    """A mode's training terms."""

    weights: TermWeights
    by_code: SparseArray  # weighed


class Regression(NamedTuple):
    coefficients: Array  # by term
    by_code: Array
    out_of_fold: Array  # by event


def regress(
    terms: SparseArray, codes: Array, outcomes: Array, weights: Array, rng: np.random.Generator, n_threads: int
) -> Regression:
    """Every fold and precision is one column of a single solve. The last fold is empty, so it sees all events."""
    folds, n_codes = rng.integers(FOLDS, size=len(codes)), terms.shape[0]
    places = codes * np.int64(FOLDS + 1) + folds
    masses, sums = (
        np.bincount(places, own, n_codes * (FOLDS + 1)).reshape(n_codes, -1) for own in (weights, weights * outcomes)
    )
    masses, sums = (np.maximum(masses.sum(axis=1)[:, None] - masses, 0), sums.sum(axis=1)[:, None] - sums)
    means, row_weights = (np.tile(own.astype(np.float32), len(PRECISIONS)) for own in (sums / (masses + 1e-9), masses))
    coefficients = fit_ridge(terms, means, n_threads, PRECISIONS.repeat(FOLDS + 1), row_weights, STEPS)
    predictions = sparse_times_dense(terms, coefficients, n_threads).reshape(n_codes, len(PRECISIONS), -1)
    held_out = predictions[codes, :, folds]
    # A line through the origin undoes needless shrinkage, and silences a column that says nothing.
    slopes = np.maximum((weights * outcomes) @ held_out / (weights @ held_out**2 + 1e-9), 0).clip(max=2)
    best = int(np.argmin(weights @ (outcomes[:, None] - slopes * held_out) ** 2))
    final = coefficients[:, best * (FOLDS + 1) + FOLDS], predictions[:, best, FOLDS], held_out[:, best]
    return Regression(*(np.asarray(slopes[best] * own, np.float32) for own in final))

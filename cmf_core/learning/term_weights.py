"""Making rows of terms comparable by inner product: TF-IDF for words and labels, and PCA for embeddings."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.documents import read_array
from cmf_core.arrays.types import Array, Document, SparseArray

MOST_COORDINATES = 96  # of an embedding; more would cost time in every list
ANCHORS_PER_ROW = 3
SANE = -1e6, 1e6  # bounds a stored weight


class TermWeights(NamedTuple):
    by_term: Array  # the inverse document frequency; for an embedding, its mean
    projection: Array | None = None

    @classmethod
    def of_terms(cls, terms: SparseArray) -> TermWeights:
        frequencies = np.bincount(terms.indices, minlength=terms.shape[1])
        return cls(np.log1p(terms.shape[0] / (frequencies + 1)).astype(np.float32))

    @classmethod
    def of_vectors(cls, terms: SparseArray) -> TermWeights:
        vectors = unit_rows(terms[np.diff(terms.indptr) > 0][:20_000].toarray())
        mean = vectors.sum(axis=0) / max(len(vectors), 1)
        directions = np.linalg.eigh((vectors - mean).T @ (vectors - mean))[1][:, ::-1]
        return cls(mean, np.ascontiguousarray(directions[:, :MOST_COORDINATES]))

    @classmethod
    def from_document(cls, document: Document, n_terms: int, is_embedding: bool) -> TermWeights:
        by_term = read_array(document, "by_term", np.float32, [n_terms if is_embedding else None], SANE)
        if is_embedding:
            return cls(by_term, read_array(document, "projection", np.float32, [n_terms, None], SANE))
        if len(by_term) > n_terms or by_term.min(initial=1) <= 0:
            raise ValueError("the weights do not fit their terms")
        return cls(by_term)

    @property
    def width(self) -> int:
        return len(self.by_term) if self.projection is None else self.projection.shape[1]

    def apply(self, terms: SparseArray) -> SparseArray:
        """Rows of unit length, or empty. Terms that have come since are left out."""
        if self.projection is not None:
            known = (np.diff(terms.indptr) > 0)[:, None]
            return sp.csr_array(unit_rows((unit_rows(terms.toarray()) - self.by_term) @ self.projection * known))
        terms = terms[:, : self.width] if terms.shape[1] > self.width else terms
        values, lengths = terms.data * self.by_term[terms.indices], np.diff(terms.indptr)
        norms = np.sqrt(np.bincount(np.arange(len(lengths)).repeat(lengths), values**2, len(lengths)))
        values = (values / norms.repeat(lengths)).astype(np.float32)
        return sp.csr_array((values, terms.indices, terms.indptr), (len(lengths), self.width))


def unit_rows(vectors: Array) -> Array:
    return np.asarray(vectors / (np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] + 1e-20))


def nearest_anchors(vectors: SparseArray, anchors: Array) -> SparseArray:
    """Embeddings as sparse terms: each row's cosines with its few nearest anchors."""
    parts, n_kept = [], min(ANCHORS_PER_ROW, len(anchors))
    for start in range(0, max(vectors.shape[0], 1), 4096):
        cosines = vectors[start : start + 4096].toarray() @ anchors.T
        least = np.partition(cosines, -n_kept, axis=1)[:, -n_kept, None] if n_kept else 0
        parts.append(sp.csr_array(np.where(cosines >= least, np.maximum(cosines, 0), 0)))
    return sp.vstack(parts, format="csr")


def draw_anchors(vectors: SparseArray, rng: np.random.Generator) -> Array:
    known = np.flatnonzero(np.diff(vectors.indptr))
    return np.asarray(vectors[rng.permutation(known)[: 2 * int(len(known) ** 0.5)]].toarray())

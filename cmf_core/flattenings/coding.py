"""One lasting code for each distinct cell of a mode: a label, or a set of labels."""

import threading
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from cmf_core import native
from cmf_core.arrays.types import Array, Document, SparseArray
from cmf_core.flattenings.pairs import Pairs
from cmf_core.runtime.threads import take
from cmf_core.tables.arrays import to_arrow
from cmf_core.tables.cells import Cells
from cmf_core.tables.numbering import Numbering, numbering_of
from cmf_core.tables.vocabulary import Vocabulary


class Coding:
    """While a mode has only single labels, a code is the label's id. After that, sets are numbered by a hash."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._sets: Numbering | None = None
        self._members = Pairs(np.zeros(1, np.int64), np.zeros(0, np.int32))
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.vocabulary) if self._sets is None else len(self._members.starts) - 1

    @property
    def has_sets(self) -> bool:
        return self._sets is not None

    def add(self, cells: Cells) -> Array:
        """The code of each distinct cell, the new ones among them."""
        with self._lock:
            if self._sets is None and cells.members is not None:
                size = len(self.vocabulary)
                self._start_sets(Pairs(np.arange(size + 1, dtype=np.int64), np.arange(size, dtype=np.int32)))
            ids = self.vocabulary.add(cells)
            if self._sets is None:
                return ids
            members, before = cells.membership(), len(self._sets)
            codes = self._sets.number([_set_keys(members.indptr, ids[members.indices])])
            if (new := np.flatnonzero(codes >= before)).size:
                added = members_by_id(cells, ids, len(self.vocabulary))[new].sorted_indices()
                starts = np.concatenate([self._members.starts, self._members.starts[-1] + added.indptr[1:]])
                self._members = Pairs(starts, np.concatenate([self._members.seconds, added.indices], dtype=np.int32))
            return codes

    def _start_sets(self, members: Pairs) -> None:
        self._members, self._sets = members, numbering_of(_set_keys(members.starts, members.seconds))

    def find(self, cells: Cells, ids: Array) -> Array:
        """The code of each distinct cell, or -1, given its labels' ids."""
        with self._lock:
            if self._sets is not None:
                members = cells.membership()
                return self._sets.number([_set_keys(members.indptr, ids[members.indices])], adding=False)
        if cells.members is None:
            return ids
        alone = np.diff(cells.members.indptr) == 1
        codes = np.full(cells.n_cells, -1, np.int32)
        codes[alone] = ids[cells.members.indices[cells.members.indptr[:-1][alone]]]
        return codes

    def find_seen(self, cells: Cells, ids: Array, counts: Array) -> tuple[Array, bool]:
        """`find`, with -1 also for a code that has no count in a model; and whether there is any -1."""
        codes = self.find(cells, ids).copy()
        return codes, native.codes.drop_unseen(codes, counts)

    def members(self) -> SparseArray:
        """(codes, labels) of ones."""
        with self._lock:
            if self._sets is None:
                return sp.eye_array(len(self.vocabulary), format="csr")
            return self._members.to_matrix(np.ones(self._members.size), len(self.vocabulary))

    def as_cells(self) -> Cells:
        """A column with a row for each code."""
        labels = self.vocabulary.as_cells()
        if not self.has_sets:
            return labels
        return labels._replace(codes=np.arange(len(self), dtype=np.int32), members=self.members())

    def cells_of(self, codes: Array) -> Cells:
        """A column with these codes. A code of -1 gives a cell with no label, which is unknown."""
        members, texts = self.members(), self.vocabulary.texts()
        padded = (members.data, members.indices, np.append(members.indptr, members.indptr[-1]))
        size = members.shape[0]
        matrix = sp.csr_array(padded, (size + 1, len(texts)))
        return Cells(np.where(codes < 0, size, codes).astype(np.int32), texts, self.vocabulary.kind, matrix)

    def to_document(self) -> Document | None:
        return None if self._sets is None else self._members._asdict()

    @classmethod
    def from_document(cls, document: Document | None, vocabulary: Vocabulary) -> Coding:
        coding = cls(vocabulary)
        if document is not None:
            coding._start_sets(Pairs.from_document(document, None, len(vocabulary)))
            if len(coding._sets or ()) != len(coding):
                raise ValueError("a set of labels stands twice")
        return coding


class Codings(list[Coding]):
    """A model's codings, by mode."""

    @classmethod
    def of(cls, vocabularies: Iterable[Vocabulary]) -> Codings:
        return cls(map(Coding, vocabularies))

    @property
    def sizes(self) -> list[int]:
        return [len(coding) for coding in self]

    @property
    def has_sets(self) -> bool:
        return any(coding.has_sets for coding in self)

    def add(self, columns: Sequence[Cells], n_threads: int | None = 1) -> Array:
        """The events' codes as (modes, events), the new ones among them."""
        codes = np.empty((len(self), len(columns[0].codes)), np.int32)
        for coding, cells, out in zip(self, columns, codes, strict=True):
            out[...] = take(coding.add(cells), cells.codes, n_threads)
        return codes

    def to_document(self) -> list[Document | None]:
        return [coding.to_document() for coding in self]

    @classmethod
    def from_document(cls, documents: list[Document | None], vocabularies: Sequence[Vocabulary]) -> Codings:
        return cls(Coding.from_document(*mode) for mode in zip(documents, vocabularies, strict=True))


def set_hashes(starts: Array, hashes: Array) -> Array:
    """A hash for each run of members' hashes, whatever their order."""
    return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes)])[starts])


def _set_keys(starts: Array, ids: Array) -> pa.Array:
    return to_arrow(set_hashes(starts, scramble(ids)))


def scramble(numbers: Array) -> Array:
    """A well-spread uint64 for each integer. Stored models depend on it."""
    spread = numbers.astype(np.uint64)
    native.pairs.scramble(spread)
    return spread


def members_by_id(cells: Cells, ids: Array, n_labels: int) -> SparseArray:
    """(distinct cells, n_labels) of ones, without the labels that are unknown."""
    members = cells.membership()
    labels = ids[members.indices]
    known = (labels >= 0) & (labels < n_labels)
    starts = np.concatenate([[0], np.cumsum(known)])[members.indptr]
    return sp.csr_array((np.ones(starts[-1]), labels[known], starts), (members.shape[0], n_labels))

"""The labels that a model has seen in one mode."""

import threading

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core import native
from cmf_core.arrays.documents import read_array, read_value
from cmf_core.arrays.types import Array, ArrowArray, Document
from cmf_core.tables.arrays import to_arrow, to_numpy, to_texts
from cmf_core.tables.cells import Cells
from cmf_core.tables.numbering import Numbering, numbering_of
from cmf_core.tables.text import TEXT, restore_type


class Vocabulary:
    """Labels numbered in order of arrival. One thread may add while others look up."""

    def __init__(self, hashed_as: dict[str, str] | None = None) -> None:
        self.hashed_as = hashed_as or {}  # the texts that an earlier format gave some labels, and drew their rows from
        self._numbering = Numbering(TEXT)
        self._lock = threading.Lock()
        self.kind = "null"
        self.had_lists = False

    def __len__(self) -> int:
        return len(self._numbering)

    def add(self, cells: Cells) -> Array:
        """The ids of a column's distinct labels, the new ones among them."""
        if self.kind == "null" and cells.texts.null_count < len(cells.texts):
            self.kind = cells.kind
        self.had_lists |= cells.members is not None
        with self._lock:
            return self._numbering.number([cells.texts])

    def add_sorted(self, cells: Cells, by_count: bool = False) -> Array:
        """`add`, with new ids in the order of the texts, or commonest first, so that the rows' order cannot matter."""
        order = to_numpy(pc.sort_indices(cells.texts), np.int64)
        if by_count:
            order = order[np.argsort(-np.bincount(cells.codes, minlength=len(order))[order], kind="stable")]
        ids = np.empty(len(order), np.int32)
        ids[order] = self.add(cells._replace(texts=cells.texts.take(to_arrow(order))))
        return ids

    def find(self, texts: ArrowArray) -> Array:
        """The id of each text, or -1."""
        with self._lock:
            return self._numbering.number([texts], adding=False)

    def find_one(self, text: str | None) -> int:
        with self._lock:
            return native.labels.find(self._numbering.table, None if text is None else text.encode())

    def texts(self) -> ArrowArray:
        with self._lock:
            return self._numbering.values()

    def labels(self) -> ArrowArray:
        """The labels in the type that they were trained in."""
        return restore_type(self.texts(), self.kind)

    def as_cells(self) -> Cells:
        """A column with a row for each label."""
        texts = self.texts()
        return Cells(np.arange(len(texts), dtype=np.int32), texts, self.kind)

    def copy(self) -> Vocabulary:
        twin = Vocabulary(self.hashed_as)
        with self._lock:
            twin._numbering.table = native.labels.copy(self._numbering.table)
        twin.kind, twin.had_lists = self.kind, self.had_lists
        return twin

    def hashes(self, first: int = 0) -> Array:
        """The stable hashes of the labels from id `first` on."""
        with self._lock:
            hashes = np.empty(len(self) - first, np.uint64)
            native.labels.hash_labels(self._numbering.table, first, hashes)
        for text, earlier in self.hashed_as.items():
            if (label := self.find_one(text)) >= first:
                alone = numbering_of(pa.array([earlier], TEXT))
                native.labels.hash_labels(alone.table, 0, hashes[label - first :][:1])
        return hashes

    def to_document(self) -> Document:
        with self._lock:
            offsets, data = native.labels.export(self._numbering.table)
            return {
                "offsets": np.frombuffer(offsets, np.int64),
                "utf8": np.frombuffer(data, np.uint8),
                "missing": self._numbering.table.missing,
                "kind": self.kind,
                "had_lists": self.had_lists,
                "hashed_as": self.hashed_as,
            }

    @classmethod
    def from_document(cls, document: Document) -> Vocabulary:
        offsets = read_array(document, "offsets", np.int64, [None])
        data = read_array(document, "utf8", np.uint8, [None])
        size = len(offsets) - 1
        if size < 0 or offsets[0] != 0 or offsets[-1] != len(data) or (offsets[1:] < offsets[:-1]).any():
            raise ValueError("the labels' offsets are out of order")
        texts = to_texts(offsets, data, np.arange(size) != read_value(document, "missing", int))
        texts.validate(full=True)
        hashed_as = read_value(document, "hashed_as", dict)
        vocabulary = cls({text: read_value(hashed_as, text, str) for text in map(str, hashed_as)})
        vocabulary._numbering.number([texts])
        if len(vocabulary) != size:
            raise ValueError("a label stands twice")
        vocabulary.kind = read_value(document, "kind", str)
        vocabulary.had_lists = read_value(document, "had_lists", bool)
        return vocabulary

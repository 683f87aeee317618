"""A column as codes into its own distinct cells. Later steps then cost what is distinct, not what is repeated."""

import uuid
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from cmf_core import native
from cmf_core.arrays.types import Array, ArrowArray, SparseArray
from cmf_core.tables.arrays import chunks_of, combined, is_valid, to_arrow, to_numpy, without_views
from cmf_core.tables.numbering import Numbering, renumber
from cmf_core.tables.text import TEXT, canonical_texts


class Cells(NamedTuple):
    codes: Array  # int32: each row's cell
    texts: ArrowArray  # the distinct labels, each of which some row holds; null is the missing label
    kind: str  # the Arrow type that the labels came in
    members: SparseArray | None = None  # (cells, labels) of ones; None where each cell is the label of its number
    values: Array | None = None  # by row: the number behind a bin, or the embedding behind its digest

    @property
    def n_cells(self) -> int:
        return len(self.texts) if self.members is None else int(self.members.shape[0])

    def membership(self) -> SparseArray:
        return sp.eye_array(len(self.texts), format="csr") if self.members is None else self.members

    def exploded(self) -> tuple[Array | slice, Cells]:
        """A row for each label of each row, and which row that was."""
        if self.members is None:
            return slice(None), self
        members = self.members[self.codes]
        rows = np.repeat(np.arange(len(self.codes)), np.diff(members.indptr))
        return rows, Cells(members.indices.astype(np.int32, copy=False), self.texts, self.kind)

    def take(self, rows: Array | slice) -> Cells:
        """Some of the rows, with only the cells and labels that they hold."""
        codes, kept = renumber(self.codes[rows])
        if self.members is None:
            return Cells(
                codes,
                self.texts.take(to_arrow(kept)),
                self.kind,
                None,
                None if self.values is None else self.values[rows],
            )
        members = self.members[kept]
        labels, kept = renumber(members.indices)
        members = sp.csr_array((members.data, labels, members.indptr), (members.shape[0], len(kept)))
        return Cells(codes, self.texts.take(to_arrow(kept)), self.kind, members)


def row_means(members: SparseArray) -> SparseArray:
    """Rows of ones as rows that sum to one, or stay empty."""
    lengths = np.diff(members.indptr)
    return sp.csr_array((1 / np.repeat(lengths, lengths), members.indices, members.indptr), members.shape)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType)


def split_cells(column: ArrowArray, separator: str, tidy: Callable[[ArrowArray], ArrowArray]) -> ArrowArray:
    """Text as lists of tidied labels, less the empty ones that a doubled or a last separator leaves."""
    if is_list(column.type):
        return column
    cells = pc.split_pattern(combined(without_views(column).cast(TEXT)), separator)
    members = tidy(cells.values)
    kept = is_valid(members) & (to_numpy(pc.binary_length(members), np.int64) > 0)
    offsets = np.concatenate([[0], np.cumsum(kept)])[to_numpy(cells.offsets, np.int32)]
    return pa.LargeListArray.from_arrays(to_arrow(offsets), members.filter(to_arrow(kept)))


def read_cells(column: ArrowArray) -> Cells:
    chunks = chunks_of(column)
    if is_list(column.type):
        return _read_lists(chunks, column.type.value_type)
    return _read_scalars(chunks, column.type)


def _read_scalars(chunks: list[ArrowArray], kind: pa.DataType) -> Cells:
    if pa.types.is_dictionary(kind):
        return merge_cells([_dictionary_part(chunk) for chunk in chunks], str(kind.value_type))
    if getattr(kind, "extension_name", None) == "arrow.uuid":
        stored = Numbering(kind.storage_type)
        codes = stored.number([chunk.storage for chunk in chunks])
        texts = [None if data is None else str(uuid.UUID(bytes=data)) for data in stored.values().to_pylist()]
        return Cells(codes, pa.array(texts, TEXT), str(TEXT))
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_nested(kind):
        raise TypeError(f"values of type {kind} cannot be labels")
    bitwise = pa.types.is_boolean(kind) or pa.types.is_null(kind)
    numbering = Numbering(pa.int8() if bitwise else kind)
    codes = numbering.number([chunk.cast(pa.int8()) for chunk in chunks] if bitwise else chunks)
    values = numbering.values()
    texts = canonical_texts(values.cast(pa.bool_()) if bitwise else values)
    if pa.types.is_floating(kind):
        return merge_cells([(codes, texts)], str(kind))  # NaN and null are one label, as are 0.0 and -0.0
    return Cells(codes, texts, str(kind))


def _dictionary_part(chunk: ArrowArray) -> tuple[Array, ArrowArray]:
    used = Numbering(chunk.indices.type)
    codes = used.number([chunk.indices])
    return codes, canonical_texts(without_views(chunk.dictionary).take(used.values()))


def merge_cells(parts: list[tuple[Array, ArrowArray]], kind: str) -> Cells:
    """Runs of rows, each with texts of its own that may repeat, as one column."""
    labels, merged = Numbering(TEXT), [np.empty(0, np.int32)]
    for codes, texts in parts:
        numbers = labels.number([texts])
        merged.append(codes if np.array_equal(numbers, np.arange(len(numbers))) else numbers[codes])
    return Cells(merged[1] if len(parts) == 1 else np.concatenate(merged), labels.values(), kind)


def _read_lists(chunks: list[ArrowArray], kind: pa.DataType) -> Cells:
    labels = _read_scalars([chunk.flatten() for chunk in chunks], kind)
    sizes = [pc.list_value_length(chunk).cast(pa.int64()) for chunk in chunks]
    lengths = np.concatenate([np.zeros(0, np.int64), *(to_numpy(size, np.int64) * is_valid(size) for size in sizes)])
    members, texts = labels.codes, labels.texts
    if not lengths.all():
        numbering = Numbering(TEXT)
        missing = numbering.number([texts, pa.nulls(1, TEXT)])[-1]
        members = np.insert(members, np.cumsum(lengths)[lengths == 0], missing)
        lengths, texts = np.maximum(lengths, 1), numbering.values()
    if len(members) == len(lengths):
        return Cells(members, texts, labels.kind)

    sets, codes = native.labels.LabelTable(), np.empty(len(lengths), np.int32)
    native.labels.number_sets(sets, np.concatenate([[0], np.cumsum(lengths)]), members, codes)
    offsets, data = native.labels.export(sets)
    indices = np.frombuffer(data, np.int32).copy()
    layout = np.ones(len(indices)), indices, np.frombuffer(offsets, np.int64) // 4
    return Cells(codes, texts, labels.kind, sp.csr_array(layout, (sets.size, len(texts))))

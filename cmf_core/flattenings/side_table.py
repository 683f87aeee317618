"""What describes the labels of one mode, such as items' genres, prices and titles, as sparse rows of terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from cmf_core.arrays.documents import read_array, read_value
from cmf_core.arrays.types import Array, Document, Name, SparseArray
from cmf_core.flattenings.coding import members_by_id
from cmf_core.flattenings.sparse import Sparse
from cmf_core.tables.arrays import is_valid
from cmf_core.tables.cells import split_cells
from cmf_core.tables.descriptions import plan_descriptions
from cmf_core.tables.embeddings import read_vectors
from cmf_core.tables.modes import Mode
from cmf_core.tables.table import Table, naming
from cmf_core.tables.vocabulary import Vocabulary

MOST_BATCHES = 16  # past which all but the first are merged


class Attribute(NamedTuple):
    """One reading of a column. Labels and words have a term each, numbers a bin, and an embedding its coordinates."""

    mode: Mode
    vocabulary: Vocabulary
    separator: str | None = None

    @property
    def n_terms(self) -> int:
        return self.mode.width or (len(self.vocabulary) if self.mode.edges is None else self.mode.n_bins + 2)

    def read(self, table: Table, adding: bool) -> SparseArray:
        """(rows, terms). A missing cell has none."""
        name = self.mode.column
        if self.mode.width:
            return sp.csr_array(read_vectors(table.sourced(name), self.mode.width))
        if self.mode.edges is not None:
            values = self.mode.values(table)
            return binned_terms(np.where(np.isnan(values), self.mode.n_bins, self.mode.bins(values)), self.mode.n_bins)
        if self.separator is not None:
            with naming(name):
                lists = split_cells(table.column(name), self.separator, pc.utf8_trim_whitespace)
            table = replace(table, columns={name: lists})
        cells = self.mode.read(table)
        ids = self.vocabulary.add_sorted(cells) if adding else self.vocabulary.find(cells.texts)
        terms = members_by_id(cells, np.where(is_valid(cells.texts), ids, -1), self.n_terms)[cells.codes]
        return terms.astype(np.float32).sorted_indices()


def binned_terms(bins: Array, n_bins: int) -> SparseArray:
    """A value spills into the bins beside its own, so that near values are alike. `n_bins` means missing."""
    rows = np.flatnonzero(bins < n_bins)
    entries = (
        np.tile(np.array([0.5, 1, 0.5], np.float32), len(rows)),
        (rows.repeat(3), (bins[rows, None] + np.arange(3)).ravel()),
    )
    return sp.csr_array(entries, (len(bins), n_bins + 2))


@dataclass(frozen=True)
class SideTable:
    """Adding rows makes a new one and costs those rows. A label's latest row in a column is the one that counts."""

    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    batches: tuple[tuple[Array, dict[str, SparseArray]], ...] = ()  # labels' codes, and their terms by attribute
    unread: tuple[Name, ...] = ()  # the columns that have the role "ignore"

    @property
    def columns(self) -> list[Name]:
        return list(dict.fromkeys(attribute.mode.column for attribute in self.attributes.values()))

    def planned(self, table: Table, roles: Mapping[Name, str], separators: Mapping[Name, str]) -> SideTable:
        """With attributes for those of a table's columns that have none yet."""
        attributes, fresh = dict(self.attributes), [name for name in table.names if name not in self.columns]
        for mode in plan_descriptions(table.select(fresh), roles):
            name = str(mode.column) if str(mode.column) not in attributes else f"{mode.column}.{mode.part}"
            attributes[name] = Attribute(mode, Vocabulary(), separators.get(mode.column))
        unread = (*self.unread, *(name for name in fresh if roles.get(name) == "ignore" and name not in self.unread))
        return replace(self, attributes=attributes, unread=unread) if fresh else self

    def read(self, table: Table, adding: bool = False) -> dict[str, SparseArray]:
        """The terms of each attribute whose column the table has."""
        present = {name: own for name, own in self.attributes.items() if own.mode.column in table.columns}
        return {name: attribute.read(table, adding) for name, attribute in present.items()}

    def detached(self, columns: list[Name]) -> SideTable:
        """One to which labels of these columns can be added, while this one stays as it is."""
        copies = {
            name: own._replace(vocabulary=own.vocabulary.copy())
            for name, own in self.attributes.items()
            if own.mode.column in columns
        }
        return replace(self, attributes={**self.attributes, **copies})

    def added(self, codes: Array, terms: dict[str, SparseArray]) -> SideTable:
        if not (len(codes) and terms):
            return self
        if len(self.batches) < MOST_BATCHES:
            return replace(self, batches=(*self.batches, (codes, terms)))
        later = replace(self, batches=(*self.batches[1:], (codes, terms)))
        codes = np.unique(np.concatenate([own for own, _ in later.batches]))
        return replace(
            self, batches=(self.batches[0], (codes, {name: later.terms(name, codes) for name in self.attributes}))
        )

    def terms(self, name: str, codes: Array) -> SparseArray:
        """The rows of some labels, which are empty where nothing is known."""
        n_terms = self.attributes[name].n_terms
        parts = [(own, terms[name]) for own, terms in self.batches if name in terms]
        order = np.argsort(codes, kind="stable")
        found, blocks, n_rows = np.zeros(len(codes), np.intp), [sp.csr_array((1, n_terms), dtype=np.float32)], 1
        for own, matrix in parts if len(codes) else ():
            rows = np.flatnonzero((own >= codes[order[0]]) & (own <= codes[order[-1]]) & (np.diff(matrix.indptr) > 0))
            places = np.searchsorted(codes, own[rows], sorter=order)
            rows, places = (array[codes[order[places]] == own[rows]] for array in (rows, places))
            found[order[places]] = n_rows + np.arange(len(rows))
            block = matrix[rows]
            blocks.append(sp.csr_array((block.data, block.indices, block.indptr), (len(rows), n_terms)))
            n_rows += len(rows)
        found[order] = found[order[np.searchsorted(codes, codes[order], sorter=order)]]  # a code may come twice
        return sp.vstack(blocks, format="csr")[found]

    def merged(self, n_labels: int) -> SideTable:
        """In one batch, with a row for each label."""
        codes = np.arange(n_labels, dtype=np.int32)
        return replace(self, batches=()).added(codes, {name: self.terms(name, codes) for name in self.attributes})

    def to_document(self) -> Document:
        return {
            "attributes": {
                name: {**own._asdict(), "mode": own.mode._asdict(), "vocabulary": own.vocabulary.to_document()}
                for name, own in self.attributes.items()
            },
            "batches": [
                {"codes": codes, "terms": {name: Sparse.of(own)._asdict() for name, own in terms.items()}}
                for codes, terms in self.batches
            ],
            "unread": list(self.unread),
        }

    @classmethod
    def from_document(cls, document: Document, n_labels: int) -> SideTable:
        attributes = {}
        for name, stored in read_value(document, "attributes", dict).items():
            mode = Mode.from_document(stored["mode"])
            separator = None if stored["separator"] is None else read_value(stored, "separator", str)
            if mode.part not in ("label", "words", "number", "period", "vector") or separator == "":
                raise ValueError(f"the attribute {name!r} cannot be read")
            attributes[name] = Attribute(mode, Vocabulary.from_document(stored["vocabulary"]), separator)
        side = cls(attributes, (), tuple(read_value(document, "unread", list)))
        for stored in read_value(document, "batches", list)[:MOST_BATCHES]:
            codes, terms = read_array(stored, "codes", np.int32, [None], (0, n_labels)), {}
            for name, own in read_value(stored, "terms", dict).items():
                n_terms = attributes[name].n_terms
                terms[name] = Sparse.from_document(own, len(codes), n_terms).to_matrix(n_terms)
            side = side.added(codes, terms)
        return side

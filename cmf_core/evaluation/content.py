"""The baseline for items that have no events: those most like the user's own, by TF-IDF of what describes them."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.types import Array, ArrowArray, Name, SparseArray
from cmf_core.flattenings.side_table import SideTable
from cmf_core.flattenings.sparse import Sparse, by_entry, with_values
from cmf_core.serving.additions import Addition
from cmf_core.serving.exclusions import single_labels
from cmf_core.serving.top_k import Block, Candidates, top_k
from cmf_core.tables.numbering import numbering_of
from cmf_core.tables.table import Table


def item_terms(
    tables: Sequence[Table], mode: Name, attributes: Sequence[Name], texts: ArrowArray, roles: Mapping[Name, str]
) -> SparseArray:
    """(items, terms) in rows of unit length. An item's last row in the tables counts."""
    side, numbering = SideTable(), numbering_of(texts)
    for table in tables:
        cells = single_labels(table, mode)
        codes = numbering.number([cells.texts], adding=False)[cells.codes]
        rows = table.n_rows - 1 - np.unique(codes[::-1], return_index=True)[1]
        rows = rows[codes[rows] >= 0]
        described = table.select([name for name in attributes if name in table.columns]).take(rows)
        side = side.planned(described, roles, {})
        side = side.added(codes[rows], side.read(described, adding=True))
    blocks = []
    for name, attribute in side.attributes.items():
        terms = side.terms(name, np.arange(len(texts), dtype=np.int32))
        if attribute.mode.width:  # an embedding has its own scale, and counts as one term would
            blocks.append(_unit_rows(terms))
        else:
            rarity = 1 + np.log((len(texts) + 1) / (np.bincount(terms.indices, minlength=terms.shape[1]) + 1))
            blocks.append(with_values(terms, terms.data * rarity[terms.indices]))
    return _unit_rows(sp.hstack(blocks, format="csr"))


def best_matches(histories: SparseArray, terms: SparseArray, k: int, n_threads: int | None) -> Array:
    """(lists, at most k) items. The candidates are those after the items that `histories` has columns for."""
    n_lists, n_known = histories.shape
    addition = Addition(Sparse.of(terms[n_known:].T.tocsr().sorted_indices()))
    candidates, known = Candidates(terms.shape[0] - n_known, np.float32, additions=[addition]), terms[:n_known]

    def block(start: int, stop: int) -> Block:
        return Block(selectors=[Sparse.of(histories[start:stop] @ known)])

    return np.asarray(n_known + top_k(candidates, block, n_lists, k, None, n_threads)[1])


def _unit_rows(matrix: SparseArray) -> SparseArray:
    return with_values(matrix, matrix.data / by_entry(matrix, np.sqrt(matrix.power(2).sum(axis=1)) + 1e-30))

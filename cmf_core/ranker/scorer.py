"""Answering from the ranker's features and blends, as they stood when it was built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from cmf_core._types import Array, SparseArray
from cmf_core.base.attributes import Attributes
from cmf_core.base.coding import Coding, members_by_id
from cmf_core.base.recommend import Ranking
from cmf_core.base.sparse import one_hot
from cmf_core.base.top_k import Block, Blocks
from cmf_core.ranker.covariance import RANK
from cmf_core.ranker.features import DENSE_KINDS, EDGES, NEIGHBOURS_FEATURE, Contexts, Features
from cmf_core.ranker.learning import CONTEXTUAL, Lesson
from cmf_core.ranker.new_items import guess_rows
from cmf_core.tables.arrays import to_floats
from cmf_core.tables.cells import Cells, row_means
from cmf_core.tables.encoder import Encoder

BATCH = 16_384


@dataclass
class Scorer:
    encoder: Encoder
    codings: Sequence[Coding]
    n_labels: list[int]
    attributes: Attributes
    features: Features
    lesson: Lesson

    def _shares(self, mode: int, cells: Cells, ids: Array) -> SparseArray:
        return row_means(members_by_id(cells, ids, self.n_labels[mode]))[cells.codes]

    def contexts(self, columns: Mapping[int, Cells], n_rows: int) -> Contexts:
        layout, known = self.features.layout, self.features.known_users
        codes, shares = dict.fromkeys((layout.user, *layout.contexts), np.full(n_rows, -1, np.int32)), {}
        for mode, cells in columns.items():
            ids = self.encoder.find(mode, cells)
            found = self.codings[mode].find(cells, ids)
            if mode == layout.user:
                found = np.where((found < len(known)) & known.take(found, mode="clip"), found, np.int32(-1))
            else:
                shares[mode] = self._shares(mode, cells, ids)
            codes[mode] = found.take(cells.codes)
        for mode in (mode for mode in layout.contexts if self.encoder.modes[mode].part == "period"):
            # A list is for now, so an unknown time is in the latest period: items that have faded stay faded.
            bins = to_floats(self.encoder.vocabularies[mode].texts())[: self.n_labels[mode]]
            known = (codes[mode] >= 0) & (codes[mode] < len(bins))
            codes[mode] = np.where(known, codes[mode], np.int32(np.nan_to_num(bins, nan=-1).argmax()))
            shares[mode] = one_hot(codes[mode], len(bins))
        return Contexts(codes, shares)

    def weights(self, contexts: Contexts) -> Array:
        """Each row's blend: between those for every context and for none, by how many it gives."""
        layout, (whole, alone, stranger) = self.features.layout, self.lesson.blends.astype(np.float32)
        known = contexts.codes[layout.user] >= 0
        given = np.zeros((len(known), 1), np.float32)
        for mode in set(layout.contexts).intersection(contexts.shares):
            given[:, 0] += np.diff(contexts.shares[mode].indptr) > 0
        share = np.where(np.isin(self.features.kinds, CONTEXTUAL), 1, given / max(len(layout.contexts), 1))
        return np.asarray(np.where(known[:, None], alone + share * (whole - alone), stranger))

    def items(self, columns: Mapping[int, Cells], warn: bool) -> tuple[Array, Array | None]:
        """Each row's item, or -1; and for the rows with -1, the dense features that their attributes suggest."""
        layout, right = self.features.layout, self.features.right
        labels = columns[layout.item]
        if labels.members is not None and np.diff(labels.members.indptr).max() > 1:
            raise ValueError(f"column {self.encoder.names[layout.item]!r} must hold one label in each cell here")
        found = self.codings[layout.item].find(labels, self.encoder.find(layout.item, labels, warn))
        items = np.where(found < len(right), found, np.int32(-1)).take(labels.codes)
        if not (new := items < 0).any():
            return items, None
        known, unknown = [sp.csr_array((len(right), 0))], [sp.csr_array((int(new.sum()), 0))]
        for mode in set(layout.attributes).intersection(columns):
            members = self.codings[mode].members()[:, : self.n_labels[mode]]
            known.append(one_hot(self.attributes[layout.item, mode], members.shape[0]) @ row_means(members))
            cells = columns[mode]._replace(codes=columns[mode].codes[new])
            unknown.append(self._shares(mode, cells, self.encoder.find(mode, cells, warning=False)))
        return items, guess_rows(sp.hstack(known, format="csr"), right, sp.hstack(unknown, format="csr"))

    def ranking(self, candidates: Mapping[int, Cells]) -> Ranking:
        items, guessed = self.items(candidates, warn=False)

        def blocks(columns: dict[int, Cells], n_rows: int) -> Blocks:
            contexts = self.contexts(columns, n_rows)

            def block(start: int, stop: int) -> Block:
                part = contexts.take(slice(start, stop))
                return self.features.block(self.features.query(part), self.weights(part), guessed is not None)

            return block

        return Ranking(self.features.candidates(items, guessed, self.lesson.stand_in), blocks)

    def scores(self, columns: Mapping[int, Cells], n_rows: int) -> Array:
        layout, scores = self.features.layout, np.empty(n_rows, np.float32)
        items, guessed = self.items(columns, warn=True)
        guess_rows_at = np.cumsum(items < 0) - 1
        contexts = self.contexts({mode: columns[mode] for mode in (layout.user, *layout.contexts)}, n_rows)
        for start in range(0, n_rows, BATCH):
            rows = slice(start, start + BATCH)
            part, new = contexts.take(rows), items[rows] < 0
            query = self.features.query(part)
            values = self.features.gather(query, np.arange(len(new) + 1, dtype=np.int64), np.maximum(items[rows], 0))
            if guessed is not None and new.any():
                products = query.left[new] * guessed[guess_rows_at[rows][new]]
                values[:, new] = 0
                values[: len(DENSE_KINDS), new] = np.add.reduceat(products, EDGES[:-1], axis=1).T
                values[NEIGHBOURS_FEATURE, new] = self.lesson.stand_in @ values[: len(DENSE_KINDS), new]
            scores[rows] = np.einsum("fr,rf->r", values, self.weights(part))
        return scores

    def unit_vectors(self, rows: Array) -> Array:
        """From rows of the dense features to vectors whose inner products are similarities."""
        vectors = rows[:, :RANK] * np.sqrt(self.features.covariance.values[:RANK]).astype(np.float32)
        return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-20))

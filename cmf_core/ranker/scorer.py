"""Answering from the ranker's features and blends, as they stood when it was built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from cmf_core._growing import extended
from cmf_core._threads import map_in_threads, thread_count
from cmf_core._types import Array, SparseArray
from cmf_core.base.attributes import Attributes
from cmf_core.base.coding import Coding, members_by_id
from cmf_core.base.order import Order
from cmf_core.base.recommend import Ranking
from cmf_core.base.sparse import Sparse, one_hot, take_rows
from cmf_core.base.top_k import Block, Blocks, Candidates, top_k
from cmf_core.ranker.covariance import RANK
from cmf_core.ranker.features import GATHER_WORK, Contexts, Features
from cmf_core.ranker.learning import CONTEXTUAL, Lesson
from cmf_core.ranker.new_items import Guess, fit_guess
from cmf_core.tables.arrays import to_floats
from cmf_core.tables.cells import Cells, row_means
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.results import Labels
from cmf_core.tables.text import missing_at

BATCH = 16_384


@dataclass
class Scorer:
    encoder: Encoder
    codings: Sequence[Coding]
    n_labels: list[int]
    attributes: Attributes
    features: Features
    lesson: Lesson
    _guesses: dict[tuple[int, ...], Guess] = field(default_factory=dict)  # by the attributes given

    def _shares(self, mode: int, cells: Cells, ids: Array) -> Sparse:
        """(rows, labels): each known label's share of its cell."""
        if cells.members is None:
            return Sparse.picking(np.where(ids < self.n_labels[mode], ids, np.int32(-1)).take(cells.codes))
        return Sparse.of(row_means(members_by_id(cells, ids, self.n_labels[mode]))).take(cells.codes)

    @cached_property
    def _periods(self) -> dict[int, tuple[int, np.int32]]:
        """For each context that is a time's period: how many codes it has, and the latest."""
        periods = {}
        for mode in self.features.layout.contexts:
            if self.encoder.modes[mode].part == "period":
                bins = to_floats(self.encoder.vocabularies[mode].texts())[: self.n_labels[mode]]
                periods[mode] = len(bins), np.int32(np.nan_to_num(bins, nan=-1).argmax())
        return periods

    def contexts(self, columns: Mapping[int, Cells], n_rows: int) -> Contexts:
        layout, codes, shares = self.features.layout, {}, {}
        for mode, cells in columns.items():
            ids, coding = self.encoder.find(mode, cells), self.codings[mode]
            if mode == layout.user:
                found, _ = coding.find_seen(cells, ids, self.features.user_counts)
            else:
                found, shares[mode] = coding.find(cells, ids), self._shares(mode, cells, ids)
            codes[mode] = found.take(cells.codes)
        for mode in {layout.user, *layout.contexts} - codes.keys():
            codes[mode] = np.full(n_rows, -1, np.int32)
        for mode, (size, latest) in self._periods.items():
            # A list is for now, so an unknown time is in the latest period: items that have faded stay faded.
            codes[mode] = np.where((codes[mode] >= 0) & (codes[mode] < size), codes[mode], latest)
            shares[mode] = Sparse.picking(codes[mode])
        return Contexts(codes, shares)

    @cached_property
    def _blends(self) -> Array:
        """An unknown user's, and then a known user's with no context, with one, and so on to all."""
        whole, alone, stranger = self.lesson.blends.astype(np.float32)
        n_contexts = len(self.features.layout.contexts)
        given = np.arange(n_contexts + 1, dtype=np.float32)[:, None] / max(n_contexts, 1)
        share = np.where([kind in CONTEXTUAL for kind in self.features.kinds], 1, given)
        return np.vstack([stranger, alone + share * (whole - alone)])

    def weights(self, contexts: Contexts) -> Array:
        """Each row's blend."""
        layout = self.features.layout
        given = sum(contexts.shares[mode].lengths > 0 for mode in layout.contexts if mode in contexts.shares)
        return self._blends.take((contexts.codes[layout.user] >= 0) * (1 + given), axis=0)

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
        modes = tuple(mode for mode in layout.attributes if mode in columns)
        mean, coefficients = self._guess(modes)
        guessed = np.tile(mean, (int(new.sum()), 1))
        for mode, own in coefficients.items():
            cells = columns[mode]._replace(codes=columns[mode].codes[new])
            guessed += (
                self._shares(mode, cells, self.encoder.find(mode, cells, warning=False)).to_matrix(len(own)) @ own
            )
        return items, guessed.astype(np.float32)

    def _guess(self, modes: tuple[int, ...]) -> Guess:
        """How these attributes predict an item's dense features. It takes a pass over all items, so it is kept."""
        if modes not in self._guesses:
            designs = {}
            for mode in modes:
                members = self.codings[mode].members()[:, : self.n_labels[mode]]
                latest = self.attributes[self.features.layout.item, mode]
                designs[mode] = one_hot(latest, members.shape[0]) @ row_means(members)
            self._guesses[modes] = fit_guess(designs, self.features.right)
        return self._guesses[modes]

    def ranking(self, candidates: Mapping[int, Cells], n_threads: int | None) -> Ranking:
        items, guessed = self.items(candidates, warn=False)

        def blocks(columns: dict[int, Cells], n_rows: int) -> Blocks:
            contexts = self.contexts(columns, n_rows)

            def block(start: int, stop: int) -> Block:
                part = contexts if stop - start == n_rows else contexts.run(slice(start, stop))
                return self.features.block(
                    self.features.query(part, n_threads), self.weights(part), guessed is not None
                )

            return block

        return Ranking(self.features.candidates(items, guessed, self.lesson.stand_in), blocks)

    @cached_property
    def _by_neighbour(self) -> Sparse:
        """The lesson's, which outlasts updates, with an empty row for each item that has come since."""
        table = self.lesson.covariance.by_neighbour
        return table._replace(starts=extended(table.starts, self.features.n_items + 1, len(table.columns)))

    def scores(self, columns: Mapping[int, Cells], n_rows: int, n_threads: int | None) -> Array:
        features, user = self.features, self.features.layout.user
        items, guessed = self.items(columns, warn=True)
        contexts = self.contexts({mode: columns[mode] for mode in (user, *features.layout.contexts)}, n_rows)
        guess_numbers = None if guessed is None else np.cumsum(items < 0) - 1
        by_user = Order.by(columns[user].codes, columns[user].n_cells).arranged(np.arange(n_rows, dtype=np.int32))
        scores, threads = np.empty(n_rows, np.float32), thread_count(n_threads, GATHER_WORK * n_rows)
        batch, by_neighbour = min(BATCH, -(-n_rows // threads)), self._by_neighbour

        def fill(start: int) -> None:
            rows = by_user[start : start + batch]
            part, listed = contexts.take(rows), items.take(rows)
            values = features.at_events(part, np.maximum(listed, 0), by_neighbour)
            if guessed is not None and guess_numbers is not None and (new := listed < 0).any():
                own = guessed[guess_numbers[rows[new]]]
                values[:, new] = features.at_new_items(part.codes[user][new], own, self.lesson.stand_in)
            scores[rows] = np.einsum("fr,rf->r", values, self.weights(part))

        map_in_threads(fill, range(0, n_rows, batch), threads)
        return scores

    def _unit_vectors(self, rows: Array) -> Array:
        """From rows of the dense features to vectors whose inner products are similarities."""
        vectors = rows[:, :RANK] * np.sqrt(self.features.covariance.values[:RANK]).astype(np.float32)
        return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-20))

    @cached_property
    def _catalogue(self) -> tuple[Candidates, Labels, SparseArray]:
        """The items' unit vectors and labels, and whom each cannot be near. The last row is for a new item."""
        size, vocabulary = self.features.n_items, self.encoder.vocabularies[self.features.layout.item]
        barred = sp.eye_array(size + 1, size, format="csr")
        if (missing := missing_at(vocabulary.texts()[:size])) is not None:
            barred = barred + one_hot(np.full(size + 1, missing), size)
        return (
            Candidates(size, np.float32, self._unit_vectors(self.features.right)),
            Labels(vocabulary.labels()),
            barred,
        )

    def similar(self, columns: Mapping[int, Cells], k: int, n_threads: int | None) -> tuple[Array, Array, Labels]:
        """`top_k` of the other items by cosine, and the items' labels."""
        candidates, labels, barred = self._catalogue
        items, guessed = self.items(columns, warn=True)
        rows = take_rows(self.features.right, items)
        blank = items < 0
        if guessed is not None:
            rows[items < 0] = guessed
            blank[items < 0] = (guessed == self._guess(()).mean.astype(np.float32)).all(axis=1)
        left = self._unit_vectors(rows)
        excluded = Sparse.picking(np.where(items < 0, np.int32(candidates.size), items)), barred
        scores, best = top_k(candidates, lambda start, stop: Block(left[start:stop]), len(left), k, excluded, n_threads)
        best[blank] = -1  # nothing is known of these, so they have no neighbours
        return scores, best, labels

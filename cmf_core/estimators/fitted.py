"""What an estimator has learned, and the steps from tables to its scores."""

from collections.abc import Collection
from typing import Self

import numpy as np

from cmf_core.arrays.documents import read_array, read_value
from cmf_core.arrays.types import Array, Document, Name, TableLike
from cmf_core.estimators import storage
from cmf_core.estimators.descriptions import raw_terms
from cmf_core.estimators.fitting import Settings, learn
from cmf_core.estimators.outliers import without_far_outcomes, without_far_weights
from cmf_core.estimators.ranking import Shortlister
from cmf_core.estimators.replay_buffer import GROWTH, Batch, ReplayBuffer, is_young, read_again
from cmf_core.estimators.space import Events, Points, Space
from cmf_core.estimators.state import EstimatorState, with_latest_numbers
from cmf_core.estimators.targets import Target
from cmf_core.estimators.updating import update
from cmf_core.flattenings import attributes as attrs
from cmf_core.flattenings.coding import Codings, members_by_id
from cmf_core.serving.recommend import Rankable, Ranking
from cmf_core.serving.top_k import Blocks
from cmf_core.tables.cells import Cells
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.roles import ROLES

RESCORED_CELLS = 1 << 20  # scores of all classes that are held at a time


class FittedEstimator(Rankable):
    learned: EstimatorState
    replay_buffer: ReplayBuffer | None = None

    def __init__(self, encoder: Encoder, target: Target, unit_weight: float, most_weight: float) -> None:
        super().__init__(encoder)
        self.target, self.unit_weight, self.most_weight = target, unit_weight, most_weight
        self.codings = Codings.of(encoder.vocabularies)
        self._has_bins = any(mode.part != "label" for mode in encoder.modes)

    @classmethod
    def of(
        cls,
        encoder: Encoder,
        columns: list[Cells],
        classes: Array | None,
        y: Array,
        weights: Array | None,
        settings: Settings,
        streaming: bool,
    ) -> Self:
        """Learn from events that all have weight. `columns` is emptied, to free its memory."""
        capped = np.ones(len(y)) if weights is None else without_far_weights(weights)
        tamed = without_far_outcomes(y) if classes is None else y.astype(np.int16)
        target = Target(classes) if classes is not None else Target(None, float(tamed.min()), float(tamed.max()))
        fitted = cls(encoder, target, float(capped.mean()), float(capped.max()))
        codes, fitted.n_events = fitted.codings.add(columns, settings.n_threads), len(y)
        if is_young(encoder, target, y, streaming):
            fitted.replay_buffer = ReplayBuffer((Batch.of(codes, columns, y, weights),), len(y))
        fitted.learned = learn(
            encoder, fitted.codings, columns, codes, target, tamed, fitted._relative(capped), settings
        )
        return fitted

    def _relative(self, weights: Array) -> Array:
        relative = weights / self.unit_weight
        return np.clip(relative, 1e-12, 1e12, out=relative).astype(np.float32)

    def take_in(self, columns: list[Cells], y: Array, weights: Array | None) -> None:
        """The caller holds the lock."""
        capped = np.ones(len(y)) if weights is None else without_far_weights(weights, self.most_weight)
        tamed = without_far_outcomes(y, (self.target.low, self.target.high)) if self.target.classes is None else y
        old, relative = self.learned, self._relative(capped)
        events = self.events(old.space, dict(enumerate(columns)), len(y), warn=False)
        codes, sizes = self.codings.add(columns), self.codings.sizes
        space, scores = update(old.space, old.scores, events, codes, sizes, self.target.outcomes(tamed), relative)
        latest_numbers = with_latest_numbers(old.attribute_numbers, codes, events.numbers, sizes)
        learned = EstimatorState(space, scores, attrs.with_latest(old.attributes, codes, sizes), latest_numbers)
        target, n_events, most = (
            self.target.widened(tamed),
            self.n_events + len(y),
            max(self.most_weight, float(capped.max())),
        )
        kept = self.replay_buffer and self.replay_buffer.added(Batch.of(codes, columns, y, weights))
        # With no call among them, Ctrl-C cannot come between these.
        self.learned, self.target, self.n_events, self.last_shortlist = learned, target, n_events, None
        self.replay_buffer, self.most_weight = kept, most

    def kept_up(self, settings: Settings, stated: Collection[Name], untyped: bool) -> Self:
        """Itself, or when due, one that has learned from all the kept events. `stated` columns keep their roles."""
        if self.replay_buffer is None or self.n_events < GROWTH * self.replay_buffer.n_learned:
            return self
        batch, modes = self.replay_buffer.joined(), zip(self.encoder.modes, self.encoder.vocabularies, strict=True)
        learned_from = batch.codes[:, : self.replay_buffer.n_learned]
        empty = [mode for i, (mode, labels) in enumerate(modes) if (learned_from[i] == labels.find_one(None)).all()]
        free = [mode for mode in self.encoder.modes if mode.part == "label" and mode.column not in stated]
        # A few sentences look like labels. Other roles would be no surer now, unless the column was empty.
        options = {mode.column: ROLES if mode in empty else ("text",) for mode in free}
        encoder, columns = read_again(batch, self.encoder, self.codings, options, untyped)
        return self.of(encoder, columns, self.target.classes, batch.y, batch.weights, settings, True)

    def events(self, space: Space, columns: dict[int, Cells], n_rows: int, warn: bool = True) -> Events:
        """A mode that `columns` lacks is unknown."""
        codes, described, terms = np.empty((len(self.codings), n_rows), np.int32), {}, {}
        unknown = [mode for mode in range(len(codes)) if mode not in columns]
        numbers = {mode: np.full(n_rows, np.nan, np.float32) for mode in unknown if mode in space.quantities}
        for mode in unknown:
            codes[mode] = -1
        for mode, cells in columns.items():
            ids = self.encoder.find(mode, cells, warn)
            found, lacking = self.codings[mode].find_seen(cells, ids, space.counts[mode])
            found.take(cells.codes, out=codes[mode], mode="clip")
            if mode in space.quantities:
                numbers[mode] = space.quantities[mode].numbers(cells, found)
            if not lacking:
                continue
            unknown.append(mode)
            if (weights := space.term_weights.get(mode)) is not None and (
                cells.values is not None or weights.projection is None
            ):
                terms[mode] = weights.apply(raw_terms(cells, ids, len(weights.by_term)))[cells.codes]
            if (coordinates := space.coordinates.get(mode)) is not None and coordinates.by_label is not None:
                table = coordinates.of_members(members_by_id(cells, ids, len(coordinates.by_label)))
                described[mode] = Points(np.where(codes[mode] < 0, cells.codes, np.int32(-1)), table)
        return Events(codes, unknown, described, numbers, terms)

    def one_event(self, space: Space, data: TableLike) -> Events | None:
        """`events` for one event of plain labels, with no table made. None for anything else."""
        if self._has_bins or self.codings.has_sets or (ids := self.encoder.find_event(data)) is None:
            return None
        for mode, counts in enumerate(space.counts):
            if ids[mode] >= len(counts) or counts[ids[mode]] <= 0:
                ids[mode] = -1
        if any(ids[mode] < 0 for mode in space.quantities):
            return None
        numbers = {
            mode: own.by_code[ids[mode], None].copy()
            for mode, own in space.quantities.items()
            if own.by_code is not None
        }
        unknown = [mode for mode, code in enumerate(ids) if code < 0]
        return Events(np.array(ids, np.int32).reshape(-1, 1), unknown, numbers=numbers)

    def attributes_of(self, mode: int, labels: Cells) -> dict[int, Cells]:
        return attrs.attribute_cells(self.learned.attributes, self.codings, mode, labels)

    def ranking(
        self, mode: int, candidates: dict[int, Cells], context: list[int], target: int, n_threads: int | None
    ) -> Ranking:
        learned = self.learned
        number, sign = self.target.score_of(target)

        def rescore(events: Events) -> tuple[Array, Array]:
            step = RESCORED_CELLS // len(learned.scores)
            parts = (events.take(slice(start, start + step)) for start in range(0, events.size, step))
            keys, scores = zip(
                *(self.target.ranked(learned.raw_scores(part, n_threads), target) for part in parts), strict=True
            )
            return np.concatenate(keys), np.concatenate(scores)

        events = self.events(learned.space, candidates, len(candidates[mode].codes), warn=False)
        for (described, other), latest in learned.attribute_numbers.items():
            if (
                described == mode
                and other in candidates
                and self.encoder.modes[other].is_binned
                and candidates[other].values is None
            ):
                events.numbers[other] = np.append(latest, np.float32(np.nan))[events.codes[mode]]
        shortlister = Shortlister(learned, number, sign, events, set(candidates), rescore)

        def blocks(contexts: dict[int, Cells], n_rows: int) -> Blocks:
            given = learned.complete(self.events(learned.space, contexts, n_rows))
            return lambda start, stop: shortlister.block(given.take(slice(start, stop)))

        return Ranking(shortlister.candidates, blocks)

    def to_document(self) -> Document:
        return {
            "encoder": self.encoder.to_document(),
            "sets": self.codings.to_document(),
            "target": self.target.to_document(),
            "unit_weight": self.unit_weight,
            "most_weight": self.most_weight,
            "n_events": self.n_events,
            "replay_buffer": self.replay_buffer and self.replay_buffer.to_document(),
            "attribute_numbers": [self.learned.attribute_numbers.get(pair) for pair in self.learned.attributes],
            "space": storage.space_to_document(self.learned.space),
            "scores": [storage.score_to_document(score) for score in self.learned.scores],
            "attributes": attrs.attributes_to_document(self.learned.attributes),
        }

    @classmethod
    def from_document(cls, document: Document) -> Self:
        encoder = Encoder.from_document(document["encoder"])
        fitted = cls(
            encoder,
            Target.from_document(document["target"]),
            *(read_value(document, key, float) for key in ("unit_weight", "most_weight")),
        )
        fitted.codings = Codings.from_document(document["sets"], encoder.vocabularies)
        fitted.n_events = read_value(document, "n_events", int)
        space = storage.space_from_document(
            document["space"], fitted.codings.sizes, list(map(len, encoder.vocabularies)), encoder.modes
        )
        scores = [storage.score_from_document(score, space) for score in document["scores"]]
        if len(scores) != fitted.target.n_scores or fitted.unit_weight <= 0:
            raise ValueError("the scores do not fit the target")
        attributes = attrs.attributes_from_document(document["attributes"], space.sizes)
        stored = dict(enumerate(document["attribute_numbers"]))
        numbers = {
            pair: read_array(stored, number, np.float32, latest.shape, finite=False)
            for number, (pair, latest) in enumerate(attributes.items())
            if pair[1] in space.quantities
        }
        fitted.learned = EstimatorState(space, scores, attributes, numbers)
        if (kept := document["replay_buffer"]) is not None:
            fitted.replay_buffer = ReplayBuffer.from_document(kept, encoder.modes, fitted.codings.sizes, fitted.target)
        return fitted

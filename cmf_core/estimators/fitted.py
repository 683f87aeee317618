"""What an estimator has learned, and the steps from tables to its scores."""

from typing import Any, Self

import numpy as np

from cmf_core._documents import read_value
from cmf_core._progress import progress_bar
from cmf_core._threads import serial_blas, thread_count
from cmf_core._types import Array, Document, TableLike
from cmf_core.base import attributes as attrs
from cmf_core.base.coding import Codings, members_by_id
from cmf_core.base.recommend import Rankable, Ranking
from cmf_core.base.top_k import Blocks
from cmf_core.estimators import storage
from cmf_core.estimators.learned import Learned, without_unused
from cmf_core.estimators.placing import Log, place_log
from cmf_core.estimators.ranking import Shortlister
from cmf_core.estimators.space import Events, Points, Space
from cmf_core.estimators.targets import Target
from cmf_core.estimators.terms import cell_sums
from cmf_core.estimators.training import N_STEPS, Training
from cmf_core.estimators.updating import update
from cmf_core.tables.cells import Cells
from cmf_core.tables.encoder import Encoder


class FittedEstimator(Rankable):
    learned: Learned

    def __init__(self, encoder: Encoder, target: Target, unit_weight: float) -> None:
        super().__init__(encoder)
        self.target, self.unit_weight = target, unit_weight
        self.codings = Codings.of(encoder.vocabularies)
        self._has_bins = any(mode.part != "label" for mode in encoder.modes)

    def _relative(self, weights: Array | None, n_events: int) -> Array:
        if weights is None:
            weights = np.ones(n_events)
        return np.clip(weights / self.unit_weight, 1e-12, 1e12).astype(np.float32)

    def train(
        self,
        columns: list[Cells],
        y: Array,
        weights: Array | None,
        rank: int,
        attributes: Any,
        seed: int,
        n_threads: int | None,
        progress: bool | None,
    ) -> None:
        """`columns` is emptied, to free its memory."""
        pairs, modes = attrs.named_attributes(self.encoder, attributes), self.encoder.modes
        codes, sizes, weights = self.codings.add(columns), self.codings.sizes, self._relative(weights, len(y))
        columns.clear()
        counts = [cell_sums(column, size, weights).astype(float) for column, size in zip(codes, sizes, strict=True)]
        if pairs is None:
            pairs = attrs.find_attributes(codes, counts, [i for i, mode in enumerate(modes) if mode.part == "label"])
        latest = attrs.with_latest(attrs.no_values(pairs), codes, sizes)

        # A short log spends its time in Python, where threads only get in each other's way.
        log, threads = Log.of(codes, weights, counts), thread_count(n_threads, len(y) * (len(codes) + 2))
        outcomes = self.target.outcomes(log.order.arranged(y))
        with serial_blas(), progress_bar(progress, 1 + N_STEPS * len(outcomes), "fitting", "steps") as advance:
            placement = place_log(log, modes, self.codings, rank, seed, threads)
            advance(1)
            training = Training(placement, seed, threads)
            scores = [training.fit(own, self.target.classes is not None, advance) for own in outcomes]
        self.learned, self.n_events = Learned(*without_unused(placement.space, scores), latest), len(y)

    def take_in(self, columns: list[Cells], y: Array, weights: Array | None) -> None:
        with self.lock:
            old, weights = self.learned, self._relative(weights, len(y))
            events = self.events(old.space, dict(enumerate(columns)), len(y), warn=False)
            codes, sizes = self.codings.add(columns), self.codings.sizes
            space, scores = update(old.space, old.scores, events, codes, sizes, self.target.outcomes(y), weights)
            learned = Learned(space, scores, attrs.with_latest(old.attributes, codes, sizes))
            target, n_events = self.target.widened(y), self.n_events + len(y)
            # With no call among them, Ctrl-C cannot come between these.
            self.learned, self.target, self.n_events, self.last_shortlist = learned, target, n_events, None

    def events(self, space: Space, columns: dict[int, Cells], n_rows: int, warn: bool = True) -> Events:
        """A mode that `columns` lacks is unknown."""
        codes, described = np.empty((len(self.codings), n_rows), np.int32), {}
        unknown = [mode for mode in range(len(codes)) if mode not in columns]
        for mode in unknown:
            codes[mode] = -1
        for mode, cells in columns.items():
            ids = self.encoder.find(mode, cells, warn)
            found, lacking = self.codings[mode].find_seen(cells, ids, space.counts[mode])
            found.take(cells.codes, out=codes[mode], mode="clip")
            if not lacking:
                continue
            unknown.append(mode)
            if (coordinates := space.coordinates.get(mode)) is not None and coordinates.by_label is not None:
                table = coordinates.of_members(members_by_id(cells, ids, len(coordinates.by_label)))
                described[mode] = Points(np.where(codes[mode] < 0, cells.codes, np.int32(-1)), table)
        return Events(codes, unknown, described)

    def one_event(self, space: Space, data: TableLike) -> Events | None:
        """`events` for one event of plain labels, with no table made. None for anything else."""
        if self._has_bins or self.codings.has_sets or (ids := self.encoder.find_event(data)) is None:
            return None
        for mode, counts in enumerate(space.counts):
            if ids[mode] >= len(counts) or counts[ids[mode]] <= 0:
                ids[mode] = -1
        return Events(np.array(ids, np.int32).reshape(-1, 1), [mode for mode, code in enumerate(ids) if code < 0])

    def attributes_of(self, mode: int, labels: Cells) -> dict[int, Cells]:
        return attrs.attribute_cells(self.learned.attributes, self.codings, mode, labels)

    def ranking(
        self, mode: int, candidates: dict[int, Cells], context: list[int], target: int, n_threads: int | None
    ) -> Ranking:
        learned = self.learned
        number, sign = self.target.score_of(target)

        def rescore(events: Events) -> tuple[Array, Array]:
            return self.target.ranked(learned.raw_scores(events, n_threads), target)

        events = self.events(learned.space, candidates, len(candidates[mode].codes), warn=False)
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
            "n_events": self.n_events,
            "space": storage.space_to_document(self.learned.space),
            "scores": [storage.score_to_document(score) for score in self.learned.scores],
            "attributes": attrs.attributes_to_document(self.learned.attributes),
        }

    @classmethod
    def from_document(cls, document: Document) -> Self:
        encoder = Encoder.from_document(document["encoder"])
        fitted = cls(encoder, Target.from_document(document["target"]), read_value(document, "unit_weight", float))
        fitted.codings = Codings.from_document(document["sets"], encoder.vocabularies)
        fitted.n_events = read_value(document, "n_events", int)
        space = storage.space_from_document(
            document["space"], fitted.codings.sizes, list(map(len, encoder.vocabularies))
        )
        scores = [storage.score_from_document(score, space) for score in document["scores"]]
        if len(scores) != fitted.target.n_scores or fitted.unit_weight <= 0:
            raise ValueError("the scores do not fit the target")
        fitted.learned = Learned(space, scores, attrs.attributes_from_document(document["attributes"], space.sizes))
        return fitted

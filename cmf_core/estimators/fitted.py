"""What an estimator has learned, and the steps from tables to its scores."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from cmf_core._documents import read_value
from cmf_core._progress import progress_bar
from cmf_core._threads import map_in_threads, serial_blas, thread_count
from cmf_core._types import Array, Document
from cmf_core.base import attributes as attrs
from cmf_core.base.coding import Coding, members_by_id
from cmf_core.base.model import Fitted
from cmf_core.base.recommend import Ranking
from cmf_core.base.top_k import Blocks
from cmf_core.estimators import storage
from cmf_core.estimators.ranking import Shortlister
from cmf_core.estimators.score import Located, Score
from cmf_core.estimators.space import Events, Space, build_space
from cmf_core.estimators.targets import Target
from cmf_core.estimators.training import N_STEPS, Training
from cmf_core.estimators.updating import update
from cmf_core.tables.cells import Cells
from cmf_core.tables.encoder import Encoder

BATCH = 8192


class Learned(NamedTuple):
    """Replaced whole by an update, so a reader that holds one needs no lock."""

    space: Space
    scores: list[Score]
    attributes: attrs.Attributes


class FittedEstimator(Fitted):
    learned: Learned

    def __init__(self, encoder: Encoder, target: Target, unit_weight: float) -> None:
        super().__init__(encoder)
        self.target, self.unit_weight = target, unit_weight
        self.codings = [Coding(vocabulary) for vocabulary in encoder.vocabularies]

    def _add_cells(self, columns: list[Cells]) -> list[Array]:
        return [coding.add(cells).take(cells.codes) for coding, cells in zip(self.codings, columns, strict=True)]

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
        pairs = attrs.named_attributes(self.encoder, attributes)
        codes, weights, self.n_events = self._add_cells(columns), self._relative(weights, len(y)), len(y)
        columns.clear()
        threads = thread_count(n_threads, len(y) * len(codes) ** 2)
        outcomes = self.target.outcomes(y)
        with serial_blas(), progress_bar(progress, 1 + N_STEPS * len(outcomes), "fitting", "steps") as advance:
            space, placed, masses = build_space(self.encoder.modes, self.codings, codes, weights, rank, seed, threads)
            advance(1)
            training = Training(space, placed, masses, codes, weights, seed, threads)
            scores = [training.fit(own, self.target.classes is not None, advance) for own in outcomes]
        if pairs is None:
            rankable = [i for i, mode in enumerate(self.encoder.modes) if mode.part == "label"]
            pairs = attrs.find_attributes(codes, space.counts, rankable)
        self.learned = Learned(
            *_without_unused(space, scores), attrs.with_latest(attrs.no_values(pairs), codes, space.sizes)
        )

    def take_in(self, columns: list[Cells], y: Array, weights: Array | None) -> None:
        with self.lock, serial_blas():
            space, scores, attributes = self.learned
            events = self.events(space, dict(enumerate(columns)), len(y), warn=False)
            codes, sizes = self._add_cells(columns), [len(coding) for coding in self.codings]
            space, scores = update(
                space, scores, events, codes, sizes, self.target.outcomes(y), self._relative(weights, len(y))
            )
            learned, target = (
                Learned(space, scores, attrs.with_latest(attributes, codes, sizes)),
                self.target.widened(y),
            )
            self.learned, self.target, self.last_shortlist, self.n_events = (
                learned,
                target,
                None,
                self.n_events + len(y),
            )

    def events(self, space: Space, columns: dict[int, Cells], n_rows: int, warn: bool = True) -> Events:
        """A mode that `columns` lacks is unknown."""
        codes, described = [np.full(n_rows, -1, np.int32)] * len(self.codings), {}
        for mode, cells in columns.items():
            ids = self.encoder.find(mode, cells, warn)
            known = space.known(mode, self.codings[mode].find(cells, ids))
            codes[mode], coordinates = known.take(cells.codes), space.coordinates.get(mode)
            if coordinates is not None and coordinates.by_label is not None and (known < 0).any():
                members = members_by_id(cells, ids, len(coordinates.by_label))
                described[mode] = cells.codes, coordinates.of_members(members)
        return Events(codes, described)

    def completed(self, learned: Learned, columns: dict[int, Cells], n_rows: int, warn: bool = True) -> Events:
        """`events`, in which an unknown attribute of a known label is that label's latest."""
        events = self.events(learned.space, columns, n_rows, warn)
        for (mode, other), latest in learned.attributes.items():
            own, codes = events.codes[mode], events.codes[other]
            if other not in events.described and (lacking := (codes < 0) & (own >= 0)).any():
                events.codes[other] = np.where(lacking, latest[own], codes)
        return events

    def in_batches(
        self, space: Space, events: Events, read: Callable[[Located], Any], n_rows_out: int, n_threads: int | None
    ) -> Array:
        """(n_rows_out, events), read from a few events at a time so that they stay in cache."""
        n_events = len(events.codes[0])
        out = np.empty((n_rows_out, n_events))

        def fill(start: int) -> None:
            rows = slice(start, start + BATCH)
            out[:, rows] = read(Located(space, events.take(rows)))

        map_in_threads(fill, range(0, n_events, BATCH), thread_count(n_threads, 8 * n_events))
        return out

    def raw_scores(self, learned: Learned, events: Events, n_threads: int | None) -> Array:
        """(scores, events)."""
        space, scores, _ = learned
        return self.in_batches(space, events, lambda at: [score.raw(at) for score in scores], len(scores), n_threads)

    def attributes_of(self, mode: int, labels: Cells) -> dict[int, Cells]:
        return attrs.attribute_cells(self.learned.attributes, self.codings, mode, labels)

    def ranking(
        self, mode: int, candidates: dict[int, Cells], context: list[int], target: int, n_threads: int | None
    ) -> Ranking:
        learned = self.learned
        number, sign = self.target.score_of(target)

        def rescore(events: Events) -> tuple[Array, Array]:
            return self.target.ranked(self.raw_scores(learned, events, n_threads), target)

        events = self.events(learned.space, candidates, len(candidates[mode].codes), warn=False)
        shortlister = Shortlister(learned.space, learned.scores[number], sign, events, set(candidates), rescore)

        def blocks(contexts: dict[int, Cells], n_rows: int) -> Blocks:
            given = self.completed(learned, contexts, n_rows)
            return lambda start, stop: shortlister.block(given.take(slice(start, stop)))

        return Ranking(shortlister.candidates, blocks)

    def to_document(self) -> Document:
        return {
            "encoder": self.encoder.to_document(),
            "sets": [coding.to_document() for coding in self.codings],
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
        sets = zip(document["sets"], encoder.vocabularies, strict=True)
        fitted.codings = [Coding.from_document(*mode) for mode in sets]
        fitted.n_events = read_value(document, "n_events", int)
        space = storage.space_from_document(
            document["space"], list(map(len, fitted.codings)), list(map(len, encoder.vocabularies))
        )
        scores = [storage.score_from_document(score, space) for score in document["scores"]]
        if len(scores) != fitted.target.n_scores or fitted.unit_weight <= 0:
            raise ValueError("the scores do not fit the target")
        fitted.learned = Learned(space, scores, attrs.attributes_from_document(document["attributes"], space.sizes))
        return fitted


def _without_unused(space: Space, scores: list[Score]) -> tuple[Space, list[Score]]:
    """Drop the flattenings that no score has a term in or reads."""
    kept = [
        i
        for i in range(len(space.flattenings))
        if any(score.states[i].values or score.states[i].factor or i in score.leading for score in scores)
    ]
    return space._replace(flattenings=[space.flattenings[i] for i in kept]), [
        score._replace(
            variances=score.variances._replace(terms=[score.variances.terms[i] for i in kept]),
            states=[score.states[i] for i in kept],
            leading=[kept.index(i) for i in score.leading],
            importances=score.importances[[*kept, -1]],
        )
        for score in scores
    ]

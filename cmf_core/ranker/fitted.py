"""What a ranker holds: its counts, and what it has learned from them."""

from typing import Any, Self

import numpy as np

from cmf_core._atomic import uninterrupted
from cmf_core._checks import check_integer
from cmf_core._progress import progress_bar
from cmf_core._threads import map_in_threads, serial_blas, thread_count
from cmf_core._types import Array, Document, Name
from cmf_core.base import attributes as attrs
from cmf_core.base.coding import Codings
from cmf_core.base.model import Fitted
from cmf_core.base.recommend import Ranking
from cmf_core.ranker.counts import Counts, Sample, Tally
from cmf_core.ranker.features import count_features
from cmf_core.ranker.layout import MOST_MODES, Layout, plan_layout
from cmf_core.ranker.learning import Learning, Lesson
from cmf_core.ranker.scorer import Scorer
from cmf_core.tables.cells import Cells, row_means
from cmf_core.tables.encoder import Encoder

RELEARN_GROWTH = 1.05  # until the log has grown by this much, updates keep the filter and the blends


class FittedRanker(Fitted):
    layout: Layout
    counts: Counts
    attributes: attrs.Attributes

    def __init__(self, encoder: Encoder, seed: int) -> None:
        super().__init__(encoder)
        self.seed, self.codings = seed, Codings.of(encoder.vocabularies)
        self.lesson: Lesson | None = None
        self._scorer: Scorer | None = None

    @property
    def sizes(self) -> list[int]:
        return self.codings.sizes

    def _lay_out(self, layout: Layout) -> None:
        self.layout, self.counts = layout, Counts(layout.flattenings)
        self.attributes = attrs.no_values([(layout.item, mode) for mode in layout.attributes])

    def blank(self) -> "FittedRanker":
        """The same roles, bins and layout, with no events."""
        twin = FittedRanker(self.encoder.blank(), self.seed)
        twin._lay_out(self.layout)
        return twin

    def _code(self, columns: list[Cells], weights: Array | None, item: int) -> tuple[Array, Array | None]:
        """Each mode's codes. An event with several of the ranked labels becomes one event for each."""
        rows, labels = columns[item].exploded()
        columns = [labels if i == item else cells._replace(codes=cells.codes[rows]) for i, cells in enumerate(columns)]
        return self.codings.add(columns), None if weights is None else weights[rows]

    def start(
        self, columns: list[Cells], weights: Array | None, item: int, user: Any, attributes: Any, n_threads: int | None
    ) -> None:
        """Take the first events, which settle what each mode is."""
        codes, weights = self._code(columns, weights, item)
        self._lay_out(plan_layout(self.encoder, item, user, attributes, codes, self.sizes))
        self._count(codes, weights, 0, n_threads)

    def add(self, columns: list[Cells], weights: Array | None, n_threads: int | None, stream: int = 0) -> None:
        """Rankers that will be merged need a `stream` each, so that their samples are independent."""
        with self.lock, uninterrupted():
            self._count(*self._code(columns, weights, self.layout.item), stream, n_threads)

    def _count(self, codes: Array, weights: Array | None, stream: int, n_threads: int | None) -> None:
        sizes, flattenings = self.sizes, self.layout.flattenings
        tallies = map_in_threads(
            lambda modes: Tally.of([codes[i] for i in modes], weights, [sizes[i] for i in modes]),
            flattenings,
            thread_count(n_threads, len(codes[0])),
        )
        sample = Sample.draw(codes, weights, np.random.default_rng([self.seed, self.n_events, stream]))
        self.counts.add(dict(zip(flattenings, tallies, strict=True)), sample, sizes)
        self.attributes = attrs.with_latest(self.attributes, codes, sizes)
        self.n_events, self._scorer, self.last_shortlist = self.n_events + len(codes[0]), None, None

    def absorb(self, other: "FittedRanker") -> None:
        """Add the events of a ranker of the same layout and bins. Its attributes count as the later."""
        if other.counts.sample is None:
            return
        recoded = [ours.add(theirs.as_cells()) for ours, theirs in zip(self.codings, other.codings, strict=True)]
        sizes, tallies = self.sizes, {}
        for modes, tally in other.counts.tallies(other.sizes).items():
            columns = [recoded[mode][column] for mode, column in zip(modes, tally.columns(), strict=True)]
            tallies[modes] = Tally.of(columns, tally.weights, [sizes[mode] for mode in modes])
        sample = other.counts.sample
        self.counts.add(tallies, sample._replace(codes=np.array(list(map(np.take, recoded, sample.codes)))), sizes)
        latest = {mode: recoded[mode][codes] for (_, mode), codes in other.attributes.items()}
        self.attributes = attrs.with_latest(
            self.attributes, {self.layout.item: recoded[self.layout.item], **latest}, sizes
        )
        self.n_events, self._scorer, self.last_shortlist = self.n_events + other.n_events, None, None

    def scorer(self, n_threads: int | None, progress: bool | None = False) -> Scorer:
        """Built at the first query after a change."""
        with self.lock:
            if self._scorer is None:
                self._scorer = self._build_scorer(n_threads, progress)
            return self._scorer

    def _build_scorer(self, n_threads: int | None, progress: bool | None) -> Scorer:
        assert self.counts.sample is not None
        sizes, lesson = self.sizes, self.lesson
        shares = {i: row_means(coding.members()) if coding.has_sets else None for i, coding in enumerate(self.codings)}
        tallies, sample, n_items = self.counts.tallies(sizes), self.counts.sample, sizes[self.layout.item]
        learning = Learning(self.layout, tallies, sample, shares, n_items, self.n_events, self.seed, n_threads)
        if lesson is None or self.n_events > RELEARN_GROWTH * lesson.n_events:
            with serial_blas(), progress_bar(progress, 3, "learning", "steps") as advance:
                lesson, features = learning.learn(advance)
        else:
            covariance = lesson.covariance.padded(n_items)
            features = learning.features(lesson.repeats, lambda _: covariance)
        self.lesson, n_labels = lesson, [len(vocabulary) for vocabulary in self.encoder.vocabularies]
        return Scorer(self.encoder, self.codings, n_labels, self.attributes, features, lesson)

    def default_mode(self) -> Name:
        return self.encoder.names[self.layout.item]

    def default_context(self) -> Name:
        return self.encoder.modes[self.layout.user].column

    def attributes_of(self, mode: int, labels: Cells) -> dict[int, Cells]:
        return attrs.attribute_cells(self.attributes, self.codings, mode, labels)

    def ranking(
        self, mode: int, candidates: dict[int, Cells], context: list[int], target: int, n_threads: int | None
    ) -> Ranking:
        if mode != self.layout.item:
            name = self.encoder.names[mode]
            raise ValueError(f"this ranker ranks {self.default_mode()!r}; to rank {name!r}, fit one with mode={name!r}")
        if others := [self.encoder.names[i] for i in candidates if i != mode and i not in self.layout.attributes]:
            raise ValueError(
                f"candidates has {others[0]!r}, which is not an attribute of {self.default_mode()!r}; "
                f"leave it out, or fit with attributes={{{self.default_mode()!r}: [{others[0]!r}]}}"
            )
        return self.scorer(n_threads).ranking(candidates, n_threads)

    def to_document(self) -> Document:
        sample = self.counts.sample
        return {
            "encoder": self.encoder.to_document(),
            "sets": self.codings.to_document(),
            "seed": self.seed,
            "n_events": self.n_events,
            "layout": self.layout._asdict(),
            "sample": sample and sample._asdict(),
            "tallies": sample and [tally.to_document() for tally in self.counts.tallies(self.sizes).values()],
            "attributes": attrs.attributes_to_document(self.attributes),
            "lesson": self.lesson and self.lesson.to_document(),
        }

    @classmethod
    def from_document(cls, document: Document) -> Self:
        encoder, layout = Encoder.from_document(document["encoder"]), Layout(**document["layout"])
        modes = [layout.item, layout.user, *layout.attributes, *layout.contexts]
        if (
            len(modes) > MOST_MODES
            or {type(mode) for mode in modes} != {int}
            or sorted(modes) != list(range(len(encoder.modes)))
        ):
            raise ValueError("the layout does not fit the modes")
        fitted = cls(encoder, check_integer(document["seed"], "seed"))
        fitted.codings = Codings.from_document(document["sets"], encoder.vocabularies)
        fitted._lay_out(layout)
        if not any(encoder.vocabularies) and document["sample"] is None:
            return fitted
        sizes, stored = fitted.sizes, zip(layout.flattenings, document["tallies"], strict=True)
        tallies = {modes: Tally.from_document(tally, [sizes[mode] for mode in modes]) for modes, tally in stored}
        sample = Sample.from_document(document["sample"], sizes)
        fitted.counts.add(tallies, sample, sizes)
        fitted.n_events = check_integer(document["n_events"], "n_events", least=len(sample.weights))
        attributes = attrs.attributes_from_document(document["attributes"], sizes)
        if attributes.keys() != fitted.attributes.keys() or fitted.codings[layout.item].has_sets:
            raise ValueError("the attributes or the items do not fit the layout")
        fitted.attributes = attributes
        if document["lesson"] is not None:
            fitted.lesson = Lesson.from_document(document["lesson"], sizes[layout.item])
            if fitted.lesson.blends.shape[1] != count_features(layout, fitted.lesson.repeats):
                raise ValueError("the blends do not fit the layout")
        return fitted

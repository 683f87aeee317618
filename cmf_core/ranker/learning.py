"""From counts to a covariance filter and blends, with the sample's events held out in turn."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cmf_core._documents import read_array, read_value
from cmf_core._types import Array, Document, SparseArray
from cmf_core.base.sparse import Sparse
from cmf_core.ranker.blend import learn_blend
from cmf_core.ranker.counts import Sample, Tally
from cmf_core.ranker.covariance import Covariance, Histories, eigenvectors, neighbours
from cmf_core.ranker.features import DENSE_KINDS, Contexts, Features
from cmf_core.ranker.layout import Layout
from cmf_core.ranker.lists import Lists, make_lists
from cmf_core.ranker.new_items import fit_stand_in

FOLD_SHARE, MOST_FOLDS = 0.1, 5
LEAST_EVENTS = 50
PILOT_EVENTS = 2000
REUSE_SHARE = 0.02  # a fold this small leaves the neighbours as good as the whole log's
LEAST_REPEATS = 0.005

# Weights before any learning, by kind of feature; the rest start at zero. Those of a context are shared among them.
PRIOR = {"log_popularity": 1.0, "band": 1.0, "neighbours": 0.1, "seen": 5.0, "own": 1.0, "context": 0.5, "habit": 0.5}
# An attribute in a context all but selects the items that have it, so there is nothing to learn.
ATTRIBUTE_WEIGHT = 10.0
NEVER_AGAIN = -1000.0  # for an item that the user has had, in a log where nothing repeats
CONTEXTUAL = ["context", "habit"]
IMPERSONAL = ["log_popularity", "popularity", "context", "attribute"]


class Lesson(NamedTuple):
    covariance: Covariance
    repeats: bool
    blends: Array  # (3, features): for a known user with every context, with none, and for an unknown user
    stand_in: Array
    n_events: int

    def to_document(self) -> Document:
        return {**self._asdict(), "covariance": self.covariance.to_document()}

    @classmethod
    def from_document(cls, document: Document, most_items: int) -> "Lesson":
        return cls(
            Covariance.from_document(document["covariance"], most_items),
            read_value(document, "repeats", bool),
            read_array(document, "blends", float, [3, None]),
            read_array(document, "stand_in", float, [len(DENSE_KINDS)]),
            read_value(document, "n_events", int),
        )


@dataclass
class Learning:
    layout: Layout
    tallies: Mapping[tuple[int, ...], Tally]
    sample: Sample
    shares: Mapping[int, SparseArray | None]
    n_items: int
    n_events: int
    seed: int
    n_threads: int | None

    @property
    def unit(self) -> float:
        return float(self.tallies[self.layout.user, self.layout.item].weights.sum() / self.n_events)

    def features(
        self, repeats: bool, covariance_of: Callable[[Histories], Covariance], held: Sample | None = None
    ) -> Features:
        tallies = self.tallies
        if held is not None:
            tallies = {
                modes: tally.without(list(held.codes[list(modes)]), held.weights) for modes, tally in tallies.items()
            }
        return Features(self.layout, tallies, self.shares, self.n_items, self.unit, repeats, covariance_of)

    def learn(self, advance: Callable[[int], object]) -> tuple[Lesson, Features]:
        rng, repeats = np.random.default_rng(self.seed), self._repeats()
        size = min(int(FOLD_SHARE * self.n_events), len(self.sample.weights))
        n_folds = min(MOST_FOLDS, len(self.sample.weights) // size) if self.n_events >= LEAST_EVENTS else 0
        # Lists of new items keep the blend good where the user's own items are excluded.
        lists: dict[bool, list[Lists]] = {only_new: [] for only_new in ((False, True) if repeats else (True,))}
        guide, earlier = None, None
        for fold in range(n_folds):
            held = self.sample.take(slice(fold * size, (fold + 1) * size))
            if held.weights.sum() >= (1 - 1e-6) * self.unit * self.n_events:
                continue
            # Never warm-started: other folds have seen these events.
            features = self.features(repeats, lambda histories: self._covariance(histories, None, False), held)
            earlier = features.covariance
            if guide is None:  # a pilot fit shows which items will compete for the top
                prior = self._prior(features.kinds, repeats)
                pilot = self._lists(features, held.take(slice(PILOT_EVENTS)), list(lists), prior, rng)
                guide = self._blend(list(pilot.values()), features.kinds, repeats, [], None)
            for only_new, found in self._lists(features, held, list(lists), guide, rng).items():
                lists[only_new].append(found)
            del features
        advance(1)

        reuse = size < REUSE_SHARE * self.n_events
        features = self.features(repeats, lambda histories: self._covariance(histories, earlier, reuse))
        advance(1)
        kinds, pooled = features.kinds, [found for some in lists.values() for found in some]
        whole = self._blend(pooled, kinds, repeats, [], guide)
        alone = self._blend(pooled, kinds, repeats, CONTEXTUAL, whole) if self.layout.contexts else whole
        personal = [kind for kind in kinds if kind not in IMPERSONAL]
        blends = np.array([whole, alone, self._blend(lists[not repeats], kinds, repeats, personal, None)])
        advance(1)
        return Lesson(features.covariance, repeats, blends, fit_stand_in(pooled), self.n_events), features

    def _repeats(self) -> bool:
        modes = self.layout.user, self.layout.item
        own = self.tallies[modes]
        totals = own.weights[own.find(list(self.sample.codes[list(modes)]))]
        return bool(np.mean(totals > 1.000001 * self.sample.weights) >= LEAST_REPEATS)

    def _covariance(self, histories: Histories, earlier: Covariance | None, reuse: bool) -> Covariance:
        vectors, values = eigenvectors(histories, earlier.vectors if earlier else None, self.seed, self.n_threads)
        strongest = earlier.neighbours if earlier and reuse else neighbours(histories, self.n_threads)
        return Covariance(vectors, values, strongest)

    def _lists(
        self, features: Features, held: Sample, kinds: list[bool], guide: Array, rng: np.random.Generator
    ) -> dict[bool, Lists]:
        layout, shares = self.layout, {}
        for mode in layout.contexts:
            share, codes = self.shares[mode], held.codes[mode]
            shares[mode] = Sparse.picking(codes) if share is None else Sparse.of(share).take(codes)
        contexts = Contexts({mode: held.codes[mode] for mode in (layout.user, *layout.contexts)}, shares)
        candidates, items = features.candidates(), held.codes[layout.item]
        weights, lists = np.maximum(held.weights / self.unit, 1e-12), {}
        for only_new in kinds:
            found = make_lists(features, candidates, contexts, items, weights, only_new, guide, rng, self.n_threads)
            if found is not None:
                lists[only_new] = found
        return lists

    def _prior(self, kinds: Array, repeats: bool) -> Array:
        weights = PRIOR | {"attribute": ATTRIBUTE_WEIGHT} | ({} if repeats else {"seen": NEVER_AGAIN})
        prior = np.array([weights.get(kind, 0.0) for kind in kinds])
        prior[np.isin(kinds, CONTEXTUAL)] /= max(len(self.layout.contexts), 1)
        return prior

    def _blend(self, lists: list[Lists], kinds: Array, repeats: bool, absent: list[str], start: Array | None) -> Array:
        """Without a `start` it is a rough one: from popularity alone, and with no climb."""
        present = ~np.isin(kinds, absent)
        used = present & ~np.isin(kinds, ["attribute"] if repeats else ["attribute", "seen"])
        first = (kinds == "log_popularity") * 1.0 if start is None else start
        return learn_blend(lists, self._prior(kinds, repeats) * present, first, used, start is not None, self.n_threads)

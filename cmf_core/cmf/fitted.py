"""What a CMF has learned: its sums, or once it is reduced, its core and factors."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from cmf_core.arrays.documents import owned, read_array, read_value
from cmf_core.arrays.types import Array, Document
from cmf_core.cmf.axis import Axis
from cmf_core.cmf.ranking import rank_with
from cmf_core.cmf.scorer import Scorer
from cmf_core.cmf.settings import Settings, check_settings
from cmf_core.cmf.sums import Sums
from cmf_core.serving.recommend import Rankable, Ranking
from cmf_core.tables.cells import Cells
from cmf_core.tables.encoder import Encoder
from cmf_core.tensor import filter_state
from cmf_core.tensor.decomposition import reduce_modes


class FittedCMF(Rankable):
    def __init__(self, encoder: Encoder, settings: Settings, weights: Sequence[Array | None] = ()) -> None:
        super().__init__(encoder)
        self.settings = settings
        modes = zip(encoder.names, encoder.vocabularies, weights or [None] * len(encoder.modes), strict=True)
        self.axes = [Axis(name, vocabulary, settings, totals) for name, vocabulary, totals in modes]
        self.sums: Sums | None = self._sums_of(None)
        self.factors: dict[int, Array] = {}
        self._scorer: Scorer | None = None

    def _sums_of(self, array: Array | None) -> Sums:
        return Sums(self.axes, 8 + 2 * np.dtype(self.settings.dtype).itemsize, array)

    def learner(self, action: str) -> Sums:
        if self.sums is None:
            raise ValueError(f"a reduced model keeps no state, so it cannot {action}; use the model that it came from")
        return self.sums

    def forget_scores(self) -> None:
        self._scorer = self.last_shortlist = None

    def state(self) -> Array:
        with self.lock:
            sums = self.learner("give one").array
            state = np.empty(sums.shape, self.settings.dtype)
            np.divide(sums, self.axes[0].weights.sum(), out=state)
        return np.sqrt(state, out=state)

    def scorer(self, n_threads: int | None) -> Scorer:
        """The filtered tensor, rebuilt at the first query after a change."""
        with self.lock:
            if self._scorer is None:
                tensor = self.state()
                if self.settings.filtered:
                    tensor = filter_state(tensor, self.settings.centring, n_threads=n_threads)
                self._scorer = Scorer(tensor, self.axes, {}, n_threads)
            return self._scorer

    def reduced(self, ranks: dict[int, int], n_threads: int | None) -> FittedCMF:
        with self.lock:
            tensor = np.ascontiguousarray(self.scorer(n_threads).tensor)
            small = FittedCMF(self.encoder.copy(), self.settings)
            small.axes = list(map(Axis.copy, self.axes, small.encoder.vocabularies, strict=True))
            small.n_events = self.n_events
        core, factors = reduce_modes(tensor, {i: min(rank, tensor.shape[i]) for i, rank in ranks.items()}, n_threads)
        factors = {i: self.factors[i] @ factor if i in self.factors else factor for i, factor in factors.items()}
        small._become_reduced(core, {**self.factors, **factors}, n_threads)
        return small

    def _become_reduced(self, core: Array, factors: dict[int, Array], n_threads: int | None) -> None:
        self.sums, self.factors, self._scorer = None, factors, Scorer(core, self.axes, factors, n_threads)

    def ranking(
        self, mode: int, candidates: dict[int, Cells], context: list[int], target: int, n_threads: int | None
    ) -> Ranking:
        axis = self.axes[mode]
        if not axis.is_exact:
            raise ValueError(
                f"CMF ranks only an exact mode, and {axis.name!r} has {len(axis.vocabulary)} labels hashed into "
                f"{axis.limit} positions; raise its dims, as in dims={{{axis.name!r}: {len(axis.vocabulary)}}}, "
                "or use CMFRanker"
            )
        return rank_with(self.scorer(n_threads), self.encoder, candidates, context, n_threads)

    def to_document(self) -> Document:
        return {
            "encoder": self.encoder.to_document(),
            "settings": self.settings._asdict(),
            "n_events": self.n_events,
            "modes": [
                {"weights": axis.weights.copy(), "factor": self.factors.get(i)} for i, axis in enumerate(self.axes)
            ],
            "sums": None if self.sums is None else self.sums.array,
            "core": self.scorer(None).tensor if self.sums is None else None,
        }

    @classmethod
    def from_document(cls, document: Document) -> Self:
        encoder = Encoder.from_document(document["encoder"])
        if any(mode.part != "label" for mode in encoder.modes) or not all(encoder.vocabularies):
            raise ValueError("every mode of a CMF has labels")
        settings, modes = check_settings(encoder.names, **document["settings"]), document["modes"]
        weights = [
            owned(read_array(mode, "weights", float, [len(vocabulary)], (0, 1e200)))
            for mode, vocabulary in zip(modes, encoder.vocabularies, strict=True)
        ]
        if not all(totals.any() for totals in weights):
            raise ValueError("a mode has no weight")
        fitted = cls(encoder, settings, weights)
        fitted.n_events, dims = read_value(document, "n_events", int), [axis.dim for axis in fitted.axes]
        if document["sums"] is not None:
            fitted.sums = fitted._sums_of(owned(read_array(document, "sums", float, dims, (0, 1e200))))
            return fitted
        factors = {
            i: read_array(mode, "factor", settings.dtype, [dims[i], None])
            for i, mode in enumerate(modes)
            if mode["factor"] is not None
        }
        core = read_array(
            document,
            "core",
            settings.dtype,
            [factors[i].shape[1] if i in factors else dim for i, dim in enumerate(dims)],
        )
        if core.size == 0:
            raise ValueError("the core is empty")
        fitted._become_reduced(core, factors, None)
        return fitted

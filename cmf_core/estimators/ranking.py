"""An estimator's top-k. The terms' sum, which is a top-k problem, picks a shortlist; the whole model then orders it."""

from collections.abc import Callable

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.estimators.flattenings import Flattening
from cmf_core.estimators.space import Events
from cmf_core.estimators.state import EstimatorState
from cmf_core.estimators.terms import CELLS, State
from cmf_core.flattenings.sparse import Sparse, take_rows
from cmf_core.serving.additions import Addition, CandidateIndex
from cmf_core.serving.top_k import Block, Candidates

# Trees move scores too far for the terms' sum to pick a short list: on Amazon Access, 2,048 missed a tenth of the best.
SHORTLIST, SHORTLIST_WITH_TREES = 512, 10_000

Rescore = Callable[[Events], tuple[Array, Array]]


class Shortlister:
    """In `candidates`, as in the contexts given later, the other side's modes are unknown."""

    def __init__(
        self, learned: EstimatorState, number: int, sign: int, candidates: Events, own: set[int], rescore: Rescore
    ) -> None:
        space, score, self.sign = learned.space, learned.scores[number], sign
        self.space, self.events, self.own, self.rescore = space, candidates, own, rescore
        # The pairs with one mode on each side, as (context's mode, candidates' mode, flattening, state).
        self.crossing: list[tuple[int, int, Flattening, State]] = []
        self.selecting: list[int] = []  # for each addition, the context's mode that picks its row
        additions, places = [], {mode: CandidateIndex(candidates.codes[mode], space.sizes[mode]) for mode in own}
        for index, (flattening, state) in enumerate(zip(space.flattenings, score.states, strict=True)):
            if flattening.pairs is None or len(flattening.modes) > 2 or len(own.intersection(flattening.modes)) != 1:
                continue
            theirs, ours = sorted(flattening.modes, key=own.__contains__)
            self.crossing.append((theirs, ours, flattening, state))
            if CELLS in state.values:
                self.selecting.append(theirs)
                additions.append(Addition(learned.cell_table(number, index, theirs), places[ours]))
        parts = learned.readers[number].contributions(learned.locator.locate(candidates))
        within = [own.issuperset(flattening.modes) for flattening in space.flattenings]
        bias = parts[within].sum(axis=0, dtype=float)
        right = np.hstack([*self._dense_side(candidates, True), bias[:, None]], dtype=np.float32)
        depth = SHORTLIST if score.second_stage.trees is None else SHORTLIST_WITH_TREES
        self.candidates = Candidates(candidates.size, np.float32, right, additions=additions, shortlist=depth)

    def _dense_side(self, events: Events, of_candidates: bool) -> list[Array]:
        codes, points, columns = events.codes, self.space.points(events), []
        for theirs, ours, flattening, state in self.crossing:
            mode = ours if of_candidates else theirs
            for filtered, values in state.values.items():
                if filtered != CELLS:
                    columns.append(points[mode] if filtered == mode else take_rows(values, codes[mode]))
            if state.factor is not None:
                columns.append(take_rows(state.factor.values[flattening.modes.index(mode)], codes[mode]))
        return columns

    def block(self, contexts: Events) -> Block:
        left = np.hstack([*self._dense_side(contexts, False), np.ones((contexts.size, 1), np.float32)])
        picked = [Sparse.picking(contexts.codes[theirs], self.sign) for theirs in self.selecting]

        def rescore(rows: Array, chosen: Array) -> tuple[Array, Array]:
            given, listed = contexts.take(rows), self.events.take(chosen)
            for mode in self.own:
                given.codes[mode] = listed.codes[mode]
            unknown = [i for i in range(len(given.codes)) if i in (listed if i in self.own else given).unknown]
            numbers = given.numbers | {mode: own for mode, own in listed.numbers.items() if mode in self.own}
            described, terms = given.described | listed.described, given.terms | listed.terms
            return self.rescore(Events(given.codes, unknown, described, numbers, terms))

        return Block(self.sign * left, selectors=picked, rescore=rescore)

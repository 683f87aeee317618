"""An estimator's top-k. The terms' sum, which is a top-k problem, picks a shortlist; the whole model then orders it."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from cmf_core._types import Array, SparseArray
from cmf_core.base.sparse import one_hot, take_rows
from cmf_core.base.top_k import Block, Candidates
from cmf_core.estimators.flattenings import Flattening
from cmf_core.estimators.score import Located, Score, sum_rows
from cmf_core.estimators.space import Events, Space
from cmf_core.estimators.terms import CELLS, State

SHORTLIST = 512

Rescore = Callable[[Events], tuple[Array, Array]]


class Shortlister:
    """In `candidates`, as in the contexts given later, the other side's modes are unknown."""

    def __init__(
        self, space: Space, score: Score, sign: int, candidates: Events, own: set[int], rescore: Rescore
    ) -> None:
        self.sign = sign
        self.space, self.events, self.own, self.rescore = space, candidates, own, rescore
        # The pairs with one mode on each side, as (context's mode, candidates' mode, flattening, state).
        self.crossing: list[tuple[int, int, Flattening, State]] = []
        self.tables: list[tuple[int, int, SparseArray]] = []
        for flattening, state in zip(space.flattenings, score.states, strict=True):
            if flattening.pairs is None or len(flattening.modes) > 2 or len(own.intersection(flattening.modes)) != 1:
                continue
            theirs, ours = sorted(flattening.modes, key=own.__contains__)
            self.crossing.append((theirs, ours, flattening, state))
            if CELLS in state.values:
                table = flattening.pairs.to_matrix(state.values[CELLS], space.sizes[flattening.modes[1]])
                self.tables.append((theirs, ours, table if flattening.modes[0] == theirs else table.T.tocsr()))
        located = Located(space, candidates)
        within = [own.issuperset(flattening.modes) for flattening in space.flattenings]
        bias = sum_rows(located.contributions(score.states)[within])
        spread = [one_hot(candidates.codes[ours], space.sizes[ours]) for _, ours, _ in self.tables]
        right = np.hstack([*self._dense_side(located, True), bias[:, None]], dtype=np.float32)
        additions = [sp.hstack(spread).T.tocsr()] if spread else []
        self.candidates = Candidates(located.size, np.float32, right, additions=additions, shortlist=SHORTLIST)

    def _dense_side(self, located: Located, of_candidates: bool) -> list[Array]:
        codes, columns = located.events.codes, []
        for theirs, ours, flattening, state in self.crossing:
            mode = ours if of_candidates else theirs
            for filtered, values in state.values.items():
                if filtered != CELLS:
                    columns.append(located.points[mode].dense() if filtered == mode else take_rows(values, codes[mode]))
            if state.factor is not None:
                columns.append(take_rows(state.factor.values[flattening.modes.index(mode)], codes[mode]))
        return columns

    def block(self, contexts: Events) -> Block:
        located = Located(self.space, contexts)
        left = np.hstack([*self._dense_side(located, False), np.ones((located.size, 1), np.float32)])
        picked = [one_hot(contexts.codes[theirs], table.shape[0]) @ table for theirs, _, table in self.tables]

        def rescore(rows: Array, numbers: Array) -> tuple[Array, Array]:
            sides = contexts.take(rows), self.events.take(numbers)
            codes = [sides[mode in self.own].codes[mode] for mode in range(len(contexts.codes))]
            return self.rescore(Events(codes, sides[0].described | sides[1].described))

        return Block(
            self.sign * left, selectors=[self.sign * sp.hstack(picked, format="csr")] if picked else [], rescore=rescore
        )

"""Growing the hierarchy by evidence: pairs are screened against a residual, and those that pay extended."""

from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np
from scipy.special import ndtri

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.flattenings.pairs import number_pairs
from cmf_core.runtime.threads import checkpoint, thread_count

EVENTS = 40_000  # that are screened; an effect that they miss is left to the trees
# Each round of successive halving makes this many passes over the events for each mode, so time is near linear in both.
PASSES_PER_MODE = 16
LEAST_EVENTS = 256  # in a round; with fewer, even two flags' four cells would hardly repeat
MOST_CANDIDATES = 2_000_000  # all the pairs of 2,000 modes; beyond that, a sample
MOST_ORDER = 4
# The flattenings of each order that may pass by chance. A false one is cheap, as its variance will be found to be zero.
FALSE_PAIRS, FALSE_HIGHER = 4.0, 1.0
MOST_KEPT, MOST_EXTENDED = 48, 12  # of each order
ALL_TRIPLES = 600  # up to which they are all screened, so that one is found though none of its pairs shows
PSEUDO_COUNT = 5.0  # of a cell's mean


def flattenings_by_evidence(
    codes: Array, sizes: Sequence[int], outcomes: Array, weights: Array, rng: np.random.Generator, n_threads: int
) -> list[tuple[int, ...]]:
    """Those of two modes or more, for a shuffled sample of events."""
    screen, varied = _Screen(codes, sizes, outcomes, weights, n_threads), np.flatnonzero(np.array(sizes) > 1)
    for _ in range(2):
        for mode in sorted(varied.tolist(), key=lambda mode: sizes[mode]):
            screen.subtract((mode,))
    found: list[tuple[int, ...]] = []
    candidates = varied[_pairs(len(varied), rng)]
    for order in range(2, MOST_ORDER + 1):
        kept = screen.best(candidates, FALSE_PAIRS if order == 2 else FALSE_HIGHER)
        found += kept
        wider = {tuple(sorted({*modes, mode})) for modes in kept[:MOST_EXTENDED] for mode in varied.tolist()}
        if order == 2 and comb(len(varied), 3) <= ALL_TRIPLES:
            wider.update(combinations(varied.tolist(), 3))
        candidates = np.array(sorted(modes for modes in wider if len(modes) > order), int).reshape(-1, order + 1)
    return found


def _pairs(n_modes: int, rng: np.random.Generator) -> Array:
    if comb(n_modes, 2) <= MOST_CANDIDATES:
        return np.column_stack(np.triu_indices(n_modes, 1))
    pairs = np.sort(rng.integers(n_modes, size=(MOST_CANDIDATES, 2)), axis=1)
    return pairs[pairs[:, 0] < pairs[:, 1]]


class _Screen:
    """A residual, from which each flattening that is kept takes what it explains."""

    def __init__(self, codes: Array, sizes: Sequence[int], outcomes: Array, weights: Array, n_threads: int) -> None:
        self.codes, self.sizes, self.weights, self.n_threads = codes, np.array(sizes, np.int32), weights, n_threads
        self.residuals = outcomes - np.average(outcomes, weights=weights)

    def subtract(self, modes: tuple[int, ...]) -> None:
        cells, size = self.codes[modes[0]], int(self.sizes[modes[0]])
        for mode in modes[1:]:
            pairs, cells = number_pairs(cells, self.codes[mode], size, int(self.sizes[mode]))
            size = pairs.size
        sums, masses = np.bincount(cells, self.weights * self.residuals), np.bincount(cells, self.weights)
        self.residuals -= (sums / (masses + PSEUDO_COUNT)).take(cells)

    def _powers(self) -> Array:
        powers = np.zeros((len(self.residuals), 4), np.float32)
        weighted = self.residuals * self.weights
        powers[:, 0] = weighted = np.clip(weighted / (weighted.std() + 1e-30), -30, 30)
        powers[:, 1] = squares = weighted * weighted
        powers[:, 2] = squares * squares
        return powers

    def _evidence(self, candidates: Array, powers: Array) -> Array:
        checkpoint()
        found, threads = (
            np.empty(len(candidates), np.float32),
            thread_count(self.n_threads, len(candidates) * len(powers) / 8),
        )
        native.screening.evidence(found, candidates, self.codes, self.sizes, powers, PSEUDO_COUNT, threads)
        return found

    def best(self, candidates: Array, n_false: float) -> list[tuple[int, ...]]:
        """The strongest first. One that only repeats a stronger one is left out."""
        if not len(candidates):
            return []
        bar, powers = max(-ndtri(min(n_false / len(candidates), 0.5)), 0.5), self._powers()
        candidates, budget = np.ascontiguousarray(candidates, np.int32), PASSES_PER_MODE * self.codes.size
        while (n_events := max(budget // len(candidates), LEAST_EVENTS)) < len(powers):
            n_kept = max(budget // (4 * n_events), 1)
            candidates = candidates[np.argpartition(-self._evidence(candidates, powers[:n_events]), n_kept)[:n_kept]]
        kept: list[tuple[int, ...]] = []
        evidence = self._evidence(candidates, powers)
        for number in np.argsort(-evidence, kind="stable")[: min(np.count_nonzero(evidence > bar), 2 * MOST_KEPT)]:
            if len(kept) < MOST_KEPT and self._evidence(candidates[[number]], powers)[0] > bar:
                kept.append(tuple(candidates[number].tolist()))
                self.subtract(kept[-1])
                powers = self._powers()
        return kept

"""Measuring what a log is like, and which of its columns say anything about the item."""

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.flattenings.histories import Events, Histories
from cmf_core.flattenings.pairs import distinct_rows
from cmf_core.learning.term_weights import TermWeights
from cmf_core.ranker.corpus import Corpus, Described, LogSummary
from cmf_core.tables.epochs import are_on_calendar

SCREENED_EVENTS = 200_000  # they bound the time of screening a context
SCREENED_PAIRS = 20_000  # the same for an attribute
FEW_EVENTS = 300  # too few to show that a column is useless
LEAST_GAIN = 0.003  # in nats an event
MOST_CONTEXTS, MOST_ATTRIBUTES = 12, 8  # each is read for every candidate, so they bound a list's time
SHUFFLES, SURE = 6, 4  # an attribute must beat this many shuffles of itself by so many standard deviations


def summarise_log(corpus: Corpus, counted: bool, contexts: list[int]) -> LogSummary:
    """`contexts` has the columns that a request may give. If `counted`, a weight says how often its event happened."""
    log, people, n_pairs, items, users = corpus.log, corpus.people, corpus.counts.nnz, corpus.items, corpus.users
    rng, events, n_steps = np.random.default_rng(corpus.seed), people.events, len(people.step_starts) - 1
    ordered = n_steps > 1.05 * np.count_nonzero(np.diff(people.starts))
    span = pause = 0.0
    if log.events.times is not None:
        times = log.events.times[:: log.events.size // 100_000 + 1]
        early, late = np.quantile(times[times > 0] if are_on_calendar(times) else times, [0.01, 1])  # zero is no time
        assert events.times is not None
        gaps = np.diff(events.times[:SCREENED_EVENTS])[np.diff(events.users[:SCREENED_EVENTS]) == 0]
        span, pause = float(late - early), float(np.median(gaps[gaps > 0]) if gaps.any() else (late - early) / 100)
    total = float(events.all_weights().sum(dtype=float)) if counted else events.size
    sample = log.events if log.events.size <= SCREENED_EVENTS else _some_users(log, rng)
    gains = {column: _context_gain(sample, column) for column in contexts}
    return LogSummary(
        ordered=bool(ordered),
        baskets=bool(ordered and 1.5 * n_steps < events.size),
        span=span,
        pause=pause,
        repeat_share=(max(total - n_pairs, 0) + 0.1) / (total + 1),
        n_pairs=int(n_pairs),
        n_kinds=1 if log.events.kinds is None else int(log.events.kinds.max()) + 1,
        contexts=sorted(sorted((c for c in gains if gains[c] > LEAST_GAIN), key=lambda c: -gains[c])[:MOST_CONTEXTS]),
        item_attributes=_telling(items, events.users, events.items, rng),
        user_attributes=_telling(users, events.items, events.users, rng),
    )


def _some_users(log: Histories, rng: np.random.Generator) -> Events:
    chosen = rng.random(log.n_users) * log.events.size < SCREENED_EVENTS
    rows = np.flatnonzero(chosen[log.events.users])
    return log.events.take(
        rows if SCREENED_EVENTS / 4 < len(rows) < 4 * SCREENED_EVENTS else np.arange(SCREENED_EVENTS)
    )


def _context_gain(events: Events, column: int) -> float:
    """What a context adds to the leave-one-out likelihood of the items, among all users' events or the user's own."""
    assert events.contexts is not None
    if events.size < FEW_EVENTS:
        return float(len(np.unique(events.contexts[:, column])) > 1)
    users, items, labels = events.users, events.items, events.contexts[:, column]

    def others(*columns: Array) -> Array:
        groups = distinct_rows(columns)[0]
        return np.asarray(np.bincount(groups)[groups] - 1.0)

    def refined(chances: Array, *columns: Array) -> tuple[Array, float]:
        """Smoothed towards the coarser chances, with the best of a few pseudo-counts."""
        same, size = others(*columns, items), others(*columns)
        finer = [(same + prior * chances) / (size + prior) for prior in (1, 10, 100, 1000)]
        gains = [float(np.log(own / chances).mean()) for own in finer]
        return finer[int(np.argmax(gains))], max(gains)

    overall = (others(items) + 0.5) / events.size
    return max(refined(overall, labels)[1], refined(refined(overall, users)[0], users, labels)[1])


def _telling(described: dict[str, Described], groups: Array, labels: Array, rng: np.random.Generator) -> list[str]:
    """The attributes in which labels that share a group are more alike than they are with the rows shuffled."""
    if not described or len(labels) < FEW_EVENTS:
        return [name for name, own in described.items() if own.terms.nnz][:MOST_ATTRIBUTES]
    order = np.argsort(groups, kind="stable")
    first = rng.integers(len(order), size=SCREENED_PAIRS)
    # In a long history, only events that are near each other need be alike; in a basket, the order says nothing.
    second = np.minimum(first + rng.geometric(rng.choice([0.5, 0.05], len(first))), len(order) - 1)
    first, second = order[first], order[second]
    paired = (groups[first] == groups[second]) & (labels[first] != labels[second])
    first, second, strengths = labels[first[paired]], labels[second[paired]], {}
    for name, own in described.items():
        terms = (TermWeights.of_vectors if own.is_embedding else TermWeights.of_terms)(own.terms).apply(own.terms)
        known = np.flatnonzero(np.diff(terms.indptr))
        rows, sums = np.arange(terms.shape[0]), []
        for _ in range(1 + SHUFFLES):
            sums.append(terms[rows[first]].multiply(terms[rows[second]]).sum())
            rows[known] = rng.permutation(known)
        spread = np.std(sums[1:], ddof=1) + 0.1 * np.sqrt(abs(np.mean(sums[1:]))) + 0.5
        strengths[name] = (sums[0] - np.mean(sums[1:])) / spread
    best = sorted((name for name in described if strengths[name] > SURE), key=lambda name: -strengths[name])
    return [name for name in described if name in best[:MOST_ATTRIBUTES]]

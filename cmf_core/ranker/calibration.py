"""Fitting the retrieval to the networks, so that a shortlist holds what scoring every item would put first."""

from collections.abc import Iterator

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.flattenings.sparse import Sparse
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.requests import Engine, Exclusions, Requests
from cmf_core.ranker.tables import ItemTables, Retrieval

REQUESTS = 200  # their 2,000 places tell agreement to about 0.3%
PLACES = 10  # the default length of a list
REFERENCE_DEPTH = 2048  # which stands for every item
DEPTHS = 128, 160, 192, 256, 320, 384, 512  # a list's time grows with them
AGREEMENT = 0.986  # on the sample, which the search flatters a little
NOT_WORTH = 0.004  # the last of what the greatest depth would add
LEAST_GAIN = 0.002  # in agreement, for a move to be taken; less is within the sample's noise
N_SHARED = 3  # coordinates of the search before the sources' weights: the power, and two shares of a shortlist
ROUNDS = 3  # of the search, which ends sooner once no move gains


def retrieving(tables: ItemTables, retrieval: Retrieval) -> ItemTables:
    """The feature blocks' tables, with their own guesses at the retrieval corrected."""
    sources = [
        own._replace(retrieval=own.retrieval * by) for own, by in zip(tables.sources, retrieval.weights, strict=True)
    ]
    boosts = tables.boosts
    if retrieval.power:
        boosts = ((tables.counts[:, 0] + 1) ** retrieval.power * (1 if boosts is None else boosts)).astype(np.float32)
    return tables._replace(
        sources=sources, boosts=boosts, popular_share=retrieval.popular_share, own_share=retrieval.own_share
    )


def calibrate(engine: Engine, corpus: Corpus) -> Retrieval:
    """By coordinate search at the least depth, and then as deep as it takes."""
    tables, n_threads = engine.tables, corpus.n_threads
    best = Retrieval.of(tables, DEPTHS[0])
    offered, people = tables.counts[:, 0] > 0, corpus.people.events.users
    if offered.sum() <= DEPTHS[0] or not len(people):
        return best
    rng = np.random.default_rng(corpus.seed)
    users = np.append(
        rng.choice(people, REQUESTS // 2), rng.choice(np.flatnonzero(np.diff(corpus.people.starts)), REQUESTS // 2)
    )
    requests = Requests(users.astype(np.int32), traits=corpus.traits_of(users))
    # Every other request excludes what its user has had.
    had = Sparse(tables.log.starts, tables.log.events.items, tables.log.events.items)
    bans = Exclusions(
        offered, corpus.traits.may_repeat is False, np.where(np.arange(REQUESTS) % 2, users, -1).astype(np.int32), had
    )
    wanted = engine.best(requests, bans, None, min(REFERENCE_DEPTH, len(offered)), PLACES, n_threads)[1]

    def agreement(retrieval: Retrieval) -> float:
        trial = engine._replace(scorer=native.ranking.Scorer(retrieving(tables, retrieval), engine.layout, None))
        listed = trial.shortlists(requests, bans, retrieval.depth, n_threads)
        return float(((listed[:, None] == wanted[..., None]).any(axis=2) | (wanted < 0)).mean())

    def searched(best: Retrieval, share: float, n_coordinates: int) -> tuple[Retrieval, float]:
        for _ in range(ROUNDS):
            before = share
            for move in range(n_coordinates if share < AGREEMENT else 0):
                for trial in _moves(best, move, tables):
                    if (found := agreement(trial)) > share + LEAST_GAIN:
                        best, share = trial, found
                        break
            if share == before:
                break
        return best, share

    best, share = searched(best, agreement(best), N_SHARED + len(tables.sources))
    goal = AGREEMENT if share >= AGREEMENT else min(AGREEMENT, agreement(best._replace(depth=DEPTHS[-1])) - NOT_WORTH)
    for depth in DEPTHS[1:]:
        if share < goal:
            share = agreement(best := best._replace(depth=depth))
    # A deep shortlist may want other shares than a shallow one did.
    return searched(best, share, N_SHARED * (best.depth > DEPTHS[0]))[0]


def _moves(retrieval: Retrieval, number: int, tables: ItemTables) -> Iterator[Retrieval]:
    """A step up and a step down in one coordinate."""
    for sign in 1, -1:
        if number == 0:
            yield retrieval._replace(power=retrieval.power + 0.3 * sign)
        elif number == 1:
            yield retrieval._replace(popular_share=int(np.clip(retrieval.popular_share * 2.0**sign, 4, 112)))
        elif number == 2 and retrieval.own_share:
            yield retrieval._replace(own_share=int(np.clip(retrieval.own_share * 1.4**sign, 8, 192)))
        elif number >= N_SHARED and (source := tables.sources[number - N_SHARED]).retrieval.any() and source.column < 0:
            weights: Array = retrieval.weights.copy()
            weights[number - N_SHARED] *= 4.0**sign
            yield retrieval._replace(weights=weights)

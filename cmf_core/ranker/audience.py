"""The users who are likeliest to have an item next."""

import numpy as np
from scipy.special import logsumexp

from cmf_core.arrays.types import Array
from cmf_core.flattenings.histories import Events
from cmf_core.ranker.corpus import LogSummary
from cmf_core.ranker.requests import Exclusions, Requests
from cmf_core.ranker.snapshot import Snapshot
from cmf_core.ranker.training import DEPTH

SCORES_AT_ONCE = 4_000_000
ACTIVITY_HALF_LIFE = 1 / 3  # of the log's span


def best_users(
    snapshot: Snapshot, traits: LogSummary, items: Array, guest: int, n_users: int, k: int, n_threads: int | None
) -> tuple[Array, Array]:
    """Scores and users, each (len(items), at most k), and then -1.

    A score is the log of the item's share in what the user does next, times how much that user does.
    """
    engine = snapshot.engine
    events = Events.joined([engine.tables.log.events, engine.recent.visible()])
    rates = events.all_weights() * (1 if events.kinds is None else np.where(events.kinds == 0, 1, 0.1))
    if events.times is not None and traits.span:
        rates = rates * np.exp2((events.times - engine.recent.end) / (ACTIVITY_HALF_LIFE * traits.span))
    activity = np.bincount(events.users, rates, n_users)
    users = np.flatnonzero(np.arange(len(activity)) != guest).astype(np.int32)
    offsets = np.log(activity[users] + 0.1 * activity.mean())
    bans, depth = Exclusions(snapshot.offered, traits.may_repeat is False), min(2 * DEPTH, snapshot.n_offered)
    scores, best = np.empty((len(items), 0), np.float32), np.empty((len(items), 0), np.int32)
    for rows in np.array_split(np.arange(len(users)), len(users) * (len(items) + depth) // SCORES_AT_ONCE + 1):
        requests = Requests(users[rows], traits=snapshot.traits_of(users[rows], {}))
        starts = np.arange(len(rows) + 1) * len(items)
        own = engine.scores(requests, starts, np.tile(items, len(rows)), n_threads).reshape(len(rows), len(items))
        rivals = logsumexp(engine.best(requests, bans, None, depth, depth, n_threads)[0], axis=1, keepdims=True)
        own += offsets[rows, None] - np.maximum(rivals, own)
        if bans.own:
            had = np.isin(events.items, items) & np.isin(events.users, users[rows])
            pairs = events.users[had].astype(np.int64) << 32 | events.items[had]
            own[np.isin(users[rows, None].astype(np.int64) << 32 | items, pairs)] = -np.inf
        scores, best = np.hstack([scores, own.T]), np.hstack([best, np.tile(users[rows], (len(items), 1))])
        order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        scores, best = np.take_along_axis(scores, order, 1), np.take_along_axis(best, order, 1)
    return scores, np.where(np.isfinite(scores), best, -1)

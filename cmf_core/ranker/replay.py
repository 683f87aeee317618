"""Requests replayed within a log, to learn from. What one is to find is kept out of all that answers it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.flattenings.histories import Events, Histories, runs
from cmf_core.ranker.corpus import LogSummary
from cmf_core.ranker.requests import Requests

REQUESTS = 24_000  # that are enough for the network
STEP_REQUESTS, BASKET_REQUESTS = 6000, 2000  # more of the latter favour carts, at the cost of lists for a period
LAST_STEP_REQUESTS = 18_000  # a third more gained nothing
MOST_FOLDS = 10  # each adds lists, which a small log lacks, and counts the log again
MOST_HELD = 0.5  # of an ordered log, in all folds; the earliest would otherwise answer from too little
FOLD_EVENTS = 2_000_000  # in all the folds together: each one counts the log again
HELD_SHARE = 0.1  # of a user's events
PERIOD_SHARES = 0.1, 0.05, 0.025  # of a timed log's events
MOST_TURNOVER = 0.25  # the share of a period's events whose items are new
MOST_STEPS = 8  # that are held out of one history
MOST_GIVEN = 200  # events in a request's history or answer, which bounds what a huge basket costs
RECENT_SHARES = 0.01, 0, 0.03  # by fold, so that the network also meets items that the tables do not know yet
STRANGERS = 0.15  # the share of requests that come with a short history and no user, as carts and sessions do
COLD_SHARE = 0.1  # of the items, hidden so that the networks learn to rank by attributes alone


class Replay(NamedTuple):
    requests: Requests
    askers: Array  # the user behind each, even if it comes as a stranger's
    starts: Array  # of each one's events in `wanted`
    wanted: Array  # rows of the whole log


class Fold(NamedTuple):
    past: Histories
    plain: list[Replay]
    contextual: list[Replay]  # with the time and the contexts of what is wanted
    n_recent: int = 0  # the latest events of the past, which come as an update after the tables are counted
    new_items: Array | None = None  # the only candidates, none of which has an event in the past
    cut: float = np.inf  # the time after which the past has no events


def folds(log: Histories, guest: int, traits: LogSummary, counted: bool, rng: np.random.Generator) -> Iterator[Fold]:
    n_requests, share = 0, _period_share(log) if traits.span else HELD_SHARE
    for number in range(
        int(
            np.clip(
                FOLD_EVENTS // log.events.size,
                1,
                min(round(MOST_HELD / share), MOST_FOLDS) if traits.ordered or traits.span else MOST_FOLDS,
            )
        )
    ):
        if traits.span:
            fold = _next_period(log, guest, traits, number, share, rng)
        elif traits.ordered:
            fold = _last_steps(log, guest, traits, number, rng)
        else:
            fold = _random_events(log, guest, traits, counted, rng)
        yield fold
        n_requests += len(fold.plain[0].askers)
        if n_requests > REQUESTS / 2:
            break
    if traits.item_attributes:
        yield _new_items(log, guest, traits, rng)


def aside(rng: np.random.Generator) -> np.random.Generator:
    """Draws for the lists with contexts, which leave the others as they would be without those columns."""
    return rng.spawn(1)[0]


def _is_goal(events: Events) -> Array:
    return np.ones(events.size, bool) if events.kinds is None else events.kinds == 0


def _some(rows: Array, most: int, rng: np.random.Generator) -> Array:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def _by_user(log: Histories, guest: int, wanted: Array, most: int, rng: np.random.Generator) -> Replay:
    """A request from each of some users, for all their wanted events."""
    rows = np.flatnonzero(wanted & _is_goal(log.events) & (log.events.users != guest))
    bounds = np.searchsorted(rows, log.starts)
    users = _some(np.flatnonzero(np.diff(bounds)), most, rng).astype(np.int32)
    starts, places = runs(bounds[users], bounds[users + 1])
    return Replay(Requests(users), users, starts, rows[places])


def _given(log: Histories, rows: Array, firsts: Array, stops: Array) -> dict[str, object]:
    """Runs of `rows` as requests' histories."""
    starts, places = runs(firsts, stops)
    return {
        "histories": np.arange(len(firsts), dtype=np.int32),
        "given": Histories(log.events.take(rows[places]), starts),
    }


def _steps(
    log: Histories, guest: int, traits: LogSummary, held: Array, most: int, contextual: bool, rng: np.random.Generator
) -> Replay:
    """Requests for a held-out step, or for the rest of its basket, with the held-out events before it as history.

    Some come from strangers, whose history is only their latest few events.
    """
    events, rows = log.events, np.flatnonzero(held)
    rows = rows[np.argsort(log.steps[rows] + rng.random(len(rows)))] if traits.baskets else rows
    steps, users = log.steps[rows], events.users[rows]
    opens = np.diff(steps, prepend=-1) != 0
    # A basket is asked for as a whole and when a few of its items are known, but not once for each item.
    place = np.arange(len(rows)) - np.searchsorted(steps, steps)
    chosen = (opens | (rng.random(len(rows)) * place < 0.7)) & ((users != guest) | contextual)
    has_goal = np.bincount(steps - steps[:1], _is_goal(events)[rows])[steps - steps[:1]] > 0
    cuts = np.flatnonzero(chosen & has_goal)
    firsts = np.maximum(np.searchsorted(users, users[cuts]), cuts - MOST_GIVEN)
    if traits.span and not contextual:  # with nothing given, it would be a request for the next period
        cuts, firsts = cuts[firsts < cuts], firsts[firsts < cuts]
    kept = _some(np.arange(len(cuts)), most, rng)
    cuts, firsts = cuts[kept], firsts[kept]
    strangers = (rng.random(len(cuts)) < STRANGERS * (1 + 2 * (place[cuts] > 0))) | (users[cuts] == guest)
    few = np.where(place[cuts] > 0, place[cuts], rng.geometric(0.3, len(cuts))) * (users[cuts] != guest)
    firsts = np.where(strangers, np.maximum(firsts, cuts - few), firsts)
    starts, places = runs(cuts, np.minimum(np.searchsorted(steps, steps[cuts], "right"), cuts + MOST_GIVEN))
    requests = Requests(np.where(strangers, -1, users[cuts]).astype(np.int32), **_given(log, rows, firsts, cuts))  # type: ignore[arg-type]
    return Replay(
        _in_context(requests, events.take(rows[cuts]), rng) if contextual else requests,
        users[cuts],
        starts,
        rows[places],
    )


def _in_context(requests: Requests, asked: Events, rng: np.random.Generator) -> Requests:
    """Most requests give every context, and the others a random part."""
    if asked.contexts is None:
        return requests._replace(times=asked.times)
    hidden = (rng.random((asked.size, 1)) < 0.3) & (rng.random(asked.contexts.shape) < 0.6)
    times = (
        None if asked.times is None else np.where(hidden[:, 0] & (rng.random(asked.size) < 0.5), np.nan, asked.times)
    )
    return requests._replace(times=times, contexts=np.where(hidden, np.int32(-1), asked.contexts))


def _period_share(log: Histories) -> float:
    """A long period gives more to learn from, but "next" must mean sooner where items come and go, as news does."""
    times, items = log.events.times, log.events.items
    assert times is not None
    for share in PERIOD_SHARES:
        late = times > np.quantile(times, 1 - share)
        if np.count_nonzero(np.bincount(items, ~late)[items[late]] == 0) <= MOST_TURNOVER * np.count_nonzero(late):
            break
    return share


def _next_period(
    log: Histories, guest: int, traits: LogSummary, number: int, share: float, rng: np.random.Generator
) -> Fold:
    times = log.events.times
    assert times is not None
    cut, stop = np.quantile(times, 1 - share * np.array([number + 1, number]), method="lower")
    cut = cut if cut < stop else times[times < stop].max(initial=-np.inf)
    held, most = (times > cut) & (times <= stop), REQUESTS // 2
    n_steps = STEP_REQUESTS if traits.sequential else BASKET_REQUESTS
    plain = [_by_user(log, guest, held, most, rng), _steps(log, guest, traits, held, n_steps, False, rng)]
    past, contextual = log.where(times <= cut), _steps(log, guest, traits, held, STEP_REQUESTS // 3, True, aside(rng))
    n_recent = int(past.events.size * RECENT_SHARES[number % len(RECENT_SHARES)])
    return Fold(past, plain, [contextual], n_recent, cut=cut)


def _last_steps(log: Histories, guest: int, traits: LogSummary, number: int, rng: np.random.Generator) -> Fold:
    users, filled = log.events.users, np.flatnonzero(np.diff(log.starts))
    first, last = np.zeros((2, log.n_users), np.int32)
    first[filled], last[filled] = log.steps[log.starts[filled]], log.steps[log.starts[filled + 1] - 1]
    n_held = np.clip(np.round(HELD_SHARE * (last - first)), 1, MOST_STEPS).astype(np.int32) * (last - first > number)
    order = rng.permutation(log.n_users)
    n_held[order[np.cumsum(n_held[order]) > LAST_STEP_REQUESTS]] = 0
    n_held[guest : guest + 1] = 0
    after = last[users] - log.steps  # the steps that follow each event
    gone = after < (n_held * (number + 1))[users]
    held = gone & (after >= (n_held * number)[users]) & (log.steps > first[users])
    contextual = [_steps(log, guest, traits, held, REQUESTS // 2, True, aside(rng))] if traits.contexts else []
    return Fold(
        log.where(~gone | (log.steps == first[users])),
        [_steps(log, guest, traits, held, REQUESTS, False, rng)],
        contextual,
    )


def _random_events(log: Histories, guest: int, traits: LogSummary, counted: bool, rng: np.random.Generator) -> Fold:
    events = log.events
    chances = np.repeat(
        (rng.random(log.n_users) * log.n_users < REQUESTS * 0.6) * np.float32(HELD_SHARE), np.diff(log.starts)
    )
    if counted and events.weights is not None:  # an event that happened several times is held out some of them
        times = rng.binomial(np.ceil(events.weights).astype(np.int64), chances)
        held, left = times > 0, (events.weights - times).astype(np.float32)
        past = Histories(events._replace(weights=left), log.starts).where(left > 0)
    else:
        held = chances > 0
        held[held] = rng.random(np.count_nonzero(held)) < HELD_SHARE
        past = log.where(~held)
    known = _by_user(log, guest, held, REQUESTS, rng)
    strangers = _by_user(log, guest, held, int(STRANGERS * len(known.askers)), rng)
    firsts, stops = past.starts[strangers.askers], past.starts[strangers.askers + 1]
    sizes = np.minimum(rng.geometric(0.3, len(firsts)) - 1, stops - firsts)
    starts = np.append(0, np.cumsum(sizes))
    drawn = firsts.repeat(sizes) + (rng.random(starts[-1]) * (stops - firsts).repeat(sizes)).astype(int)
    carts = Requests(np.full(len(firsts), -1, np.int32), **_given(past, drawn, starts[:-1], starts[1:]))  # type: ignore[arg-type]
    contextual = []
    if traits.contexts:
        rng = aside(rng)
        rows = _some(np.flatnonzero(held & _is_goal(events)), REQUESTS, rng)
        asked = events.take(rows)
        users = np.where((asked.users == guest) | (rng.random(len(rows)) < STRANGERS / 2), np.int32(-1), asked.users)
        contextual.append(Replay(_in_context(Requests(users), asked, rng), asked.users, np.arange(len(rows) + 1), rows))
    return Fold(past, [known, strangers._replace(requests=carts)], contextual)


def _new_items(log: Histories, guest: int, traits: LogSummary, rng: np.random.Generator) -> Fold:
    items = np.flatnonzero(np.bincount(log.events.items))
    new = np.sort(rng.permutation(items)[: int(COLD_SHARE * len(items))]).astype(np.int32)
    held = np.isin(log.events.items, new)
    return Fold(log.where(~held), [_by_user(log, guest, held, REQUESTS // 6, rng)], [], new_items=new)

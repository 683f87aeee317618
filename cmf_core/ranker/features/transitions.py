"""The covariance of the item mode at lags: what comes next, soon after, before, and in the same basket."""

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.flattenings.histories import runs
from cmf_core.flattenings.neighbours import Neighbours, top_lagged
from cmf_core.ranker.builder import LAST, LATELY, PREVIOUS, RECENT, Builder, Feature
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.shard import Shard

NEIGHBOURS = 200  # of each item; a list's time and the model's size grow with them
REACH = 32  # items, past which the slowest view weighs under a sixteenth
LAGS, DECAY = 10, 0.75  # a pair's weight falls with each step between its events; from 0.55 to 0.88 did as well
MOST_EVENTS = 200  # between the two of a pair
PSEUDO_COUNT = 0.3  # mean degrees that are added to each
VIEWS = {"last": LAST, "previous": PREVIOUS, "recent": RECENT, "lately": LATELY}
CHANNELS = "near", "closest", "forward", "backward"
READ = {"forward": VIEWS, "closest": ("last", "previous", "recent"), "backward": ("last", "recent")}


def _event_weights(shard: Shard) -> Array:
    sizes = np.diff(shard.people.step_starts)
    return np.asarray(np.minimum(shard.people.events.all_weights(), 1) / np.sqrt(sizes, dtype=np.float32).repeat(sizes))


def _degrees(shard: Shard) -> Array:
    return np.bincount(shard.people.events.items, shard.shared(_event_weights), shard.n_items)


def _top_lagged(shard: Shard, k: int, rows: slice, by_lag: Array, by_row: Array, by_column: Array) -> Neighbours:
    weights = shard.shared(_event_weights)
    return top_lagged(shard.people, weights, by_lag, MOST_EVENTS, by_row, by_column, k, shard.n_threads, rows)


def lagged(corpus: Corpus) -> Neighbours:
    """The closest events are those in the same basket if there are baskets, and otherwise the next."""
    lags, baskets = np.arange(-LAGS, LAGS + 1), corpus.traits.baskets
    near = DECAY ** np.maximum(np.abs(lags) - 1, 0)
    by_lag = np.column_stack(
        [near / (1 + (lags < 0)), lags == (0 if baskets else 1), near * (lags > 0), near * (lags < 0)]
    )
    totals = corpus.total(_degrees)[:, None]
    degrees, powers = totals + PSEUDO_COUNT * totals.mean() + 0.5, np.array([0.5, 0.5 if baskets else 1, 0.5, 0.5])
    return corpus.top_sums(_top_lagged, by_lag, degrees**-powers, degrees ** (powers - 1), k=NEIGHBOURS)


def _ends_and_events(shard: Shard) -> Array:
    """By item: its events in the last two steps of a history, and all of them."""
    log, filled = shard.people, np.flatnonzero(np.diff(shard.people.starts))
    stops = log.starts[filled + 1]
    firsts = np.maximum(log.step_starts[np.maximum(log.steps[stops - 1] - 1, 0)], log.starts[filled])
    last = log.events.items[runs(firsts, stops)[1]]
    return np.array([np.bincount(items, minlength=shard.n_items) for items in (last, log.events.items)])


def fit(corpus: Corpus, add: Builder) -> None:
    if not corpus.traits.ordered:
        return
    source = add.neighbours(corpus.shared(lagged), {view: float(view != PREVIOUS) for view in VIEWS.values()}, REACH)
    for channel, views in READ.items():
        for view in views:
            feature = Feature(source, 4 * list(VIEWS).index(view) + CHANNELS.index(channel))
            add.input(f"{channel}, {view}", feature, prior=0.2 * (view == "recent"))
            if view in ("last", "recent") and channel != "backward":
                add.input(f"relative {channel}, {view}", feature, per=add.of_source(source, feature.place), knee=2)

    # An item that mostly ends histories has had few chances to be followed, or is new.
    ends, events = corpus.total(_ends_and_events)
    add.input("ends", add.value((ends + 0.3) / (events + 1)), knee=1)

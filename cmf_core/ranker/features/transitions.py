"""The covariance of the item mode at lags: what comes next, soon after, before, and in the same basket."""

import numpy as np

from cmf_core.flattenings.neighbours import Neighbours, top_lagged
from cmf_core.ranker.builder import LAST, LATELY, PREVIOUS, RECENT, Builder, Feature
from cmf_core.ranker.corpus import Corpus

NEIGHBOURS = 200
REACH = 32  # items, past which the slowest view weighs under a sixteenth
LAGS, DECAY = 10, 0.75  # a pair's weight falls with each step between its events; from 0.55 to 0.88 did as well
MOST_EVENTS = 200  # between the two of a pair
PSEUDO_COUNT = 0.3  # mean degrees that are added to each
VIEWS = {"last": LAST, "previous": PREVIOUS, "recent": RECENT, "lately": LATELY}
CHANNELS = "near", "closest", "forward", "backward"
READ = {"forward": VIEWS, "closest": ("last", "previous", "recent"), "backward": ("last", "recent")}


def lagged(corpus: Corpus) -> Neighbours:
    """The closest events are those in the same basket if there are baskets, and otherwise the next."""
    log, lags, baskets = corpus.people, np.arange(-LAGS, LAGS + 1), corpus.traits.baskets
    near = DECAY ** np.maximum(np.abs(lags) - 1, 0)
    by_lag = np.column_stack(
        [near / (1 + (lags < 0)), lags == (0 if baskets else 1), near * (lags > 0), near * (lags < 0)]
    )
    sizes = np.diff(log.step_starts)
    weights = np.minimum(log.events.all_weights(), 1) / np.sqrt(sizes, dtype=np.float32).repeat(sizes)
    totals = np.bincount(log.events.items, weights, corpus.n_items)[:, None]
    degrees, powers = totals + PSEUDO_COUNT * totals.mean() + 0.5, np.array([0.5, 0.5 if baskets else 1, 0.5, 0.5])
    scales = degrees**-powers, degrees ** (powers - 1)
    return top_lagged(log, weights, by_lag, MOST_EVENTS, *scales, NEIGHBOURS, corpus.n_threads)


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

    log = corpus.people
    users, items = log.events.users, log.events.items
    # An item that mostly ends histories has had few chances to be followed, or is new.
    ends = log.steps.take(log.starts[1:] - 1, mode="clip")[users] - log.steps < 2 if len(items) else items
    shares = (np.bincount(items, ends, corpus.n_items) + 0.3) / (np.bincount(items, minlength=corpus.n_items) + 1)
    add.input("ends", add.value(shares), knee=1)

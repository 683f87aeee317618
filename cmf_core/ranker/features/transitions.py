"""The covariance of the item mode at lags: what comes next, soon after, before, and in the same basket."""

import numpy as np

from cmf_core.flattenings.neighbours import Neighbours, top_lagged
from cmf_core.ranker.builder import LAST, LATELY, PREVIOUS, RECENT, Builder, Feature
from cmf_core.ranker.corpus import Corpus

NEIGHBOURS = 200
REACH = 32
LAGS = 10
DECAY = 0.75  # of a pair's weight with each step between its events
MOST_EVENTS = 200
VIEWS = {"last": LAST, "previous": PREVIOUS, "recent": RECENT, "lately": LATELY}
CHANNELS = ("near", "closest", "forward", "backward")


def lagged(corpus: Corpus) -> Neighbours:
    """The closest events are those in the same basket if the log has baskets, and otherwise the next."""
    log, lags = corpus.people, np.arange(-LAGS, LAGS + 1)
    near = DECAY ** np.maximum(np.abs(lags) - 1, 0)
    closest = lags == (0 if corpus.traits.baskets else 1)
    by_lag = np.column_stack([near * np.where(lags < 0, 0.5, 1), closest, near * (lags > 0), near * (lags < 0)])
    sizes = np.diff(log.step_starts)
    weights = np.minimum(log.events.all_weights(), 1) / np.sqrt(sizes, dtype=np.float32).repeat(sizes)
    totals = np.bincount(log.events.items, weights, corpus.n_items)[:, None] + 0.5
    row_powers, column_powers = (
        ([0.5, 0.5, 0.5, 0.5],) * 2 if corpus.traits.baskets else ([0.5, 1, 0.5, 0.5], [0.5, 0, 0.5, 0.5])
    )
    scales = totals ** -np.array(row_powers), totals ** -np.array(column_powers)
    return top_lagged(log, weights, by_lag, MOST_EVENTS, *scales, NEIGHBOURS, corpus.n_threads)


def fit(corpus: Corpus, add: Builder) -> None:
    if not corpus.traits.ordered:
        return
    source = add.neighbours(corpus.shared(lagged), {LAST: 1, PREVIOUS: 0, RECENT: 1, LATELY: 1}, REACH)
    for view, channel in [
        *((view, "forward") for view in VIEWS),
        *(
            ("last", "closest"),
            ("previous", "closest"),
            ("recent", "closest"),
            ("last", "backward"),
            ("recent", "backward"),
        ),
    ]:
        feature = Feature(source, 4 * list(VIEWS).index(view) + CHANNELS.index(channel))
        add.input(f"{channel}, {view}", feature, prior=0.2 * (view == "recent"))
        if view in ("last", "recent") and channel != "backward":
            add.input(f"relative {channel}, {view}", feature, per=add.of_source(source, feature.index), knee=2)
    ends = np.zeros(corpus.people.events.size + 1, bool)
    log = corpus.people
    late = (
        log.steps[np.maximum(log.starts[1:] - 1, 0)][log.events.users] - log.steps < 2 if log.events.size else ends[:0]
    )
    add.input("ends", add.value((np.bincount(log.events.items, late, corpus.n_items) + 0.5) / (corpus.audiences + 1)))

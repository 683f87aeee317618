"""How often all users have had the candidate: ever, and of late."""

import numpy as np

from cmf_core.flattenings.recent import FIRST_SEEN, LAST_SEEN
from cmf_core.ranker.builder import Builder, Feature, View
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.tables import TOTAL_COUNTS

# Half-lives as shares of the log's span, each a sixth of the one before: for a year, from four months to half a day.
HALF_LIVES = (1 / 3, 1 / 18, 1 / 108, 1 / 648)


def fit(corpus: Corpus, add: Builder) -> None:
    span = corpus.traits.span
    add.input("count", add.counter(View()), knee=-0.5, prior=0.2)
    add.input("audience", Feature("values"), knee=30)
    add.popular_share = float(np.clip(2 * np.sort(corpus.audiences)[-32:].sum() / corpus.audiences.sum(), 0.04, 0.4))
    if corpus.traits.n_kinds > 1:
        add.input("goal count", add.counter(View(kind=0)), knee=-0.3, prior=0.1)
    if not span:
        return
    for number, share in enumerate(HALF_LIVES):
        counter = add.counter(View(seconds=share * span))
        add.input(f"trend {number}", counter, per=TOTAL_COUNTS + counter.place, knee=0.1, prior=0.1)
    if corpus.traits.n_kinds > 1:
        counter = add.counter(View(seconds=HALF_LIVES[1] * span, kind=0))
        add.input("goal trend", counter, per=TOTAL_COUNTS + counter.place)
    add.input("age", Feature("counts", FIRST_SEEN), knee=-span * HALF_LIVES[-1])
    add.input("silence", Feature("counts", LAST_SEEN), knee=-span * HALF_LIVES[-1] / 6)
    add.trend, add.boost, add.popular_share = (
        View(seconds=HALF_LIVES[2] * span),
        (View(seconds=HALF_LIVES[1] * span), 0.7),
        max(add.popular_share, 0.25),
    )

"""The user's own events of the candidate: how many, how recent, of what kind, and whether it is due again."""

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.ranker import tables
from cmf_core.ranker.builder import LAST, LATELY, RECENT, Builder, Feature, View
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.features.popularity import HALF_LIVES
from cmf_core.ranker.shard import Shard

MOST_SHARE = 0.5  # of a shortlist that the user's own items may take


def fit(corpus: Corpus, add: Builder) -> None:
    traits = corpus.traits
    # Before any learning, an item's odds of coming again follow the log's share of repeats, with no threshold.
    if traits.may_repeat and not traits.repeats:  # the log shows none, so own items stand on their other merits
        add.own_share = 0.25
        return
    add.input("own", Feature("own", tables.IS_OWN), knee=-1, prior=min(1.5 * np.log(10 * traits.repeat_share), 0))
    if not traits.repeats:
        return
    add.own_share = min(0.1 + traits.repeat_share, MOST_SHARE)
    views = {"count": View()}
    if traits.ordered:
        views |= {"last": LAST, "recent": RECENT, "lately": LATELY}
        add.input("steps ago", Feature("own", tables.STEPS_AGO), knee=-1)
        add.input("steps", Feature("own", tables.N_STEPS), knee=-1)
        add.input("share of steps", Feature("own", tables.N_STEPS), per=tables.HISTORY_STEPS, knee=-0.1)
    if traits.span:
        views |= {f"decayed {number}": View(seconds=share * traits.span) for number, share in enumerate(HALF_LIVES)}
        add.input("since last", Feature("own", tables.SINCE_LAST), knee=-traits.span / 300)
        add.input("since first", Feature("own", tables.SINCE_FIRST), knee=-traits.span / 300)
        add.input("overdue", Feature("own", tables.OVERDUE), knee=-0.5)
    if traits.n_kinds > 1:
        views |= {f"kind {kind}": View(kind=kind) for kind in range(traits.n_kinds)}
        views |= {"goal lately": View(seconds=HALF_LIVES[1] * traits.span, kind=0)} if traits.span else {}
    for name, view in views.items():
        add.own_retrieval[add.view(view)] = 1
        add.input(name, Feature("own", add.view(view)), knee=-0.1, prior=0.3 * (name == "count"))
    add.input("share", Feature("own", add.view(View())), per=add.view(View()), knee=-0.02)
    add.input("user's rate", times=add.view(View()), per=tables.N_ITEMS, knee=-0.5)
    again, audiences = corpus.total(_returning), corpus.audiences
    add.input("item's rate", add.value((again + 3 * again.sum() / audiences.sum()) / (audiences + 3)), knee=1)


def _returning(shard: Shard) -> Array:
    """By item: the users who had it more than once."""
    return np.bincount(shard.counts.indices, shard.counts.data > 1, shard.n_items)

"""What the user is like, whatever the candidate. These inputs only change how the others are weighed."""

from cmf_core.ranker import tables
from cmf_core.ranker.builder import LAST, Builder
from cmf_core.ranker.corpus import Corpus


def fit(corpus: Corpus, add: Builder) -> None:
    traits = corpus.traits
    add.input("items", times=tables.N_ITEMS, knee=-1)
    add.input("mainstream", times=tables.MEAN_VALUE, knee=30)
    if traits.ordered:
        add.input("steps", times=tables.HISTORY_STEPS, knee=-1)
    if traits.baskets:
        add.input("basket", times=add.view(LAST), knee=-1)
    if traits.span:
        add.input("idle", times=tables.IDLE, knee=-traits.pause / 10)
        add.input("long idle", times=tables.IDLE, knee=-traits.span / 50)
        add.input("last pause", times=tables.LAST_GAP, knee=-traits.pause)
        add.input("timed", times=tables.HAS_TIME, knee=-1, contextual=True)

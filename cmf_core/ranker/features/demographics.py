"""How often the candidate comes up among users with the same attributes. It is all that serves a new user."""

import scipy.sparse as sp

from cmf_core.ranker.builder import Builder, Feature
from cmf_core.ranker.corpus import Corpus, user_traits
from cmf_core.ranker.features.contexts import cues


def fit(corpus: Corpus, add: Builder) -> None:
    if not corpus.user_descriptions:
        return
    traits = user_traits({name: own.terms for name, own in corpus.users.items()}, corpus.user_descriptions)
    source = add.source(cues(sp.csr_array(traits.sign().T @ corpus.had), -1, 0.5, corpus.n_threads))
    add.input("count", Feature(source, 0), knee=-1)
    add.input("lift", Feature(source, 1), knee=-1, prior=1)

"""The feature blocks. Each module here is one: its `fit(corpus, add)` declares tables and inputs on a `Builder`."""

import pkgutil
from importlib import import_module

from cmf_core.ranker.builder import Builder
from cmf_core.ranker.corpus import Corpus


def find_blocks() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


BLOCKS = find_blocks()


def fit_blocks(corpus: Corpus) -> Builder:
    builder = Builder(corpus)
    for name in BLOCKS:
        builder.block = name
        import_module(f"{__name__}.{name}").fit(corpus, builder)
    return builder

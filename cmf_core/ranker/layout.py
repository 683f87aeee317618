"""What each mode is to the ranker."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cmf_core._types import Array
from cmf_core.base.attributes import find_attributes, named_attributes
from cmf_core.tables.encoder import Encoder
from cmf_core.tensor._events import count_codes

MOST_MODES = 64
LEAST_TELLING, SHORT_LOG = 30, 1000


class Layout(NamedTuple):
    item: int  # the ranked mode
    user: int  # whose history the covariance filter reads
    attributes: list[int]  # of the item
    contexts: list[int]

    @property
    def flattenings(self) -> list[tuple[int, ...]]:
        pairs = [(mode, self.item) for mode in (self.user, *self.contexts, *self.attributes)]
        return [*pairs, *((self.user, mode, self.item) for mode in self.contexts)]


def information(counts: Array, n_events: int) -> float:
    """How much a mode's labels say about an event, from the counts of all of them or of a sample.

    A label says nothing at its first event, except in a log too short for labels to have come again. A mode in which
    none comes again, though it has had time to, is a row number.
    """
    credit = 0 if counts.max() == 1 and n_events > LEAST_TELLING else 1 / (1 + n_events / SHORT_LOG)
    return float((counts - 1 + credit) @ np.log(n_events / counts) / counts.sum())


def plan_layout(encoder: Encoder, item: int, user: Any, attributes: Any, codes: Array, sizes: Sequence[int]) -> Layout:
    counts = [count_codes(column, size) for column, size in zip(codes, sizes, strict=True)]
    pairs = named_attributes(encoder, attributes)
    described = {
        other for mode, other in (find_attributes(codes, counts, [item]) if pairs is None else pairs) if mode == item
    }
    others = [mode for mode in range(len(codes)) if mode != item]
    if user is None:
        chosen = max(
            others,
            key=lambda i: (i not in described, encoder.modes[i].part == "label", information(counts[i], len(codes[i]))),
        )
    elif (chosen := encoder.position(user, "user")) == item:
        raise ValueError(f"user and mode both name {user!r}")
    others.remove(chosen)
    return Layout(item, chosen, [i for i in others if i in described], [i for i in others if i not in described])

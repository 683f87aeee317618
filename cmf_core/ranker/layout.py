"""What each mode is to the ranker."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cmf_core._types import Array
from cmf_core.base.attributes import find_attributes, named_attributes
from cmf_core.tables.encoder import Encoder
from cmf_core.tensor._events import count_codes

MOST_MODES = 64
SHORT_LOG = 1000


class Layout(NamedTuple):
    item: int  # the ranked mode
    user: int  # whose history the covariance filter reads
    attributes: list[int]  # of the item
    contexts: list[int]

    @property
    def flattenings(self) -> list[tuple[int, ...]]:
        pairs = [(mode, self.item) for mode in (self.user, *self.contexts, *self.attributes)]
        return [*pairs, *((self.user, mode, self.item) for mode in self.contexts)]


def plan_layout(encoder: Encoder, item: int, user: Any, attributes: Any, codes: Array, sizes: Sequence[int]) -> Layout:
    counts = [count_codes(column, size) for column, size in zip(codes, sizes, strict=True)]
    pairs = named_attributes(encoder, attributes)
    described = {
        other for mode, other in (find_attributes(codes, counts, [item]) if pairs is None else pairs) if mode == item
    }
    others = [mode for mode in range(len(codes)) if mode != item]
    if user is None:
        chosen = max(others, key=lambda i: (i not in described, sizes[i]))
    elif (chosen := encoder.position(user, "user")) == item:
        raise ValueError(f"user and mode both name {user!r}")
    others.remove(chosen)
    return Layout(item, chosen, [i for i in others if i in described], [i for i in others if i not in described])

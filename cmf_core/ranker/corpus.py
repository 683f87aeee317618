"""A log as the feature blocks see it."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cmf_core.arrays.types import Array, SparseArray
from cmf_core.flattenings.neighbours import Neighbours, top_sum
from cmf_core.flattenings.sparse import Sparse, by_entry, with_values
from cmf_core.learning.embedding import subspace_iteration
from cmf_core.learning.term_weights import TermWeights, draw_anchors, nearest_anchors
from cmf_core.ranker.shard import RemoteShards, Shard
from cmf_core.ranker.tables import Description
from cmf_core.runtime.memory import empty_aligned

COLD_STEPS, WARM_STEPS = 3, 1  # of subspace iteration, from noise and from an earlier fit
# A shard keeps this many times the neighbours that are wanted, since one that it lacks is undercounted in the sum.
SHARD_SLACK = 3
BLOCK_ENTRIES = 6_000_000  # of a shard's neighbours that travel at a time, at 12 bytes each


class LogSummary(NamedTuple):
    """What a log is like. They settle the features, so the hold-outs and the final fit share them."""

    ordered: bool  # users have more than one step
    baskets: bool  # most events share their step
    span: float  # of the clock in seconds, or zero
    pause: float  # the usual time between a user's steps
    repeat_share: float  # of events whose user had the item before
    n_pairs: int  # distinct, of user and item
    n_kinds: int
    contexts: list[int]  # those that say something of the item
    item_attributes: list[str]
    user_attributes: list[str]
    may_repeat: bool | None = None  # as the user has said

    @property
    def sequential(self) -> bool:
        """Whether a history's latest few items say most, as they do not among a shop's large baskets."""
        return self.ordered and not self.baskets

    @property
    def repeats(self) -> bool:
        """Whether there are enough to learn their rhythm from."""
        return self.repeat_share > 0.002


UNMEASURED = LogSummary(False, False, 0.0, 0.0, 0.0, 0, 1, [], [], [])


class Described(NamedTuple):
    """Raw rows of terms, by label."""

    terms: SparseArray
    is_embedding: bool


@dataclass
class Corpus(Shard):
    """The histories in this process. If there are `remote` ones too, these are of a random sample of the users."""

    context_sizes: list[int]
    items: dict[str, Described]
    users: dict[str, Described]
    traits: LogSummary
    remote: RemoteShards | None = None
    bases: dict[str, Array] = field(default_factory=dict)  # of the last embeddings, to start the next from

    def total[T](self, of_shard: Callable[..., T], *arguments: Any, join: Callable[[T, T], T] = operator.add) -> T:
        """A sum over all users, from `of_shard(shard, *arguments)`, which may run in another process."""
        others = None if self.remote is None else self.remote.total(of_shard, arguments, join)
        own = of_shard(self, *arguments)
        return own if others is None else join(own, others)

    def top_sums(self, of_shard: Callable[..., Neighbours], *arguments: Any, k: int) -> Neighbours:
        """Each item's k largest sums over all users, from `of_shard(shard, k, rows, *arguments)`."""
        if self.remote is None:
            return of_shard(self, k, slice(None), *arguments)
        n_kept, blocks = SHARD_SLACK * k, []
        for first in range(0, self.n_items, step := BLOCK_ENTRIES // n_kept):
            found = self.total(
                of_shard, n_kept, slice(first, first + step), *arguments, join=partial(top_sum, k=n_kept)
            )
            blocks.append(top_sum(found, k=k))
        return top_sum(*blocks, k=k)

    @cached_property
    def audiences(self) -> Array:
        """How many users had each item, and at least one."""
        return np.maximum(self.total(_audiences), 1).astype(np.float32)

    @cached_property
    def item_descriptions(self) -> dict[str, Description]:
        return {name: self._describe(self.items[name]) for name in self.traits.item_attributes}

    @cached_property
    def user_descriptions(self) -> dict[str, Description]:
        return {name: self._describe(self.users[name]) for name in self.traits.user_attributes}

    @cached_property
    def item_terms(self) -> dict[str, SparseArray]:
        return {name: own.weights.apply(self.items[name].terms) for name, own in self.item_descriptions.items()}

    def traits_of(self, users: Array) -> Sparse | None:
        """Some users' attributes, as a request gives them."""
        terms = {name: self.users[name].terms[users] for name in self.user_descriptions}
        return Sparse.of(user_traits(terms, self.user_descriptions)) if terms else None

    def _describe(self, described: Described) -> Description:
        if not described.is_embedding:
            return Description(TermWeights.of_terms(described.terms))
        weights = TermWeights.of_vectors(described.terms)
        return Description(weights, draw_anchors(weights.apply(described.terms), np.random.default_rng(self.seed)))

    def embed(self, name: str, product: Callable[[Array], Array], rank: int) -> tuple[Array, Array]:
        """A matrix's leading right singular vectors, a row for each item, and its values, from its `gram_times`."""
        rank = min(rank, -(-self.n_items // 32) * 32)
        if (start := self.bases.get(name)) is None or start.shape != (self.n_items, rank):
            start, n_steps = empty_aligned((self.n_items, rank), np.float32), COLD_STEPS
            np.random.default_rng(self.seed).random(dtype=np.float32, out=start)
            start -= 0.5
        else:
            n_steps = WARM_STEPS
        self.bases[name], values = subspace_iteration(product, start, n_steps, self.n_threads)
        return self.bases[name], values


def _audiences(shard: Shard) -> Array:
    return np.asarray(shard.had_by_item.sum(axis=1, dtype=float))


def sparse_terms(terms: SparseArray, description: Description) -> SparseArray:
    """Weighed terms that an inverted index can hold."""
    return terms if description.anchors is None else nearest_anchors(terms, description.anchors)


def user_traits(terms: dict[str, SparseArray], descriptions: dict[str, Description]) -> SparseArray:
    """Some users' attributes side by side, in rows that sum to one or are empty."""
    traits = sp.hstack([sparse_terms(own.weights.apply(terms[name]), own) for name, own in descriptions.items()], "csr")
    return with_values(traits, traits.data / by_entry(traits, traits.sum(axis=1)))

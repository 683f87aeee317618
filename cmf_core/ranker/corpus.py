"""A log as the feature blocks see it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from cmf_core._types import Array, SparseArray
from cmf_core.base.sparse import Sparse, by_entry, with_values
from cmf_core.flattenings.histories import Histories
from cmf_core.learning.embedding import singular_vectors
from cmf_core.learning.term_weights import TermWeights, draw_anchors, nearest_anchors
from cmf_core.ranker.tables import Description

T = TypeVar("T")

COLD_STEPS, WARM_STEPS = 3, 1  # of subspace iteration, from noise and from an earlier fit


class Traits(NamedTuple):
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


UNMEASURED = Traits(False, False, 0.0, 0.0, 0.0, 0, 1, [], [], [])


class Described(NamedTuple):
    """Raw rows of terms, by label."""

    terms: SparseArray
    is_embedding: bool


@dataclass
class Corpus:
    log: Histories
    n_items: int
    guest: int  # the code of the missing user, or -1
    context_sizes: list[int]
    items: dict[str, Described]
    users: dict[str, Described]
    seed: int
    n_threads: int | None
    traits: Traits
    bases: dict[str, Array] = field(default_factory=dict)  # of the last embeddings, to start the next from
    _shared: dict[Any, Any] = field(default_factory=dict, init=False)

    def shared(self, compute: Callable[["Corpus"], T]) -> T:
        """A result that several blocks need, computed once."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        result: T = self._shared[compute]
        return result

    @cached_property
    def people(self) -> Histories:
        """Without the guests, whose events are not one person's."""
        return self.log if self.guest < 0 else self.log.where(self.log.events.users != self.guest)

    @cached_property
    def _counts_by_item(self) -> SparseArray:
        events = self.people.events
        layout = events.all_weights(), events.items, self.people.starts.astype(np.int32)
        counts = sp.csr_array(layout, (self.people.n_users, self.n_items)).T.tocsr()  # which sorts in linear time
        counts.sum_duplicates()
        return counts

    @cached_property
    def counts(self) -> SparseArray:
        """(users, items) total weights."""
        return self._counts_by_item.T.tocsr()

    @cached_property
    def had(self) -> SparseArray:
        """(users, items): one for an item that the user had, or less if the weight was small."""
        return with_values(self.counts, np.minimum(self.counts.data, 1))

    @cached_property
    def had_by_item(self) -> SparseArray:
        return with_values(self._counts_by_item, np.minimum(self._counts_by_item.data, 1))

    @cached_property
    def audiences(self) -> Array:
        """How many users had each item, and at least one."""
        return np.maximum(np.bincount(self.had.indices, self.had.data, self.n_items), 1).astype(np.float32)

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

    def embed(self, name: str, matrix: SparseArray, transposed: SparseArray, rank: int) -> tuple[Array, Array]:
        """A matrix's leading right singular vectors, a row for each item, and its singular values."""
        rank = min(rank, -(-self.n_items // 32) * 32)
        if (start := self.bases.get(name)) is None or start.shape != (self.n_items, rank):
            start, n_steps = np.random.default_rng(self.seed).random((self.n_items, rank), np.float32) - 0.5, COLD_STEPS
        else:
            n_steps = WARM_STEPS
        self.bases[name], values = singular_vectors(matrix, transposed, start, n_steps, self.n_threads)
        return self.bases[name], values


def sparse_terms(terms: SparseArray, description: Description) -> SparseArray:
    """Weighed terms that an inverted index can hold."""
    return terms if description.anchors is None else nearest_anchors(terms, description.anchors)


def user_traits(terms: dict[str, SparseArray], descriptions: dict[str, Description]) -> SparseArray:
    """Some users' attributes side by side, in rows that sum to one or are empty."""
    traits = sp.hstack([sparse_terms(own.weights.apply(terms[name]), own) for name, own in descriptions.items()], "csr")
    return with_values(traits, traits.data / by_entry(traits, traits.sum(axis=1)))

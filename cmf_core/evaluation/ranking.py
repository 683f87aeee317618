"""Judging top-k lists of one column.

There is a list for each distinct context of the test events. Where users hardly ever repeat an item, their training
items are left out of their lists.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from cmf_core._types import Array, Name, SparseArray
from cmf_core.base.additions import Addition
from cmf_core.base.exclusions import single_labels
from cmf_core.base.pairs import distinct_rows
from cmf_core.base.sparse import Sparse, with_values
from cmf_core.base.top_k import Block, Candidates, top_k
from cmf_core.evaluation import metrics
from cmf_core.evaluation.trial import Contest, Trial
from cmf_core.ranker.model import CMFRanker
from cmf_core.tables.arrays import combined, to_numpy
from cmf_core.tables.numbering import numbering_of
from cmf_core.tables.text import canonical_texts, missing_at

REPEATING = 0.02  # the share of training events that must repeat a user's item for such items to stay in lists


class _Lists:
    """What the test events ask for, with the roles that a ranker finds in the training events."""

    def __init__(self, trial: Trial, mode: Name, new_items: bool) -> None:
        reader = CMFRanker(mode, **trial.options).fit(trial.train, sample_weight=trial.train_weights)._fitted.reader
        encoder, layout, training = reader.encoder, reader.schema, trial.training
        cells = encoder.read(trial.whole, trial.options["n_threads"])
        self.labels, users = single_labels(trial.whole, mode), cells[layout.user]
        items, n_items = self.labels.codes, len(self.labels.texts)
        weights = np.ones(training.sum()) if trial.train_weights is None else trial.train_weights
        self.own = sp.csr_array((weights, (users.codes[training], items[training])), (users.n_cells, n_items))
        self.repeats = self.own.nnz < (1 - REPEATING) * training.sum()

        # The candidates: the items seen in training, or when items are what was held out, those.
        self.offered = np.bincount(items[~training if new_items else training], minlength=n_items) > 0
        if (missing := missing_at(self.labels.texts)) is not None:
            self.offered[missing] = False
        last_rows = np.empty(n_items, np.intp)
        last_rows[items] = np.arange(len(items))
        described = layout.attributes
        self.candidates = trial.whole.select([mode, *described]).take(last_rows[self.offered]) if new_items else None

        tested = np.flatnonzero(~training)
        if not self.repeats:
            tested = tested[self.own[users.codes[tested], items[tested]] == 0]
        if len(tested) == 0:
            raise ValueError("every test event repeats a training event, so there is nothing to rank")
        context = layout.user, *layout.contexts
        rows, last = distinct_rows(cells[i].codes[tested] for i in context)
        representatives, names = tested[last], list(dict.fromkeys(encoder.modes[i].column for i in context))
        self.contexts = trial.whole.select(names).take(representatives)
        self.users = Sparse.picking(users.codes[representatives])
        self.relevant = sp.csr_array((np.ones(len(rows), bool), (rows, items[tested])), (len(last), n_items))
        # Where the user is no plain column of labels, the ranker still puts the items that never repeat last.
        user = encoder.modes[layout.user]
        plain = user.part == "label" and users.members is None
        self.exclude = trial.train.select([user.column, mode]) if plain and not self.repeats else None


def ranking_contest(trial: Trial, mode: Name, k: int, new_items: bool) -> Contest:
    """Every entrant's prediction is the row, the item's number and the rank of each place in its lists."""
    lists, n_threads = _Lists(trial, mode, new_items), trial.options["n_threads"]
    n_lists, offered = lists.contexts.n_rows, np.flatnonzero(lists.offered)

    def ours() -> Callable[[], Any]:
        ranker = CMFRanker(mode, **trial.options).fit(trial.train, sample_weight=trial.train_weights)

        def predict() -> tuple[Array, Array, Array]:
            top = ranker.recommend(lists.contexts, k=k, candidates=lists.candidates, exclude=lists.exclude)
            numbering = numbering_of(lists.labels.texts)
            rows, ranks = (to_numpy(combined(top[name]), np.int64) for name in ("row", "rank"))
            return rows, numbering.number([canonical_texts(combined(top[str(mode)]))], adding=False), ranks

        return predict

    def by_counts(personal: bool) -> Callable[[], Any]:
        own: SparseArray = lists.own[:, offered]
        popularity = own.sum(axis=0)[:, None] / (own.sum() + 1e-300)
        # A user's own counts come first, and popularity orders the rest.
        tables = [with_values(own, 1 + own.data / own.data.mean())] if personal and own.nnz else []
        additions = [Addition(Sparse.of(table.sorted_indices(), float)) for table in tables]
        candidates = Candidates(len(offered), float, popularity, additions=additions)

        def predict() -> tuple[Array, Array, Array]:
            def block(start: int, stop: int) -> Block:
                return Block(
                    np.ones((stop - start, 1)), selectors=[lists.users.run(slice(start, stop))] * len(additions)
                )

            _, best = top_k(candidates, block, n_lists, k, None if lists.repeats else (lists.users, own), n_threads)
            rows, places = np.nonzero(best >= 0)
            return rows, offered[best[rows, places]], places + 1

        return predict

    def measure(top: tuple[Array, Array, Array]) -> dict[str, float]:
        rows, items, ranks = top
        hits = lists.relevant[rows, items] if len(rows) else np.zeros(0, bool)
        n_relevant = np.diff(lists.relevant.indptr)
        return {
            "ndcg": metrics.ndcg(rows[hits], ranks[hits], n_relevant, k),
            "recall": metrics.recall(rows[hits], n_relevant),
            "coverage": len(np.unique(items)) / max(len(offered), 1),
        }

    entrants = {"CMFRanker": ours, "popularity": lambda: by_counts(False)}
    return Contest(entrants | ({"own history": lambda: by_counts(True)} if lists.repeats else {}), measure)

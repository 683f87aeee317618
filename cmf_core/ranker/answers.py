"""The reader's side of a ranker: each call takes the current version, and answers from that alone."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from cmf_core.arrays.checks import check_integer
from cmf_core.arrays.types import Array, Name, TableLike
from cmf_core.flattenings.pairs import distinct_rows
from cmf_core.flattenings.sparse import Sparse, starts_of
from cmf_core.ranker import explaining, vectors
from cmf_core.ranker.asking import ItemLabels, Items, match_items, read_items, read_requests
from cmf_core.ranker.audience import best_users
from cmf_core.ranker.fitted import FittedRanker
from cmf_core.ranker.lists import Lister, best_items, read_pool, with_attributes_first, with_caps
from cmf_core.ranker.requests import Exclusions, Requests
from cmf_core.reporting.progress import progress_bar
from cmf_core.serving.exclusions import exclusions
from cmf_core.serving.ndcg import ndcg_by_list
from cmf_core.serving.recommend import RESULT_COLUMNS, lists_as_frame, match_contexts
from cmf_core.tables.arrays import to_arrow, to_objects_or_numbers
from cmf_core.tables.results import Labels, column_for, make_frame
from cmf_core.tables.table import Table, list_names


class Answers:
    def __init__(self, fitted: FittedRanker, n_threads: int | None, progress: bool | None) -> None:
        self._reader, self._snapshot, self._traits = fitted.reader, fitted.current, fitted.traits
        self._n_threads, self._progress, self._require_histories = n_threads, progress, fitted.require_histories
        self._name = fitted.reader.name(fitted.reader.schema.item)

    def _labels(self, items: Items) -> ItemLabels:
        return ItemLabels(self._reader.encoder.vocabularies[self._reader.schema.item], items)

    def _requests(self, table: Table, history: TableLike | None) -> Requests:
        reader, user = self._reader, self._reader.schema.user
        if history is None and user is not None and reader.name(user) in table.columns:
            self._require_histories("an answer for a user", "pass theirs as history")
        return read_requests(reader, self._snapshot, table, history)

    def recommend(
        self,
        contexts: TableLike,
        k: int,
        candidates: TableLike | None,
        exclude: TableLike | None,
        exclude_on: Name | Sequence[Name] | None,
        history: TableLike | None,
        max_per: Any,
    ) -> TableLike:
        reader, schema, k = self._reader, self._reader.schema, check_integer(k, "k", least=1)
        if self._name in RESULT_COLUMNS:
            raise ValueError(f"the result has a column {self._name!r} of its own; fit with another name for that mode")
        if exclude is None and exclude_on is not None:
            raise ValueError("exclude_on was given without exclude")
        user = None if schema.user is None else reader.name(schema.user)
        sides = self._snapshot.items, self._snapshot.users
        table = match_contexts(reader.encoder, contexts, schema.item, user, self._snapshot.side_columns)
        pool = read_pool(reader, self._snapshot, candidates)
        snapshot, labels = pool.items.snapshot, self._labels(pool.items)
        requests, bans = (
            self._requests(table, history),
            Exclusions(own=self._traits.may_repeat is False),
        )
        if exclude is not None and (
            found := exclusions(
                reader.encoder, exclude, exclude_on, table, self._name, labels.find, snapshot.n_items, self._n_threads
            )
        ):
            bans = bans._replace(groups=found[0].columns, items=Sparse.of(found[1]))
        with progress_bar(
            self._progress if table.n_rows > 1 else False, table.n_rows, "recommending", "rows"
        ) as advance:
            lister: Lister = partial(best_items, n_threads=self._n_threads, advance=advance)
            if max_per is not None:
                lister = with_caps(lister, snapshot, max_per)
            # Contexts that are whole events describe their own item, and not the candidates.
            if self._name not in table.columns and (
                wanted := [name for name in sides[0].columns if name in table.columns and name not in sides[1].columns]
            ):
                lister = with_attributes_first(lister, snapshot, table, wanted)
            scores, best = lister(pool, requests, bans, k)
        return lists_as_frame(scores, best, self._name, labels, table.library)

    def _events(self, events: TableLike, history: TableLike | None) -> tuple[Table, Requests, Items]:
        reader = self._reader
        table = reader.encoder.match(events, whole=False)
        known = {*reader.encoder.roles, *self._snapshot.side_columns}
        # A column that is left out is unknown, but beside a strange one it is more likely misspelt.
        strange = any(name not in known for name in table.names)
        reader.require(
            table, [reader.schema.user, reader.schema.item, *(reader.schema.contexts if strange else ())], "events"
        )
        return table, self._requests(table, history), read_items(reader, self._snapshot, table)

    def query(self, events: TableLike, history: TableLike | None) -> Array:
        table, requests, items = self._events(events, history)
        engine = items.snapshot.engine
        if table.n_rows <= 1 or any(name in table.columns for name in self._snapshot.users.columns):
            return engine.scores(requests, np.arange(table.n_rows + 1), items.codes, self._n_threads)
        keys = [requests.users, *([] if requests.contexts is None else requests.contexts.T)]
        keys += [] if requests.histories is None else [requests.histories]
        keys += [] if requests.times is None else list(requests.times.view(np.int32).reshape(-1, 2).T)
        groups, examples = distinct_rows(keys)
        order, scores = np.argsort(groups, kind="stable"), np.empty(table.n_rows, np.float32)
        starts = starts_of(np.bincount(groups))
        scores[order] = engine.scores(requests.take(examples), starts, items.codes[order], self._n_threads)
        return scores

    def explain(self, events: TableLike, history: TableLike | None) -> TableLike:
        table, requests, items = self._events(events, history)
        asked = items.snapshot.engine, requests, items.codes, self._n_threads
        starts, reasons = explaining.reasons(*asked)
        labels = self._labels(items).take(reasons, "arrow")
        because = column_for(pa.LargeListArray.from_arrays(to_arrow(starts), labels), table.library)
        columns: dict[Name, Any] = dict([*explaining.shares_by_block(*asked).items(), ("because", because)])
        return make_frame(columns, table.library)

    def ndcg(self, events: TableLike, k: int) -> float:
        reader, snapshot = self._reader, self._snapshot
        self._require_histories("score")
        table = reader.encoder.match(events, whole=False)
        reader.require(table, [reader.schema.user, reader.schema.item, *reader.schema.goal], "events")
        wanted, rows, people = reader.events(table, False)
        if wanted.size and wanted.items.max() < 0:
            reader.encoder.warn_unknown(reader.schema.item)
        # Lists and items go by the table's own labels, since all that the model has not met share one code.
        askers, items = np.zeros(table.n_rows, np.int64), reader.labels(table, reader.schema.item)
        if people is not None:
            askers = np.where(people.present(), people.cells.codes, -1 - np.arange(table.n_rows))
        items.exploded()
        goals = slice(None) if wanted.kinds is None else np.flatnonzero(wanted.kinds == 0)
        wanted, labels = wanted.take(goals), items.cells.codes[items.present()][goals]
        if not wanted.size:
            raise ValueError("events holds nothing to find")
        _, firsts, lists = np.unique(askers[rows][goals], return_index=True, return_inverse=True)
        users = np.where(wanted.users == reader.guest, np.int32(-1), wanted.users)[firsts]
        requests, bans = (
            Requests(users, traits=snapshot.traits_of(users, {})),
            Exclusions(own=self._traits.may_repeat is False),
        )
        best = best_items(read_pool(reader, snapshot, None), requests, bans, k, self._n_threads, None)[1]
        pairs = lists << 32 | wanted.items.astype(np.uint32)
        n_wanted = np.bincount(np.unique(lists << 32 | labels) >> 32)
        hits = np.isin(np.arange(len(users))[:, None] << 32 | best.astype(np.uint32), pairs) & (best >= 0)
        hit_lists, places = np.nonzero(hits)
        return float(ndcg_by_list(hit_lists, places + 1, n_wanted, k).mean())

    def _items(self, labels: TableLike, argument: str) -> tuple[Items, str]:
        table = match_items(self._reader, self._snapshot.items, labels, argument)
        return read_items(self._reader, self._snapshot, table), table.library

    def similar(self, labels: TableLike, k: int) -> TableLike:
        (items, library), k = self._items(labels, "labels"), check_integer(k, "k", least=1)
        scores, best = vectors.nearest_items(items.snapshot, items.codes, self._reader.guest, k, self._n_threads)
        return lists_as_frame(scores, best, self._name, self._labels(items), library)

    def _users(self, purpose: str) -> tuple[Name, pa.Array]:
        reader = self._reader
        self._require_histories(purpose)
        if reader.schema.user is None or reader.codings[reader.schema.user].has_sets:
            raise ValueError(f"{purpose} needs a column of users, with one label in each cell")
        return reader.name(reader.schema.user), reader.encoder.vocabularies[reader.schema.user].labels()

    def audience(self, labels: TableLike, k: int) -> TableLike:
        (items, library), k = self._items(labels, "items"), check_integer(k, "k", least=1)
        name, users = self._users("audience")
        asked = items.codes, self._reader.guest, len(users), k, self._n_threads
        return lists_as_frame(*best_users(items.snapshot, self._traits, *asked), name, Labels(users), library)

    def embeddings(self, column: Name) -> tuple[Array, Array]:
        reader = self._reader
        found = vectors.item_vectors(self._snapshot, reader.guest, self._n_threads)
        labels = reader.encoder.vocabularies[reader.schema.item].labels()
        if column != self._name:
            name, labels = self._users("an embedding of anything but the ranked column")
            if column != name:
                raise ValueError(f"there are embeddings of {list_names([self._name, name])}, but not of {column!r}")
            found = vectors.user_vectors(self._snapshot, np.arange(len(labels)), found, self._n_threads)
            found[reader.guest : reader.guest + 1] = 0
        known = np.flatnonzero(found.any(axis=1))
        return to_objects_or_numbers(labels.take(to_arrow(known))), found[known]

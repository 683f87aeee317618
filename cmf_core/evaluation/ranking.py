"""Judging top-k lists of one column, asked as a service would ask for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmf_core.arrays.types import Array, ArrowArray, Name, TableLike
from cmf_core.evaluation import metrics
from cmf_core.evaluation.baselines import Counts, Settings, best_items
from cmf_core.evaluation.columns import meets_goal, moments, role_of
from cmf_core.evaluation.content import best_matches, item_terms
from cmf_core.evaluation.given import check_given
from cmf_core.evaluation.lists import Events, Lists, make_lists, wanted_rows
from cmf_core.evaluation.metrics import Figure
from cmf_core.evaluation.trial import Comparison, Entry, Trial, cells_of, joint_codes, timed
from cmf_core.evaluation.tuning import ValidationSplit, describe, suited
from cmf_core.ranker.model import REPEATING, CMFRanker
from cmf_core.reporting.warnings import warn
from cmf_core.serving.exclusions import single_labels
from cmf_core.serving.ndcg import ndcg_by_list
from cmf_core.tables.arrays import combined, is_valid, to_arrow, to_numpy
from cmf_core.tables.modes import plan_modes
from cmf_core.tables.numbering import Numbering, numbering_of
from cmf_core.tables.table import Table, as_table, list_names
from cmf_core.tables.text import TEXT, canonical_texts


class _Coded(NamedTuple):
    train: Events
    test: Events
    test_rows: Array  # of each event in its table, as a cell may hold several items
    texts: ArrowArray  # of the items; those with training events come first
    n_trained: int
    n_users: int


def compare_lists(
    trial: Trial, ranker: CMFRanker, given: Sequence[Name], items: TableLike, users: TableLike, k: int, seed: int
) -> Comparison:
    """`ranker` is fitted here, once, and then says what the columns mean."""
    mode, cold = ranker.mode, trial.by == ranker.mode
    _require(trial.test, [mode, ranker.user, *given])
    fit_seconds = timed(ranker.fit, trial.train, items, users, trial.train_weights)[1]
    _require(trial.test, [ranker.user_])
    check_given(trial, given, mode, ranker.user_, ranker.attributes_)
    coded = _code(trial, ranker, given, seed)
    train, test, n_items = coded.train, coded.test, len(coded.texts)

    new_only = _new_only(trial, ranker, coded)
    if not len(rows := wanted_rows(train, test, new_only)):
        cause = "repeats a training event" if test.counts.any() else "lacks an item or falls outside the goal"
        raise ValueError(f"every test event {cause}, so there is nothing to rank")
    split = _split_in_effect(trial, train, test)
    timed_lists = test.times is not None and (split == "last" or trial.clock in given)
    keys = [cells_of(trial.test, name).codes[coded.test_rows] for name in given]
    lists = make_lists(test, rows, keys, n_items, new_only, timed_lists)
    n_offered = n_items - coded.n_trained if cold else coded.n_trained

    def measure(best: Array) -> dict[str, Figure]:
        (hits, ranks), (listed, places) = lists.hits(best), np.nonzero(best >= 0)
        return {
            "ndcg": metrics.mean_of(ndcg_by_list(hits, ranks, lists.n_relevant, k)),
            "recall": metrics.recall(hits, lists.n_relevant),
            "coverage": metrics.coverage(listed, best[listed, places], len(best), n_offered),
        }

    best, seconds = timed(_ask, ranker, trial, coded, lists, given, k)
    entries = [Entry(ranker.kind, measure(best), fit_seconds, seconds, "as configured")]
    counts = Counts(train, coded.n_users, coded.n_trained, ranker.n_threads)
    if cold:
        best = np.tile(np.arange(coded.n_trained, n_items)[:k], (len(lists.users), 1))
        entries.append(Entry("popularity", measure(best), 0, 0, "a random order, as no candidate has events"))
        if ranker.attributes_:
            tables = [trial.train, trial.test, *([] if items is None else [as_table(items).with_index([mode])])]
            terms, reading = timed(item_terms, tables, mode, ranker.attributes_, coded.texts, ranker.roles or {})
            best, seconds = timed(best_matches, counts.histories(lists.users, Settings()), terms, k, ranker.n_threads)
            entries.append(Entry("attribute match", measure(best), reading, seconds, "TF-IDF"))
    else:
        rehearsal, start = ValidationSplit(counts, lists, split, len(test.users), k, seed), Settings()
        in_seconds = trial.clock is not None and role_of(trial.roles, trial.clock)[0] == "time"
        for name, (baseline, grid) in suited(counts, lists).items():
            settings, choosing = timed(rehearsal.choose, baseline, grid, start)
            best, seconds = timed(best_items, baseline, counts, lists, settings, k)
            entries.append(Entry(name, measure(best), choosing, seconds, describe(settings, grid, in_seconds)))
            start = settings if name in ("popularity", "trending") else start
    units = np.where(lists.users < 0, -1 - np.arange(len(lists.users)), lists.users)
    return Comparison(entries, units, f"{trial.held_out}, {_asked(lists, test, given, ranker)}")


def _require(test: Table, names: Sequence[Name | None]) -> None:
    if lacking := [name for name in names if name is not None and name not in test.columns]:
        raise ValueError(f"{test.source.option('test')} lacks the column {list_names(lacking)}")


def _code(trial: Trial, ranker: CMFRanker, given: Sequence[Name], seed: int) -> _Coded:
    tables, rng = (trial.train, trial.test), np.random.default_rng(seed)
    people, numbering, sizes, sides = Numbering(TEXT), Numbering(TEXT), [], []
    contexts = [
        joint_codes(part.read(trial.train), part.read(trial.test))
        for name in given
        for part in plan_modes(trial.train, name, *role_of(trial.roles, name))
        if name != ranker.user_ and part.part != "period"
    ]
    for side, (table, weights) in enumerate(zip(tables, (trial.train_weights, None), strict=True)):
        users = np.full(table.n_rows, -1, np.int32)
        if ranker.user_ is not None:
            cells = single_labels(table, ranker.user_)
            users = np.where(is_valid(cells.texts), people.number([cells.texts]), np.int32(-1))[cells.codes]
        times, orders = (
            moments(table, name, trial.roles) if name is not None and name in table.columns else None
            for name in (trial.clock, ranker.order)
        )
        if times is not None and not side:
            times = None if np.isnan(times).all() else np.where(np.isnan(times), np.nanmin(times), times)
        # Ties go to the lower number, which must tell nothing, and must not depend on the order of the rows.
        origins, cells = cells_of(table, ranker.mode).exploded()
        texts = cells.texts.drop_null().sort()
        numbering.number([texts.take(to_arrow(rng.permutation(len(texts))))])
        sizes.append(len(numbering))
        items = numbering.number([cells.texts], adding=False)[cells.codes]
        rows = np.arange(table.n_rows)[origins][items >= 0]
        weights = np.ones(table.n_rows) if weights is None else weights / weights.mean()
        parts = np.array([pair[side] for pair in contexts], np.int32).reshape(len(contexts), table.n_rows).T
        events = Events(users, users, meets_goal(table, ranker.goal), weights, times, orders, parts)
        sides.append(events.take(rows)._replace(items=items[items >= 0]))
    return _Coded(sides[0], sides[1], rows, numbering.values(), sizes[0], max(len(people), 1))


def _new_only(trial: Trial, ranker: CMFRanker, coded: _Coded) -> bool:
    """Whether a user's own items are left out of the lists, and of what they should hold."""
    if not ranker.repeats_ or trial.split != "random" or coded.train.keys:
        return not ranker.repeats_
    # With no clock a repeat is a copy, or a weight, and stays on one side. Lists of own items could only miss.
    new, every = (len(wanted_rows(coded.train, coded.test, only)) for only in (True, False))
    if trial.copied < REPEATING and new < every:
        return False
    if isinstance(ranker.repeats, str):
        return True
    warn(
        "the lists may hold a user's own items, but with no time or order a repeat cannot be told from a copy, and is "
        f"never held out; to measure repeats, give a time, an order or {trial.train.source.option('test')}"
    )
    return False


def _split_in_effect(trial: Trial, train: Events, test: Events) -> str:
    """The split that the caller's own test events amount to."""
    if trial.split != "test":
        return trial.split
    if train.times is None:
        return "random" if train.orders is None else "last"
    if test.times is None or not (test.times < train.times.max()).any():
        return "time"
    latest = np.full(max(train.users.max(), test.users.max()) + 2, -np.inf)
    np.maximum.at(latest, train.users, train.times)
    return "random" if ((test.times < latest[test.users]) & (test.users >= 0)).any() else "last"


def _ask(ranker: CMFRanker, trial: Trial, coded: _Coded, lists: Lists, given: Sequence[Name], k: int) -> Array:
    """The ranker's lists, as (lists, at most k) items and then -1."""
    mode, user = ranker.mode, ranker.user_
    clock = ranker.time_ if lists.times is not None and ranker.time_ == trial.clock else None
    names = [name for name in dict.fromkeys([user, clock, *given]) if name is not None]
    contexts = trial.test.select(names).take(coded.test_rows[lists.examples])
    candidates = None
    if trial.by == mode:
        rows = coded.test_rows[np.unique(coded.test.items, return_index=True)[1]]
        described = [name for name in ranker.attributes_ if name in trial.test.columns]
        candidates = trial.test.select([mode, *described]).take(rows)
    exclude = trial.train.select([user, mode]) if lists.new_only and user is not None else None
    top = ranker.recommend(contexts, k=k, candidates=candidates, exclude=exclude)
    rows, ranks = (to_numpy(combined(top[name]), np.int64) for name in ("row", "rank"))
    best = np.full((contexts.n_rows, ranks.max(initial=1)), -1, np.int32)
    labels = canonical_texts(combined(top[str(mode)]))
    best[rows, ranks - 1] = numbering_of(coded.texts).number([labels], adding=False)
    return best


def _asked(lists: Lists, test: Events, given: Sequence[Name], ranker: CMFRanker) -> str:
    n_users = len(np.unique(lists.users[lists.users >= 0]))
    words = f"as lists {'of new items ' * (lists.new_only and n_users > 0)}for "
    words += f"{n_users:,} users" if n_users else f"{len(lists.users):,} guests"
    if given:
        words += f" given {list_names(given)}"
    notes = ["only the goal's events count"] * bool(ranker.goal)
    notes += ["guests are left out"] * bool(n_users and (test.users < 0).any())
    return f"{words} ({'; '.join(notes)})" if notes else words

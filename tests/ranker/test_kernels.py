"""The ranker's kernels against plain NumPy."""

from itertools import pairwise

import numpy as np
import pandas as pd
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from strategies import rngs, threads

from cmf_core import CMFRanker, native
from cmf_core.flattenings.histories import Events, Histories
from cmf_core.flattenings.neighbours import from_halves, top_lagged, top_product, top_sum
from cmf_core.flattenings.recent import RecentEvents, count_items, counts_at, joined_counts
from cmf_core.learning import network
from cmf_core.learning.embedding import singular_vectors
from cmf_core.learning.ridge import COLD_START_PRECISION, fit_ridge
from cmf_core.ranker import tables
from cmf_core.ranker.requests import Exclusions, Requests

HALF = {"rtol": 0.01, "atol": 1e-6}  # the precision of bfloat16


def random_matrix(rng, shape, density):
    return (rng.random(shape) * (rng.random(shape) < density)).astype(np.float32)


def random_events(rng, n, n_users=6, n_items=15):
    codes = (rng.integers(size, size=n, dtype=np.int32) for size in (n_users, n_items))
    weights, kinds = rng.random(n, np.float32) + np.float32(0.1), rng.integers(2, size=n, dtype=np.uint8)
    return Events(*codes, rng.integers(8, size=n) * 1.0, rng.integers(2, size=n) * 1.0, weights, kinds)


def assert_keeps_the_largest(found, full, k):
    """`full` is (rows, columns, channels)."""
    for row, (start, stop) in enumerate(pairwise(found.table.starts)):
        values, best = from_halves(found.table.values[start:stop]), np.sort(full[row, :, 0])[::-1][:k]
        np.testing.assert_allclose(values, full[row, found.table.columns[start:stop]], **HALF)
        np.testing.assert_allclose(np.sort(values[:, 0])[::-1], best[best > 0], **HALF)
        np.testing.assert_allclose(found.peaks[row], values.max(axis=0, initial=0), **HALF)


@given(rngs, st.sampled_from([1, 3, 30]), st.sampled_from([1, 9, 200]), st.sampled_from([0.02, 0.7]), threads)
def test_top_product(vector_path, eager_threads, rng, n_users, n_items, density, n_threads):
    x, by_row, by_column = random_matrix(rng, (n_users, n_items), density), *(rng.random((2, n_items, 4)) + 0.1)
    found = top_product(sp.csr_array(x.T), sp.csr_array(x), by_row, by_column, 5, n_threads)
    assert_keeps_the_largest(found, (x.T @ x * (1 - np.eye(n_items)))[..., None] * by_row[:, None] * by_column, 5)


@given(rngs, st.sampled_from([0, 1, 120]), st.sampled_from([2, 99]), threads)
def test_top_lagged(vector_path, eager_threads, rng, n_events, most_events, n_threads):
    log, by_lag, ones = Histories.of(random_events(rng, n_events), 6), rng.random((5, 4)) + 0.1, np.ones(15)
    events, full = log.events, np.zeros((15, 15, 4))
    for a, b in np.ndindex(n_events, n_events):
        lag = log.steps[b] - log.steps[a]
        if events.users[a] == events.users[b] and abs(lag) <= 2 and abs(a - b) <= most_events:
            full[events.items[a], events.items[b]] += events.weights[a] * events.weights[b] * by_lag[lag + 2]
    full[np.diag_indices(15)] = 0
    assert_keeps_the_largest(top_lagged(log, events.weights, by_lag, most_events, ones, ones, 4, n_threads), full, 4)


@given(rngs, st.sampled_from([1, 9, 60]), st.sampled_from([0.02, 0.7]))
def test_tables_of_shards_and_of_blocks_of_rows_are_summed(vector_path, rng, n_items, density):
    shards, (by_row, by_column) = random_matrix(rng, (3, 8, n_items), density), rng.random((2, n_items, 4)) + 0.1
    parts = [
        top_product(sp.csr_array(x.T), sp.csr_array(x), by_row, by_column, n_items, 1, rows=rows)
        for x in shards
        for rows in (slice(4), slice(4, 999))
    ]
    full = sum(x.T @ x for x in shards) * (1 - np.eye(n_items))
    assert_keeps_the_largest(top_sum(*parts, k=5), full[..., None] * by_row[:, None] * by_column, 5)


@given(rngs, st.sampled_from([0, 3, 80]), threads)
def test_the_counts_of_two_shards_are_those_of_both(eager_threads, rng, n_first, n_threads):
    events, counters = random_events(rng, 90), np.vstack([rng.random(8), np.ones((4, 8))]).astype(np.float32)
    counters[0, 0] = 0
    parts = (count_items(events.take(rows), counters, 15, n_threads) for rows in (slice(n_first), slice(n_first, 90)))
    np.testing.assert_allclose(joined_counts(*parts, counters), count_items(events, counters, 15), rtol=2e-3)


@given(rngs, st.sampled_from([1, 300]), threads)
def test_histories_are_sorted(eager_threads, rng, n_events, n_threads):
    events = random_events(rng, n_events)
    expected = events.take(np.lexsort((events.weights, events.items, events.orders, events.times, events.users)))
    np.testing.assert_equal(Histories.of(events, 6, n_threads).events, expected)


@given(rngs)
def test_counts_decay_and_each_version_keeps_its_own(rng):
    events, counters = random_events(rng, 90), np.vstack([rng.random(8), np.ones((4, 8))]).astype(np.float32)
    counters[0, 0], counters[2, 3] = 0, 0
    learned = count_items(events.take(slice(30)), counters, 15)
    versions = [RecentEvents.none(events, learned, counters)]
    for start in range(30, 90, 6):
        versions.append(versions[-1].added(events.take(slice(start, start + 6)), learned, counters, 1))
    for version in versions:
        seen = events.take(slice(30 + version.size))
        terms = (
            seen.weights[:, None] * counters[1 + seen.kinds] * 2 ** ((seen.times - version.end)[:, None] * counters[0])
        )
        rows = learned.copy()
        for item, event in enumerate(version.item_heads):
            while event >= version.size:
                event = version.earlier_of_item[event]
            if event >= 0:
                rows[item] = version.counts[event]
        np.testing.assert_allclose(counts_at(rows, counters, version.end), np.eye(15)[seen.items].T @ terms, rtol=2e-3)
        np.testing.assert_allclose(version.totals[:8], terms.sum(axis=0), rtol=2e-3)


@given(rngs)
def test_compress(vector_path, rng):
    values, scales = (rng.normal(size=(9, 21)) ** 7).astype(np.float32), rng.random(21, np.float32)
    expected = np.sign(values) * np.log2(1 + np.abs(values * scales))
    native.listwise.compress(values, scales)
    np.testing.assert_allclose(values, expected, atol=2e-3)


@given(rngs, st.sampled_from([1, 7, 16]), st.sampled_from([32, 64]))
def test_a_step_of_descent_follows_the_softmax_gradient(vector_path, rng, n_inputs, width):
    starts = np.append(0, rng.integers(1, 20, 4).cumsum())
    x, targets, offsets = rng.normal(size=(starts[-1], 16)), *rng.random((2, starts[-1]))
    weights, floors = rng.normal(0, 0.3, (n_inputs + 2, width)), np.where(np.arange(width), 0, network.LINEAR)
    before = x[:, :n_inputs] @ weights[:-2] + weights[-2]
    scores = np.maximum(before, floors) @ weights[-1] + offsets
    slopes = np.concatenate([softmax(scores[a:b]) * targets[a:b].sum() - targets[a:b] for a, b in pairwise(starts)])
    inner = slopes[:, None] * weights[-1] * (before > floors)
    gradient = np.vstack([x[:, :n_inputs].T @ inner, inner.sum(axis=0), slopes @ np.maximum(before, floors)]) / 4
    arrays = weights, floors, weights * 0, weights * 0 + 0.5, np.zeros((2, *weights.shape))
    state = network._Descent(*(array.astype(np.float32) for array in arrays))
    lists = network.Lists(x.astype(np.float32), starts, targets.astype(np.float32), offsets.astype(np.float32))
    native.listwise.descend(lists, np.arange(4, dtype=np.int32)[None], np.float32([0.01]), state, 0)
    np.testing.assert_allclose(10 * state.moments[0], gradient + 0.5 * weights, atol=2e-3)
    sure = np.abs(gradient + 0.5 * weights) > 0.01
    np.testing.assert_allclose((weights - state.weights)[sure], 0.01 * np.sign(state.moments[0][sure]), atol=1e-4)


def test_singular_vectors_and_cold_start(vector_path):
    rng = np.random.default_rng(0)
    matrix = sp.csr_array(random_matrix(rng, (90, 5), 0.5) @ random_matrix(rng, (5, 70), 0.5))
    vectors, values = singular_vectors(matrix, matrix.T.tocsr(), rng.random((70, 32), np.float32), 3, 1)
    _, expected, directions = np.linalg.svd(matrix.toarray())
    np.testing.assert_allclose(values[:5], expected[:5], rtol=1e-2)
    np.testing.assert_allclose(np.abs(directions[:5] @ vectors[:, :5]), np.eye(5), atol=2e-2)
    terms = random_matrix(rng, (70, 5), 0.4)
    ridge = np.linalg.solve(terms.T @ terms + COLD_START_PRECISION * np.eye(5), terms.T @ vectors)
    np.testing.assert_allclose(fit_ridge(sp.csr_array(terms), vectors, 1), ridge, atol=1e-4)


def rich_engine(rng):
    """With every kind of source."""
    n, groups = 280, rng.integers(3, size=280)
    log = pd.DataFrame(
        {"user": rng.integers(25, size=n), "item": groups + 3 * rng.integers(12, size=n), "place": groups}
    )
    log = log.assign(
        at=pd.Timestamp("2024") + pd.to_timedelta(rng.integers(10**6, size=n), "s"), action=rng.integers(2, size=n)
    )
    items = {"item": range(40), "tags": [list("abcd"[: i % 5]) for i in range(40)]}
    ranker = CMFRanker(user="user", attributes=None, goal={"action": [1]}).fit(log, items, None, rng.random(n) + 0.2)
    return ranker._fitted.current.engine


def expected_row(engine, user, now, contexts):
    """(items, features) and the request's own features, from their definitions."""
    learned, layout, log = engine.tables, engine.layout, engine.tables.log
    n_items, views = len(learned.counts), engine.tables.views
    row, asked = np.zeros((n_items, layout.stride)), np.zeros(tables.BY_SOURCE + 16 * len(learned.sources))
    events = log.events.take(np.flatnonzero((log.events.users == user) & (log.events.times <= now)))
    moments, steps = np.unique(-events.times, return_inverse=True)
    exponents = np.abs(steps[:, None] - views[1]) * views[0] + (now - events.times)[:, None] * views[2]
    np.add.at(row[:, :16], events.items, events.weights[:, None] * 2**-exponents * views[5 + events.kinds])
    matches = events.contexts[:, learned.contexts] == contexts[learned.contexts]
    np.add.at(row[:, tables.MATCHES : layout.counts_at], events.items, events.weights[:, None] * matches)
    np.add.at(row[:, tables.ALL_MATCH], events.items, events.weights * 0.25 ** (~matches).sum(axis=1))
    own = list(dict.fromkeys(events.items[::-1]))
    for item in own:
        ages = np.unique(now - events.times[events.items == item])
        overdue = min(ages[0] / np.diff(ages).mean(), 1000) if len(ages) > 1 else 0
        row[item, 16:22] = 1, steps[events.items == item].min() + 1, ages[0], ages[-1], len(ages), overdue
    seen, counts = learned.counts[:, :1] > 0, counts_at(learned.counts, learned.counters, engine.recent.end)
    row[:, layout.counts_at : layout.values_at] = np.c_[counts, (engine.recent.end - learned.counts[:, 8:]) * seen]
    row[:, layout.values_at :][:, : learned.values.shape[1]], row[:, -1] = learned.values, 1
    idle, gap = now + moments[0], np.diff(moments)[0]
    asked[:23] = *row[:, :16].sum(axis=0), 1, len(own), len(moments), idle, gap, learned.values[own, 0].mean(), 1
    asked[tables.TOTAL_COUNTS :][:8] = counts.sum(axis=0)

    for number, (source, at) in enumerate(zip(learned.sources, layout.sources_at, strict=True)):
        of_source, mix = asked[tables.BY_SOURCE + 16 * number :], np.zeros((n_items, 4))
        for item in own:
            weights = np.minimum(row[item, source.views], views[4, source.views])
            least = 0.004 * (views[0, source.views] > 0) * mix.sum(axis=0)[: len(weights)]
            mix[item, : len(weights)] = weights * (weights > least) * (mix.any(axis=1).sum() < source.reach)
        mix /= np.maximum(mix.sum(axis=0), 1e-30)
        if source.kind == "peers":
            likeness = mix[:, 0] @ source.leading.to_matrix(source.n_rows) * (source.peers != user)
            mix = likeness[:, None] ** [1, 2, 4, 1]
            mix[:, :3] /= mix[:, :3].sum(axis=0)
        if source.kind in ("neighbours", "peers"):
            channels = [
                source.table._replace(values=own).to_matrix(n_items) for own in from_halves(source.table.values).T
            ]
            found, of_source[:16] = np.stack([own.T @ mix for own in channels], 2), (mix.T @ source.by_row).ravel()
        elif source.kind == "terms":
            found = (terms := source.table.to_matrix(source.width)) @ (terms.T @ mix)
        elif source.kind == "embedding":
            found = from_halves(source.right) @ (from_halves(source.left).T @ mix)
        elif source.kind == "band":
            vectors = from_halves(learned.sources[learned.embedding].left)[:, source.column :][:, : source.width]
            profile = vectors.T @ (mix[:, :1] * source.by_row[:, None]) * from_halves(source.by_column)[:, None]
            found = vectors @ profile * source.by_item[:, None]
        else:
            cue, of_source[0] = contexts[source.column], 1
            count = source.table.to_matrix(n_items).toarray()[cue]
            found = np.c_[count, np.log2((1 + count) / (1 + source.by_row[cue] * source.by_item))]
        row[:, at : at + found[0].size] = found.reshape(n_items, -1)
    return row, asked


def test_inputs_scores_and_lists_follow_their_definitions(vector_path, eager_threads):
    rng = np.random.default_rng(0)
    engine = rich_engine(rng)
    assert {source.kind for source in engine.tables.sources} == tables.FEATURES_BY_KIND.keys()
    users, items = np.arange(20, dtype=np.int32), np.arange(40, dtype=np.int32)
    contexts = engine.tables.log.events.contexts[rng.integers(280, size=20)]
    requests = Requests(users, engine.recent.end + rng.integers(-(10**5), 10**5, 20), contexts)
    asked = np.arange(21) * 40, np.tile(items, 20), 3
    inputs, (features, times, per) = engine.raw_inputs(requests, *asked), engine.layout.inputs
    for user, found in enumerate(inputs.reshape(20, 40, -1)):
        row, own = expected_row(engine, user, requests.times[user], contexts[user])
        np.testing.assert_allclose(found, row[:, features] * own[times] / (own[per] + 1e-12), rtol=3e-3, atol=3e-3)

    weights, scores = engine.weights, engine.scores(requests, *asked)
    native.listwise.compress(inputs, weights.scales)
    np.testing.assert_allclose(
        scores, weights.network.scores(inputs) + weights.context_network.scores(inputs), atol=1e-3
    )
    allowed = rng.random(40) < 0.7
    found, best = engine.best(requests, Exclusions(allowed), None, 40, 6, 3)
    np.testing.assert_array_equal(
        best, np.argsort(-np.where(allowed, scores.reshape(20, 40), -np.inf), stable=True)[:, :6]
    )
    np.testing.assert_array_equal(found, np.take_along_axis(scores.reshape(20, 40), best, 1))


@given(rngs, st.sampled_from([1, 5, 39]), st.booleans())
def test_a_shortlist_is_full_distinct_and_allowed(vector_path, rng, depth, ban_own):
    engine = ENGINE
    allowed, banned = rng.random(40) < 0.8, sp.csr_array(rng.random((25, 40)) < 0.2)
    users = np.arange(25, dtype=np.int32)
    listed = engine.shortlists(Requests(users), Exclusions(allowed, ban_own, users, tables.Sparse.of(banned)), depth, 1)
    for user, items in enumerate(listed):
        events, free = engine.tables.log.events, allowed & ~banned.toarray()[user]
        free[events.items[events.users == user]] &= not ban_own
        assert len(set(items[items >= 0])) == (items >= 0).sum() == min(depth, free.sum())
        assert free[items[items >= 0]].all()


ENGINE = rich_engine(np.random.default_rng(1))

"""The ranker's kernels and counts against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import make_log, with_genre_lists
from strategies import assert_close, rngs, sparse, threads

from cmf_core import CMFRanker, _native


def random_matrix(rng, shape, density):
    return (rng.random(shape) * (rng.random(shape) < density)).astype(np.float32)


@given(rngs, st.sampled_from([1, 3, 30]), st.sampled_from([1, 9, 400]), threads)
def test_strongest_pairs(vector_path, rng, n_users, n_items, n_threads):
    x = random_matrix(rng, (n_users, n_items), min(0.5, 12 / n_items))
    users, targets, chances = (rng.random(size, np.float32) for size in (n_users, n_items, n_items))
    values, labels = np.zeros((n_items, 4), np.float32), np.zeros((n_items, 4), np.int32)
    _native.ranking.strongest_pairs(sparse(x.T), sparse(x), users, targets, chances, 64, 0, values, labels, n_threads)
    full = ((x.T * users) @ x - np.outer(chances, chances)) * targets
    np.fill_diagonal(full, 0)
    assert_close(np.sort(values), np.sort(np.c_[full, np.zeros((n_items, 4))])[:, -4:], 1)
    assert_close(values[values > 0], np.take_along_axis(full, labels, 1)[values > 0], 1)


@given(rngs, st.sampled_from([1, 70]), st.sampled_from([1, 200]), st.sampled_from([0.02, 0.9]), threads)
def test_gathers(vector_path, rng, n_rows, n_items, density, n_threads):
    starts = np.r_[0, np.cumsum(rng.integers(1, 6, n_rows))]
    rows, listed = np.repeat(np.arange(n_rows), np.diff(starts)), rng.integers(n_items, size=starts[-1], dtype=np.int32)
    selector, table = random_matrix(rng, (n_rows, 6), 0.4), random_matrix(rng, (6, n_items), density)
    out = np.empty((3, len(listed)), np.float32)
    for line, transposed in zip(out, (None, sparse(table.T)), strict=False):
        matrices = sparse(selector), sparse(table), transposed
        _native.ranking.gather_product(line, starts, listed, *matrices, n_items, n_threads)
        assert_close(line, (selector @ table)[rows, listed])
    left, right, edges = (
        rng.random((n_rows, 21), np.float32),
        rng.random((n_items, 21), np.float32),
        np.array([0, 3, 19, 21]),
    )
    _native.ranking.gather_bands(out, starts, listed, left, right, edges, n_threads)
    assert_close(out, np.add.reduceat(left[rows] * right[listed], edges[:-1], axis=1).T)


@given(rngs)
def test_lists_hold_each_item_once_and_none_that_is_barred(vector_path, rng):
    wanted = random_matrix(rng, (6, 15), 0.2)
    barred, tail_masses = random_matrix(rng, (6, 15), 0.2) * (wanted == 0), rng.random(15, np.float32)
    head, tail = rng.integers(-1, 15, (6, 4), np.int32), rng.integers(15, size=(6, 8), dtype=np.int32)
    starts, items, targets, masses = (
        np.empty(7, np.int64),
        np.empty(200, np.int32),
        np.zeros(200, "f4"),
        np.ones(200, "f4"),
    )
    _native.ranking.list_candidates(
        sparse(wanted), sparse(barred), head, tail, tail_masses, starts, items, targets, masses
    )
    for row in range(6):
        expected = {item: (0, tail_masses[item] * (tail[row] == item).sum()) for item in tail[row]}
        expected |= {item: (wanted[row, item], 1) for item in [*head[row], *np.flatnonzero(wanted[row])] if item >= 0}
        kept, own = [item for item in expected if not barred[row, item]], slice(*starts[row : row + 2])
        assert sorted(items[own]) == sorted(kept)
        assert np.allclose(np.c_[targets[own], masses[own]], [expected[item] for item in items[own]])


@given(rngs, st.sampled_from([2, 7, 45]), threads)
def test_soft_gains_and_their_slopes(vector_path, rng, size, n_threads):
    scores, targets = rng.standard_normal(2 * size), np.zeros((2, size), np.float32)
    targets[0, 0], targets[1, :2] = 2, 1
    masses = (rng.random((2, size)) * (targets == 0)).astype(np.float32)

    def gain(flat):
        lists = flat.reshape(2, size)
        ranks = (masses[:, None] / (1 + np.exp(lists[:, :, None] - lists[:, None]))).sum(2)
        return (targets / (1 + ranks / 5)).sum()

    gains, slopes, starts = np.empty(2), np.empty(2 * size, np.float32), np.arange(3) * size
    _native.ranking.soft_gains(
        gains, slopes, np.exp(scores).astype("f4"), targets.ravel(), masses.ravel(), starts, size, 5, n_threads
    )
    assert gains.sum() == pytest.approx(gain(scores), rel=1e-5)
    assert_close(slopes, [(gain(scores + step) - gain(scores - step)) / 2e-5 for step in 1e-5 * np.eye(2 * size)], 0.1)


def test_counts_of_batches_are_those_of_the_whole_log():
    log, weights = with_genre_lists(make_log(900, n_users=30)), np.random.default_rng(0).integers(1, 4, 900)
    model = CMFRanker(user="user")
    for rows in np.split(np.arange(900), [400, 410, 420, 800]):
        model.partial_fit(log.iloc[rows], sample_weight=weights[rows])
    fitted = model._fitted
    tally = fitted.counts.tallies(fitted.sizes)[0, 3, 1]
    labels = [model.labels_[mode][codes] for mode, codes in zip((0, 3, 1), tally.columns(), strict=True)]
    expected = log.assign(weight=weights).groupby(["user", "weekend", "item"])["weight"].sum().to_dict()
    assert dict(zip(zip(*labels, strict=True), tally.weights, strict=True)) == expected

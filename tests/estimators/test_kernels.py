"""The estimators' kernels against plain NumPy."""

import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from strategies import assert_close, rngs, threads

from cmf_core import native
from cmf_core.arrays.growing import with_gaps
from cmf_core.estimators.coordinates import Coordinates
from cmf_core.estimators.flattenings import place
from cmf_core.estimators.reading import CellFinder, Reader
from cmf_core.estimators.space import Events, Space
from cmf_core.estimators.terms import CELLS, Factor, Solver, State, cell_sums
from cmf_core.flattenings.coding import scramble
from cmf_core.flattenings.order import Order
from cmf_core.flattenings.pairs import number_pairs
from cmf_core.flattenings.sparse import Sparse, scaled, sparse_times_dense, take_rows, transposed
from cmf_core.learning.newton import _covariance_root

sizes = st.sampled_from([1, 2, 7, 300])


@given(rngs, sizes, st.sampled_from([1, 5, 70_000]), st.sampled_from([1, 40, 900]))
def test_pairs_are_numbered_found_and_joined(vector_path, rng, n_firsts, n_seconds, n):
    old, new = rng.integers([n_firsts, n_seconds], size=(2, n, 2), dtype=np.int32)
    pairs, numbers = number_pairs(*old.T.copy(), n_firsts, n_seconds)
    distinct, expected = np.unique(old, axis=0, return_inverse=True)
    assert np.array_equal(np.c_[pairs.firsts(), pairs.seconds], distinct)
    assert np.array_equal(numbers, expected.ravel())
    lookup = {tuple(pair): i for i, pair in enumerate(distinct)}
    asked = new + rng.integers(-1, 2, new.shape, np.int32)
    assert pairs.find(*asked.T.copy()).tolist() == [lookup.get(tuple(pair), -1) for pair in asked]
    added = np.unique(new, axis=0).T.copy()
    both, gaps, numbers = pairs.joined(*added, n_firsts)
    assert np.array_equal(numbers, both.find(*added))
    assert np.array_equal(np.c_[both.firsts(), both.seconds], np.unique(np.r_[old, new], axis=0))
    assert np.array_equal(np.flatnonzero(with_gaps(np.ones(pairs.size), gaps)), both.find(*distinct.T.copy()))


def plain_scramble(number):
    number = (number + 2) * 0x9E3779B97F4A7C15 % 2**64
    number = (number ^ number >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    return number ^ number >> 27


@given(rngs, sizes)
def test_hashes_are_those_that_stored_models_hold(vector_path, rng, n):
    codes, hashed = rng.integers(-1, 2**31, (4, n), np.int32), np.empty((2, n), np.int32)
    assert scramble(codes[0]).tolist() == [plain_scramble(code) for code in codes[0].tolist()]
    native.pairs.hash_codes(codes, np.array([0, 2, 3], np.int32), hashed)
    keys = [plain_scramble(sum(event[i] * (plain_scramble(i) | 1) for i in (0, 2, 3))) for event in codes.T.tolist()]
    assert hashed.T.tolist() == [[key >> 50, key % (2**31 - 1)] for key in keys]


@given(rngs, sizes, sizes, threads, st.booleans())
def test_codes_are_sorted_summed_and_checked(vector_path, rng, size, n, n_parts, in_order):
    codes, amounts = rng.integers(size, size=n, dtype=np.int32), rng.random((2, n), np.float32)
    codes = np.sort(codes) if in_order else codes
    assert np.array_equal(Order.by(codes, size).arranged(np.arange(n)), np.argsort(codes, kind="stable"))
    assert_close(cell_sums(codes, size, amounts, n_parts), [np.bincount(codes, row, size) for row in amounts])
    asked = rng.integers(-1, size + 2, n, np.int32)
    expected = np.where(np.isin(asked, codes), asked, -1)
    assert native.codes.drop_unseen(asked, np.bincount(codes, minlength=size) * 1.0) == (-1 in expected)
    assert np.array_equal(asked, expected)


@given(rngs, sizes, sizes, st.sampled_from([0, 0.4]))
def test_rows_of_a_sparse_matrix(vector_path, rng, size, n, density):
    dense = rng.random((size, 5), np.float32) * (rng.random((size, 5)) < density)
    rows, scales = rng.integers(-1, size, n, np.int32), rng.random(n, np.float32)
    starts, columns, values = Sparse.of(sp.csr_array(dense)).take(rows).scaled(scales).run(slice(n // 2, n))
    expected = (dense[rows] * (scales * (rows >= 0))[:, None])[n // 2 :]
    assert_close(sp.csr_array((values, columns, starts), expected.shape).toarray(), expected)


@given(rngs, sizes, sizes, st.sampled_from([0, 0.02, 0.6]), threads)
def test_a_sparse_matrix_is_transposed_and_scaled(vector_path, eager_threads, rng, size, n, density, n_threads):
    dense, by_row, by_column = (
        rng.random((size, n)) * (rng.random((size, n)) < density),
        rng.random(size),
        rng.random(n),
    )
    back = transposed(sp.csr_array(dense), n_threads)
    assert back.has_sorted_indices
    assert_close(back.toarray(), dense.T)
    assert_close(scaled(back, by_column, by_row, n_threads).toarray(), dense.T * np.outer(by_column, by_row))


@given(rngs, sizes, st.sampled_from([8, 24, 32]))
def test_terms_are_read_at_known_and_unknown_cells(vector_path, rng, n, width):
    def floats(*shape):
        return rng.random(shape, np.float32)

    seen, codes = rng.integers(4, size=(3, 20), dtype=np.int32), rng.integers(-1, 4, (3, n), np.int32)
    cell_index = [place(modes, seen, [4, 4, 4]) for modes in ((1,), (0, 1), (0, 1, 2))]
    table, cold_start = floats(4, width), floats(3, width)
    space = Space(
        [np.ones(4)] * 3, {1: Coordinates(table, cold_start={2: cold_start})}, [at.flattening for at in cell_index]
    )
    encoded = CellFinder(space).locate(Events(codes, [0, 1, 2]))
    assert np.array_equal(encoded.cells[0], codes[1])
    for at, cells, order in zip(cell_index[1:], encoded.cells[1:], (2, 3), strict=True):
        lookup = dict(zip(map(tuple, seen[:order].T), at.cells, strict=True))
        assert cells.tolist() == [lookup.get(tuple(event), -1) for event in codes[:order].T]

    size, cells, factor = cell_index[1].size, encoded.cells[1], Factor([floats(4, 8), floats(4, 8)], [], floats(2, 8))
    lone = State({1: floats(1, width)}, {})
    pair = State({1: floats(4, width), CELLS: floats(size)}, {CELLS: floats(size)}, factor, floats(3, size))
    points = np.where(codes[1, :, None] >= 0, table[codes[1]], np.r_[cold_start, [np.zeros(width)]][codes[2]])
    paired = take_rows(pair.values[CELLS], cells) + (take_rows(pair.values[1], codes[0]) * points).sum(1)
    paired += (take_rows(factor.values[0], codes[0]) * take_rows(factor.values[1], codes[1])).sum(1)
    reader = Reader(space, [lone, pair, State({}, {})], [1])
    parts = reader.contributions(encoded)
    assert_close(parts, [points @ lone.values[1][0], paired, np.zeros(n)])

    features, totals = reader.features(encoded, parts)
    masses, counts, sums, errors = (take_rows(row, cells) for row in (pair.masses[CELLS], *pair.moments))
    assert_close(totals, parts.sum(0, dtype=float))
    assert_close(features, [totals, paired, np.log1p(counts), sums / (masses + 1), errors / (masses + 5)])


@given(rngs, sizes, sizes, st.sampled_from([8, 24, 40, 64, 72, 136]), threads)
def test_sparse_times_dense(vector_path, eager_threads, rng, n_rows, n_columns, width, n_threads):
    matrix, dense = (
        rng.random((n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.3),
        rng.random((n_columns, width)),
    )
    assert_close(sparse_times_dense(sp.csr_array(matrix), dense, n_threads), matrix @ dense)


@given(
    rngs,
    st.sampled_from([1, 3, 9]),
    st.sampled_from([1, 6]),
    st.sampled_from([8, 16, 32]),
    st.sampled_from([5, 200]),
    threads,
)
def test_sweeps_converge_to_the_ridge_solution(vector_path, rng, n_users, n_items, width, n, n_parts):
    codes = [rng.integers(size, size=n, dtype=np.int32) for size in (n_users, n_items)]
    coordinates = (rng.standard_normal((n_items, width)) / width**0.5).astype(np.float32)
    y, weights = rng.standard_normal(n).astype(np.float32), rng.integers(3, size=n).astype(np.float32)
    cell_index = [place(modes, codes, [n_users, n_items]) for modes in ((0,), (1,), (0, 1))]
    variances = [{CELLS: 0.03}, {1: 0.02}, {1: 0.05, CELLS: 0.01}]
    solver, residuals = Solver(cell_index, {1: coordinates}, [n_users, n_items], n_parts), y.copy()
    states = [
        solver.zero_state(i, list(variances[i]), cell_sums(at.cells, at.size, weights))
        for i, at in enumerate(cell_index)
    ]
    solver.sweep(solver.steps(states, variances, 1.0), 150, weights, residuals)

    same_user, same_item = (np.equal.outer(column, column) for column in codes)
    similar = (coordinates @ coordinates.T).astype(float)[np.ix_(codes[1], codes[1])]
    kernel = 0.03 * same_user + 0.02 * similar + 0.05 * same_user * similar + 0.01 * same_user * same_item
    assert_close(residuals, y - kernel @ np.linalg.solve(weights[:, None] * kernel + np.eye(n), weights * y), 10)
    left = y.copy()
    solver.subtract(dict(enumerate(states)), left)
    assert_close(left, residuals, 1)


def test_a_hessian_that_rounding_made_indefinite_keeps_the_prior():
    for curvature, variance in ((3.0, 1 / 5), (-9.0, 1 / 2)):
        root = _covariance_root(np.diag([2.0, curvature]), np.array([2.0, 2.0]))
        assert_close(root.T @ root, np.diag([1 / 4, variance]))


@given(rngs, sizes)
def test_the_polynomial(vector_path, rng, n):
    features, coefficients, out = rng.random((5, n), np.float32), rng.random((3, 5), np.float32), np.empty(n)
    centres, scales = rng.random((2, 5, 1), np.float32)
    native.readout.polynomial(out, features, 1, 2, centres, scales, 0.25, coefficients)
    standard = ((features - centres) * scales).clip(-0.25, 0.25).astype(float)
    terms = standard, standard * standard[0], standard**3
    assert_close(out, 1 + 2 * features[0].astype(float) + sum(map(np.matmul, coefficients, terms, strict=True)))

import math
import tracemalloc

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from strategies import assert_close, dtypes, rngs, shapes, threads

from cmf_core import tensor
from cmf_core.tensor import events as _events
from cmf_core.tensor import routes as _routes
from cmf_core.tensor import rows as _rows


def make_index(kind, dim, rng):
    n_labels = int(rng.integers(1, 12))
    if kind == "exact":
        return dim
    if kind == "dense":
        return rng.standard_normal((n_labels, dim))
    if kind == "ragged":
        return sp.csr_array(rng.standard_normal((n_labels, dim)) * (rng.random((n_labels, dim)) < 0.4))
    if kind == "binary":
        return sp.coo_array(rng.random((n_labels, dim)) < 0.4)
    return tensor.random_index(n_labels, dim, min(kind, dim), int(rng.integers(99)))


@st.composite
def logs(draw):
    rng = draw(rngs)
    kinds = st.sampled_from(["exact", "dense", "ragged", "binary", 1, 2, 3, 4, 4, 7, 8])
    same = draw(st.none() | kinds)
    indexes = [make_index(same or draw(kinds), dim, rng) for dim in draw(shapes(3000, (1, 2, 3, 5, 9, 19)))]
    n_events = draw(st.sampled_from([1, 2, 37, 600, 1100]))
    codes = np.stack([rng.integers(len(reference.dense(index)), size=n_events) for index in indexes], axis=1)
    return codes, indexes, rng.standard_normal(n_events) if draw(st.booleans()) else None


@pytest.fixture(params=["direct", "apart", "planes", "visits", "absorbed"])
def route(request, monkeypatch, eager_threads, vector_path):
    """Force each way of meeting the tensor, which the sizes would otherwise decide."""

    def choose(rows, n_events, dtype, n_threads, job):
        spread = _routes.spread_modes(rows)
        if request.param not in ("planes", "visits"):
            return _routes.Route(spread, 1050, n_threads, apart=request.param == "apart")
        placing = [i for i in spread if rows[i].is_plain][:2] if request.param == "visits" else []
        walked = [i for i in spread if i not in placing]
        plane_dtype = np.dtype({"count": np.uint32, "add": float, "read": dtype}[job])
        sizes = math.prod(rows[i].dim for i in walked), math.prod(rows[i].width for i in placing)
        return _routes.Route(walked, 550, n_threads, False, plane_dtype, *sizes)

    monkeypatch.setattr(_events, "choose_route", choose)
    monkeypatch.setattr(_events, "modes_to_absorb", lambda *_: [0, 1] if request.param == "absorbed" else [])


@given(logs(), dtypes, threads)
def test_accumulate_matches_reference(route, log, dtype, n_threads):
    x = tensor.accumulate(*log, dtype=dtype, n_threads=n_threads)
    assert x.dtype == dtype
    assert_close(x, reference.accumulate(*log))
    assert np.array_equal(x, tensor.accumulate(*log, dtype=dtype, n_threads=n_threads))


@given(logs(), dtypes, threads, rngs)
def test_query_matches_reference(route, log, dtype, n_threads, rng):
    codes, indexes, _ = log
    x = rng.standard_normal([reference.dense(index).shape[1] for index in indexes]).astype(dtype)
    scores = tensor.query(x, codes, indexes, n_threads=n_threads)
    assert scores.dtype == dtype
    expected = reference.query(x, codes, indexes)
    assert_close(scores, expected, max(np.abs(expected).max(), 1))


@given(st.lists(st.integers(1, 13), min_size=2, max_size=4), st.sampled_from([1, 2, 9]), dtypes, threads, rngs)
def test_dense_rows_are_read_by_products(vector_path, eager_threads, ranks, nnz, dtype, n_threads, rng):
    indexes = [rng.standard_normal((3000, rank)) for rank in ranks] + [tensor.random_index(3000, 9, nnz)]
    x, codes = rng.standard_normal([*ranks, 9]).astype(dtype), rng.integers(3000, size=(901, len(indexes)))
    expected = np.einsum("...i,ei->e...", x.astype(float), indexes[-1][codes[:, -1]].toarray())
    for mode in reversed(range(len(ranks))):
        expected = np.einsum("e...i,ei->e...", expected, indexes[mode][codes[:, mode]])
    assert_close(tensor.query(x, codes, indexes, n_threads=n_threads), expected)


def large_log(n_events, dim=128):
    rng = np.random.default_rng(0)
    indexes = [2, tensor.random_index(5000, dim), tensor.random_index(3000, dim, seed=1), 19]
    return rng.integers([2, 5000, 3000, 19], size=(n_events, 4)), indexes


def test_query_is_the_adjoint_on_a_log_that_is_sorted_into_planes():
    codes, indexes = large_log(400_000)
    rng = np.random.default_rng(1)
    x, weights = rng.random((2, 128, 128, 19)), rng.random(len(codes))
    scores = tensor.query(x, codes, indexes)
    assert np.vdot(tensor.accumulate(codes, indexes, weights), x) == pytest.approx(scores @ weights, rel=1e-12)
    assert_close(scores[:5], reference.query(x, codes[:5], indexes))


@pytest.mark.parametrize(
    ("dims", "nnz", "n_visits"), [((900, 1100), 16, 16), ((64, 64, 64), 4, 4), ((32, 32, 32, 64), 4, 4), ((9, 9), 1, 1)]
)
def test_the_routes_that_large_logs_take_agree_with_the_direct_one(dims, nnz, n_visits, eager_threads):
    rng = np.random.default_rng(2)
    indexes = [tensor.random_index(20_000, dim, nnz, seed) for seed, dim in enumerate(dims)]
    codes, weights = rng.integers(20_000, size=(40_000, len(dims))), rng.random(40_000)
    rows = [_rows.check_index(index, 0) for index in indexes]
    assert _routes.choose_route(rows, len(codes), np.dtype(float), 2, "add").n_visits == n_visits
    expected = np.zeros(dims)
    _events._add(_routes.Route(_routes.spread_modes(rows), len(codes)), expected.reshape(-1), codes, rows, weights)
    x = tensor.accumulate(codes, indexes, weights, n_threads=2)
    assert_close(x, expected)
    assert_close(tensor.query(x, codes, indexes, n_threads=2)[-100:], tensor.query(x, codes[-100:], indexes))


def test_scratch_is_capped_whatever_the_events_or_threads(eager_threads):
    codes, indexes = large_log(5_000_000, dim=512)
    weights = np.ones(len(codes), np.float32)
    tracemalloc.start()
    x = tensor.accumulate(codes, indexes, weights, n_threads=4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.sum() == len(codes)
    assert peak - x.nbytes < 128 << 20


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i4", ">i8"])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda a: np.repeat(a, 2, 1)[::-1, ::2]])
def test_codes_of_any_type_and_layout(dtype, layout):
    codes = layout(np.array([[0, 100], [1, 3], [1, 3]], dtype))
    codes.flags.writeable = False
    assert np.array_equal(tensor.accumulate(codes, [2, 300]), reference.accumulate(codes, [2, 300]))


@pytest.mark.parametrize("order", "CF")
def test_out_is_added_to(order):
    out = np.ones((2, 3), np.float32, order)
    assert tensor.accumulate([[1, 2]], [2, 3], [0.5], out=out) is out
    assert out.tolist() == [[1, 1, 1], [1, 1, 1.5]]


@pytest.mark.parametrize("index", [3, tensor.random_index(3, 8)], ids=["direct", "planes"])
def test_a_float32_cell_does_not_stall(index):
    n = 2**24 + 2**22
    x = tensor.accumulate(np.broadcast_to(np.int32(1), (n, 2)), [2, index], dtype=np.float32)
    assert x.sum(dtype=float) == n


def test_offsets_past_2_to_the_31():
    # Only the touched pages of the zeros are ever committed.
    try:
        x = tensor.accumulate([[2, 32767, 32767]], [3, 32768, 32768], dtype=np.float32)
    except MemoryError:
        pytest.skip("needs 12 GiB of address space")
    assert x[2, -1, -1] == 1
    assert tensor.query(x, [[2, 32767, 32767], [0, 32767, 32767]], x.shape).tolist() == [1, 0]


@pytest.mark.parametrize("bad", [-1, 3, 2**32, -(2**32), 2**63 - 1, -(2**63)])
@pytest.mark.parametrize("order", "CF")
def test_a_code_out_of_range_names_its_mode_and_changes_nothing(bad, order):
    codes, out = np.zeros((9000, 2), np.int64, order), np.zeros((2, 3))
    codes[8191, 1] = bad
    with pytest.raises(ValueError, match="row 8191 of mode 1"):
        tensor.accumulate(codes, [2, 3], out=out)
    assert not out.any()
    with pytest.raises(ValueError, match="mode 1"):
        tensor.query(out, codes, [2, 3])


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize(
    ("part", "at", "value"),
    [
        ("indices", 0, -1),
        ("indices", 3, 99),
        ("indptr", 1, 99),
        ("indptr", -1, 99),
        ("indptr", 0, 1),
        ("data", 2, np.nan),
    ],
)
def test_a_malformed_index_names_its_mode(form, part, at, value):
    index = tensor.random_index(3, 8).asformat(form)
    getattr(index, part)[at] = value
    with pytest.raises(ValueError, match="mode 1"):
        tensor.accumulate([[0, 0]], [2, index])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": [np.nan]}, "weights must be finite"),
        ({"weights": [np.inf]}, "weights must be finite"),
        ({"weights": [1, 2]}, "weights must have shape"),
        ({"codes": [[0.0, 1.0]]}, "codes must be integers"),
        ({"codes": [0, 1]}, "codes must have shape"),
        ({"indexes": [2, 0]}, "mode 1"),
        ({"indexes": 2}, "indexes must be a sequence"),
        ({"dtype": "int32"}, "dtype must be"),
        ({"out": np.zeros((3, 2))}, "out must have shape"),
        ({"out": np.zeros((2, 3), int)}, "out must be float32 or float64"),
        ({"out": np.broadcast_to(0.0, (2, 3))}, "out is read-only"),
        ({"n_threads": 0}, "n_threads must be at least 1"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tensor.accumulate(**{"codes": [[0, 1]], "indexes": [2, 3], **arguments})


def test_a_state_too_large_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"65536 x 65536 x 2048 needs 64 TiB.*smaller dims"):
        tensor.accumulate([[0, 0, 0]], [65536, 65536, 2048])


def test_no_events():
    assert not tensor.accumulate(np.empty((0, 2), int), [2, 3]).any()
    assert tensor.query(np.ones((2, 3)), np.empty((0, 2), int), [2, 3]).shape == (0,)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 2**64 - 1))
def test_random_rows_have_distinct_positions(dim, nnz, seed):
    nnz = min(nnz, dim)
    rows = tensor.random_index(50, dim, nnz, seed).toarray()
    assert ((rows == 1 / nnz).sum(1) == nnz).all()
    assert np.array_equal(tensor.random_index(20, dim, nnz, seed).toarray(), rows[:20])


def test_random_positions_are_uniform_and_independent():
    rows = tensor.random_index(200_000, 16, 4).toarray() > 0
    together = rows.T.astype(float) @ rows / len(rows)
    assert np.allclose(np.diag(together), 4 / 16, atol=0.004)
    assert np.allclose(together[~np.eye(16, dtype=bool)], 4 / 16 * 3 / 15, atol=0.003)

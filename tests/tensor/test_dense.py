import tracemalloc

import numpy as np
import pytest
import reference
import tensorly
from hypothesis import example, given
from hypothesis import strategies as st
from strategies import assert_close, kinds, rngs, tensors, threads

from cmf_core import tensor

pytestmark = pytest.mark.usefixtures("eager_threads")

LONG_MODES = [np.random.default_rng(0).random(shape) for shape in [(3, 2100, 5), (2, 3, 50_001), (2, 17, 3, 300)]]


@given(tensors(), kinds, threads)
@example(LONG_MODES[0], "fibre", 2)
@example(LONG_MODES[2], "fibre", 3)
@example(LONG_MODES[1], "fibre", 3)
@example(LONG_MODES[1], "slice", 3)
def test_centre(vector_path, x, kind, n_threads):
    x = x.copy()
    centred = tensor.centre(x, kind, n_threads=n_threads)
    assert centred.dtype == x.dtype
    assert_close(centred, reference.centre(x.astype(float), kind), x.max())
    assert tensor.centre(x, kind, out=x, n_threads=n_threads) is x
    assert np.array_equal(x, centred)


@pytest.mark.parametrize("kind", ["slice", "fibre"])
def test_centre_into_an_overlapping_or_strided_out(kind):
    memory = np.random.default_rng(0).random(61)
    x = memory[:60].reshape(3, 4, 5)
    expected = reference.centre(x, kind)
    assert_close(tensor.centre(x, kind, out=np.empty((3, 4, 5), order="F")), expected)
    assert_close(tensor.centre(x, kind, out=memory[1:].reshape(3, 4, 5)), expected)


@given(tensors(), threads, st.data())
def test_flatten(vector_path, x, n_threads, data):
    keep = data.draw(st.lists(st.integers(0, x.ndim - 1), unique=True))
    expected = np.einsum(x.astype(float), list(range(x.ndim)), keep)
    assert_close(tensor.flatten(x, keep, n_threads=n_threads), expected)


@given(tensors(), threads, rngs)
def test_multi_mode_dot_matches_reference_and_tensorly(vector_path, x, n_threads, rng):
    sizes = [rng.choice([0, 1, dim, dim, dim // 2, dim + (dim > 3)]) for dim in x.shape]
    matrices = [rng.random((size, dim)) if size else None for size, dim in zip(sizes, x.shape, strict=True)]
    before = x.copy()
    product = tensor.multi_mode_dot(x, matrices, n_threads=n_threads)
    assert product.dtype == x.dtype
    assert np.array_equal(x, before)
    assert not np.shares_memory(product, x)
    assert_close(product, reference.multi_mode_dot(x, matrices))
    modes = [mode for mode, size in enumerate(sizes) if size]
    assert_close(product, tensorly.tenalg.multi_mode_dot(x, [matrices[mode] for mode in modes], modes))


@given(tensors(), threads, rngs)
def test_mode_dot_matches_tensorly_and_pyttb(vector_path, x, n_threads, rng):
    import pyttb

    mode = int(rng.integers(x.ndim))
    matrix = rng.random((rng.integers(1, 30), x.shape[mode]))
    product = tensor.mode_dot(x, matrix, mode - x.ndim, n_threads=n_threads)
    assert_close(product, tensorly.tenalg.mode_dot(x, matrix, mode))
    assert_close(product, pyttb.tensor(x.astype(float)).ttm(matrix, mode).data)


@given(tensors(most_cells=20_000), kinds, threads)
@example(np.random.default_rng(0).random((600, 2, 3)) / 30, "slice", 3)
@example(LONG_MODES[2] / 100, "slice", 2)
@example(LONG_MODES[2] / 100, "fibre", 3)
def test_filters_and_filter_state(vector_path, x, kind, n_threads):
    filters = tensor.covariance_filters(x, kind, n_threads=n_threads)
    for actual, expected in zip(filters, reference.covariance_filters(x.astype(float), kind), strict=True):
        assert actual.dtype == x.dtype
        assert_close(actual, expected)
    filtered = tensor.filter_state(x, kind, n_threads=n_threads)
    expected = reference.filter_state(x.astype(float), kind)
    assert_close(filtered, expected)
    assert_close(tensor.filter_state(x, kind, filters, n_threads=n_threads), expected)
    assert np.array_equal(filtered, tensor.filter_state(x, kind, n_threads=n_threads))


@pytest.mark.parametrize("kind", ["slice", "fibre"])
def test_filter_state_peaks_at_three_tensors(kind):
    x = np.random.default_rng(0).random((2, 200, 200, 19))
    tracemalloc.start()
    tensor.filter_state(x, kind)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.nbytes + peak <= 3 * x.nbytes


@pytest.mark.parametrize(
    "function",
    [tensor.centre, tensor.filter_state, lambda x: tensor.flatten(x, [1]), lambda x: tensor.hosvd(x, [2, 2, 2])[0]],
)
def test_any_layout_gives_the_same_result(function, tmp_path):
    x = np.random.default_rng(0).random((3, 4, 5))
    np.save(tmp_path / "x.npy", x)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for variant in (np.asfortranarray(x), np.repeat(x, 2, 2)[..., ::2], x.astype(">f8"), x.tolist(), unaligned, mapped):
        assert np.array_equal(function(variant), function(x))
        assert np.array_equal(variant, x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: tensor.centre(x, "overall"), "kind must be one of"),
        (lambda x: tensor.centre(x[0]), "x must have from 2"),
        (lambda x: tensor.centre(x[:0]), "x has an empty mode"),
        (lambda x: tensor.centre(x + 1j), "x must hold real numbers"),
        (lambda x: tensor.centre(x, out=x.astype("f4")), "out must be float64"),
        (lambda x: tensor.flatten(x, [0, -2]), "keep names a mode twice"),
        (lambda x: tensor.flatten(x, [2]), "keep must be from -2 to 1"),
        (lambda x: tensor.mode_dot(x, x, 0), r"matrix has shape \(2, 3\), but mode 0"),
        (lambda x: tensor.multi_mode_dot(x, [None]), "matrices must have an entry for each of the 2 modes"),
        (lambda x: tensor.filter_state(x, filters=[None, x]), r"filters\[1\] must be square"),
        (lambda x: tensor.filter_state(x * np.nan), "x holds NaN"),
        (lambda x: tensor.hosvd(x * np.inf, [1, 1]), "x holds NaN or infinity"),
        (lambda x: tensor.hosvd(x, [1, 0]), r"ranks\[1\] must be at least 1"),
        (lambda x: tensor.query(x, [[0, 0]], [2, 4]), "mode 1 of x has 3"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(np.ones((2, 3)))

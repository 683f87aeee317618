import tracemalloc

import numpy as np
import pytest
import pyttb
import reference
import tensorly
from hypothesis import given
from strategies import assert_close, rngs, tensors, threads

from cmf_core import tensor


@given(tensors(most_cells=20_000), threads, rngs)
def test_factors_are_leading_eigenvectors(vector_path, eager_threads, x, n_threads, rng):
    ranks = [rng.choice([1, 3, dim, dim + 5]) for dim in x.shape]
    core, factors = tensor.hosvd(x, ranks, n_threads=n_threads)
    assert core.shape == tuple(np.minimum(ranks, x.shape))
    for mode, factor in enumerate(factors):
        unfolding = reference.unfold(x.astype(float), mode)
        values = np.linalg.eigvalsh(unfolding @ unfolding.T)[::-1][: factor.shape[1]]
        assert_close(factor.T @ factor, np.eye(len(values)))
        assert_close(factor * values.astype(x.dtype), unfolding @ (unfolding.T @ factor), values[0])
    assert_close(core, reference.multi_mode_dot(x, [factor.T for factor in factors]))


def test_agrees_with_tensorly_and_pyttb():
    x, ranks = np.random.default_rng(0).random((5, 40, 9, 6)), [2, 4, 5, 3]
    ours = tensorly.tucker_to_tensor(tensor.hosvd(x, ranks))
    assert_close(ours, pyttb.hosvd(pyttb.tensor(x), 0, verbosity=0, ranks=ranks, sequential=False).full().data)
    assert_close(ours, tensorly.tucker_to_tensor(tensorly.decomposition.tucker(x, ranks, n_iter_max=0, init="svd")))


def test_signs_do_not_depend_on_threads_or_scale(eager_threads):
    x = np.random.default_rng(0).standard_normal((30, 20, 10))
    for one, other in zip(tensor.hosvd(x, [5] * 3, n_threads=1)[1], tensor.hosvd(-3 * x, [5] * 3)[1], strict=True):
        assert np.allclose(one, other)


@pytest.mark.parametrize("fill", [0.0, 1.0])
def test_ranks_above_the_tensors_own(fill):
    x = np.full((40, 3, 4), fill)
    assert_close(tensorly.tucker_to_tensor(tensor.hosvd(x, [4, 9, 9])), x, 1)


@pytest.mark.parametrize(("shape", "n_events"), [((4, 9, 7), 200), ((2, 600, 30), 5000), ((50, 3), 4)])
def test_sparse_hosvd_matches_dense(shape, n_events):
    rng = np.random.default_rng(0)
    codes, weights, ranks = rng.integers(shape, size=(n_events, len(shape))), rng.random(n_events), [6] * len(shape)
    core, factors = tensor.sparse_hosvd(codes, shape, ranks, weights)
    expected = tensor.hosvd(tensor.accumulate(codes, shape, weights), ranks)
    assert core.shape == expected[0].shape
    assert np.allclose(tensorly.tucker_to_tensor((core, factors)), tensorly.tucker_to_tensor(expected))
    for factor in factors:
        assert np.allclose(factor.T @ factor, np.eye(factor.shape[1]))


def test_sparse_hosvd_never_builds_the_tensor_and_repeats():
    shape = (50_000,) * 5
    codes = np.random.default_rng(0).integers(shape, size=(2000, 5))
    tensor.sparse_hosvd(codes, shape, [3] * 5)
    tracemalloc.start()
    first = tensor.sparse_hosvd(codes, shape, [3] * 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 << 20
    assert np.array_equal(first[1][0], tensor.sparse_hosvd(codes, shape, [3] * 5)[1][0])


def test_each_factors_largest_entry_is_positive():
    for factor in tensor.hosvd(np.random.default_rng(0).standard_normal((300, 9, 10)), [8] * 3)[1]:
        assert (factor.max(axis=0) > -factor.min(axis=0)).all()

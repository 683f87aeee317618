import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from strategies import dtypes, rngs, sparse, threads

from cmf_core.flattenings.sparse import Sparse
from cmf_core.serving.additions import Addition, CandidateIndex
from cmf_core.serving.top_k import Block, Candidates, top_k


@given(
    rngs, dtypes, threads, st.sampled_from([1, 5, 50, 103]), st.sampled_from([1, 31, 512, 1100]), st.integers(1, 40),
    st.lists(st.booleans(), min_size=4, max_size=4),
)  # fmt: skip
def test_matches_a_stable_sort(vector_path, eager_threads, rng, dtype, n_threads, n_rows, size, k, parts):
    """Small whole numbers make every sum exact, and ties common."""

    def whole(*shape, density=1.0):
        return (rng.integers(-3, 4, shape) * (rng.random(shape) < density)).astype(dtype)

    dense, picking, adding, excluding = parts
    left, right, picks, table = whole(n_rows, 7), whole(size, 7), whole(n_rows, 9, density=0.5), whole(9, size)
    selector, addition = whole(n_rows, 11, density=0.3), whole(11, size, density=0.1)
    banned = rng.random((n_rows, size)) < 0.5 * excluding
    full = dense * left @ right.T + picking * picks @ table + adding * selector @ addition
    full[banned] = -np.inf

    def block(start, stop):
        rows = slice(start, stop)
        return Block(left[rows], sp.csr_array(picks[rows]) if picking else None, [sparse(selector[rows])] * adding)

    candidates = Candidates(size, dtype, right if dense else None, table, [Addition(sparse(addition, dtype))] * adding)
    excluded = (Sparse.picking(np.arange(n_rows, dtype=np.int32)), sp.csr_array(banned)) if excluding else None
    scores, best = top_k(candidates, block, n_rows, k, excluded, n_threads)
    order = np.argsort(-full, axis=1, kind="stable")[:, :k]
    expected = np.take_along_axis(full, order, 1)
    assert np.array_equal(scores, expected)
    assert np.array_equal(best, np.where(np.isinf(expected), -1, order))


@given(rngs, st.sampled_from([2, 40, 1500]), st.sampled_from([1, 30, 1200]), st.booleans())
def test_a_table_by_code_reaches_each_codes_candidates(vector_path, rng, n_codes, size, distinct):
    codes = rng.permutation(n_codes)[:size] if distinct else rng.integers(-1, n_codes, size)
    table = rng.integers(-3, 4, (12, n_codes)) * (rng.random((12, n_codes)) < 0.4)
    candidates = Candidates(len(codes), np.float32, additions=[Addition(sparse(table), CandidateIndex(codes, n_codes))])
    for density in (0, 0.05, 0.5, 0.5, 0.05):  # a table that has been read enough is laid out whole
        selector = rng.integers(-3, 4, (4, 12)) * (rng.random((4, 12)) < density)
        block, full = Block(selectors=[sparse(selector)]), selector @ table[:, codes] * (codes >= 0)
        scores, best = top_k(candidates, lambda *_, block=block: block, 4, len(codes), None, 1)
        assert np.array_equal(best, np.argsort(-full, axis=1, kind="stable"))
        assert np.array_equal(scores, np.take_along_axis(full, best, 1))


def test_long_rows_and_shared_codes_both_stay_small():
    """The kernel keeps a cursor for each entry of the left matrix, and both matrices are held in memory."""
    size, selector = 20_000, Sparse.picking(np.arange(300, dtype=np.int32))
    by_item = Addition(sparse(np.ones((2, size))), CandidateIndex(np.arange(size)[::-1], size))
    assert [len(m.columns) for m in by_item.product(selector._replace(columns=selector.columns % 2))] == [300, 2 * size]
    for n_labels in (5, 600):
        by_attribute = Addition(sparse(np.ones((300, n_labels))), CandidateIndex(np.arange(size) % n_labels, n_labels))
        assert [len(m.columns) for m in by_attribute.product(selector)] == [300 * n_labels, size]

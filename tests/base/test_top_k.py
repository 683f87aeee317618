import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from strategies import dtypes, rngs, threads

from cmf_core.base.sparse import Sparse
from cmf_core.base.top_k import Block, Candidates, top_k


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
        return Block(
            left[rows], sp.csr_array(picks[rows]) if picking else None, [sp.csr_array(selector[rows])] * adding
        )

    candidates = Candidates(size, dtype, right if dense else None, table, [sp.csr_array(addition)] * adding)
    excluded = (Sparse.picking(np.arange(n_rows, dtype=np.int32)), sp.csr_array(banned)) if excluding else None
    scores, best = top_k(candidates, block, n_rows, k, excluded, n_threads)
    order = np.argsort(-full, axis=1, kind="stable")[:, :k]
    expected = np.take_along_axis(full, order, 1)
    assert np.array_equal(scores, expected)
    assert np.array_equal(best, np.where(np.isinf(expected), -1, order))

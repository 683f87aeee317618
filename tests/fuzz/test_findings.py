"""What the fuzzers and sanitizers have found, each in its smallest form."""

import numpy as np
import pytest
import scipy.sparse as sp

from cmf_core import tensor


@pytest.mark.parametrize("shape", [(1, 2, 0), (1, 3, 3), (4,)])
def test_blocks_that_do_not_tile_a_sparse_matrix_are_refused(shape):
    index = sp.bsr_array((np.ones((1, 2, 2)), [0], [0, 1, 1]), shape=(4, 4))
    index.data, index.indptr = np.ones(shape), index.indptr[:2]
    with pytest.raises(ValueError, match="malformed"):
        tensor.accumulate([[3, 0]], [index, 1])

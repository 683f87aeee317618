"""Random tensors for property-based tests, and a comparison that knows their precision."""

import math

import numpy as np
import scipy.sparse as sp
from hypothesis import strategies as st

from cmf_core.flattenings.sparse import Sparse

dtypes = st.sampled_from([np.float64, np.float32])
threads = st.integers(1, 3)
kinds = st.sampled_from(["slice", "fibre"])
rngs = st.integers(0, 2**32).map(np.random.default_rng)


@st.composite
def shapes(draw, most_cells=60_000, sizes=(1, 2, 3, 4, 5, 7, 8, 13, 19, 32, 67, 130, 300)):
    shape = []
    for _ in range(draw(st.integers(2, 8))):
        shape.append(draw(st.sampled_from([size for size in sizes if size * math.prod(shape) <= most_cells])))
    return tuple(draw(st.permutations(shape)))


@st.composite
def tensors(draw, **options):
    """Like a state: not negative, and of unit length."""
    x = draw(rngs).random(draw(shapes(**options))) ** 3 + 1e-3
    return (x / np.linalg.norm(x)).astype(draw(dtypes))


def sparse(matrix, dtype=np.float32):
    return Sparse.of(sp.csr_array(matrix), dtype)


def assert_close(actual, expected, scale=None):
    tolerance = 1e-4 if actual.dtype == np.float32 else 1e-11
    assert actual.shape == np.shape(expected)
    scale = np.abs(expected).max(initial=0) if scale is None else scale
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale + 1e-30)

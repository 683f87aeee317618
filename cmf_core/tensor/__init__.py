"""The paper's operations on arrays: no labels, no tables."""

from cmf_core.tensor.centring import centre
from cmf_core.tensor.decomposition import hosvd
from cmf_core.tensor.events import accumulate, query
from cmf_core.tensor.filters import covariance_filters, filter_state
from cmf_core.tensor.flattening import flatten
from cmf_core.tensor.indexing import random_index
from cmf_core.tensor.products import mode_dot, multi_mode_dot
from cmf_core.tensor.sparse_decomposition import sparse_hosvd

__all__ = [
    "accumulate",
    "centre",
    "covariance_filters",
    "filter_state",
    "flatten",
    "hosvd",
    "mode_dot",
    "multi_mode_dot",
    "query",
    "random_index",
    "sparse_hosvd",
]

"""The paper's operations on arrays: no labels, no tables."""

from cmf_core.tensor._centre import centre
from cmf_core.tensor._events import accumulate, query
from cmf_core.tensor._filters import covariance_filters, filter_state
from cmf_core.tensor._flatten import flatten
from cmf_core.tensor._hosvd import hosvd
from cmf_core.tensor._products import mode_dot, multi_mode_dot
from cmf_core.tensor._random_index import random_index
from cmf_core.tensor._sparse_hosvd import sparse_hosvd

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

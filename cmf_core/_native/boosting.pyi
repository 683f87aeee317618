from cmf_core._types import Array

TREE_LEAVES: int
N_BINS: int

def polynomial(
    out: Array,
    features: Array,
    intercept: float,
    slope: float,
    centres: Array,
    scales: Array,
    limit: float,
    coefficients: Array,
) -> None: ...
def to_bins(features: Array, edges: Array, bins: Array, n_threads: int) -> None: ...
def grow_tree(
    bins: Array,
    features: Array,
    slopes: Array,
    prior: float,
    splits_on: Array,
    cuts: Array,
    nodes: Array,
    leaves: Array,
    n_threads: int,
) -> None: ...
def add_trees(out: Array, features: Array, splits_on: Array, thresholds: Array, leaves: Array) -> None: ...

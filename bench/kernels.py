"""The tensor functions beside the fastest baseline, in float64 with validation included.

python bench/kernels.py [paper] [log] [wide] [OPERATION ...]
"""

import baselines as peer
import numpy as np
from _timing import fair_environment, median_time, print_header, print_row, race, show_time, verdict, wanted

from cmf_core import tensor

RANKS = (2, 18, 24, 8)
TARGETS = {
    "accumulate": {"paper": 2, "log": 10},
    "query": {"paper": 2, "log": 10},
    "centre": {"paper": 4, "log": 4, "wide": 4},
    "centre-fibre": {"paper": 4, "log": 4, "wide": 4},
    "filter_state": {"paper": 4, "log": 3, "wide": 1.8},
    "hosvd": {"paper": 1.5, "log": 1.5, "wide": 1.5},
    "multi_mode_dot": {"paper": 1.5, "log": 1, "wide": 0.9},
}


def contests(workload):
    """For each operation, our call and its peers'."""
    if workload == "wide":
        x = np.sqrt(np.random.default_rng(0).random((2, 1024, 1024, 19)) / 2e7)
    else:
        codes, queries, indexes = peer.workload(workload)
        x = np.sqrt(tensor.accumulate(codes, indexes) / len(codes))
    filters = tensor.covariance_filters(x)
    return x, {
        "accumulate": (
            lambda: tensor.accumulate(codes, indexes),
            {
                "Numba": lambda: peer.accumulate_numba(codes, indexes),
                "NumPy": lambda: peer.accumulate_numpy(codes, indexes),
            },
        ),
        "query": (
            lambda: tensor.query(x, queries, indexes),
            {
                "Numba": lambda: peer.query_numba(x, queries, indexes),
                "NumPy": lambda: peer.query_numpy(x, queries, indexes),
            },
        ),
        "centre": (lambda: tensor.centre(x), {"NumPy": lambda: peer.centre_numpy(x)}),
        "centre-fibre": (lambda: tensor.centre(x, "fibre"), {"NumPy": lambda: peer.centre_numpy(x, "fibre")}),
        "filter_state": (lambda: tensor.filter_state(x), {"NumPy": lambda: peer.filter_state_numpy(x)}),
        "hosvd": (
            lambda: tensor.hosvd(x, RANKS),
            {"NumPy": lambda: peer.hosvd_numpy(x, RANKS), "pyttb": lambda: peer.hosvd_pyttb(x, RANKS)},
        ),
        "multi_mode_dot": (
            lambda: tensor.multi_mode_dot(x, filters),
            {
                "NumPy": lambda: peer.multi_mode_dot_numpy(x, filters),
                "TensorLy": lambda: peer.multi_mode_dot_tensorly(x, filters),
            },
        ),
    }


def square_gemm_time(flops):
    square = np.random.default_rng(0).random((3072, 3072))
    return flops * median_time(lambda: square @ square) / (2 * len(square) ** 3)


def main():
    print_header("workload", "operation", "cmf-core", "fastest peer", "ratio", "target", "")
    for workload in wanted(["paper", "log", "wide"]):
        x, calls = contests(workload)
        for operation in wanted(list(TARGETS)):
            if workload not in TARGETS[operation]:
                continue
            ours, peers = calls[operation]
            if (workload, operation) == ("wide", "multi_mode_dot"):
                mine, name, theirs = median_time(ours), "square GEMM", square_gemm_time(2 * x.size * sum(x.shape))
            else:
                mine, name, theirs = race(ours, peers)
            target = TARGETS[operation][workload]
            print_row(
                workload, operation, show_time(mine), f"{name} {show_time(theirs)}",
                f"{theirs / mine:.2f}x", f"{target}x", verdict(theirs / mine >= target),
            )  # fmt: skip


if __name__ == "__main__":
    fair_environment()
    main()

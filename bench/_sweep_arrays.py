"""The sweep's cases for `cmf_core.tensor`."""

from functools import partial

import _any_order as any_order
import baselines
import numpy as np
import scipy.sparse as sp
from _cases import Case

from cmf_core import tensor

RNG = np.random.default_rng(0)

# Each mode is a size, for an exact one, or (labels, dim, nnz).
LOGS = [
    ("order 2, 1500x700, nnz 8", 300_000, [(40_000, 1500, 8), (8000, 700, 8)], {}),
    ("order 3, no exact mode", 800_000, [(12_000, 53, 4), (3000, 71, 2), (1500, 29, 3)], {}),
    ("order 4, nnz 1, exact last, 6M", 6_000_000, [(20_000, 131, 1), (5000, 83, 1), 5, 4], {}),
    ("order 4, weights, exact first", 2_000_000, [3, 13, (60_000, 181, 4), (9000, 149, 4)], {"weighted": True}),
    ("order 5, a hot label, float32", 2_000_000, [(7000, 93, 4), (4000, 77, 3), 11, 2, 3], {"hot": True, "dtype": "f"}),
    ("order 7, tiny dims", 400_000, [4, (80, 6, 2), 3, (120, 8, 3), 2, (60, 7, 2), 5], {}),
    ("order 4, 200 events", 200, [3, (700, 41, 4), (2100, 27, 4), 6], {}),
]


def random_log(n_events, modes, hot=False):
    indexes = [
        sp.eye_array(mode, format="csr") if np.isscalar(mode) else tensor.random_index(*mode, seed=i)
        for i, mode in enumerate(modes)
    ]
    codes = RNG.integers([index.shape[0] for index in indexes], size=(n_events, len(modes)), dtype=np.int32)
    codes[RNG.random(n_events) < 0.9 * hot] = 0
    return codes, indexes


def random_tensor(shape, dtype=np.float64):
    x = RNG.random(shape)
    return (x / np.linalg.norm(x)).astype(dtype)


def event_cases():
    arguments = 1_000_000, 257, 6, 0
    peers = {"NumPy": partial(baselines.random_index, *arguments)}
    yield Case("random_index: 1M labels", partial(tensor.random_index, *arguments), peers)
    for title, n_events, modes, options in LOGS:
        codes, indexes = random_log(n_events, modes, options.get("hot", False))
        weights, dtype = RNG.random(n_events) if options.get("weighted") else None, options.get("dtype", float)
        adding = partial(tensor.accumulate, codes, indexes, weights, dtype=dtype)
        x = adding()
        peers = {"Numba": partial(any_order.accumulate_numba, codes, indexes, weights, dtype)}
        yield Case(f"accumulate: {title}", adding, peers, codes.nbytes + x.nbytes)
        peers = {"Numba": partial(any_order.query_numba, x, codes, indexes)}
        yield Case(f"query: {title}", partial(tensor.query, x, codes, indexes), peers, codes.nbytes)
    shape, ranks = (4201, 2503, 9), (12, 10, 3)
    arguments = (RNG.random((300_000, 3)) ** 2 * shape).astype(int), shape, ranks
    peers = {"SciPy": partial(baselines.sparse_hosvd_scipy, *arguments)}
    yield Case("sparse_hosvd: 4201x2503x9, 300,000 events", partial(tensor.sparse_hosvd, *arguments), peers)


def dense_cases():
    for shape in [(1203, 811), (53, 223, 97), (6, 4, 7, 5, 9, 3, 8, 5)]:
        yield from _pipeline_cases(random_tensor(shape))
    x = random_tensor((6, 4, 7, 5, 9, 3, 8, 5))
    peers = {"NumPy": partial(x.sum, (0, 2, 3, 5, 6))}
    yield Case("flatten: order 8 to 3", partial(tensor.flatten, x, [1, 4, 7]), peers, x.nbytes / 2)
    x, matrix = random_tensor((53, 223, 97)), RNG.random((17, 223))
    peers = {"NumPy": partial(np.matmul, matrix, x)}
    yield Case("mode_dot: 53x223x97 to 17", partial(tensor.mode_dot, x, matrix, 1), peers, 0, 34 * x.size)
    peers, flops = {"NumPy": partial(baselines.covariance_filters_numpy, x)}, x.size * sum(x.shape)
    yield Case("covariance_filters: 53x223x97", partial(tensor.covariance_filters, x), peers, 0, flops)
    filtering = partial(tensor.filter_state, x), {"NumPy": partial(baselines.filter_state_numpy, x)}
    yield Case("filter_state, one thread: 53x223x97", *filtering, 0, 3 * flops, n_threads=1)


def _pipeline_cases(x):
    title, flops = "x".join(map(str, x.shape)), x.size * sum(x.shape)  # of the Gram matrices; products take twice that
    ranks, filters = [min(dim, 9) - 1 for dim in x.shape], [RNG.random((dim, dim)) for dim in x.shape]
    for kind in ("slice", "fibre"):
        peers = {"NumPy": partial(baselines.centre_numpy, x, kind)}
        yield Case(f"centre, {kind}: {title}", partial(tensor.centre, x, kind), peers, x.nbytes)
    peers = {
        "NumPy": partial(baselines.multi_mode_dot_numpy, x, filters),
        "TensorLy": partial(baselines.multi_mode_dot_tensorly, x, filters),
    }
    yield Case(f"multi_mode_dot: {title}", partial(tensor.multi_mode_dot, x, filters), peers, x.nbytes, 2 * flops)
    peers = {"NumPy": partial(baselines.filter_state_numpy, x)}
    least = 3 * x.size * sum(min(dim, x.size // dim) for dim in x.shape)  # a long mode can use the other side's
    yield Case(f"filter_state: {title}", partial(tensor.filter_state, x), peers, x.nbytes, least)
    peers = {"NumPy": partial(baselines.hosvd_numpy, x, ranks), "pyttb": partial(baselines.hosvd_pyttb, x, ranks)}
    yield Case(f"hosvd: {title}", partial(tensor.hosvd, x, ranks), peers, x.nbytes)


def growing_jobs():
    codes, indexes = random_log(10_000_000, [3, (9000, 101, 4), (7000, 99, 4), 7])
    x, blocks = tensor.accumulate(codes, indexes), random_tensor((4000, 301, 113))
    return {
        "accumulate, 1M events": lambda n: tensor.accumulate(codes[: n * 10**6], indexes),
        "query, 1M events": lambda n: tensor.query(x, codes[: n * 10**6], indexes),
        "centre, 11 MB (in cache)": lambda n: tensor.centre(blocks[: n * 40]),
        "NumPy's copy, 11 MB (in cache)": lambda n: blocks[: n * 40].copy(),
        "centre, 109 MB": lambda n: tensor.centre(blocks[: n * 400]),
    }

"""Inputs that nothing was tuned for, each beside its fastest peer and its physical limit; then cliffs and overheads.

python bench/sweep.py [events] [dense] [tables] [float32] [growth] [threads] [imports]

A case is met at twice its peer's speed, or at 85% of the limit: the time to copy its data, or to do its
multiply-adds at square GEMM's rate.
"""

import subprocess
import sys
import tracemalloc
import warnings
from functools import cache, partial

import _any_order as any_order
import baselines
import numba
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp
from _logs import named, string_log
from _timing import best_time, fair_environment, fastest, print_header, print_row, show_time, verdict, wanted
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from cmf_core import CMF, UnknownLabelsWarning, tensor

RNG = np.random.default_rng(0)
quickly = partial(best_time, seconds=0.2)


@cache
def machine():
    """Bytes copied and float64 flops in a second."""
    square, source, target = RNG.random((2048, 2048)), np.ones(1 << 24), np.ones(1 << 24)
    return source.nbytes / quickly(lambda: np.copyto(target, source)), 2 * 2048**3 / quickly(lambda: square @ square)


def case(title, ours, peers, n_bytes=0, flops=0):
    name, theirs = fastest(peers, seconds=0.2)
    mine, limit = quickly(ours), max(n_bytes / machine()[0], flops / machine()[1])
    met = theirs >= 2 * mine or limit >= 0.85 * mine
    print_row(
        title,
        show_time(mine),
        f"{name} {show_time(theirs)}",
        f"{theirs / mine:.1f}x",
        f"{limit / mine:.0%}" if limit else "",
        verdict(met),
    )


def random_log(n_events, modes, hot=False):
    """Each mode is a size, for an exact one, or (labels, dim, nnz)."""
    indexes = [
        sp.eye_array(mode, format="csr") if np.isscalar(mode) else tensor.random_index(*mode, seed=i)
        for i, mode in enumerate(modes)
    ]
    codes = RNG.integers([index.shape[0] for index in indexes], size=(n_events, len(modes)), dtype=np.int32)
    codes[RNG.random(n_events) < 0.9 * hot] = 0
    return codes, indexes


def events():
    for title, n_events, modes, options in [
        ("order 2, dims 2001, nnz 16", 200_000, [(50_000, 2001, 16), (9000, 1500, 16)], {}),
        ("order 3, no exact mode", 1_000_000, [(9000, 61, 4), (7000, 47, 3), (999, 33, 2)], {}),
        ("order 4, nnz 1, 10M events", 10_000_000, [(9000, 101, 1), (7000, 99, 1), 7, 3], {}),
        ("order 4, weights, exact first", 3_000_000, [5, 11, (90_000, 201, 4), (7000, 173, 4)], {"weighted": True}),
        (
            "order 4, one hot label, float32",
            3_000_000,
            [(9000, 127, 4), (7000, 127, 4), 19, 2],
            {"hot": True, "dtype": np.float32},
        ),
        ("order 8, tiny dims", 500_000, [3, (99, 7, 2), 2, (99, 5, 2), 4, (99, 9, 3), 3, (99, 6, 2)], {}),
        ("order 4, 100 events", 100, [2, (900, 33, 4), (1700, 31, 4), 5], {}),
    ]:
        codes, indexes = random_log(n_events, modes, options.get("hot", False))
        weights, dtype = RNG.random(n_events) if options.get("weighted") else None, options.get("dtype", np.float64)
        adding = partial(tensor.accumulate, codes, indexes, weights, dtype=dtype)
        x = adding()
        peer = partial(any_order.accumulate_numba, codes, indexes, weights, dtype)
        case(f"accumulate: {title}", adding, {"Numba": peer}, codes.nbytes + x.nbytes)
        peer = partial(any_order.query_numba, x, codes, indexes)
        case(f"query: {title}", partial(tensor.query, x, codes, indexes), {"Numba": peer}, codes.nbytes)


def random_tensor(shape, dtype=np.float64):
    x = RNG.random(shape)
    return (x / np.linalg.norm(x)).astype(dtype)


def dense():
    for shape in [(1501, 997), (37, 301, 113), (7, 5, 6, 3, 8, 5, 4, 9)]:
        x, title = random_tensor(shape), "x".join(map(str, shape))
        ranks, filters, flops = (
            [min(dim, 9) - 1 for dim in shape],
            [RNG.random((d, d)) for d in shape],
            2 * x.size * sum(shape),
        )
        for kind in ("slice", "fibre"):
            case(
                f"centre, {kind}: {title}",
                partial(tensor.centre, x, kind),
                {"NumPy": partial(baselines.centre_numpy, x, kind)},
                x.nbytes,
            )
        peers = {
            "NumPy": partial(baselines.multi_mode_dot_numpy, x, filters),
            "TensorLy": partial(baselines.multi_mode_dot_tensorly, x, filters),
        }
        case(f"multi_mode_dot: {title}", partial(tensor.multi_mode_dot, x, filters), peers, x.nbytes, flops)
        case(
            f"filter_state: {title}",
            partial(tensor.filter_state, x),
            {"NumPy": partial(baselines.filter_state_numpy, x)},
            x.nbytes,
            1.5 * flops,
        )
        peers = {"NumPy": partial(baselines.hosvd_numpy, x, ranks), "pyttb": partial(baselines.hosvd_pyttb, x, ranks)}
        case(f"hosvd: {title}", partial(tensor.hosvd, x, ranks), peers, x.nbytes, flops / 2)
    case(
        f"flatten: {title}",
        partial(tensor.flatten, x, [1, 4, 7]),
        {"NumPy": lambda: x.sum((0, 2, 3, 5, 6))},
        x.nbytes / 2,
    )
    x = random_tensor((37, 301, 113))
    with threadpool_limits(1):
        case(
            "filter_state, one thread: 37x301x113",
            partial(tensor.filter_state, x),
            {"NumPy": partial(baselines.filter_state_numpy, x)},
        )


def plain_fit(frame):
    """With pandas and the baselines. Returns the filtered state, and each mode's labels and rows."""
    codes, labels = zip(*(pd.factorize(frame[name]) for name in frame), strict=True)
    indexes = [
        baselines.random_index(len(own), 64, 4, 0) if len(own) > 64 else sp.eye_array(len(own), format="csr")
        for own in labels
    ]
    x = baselines.accumulate_numba(np.stack(codes, 1), indexes)
    return baselines.filter_state_numpy(np.sqrt(x / len(frame))), labels, [index.sqrt() for index in indexes]


def plain_query(model, frame):
    """An unknown label reads the first label's row, which is less work than the method asks."""
    x, labels, rows = model
    codes = [own.get_indexer(frame[name]).clip(0) for name, own in zip(frame, labels, strict=True)]
    return baselines.query_numba(x, np.stack(codes, 1), rows)


def tables():
    arrow = string_log(1_000_000, n_users=20_000, n_items=5000)
    frame = arrow.to_pandas()
    rows = list(frame[:200_000].itertuples(index=False))
    lists = frame[:200_000].assign(genre=[(genre, "other") for genre in frame["genre"][:200_000]])
    for title, table, as_frame in [
        ("Arrow, 1M", arrow, lambda: frame),
        ("pandas categories, 1M", frame.astype("category"), partial(lambda f: f, frame.astype("category"))),
        ("tuples, 200,000", rows, lambda: pd.DataFrame(rows)),
        ("two labels a cell, 200,000", lists, lambda: lists.explode("genre")),
    ]:
        case(
            f"CMF.fit: {title}",
            lambda t=table: CMF().fit(t).query(rows[0]),
            {"pandas + Numba": lambda f=as_frame: plain_fit(f())},
        )
    model, plain = CMF().fit(frame), plain_fit(frame)
    unknown = frame.assign(user=named("user_", RNG.integers(40_000, size=len(frame))).to_pandas())
    for title, queried, table, same in [
        ("Polars, 1M", model, pl.from_arrow(arrow), frame),
        ("half the users unknown, 1M", model, unknown, unknown),
        ("reduced, 1M", model.reduce({"user": 8, "item": 8}), frame, frame),
        ("pandas, 100", model, frame[:100], frame[:100]),
        ("one tuple", model, tuple(rows[0]), frame[:1]),
    ]:
        case(
            f"CMF.query: {title}", partial(queried.query, table), {"pandas + Numba": partial(plain_query, plain, same)}
        )


def float32():
    print_header("2x256x256x19", "float64", "float32", "ratio", "1.6x")
    x = random_tensor((2, 256, 256, 19))
    filters = tensor.covariance_filters(x)
    stages = {
        "centre": tensor.centre,
        "covariance_filters": tensor.covariance_filters,
        "multi_mode_dot": partial(tensor.multi_mode_dot, matrices=filters),
        "filter_state": tensor.filter_state,
        "hosvd": partial(tensor.hosvd, ranks=(2, 18, 24, 8)),
    }
    for name, stage in stages.items():
        wide, narrow = (quickly(partial(stage, x.astype(dtype))) for dtype in (np.float64, np.float32))
        print_row(name, show_time(wide), show_time(narrow), f"{wide / narrow:.2f}x", verdict(wide >= 1.6 * narrow))


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth():
    print_header("ten times the input", "time", "traced memory", "at most 12x")
    codes, indexes = random_log(10_000_000, [3, (9000, 101, 4), (7000, 99, 4), 7])
    x, log = tensor.accumulate(codes, indexes), string_log(10_000_000)
    model, blocks = CMF().fit(log), {n: random_tensor((n * 40, 301, 113)) for n in (1, 10)}
    for name, job in {
        "accumulate, 1M to 10M": lambda n: tensor.accumulate(codes[: n * 10**6], indexes),
        "query, 1M to 10M": lambda n: tensor.query(x, codes[: n * 10**6], indexes),
        "centre, 11 MB to 109 MB": lambda n: tensor.centre(blocks[n]),
        "CMF.fit, 1M to 10M": lambda n: CMF().fit(log[: n * 10**6]),
        "CMF.query, 1M to 10M": lambda n: model.query(log[: n * 10**6]),
    }.items():
        ratios = [measure(partial(job, 10)) / measure(partial(job, 1)) for measure in (quickly, peak_bytes)]
        print_row(name, *(f"{ratio:.1f}x" for ratio in ratios), verdict(max(ratios) <= 12))


def fit_and_query_time(n_threads):
    log = string_log(1_000_000)
    return best_time(lambda: CMF(n_threads=n_threads).fit(log).query(log), 1)


def threads():
    print_header("CMF fit and query, 1M", "time", "to compare", "at most 1.2x")
    cores = numba.config.NUMBA_NUM_THREADS
    in_workers = [max(Parallel(cores)(delayed(fit_and_query_time)(n) for _ in range(cores))) for n in (None, 1)]
    for title, mine, base in [
        ("64 threads, against the default", fit_and_query_time(64), fit_and_query_time(None)),
        ("the default in each joblib worker, against one thread there", *in_workers),
    ]:
        print_row(title, show_time(mine), show_time(base), verdict(mine <= 1.2 * base))


def imports():
    print_header("start-up", "time", "what it needs", "added", "under 50 ms")
    for title, ours, needed in [
        ("import cmf_core.tensor", ["-c", "import cmf_core.tensor"], "import numpy, scipy.sparse"),
        ("cmf-core --help", ["-m", "cmf_core", "--help"], "import argparse"),
    ]:
        run = partial(subprocess.run, check=True, capture_output=True)
        mine, base = (best_time(partial(run, [sys.executable, "-P", *words]), 1.5) for words in (ours, ["-c", needed]))
        print_row(title, show_time(mine), show_time(base), f"{(mine - base) * 1e3:.0f} ms", verdict(mine - base < 0.05))


if __name__ == "__main__":
    fair_environment()
    warnings.simplefilter("ignore", UnknownLabelsWarning)
    parts = wanted(["events", "dense", "tables", "float32", "growth", "threads", "imports"])
    if {"events", "dense", "tables"} & set(parts):
        print_header("case", "cmf-core", "fastest peer", "ratio", "of the limit", "")
    for part in parts:
        globals()[part]()

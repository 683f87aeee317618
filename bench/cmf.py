"""CMF on tables: fitting, streaming, single queries and top-k lists.

python bench/cmf.py [fit] [stream] [single] [recommend]
"""

import time
from functools import partial

import numpy as np
from _logs import string_log
from _timing import fair_environment, in_fresh_process, median_time, print_header, print_row, show_time, verdict, wanted

from cmf_core import CMF


def fit():
    import baselines
    import pandas as pd
    import polars as pl
    import scipy.sparse as sp

    def peer(frame):
        codes, labels = zip(*(pd.factorize(frame[name]) for name in frame), strict=True)
        sizes = enumerate(map(len, labels))
        indexes = [baselines.random_index(n, 64, 4, i) if n > 64 else sp.eye_array(n, format="csr") for i, n in sizes]
        x = baselines.accumulate_numba(np.stack(codes, 1), indexes)
        return baselines.filter_state_numpy(np.sqrt(x / len(frame)))

    def ours(frame):
        return CMF().fit(frame).query(frame[:1])  # the query builds the filters

    table = string_log(10_000_000)
    frames = {"pandas": table.to_pandas(), "Polars": pl.from_arrow(table)}
    theirs = median_time(partial(peer, frames["pandas"]))
    print_header("fit of 10M rows of text", "cmf-core", "factorize + baselines", "ratio", "target", "")
    for name, frame in frames.items():
        mine = median_time(partial(ours, frame))
        print_row(name, show_time(mine), show_time(theirs), f"{theirs / mine:.1f}x", "3x", verdict(theirs >= 3 * mine))


def stream_seconds(n_batches):
    model, spent = CMF(), 0.0
    for seed in range(n_batches):
        batch = string_log(1_000_000, seed)
        started = time.perf_counter()
        model.partial_fit(batch)
        spent += time.perf_counter() - started
    return spent


def stream():
    print_header("events, in batches of 1M", "time in partial_fit", "for each million", "peak memory", "under 1 GB")
    for millions in (10, 100):
        seconds, peak = in_fresh_process(stream_seconds, millions)
        print_row(
            f"{millions}M",
            show_time(seconds),
            show_time(seconds / millions),
            f"{peak / 1e6:.0f} MB",
            verdict(peak < 1e9),
        )


def single():
    table = string_log(1_000_000)
    full = CMF().fit(table)
    dicts = table[:2000].to_pylist()
    print_header("query", "a dict", "a tuple", "under 50 µs", "an event in a batch of 1M")
    for name, model in {"CMF": full, "reduced": full.reduce({"user": 18, "item": 24})}.items():
        forms = dicts, [tuple(event.values()) for event in dicts]
        times = [median_time(lambda query=model.query, form=form: list(map(query, form))) / len(form) for form in forms]
        batch = median_time(partial(model.query, table)) / len(table)
        print_row(name, *map(show_time, times), verdict(max(times) < 50e-6), f"{batch * 1e9:.0f} ns")


def recommend():
    import scipy.sparse as sp
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    n_users, n_items, rng = 100_000, 30_000, np.random.default_rng(0)
    items = np.concatenate([np.arange(n_items), (n_items * rng.random(2_000_000) ** 3).astype(int)])
    log = {"user": rng.integers(n_users, size=len(items)), "item": items}
    seen = sp.csr_matrix((np.ones(len(items), np.float32), (log["user"], items)), (n_users, n_items))

    def with_implicit(left, right):
        with threadpool_limits(1, "blas"):
            als = AlternatingLeastSquares(left.shape[1])
        als.user_factors, als.item_factors = left, right
        return als.recommend(np.arange(n_users), seen, N=10)

    def with_numpy(left, right):
        for start in range(0, n_users, 256):
            scores = left[start : start + 256] @ right.T
            scores[seen[start : start + 256].nonzero()] = -np.inf
            top = np.argpartition(scores, -10, axis=1)[:, -10:]
            np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), axis=1), 1)

    print_header("top 10 of 30,000 for 100,000", "cmf-core", "implicit", "NumPy", "ratio", "target", "")
    for title, width, ranks in (("CMF, 64 positions", 64, None), ("reduced to 32", 32, {"user": 32, "item": 32})):
        factors = [rng.standard_normal((size, width), np.float32) for size in (n_users, n_items)]
        peers = [median_time(partial(peer, *factors), 0.01, 1) for peer in (with_implicit, with_numpy)]
        for dtype in ("float32", "float64"):
            model = CMF(dims={"item": n_items}, dtype=dtype).fit(log)
            model = model.reduce(ranks) if ranks else model
            mine = median_time(partial(model.recommend, {"user": np.arange(n_users)}, "item", exclude=log), 0.01)
            ratio = min(peers) / mine
            print_row(
                f"{title}, {dtype}", show_time(mine), *map(show_time, peers), f"{ratio:.1f}x", "2x", verdict(ratio >= 2)
            )


if __name__ == "__main__":
    fair_environment()
    for part in wanted(["fit", "stream", "single", "recommend"]):
        globals()[part]()

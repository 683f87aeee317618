"""Inputs that nothing was tuned for, each beside its fastest peer and its physical limit; then cliffs and overheads.

python bench/sweep.py [events] [dense] [tables] [models] [commands] [float32] [growth] [threads] [busy] [cores]
    [imports]

A case is met at twice its peer's speed, or at 85% of the limit: the time to copy its data, to do its multiply-adds
at square GEMM's rate, or to read its file. Times are of the median call.
"""

import subprocess
import sys
import time
import tracemalloc
import warnings
from functools import partial
from timeit import timeit

import _sweep_arrays as arrays
import _sweep_commands as commands
import _sweep_models as models
import _sweep_tables as tables
import numpy as np
from _cases import COLUMNS, quickly, run_case
from _cores import cores
from _logs import string_log
from _timing import fair_environment, median_time, print_header, print_row, show_time, verdict, wanted
from joblib import Parallel, cpu_count, delayed

from cmf_core import CMF, CMFClassifier, CMFRanker, UnknownLabelsWarning, tensor

CASES = {
    "events": arrays.event_cases,
    "dense": arrays.dense_cases,
    "tables": tables.cases,
    "models": models.cases,
    "commands": commands.cases,
}


def float32():
    print_header("2x256x256x19", "float64", "float32", "ratio", "1.6x")
    x = arrays.random_tensor((2, 256, 256, 19))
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
    print_header("ten times the input of", "time", "traced memory", "at most 12x")
    for module in (arrays, tables, models):
        for name, job in module.growing_jobs().items():
            ratios = [measure(partial(job, 10)) / measure(partial(job, 1)) for measure in (quickly, peak_bytes)]
            judged = "for comparison" if name.startswith("NumPy") else verdict(max(ratios) <= 12)
            print_row(name, *(f"{ratio:.1f}x" for ratio in ratios), judged)


def fit_and_query_time(n_threads):
    log = string_log(1_000_000)
    return median_time(lambda: CMF(n_threads=n_threads).fit(log).query(log), 1)


def threads():
    print_header("CMF fit and query, 1M", "time", "to compare", "at most 1.2x")
    n_cores = cpu_count()

    def in_workers(n_threads):
        return max(Parallel(n_cores)(delayed(fit_and_query_time)(n_threads) for _ in range(n_cores)))

    for title, measure, counts in [
        ("64 threads, against the default", fit_and_query_time, (64, None)),
        ("the default in each joblib worker, against one thread there", in_workers, (None, 1)),
    ]:
        mine, base = np.median([[measure(count) for count in counts] for _ in range(3)], axis=0)  # in turns
        print_row(title, show_time(mine), show_time(base), verdict(mine <= 1.2 * base))


def short_calls():
    rng, log = np.random.default_rng(0), string_log(20_000, n_users=900, n_items=1500)
    state, X, liked = rng.random((2, 64, 64, 19)), log.drop_columns("liked"), rng.random(20_000) < 0.5
    indexes = [2, *(tensor.random_index(size, 64) for size in (900, 1500)), 19]
    codes = rng.integers([2, 900, 1500, 19], size=(90_000, 4), dtype=np.int32)
    classifier, ranker, users = CMFClassifier().fit(X, liked), CMFRanker().fit(X), X.select(["user"])[:100]

    def method(model, name, *arguments):
        return lambda n_threads: getattr(model.set_params(n_threads=n_threads), name)(*arguments)

    return {
        "accumulate": partial(tensor.accumulate, codes[:10_000], indexes),
        "query": partial(tensor.query, state, codes, indexes),
        "centre": partial(tensor.centre, state),
        "filter_state": partial(tensor.filter_state, state),
        "hosvd": partial(tensor.hosvd, state, (2, 18, 24, 8)),
        "CMF.fit": method(CMF(), "fit", log),
        "CMFClassifier.fit": method(CMFClassifier(), "fit", X, liked),
        "CMFClassifier.predict_proba": method(classifier, "predict_proba", X),
        "CMFClassifier.recommend": method(classifier, "recommend", users, "item"),
        "CMFRanker.fit": method(CMFRanker(), "fit", X),
        "CMFRanker.recommend": method(ranker, "recommend", users),
    }


def busy():
    """Means, since a few very late calls are the fault."""
    calls, spinning = short_calls(), [sys.executable, "-c", "while True: pass"]
    print_header("with another process on half the cores", "default", "one thread", "ratio", "at most 1.2x")
    neighbours = [subprocess.Popen(spinning) for _ in range(max(cpu_count() // 2, 1))]
    try:
        time.sleep(2)
        for name, call in calls.items():
            times, stop = [], time.perf_counter() + 1.5
            while len(times) < 3 or time.perf_counter() < stop:
                times.append([timeit(partial(call, n_threads=count), number=2) / 2 for count in (None, 1)])
            default, alone = np.mean(times, axis=0)
            print_row(
                name, show_time(default), show_time(alone), f"{default / alone:.2f}x", verdict(default <= 1.2 * alone)
            )
    finally:
        for neighbour in neighbours:
            neighbour.kill()


def added_time(needed, ours):
    """Timed within a new process, once that has loaded what is needed."""
    code = f"import sys, time, {needed}\nstart = time.perf_counter()\ntry: {ours}\n"
    code += "finally: print(time.perf_counter() - start, file=sys.stderr)"
    runs = (subprocess.run([sys.executable, "-Pc", code, "--help"], check=True, capture_output=True) for _ in range(5))
    return min(float(run.stderr) for run in runs)


def imports():
    print_header("start-up", "after", "adds", "under 50 ms")
    for title, needed, ours in [
        ("import cmf_core.tensor", "numpy, scipy.sparse", "import cmf_core.tensor"),
        ("cmf-core --help", "argparse", "import runpy; runpy.run_module('cmf_core', run_name='__main__')"),
    ]:
        added = added_time(needed, ours)
        print_row(title, needed, show_time(added), verdict(added < 0.05))


if __name__ == "__main__":
    fair_environment()
    warnings.simplefilter("ignore", UnknownLabelsWarning)
    checks = {check.__name__: check for check in (float32, growth, threads, busy, cores, imports)}
    parts = wanted([*CASES, *checks])
    if parts[0] in CASES:
        print_header(*COLUMNS)
    for part in parts:
        if part in checks:
            checks[part]()
        else:
            for case in CASES[part]():
                run_case(case)

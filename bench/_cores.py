"""How much of a large fit many cores could share, which can be measured on two."""

import sys
import time
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

from _logs import planted_log, rated_log
from _timing import median_times, print_header, print_row, show_time, verdict

from cmf_core import CMFClassifier, CMFRanker, native
from cmf_core.ranker.requests import Engine
from cmf_core.runtime import threads

WAYS = 16
# Each kernel that threads share, and how many ways a call is split.
KERNELS = {
    "pairs.multiply pairs.transpose pairs.scale neighbours.product neighbours.lagged counting.sort_runs "
    "counting.count_log products.mode_product": lambda *arguments: arguments[-1],
    "terms.sweep terms.subtract": lambda *arguments: len(arguments[-1][0]),
    "terms.sum_cells terms.sum_rows": lambda *arguments: len(arguments[-1]),
}


def unshared_seconds(fit):
    """Of a fit that is cut for 16 cores and run on one: the time outside the regions that split so many ways."""
    shared, depth = [0.0], [0]

    def timed(function, ways):
        def call(*arguments):
            wide, started = not depth[0] and ways(*arguments) >= WAYS, time.perf_counter()
            depth[0] += wide
            result = function(*arguments)
            depth[0] -= wide
            shared[0] += wide * (time.perf_counter() - started)
            return result

        return call

    original = threads.map_in_threads
    mapping = timed(original, lambda _, items, n_threads: min(len(items), n_threads))
    with ExitStack() as patches:
        change = lambda owner, name, value: patches.enter_context(patch.object(owner, name, value))  # noqa: E731
        change(threads, "usable_cores", lambda: WAYS)
        change(threads.load, "free_cores", lambda: 1)
        change(threads.load, "ALL", 1)
        change(Engine, "_run", timed(Engine._run, lambda _, requests, *rest: len(requests.users) // 4))
        for module in [own for own in sys.modules.values() if vars(own).get("map_in_threads") is original]:
            change(module, "map_in_threads", lambda function, items, n_threads: mapping(function, [*items], n_threads))
        for names, ways in KERNELS.items():
            for module, name in (own.split(".") for own in names.split()):
                change(getattr(native, module), name, timed(getattr(getattr(native, module), name), ways))
        started = time.perf_counter()
        fit(WAYS)
        return time.perf_counter() - started - shared[0]


def cores():
    rated, planted = rated_log(10_000_000), planted_log(10_000_000, 200_000, 100_000)
    fits = {
        "CMFClassifier": lambda n_threads: CMFClassifier(n_threads=n_threads).fit(*rated),
        "CMFRanker": lambda n_threads: CMFRanker(n_threads=n_threads).fit(planted),
    }
    print_header("fit of 10M events", "one thread", "two", "ratio", "1.7x", f"share that splits {WAYS} ways", "90%")
    for name, fit in fits.items():
        one, two = median_times(partial(fit, 1), partial(fit, 2), turns=1)
        share = 1 - unshared_seconds(fit) / one
        print_row(
            name, show_time(one), show_time(two), f"{one / two:.2f}x", verdict(one >= 1.7 * two),
            f"{share:.1%}", verdict(share >= 0.9),
        )  # fmt: skip

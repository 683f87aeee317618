import itertools
import os
import time
import warnings

import numpy as np
import pytest

from cmf_core.runtime import memory


@pytest.fixture
def fuzz(monkeypatch):
    """Run `case(rng)` for a fixed run of seeds, or for CMF_CORE_FUZZ_SECONDS. CMF_CORE_FUZZ_SEED is the first."""
    # The same refusals on every machine, and no case that fills its memory.
    monkeypatch.setattr(memory, "memory_limit", lambda: 1 << 27)

    def run(case, n_cases):
        first, seconds = int(os.environ.get("CMF_CORE_FUZZ_SEED", 0)), os.environ.get("CMF_CORE_FUZZ_SECONDS")
        seeds = range(first, first + n_cases)
        if seconds:
            end = time.monotonic() + float(seconds)
            seeds = itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(first))
        for seed in seeds:
            print(f"\rCMF_CORE_FUZZ_SEED={seed}", end="", flush=True)  # first, since a crash leaves no later chance
            with warnings.catch_warnings(action="ignore"):
                case(np.random.default_rng(seed))

    return run

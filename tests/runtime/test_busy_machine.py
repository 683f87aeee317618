import sys

import numpy as np
import pytest

from cmf_core import native, tensor
from cmf_core.runtime import load, threads


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says how busy each core is")
@pytest.mark.parametrize(
    ("own", "busy", "free"),
    [
        (0, [0.1, 0.1, 0, 0, 9], load.ALL),
        (7.9, [2, 2, 2, 2, 9], load.ALL),
        (2, [2, 2, 0, 0, 0], 3),
        (0, [2, 1, 1, 0, 0], 2),
        (0, [2, 2, 2, 2, 2], 1),
    ],
    ids=["idle", "busy with our own work", "one neighbour", "two that move about", "full"],
)
def test_cores_that_others_keep_busy_are_not_free(own, busy, free, monkeypatch):
    """Seconds out of two, on four allowed cores and one that is not."""
    monkeypatch.setattr(load, "_last", load._Reading(-2, 0, dict.fromkeys(range(5), 0), load.ALL))
    monkeypatch.setattr(load, "_read", lambda: load._Reading(0, own, dict(enumerate(busy)), load.ALL))
    monkeypatch.setattr(load.os, "sched_getaffinity", lambda _: {0, 1, 2, 3})
    assert load.free_cores() == free


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says how busy each core is")
def test_every_allowed_core_is_read():
    assert load._read().busy.keys() >= load.os.sched_getaffinity(0)


@pytest.mark.skipif(not native.runtime.openmp_version(), reason="this build has one thread")
def test_a_busy_machine_changes_no_bit(eager_threads, monkeypatch):
    rng, results, told = np.random.default_rng(0), [], []
    codes, weights = rng.integers([5, 300, 7], size=(20_000, 3)), rng.random(20_000)
    indexes, tell = [5, tensor.random_index(300, 16), 7], native.runtime.set_free_cores
    monkeypatch.setattr(native.runtime, "set_free_cores", lambda n: (told.append(n), tell(n)))
    for free in 1, 2, load.ALL:
        monkeypatch.setattr(threads.load, "free_cores", lambda free=free: free)
        state = tensor.filter_state(np.sqrt(tensor.accumulate(codes, indexes, weights, n_threads=4)), n_threads=4)
        results.append(tensor.query(state, codes, indexes, n_threads=4))
        assert told[-1] == free
    assert np.array_equal(results[:2], results[1:])

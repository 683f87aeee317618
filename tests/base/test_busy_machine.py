import sys

import numpy as np
import pytest

from cmf_core import _load, _native, _threads, tensor


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says how busy each core is")
@pytest.mark.parametrize(
    ("own", "busy", "free"),
    [
        (0, [0.1, 0.1, 0, 0, 9], _load.ALL),
        (7.9, [2, 2, 2, 2, 9], _load.ALL),
        (2, [2, 2, 0, 0, 0], 3),
        (0, [2, 1, 1, 0, 0], 2),
        (0, [2, 2, 2, 2, 2], 1),
    ],
    ids=["idle", "busy with our own work", "one neighbour", "two that move about", "full"],
)
def test_cores_that_others_keep_busy_are_not_free(own, busy, free, monkeypatch):
    """Seconds out of two, on four allowed cores and one that is not."""
    monkeypatch.setattr(_load, "_last", _load._Reading(-2, 0, dict.fromkeys(range(5), 0), _load.ALL))
    monkeypatch.setattr(_load, "_read", lambda: _load._Reading(0, own, dict(enumerate(busy)), _load.ALL))
    monkeypatch.setattr(_load.os, "sched_getaffinity", lambda _: {0, 1, 2, 3})
    assert _load.free_cores() == free


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says how busy each core is")
def test_every_allowed_core_is_read():
    assert _load._read().busy.keys() >= _load.os.sched_getaffinity(0)


@pytest.mark.skipif(not _native.runtime.openmp_version(), reason="this build has one thread")
def test_a_busy_machine_changes_no_bit(eager_threads, monkeypatch):
    rng, results, told = np.random.default_rng(0), [], []
    codes, weights = rng.integers([5, 300, 7], size=(20_000, 3)), rng.random(20_000)
    indexes, tell = [5, tensor.random_index(300, 16), 7], _native.runtime.set_free_cores
    monkeypatch.setattr(_native.runtime, "set_free_cores", lambda n: (told.append(n), tell(n)))
    for free in 1, 2, _load.ALL:
        monkeypatch.setattr(_threads._load, "free_cores", lambda free=free: free)
        state = tensor.filter_state(np.sqrt(tensor.accumulate(codes, indexes, weights, n_threads=4)), n_threads=4)
        results.append(tensor.query(state, codes, indexes, n_threads=4))
        assert told[-1] == free
    assert np.array_equal(results[:2], results[1:])

"""Threads, forks and Ctrl-C."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from logs import make_log
from models import EVENTS, MAKERS, learn_more, scores_of

from cmf_core import CMF, native, tensor
from cmf_core.cmf import sums
from cmf_core.runtime import threads


def run_python(script, **environment):
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240, env={**os.environ, **environment})
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize("kind", MAKERS)
def test_several_threads_query_one_model(kind, eager_threads):
    model = MAKERS[kind]()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: scores_of(model, EVENTS), range(12)))
    assert all(np.array_equal(scores, scores_of(model, EVENTS)) for scores in results)


@pytest.mark.filterwarnings("ignore::cmf_core.tables.encoder.UnknownLabelsWarning")
@pytest.mark.parametrize("kind", ["cmf", "regressor", "ranker"])
def test_queries_go_on_while_another_thread_learns(kind):
    model, alone = MAKERS[kind](), MAKERS[kind]()
    batches = [make_log(200, n_users=20 * step, n_items=9 + step, seed=step) for step in range(1, 12)]
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(lambda: [learn_more(model, batch) for batch in batches])
        while not learning.done():
            assert np.isfinite(scores_of(model, batches[-1])).all()
            assert len(model.recommend(EVENTS[["user"]][:3], "item", 2)) == 6
        learning.result()
        # On the same thread, since BLAS may round otherwise on another, and these batches make a model learn again.
        pool.submit(lambda: [learn_more(alone, batch) for batch in batches]).result()
    assert np.array_equal(scores_of(model, EVENTS), scores_of(alone, EVENTS))


@pytest.mark.parametrize("kind", MAKERS)
def test_the_thread_count_changes_only_rounding(kind, eager_threads, monkeypatch):
    results = []
    for cores in (1, 2, 3, 3):
        monkeypatch.setattr(threads, "usable_cores", lambda cores=cores: cores)
        with threadpoolctl.threadpool_limits(cores, "openmp"):
            results.append(scores_of(MAKERS[kind](), EVENTS))
    np.testing.assert_allclose(results[1:3], [results[0]] * 2, atol=1e-3 if kind == "ranker" else 1e-5)
    assert np.array_equal(results[2], results[3])


@pytest.mark.parametrize("kind", MAKERS)
def test_a_new_thread_limit_holds_for_a_fitted_model(kind, eager_threads, monkeypatch):
    model = MAKERS[kind]()
    scores_of(model, EVENTS), model.recommend(EVENTS[["user"]], "item")
    model.set_params(n_threads=1)
    monkeypatch.setattr(threads, "usable_cores", lambda: pytest.fail("a call asked for more than one thread"))
    scores_of(model, EVENTS), model.recommend(EVENTS[["user"]], "item")


def test_blas_threads_are_given_back():
    tensor.hosvd(np.ones((3, 3)), [1, 1])
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info()
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: tensor.hosvd(np.ones((60, 60)), [5, 5]), range(20)))
        assert threadpoolctl.threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_fits_and_queries():
    script = """
import os, signal, numpy as np, cmf_core
log = np.random.default_rng(0).integers(300, size=(100_000, 3))
expected = cmf_core.CMF(n_threads=2).fit(log).query(log)
if os.fork() == 0:
    signal.alarm(100)
    os._exit(not np.allclose(cmf_core.CMF(n_threads=2).fit(log).query(log), expected))
print(os.wait()[1])
"""
    assert run_python(script) == "0"


def test_the_default_honours_omp_num_threads_and_tensor_imports_little():
    script = """
import sys, cmf_core.tensor
print(sorted({"pyarrow", "sklearn", "pandas", "threadpoolctl", "joblib"} & set(sys.modules)))
print(cmf_core.runtime.threads.thread_count(None), cmf_core.native.current_path())
"""
    path = native.available_paths()[0]
    assert run_python(script, OMP_NUM_THREADS="1", CMF_CORE_SIMD=path) == f"[]\n1 {path}"


@pytest.fixture
def ctrl_c_in_the_third_chunk(monkeypatch):
    add_events, calls = sums.add_events, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        add_events(*arguments)

    def arm():
        monkeypatch.setattr(sums, "MAX_BLOCK", 50)
        monkeypatch.setattr(sums, "add_events", interrupted)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield arm
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_in_fit_leaves_the_model_as_it_was(ctrl_c_in_the_third_chunk):
    model = CMF().fit(EVENTS)
    expected = model.query(EVENTS)
    ctrl_c_in_the_third_chunk()
    with pytest.raises(KeyboardInterrupt):
        model.fit(make_log())
    assert np.array_equal(model.query(EVENTS), expected)


def test_ctrl_c_in_partial_fit_keeps_whole_chunks_and_says_how_many(ctrl_c_in_the_third_chunk):
    log = make_log()
    model, expected = CMF().fit(log[:10]), CMF().fit(log[:160]).query(log)
    ctrl_c_in_the_third_chunk()
    with pytest.raises(KeyboardInterrupt, match="first 150 events"):
        model.partial_fit(log[10:])
    assert model.n_events_ == 160
    np.testing.assert_allclose(model.query(log), expected, atol=1e-12)

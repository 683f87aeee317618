"""What a process inherits, or is sent: forks, pinning, limits and signals."""

import ctypes.util
import os
import signal
import subprocess
import sys

import pytest

from cmf_core import native
from cmf_core.runtime import memory, threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="tests Linux's forks, affinity and cgroups")
needs_threads = pytest.mark.skipif(
    not native.runtime.openmp_version() or threads.usable_cores() < 2, reason="needs OpenMP and two cores"
)


def run_python(script, *arguments, **settings):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_"))}
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, env=environment | settings)


def printed(script, **settings):
    run = run_python(script, **settings)
    assert run.returncode == 0, run.stderr
    return run.stdout.strip()


@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="needs the system's libgomp")
@pytest.mark.parametrize("before", ["import cmf_core", "from cmf_core import CMF", ""])
def test_a_child_fits_after_another_library_ran_a_team(before):
    script = f"""
import ctypes, os, signal, numpy as np
{before}
work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
ctypes.CDLL("libgomp.so.1").GOMP_parallel(work, None, 2, 0)
if os.fork() == 0:
    signal.alarm(100)
    import cmf_core
    model = cmf_core.CMF().fit(np.random.default_rng(0).integers(300, size=(100_000, 3)))
    os._exit(model.n_events_ != 100_000)
print(os.wait()[1])
"""
    assert printed(script) == "0"


@needs_threads
@pytest.mark.parametrize("imports", ["cmf_core", "sklearn.cluster, cmf_core", "cmf_core, sklearn.cluster"])
@pytest.mark.parametrize(
    "setting",
    [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}, {"OMP_PROC_BIND": "spread", "OMP_PLACES": "cores"}],
)
def test_pinning_costs_no_threads(imports, setting):
    script = f"""
import os, numpy as np, {imports}
from cmf_core.runtime.threads import map_in_threads, thread_count
def cores_after_a_fit(_):
    cmf_core.CMF().fit(np.random.default_rng(0).integers(300, size=(100_000, 3)))
    return len(os.sched_getaffinity(0))
print(thread_count(None), thread_count(2), *map_in_threads(cores_after_a_fit, range(2), 2), end=" ")
print(os.environ[{min(setting)!r}])
"""
    allowed = len(os.sched_getaffinity(0))
    assert printed(script, **setting) == f"{threads.usable_cores()} 2 {allowed} {allowed} {setting[min(setting)]}"


@needs_threads
@pytest.mark.parametrize("n_cores", [1, 2])
def test_a_list_of_places_is_kept_to(n_cores):
    places = ",".join(f"{{{core}}}" for core in sorted(os.sched_getaffinity(0))[:n_cores])
    script = "from cmf_core.runtime.threads import thread_count; print(thread_count(8))"
    assert printed(script, OMP_PLACES=places) == str(n_cores)


@needs_threads
@pytest.mark.parametrize("imports", ["import cmf_core", "from cmf_core import CMF", "import cmf_core.tensor"])
def test_threadpoolctl_limits_the_first_call(imports):
    script = f"""
import threadpoolctl
{imports}
with threadpoolctl.threadpool_limits(1):
    from cmf_core.runtime.threads import thread_count
    print(thread_count(None))
print(thread_count(None))
"""
    assert printed(script).split() == ["1", str(threads.usable_cores())]


@pytest.mark.parametrize(
    ("own", "limits"),
    [
        ("0::/slurm/job_7/step_0", {"slurm/job_7/step_0/memory.max": "max", "slurm/job_7/memory.max": 4096}),
        ("0::/a/b", {"a/b/memory.max": 4096, "a/memory.max": 8192, "other/memory.max": 1}),
        ("0::/", {"memory.max": 4096}),
        ("5:cpu:/x\n4:memory:/job:7/step\n0::/", {"memory/job:7/memory.limit_in_bytes": 4096}),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": 4096}),
    ],
)
def test_the_least_limit_of_the_cgroups_above_counts(tmp_path, monkeypatch, own, limits):
    for name, content in {"own": own, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.memory_limit.__wrapped__() == 4096


SAVE = """
import os, signal, sys, threading, time, cmf_core
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # nohup would have it ignored
path, number, how = sys.argv[1:]
if how == "named":
    del os.O_TMPFILE
model = cmf_core.CMF().fit([[1, 2], [3, 4]])
os.fsync = lambda _: (os.kill(os.getpid(), int(number)), time.sleep(100))
threading.Thread(target=model.save, args=[path]).start() if how == "thread" else model.save(path)
"""


@pytest.mark.parametrize(
    ("number", "how"),
    [("SIGTERM", "plain"), ("SIGTERM", "named"), ("SIGHUP", "named"), ("SIGTERM", "thread"), ("SIGKILL", "plain")],
)
def test_a_signal_during_a_save_leaves_the_earlier_file_and_no_draft(tmp_path, number, how):
    if how == "thread" or number == "SIGKILL":
        try:
            os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
        except OSError:
            pytest.skip("this file system has no nameless files")
    (tmp_path / "m").write_text("earlier")
    number = signal.Signals[number].value
    assert run_python(SAVE, str(tmp_path / "m"), str(number), how).returncode == -number
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_a_save_leaves_signals_as_they_were(tmp_path):
    script = f"""
import signal, cmf_core
signal.signal(signal.SIGHUP, print)
cmf_core.CMF().fit([[1, 2]]).save({str(tmp_path / "m")!r})
print(signal.getsignal(signal.SIGHUP) is print, signal.getsignal(signal.SIGTERM) is signal.SIG_DFL)
"""
    assert printed(script) == "True True"

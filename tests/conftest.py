import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from cmf_core import _native, _threads
from cmf_core.learning import network

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_configure():
    # Instrumented, the ranker's training is a hundred times slower, and one pass reaches all of it.
    if "libasan" in os.environ.get("LD_PRELOAD", ""):
        network.EPOCHS = 1, 1


@pytest.fixture(params=_native.available_paths())
def vector_path(request):
    before = _native.current_path()
    yield _native.use_path(request.param)
    _native.use_path(before)


@pytest.fixture
def eager_threads(monkeypatch):
    """Give a call all the threads that it asks for, however small its input or the machine."""
    monkeypatch.setattr(_threads, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(_threads, "usable_cores", lambda: 4)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("CMF_CORE_DATA", Path(__file__).resolve().parents[1] / "data"))
    if not folder.is_dir():
        pytest.skip("the real data sets are not here")
    return folder

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from cmf_core import native
from cmf_core.learning import network
from cmf_core.runtime import threads

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_configure():
    # Instrumented, the ranker's training is a hundred times slower, and one pass reaches all of it.
    if "libasan" in os.environ.get("LD_PRELOAD", ""):
        network.EPOCHS = 1, 1


@pytest.fixture(params=native.available_paths())
def vector_path(request):
    before = native.current_path()
    yield native.use_path(request.param)
    native.use_path(before)


@pytest.fixture
def eager_threads(monkeypatch):
    """Give a call all the threads that it asks for, however small its input or the machine."""
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(threads, "usable_cores", lambda: 4)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("CMF_CORE_DATA", Path(__file__).resolve().parents[1] / "data"))
    if not folder.is_dir():
        pytest.skip("the real data sets are not here")
    return folder

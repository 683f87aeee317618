import dask
import dask.dataframe
import pytest
from distributed import Client, LocalCluster

# A loaded machine must not look like a dead worker.
PATIENT = {
    "distributed.comm.timeouts.connect": "120s",
    "distributed.comm.timeouts.tcp": "120s",
    "distributed.scheduler.worker-ttl": None,
    "distributed.admin.tick.limit": "1h",
}


@pytest.fixture(scope="session")
def cluster_client():
    with dask.config.set(PATIENT):
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            memory_limit=None,
        )
        client = Client(cluster, set_as_default=False)
    with cluster, client:
        yield client


@pytest.fixture
def client(cluster_client):
    """Tests that do not ask for this run on Dask's threads."""
    cluster_client.wait_for_workers(2, timeout=300)
    with cluster_client.as_current():
        yield cluster_client


@pytest.fixture
def split():
    def split(table, *cuts):
        """A Dask frame cut at these rows, with its columns' types untouched. Equal cuts give an empty partition."""
        ends = zip((0, *cuts), (*cuts, len(table)), strict=True)
        with dask.config.set({"dataframe.convert-string": False}):
            parts = [dask.delayed(table.iloc[start:stop]) for start, stop in ends]
            return dask.dataframe.from_delayed(parts, meta=table.iloc[:0])

    return split

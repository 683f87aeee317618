"""Fitting and scoring on a local Dask cluster, from Parquet files several times larger than its memory. Linux only."""

import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import dask.dataframe as dd
import pyarrow.parquet as pq
from _logs import string_log
from _timing import print_header, print_row, show_time
from distributed import Client, LocalCluster, Worker

import cmf_core.dask
from cmf_core import CMF, CMFRanker

T = TypeVar("T")

N_WORKERS, MEMORY_LIMIT = 2, 800e6
N_FILES, FILE_EVENTS = 120, 500_000
# The ranker's distinct rows must fit in memory, so its log has few pairs of user and item.
LABELS = {"CMF": (200_000, 30_000), "CMFRanker": (2000, 500)}


def write_log(folder: Path, n_users: int, n_items: int) -> int:
    """Plain encoding, so that the files are about as large as the frame would be in memory. Returns their bytes."""

    def write(number: int) -> int:
        path = folder / f"{number:03}.parquet"
        events = string_log(FILE_EVENTS, number, n_users, n_items)
        pq.write_table(events, path, compression="none", use_dictionary=False, write_statistics=False)
        return path.stat().st_size

    with ThreadPoolExecutor(N_WORKERS) as pool:
        return sum(pool.map(write, range(N_FILES)))


def usage(dask_worker: Worker) -> tuple[int, int, int]:
    """A worker's process, the bytes that it has sent to workers and the client, and its peak since the last call."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    Path("/proc/self/clear_refs").write_text("5")
    return os.getpid(), dask_worker.transfer_outgoing_bytes_total, int(status["VmHWM"].split()[0]) * 1024


def measure(client: Client, title: str, n_bytes: int, work: Callable[[], T]) -> T:
    before, start = client.run(usage), time.perf_counter()
    result = work()
    seconds, after = time.perf_counter() - start, client.run(usage)
    if {pid for pid, _, _ in before.values()} != {pid for pid, _, _ in after.values()}:
        raise RuntimeError(f"a worker died during {title}")
    moved = sum(after[worker][1] - before[worker][1] for worker in after)
    print_row(
        title,
        f"{n_bytes / 1e9:.1f} GB",
        show_time(seconds),
        f"{N_FILES * FILE_EVENTS / seconds / N_WORKERS / 1e6:.2f} M",
        f"{max(peak for _, _, peak in after.values()) / 1e6:.0f} MB",
        f"{moved / 1e6:.0f} MB",
    )
    return result


def run(client: Client, model: CMF | CMFRanker) -> None:
    name = type(model).__name__
    with tempfile.TemporaryDirectory() as folder:
        n_bytes = write_log(Path(folder), *LABELS[name])
        frame = dd.read_parquet(folder)
        fitted = measure(client, f"{name} fit", n_bytes, lambda: cmf_core.dask.fit(model, frame))
        assert fitted.n_events_ == N_FILES * FILE_EVENTS
        if isinstance(model, CMF):
            measure(client, f"{name} predict", n_bytes, lambda: cmf_core.dask.predict(fitted, frame).mean().compute())
        fitted.save(path := Path(folder) / "model")
        print_row(f"{name} file", f"{path.stat().st_size / 1e6:.1f} MB", "", "", "", "")


def main() -> None:
    print(f"{N_FILES * FILE_EVENTS:,} events; {N_WORKERS} workers of one thread and {MEMORY_LIMIT / 1e6:.0f} MB")
    # Arrow's own allocator keeps freed memory, which Dask counts against the limit. Workers inherit this.
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    cluster = LocalCluster(
        n_workers=N_WORKERS,
        threads_per_worker=1,
        memory_limit=MEMORY_LIMIT,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )
    with cluster, Client(cluster) as client:
        client.run(lambda: cmf_core.dask.__name__)  # imports are not timed
        print_header("work", "size", "time", "events a second a worker", "peak worker memory", "bytes moved")
        run(client, CMF())
        run(client, CMFRanker(roles={"genre": "ignore"}))


if __name__ == "__main__":
    main()

"""Fitting and scoring on a local Dask cluster, from Parquet files of text that its memory cannot hold. Linux only.

python bench/cluster.py [cmf] [ranker] [agreement] [real] [classifier]

`ranker` fits 50M events and lists for every user. `agreement` and `real` set a fit in shards beside a local one, the
former with a worker killed on the way.
"""

import os
import signal
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import ranking_tasks
from _logs import named, planted_log, rated_log, string_log
from _timing import print_header, print_row, show_time, verdict, wanted
from distributed import Client, LocalCluster
from sklearn.metrics import roc_auc_score

import cmf_core.dask
from cmf_core import CMF, CMFClassifier, CMFRanker

N_WORKERS, FILE_EVENTS, SCORED_USERS = 2, 500_000, 50_000


@contextmanager
def cluster(memory_limit):
    # Arrow's own allocator keeps freed memory, which Dask counts against the limit. Workers inherit this.
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=N_WORKERS, threads_per_worker=1, memory_limit=memory_limit, **local) as workers,
        Client(workers) as client,
        tempfile.TemporaryDirectory() as folder,
    ):
        client.run(lambda: cmf_core.dask.__name__)  # imports are not timed
        print_header(
            f"{N_WORKERS} workers of {memory_limit / 1e9:g} GB", "time", "events a second a worker",
            "peak of a worker", "peak of the caller", "bytes moved",
        )  # fmt: skip
        yield client, Path(folder)


def write_log(folder, tables):
    """Plain encoding, so that the files are about as large as the frame would be in memory."""
    for number, table in enumerate(tables):
        pq.write_table(table, folder / f"{number:03}.parquet", compression="none", use_dictionary=False)
    return dd.read_parquet(folder)


def in_files(columns):
    table = pa.table(columns)
    return (table[at : at + FILE_EVENTS] for at in range(0, len(table), FILE_EVENTS))


def peak_memory():
    """Since the last call."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    Path("/proc/self/clear_refs").write_text("5")
    return int(status["VmHWM"].split()[0]) * 1024


def usage(dask_worker):
    return os.getpid(), dask_worker.transfer_outgoing_bytes_total, peak_memory()


def measure(client, title, n_events, work):
    """The caller's peak includes the scheduler's. Bytes moved leave out a shuffle's."""
    pa.default_memory_pool().release_unused()
    before, _, start = client.run(usage), peak_memory(), time.perf_counter()
    result = work()
    seconds, after = time.perf_counter() - start, client.run(usage)
    died = len(before.keys() - after.keys())
    moved = sum(own[1] - before.get(worker, (0, 0))[1] for worker, own in after.items())
    print_row(
        title + f" ({died} died)" * bool(died), show_time(seconds), f"{n_events / seconds / N_WORKERS / 1e6:.2f}M",
        *(f"{size / 1e9:.2f} GB" for size in (max(own[2] for own in after.values()), peak_memory(), moved)),
    )  # fmt: skip
    return result


def cmf():
    with cluster(800e6) as (client, folder):
        frame, n = write_log(folder, (string_log(FILE_EVENTS, seed) for seed in range(120))), 120 * FILE_EVENTS
        model = measure(client, "CMF, fit of 60M", n, lambda: cmf_core.dask.fit(CMF(), frame))
        measure(client, "CMF, predict", n, lambda: cmf_core.dask.predict(model, frame).mean().compute())


def planted_files(folder, n_events, n_users):
    """The frame, and a split with later events of some of its users."""
    log = planted_log(n_events * 11 // 10, n_users, 100_000)
    later = n_events + np.flatnonzero(log["user"][n_events:] < SCORED_USERS)
    texts = pa.table({name: named(f"{name}_", codes) for name, codes in log.items()})
    held = texts.take(later).to_pandas()
    return write_log(folder, in_files(texts[:n_events])), ranking_tasks.Split(None, held["user"].unique(), held)


def ndcg(split, lists):
    return ranking_tasks.by_list(split, lists)["ndcg"].mean()


def ranker():
    with cluster(2e9) as (client, folder), tempfile.TemporaryDirectory() as out:
        frame, split = planted_files(folder, n := 50_000_000, 2_000_000)
        model = measure(client, "ranker, fit of 50M", n, lambda: cmf_core.dask.fit(CMFRanker(repeats=False), frame))
        users = frame[["user"]].drop_duplicates().repartition(npartitions=50)
        lists = cmf_core.dask.recommend(model, users, keep="user", history=frame)
        measure(client, "ranker, lists for 2M users", n, lambda: lists.to_parquet(out, write_index=False))
        model.save(path := folder / "model")
        found = pd.read_parquet(out, filters=[("user", "in", set(split.users))])
        print(f"nDCG@10 {ndcg(split, found):.4f}; the model takes {path.stat().st_size / 1e6:.0f} MB")


def agreement():
    with cluster(2e9) as (client, folder):
        frame, split = planted_files(folder, n := 15_000_000, 600_000)
        given, users = CMFRanker(repeats=False), pd.DataFrame({"user": split.users})
        threading.Timer(30, os.kill, [next(iter(client.run(os.getpid).values())), signal.SIGKILL]).start()
        model = measure(client, "ranker, fit of 15M", n, lambda: cmf_core.dask.fit(given, frame, keep_histories=False))
        log = pd.read_parquet(folder)
    both = model.recommend(users, history=log[log["user"].isin(split.users)]), given.fit(log).recommend(users)
    print_header("nDCG@10", "in shards", "local", "ratio", "target", "")
    compare("planted, 15M events", *(ndcg(split, own.assign(user=split.users[own["row"]])) for own in both))


def compare(title, ours, local):
    print_row(title, f"{ours:.4f}", f"{local:.4f}", f"{ours / local:.3f}", 0.98, verdict(ours >= 0.98 * local))


def real():
    """Far smaller logs than need it, so the sample is cut to a third and the rest to four shards."""

    def in_shards(split):
        log, (arguments, sides) = split.train, ranking_tasks.ranker_arguments(split)
        with (
            patch("cmf_core.dask.ranker.SAMPLED_EVENTS", len(log) // 3),
            patch("cmf_core.dask.shards.SHARD_EVENTS", len(log) // 4 + 1),
            dask.config.set(scheduler="synchronous"),
        ):
            model = cmf_core.dask.fit(CMFRanker(**arguments), dd.from_pandas(log, 4), keep_histories=False, **sides)
        return ranking_tasks.lists_of(model, split._replace(history=pd.concat([log, split.history])))

    print_header("nDCG", "in shards", "local", "ratio", "target", "")
    for name in "beauty", "ml1m", "gowalla", "retail-month":
        splits = ranking_tasks.TASKS[name]()
        compare(name, *(ranking_tasks.score(splits, ask)["ndcg"] for ask in (in_shards, ranking_tasks.ask_ranker)))


def classifier():
    (columns, liked), n = rated_log(11_000_000), 10_000_000
    table = pa.table(columns)
    with cluster(2e9) as (client, folder):
        frame = write_log(folder, in_files(table.append_column("liked", [liked])[:n]))
        model = measure(
            client, "classifier, fit of 10M", n, lambda: cmf_core.dask.fit(CMFClassifier(), frame, target="liked")
        )
    models = model, CMFClassifier().fit(table[:n], liked[:n])
    ours, local = (roc_auc_score(liked[n:], own.predict_proba(table[n:])[:, 1]) for own in models)
    print(f"AUROC {ours:.4f}, and {local:.4f} by a local fit; within 0.003: {verdict(ours >= local - 0.003)}")


if __name__ == "__main__":
    for part in wanted(["cmf", "ranker", "agreement", "real", "classifier"]):
        globals()[part]()

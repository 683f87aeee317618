"""CMFRanker as a service uses it: single calls with dicts, beside implicit's ALS; and streams beside a refit.

python bench/serving.py [gowalla] [large] [streams] [audience]
"""

import threading
import time
import warnings

import numpy as np
import pandas as pd
import ranking_tasks as tasks
import scipy.sparse as sp
from _logs import planted_log
from _timing import fair_environment, print_header, print_row, show_time, verdict, wanted
from ranker import fit_als
from threadpoolctl import threadpool_limits

from cmf_core import CMFRanker, UnknownLabelsWarning

CALLS = 2000


def latencies(call, arguments):
    """The median and the 99th percentile."""
    times = []
    for argument in arguments:
        started = time.perf_counter()
        call(argument)
        times.append(time.perf_counter() - started)
    return np.quantile(times, [0.5, 0.99])


def our_calls(model, stock):
    def click(asked):
        model.partial_fit({"user": asked["users"][:1], "item": asked["items"][:1]})
        model.recommend({"user": asked["users"][:1]})

    return {
        "one list": lambda asked: model.recommend({"user": asked["users"][:1]}),
        "a cart of five": lambda asked: model.recommend(
            {"user": ["cart"]}, history={"user": ["cart"] * 5, "item": asked["items"][:5]}
        ),
        "200 candidates, 100 users": lambda asked: model.recommend({"user": asked["users"]}, candidates=asked["items"]),
        "one list from half the items": lambda asked: model.recommend({"user": asked["users"][:1]}, candidates=stock),
        "a click and a list": click,
    }


def their_calls(log, stock):
    """On codes, which spares implicit the labels."""
    counts = sp.csr_matrix((np.ones(len(log), np.float32), (log["user"], log["item"])))
    model, stock = fit_als(counts), np.array(stock)

    def row(items):
        return sp.csr_matrix((np.ones(len(items), np.float32), items, [0, len(items)]), (1, counts.shape[1]))

    def click(asked):
        user = asked["users"][0]
        history = counts[user] + row(asked["items"][:1])
        model.partial_fit_users([user], history)
        model.recommend(user, history)

    return {
        "one list": lambda asked: model.recommend(asked["users"][0], counts[asked["users"][0]]),
        "a cart of five": lambda asked: model.recommend(0, row(asked["items"][:5]), recalculate_user=True),
        "200 candidates, 100 users": lambda asked: model.recommend(
            np.array(asked["users"]), None, items=asked["items"], filter_already_liked_items=False
        ),
        "one list from half the items": lambda asked: model.recommend(
            asked["users"][0], counts[asked["users"][0]], items=stock
        ),
        "a click and a list": click,
    }


def while_writing(model, requests):
    """The readers' latencies while another thread clicks, and refits once."""
    done = threading.Event()

    def write():
        for number, asked in enumerate(requests):
            model.partial_fit({"user": asked["users"][:1], "item": asked["items"][:1]})
            if number == len(requests) // 2:
                model.refit()
        done.set()

    def arrivals():
        while not done.wait(0.001):
            yield requests[np.random.default_rng().integers(len(requests))]

    threading.Thread(target=write).start()
    return latencies(lambda asked: model.recommend({"user": asked["users"][:1]}), arrivals())


def serve(title, log):
    rng, users, items = np.random.default_rng(0), log["user"].unique(), log["item"].unique()
    requests = [
        {
            "users": rng.choice(users, 100, replace=False).tolist(),
            "items": rng.choice(items, 200, replace=False).tolist(),
        }
        for _ in range(CALLS)
    ]
    model, stock = CMFRanker().fit(log), items[::2].tolist()
    targets = {"one list": 3e-4, "a cart of five": 5e-4, "200 candidates, 100 users": 2e-3, "a click and a list": 1e-3}
    print_header(title, "median", "99th percentile", "ALS, median", "target", "")
    with threadpool_limits(1, "blas"):
        theirs = their_calls(log, stock)
        for name, call in our_calls(model, stock).items():
            median, tail = latencies(call, requests)
            target = [show_time(targets[name]), verdict(median <= targets[name])] if name in targets else ["", ""]
            print_row(name, *map(show_time, (median, tail, latencies(theirs[name], requests[:300])[0])), *target)
    median, tail = while_writing(model, requests)
    print_row(
        "one list, during updates and a refit", show_time(median), show_time(tail), "", "10 ms", verdict(tail <= 0.01)
    )


def gowalla():
    serve("Gowalla", tasks.TASKS["gowalla"]()[0].train)


def large():
    serve("10M events", pd.DataFrame(planted_log(10_000_000, 200_000, 100_000)))


def streamed(split):
    log = split.train.sort_values("time")
    model = CMFRanker(user="user").fit(log[: len(log) // 2])
    for start in range(len(log) // 2, len(log), 500):
        model.partial_fit(log[start : start + 500])
    return tasks.lists_of(model, split)


def streams():
    print_header("half by fit, the rest in batches of 500", "nDCG@10", "one fit", "ratio", "target", "")
    for name in "deskdrop", "retail-month":
        splits = tasks.TASKS[name]()
        stream, whole = (tasks.score(splits, ask)["ndcg"] for ask in (streamed, tasks.ask_ranker))
        print_row(name, f"{stream:.4f}", f"{whole:.4f}", f"{stream / whole:.3f}", 0.98, verdict(stream >= 0.98 * whole))


def audience():
    precisions = []
    for split in tasks.TASKS["retail-month"]():
        buyers = split.train.groupby(["item", "user"])["time"].max().sort_values(ascending=False).reset_index()
        items = buyers["item"].value_counts().loc[lambda counts: counts >= 100].index.to_numpy()
        latest = buyers[buyers["item"].isin(items)].groupby("item").head(100)
        ours = CMFRanker(user="user").fit(split.train).audience(pd.DataFrame({"item": items}))
        precisions.append(
            [len(own.merge(split.wanted)) / len(own) for own in (ours.assign(item=items[ours["row"]]), latest)]
        )
    ours, theirs = np.mean(precisions, axis=0)
    print_header("items with 100 buyers", "audience", "past buyers, latest first", "")
    print_row("precision at 100", f"{ours:.4f}", f"{theirs:.4f}", verdict(ours > theirs))


if __name__ == "__main__":
    fair_environment()
    warnings.simplefilter("ignore", UnknownLabelsWarning)
    for part in wanted(["gowalla", "large", "streams", "audience"]):
        globals()[part]()

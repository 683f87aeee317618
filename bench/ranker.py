"""CMFRanker on thirteen public tasks, on three small ones beside tuned peers, and beside ALS for speed.

python bench/ranker.py [public] [blocks] [agreement] [small] [speed] [large]

On the small tasks, the peers' settings are picked on the first seed's test events, which flatters them.
`public` also draws docs/ranking.svg.
"""

import contextlib
import io
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import prediction_tasks as small_tasks
import ranking_tasks as tasks
import scipy.linalg  # noqa: F401  (loads the BLAS that implicit uses, so that a thread limit reaches it)
import scipy.sparse as sp
from _logs import planted_log
from _timing import (
    fair_environment,
    in_fresh_process,
    median_times,
    print_header,
    print_row,
    show_time,
    verdict,
    wanted,
)
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from cmf_core import CMFRanker, UnknownLabelsWarning
from cmf_core.ranker import features, lists
from cmf_core.ranker.builder import Builder

SEEDS = (0, 1, 2)
SMALL_TARGETS = {"ml100k-topk-cold": 0.398, "ml100k-topk-warm": 0.320, "frappe-topk": 0.454}
# The target; the best that ranking_baselines.py reaches; and the best published, whose sources are in docs/data.md.
TARGETS = {
    "beauty": (0.066, 0.051, 0.0614),
    "toys": (0.0725, 0.059, 0.0657),
    "ml1m": (0.201, 0.153, 0.2007),
    "beauty-described": (0.077, None, None),
    "beauty-new-items": (0.165, 0.145, None),
    "gowalla": (0.157, 0.1536, 0.1616),
    "yelp2018": (0.0595, 0.0567, 0.0611),
    "retail-month": (0.37, 0.336, None),
    "retail-new": (0.152, 0.090, None),
    "retail-cart": (0.30, 0.267, None),
    "deskdrop": (0.345, 0.282, None),
    "tmall-buys": (0.121, 0.115, None),
    "yoochoose": (0.45, 0.418, None),
}
CHART = Path(__file__).resolve().parents[1] / "docs" / "ranking.svg"
TIMED = "beauty", "ml1m", "gowalla", "yelp2018"
ABLATED = "beauty-described", "ml1m", "gowalla", "retail-month", "tmall-buys", "yoochoose"


class Task:
    """MovieLens has a list for each test user, without their training items; Frappe has one for each test event."""

    def __init__(self, train, test, repeats):
        self.train, self.repeats, test = train, repeats, test.reset_index(drop=True)
        rows = test.index if repeats else pd.factorize(test["user"])[0]
        self.relevant = test.assign(row=rows)
        self.contexts = self.relevant.drop_duplicates("row").drop(columns=["row", "item"])

    def matrix(self):
        """Users x items, the items' labels, and each context's row. The last row stands for unknown users."""
        (users, user_labels), (items, labels) = pd.factorize(self.train["user"]), pd.factorize(self.train["item"])
        counts = sp.csr_matrix((np.ones(len(users), np.float32), (users, items)), (len(user_labels) + 1, len(labels)))
        return counts, labels.to_numpy(), user_labels.get_indexer(self.contexts["user"]) % counts.shape[0]


def as_lists(items):
    rows, places = np.indices(items.shape).reshape(2, -1)
    return pd.DataFrame({"row": rows, "item": items.ravel(), "rank": places + 1})


def from_scores(scorer, task, *settings):
    counts, labels, rows = task.matrix()
    scores = scorer(counts, *settings) + 1e-9 * counts.sum(0).A1  # popularity orders what a peer knows nothing of
    if not task.repeats:
        scores[counts.nonzero()] = -np.inf
    return as_lists(labels[np.argsort(-scores, axis=1)[:, :10]][rows])


def popularity(counts):
    return np.zeros(counts.shape)


def own_counts(counts):
    return counts.toarray().astype(float)


def ease(counts, ridge):
    x = counts.log1p() if counts.max() > 1 else counts
    inverse = np.linalg.inv((x.T @ x).toarray() + ridge * np.eye(x.shape[1], dtype=np.float32))
    weights = -inverse / inverse.diagonal()
    np.fill_diagonal(weights, 0)
    return (x @ weights).astype(float)


def fit_als(counts, *settings):
    from implicit.cpu.als import AlternatingLeastSquares

    model = AlternatingLeastSquares(*settings, random_state=0)
    model.fit(counts, show_progress=False)
    return model


def als(counts, *settings):
    with threadpool_limits(1, "blas"):
        model = fit_als(counts, *settings)
    return (model.user_factors @ model.item_factors.T).astype(float)


def lightfm(counts, components, epochs):
    from lightfm import LightFM

    model = LightFM(components, loss="warp", item_alpha=1e-4, user_alpha=1e-4, random_state=0).fit(
        counts, epochs=epochs
    )
    return (model.user_embeddings @ model.item_embeddings.T + model.item_biases).astype(float)


PEERS = {
    "popularity": (popularity, [()]),
    "own counts": (own_counts, [()]),
    "ALS": (als, [(factors, *rest) for factors, rest in product((1, 32, 64), ((3, 4), (10, 1), (20, 2)))]),
    "EASE": (ease, [(30,), (300,), (1000,)]),
    "LightFM": (lightfm, [(2, 10), (32, 10), (32, 50)]),
}


def ours(task):
    return CMFRanker().fit(task.train).recommend(task.contexts, exclude=None if task.repeats else task.train)


def with_implicit(task, k=10):
    """Default ALS, from the frame to the lists."""
    counts, labels, rows = task.matrix()
    with threadpool_limits(1, "blas"):
        return as_lists(labels[fit_als(counts).recommend(rows, counts[rows], N=k)[0]])


def with_irspack(task, k=10):
    """iALS of 20 factors, with implicit's quicker top-k. At its default alpha0 of zero, it ranks at chance."""
    from implicit.cpu.topk import topk
    from irspack import IALSRecommender

    counts, labels, rows = task.matrix()
    with threadpool_limits(1, "blas"), contextlib.redirect_stdout(io.StringIO()):
        model = IALSRecommender(counts, alpha0=1.0, n_threads=cpu_count()).learn()
        items, users = (np.ascontiguousarray(own) for own in (model.get_item_embedding(), model.get_user_embedding()))
        return as_lists(labels[topk(items, users[rows], k, filter_query_items=counts[rows])[0]])


def public():
    print_header("task", "nDCG", "recall", "target", "")
    found = {}
    for name in wanted(list(TARGETS)):
        recall, found[name] = tasks.score(tasks.TASKS[name](), tasks.ask_ranker)
        target = TARGETS[name][0]
        print_row(name, f"{found[name]:.4f}", f"{recall:.4f}", target, verdict(found[name] >= target))
    if len(found) == len(TARGETS):
        draw(found)


def draw(found):
    from matplotlib.figure import Figure

    rows = [(name, found[name], *rest) for name, (_, *rest) in TARGETS.items() if rest[0]]
    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes, lead = figure.subplots(), lambda figure, baseline: 100 * (figure / baseline - 1)
    axes.barh([row[0] for row in rows], [lead(*row[1:3]) for row in rows], 0.6, color="#2a6fb0", label="CMFRanker")
    published = [(lead(best, baseline), name) for name, _, baseline, best in rows if best]
    axes.plot(*zip(*published, strict=True), "D", color="#e8912d", mec="white", ms=8, label="best published")
    axes.axvline(0, color="#1f2933", linewidth=1)
    axes.xaxis.set_major_formatter("{x:+.0f}%")
    axes.set_xlabel("nDCG above the best simple baseline")
    axes.invert_yaxis()
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(CHART, metadata={"Date": None})


def blocks():
    """On each task's last design split. The last two columns are of logs with contexts and with users' attributes."""
    every = features.BLOCKS
    asks = {name: partial(tasks.score, tasks.TASKS[name](design=True)[-1:], tasks.ask_ranker) for name in ABLATED}
    frappe = Task(*small_tasks.RANKING["frappe-topk"](seed=10), repeats=True)
    asks["frappe"] = lambda: [small_tasks.ndcg_at_10(ours(frappe), frappe.relevant)]
    asks["new users"] = new_users
    used, finish = set(), Builder.finish

    def noting(builder):
        used.update(declared.name.partition(":")[0] for declared in builder.inputs)
        return finish(builder)

    print_header("nDCG lost without", "nDCG", *every)
    for name, ask in asks.items():
        used.clear()
        with patch.object(Builder, "finish", noting):
            whole, losses = [*ask()][-1], []
        for block in every:
            with patch.object(features, "BLOCKS", [own for own in every if own != block]):
                losses.append(f"{1 - [*ask()][-1] / whole:+.1%}" if block in used else "")
        print_row(name, f"{whole:.4f}", *losses)


def new_users():
    """MovieLens 100K's likes, for a fifth of its users from their age, gender and occupation alone."""
    table, ratings = small_tasks.movielens(side_columns=True)
    likes, new = table[ratings >= small_tasks.LIKE], table["user"] % 5 == 0
    users = table[["user", "age", "gender", "occupation"]].drop_duplicates()
    return [CMFRanker().fit(likes.loc[~new, ["user", "item"]], users=users).score(likes.loc[new, ["user", "item"]])]


def agreement():
    """For 500 lists of each task's first design split."""
    print_header("task", "places of the top 10 that scoring every item gives too", "target", "")
    for name in TARGETS:
        split = tasks.TASKS[name](design=True)[0]
        split, model = split._replace(users=split.users[:500], k=10), tasks.fit_ranker(split)
        short = tasks.lists_of(model, split)
        every = split.train["item"].unique() if split.candidates is None else split.candidates
        with patch.object(lists, "MOST_SCORED", len(every)):
            whole = tasks.lists_of(model, split._replace(candidates=every))
        share = len(short.merge(whole, on=["row", "item"])) / len(whole)
        print_row(name, f"{share:.1%}", "98%", verdict(share >= 0.98))


def small():
    def ndcg(method, task, *settings):
        return small_tasks.ndcg_at_10(method(task, *settings), task.relevant)

    print_header("nDCG@10", "CMFRanker", *PEERS, "lead, paired", "target", "")
    for name, target in SMALL_TARGETS.items():
        splits = [Task(*small_tasks.RANKING[name](seed=seed), repeats="frappe" in name) for seed in SEEDS]
        mine, theirs = np.array([ndcg(ours, task) for task in splits]), []
        for scorer, grid in PEERS.values():
            method = partial(from_scores, scorer)
            first = {settings: ndcg(method, splits[0], *settings) for settings in grid}
            best = max(first, key=first.get)
            theirs.append([first[best], *(ndcg(method, task, *best) for task in splits[1:])])
        lead = mine - max(theirs, key=np.mean)
        print_row(
            name, f"{mine.mean():.3f}", *(f"{np.mean(own):.3f}" for own in theirs),
            f"{lead.mean():+.3f} ± {lead.std(ddof=1) / len(lead) ** 0.5:.3f}", target,
            verdict(mine.mean() >= target and lead.mean() >= 0),
        )  # fmt: skip


def speed():
    """Each with its defaults, and with the nDCG that those reach."""
    print_header(
        "fit and a list for every user", "CMFRanker", "implicit", "irspack", "to implicit", "to the faster", "2x"
    )
    for name in wanted(TIMED):
        (split,), found = tasks.TASKS[name](), {}
        task = Task(pd.concat([split.train, split.history]), split.wanted, repeats=False)

        def ask(method, task=task, split=split, found=found):
            found[method] = tasks.ask_ranker(split) if method is None else method(task, split.k)

        methods = None, with_implicit, with_irspack
        times = median_times(*(partial(ask, method) for method in methods), seconds=0.01)
        users = task.contexts["user"].to_numpy()
        scores = (tasks.by_list(split, own.assign(user=users[own["row"]]))["ndcg"].mean() for own in found.values())
        print_row(
            name, *(f"{show_time(own)}, {ndcg:.4f}" for own, ndcg in zip(times, scores, strict=True)),
            *(f"{own / times[0]:.2f}x" for own in (times[1], min(times[1:]))), verdict(min(times[1:]) >= 2 * times[0]),
        )  # fmt: skip


def run_large(method):
    log = pd.DataFrame(planted_log(11_000_000, 200_000, 100_000))
    task = Task(log[:10_000_000], log[10_000_000:], repeats=False)
    others = np.setdiff1d(task.train["user"].unique(), task.contexts["user"])
    task.contexts = pd.concat([task.contexts, pd.DataFrame({"user": others})])
    started = time.perf_counter()
    lists = method(task)
    return time.perf_counter() - started, small_tasks.ndcg_at_10(lists, task.relevant)


def large():
    print_header("10M events, 200,000 users, 100,000 items", "fit and top 10 for all", "nDCG@10", "peak memory")
    for name, method in {"CMFRanker": ours, "ALS": with_implicit}.items():
        (seconds, score), peak = in_fresh_process(run_large, method)
        print_row(name, show_time(seconds), f"{score:.3f}", f"{peak / 1e9:.2f} GB")


if __name__ == "__main__":
    fair_environment()
    warnings.simplefilter("ignore", UnknownLabelsWarning)
    for part in wanted(["public", "blocks", "agreement", "small", "speed", "large"]):
        globals()[part]()

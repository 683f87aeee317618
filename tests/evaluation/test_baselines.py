"""Each baseline finds the pattern that it is for, and nothing held out reaches it or a model."""

import numpy as np
import pandas as pd
import pytest
from logs import clustered_log

from cmf_core import CMFRanker, evaluate
from cmf_core.estimators.classifier import CMFClassifier
from cmf_core.estimators.regressor import CMFRegressor
from cmf_core.evaluation.baselines import Counts
from cmf_core.tables.table import as_table

N = 4000
TIMES = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(N), "h")
USERS = np.random.default_rng(0).integers(100, size=N)


def recalls(log, **options):
    return evaluate(log, mode="item", **options).set_index("model")["recall"]


@pytest.mark.parametrize(("split", "fashion"), [("time", 1500), ("last", 200)])
def test_trending_follows_fashion_at_the_time_of_each_list(split, fashion):
    items = np.arange(N) // fashion * 10 + np.random.default_rng(1).integers(10, size=N)
    found = recalls(pd.DataFrame({"user": np.arange(N) // 20, "item": items, "time": TIMES}), split=split)
    assert found["trending"] > 0.9
    assert found["popularity"] < 0.3


def test_own_history_forgets():
    items = (USERS * 13 + (np.arange(N) > 2200) * 3 + np.random.default_rng(1).integers(3, size=N)) % 400
    assert recalls(pd.DataFrame({"user": USERS, "item": items, "time": TIMES}), k=3)["own history"] > 0.9


def test_item_knn_finds_tastes():
    found = recalls(clustered_log(3000))
    assert found["item-kNN"] > 3 * found["popularity"]


def test_markov_follows_an_order_and_auto_holds_out_the_last():
    rng = np.random.default_rng(0)
    users, steps = np.divmod(rng.permutation(N), 8)
    log = pd.DataFrame({"user": users, "item": (rng.integers(150, size=N)[users] + steps) % 150, "step": steps})
    report = evaluate(log, model=CMFRanker(order="step"), k=1).set_index("model")
    assert report["recall"]["Markov"] == 1
    assert report["held_out"].iloc[0] == "each user's last event, as lists of new items for 500 users"


def test_settings_do_not_depend_on_the_test_events():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"user": USERS, "item": (USERS + np.arange(N) // 300 + rng.integers(9, size=N)), "time": TIMES})
    train, test = log[:3000], log[3000:]
    one, other = (
        evaluate(train, test=own, mode="item") for own in (test, test.assign(item=test["item"].to_numpy()[::-1]))
    )
    assert one["setting"].tolist() == other["setting"].tolist()
    assert one["ndcg"].max() > 2 * other["ndcg"].max()


SPLITS = [{}, {"split": "random"}, {"split": "time", "by": "number"}, {"split": "labels", "by": "item"}]
TASKS = [{"mode": "item"}, {"target": "rating"}, {"target": "rating", "model": "classifier"}]


@pytest.mark.parametrize(
    "options", [*(task | split for task in TASKS for split in SPLITS), {"mode": "item", "split": "last"}], ids=str
)
def test_no_test_event_reaches_a_fit(options, monkeypatch):
    """Every event has a time of its own, and every way into a model or a baseline is watched."""
    log = (
        clustered_log(N).assign(time=TIMES, number=np.arange(N), rating=np.arange(N) % 3).sample(frac=1, random_state=0)
    )
    fitted, asked, counted = [], [], []

    def watch(model, method, note):
        original = getattr(model, method)

        def watched(self, table, *arguments, **keywords):
            note(table)
            return original(self, table, *arguments, **keywords)

        monkeypatch.setattr(model, method, watched)

    for model, method in ((CMFRanker, "fit"), (CMFRegressor, "fit"), (CMFClassifier, "partial_fit")):
        watch(model, method, lambda table: fitted.append(as_table(table).column("number").to_pylist()))
    for model, method in ((CMFRanker, "recommend"), (CMFRegressor, "predict"), (CMFClassifier, "predict_proba")):
        watch(model, method, lambda table: asked.append(as_table(table)))
    watch(Counts, "__init__", lambda events: counted.append(events.times))
    report = evaluate(log, **options, roles={"number": "ignore"})

    (train,), (contexts,) = fitted, asked
    before, after = log[log["number"].isin(train)], log[~log["number"].isin(train)]
    split = options.get("split", "time")
    assert len(after) == 200 if split == "last" else f"{len(after):,} events" in report["held_out"][0]
    if "target" in options:
        assert set(contexts.column("number").to_pylist()) == set(after["number"])
    else:
        assert contexts.names == ["user", "time"][: 1 + (split == "last")]
        assert len(counted) == (1 if split == "labels" else 2)
        known = (
            before["number"] if options.get("by") == "number" else (before["time"] - pd.Timestamp(0)).dt.total_seconds()
        )
        assert all(np.isin(times, known).all() for times in counted)
    if split == "time":
        assert before["time"].max() < after["time"].min()
    if split == "last":
        assert (before.groupby("user")["time"].max() < after.groupby("user")["time"].min()).all()
    if split == "labels":
        assert not set(before["item"]) & set(after["item"])

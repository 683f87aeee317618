import datetime
import os
import uuid
import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from logs import make_log
from models import EVENTS, LATER, MAKERS, outcomes
from sklearn.exceptions import NotFittedError

from cmf_core import CMF, CMFClassifier, CMFRanker, UnknownLabelsWarning
from cmf_core.dask import fit, predict, recommend, tasks

CUTS = (0, 1, 25, 25, 40)
CONTEXTS = LATER[["user", "weekend"]].set_axis(np.arange(len(LATER)) % 7)


@pytest.fixture(scope="module", params=MAKERS)
def model(request):
    return MAKERS[request.param]()


@pytest.fixture(scope="module")
def ranker():
    return MAKERS["ranker"]()


def assert_same_frame(lazy, expected):
    assert lazy.dtypes.to_dict() == expected.dtypes.to_dict()
    pd.testing.assert_frame_equal(lazy.compute().reset_index(drop=True), expected, atol=1e-5)


def test_scores_are_the_models_own(client, split, model):
    events = LATER.set_axis(CONTEXTS.index).assign(extra=0.5)
    if isinstance(model, CMFClassifier):
        expected = model.predict_proba(events)[:, 1]
    else:
        expected = model.query(events) if hasattr(model, "query") else model.predict(events)
    scores = predict(model, split(events, *CUTS))
    assert scores.dtype == expected.dtype
    pd.testing.assert_series_equal(scores.compute(), pd.Series(expected, events.index, name="score"), atol=1e-5)


def test_lists_are_the_models_own(client, split, model):
    options = {"k": 3, "exclude": EVENTS[:80], "exclude_on": "user"}
    lists = recommend(model, split(CONTEXTS, *CUTS), "item", **options)
    assert_same_frame(lists, model.recommend(CONTEXTS, "item", **options))


def test_scores_can_be_assigned_to_a_parquet_frame(client, tmp_path):
    log = make_log().assign(note="unread" * 50)
    for number in range(6):
        log[100 * number : 100 * (number + 1)].to_parquet(tmp_path / f"{number}.parquet", index=False)
    frame = dd.read_parquet(tmp_path)
    model = fit(CMF(), frame[["user", "item"]])
    scored = frame.assign(score=predict(model, frame)).compute()
    np.testing.assert_allclose(scored["score"], CMF().fit(log[["user", "item"]]).query(log), atol=1e-10)
    lists = recommend(model, frame["user"], "item", 2)
    assert_same_frame(lists, model.recommend(log[["user"]], "item", 2))


def test_target_class_chooses_the_probability(split):
    model, frame = CMFClassifier().fit(EVENTS, outcomes(EVENTS)), split(LATER, 30)
    np.testing.assert_allclose(predict(model, frame, target_class=2).compute(), model.predict_proba(LATER)[:, 2])
    lists = recommend(model, split(CONTEXTS, 30), "item", target_class=2)
    assert_same_frame(lists, model.recommend(CONTEXTS, "item", target_class=2))
    with pytest.raises(ValueError, match="target_class must be one of"):
        predict(model, frame)


@pytest.mark.parametrize(
    ("columns", "exclude_on", "cuts"),
    [(["user", "item"], None, CUTS), (["user", "item", "weekend"], ["user", "weekend"], ()), (["item"], None, CUTS)],
)
def test_exclude_may_be_a_dask_frame(client, split, ranker, columns, exclude_on, cuts):
    seen = EVENTS[columns][: 100 if len(columns) > 1 else 4]
    lists = recommend(ranker, split(CONTEXTS, *cuts), exclude=split(seen, 2, 2, 3), exclude_on=exclude_on)
    assert_same_frame(lists, ranker.recommend(CONTEXTS, exclude=seen, exclude_on=exclude_on))


def test_a_ranker_takes_a_history_caps_and_side_columns(client, split):
    rng = np.random.default_rng(0)
    user = rng.integers(200, size=2000)
    log = pd.DataFrame({"user": user, "item": user % 4 + 4 * rng.integers(10, size=2000)})
    items = pd.DataFrame({"item": range(40), "shelf": list("abcd") * 10})
    users = pd.DataFrame({"user": range(200), "region": list("nesw") * 50})
    model = CMFRanker().fit(log, items=items, users=users)
    contexts, cart = users[:50].assign(user=range(175, 225)), log[:100].assign(user=np.arange(100) % 40 + 175)
    options = {"k": 6, "history": cart, "max_per": {"shelf": 2}}
    lists = recommend(model, split(contexts, *CUTS), keep="region", **options)
    assert_same_frame(lists.drop(columns="region"), model.recommend(contexts, **options))
    events = contexts.assign(item=range(15, 65), shelf="b")
    scores = predict(model, split(events, *CUTS), history=cart).compute()
    np.testing.assert_allclose(scores, model.query(events, cart), atol=1e-5)
    assert not np.allclose(scores, model.query(events), atol=1e-3)
    np.testing.assert_array_equal(predict(model, split(events, *CUTS), history=split(cart, 30)).compute(), scores)
    with pytest.raises(ValueError, match="only a ranker takes max_per"):
        recommend(MAKERS["cmf"](), split(CONTEXTS), "item", max_per={"genre": 1})


def test_kept_columns_follow_their_contexts(split, ranker):
    contexts = CONTEXTS.assign(day=[datetime.date(2020, 1, 1) + datetime.timedelta(i) for i in range(len(CONTEXTS))])
    lists = recommend(ranker, split(contexts, *CUTS), candidates=[1, 2], keep=["day", "user"]).compute()
    assert list(lists.columns) == ["row", "day", "user", "item", "score", "rank"]
    assert set(lists["item"]) == {1, 2}
    assert lists[["day", "user"]].to_numpy().tolist() == np.repeat(contexts[["day", "user"]], 2, axis=0).tolist()


def test_results_are_lazy_and_ignore_later_updates(split):
    model, reads = MAKERS["cmf"](), []
    frame = split(LATER, 30).map_partitions(lambda events: reads.append(1) or events, meta=LATER[:0])
    scores, expected = predict(model, frame), model.query(LATER)
    recommend(model, frame, "item")
    assert not reads
    model.partial_fit(LATER)
    np.testing.assert_allclose(scores.compute(), expected)
    assert len(reads) == 2


@pytest.mark.parametrize("answer", [predict, lambda model, frame: recommend(model, frame, "item")])
def test_a_worker_opens_the_model_and_builds_its_scorer_once(client, split, tmp_path, answer):
    here = os.getpid()

    class Watched(CMF):
        def _note(self):
            if os.getpid() != here:
                name = vars(self._fitted.scorer(1)).setdefault("name", uuid.uuid4().hex)
                (tmp_path / f"{os.getpid()}-{name}").touch()

        def query(self, events):
            self._note()
            return CMF.query(self, events)

        def recommend(self, *arguments, **options):
            self._note()
            return CMF.recommend(self, *arguments, **options)

    model = Watched().fit(EVENTS)
    lazy = answer(model, split(EVENTS, *range(10, 300, 10)))
    lazy.compute()
    processes = [path.name.split("-")[0] for path in tmp_path.iterdir()]
    assert len(set(processes)) == len(processes) > 0


def test_the_graph_holds_the_model_once(split):
    model = CMF(dims=32).fit(make_log(2000, n_items=40))
    frame = split(make_log(), *range(20, 600, 20))
    graph = predict(model, frame).optimize().dask
    assert sum(len(tasks.freeze(task)) > model.state_.nbytes for task in graph.values()) == 1


def test_unknown_labels_are_judged_on_the_whole_frame(split, model):
    events = LATER.assign(user=["new"] * 30 + list(EVENTS["user"][:30]))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnknownLabelsWarning)
        predict(model, split(events, 0, 30), check_labels=True).compute()
        recommend(model, split(events[["user"]], 30), "item", check_labels=True).compute()
    for answer in (predict, lambda *arguments, **options: recommend(*arguments, "item", **options)):
        with pytest.warns(UnknownLabelsWarning, match="'user'") as caught:
            answer(model, split(events[:30], 0, 10), check_labels=True).compute()
        assert len(caught) == 1


def test_mistakes_are_found_before_any_work(split, ranker):
    frame = split(LATER, 30)
    with pytest.raises(NotFittedError):
        predict(CMF(), frame)
    with pytest.raises(TypeError, match="fitted cmf_core model"):
        predict(frame, ranker)
    with pytest.raises(TypeError, match="must be a Dask DataFrame"):
        recommend(ranker, LATER)
    with pytest.raises(ValueError, match="lacks the column 'user'"):
        predict(ranker, frame.drop(columns="user"))
    with pytest.raises(ValueError, match="only a classifier"):
        predict(ranker, frame, target_class=1)
    with pytest.raises(ValueError, match="has the column 'extra'"):
        recommend(ranker, frame.assign(extra=1))
    with pytest.raises(ValueError, match="say which must match"):
        recommend(ranker, frame, exclude=frame)
    with pytest.raises(ValueError, match="keep names 'day'"):
        recommend(ranker, frame, keep="day")
    with pytest.raises(ValueError, match="the result has already"):
        recommend(ranker, frame, keep="item")


@pytest.mark.parametrize(
    ("side_by_side", "n_partitions", "n_threads", "expected"),
    [(8, 9, None, 1), (16, 16, None, 1), (2, 9, None, 4), (8, 2, None, 4), (2, 9, 3, 3), (4, 9, 8, 2)],
)
def test_tasks_on_threads_divide_the_cores(split, monkeypatch, side_by_side, n_partitions, n_threads, expected):
    used = []

    def query(model, events):
        used.append(model.n_threads)
        return np.zeros(len(events))

    monkeypatch.setattr(tasks, "usable_cores", lambda: 8)
    monkeypatch.setattr(tasks, "thread_count", lambda n_threads: n_threads or 8)
    monkeypatch.setattr(CMF, "query", query)
    scores = predict(CMF(n_threads=n_threads).fit(EVENTS), split(LATER, *range(1, n_partitions)))
    with dask.config.set(num_workers=side_by_side):
        scores.compute()
    assert used[1:] == [expected] * n_partitions


@pytest.mark.parametrize(("environment", "expected"), [({}, 1), ({"OMP_NUM_THREADS": "8"}, 4)])
def test_tasks_on_a_worker_divide_its_cores(client, environment, expected):
    def threads_with_eight_cores():
        from unittest.mock import patch

        with (
            patch.multiple(tasks, usable_cores=lambda: 8, thread_count=lambda _: 8),
            patch.object(tasks.os, "environ", environment),
        ):
            return tasks.task_threads(None, 100)

    assert client.submit(threads_with_eight_cores, pure=False).result() == expected

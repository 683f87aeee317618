"""Updates, and the calls that a service makes."""

import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from logs import clustered_log
from models import EVENTS
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from cmf_core import CMF, CMFRanker, load
from cmf_core.ranker import fitted, training
from cmf_core.ranker.features import popularity

pytestmark = pytest.mark.filterwarnings("ignore::cmf_core.tables.encoder.UnknownLabelsWarning")
LOG = clustered_log(3000)
PAIRS, USERS = LOG[["user", "item"]], pd.DataFrame({"user": np.arange(200)})
STORED = Path(__file__).parents[1] / "stored" / "format-1"


def news(day, n=300):
    rng = np.random.default_rng(day)
    at = pd.Timestamp("2024") + pd.to_timedelta(day * 86_400 + rng.integers(86_400, size=n), "s")
    return pd.DataFrame({"user": rng.integers(900, size=n), "item": 5 * day + 99 - rng.geometric(0.1, n), "at": at})


@pytest.fixture(scope="module")
def ranker():
    return CMFRanker().fit(LOG)


@pytest.mark.parametrize("auto_refit", [True, False])
def test_a_stream_stays_as_fresh_as_a_refit(auto_refit):
    days = [news(day) for day in range(41)]
    model = CMFRanker(auto_refit=auto_refit).fit(pd.concat(days[:20]))
    for day in days[20:40]:
        model.partial_fit(day)
    assert (model._fitted.current.engine.recent.size == 6000) != auto_refit
    whole = CMFRanker().fit(pd.concat(days[:40])).score(days[40])
    assert model.score(days[40]) > 0.9 * whole > 0.1
    assert model.refit().score(days[40]) > 0.95 * whole


def test_a_history_gives_the_users_features_of_an_update_and_changes_nothing():
    model = CMFRanker(auto_refit=False).fit(pd.concat(map(news, range(9))))
    clicks, asked = news(9)[:3].assign(user=5, item=[101, 102, 103]), pd.DataFrame({"user": 5, "item": range(105, 135)})
    before, given = model.query(asked), model.explain(asked, history=clicks)
    assert not np.allclose(model.query(asked, history=clicks), before)
    np.testing.assert_array_equal(model.query(asked), before)
    engine = model._fitted.current.engine
    requests = model._fitted.reader.requests(
        *(model._fitted.encoder.match(own, whole=False) for own in (asked[:1], clicks)), 999
    )
    lists = np.array([0, 30]), np.arange(30, dtype=np.int32), 1
    own = [number for number, name in enumerate(engine.layout.names) if not name.startswith("popularity")]
    after = model.partial_fit(clicks)._fitted.current.engine.raw_inputs(requests._replace(histories=None), *lists)
    np.testing.assert_allclose(after[:, own], engine.raw_inputs(requests, *lists)[:, own], rtol=1e-5)
    assert len(given) == 30


def test_a_faulty_update_changes_nothing():
    model = CMFRanker().fit(news(0))
    before = model.n_events_, list(map(len, model.labels_))
    with pytest.raises(ValueError, match="not a time"):
        model.partial_fit({"user": ["new"], "item": ["new"], "at": ["soon"]})
    assert (model.n_events_, list(map(len, model.labels_))) == before


def test_readers_see_whole_updates_and_never_wait_for_learning(monkeypatch):
    batches = [pd.DataFrame({"user": 0, "item": [3 + 6 * n, 500 + n, 4 + 6 * n]}) for n in range(30)]
    twin, model = (CMFRanker(auto_refit=False).fit(PAIRS) for _ in range(2))

    def answer(ranker):
        return ranker.recommend([0])["score"].tobytes()

    versions, seen = {answer(twin), *(answer(twin.partial_fit(batch)) for batch in batches)}, set()
    learning, answered = threading.Event(), threading.Event()
    monkeypatch.setattr(
        fitted, "learn", lambda *given: learning.set() or (answered.wait(60) and training.learn(*given))
    )
    writer = threading.Thread(target=lambda: [*map(model.partial_fit, batches), model.refit()])
    writer.start()
    while not learning.is_set():
        seen.add(answer(model))
    assert answer(model) == answer(twin)
    answered.set()
    writer.join()
    assert seen <= versions
    assert answer(model) != answer(twin)


def test_no_getter_learns(monkeypatch, tmp_path):
    model = CMFRanker(auto_refit=False).fit(PAIRS[:500]).partial_fit(PAIRS[500:])
    monkeypatch.setattr(training, "fit_blocks", None)
    model.save(tmp_path / "m")
    for own in model, load(tmp_path / "m"):
        assert len(own.recommend([1])["item"]) == len(own.similar([1])["item"]) == len(own.query(PAIRS[:10])) == 10


def test_a_file_keeps_its_scores_when_the_features_change(ranker, monkeypatch, tmp_path):
    ranker.save(tmp_path / "m")
    monkeypatch.setattr(popularity, "fit", lambda corpus, add: add.input("something new"))
    model = load(tmp_path / "m")
    np.testing.assert_array_equal(model.query(LOG), ranker.query(LOG))
    assert "popularity: something new" in model.partial_fit(LOG[:100])._fitted.current.engine.layout.names


def test_an_item_from_an_update_has_its_neighbours():
    model = CMFRanker().fit(PAIRS).partial_fit({"user": range(1, 61, 6), "item": [777] * 10})
    assert model._fitted.current.engine.recent.size == 10
    assert (model.similar([777], k=5)["item"] % 6).tolist() == [1] * 5


def test_explain_sums_to_the_score_and_names_the_items_that_count():
    log = LOG.assign(shop=(LOG["item"] // 6 + (LOG.index % 5 == 0)) % 2)
    model, cart = CMFRanker().fit(log), {"user": ["new"] * 3, "item": [0, 1, 2]}
    for events in log[:50], PAIRS[:50]:
        shares = model.explain(events).drop(columns="because")
        np.testing.assert_allclose(shares.sum(axis=1), model.query(events), atol=1e-3)
    because = model.explain({"user": ["new"] * 3, "item": [6, 7, 8]}, history=cart)["because"]
    assert [items[0] for items in because] == [0, 1, 2]


def test_an_audience_has_the_items_taste(ranker):
    top = ranker.audience(pd.DataFrame({"item": [60, 61, 900], "genre": LOG["genre"][LOG["item"] == 2].iloc[0]}), k=10)
    assert list(top.columns) == ["row", "user", "score", "rank"]
    assert np.mean(top["user"] % 6 == top["row"]) > 0.85


def test_embeddings_give_the_scores_of_similar(ranker):
    (labels, vectors), (users, tastes) = ranker.embeddings("item"), ranker.embeddings("user")
    nearest, cosines = ranker.similar([labels[0]], k=3), vectors[1:] @ vectors[0]
    assert vectors.dtype == tastes.dtype == np.float32
    np.testing.assert_allclose(nearest["score"], np.sort(cosines)[::-1][:3], atol=1e-5)
    assert np.mean(labels[(tastes @ vectors.T).argmax(axis=1)] % 6 == users % 6) > 0.9
    with pytest.raises(ValueError, match="not of 'genre'"):
        ranker.embeddings("genre")


@pytest.mark.parametrize("most", [1, 2])
def test_max_per_caps_a_list_and_still_fills_it(ranker, most):
    everything = ranker.recommend(USERS[:20], k=240)
    expected = everything.groupby(["row", everything["item"] % 6]).head(most).groupby("row").head(10)
    assert ranker.recommend(USERS[:20], max_per={"genre": most})["item"].tolist() == expected["item"].tolist()


def test_an_attribute_among_the_contexts_comes_first(ranker):
    top = ranker.recommend({"user": [0, 0], "genre": ["drama", "jazz"]}, k=50)
    assert (top["item"].reshape(2, 50)[:, :35] % 6 == [[1], [3]]).all()


def test_a_candidate_list_may_change_between_calls():
    model = CMFRanker().fit(clustered_log(20_000, 500, 1500)[["user", "item"]])
    for stock in list(range(0, 1400, 2)), np.arange(0, 1400, 2):
        assert (model.recommend([1], candidates=stock)["item"] % 2 == 0).all()
        stock[:] = range(1, 1400, 2)
        assert (model.recommend([1], candidates=stock)["item"] % 6 == 1).all()


@pytest.mark.parametrize(("model", "grid"), [(CMF(), {"dims": [4, 256]}), (CMFRanker(), {"repeats": [True, False]})])
def test_scikit_learns_tools_take_it(model, grid):
    check_is_fitted(make_pipeline(FunctionTransformer(), model).fit(PAIRS))
    search = GridSearchCV(model, grid, cv=ShuffleSplit(1, random_state=0)).fit(PAIRS)
    assert search.best_index_ == 1


def test_a_ranker_of_format_1_opens_with_all_its_counts():
    model = load(STORED / "ranker.cmf")
    assert (model.n_events_, model.user_, model.attributes_, model.repeats_) == (300, "user", ["genre"], True)
    events, labels = model._fitted.stock().events, model.labels_
    kept = pd.DataFrame({"user": labels["user"][events.users], "item": labels["item"][events.items]})
    kept = kept.assign(weekend=labels["weekend"][events.contexts[:, 0]], count=events.all_weights())
    expected = EVENTS.value_counts(["user", "item", "weekend"]).sort_index()
    np.testing.assert_allclose(
        kept.groupby(["user", "item", "weekend"])["count"].sum()[expected.index], expected, rtol=1e-5
    )
    first = model.recommend({"user": ["u1"], "genre": ["drama"]}, k=1)["item"][0]
    assert "drama" in EVENTS["genre"][EVENTS["item"] == first].iloc[0]
    assert model.partial_fit(EVENTS).refit().n_events_ == 600


def test_a_timed_ranker_of_format_1_keeps_its_taste_and_its_clock(tmp_path):
    load(STORED / "timed-ranker.cmf").save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert (model.time_, model.attributes_, model.metadata) == ("at", ["price"], {"note": "kept"})
    top = model.recommend(pd.DataFrame({"user": range(60), "at": pd.Timestamp("2024-04-01"), "shop": 1}), k=3)
    assert np.mean(top["item"] % 3 == top["row"] % 3) > 0.9


def test_an_audience_puts_busier_users_first():
    is_busy = np.arange(200) >= 100
    model = CMFRanker().fit(PAIRS, sample_weight=np.where(is_busy[PAIRS["user"]], 4.5, 1.5))
    top = model.audience(pd.DataFrame({"item": range(60)}), k=200)
    by_activity = top.groupby(is_busy[top["user"]])["score"].median()
    assert by_activity[True] - by_activity[False] == pytest.approx(np.log(3), abs=0.6)


@pytest.mark.filterwarnings("ignore::cmf_core.UnknownLabelsWarning")
def test_score_has_a_list_for_each_stranger_and_counts_each_new_item():
    model = CMFRanker().fit({"user": ["ann", "bob", "cat"], "item": ["tea", "tea", "jam"]})
    first, second = model.recommend(["nobody"], k=2)["item"]
    assert model.score({"user": ["dan", "eve"], "item": [first, second]}) == pytest.approx((1 + 1 / np.log2(3)) / 2)
    assert model.score({"user": [None, None], "item": [first, second]}) == pytest.approx((1 + 1 / np.log2(3)) / 2)
    assert model.score({"user": ["dan"] * 3, "item": [first, "x", "y"]}) == pytest.approx(1 / (1.5 + 1 / np.log2(3)))

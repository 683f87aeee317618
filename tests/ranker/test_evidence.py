"""Each kind of evidence, planted in a log of its own."""

import numpy as np
import pandas as pd
import pytest
from logs import clustered_log

from cmf_core import CMFRanker, load
from cmf_core.ranker import lists, training

pytestmark = pytest.mark.filterwarnings("ignore::cmf_core.tables.encoder.UnknownLabelsWarning")
LOG = clustered_log(3000)[["user", "item"]]
USERS = pd.DataFrame({"user": np.arange(200)})
START = pd.Timestamp("2024-01-01")


def walks(n_users=400, length=8, n_items=150):
    """Each user mostly steps to the next item."""
    rng = np.random.default_rng(0)
    steps = np.where(rng.random((n_users, length)) < 0.8, 1, rng.integers(n_items, size=(n_users, length)))
    items = (rng.integers(n_items, size=(n_users, 1)) + steps.cumsum(axis=1)) % n_items
    users, positions = np.indices(items.shape).reshape(2, -1)
    return pd.DataFrame({"user": users, "item": items.ravel(), "position": positions}), items[:, -1]


def timed(log):
    return log.assign(at=START + pd.to_timedelta(log["user"] * 60 + log["position"], "min")).drop(columns="position")


@pytest.mark.parametrize("clock", [False, True])
def test_order_gives_the_next_item_of_a_user_or_a_stranger(clock):
    log, last = walks()
    model = CMFRanker().fit(timed(log)) if clock else CMFRanker(order="position").fit(log)
    assert (model.time_, model.user_) == ("at" if clock else None, "user")
    if not clock:
        assert np.mean(model.recommend(USERS, k=1)["item"] == (last[:200] + 1) % 150) > 0.9
    session = pd.DataFrame({"user": "new", "item": [9, 40], "position": [0, 1]})
    session = timed(session.assign(user=500)) if clock else session
    assert model.recommend(session["user"][:1].tolist(), k=1, history=session[::-1])["item"].tolist() == [41]


def test_the_order_of_the_rows_never_matters():
    log = timed(walks()[0]).assign(place=lambda log: log["item"] % 7 // 2 + log["user"] % 2)
    asked, weights = log[["user", "place"]][:50], pd.Series(np.arange(len(log)) % 3 + 1.5)
    one, other = (
        CMFRanker().fit(rows, sample_weight=weights[rows.index]) for rows in (log, log.sample(frac=1, random_state=0))
    )
    pd.testing.assert_frame_equal(one.recommend(asked), other.recommend(asked), check_exact=True)


@pytest.mark.parametrize("n_threads", [2, 3])
def test_threads_change_no_bit(eager_threads, n_threads):
    one, other = (CMFRanker(n_threads=n).fit(timed(walks()[0])).recommend(USERS) for n in (1, n_threads))
    pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_a_cart_is_completed_from_baskets():
    rng, baskets = np.random.default_rng(0), np.arange(6000) // 4
    items = 5 * rng.integers(40, size=1500)[baskets] + rng.integers(5, size=6000)
    log = {"user": rng.integers(100, size=1500)[baskets], "item": items, "at": START + pd.to_timedelta(baskets, "h")}
    cart = {"user": ["cart"], "item": [[35, 36]]}
    assert sorted(CMFRanker().fit(log).recommend(["cart"], k=3, history=cart, exclude=cart)["item"]) == [37, 38, 39]


def test_lists_predict_the_goal_and_other_actions_are_evidence():
    rng, n = np.random.default_rng(0), 3000
    users, items, days = rng.integers(300, size=n), rng.integers(1, 200, size=n), rng.random(n) * 100
    parts = [("cart", items, days), ("buy", items, days + 9), ("view", items * 0, days), ("view", items[::-1], days)]
    log = pd.concat(
        pd.DataFrame({"user": users, "item": own, "action": action, "day": at}) for action, own, at in parts
    )
    log = log.assign(day=START + pd.to_timedelta(log["day"], "D"))
    past, later = log[log["day"] < START + pd.Timedelta(days=100)], log[log["day"] >= START + pd.Timedelta(days=100)]
    assert CMFRanker(goal={"action": ["buy"]}).fit(past).score(later) > 0.8 > CMFRanker().fit(past).score(later)
    with pytest.raises(ValueError, match="no event has 'purchase'"), pytest.warns(UserWarning, match="goal names it"):
        CMFRanker(goal={"action": "purchase"}).fit(past)


def side_columns(ids):
    rng = np.random.default_rng(0)
    return {
        "label": [f"g{i % 6}" for i in ids],
        "list": [[f"g{i % 6}", f"x{i % 7}"] for i in ids],
        "number": ids % 6 + rng.random(len(ids)) / 2,
        "whole number": ids % 6 * 1000 + rng.integers(500, size=len(ids)),
        "text": [f"The {['red', 'blue', 'green', 'old', 'tall', 'soft'][i % 6].title()} thing, no. {i}" for i in ids],
        "embedding": list(np.eye(6, 20)[ids % 6] + rng.normal(0, 0.1, (len(ids), 20))),
    }


@pytest.mark.parametrize("kind", side_columns(np.arange(1)))
def test_new_items_and_users_are_served_from_their_attributes(kind, tmp_path):
    ids = np.arange(270)
    side = pd.DataFrame({"about": side_columns(ids)[kind]})
    model = CMFRanker().fit(LOG, side.assign(item=ids)[:252], side.assign(user=ids)[:252])
    model.partial_fit(items=side.assign(item=ids)[252:258], users=side.assign(user=ids)[252:258]).save(tmp_path / "m")
    for ranker in model, load(tmp_path / "m"):
        for new in list(range(240, 252)), list(range(252, 258)), side.assign(item=ids)[258:]:
            top = ranker.recommend(USERS, k=1, candidates=new)
            assert np.mean(top["item"] % 6 == top["row"] % 6) > 0.75
        for new in pd.DataFrame({"user": ids[246:258]}), side.assign(user=ids)[258:]:
            top = ranker.recommend(new, k=3)
            assert np.mean(top["item"] % 6 == top["row"] % 6) > 0.75
    assert model.recommend(USERS, k=300)["item"].max() < 240


def test_a_column_that_carries_nothing_changes_nothing():
    rng = np.random.default_rng(0)
    noisy = LOG.assign(a=rng.integers(5, size=3000), b=rng.random(3000), c=np.arange(3000))
    items, users = ({key: LOG[key].unique(), "x": rng.integers(9, size=LOG[key].nunique())} for key in ("item", "user"))
    model = CMFRanker(user="user").fit(noisy, items, users)
    assert model.contexts_ == []
    pd.testing.assert_frame_equal(model.recommend(USERS), CMFRanker().fit(LOG).recommend(USERS))


def test_a_context_changes_only_the_lists_that_give_it():
    log = LOG.assign(shop=(LOG["item"] // 6 + (LOG.index % 5 == 0)) % 2)
    model = CMFRanker(user="user").fit(log)
    assert np.mean(model.recommend(USERS.assign(shop=1), k=3)["item"] // 6 % 2) > 0.9
    pd.testing.assert_frame_equal(model.recommend(USERS), CMFRanker().fit(LOG).recommend(USERS), atol=1e-4)


def test_copied_rows_make_no_cliff():
    for n_copies in 0, 5, 6, 7, 8, 15:
        model = CMFRanker().fit(pd.concat([LOG, LOG[:n_copies]]))
        top = model.recommend(USERS).rename(columns={"row": "user"})
        assert len(top.merge(LOG)) < 0.01 * len(top)
        assert 2 < top["score"].mean() - model.query(LOG).mean() < 20


def test_a_summed_log_gives_the_favourite_and_repeats_overrides():
    rng = np.random.default_rng(0)
    users = rng.integers(200, size=20_000)
    log = pd.DataFrame(
        {"user": users, "item": np.where(rng.random(20_000) < 0.6, users, rng.integers(200, size=20_000))}
    )
    summed = log.value_counts().reset_index()
    for events, weights, repeats in (
        (log, None, "auto"),
        (summed, summed["count"], "auto"),
        (summed, summed["count"] / 7, True),
    ):
        model = CMFRanker(repeats=repeats).fit(events[["user", "item"]], sample_weight=weights)
        assert model.repeats_
        assert model.recommend(USERS, k=1)["item"].tolist() == list(range(200))
    for repeats, events, returns in (False, log, False), (True, LOG, True):
        top = CMFRanker(repeats=repeats).fit(events).recommend(USERS, k=200 - 190 * returns)
        assert top.rename(columns={"row": "user"}).merge(events).empty != returns


@pytest.mark.parametrize("scale", [[1, 3, 5], [1, 2, 3, 4, 5]])
def test_ratings_and_grades_are_no_counts(scale):
    weights = np.random.default_rng(0).choice([1, 1, 1, *scale], len(LOG))
    model = CMFRanker().fit(LOG, sample_weight=weights)
    assert not model.repeats_
    assert model.recommend(USERS).rename(columns={"row": "user"}).merge(LOG).empty


@pytest.mark.parametrize("owner", ["user", "item"])
def test_a_date_that_describes_a_user_or_an_item_is_no_clock(owner):
    log = LOG.assign(since=START + pd.to_timedelta(LOG[owner] * 37 % 500, "D"))
    model = CMFRanker().fit(log)
    assert (model.time_, model.attributes_) == (None, ["since"] * (owner == "item"))
    assert CMFRanker().fit(log.assign(at=START + pd.to_timedelta(LOG.index, "h"))).time_ == "at"


def test_ids_that_look_like_times_are_not_taken_for_the_clock_of_nobody():
    rng = np.random.default_rng(0)
    log = {"who": rng.integers(10**9, 12 * 10**8, 500)[rng.integers(500, size=600)], "item": rng.integers(9, size=600)}
    with pytest.raises(ValueError, match="user='who' or time='who'"):
        CMFRanker().fit(log)


def test_new_attributes_of_a_known_item_count_at_once():
    model = CMFRanker().fit(LOG, {"item": range(241), "kind": np.arange(241) % 6})
    asked = {"user": [0, 1], "item": [240, 240]}
    assert np.diff(model.query(asked)) < 0 < np.diff(model.partial_fit(items={"item": [240], "kind": [1]}).query(asked))


def test_a_time_far_in_the_future_is_refused():
    log = timed(walks()[0])
    with pytest.raises(ValueError, match="years after"):
        CMFRanker().fit(log).partial_fit({"user": [1], "item": [1], "at": ["2199-01-01"]})


def test_there_is_no_skill_where_items_are_shuffled():
    log = timed(walks(3000, 6)[0])
    log["item"] = np.random.default_rng(0).permutation(log["item"])
    last = log.groupby("user").tail(1)
    chance = (1 / np.log2(np.arange(2, 12))).sum() / 150
    assert CMFRanker().fit(log.drop(last.index)).score(last) == pytest.approx(chance, abs=0.008)


@pytest.mark.parametrize("kind", ["unordered", "ordered", "timed"])
def test_no_input_of_a_training_list_has_seen_its_answer(kind, monkeypatch):
    log = walks()[0].drop_duplicates(["user", "item"])
    log = {"unordered": log[["user", "item"]], "ordered": log, "timed": timed(log)}[kind]
    calls, original = [], training.training_lists
    monkeypatch.setattr(training, "training_lists", lambda *given: calls.append(given) or original(*given))
    CMFRanker(order="position" if kind == "ordered" else None).fit(log)
    assert len(calls) > 4
    for corpus, engine, fold, replay, _ in calls:
        events, requests = corpus.log.events, replay.requests
        rows = np.arange(len(replay.askers)).repeat(np.diff(replay.starts))
        answers = set(zip(events.users[replay.wanted], events.items[replay.wanted], strict=True))
        assert engine.tables.log.events.size + engine.recent.size == fold.past.events.size
        assert not answers & set(zip(fold.past.events.users, fold.past.events.items, strict=True))
        assert not (engine.histories(requests, 20, 1)[rows] == events.items[replay.wanted, None]).any()
    # Nor through an embedding that starts from another's.
    for corpus, engine, *_ in calls:
        alone = training.build_engine(training.replace(corpus, log=engine.tables.log, bases={}))[0].tables
        np.testing.assert_equal([own.left for own in alone.sources], [own.left for own in engine.tables.sources])


def test_the_shortlist_holds_the_best_of_all_items(monkeypatch):
    model = CMFRanker().fit(clustered_log(30_000, 1000, 1200)[["user", "item"]])
    short = model.recommend(USERS)
    monkeypatch.setattr(lists, "MOST_SCORED", 1200)
    every = model.recommend(USERS, candidates=model.labels_["item"].tolist())
    assert len(short.merge(every, on=["row", "item"])) >= 0.97 * len(short)


@pytest.mark.parametrize("other", [pd.date_range("2020", periods=4), ["web", "app", "web", "web"]])
def test_baskets_as_lists_beside_a_column_whose_part_must_be_found(other):
    log = {"user": list("aabb"), "item": [["tea", "jam"], ["tea"], ["egg", "tea"], ["jam"]], "other": other}
    assert CMFRanker(user=None if other[0] != "web" else "user").fit(log).n_events_ == 6


def test_a_missing_time_is_no_time_given():
    hours = LOG["item"] % 2 * 12 + LOG.index // 30 * 24
    model = CMFRanker().fit(LOG.assign(at=START + pd.to_timedelta(hours, "h")))
    assert model.contexts_
    pd.testing.assert_frame_equal(model.recommend(USERS.assign(at=pd.NaT)), model.recommend(USERS))

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import GENRES, assert_same_lists, brute_force_lists, clustered_log, make_log, with_genre_lists
from strategies import rngs

from cmf_core import CMFRanker

LOG = clustered_log(3000)
USERS = pd.DataFrame({"user": np.arange(200)})
pytestmark = pytest.mark.filterwarnings("ignore::cmf_core.tables.encoder.UnknownLabelsWarning")


@pytest.fixture(scope="module")
def ranker():
    return CMFRanker().fit(LOG)


def share_of_own_genre(model, **options):
    lists = model.recommend(USERS, **options)
    return np.mean(lists["item"] % 6 == lists["row"] % 6)


def test_roles_come_from_the_data_and_not_from_names():
    model = CMFRanker("user").fit(LOG.assign(day=np.arange(3000) % 7).set_axis(["item", "user", "a", "b"], axis=1))
    assert (model.mode_, model.user_, model.attributes_) == ("user", "item", ["a"])
    assert CMFRanker(user="genre", attributes=None).fit(LOG).user_ == "genre"


def test_a_short_first_batch_finds_the_user_and_says_so():
    log = pd.DataFrame(
        np.random.default_rng(0).integers([3, 500, 40], size=(100, 3)), columns=["device", "who", "item"]
    )
    with pytest.warns(UserWarning, match="'who' is the user"):
        CMFRanker().partial_fit(log.assign(number=np.arange(100)))


def test_a_bare_list_is_of_users():
    model = CMFRanker(user="user").fit(LOG.assign(session=np.arange(3000) % 700))
    assert model.recommend([3])["item"].tolist() == model.recommend({"user": [3]})["item"].tolist()


def test_it_leans_on_covariance_when_data_is_rich(ranker):
    assert share_of_own_genre(ranker, exclude=LOG[["user", "item"]]) > 0.95


def test_it_leans_on_popularity_when_data_is_thin():
    rng = np.random.default_rng(0)
    log = {"user": rng.integers(2000, size=3000), "item": rng.zipf(1.5, 3000) % 500}
    assert np.isin(CMFRanker().fit(log).recommend(USERS, k=3, exclude=log)["item"], range(1, 9)).mean() > 0.9


def test_it_leans_on_habit_and_context_where_items_repeat():
    rng = np.random.default_rng(0)
    users, days = rng.integers(40, size=4000), rng.integers(3, size=4000)
    habits = rng.integers(100, size=(40, 3))
    log = pd.DataFrame(
        {
            "user": users,
            "day": days,
            "item": np.where(rng.random(4000) < 0.7, habits[users, days], rng.integers(100, size=4000)),
        }
    )
    contexts = pd.DataFrame(list(np.ndindex(40, 3)), columns=["user", "day"])
    assert CMFRanker().fit(log).recommend(contexts, k=1)["item"].tolist() == habits.ravel().tolist()


@pytest.mark.parametrize("copies", [1, 5, 40])
@pytest.mark.parametrize("noise", [[], [("ann", "pizza", "tue"), ("ann", "salad", "fri")]])
def test_the_list_follows_the_context_in_a_small_log(copies, noise):
    log = (
        [("ann", "pizza", "fri"), ("ann", "salad", "tue"), ("bob", "pizza", "fri"), ("bob", "salad", "tue")]
        * 2
        * copies
    )
    model = CMFRanker().fit(pd.DataFrame(log + noise, columns=["user", "item", "day"]))
    assert model.recommend({"user": ["ann", "ann"], "day": ["fri", "tue"]}, k=1)["item"].tolist() == ["pizza", "salad"]


def test_an_unknown_user_gets_popular_items(ranker):
    assert set(ranker.recommend(["nobody"], k=3)["item"]) <= set(LOG["item"].value_counts().index[:6])


def test_items_that_never_repeat_come_last_without_being_excluded(ranker):
    lists = ranker.recommend(USERS)
    assert lists.assign(user=lists["row"]).merge(LOG).empty


def test_new_items_are_ranked_by_their_attributes(ranker):
    new = pd.DataFrame({"item": 600 + np.arange(6), "genre": GENRES})
    assert share_of_own_genre(ranker, candidates=new, k=1) > 0.9
    assert (ranker.similar(new, k=1)["item"] % 6).tolist() == list(range(6))


def test_a_label_of_which_nothing_is_known_has_no_neighbours(ranker):
    asked = {"item": [1, 700, 701], "genre": [GENRES[1], "unheard of", GENRES[2]]}
    assert ranker.similar(asked, k=2)["row"].tolist() == [0, 0, 2, 2]


def test_similar_items_share_their_audience(ranker):
    lists = ranker.similar(list(range(30)), k=5)
    assert np.mean(lists["item"] % 6 == lists["row"] % 6) > 0.9
    assert (lists["item"] != lists["row"]).all()
    assert ((lists["score"] > 0) & (lists["score"] <= 1.0001)).all()


@pytest.mark.parametrize("columns", [["user"], ["user", "weekend", "moods"], ["weekend"]])
def test_lists_equal_brute_force(columns):
    def with_moods(log):
        return with_genre_lists(log).assign(moods=[tuple("abc"[: i % 4]) for i in range(len(log))])

    log, contexts = with_moods(make_log(2000, n_items=60)), with_moods(make_log(25, n_users=120, seed=1))[columns]
    model = CMFRanker().fit(log)
    lacking = {name: "unknown" for name in ("user", "weekend", "moods") if name not in columns}
    for candidates in (None, with_genre_lists(pd.DataFrame({"item": [70, 3, 71, 9, 5, 74]}))):
        catalogue = log[["item", "genre"]].drop_duplicates() if candidates is None else candidates
        expected = brute_force_lists(lambda pairs: model.query(pairs.assign(**lacking)), contexts, catalogue, 4)
        assert_same_lists(model.recommend(contexts, k=4, candidates=candidates), expected, 1e-4)


def test_a_query_knows_the_items_that_came_with_an_update():
    log = make_log(3000, n_items=300)[["user", "item"]]
    model = CMFRanker().fit(log)
    model.query(log[:1])
    model.partial_fit(log[:3].assign(item=[1001, 1002, 1003]))
    lists = model.recommend(log[["user"]][:1], k=400)
    alone = [model.query(log[:1].assign(item=item))[0] for item in lists["item"]]
    assert {1001, 1002, 1003} <= set(lists["item"])
    np.testing.assert_allclose(alone, lists["score"], rtol=1e-4, atol=1e-4)


def test_a_query_scores_each_event_as_it_would_alone(eager_threads):
    model = CMFRanker(n_threads=3).fit(with_genre_lists(make_log(2000, n_users=12, n_items=60)))
    events = with_genre_lists(make_log(90, n_users=14, n_items=70, seed=1))
    alone = [model.query(events[row : row + 1])[0] for row in range(len(events))]
    np.testing.assert_allclose(model.query(events), alone, rtol=1e-5, atol=1e-5)


def test_similar_follows_an_update_and_never_lists_the_missing_label():
    model = CMFRanker().fit({"user": [1, 1, 2, 2], "item": ["tea", None, "tea", "jam"]})
    assert model.similar(["tea"])["item"].tolist() == ["jam"]
    lists = model.partial_fit({"user": [1], "item": ["egg"]}).similar(["tea", "new"])
    assert sorted(zip(lists["row"], lists["item"], strict=True)) == [(0, "egg"), (0, "jam")]


def test_without_a_time_the_list_is_for_the_latest_period():
    rng, days = np.random.default_rng(0), np.arange(6000) // 20
    log = {
        "user": rng.integers(900, size=6000),
        "item": days // 3 + rng.integers(20, size=6000),
        "at": days.astype("M8[D]"),
    }
    assert np.mean(CMFRanker().fit(log).recommend(USERS, k=3)["item"] > 90) > 0.9


def test_no_candidates_give_no_rows_and_swapped_exclusions_warn(ranker):
    assert len(ranker.recommend({1, 2}, candidates=[])["item"]) == 0
    with pytest.warns(UserWarning, match="no label in column 'item'"):
        ranker.recommend([1], exclude={"user": [1], "item": ["u1"]})


def test_a_context_that_changes_slowly_in_a_sorted_log_is_no_attribute():
    assert CMFRanker().fit(make_log(3000).assign(season=np.arange(3000) // 1000)).attributes_ == ["genre"]


def test_weights_count():
    log = {"user": [1, 2, 3, 4], "item": ["tea", "tea", "tea", "jam"]}
    assert CMFRanker().fit(log).recommend([9], k=1)["item"].tolist() == ["tea"]
    assert CMFRanker().fit(log, sample_weight=[1, 1, 1, 30]).recommend([9], k=1)["item"].tolist() == ["jam"]


def test_a_basket_is_one_event_for_each_item():
    baskets = LOG.groupby("user", sort=False)["item"].agg(tuple).reset_index()
    model = CMFRanker().fit(baskets)
    assert model.n_events_ == len(LOG)
    assert model.recommend(USERS, k=240, exclude=baskets).rename(columns={"row": "user"}).merge(LOG).empty
    assert share_of_own_genre(model) > 0.95


def events_of(model):
    events = model._fitted.stock().events
    return sorted(zip(model.labels_["user"][events.users], model.labels_["item"][events.items], strict=True))


def top_cosines(model):
    return model.similar(np.unique(LOG["item"]), k=3)["score"]


def test_batches_learn_as_one_fit_does(ranker):
    model = CMFRanker(user="user")
    for start in range(0, 3000, 500):
        model.partial_fit(LOG[start : start + 500]).recommend([0])
    assert model.n_events_ == 3000
    assert share_of_own_genre(model) > share_of_own_genre(ranker) - 0.02
    # Items are numbered as they come, so the draws differ, but what is counted must be the same.
    assert events_of(model) == events_of(ranker)
    np.testing.assert_allclose(top_cosines(model.refit()), top_cosines(ranker), atol=0.01)
    pairs = LOG.assign(user=LOG["user"].array[::-1])
    assert np.corrcoef(model.query(pairs), ranker.query(pairs))[0, 1] > 0.95


def test_a_few_events_change_a_new_users_list_at_once():
    model = CMFRanker().fit(LOG).partial_fit({"user": ["new"] * 4, "item": [2, 8, 14, 999], "genre": ["horror"] * 4})
    assert (model.recommend(["new"], k=5)["item"] % 6 == 2).all()


@given(
    rngs,
    st.sampled_from([1, 2, 9, 60, 200]),
    st.lists(st.sampled_from([1, 2, 7, 500]), min_size=2, max_size=4),
    st.booleans(),
)
def test_degenerate_logs_give_finite_scores(rng, n_events, sizes, weighted):
    log = rng.integers(sizes, size=(n_events, len(sizes)))
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        model = CMFRanker(0, user=1).fit(log, sample_weight=np.exp(rng.normal(0, 12, n_events)) if weighted else None)
        lists = model.recommend(log[:, 1:], k=3)
        assert np.isfinite(model.query(log + 1)).all()
        assert np.isfinite(model.similar(log[:, 0].tolist())["score"]).all()
    assert np.isfinite(lists["score"]).all()
    assert len(lists["score"]) == n_events * min(3, len(set(log[:, 0])))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: CMFRanker("film").fit(LOG), "mode names 'film'"),
        (lambda m: CMFRanker().fit(LOG[["item"]]), "from 2 to 64 modes"),
        (lambda m: CMFRanker(user="item").fit(LOG), "both name 'item'"),
        (lambda m: m.recommend({"item": [1]}, "user"), "this ranker ranks 'item'"),
        (lambda m: m.recommend([1], candidates=LOG), "'user', which is not an attribute"),
        (lambda m: m.similar({"genre": ["news"]}), "lacks the column 'item'"),
        (lambda m: m.partial_fit(LOG[["user", "item"]]), "lacks the column 'genre'"),
    ],
)
def test_mistakes_are_named(ranker, call, message):
    with pytest.raises(ValueError, match=message):
        call(ranker)


def test_one_huge_weight_counts_ten_thousand_times_at_most():
    weights = np.where(np.arange(300) == 7, 1e30, 0.5)
    events = CMFRanker().fit(LOG[:300], sample_weight=weights)._fitted.stock().events
    assert sorted(set(events.weights)) == [1, 1e4]

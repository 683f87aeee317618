import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from logs import assert_same_lists, brute_force_lists, make_log, with_genre_lists
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from cmf_core import CMFClassifier, CMFRegressor

pytestmark = pytest.mark.filterwarnings("ignore:no label in column")

EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "a weight is an event's precision, not a repeat count: repeats would fall on both sides of the folds"
    ),
}


@parametrize_with_checks([CMFClassifier(), CMFRegressor()], expected_failed_checks=lambda _: EXCEPTIONS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(4))
def test_training_rows_are_scored_sensibly_where_contexts_seldom_repeat(seed):
    rng, n = np.random.default_rng(seed), 3000
    users, favoured = rng.integers(400, size=n), rng.random(n) < 0.8
    items = np.where(favoured, users % 8, rng.integers(8, size=n)) + 8 * rng.integers(40, size=n)
    times = rng.integers(90 * 86_400, size=n).astype("datetime64[s]")
    X, y = {"user": users, "item": items, "kind": items % 8, "time": times}, 1.5 * favoured + rng.normal(0, 0.7, n) > 1
    chances = CMFClassifier().fit(X, y).predict_proba(X)[:, 1]
    assert roc_auc_score(y, chances) > 0.66
    assert abs(chances.mean() - y.mean()) < 0.08


def planted(n_events, seed=0):
    """Events and their true logits: user and genre effects, and each user's taste for each genre."""
    log, rng = make_log(n_events, n_users=100, n_items=60, seed=seed), np.random.default_rng(99)
    users, genres = log["user"].str[1:].astype(int), log["item"] % 6
    return log, rng.normal(size=100)[users] + np.linspace(-1.5, 1.5, 6)[genres] + rng.normal(size=(100, 6))[
        users, genres
    ]


def draw(logits, seed=0):
    return np.random.default_rng(seed).logistic(logits) > 0


(TRAIN, TRAIN_LOGITS), (TEST, TEST_LOGITS) = planted(6000), planted(6000, seed=1)
LIKED = draw(TRAIN_LOGITS)


@pytest.fixture(scope="module")
def classifier():
    return CMFClassifier().fit(TRAIN, LIKED)


def test_probabilities_are_accurate_and_calibrated(classifier):
    chances, truth = classifier.predict_proba(TEST)[:, 1], 1 / (1 + np.exp(-TEST_LOGITS))
    assert np.corrcoef(chances, truth)[0, 1] > 0.9
    for rows in np.array_split(np.argsort(chances), 8):
        assert chances[rows].mean() == pytest.approx(truth[rows].mean(), abs=0.05)


def test_importances_find_the_planted_terms(classifier, tmp_path):
    importances = classifier.importances_
    assert sum(importances.values()) == pytest.approx(1)
    assert {"user", "user x genre"} <= set(list(importances)[:4])
    assert importances.get("weekend", 0) < 0.01
    assert classifier.plot_importances(tmp_path / "plot.svg").axes[0].get_yticklabels()[0].get_text() in importances


def test_a_new_user_or_item_is_scored_from_the_other_columns(classifier):
    truth = draw(TEST_LOGITS, 1)
    for column, least in (("user", 0.66), ("item", 0.8)):
        assert roc_auc_score(truth, classifier.raw_score(TEST.assign(**{column: "new"}))) > least


@pytest.mark.parametrize(
    "log",
    [TRAIN, with_genre_lists(TRAIN), TRAIN.assign(price=np.arange(6000) % 50 / 7), TRAIN.assign(item=None)],
    ids=["labels", "lists", "numbers", "missing"],
)
def test_one_event_scores_as_it_does_in_a_table(log):
    model = CMFRegressor().fit(log[:2000], TRAIN_LOGITS[:2000])
    event = log[:1].to_dict("records")[0] | ({"price": 3} if "price" in log else {})
    events = [event, *({**event, name: "new"} for name in ("user", "item", "genre"))]
    for event in events:
        expected = model.raw_score(pd.DataFrame([event]))
        for form in (event, [event], tuple(event.values()), {name: [value] for name, value in event.items()}):
            assert np.array_equal(model.raw_score(form), expected)


def test_a_new_set_of_known_labels_is_scored_from_its_members():
    rng = np.random.default_rng(0)
    tags = [tuple(rng.choice(12, 2, replace=False)) for _ in range(2000)]
    model = CMFRegressor().fit({"tags": tags, "day": rng.integers(3, size=2000)}, [sum(pair) for pair in tags])
    low, high = model.predict({"tags": [(0, 1, 2), (9, 10, 11, 99)], "day": [0, 0]})
    assert low < 6 < 16 < high


def test_interactions_that_only_the_outcomes_reveal():
    rng = np.random.default_rng(0)
    X = rng.integers(150, size=(12_000, 2))
    y = (rng.normal(size=(150, 3))[X[:, 0]] * rng.normal(size=(150, 3))[X[:, 1]]).sum(1)
    assert CMFRegressor().fit(X[:10_000], y[:10_000]).score(X[10_000:], y[10_000:]) > 0.8


def test_trees_pick_up_what_a_sum_of_terms_cannot():
    rng = np.random.default_rng(0)
    X = rng.integers(30, size=(70_000, 3))
    y = (X < 20).sum(1) == 2
    model = CMFClassifier().fit(X[:60_000], y[:60_000])
    assert model._fitted.learned.scores[0].second_stage.trees is not None
    assert model.score(X[60_000:], y[60_000:]) > 0.93  # a sum of pairs reaches 0.8


def test_numbers_are_binned_and_times_split():
    rng = np.random.default_rng(0)
    at = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(60 * 86400, size=4000), "s")
    X = pd.DataFrame({"price": rng.random(4000), "at": at, "row": np.arange(4000)})
    y = 3 * X["price"] + (at.hour > 17) + (at.day_of_week > 4)
    X.loc[::50, ["price", "at"]] = None
    model = CMFRegressor(roles={"row": "ignore"}).fit(X[:3000], y[:3000])
    assert model.modes_ == ["price", "at.hour", "at.weekday", "at.period"]
    assert model.score(X[3000:].drop(columns="row"), y[3000:]) > 0.93
    as_text = X.assign(price=X["price"].astype(str), at=X["at"].astype(str))[3001:3049]
    as_seconds = X.assign(at=(X["at"] - pd.Timestamp(0)).dt.total_seconds())[3001:3049]
    for form in (as_text, as_seconds, as_seconds.astype({"at": str}), pl.from_pandas(X[3001:3049])):
        np.testing.assert_allclose(model.predict(form), model.predict(X[3001:3049]))


@pytest.mark.parametrize("kind", ["two classes", "three classes", "number"])
def test_explanations_sum_to_the_raw_score(kind):
    log, unseen = with_genre_lists(TRAIN[:2000]), with_genre_lists(make_log(50, 130, 80))
    y = {
        "two classes": LIKED,
        "three classes": np.array(list("abc"))[np.digitize(TRAIN_LOGITS, [-1, 1])],
        "number": TRAIN_LOGITS,
    }[kind]
    model = (CMFRegressor() if kind == "number" else CMFClassifier()).fit(log, y[:2000])
    raw = model.raw_score(unseen)
    parts = model.explain(unseen, "b" if kind == "three classes" else None)
    assert parts.columns[0] == "intercept"
    assert set(parts.columns[1:]) == set(model.importances_)
    np.testing.assert_allclose(parts.sum(axis=1), raw[:, 1] if raw.ndim == 2 else raw, atol=1e-12)


def test_an_instant_scores_alike_in_any_zone_or_as_text():
    at = pd.Series(pd.date_range("2024-01-01", periods=900, freq="47min", tz="America/New_York"))
    model = CMFRegressor().fit({"at": at}, at.dt.hour >= 18)
    for form in (at.dt.tz_convert("UTC"), at.map(pd.Timestamp.isoformat)):
        assert np.array_equal(model.predict({"at": form}), model.predict({"at": at}))
    assert CMFRegressor().fit({"at": at.dt.tz_localize(None).astype(str)}, at.dt.hour >= 18).roles_ == {"at": "time"}


def test_whole_numbers_that_hardly_repeat_are_read_by_their_size():
    X = np.random.default_rng(0).integers(20_000, size=(3000, 2))
    y = (X[:, 0] > 10_000) ^ (X[:, 1] > 10_000)  # neither says anything alone, so both stay labels
    assert CMFClassifier().fit(X[:2500], y[:2500]).score(X[2500:], y[2500:]) > 0.95
    cents = X[:500, 0]
    assert CMFRegressor().fit({"cents": cents}, cents).score({"cents": cents}, cents) > 0.98


def test_the_regressor_stays_within_the_range_seen():
    X = np.random.default_rng(0).integers(2, size=(500, 4))
    seen = X[X.sum(1) % 4 > 0]
    model = CMFRegressor().fit(seen, seen.sum(1))
    assert model.raw_score([(1, 1, 1, 1)])[0] > 3
    assert model.predict([(0, 0, 0, 0), (1, 1, 1, 1)]).tolist() == [1, 3]


def test_weights_count_by_position_and_only_by_ratio():
    X, y = pd.DataFrame({"a": ["x"] * 200, "b": ["y"] * 200}), pd.Series([0.0, 1.0] * 100, index=range(200, 0, -1))
    weights = pd.Series([1, 3] * 100, index=np.random.default_rng(0).permutation(200))
    predicted = CMFRegressor().fit(X, y, weights).predict(X[:1])
    assert predicted == pytest.approx(0.75, abs=0.02)
    assert CMFRegressor().fit(X, y, weights * 1e-9).predict(X[:1]) == pytest.approx(predicted)


def test_shuffled_outcomes_give_the_base_rate():
    shuffled = np.random.default_rng(0).permutation(LIKED)
    chances = CMFClassifier().fit(TRAIN, shuffled).predict_proba(TEST)[:, 1]
    assert roc_auc_score(draw(TEST_LOGITS, 1), chances) == pytest.approx(0.5, abs=0.1)  # the true outcomes give 0.8
    assert np.sqrt(np.mean((chances - LIKED.mean()) ** 2)) < 0.03


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (TRAIN[:300].assign(one=1, none=None), LIKED[:300]),
        (np.ones((50, 3)), LIKED[:50]),
        (TRAIN[:300].assign(again=TRAIN["user"], item_again=TRAIN["item"]), LIKED[:300]),
        (np.tile(np.arange(300)[:, None], 2), LIKED[:300]),
        (TRAIN[:900], np.arange(900) == 7),
        (TRAIN[:2], [True, False]),
        (TRAIN[:5], [0, 1, 2, 2, 3]),
        (np.random.default_rng(0).integers(50, size=(200, 40)), LIKED[:200]),
        ({"price": [0.5, np.inf, -np.inf, np.nan] * 5, "at": [pd.NaT] * 20}, LIKED[:20]),
    ],
    ids=[
        "constant",
        "all constant",
        "duplicated",
        "one row a label",
        "rare class",
        "two rows",
        "five rows",
        "wide",
        "odd",
    ],
)
def test_degenerate_tables_give_finite_answers(X, y):
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        chances = CMFClassifier().fit(X, y).partial_fit(X, y).predict_proba(X)
        numbers = CMFRegressor().fit(X, y).partial_fit(X, y).raw_score(X)
    np.testing.assert_allclose(chances.sum(1), 1)
    assert np.abs(numbers - np.mean(y)).max() <= 3 * np.ptp(np.array(y, float))


def test_partial_fit_comes_close_to_a_refit(classifier):
    truth, by_user = draw(TEST_LOGITS, 1), np.argsort(TRAIN["user"].to_numpy(), kind="stable")
    first, last = by_user[:5400], by_user[5400:]  # so the last tenth brings new users
    model = CMFClassifier().fit(TRAIN.iloc[first], LIKED[first])
    before = roc_auc_score(truth, model.raw_score(TEST))
    after = roc_auc_score(truth, model.partial_fit(TRAIN.iloc[last], LIKED[last]).raw_score(TEST))
    assert before + 0.005 < after > roc_auc_score(truth, classifier.raw_score(TEST)) - 0.005
    assert model.n_events_ == 6000


def test_one_rating_changes_that_users_list():
    model = CMFRegressor().fit(TRAIN, TRAIN_LOGITS)
    before = model.recommend(["newcomer"], "item", 60)
    worst = before["item"][-1]
    genre = TRAIN.loc[TRAIN["item"] == worst, "genre"].iloc[0]
    model.partial_fit(("newcomer", worst, genre, True), [5.0])
    assert model.recommend(["newcomer"], "item", 60)["item"].tolist().index(worst) < 45


def test_lists_may_arrive_in_a_column_that_had_single_labels():
    model, lists = CMFRegressor().fit(TRAIN, TRAIN_LOGITS), with_genre_lists(TEST[:200])
    single = lists["genre"].map(len) == 1
    np.testing.assert_allclose(model.predict(lists)[single], model.predict(lists[single]))
    errors = [
        np.abs(model.predict(lists) - 2).mean(),
        np.abs(model.partial_fit(lists, [2] * 200).predict(lists) - 2).mean(),
    ]
    assert errors[1] < 0.7 * errors[0]


@pytest.mark.parametrize(("classes", "target"), [(None, None), (2, None), (2, 0), (3, 1)])
@pytest.mark.parametrize("columns", [["user"], ["user", "weekend"]])
def test_lists_equal_brute_force(classes, target, columns):
    log = with_genre_lists(TRAIN[:3000])
    if classes is None:
        model, options = CMFRegressor().fit(log, TRAIN_LOGITS[:3000]), {}
    else:
        y = np.digitize(TRAIN_LOGITS[:3000], [0.5, 1.5][: classes - 1])
        model, options = CMFClassifier().fit(log, y), {"target_class": target}

    def score(pairs):
        pairs = pairs if "weekend" in pairs else pairs.assign(weekend="unknown")
        return (
            model.predict(pairs) if classes is None else model.predict_proba(pairs)[:, 1 if target is None else target]
        )

    contexts, catalogue = make_log(20, n_users=110, seed=3)[columns], log[["item", "genre"]].drop_duplicates()
    assert_same_lists(model.recommend(contexts, "item", 3, **options), brute_force_lists(score, contexts, catalogue, 3))
    new = with_genre_lists(pd.DataFrame({"item": [3, 70, 71, 72, 73]}))
    assert_same_lists(
        model.recommend(contexts, "item", 3, candidates=new, **options), brute_force_lists(score, contexts, new, 3)
    )


@pytest.mark.parametrize("target", [True, False])
def test_the_shortlist_holds_the_best_sums_of_terms(target, monkeypatch):
    """With no adjustment, the sum of terms is the whole score, so even the shortest shortlist is exact."""
    monkeypatch.setattr("cmf_core.estimators.ranking.SHORTLIST", 1)
    monkeypatch.setattr("cmf_core.estimators.second_stage.LEAST_EVIDENCE", np.inf)
    model = CMFClassifier().fit(TRAIN, LIKED)
    contexts, catalogue = TEST[["user", "weekend"]][:40], TRAIN[["item", "genre"]].drop_duplicates()
    expected = brute_force_lists(lambda pairs: model.predict_proba(pairs)[:, int(target)], contexts, catalogue, 1)
    assert_same_lists(model.recommend(contexts, "item", 1, target_class=target), expected)


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_rare_predictable_class_does_not_diverge(seed, balanced):
    rng = np.random.default_rng(seed)
    X = rng.integers([200, 100, 4], size=(12_000, 3))
    strength = rng.normal(size=200)[X[:, 0]] + rng.normal(size=100)[X[:, 1]] + rng.normal(0, 0.5, len(X))
    y = strength > np.quantile(strength, 0.97)
    model = CMFClassifier().fit(X[:4000], y[:4000], np.where(y[:4000], 32, 1) if balanced else None)
    assert roc_auc_score(y[4000:], model.raw_score(X[4000:])) > (0.84 if balanced else 0.9)


def test_class_weights_do_not_leak_the_outcome():
    model = CMFClassifier().fit(TRAIN, LIKED, np.where(LIKED, 5, 1))
    truth = 1 / (1 + np.exp(-TEST_LOGITS - np.log(5)))
    assert np.abs(model.predict_proba(TEST)[:, 1] - truth).mean() < 0.1


def test_candidates_take_their_latest_attributes():
    model = (
        CMFRegressor(attributes={"item": ["genre"]}).fit(TRAIN, TRAIN_LOGITS).partial_fit(("u1", 0, "sport", True), [0])
    )
    listed = model.recommend({"user": ["u2"], "weekend": [True]}, "item", candidates=[0])
    assert listed["score"] == pytest.approx(model.predict(("u2", 0, "sport", True)))


def test_a_list_of_users_brings_their_own_attributes():
    log = TRAIN.assign(segment=TRAIN["user"].str[-1])
    model = CMFRegressor().fit(log, log["segment"].astype(int) * log["item"] % 7)
    contexts = log[["user", "segment"]][:20]
    assert model.recommend(contexts[["user"]], "item").equals(model.recommend(contexts, "item"))


def test_each_of_many_tags_has_an_effect():
    rng = np.random.default_rng(0)
    tags = [tuple(rng.choice(100, 3, replace=False)) for _ in range(3500)]
    y = rng.normal(size=100)[np.array(tags)].sum(1)
    assert CMFRegressor().fit({"tags": tags[:3000]}, y[:3000]).score({"tags": tags[3000:]}, y[3000:]) > 0.8


def test_the_list_follows_the_context():
    log = pd.DataFrame(
        [(user, item, day) for user in range(30) for item in ("pizza", "salad") for day in ("fri", "tue")]
    )
    model = CMFClassifier().fit(log, (log[1] == "pizza") == (log[2] == "fri"))
    assert model.recommend([(3, "fri"), (3, "tue")], mode=1, k=1)[1].tolist() == ["pizza", "salad"]


def test_pipelines_and_searches():
    pipeline = make_pipeline(FunctionTransformer(lambda X: X.drop(columns="weekend")), CMFClassifier())
    assert cross_val_score(pipeline, TRAIN, LIKED, cv=2, scoring="roc_auc").min() > 0.75
    assert GridSearchCV(CMFRegressor(), {"rank": [0, 4]}, cv=2).fit(TRAIN, TRAIN_LOGITS).best_score_ > 0.8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.fit(TRAIN, LIKED[1:]), "y has 5999 values"),
        (lambda m: m.fit(TRAIN, TRAIN_LOGITS), "continuous"),
        (lambda m: m.fit(TRAIN[:2], ["a", None]), "none missing"),
        (lambda m: m.fit(TRAIN[:3], ["a", "b", np.nan]), "none missing"),
        (lambda m: m.fit(TRAIN[:2], [1, 1]), "one class"),
        (lambda m: m.fit(TRAIN[:2], [0, 1], [1, -1]), "sample_weight must not be negative"),
        (lambda m: m.partial_fit(TRAIN[:1], [7]), "y holds 7"),
        (lambda m: m.predict(TEST.drop(columns="genre")), "lacks the column 'genre'"),
        (lambda m: m.explain(TEST, "maybe"), "target_class must be one of"),
        (lambda m: CMFClassifier(rank=-1).fit(TRAIN, LIKED), "rank"),
        (lambda m: CMFClassifier(attributes={"item": ["year"]}).fit(TRAIN, LIKED), "names 'year'"),
        (lambda m: CMFClassifier(roles={"user": "number"}).fit(TRAIN, LIKED), "column 'user'"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_model_as_it_was(classifier, change, message):
    before = classifier.raw_score(TEST[:50])
    with pytest.raises(ValueError, match=message):
        change(classifier)
    assert np.array_equal(classifier.raw_score(TEST[:50]), before)

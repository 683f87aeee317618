"""Tables that are not logs: many columns, numbers, text and embeddings; outliers; and streams that start small."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from logs import assert_same_lists, brute_force_lists
from sklearn.metrics import roc_auc_score

import cmf_core
from cmf_core import CMFClassifier, CMFRegressor
from cmf_core.estimators import hierarchy

pytestmark = pytest.mark.filterwarnings("ignore:no label in column")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def held_out(model, X, y, n_train):
    """AUROC for a classifier, and else R squared."""
    model.fit(X[:n_train], y[:n_train])
    if isinstance(model, CMFClassifier):
        return roc_auc_score(y[n_train:], model.raw_score(X[n_train:]))
    return model.score(X[n_train:], y[n_train:])


def streamed(model, X, y, size, **first):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], **first)
    return model


@pytest.mark.parametrize(("n_flags", "n_columns"), [(2, 10), (2, 12), (2, 300), (3, 12)])
def test_flags_that_decide_only_together_are_found(rng, n_flags, n_columns):
    X = pd.DataFrame({f"c{i}": rng.integers(2 if i < n_flags else 10, size=5000) for i in range(n_columns)})
    y, model = (X.iloc[:, :n_flags].sum(axis=1) % 2 == 1) ^ (rng.random(5000) < 0.1), CMFClassifier()
    assert held_out(model, X.iloc[:, ::-1], y, 3000) > 0.88
    assert sorted(next(iter(model.importances_)).split(" x ")) == list(X.columns[:n_flags])


def test_a_pair_that_pays_is_extended_to_four_modes(rng):
    X = pd.DataFrame(rng.integers(3, size=(8000, 30))).add_prefix("c").astype(str)
    y = rng.normal(size=(3, 3, 3, 3))[tuple(X[["c3", "c9", "c17", "c28"]].astype(int).to_numpy().T)]
    assert held_out(model := CMFRegressor(), X, y, 6000) > 0.97
    assert "c3 x c9 x c17 x c28" in model.importances_


def test_screening_grows_with_the_columns_and_not_with_their_pairs(rng, monkeypatch):
    work, evidence = [], hierarchy._Screen._evidence

    def counting(screen, candidates, powers):
        work[-1] += len(candidates) * len(powers)
        return evidence(screen, candidates, powers)

    monkeypatch.setattr(hierarchy._Screen, "_evidence", counting)
    for n_modes in 40, 400:
        work.append(0)
        codes, y = rng.integers(4, size=(n_modes, 8000), dtype=np.int32), rng.normal(size=8000)
        assert len(hierarchy.flattenings_by_evidence(codes, [4] * n_modes, y, np.ones(8000), rng, 1)) < 12
    assert work[1] < 25 * work[0]  # there are a hundred times the pairs


def test_plain_numbers_are_read_finer_than_their_bins(rng):
    X = pd.DataFrame(rng.random((4000, 6))).add_prefix("x")
    y, model = X["x0"] * X["x1"] * X["x2"] > 0.1, CMFClassifier()
    assert held_out(model, X, y, 3000) > 0.995
    parts = model.explain(X[3000:])
    np.testing.assert_allclose(parts.sum(axis=1), model.raw_score(X[3000:]), atol=1e-9)
    assert parts[["x0", "x1", "x2"]].std().min() > 3 * parts.filter(items=["x3", "x4", "x5"]).std().max()


def test_whole_numbers_do_as_well_with_the_role_number(rng):
    X = pd.DataFrame({"age": rng.integers(18, 80, 6000), "gain": rng.integers(100, size=6000) * 50})
    y = rng.logistic((X["age"] - 50) / 10 + 3 * X["gain"].isin([500, 2000, 2050, 4000]) + X["gain"] / 2500 - 1) > 0
    as_labels, as_numbers = (
        held_out(CMFClassifier(roles=dict.fromkeys(X, role)), X, y, 4000) for role in ("label", "number")
    )
    assert as_numbers > as_labels - 0.004


def test_a_new_whole_number_scores_between_its_neighbours(rng):
    ages = 2 * rng.integers(10, 40, 3000)
    model = CMFRegressor().fit({"age": ages}, ages + rng.normal(size=3000))
    assert model.roles_ == {"age": "label"}
    np.testing.assert_allclose(model.predict({"age": [25, 51, 75]}), [25, 51, 75], atol=3)
    assert model.predict({"age": 51}) == model.predict({"age": [25, 51]})[1]


def reviews(rng, n):
    words, effects = rng.integers(400, size=(n, 8)), np.random.default_rng(1).normal(size=400)
    return [" ".join(f"Word{word}" for word in own) for own in words], effects[words].sum(axis=1)


def embeddings(rng, n):
    vectors = rng.normal(size=(n, 24))
    return vectors.tolist(), vectors @ np.random.default_rng(1).normal(size=24)


@pytest.mark.parametrize(("describe", "role"), [(reviews, "text"), (embeddings, "embedding")])
def test_text_and_embeddings_predict_new_rows(rng, describe, role, tmp_path):
    cells, y = describe(rng, 7000)
    X, model = pd.DataFrame({"about": cells, "day": rng.integers(3, size=7000)}), CMFRegressor()
    assert held_out(model, X, y, 6000) > 0.85
    assert model.roles_["about"] == role
    assert model.score(X[:6000], y[:6000]) > 0.85
    model.partial_fit(X[6000:6500], y[6000:6500]).save(tmp_path / "model.cmf")
    assert model.score(X[6000:6500], y[6000:6500]) > 0.85
    assert np.array_equal(cmf_core.load(tmp_path / "model.cmf").predict(X[5900:]), model.predict(X[5900:]))
    np.testing.assert_allclose(model.explain(X[6400:]).sum(axis=1), model.raw_score(X[6400:]))


def test_a_catalogue_s_titles_stay_labels(rng):
    X = {"user": rng.integers(50, size=1000), "title": [f"The film {i}" for i in rng.integers(300, size=1000)]}
    assert len(CMFRegressor().fit(X, rng.random(1000)).recommend([1], "title", 3)["title"]) == 3


def test_lists_read_the_stored_numbers_and_embeddings_of_all_candidates(rng):
    catalogue = pd.DataFrame({"item": np.arange(700), "price": rng.random(700), "look": embeddings(rng, 700)[0]})
    log = catalogue.sample(6000, replace=True, random_state=0).assign(budget=rng.random(6000))
    model = CMFRegressor().fit(log, -np.abs(log["price"] - log["budget"]))
    contexts = pd.DataFrame({"budget": rng.random(30)})
    assert model._fitted.learned.scores[0].second_stage.trees is not None
    expected = brute_force_lists(model.predict, contexts, catalogue[catalogue["item"].isin(log["item"])], 1)
    assert_same_lists(model.recommend(contexts, "item", 1), expected)


@pytest.mark.parametrize("in_update", [False, True])
def test_one_wild_outcome_or_weight_hardly_moves_the_other_rows(rng, in_update):
    X = rng.integers(200, size=(8000, 2))
    y, last = rng.normal(size=200)[X[:, 0]] + rng.normal(size=8000), np.arange(6000) == 5999

    def error(outcomes, weights):
        n_first = 5999 if in_update else 6000
        model = CMFRegressor().fit(X[:n_first], outcomes[:n_first], weights[:n_first])
        if in_update:
            model.partial_fit(X[5999:6000], outcomes[5999:], weights[5999:])
        return np.std(model.predict(X[6000:]) - y[6000:])

    clean = error(y[:6000], np.ones(6000))
    with pytest.warns(UserWarning, match="y holds 999999"):
        assert error(np.where(last, 999_999, y[:6000]), np.ones(6000)) < clean + 0.005
    with pytest.warns(UserWarning, match=r"sample_weight holds 1e\+12"):
        assert error(y[:6000], np.where(last, 1e12, 1)) < clean + 0.005


def test_a_heavy_tail_and_a_few_large_claims_are_no_outliers(rng):
    X = rng.integers(5, size=(8000, 1))
    for y in rng.lognormal(0, 1.5, 8000), np.where(np.arange(8000) % 1600 == 0, 1e6, 0):
        assert CMFRegressor().fit(X, y).raw_score(X).mean() == pytest.approx(y.mean(), rel=0.1)


def test_a_stream_recovers_from_a_first_batch_that_lacks_a_class(rng):
    users = rng.integers(200, size=(20_000, 1))
    y = (rng.random(20_000) < np.where(users[:, 0] < 20, 0.05, 0.0005)) & (np.arange(20_000) >= 200)
    model = streamed(CMFClassifier(), users, y, 200, classes=[False, True])
    assert model.predict_proba(users)[:, 1].mean() == pytest.approx(y.mean(), rel=0.25)


def test_a_stream_recovers_from_a_first_batch_that_lacks_a_column_s_values(rng):
    X = pd.DataFrame({"user": rng.integers(50, size=5000), "price": 100 * rng.random(5000)})
    y = X["price"].to_numpy() / 10 + rng.normal(0, 0.3, 5000)
    X.loc[:999, "price"] = np.nan
    model = streamed(CMFRegressor(), X[:4000], y[:4000], 1000)
    assert model.roles_ == {"user": "label", "price": "number"}
    assert np.std(model.predict(X[4000:]) - y[4000:]) < 0.4


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_a_stream_that_starts_with_200_rows_ends_as_a_refit(rng, start):
    X = pd.DataFrame({"user": rng.integers(100, size=9000), "size": rng.random(9000), "drift": np.linspace(0, 1, 9000)})
    y = rng.logistic(rng.normal(size=100)[X["user"]] + 3 * np.sin(9 * X["drift"]) * X["size"]) > 0
    test, X, truth, y = X[::3], X[X.index % 3 > 0], y[::3], y[X.index % 3 > 0]
    model = pickle.loads(pickle.dumps(getattr(CMFClassifier(), start)(X[:200], y[:200])))
    found, refit = (
        roc_auc_score(truth, own.raw_score(test))
        for own in (streamed(model, X[200:], y[200:], 200), CMFClassifier().fit(X, y))
    )
    assert found > refit - 0.01
    assert model.n_events_ == 6000


def test_a_grown_model_keeps_no_events(rng, monkeypatch):
    monkeypatch.setattr("cmf_core.estimators.replay_buffer.STREAM_EVENTS", 1000)
    X, y = rng.integers(9, size=(5000, 2)), rng.random(5000)
    assert streamed(CMFRegressor(), X[:800], y[:800], 400)._fitted.replay_buffer is not None
    assert streamed(CMFRegressor(), X[:1600], y[:1600], 400)._fitted.replay_buffer is None
    assert CMFRegressor().fit(X, y)._fitted.replay_buffer is None


def test_no_writer_s_events_are_lost_while_another_learns_again(rng):
    X, y = rng.integers(9, size=(100, 2)), rng.random(100)
    model = CMFRegressor().partial_fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: model.partial_fit(X, y), range(19)))
    assert model.n_events_ == 2000


def test_the_memory_of_lists_does_not_grow_with_the_classes(rng):
    X, peaks = pd.DataFrame({"user": rng.integers(200, size=1000), "item": rng.integers(500, size=1000)}), []
    for n_classes in 10, 40:
        model = CMFClassifier().fit(X, rng.integers(n_classes, size=1000))
        tracemalloc.start()
        model.recommend(X[["user"]][:400], "item", target_class=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_long_log_is_shared_out_by_events_and_fitted_alike(rng, eager_threads, monkeypatch, n_threads):
    users, items = rng.integers([[150], [90]], size=(2, 9000))
    y = (rng.normal(size=(150, 2))[users] * rng.normal(size=(90, 2))[items]).sum(1) + users % 3 + rng.normal(size=9000)
    X = pd.DataFrame({"item": items, "user": users}).astype(str)
    by_folds = CMFRegressor().fit(X[:8000], y[:8000]).predict(X[8000:])
    monkeypatch.setattr("cmf_core.estimators.training_data.LONG_LOG", 0)
    np.testing.assert_allclose(
        CMFRegressor(n_threads=n_threads).fit(X[:8000], y[:8000]).predict(X[8000:]), by_folds, atol=0.02
    )
    for module in "runtime.threads", "estimators.variances":  # which draws other numbers
        monkeypatch.setattr(f"cmf_core.{module}.RUN", 700)
    in_runs = CMFRegressor(n_threads=n_threads).fit(X[:8000], y[:8000]).predict(X[8000:])
    assert np.abs(in_runs - by_folds).mean() < 0.05 * by_folds.std()


def test_a_stream_that_starts_with_a_few_sentences_comes_to_read_them_as_words(rng):
    words = rng.choice(["good", "bad", *(f"word{letter}" for letter in "abcdefghijklmnop")], (1500, 8))
    X, y = pd.DataFrame({"review": [" ".join(row) for row in words]}), (words == "good").sum(axis=1)
    model, stated = CMFRegressor(), CMFRegressor(roles={"review": "label"})
    for rows in slice(5), slice(5, 300), slice(300, 1200):
        model.partial_fit(X[rows], y[rows]), stated.partial_fit(X[rows], y[rows])
    assert (model.roles_, stated.roles_) == ({"review": "text"}, {"review": "label"})
    assert (
        model.score(X[1200:], y[1200:]) > CMFRegressor().fit(X[:1200], y[:1200]).score(X[1200:], y[1200:]) - 0.01 > 0.5
    )


def test_the_first_of_two_classes_is_explained_by_the_negative(rng):
    X = pd.DataFrame({"user": rng.integers(9, size=300).astype(str)})
    model = CMFClassifier().fit(X, np.where(X["user"] < "4", "cat", "dog"))
    for target, sign in ("cat", -1), ("dog", 1):
        np.testing.assert_allclose(model.explain(X, target).sum(axis=1), sign * model.raw_score(X), atol=1e-5)


def test_an_update_adds_its_events_to_the_counts_that_the_second_stage_reads(rng):
    X, y = pd.DataFrame({"user": rng.integers(90, size=7000).astype(str)}), rng.normal(size=7000)
    model = CMFRegressor().fit(X[:6000], y[:6000] + X["user"][:6000].astype(int) % 3).partial_fit(X[6000:], y[6000:])
    counts = model._fitted.learned.scores[0].states[0].moments[0]
    np.testing.assert_array_equal(counts, X["user"].value_counts()[model.labels_["user"]])

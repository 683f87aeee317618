import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import clustered_log, with_genre_lists
from sklearn import metrics as sk
from strategies import rngs

from cmf_core import CMFRanker, CMFRegressor, evaluate
from cmf_core.estimators.classifier import Classifier
from cmf_core.estimators.regressor import Regressor
from cmf_core.evaluation import metrics, splits
from cmf_core.tables.table import as_table

LOG = clustered_log(3000).assign(at=lambda log: np.arange(len(log))[::-1] // 3)
RATED = LOG.assign(
    rating=lambda log: log["item"] % 3 + log["user"] % 2 + np.random.default_rng(0).integers(2, size=len(log))
)


@given(rngs, st.integers(2, 200), st.booleans())
def test_metrics_agree_with_scikit_learn(rng, n, weighted):
    truth, scores = np.r_[0, 1, rng.integers(2, size=n)], rng.integers(1, 20, size=n + 2) / 20
    weights = rng.random(n + 2) if weighted else None
    for ours, theirs in (
        (metrics.auroc, sk.roc_auc_score),
        (metrics.average_precision, sk.average_precision_score),
        (metrics.rmse, sk.root_mean_squared_error),
    ):
        assert ours(truth, scores, weights) == pytest.approx(theirs(truth, scores, sample_weight=weights))
    both = np.c_[1 - scores, scores]
    assert metrics.log_loss(truth, both, weights) == pytest.approx(sk.log_loss(truth, both, sample_weight=weights))


@given(rngs, st.integers(1, 12))
def test_ndcg_agrees_with_scikit_learn(rng, k):
    relevant, scores = rng.random((9, 12)) < 0.3, rng.random((9, 12))
    relevant[:, 0] = True
    rows, places = np.nonzero(np.take_along_axis(relevant, np.argsort(-scores)[:, :k], 1))
    assert metrics.ndcg(rows, places + 1, relevant.sum(1), k) == pytest.approx(sk.ndcg_score(relevant, scores, k=k))


@pytest.mark.parametrize("options", [{}, {"split": "time", "by": "at"}, {"split": "labels", "by": "item"}])
@pytest.mark.parametrize("task", [{"mode": "item"}, {"target": "rating"}, {"target": "rating", "model": "classifier"}])
def test_no_test_event_reaches_a_fit(task, options, monkeypatch):
    """Every event carries its own number, and every way into a model is watched."""
    log, fitted, asked = (RATED if "target" in task else LOG).assign(number=np.arange(len(LOG))), [], []

    def watch(model, method, seen):
        original = getattr(model, method)

        def watched(self, table, *arguments, **keywords):
            seen.append(set(as_table(table).column("number").to_pylist()))
            return original(self, table, *arguments, **keywords)

        monkeypatch.setattr(model, method, watched)

    for model in (Classifier, Regressor, CMFRanker):
        watch(model, "fit", fitted)
        watch(model, "partial_fit", fitted)
    for model, method in ((Classifier, "predict_proba"), (Regressor, "predict"), (CMFRanker, "recommend")):
        watch(model, method, asked)
    evaluate(log, **task, **options)

    (test,), train = asked, set.union(*fitted)
    assert not train & test
    assert len(train | test) == len(log)
    before, after = log.iloc[sorted(train)], log.iloc[sorted(test)]
    if options.get("split") == "time":
        assert before["at"].max() < after["at"].min()
    if options.get("split") == "labels":
        assert not set(before["item"]) & set(after["item"])


def test_no_model_or_baseline_can_predict_noise():
    log = LOG.assign(number=np.arange(len(LOG)), liked=np.random.default_rng(0).random(len(LOG)) < 0.5)
    assert evaluate(log, target="liked")["auroc"].between(0.42, 0.58).all()


def test_regression_table_matches_a_fit_by_hand(tmp_path):
    log = RATED.drop(columns="at")
    table = evaluate(log, target="rating", plot=tmp_path / "plot.png").set_index("model")
    rows = splits.training_rows(as_table(log), "random", None, {}, 0)
    X, y = log.drop(columns="rating"), log["rating"]
    assert list(table) == ["rmse", "fit_seconds", "predict_seconds"]
    assert table["rmse"]["CMFRegressor"] == pytest.approx(
        sk.root_mean_squared_error(y[~rows], CMFRegressor().fit(X[rows], y[rows]).predict(X[~rows]))
    )
    assert table["rmse"]["overall mean"] == pytest.approx(np.sqrt(np.mean((y[~rows] - y[rows].mean()) ** 2)))
    assert table["rmse"]["label means"] < 0.6
    assert (tmp_path / "plot.png").stat().st_size > 1000


def test_ranking_table_matches_lists_made_by_hand():
    log = LOG[["user", "item"]]
    table = evaluate(log, mode="item", k=5).set_index("model")
    rows = splits.training_rows(as_table(log), "random", None, {}, 0)
    train, test = log[rows], log[~rows]
    users = test["user"].unique()
    top = CMFRanker().fit(train).recommend(pd.DataFrame({"user": users}), k=5, exclude=train)
    found = (
        test.merge(top.assign(user=users[top["row"]]), how="left")["rank"]
        .notna()
        .groupby(test["user"].to_numpy())
        .mean()
    )
    assert table["recall"]["CMFRanker"] == pytest.approx(found.mean())
    assert table["coverage"]["CMFRanker"] == top["item"].nunique() / train["item"].nunique()
    assert table["ndcg"]["CMFRanker"] > 2 * table["ndcg"]["popularity"] > 0


def test_polars_with_lists_and_repeats():
    log = with_genre_lists(pd.concat([LOG] * 2).drop(columns="at")).astype({"user": str})
    frame = pl.DataFrame(log.to_dict("list")).with_columns(pl.col("user").cast(pl.Categorical))
    table = evaluate(frame, mode="item", sample_weight=np.arange(len(log)) % 4)
    assert table["model"].to_list() == ["CMFRanker", "popularity", "own history"]
    assert min(table["ndcg"][0], table["ndcg"][2]) > 2 * table["ndcg"][1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either target"),
        ({"target": "stars"}, "target names 'stars'"),
        ({"mode": "item", "split": "labels"}, "needs by"),
        ({"mode": "item", "by": "user"}, "no use in a random split"),
        ({"mode": "item", "split": "time", "by": "genre"}, "column 'genre'"),
        ({"mode": "item", "model": "regressor"}, "needs target"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(RATED, **options)

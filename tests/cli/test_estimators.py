"""The estimators, the ranker and `evaluate`, each against the same call in Python."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cmf_core
from cmf_core import CMFRegressor, load


def test_numbers_and_times_are_found_however_they_are_written(cli, ratings):
    ratings.to_csv("german.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S")
    events = ratings.drop(columns="rating")
    expected = cmf_core.CMFRegressor().fit(events, ratings["rating"]).predict(events)
    outcome = cli("fit german.csv -o m --target rating")
    assert outcome.err.endswith("from user, item, price (number) (decimal comma), when (time) (%d.%m.%Y)\n")
    np.testing.assert_allclose(cli("predict m ratings.csv").frame["score"], expected)
    np.testing.assert_allclose(cli("predict m german.csv").frame["score"], expected)


def test_predict_reads_doubtful_dates_as_fit_did(cli, ratings):
    ratings.to_csv("a.csv", index=False, date_format="%m/%d/%Y %H:%M:%S")
    early = ratings[ratings["when"].dt.day <= 12]
    early.to_csv("b.csv", index=False, date_format="%m/%d/%Y %H:%M:%S")
    assert "--date-format" in cli("fit b.csv -o m --target rating").error
    cli("fit a.csv -o m --target rating")
    np.testing.assert_allclose(cli("predict m b.csv").frame["score"], load("m").predict(early.drop(columns="rating")))


def test_seconds_since_1970(cli, ratings):
    seconds = (ratings["when"] - pd.Timestamp(0)).dt.total_seconds().astype(int)
    ratings.assign(when=seconds).to_csv("a.csv", index=False)
    assert "when (time) (seconds)" in cli("fit a.csv -o m --target rating").err
    np.testing.assert_allclose(cli("predict m a.csv").frame["score"], cli("predict m ratings.csv").frame["score"])
    ratings.assign(when=seconds * 1000).to_csv("b.csv", index=False)
    np.testing.assert_allclose(cli("predict m b.csv").frame["score"], cli("predict m a.csv").frame["score"])


@pytest.mark.parametrize(
    ("name", "options"), [("a.csv", ""), ("a.csv", "--role when=time"), ("a.parquet", ""), ("german.csv", "")]
)
def test_a_spreadsheets_day_numbers_are_times(cli, ratings, name, options):
    serial = ratings.assign(when=((ratings["when"] - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)).round(8))
    serial.to_csv("a.csv", index=False)
    serial.to_csv("german.csv", index=False, sep=";", decimal=",")
    serial.to_parquet("a.parquet")
    cli("fit ratings.csv -o dated --target rating")
    expected = cli("predict dated ratings.csv").frame["score"]
    assert "is read as a spreadsheet's day numbers" in cli(f"fit {name} -o m --target rating {options}").err
    for command in f"predict m {name}", "predict m ratings.csv", f"predict dated {name}":
        np.testing.assert_allclose(cli(command).frame["score"], expected)


def test_a_fitted_model_reads_its_file_in_python_too(cli, ratings):
    tags = [f"a{item % 3} | b{item % 2}|" for item in ratings["item"]]
    events = ratings[["user"]].assign(tags=tags, liked=ratings["item"] % 3 > 0)
    events.to_csv("a.csv", index=False)
    cli("fit a.csv -o m --target liked --multi 'tags=|'")
    model, expected = load("m"), cli("predict m a.csv --target-class True").frame["score"]
    assert model.classes_.tolist() == [False, True]
    assert model.score(events, events["liked"]) == 1
    for twin in model, pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(twin.predict_proba(events)[:, 1], expected)
    assert len(model.partial_fit(events[["user", "tags"]], events["liked"]).labels_["tags"]) == 5


def test_seconds_of_a_day_are_not_taken_for_days(cli, ratings):
    events = ratings.assign(when=np.linspace(0, 86_000, len(ratings)).round(), rating=np.arange(len(ratings)) // 60)
    model = CMFRegressor(roles={"when": "time"}).fit(events.drop(columns="rating"), events["rating"])
    model.save("m")
    asked = events[events["when"].between(20_000, 70_000)]
    asked.to_csv("a.csv", index=False)
    np.testing.assert_allclose(cli("predict m a.csv").frame["score"], model.predict(asked))


def test_dates_as_integers_and_half_floats_in_parquet(cli, ratings):
    dated = ratings.assign(when=ratings["when"].dt.normalize(), price=ratings["price"].astype("float16"))
    dated.assign(when=dated["when"].dt.strftime("%Y%m%d").astype(int)).to_parquet("a.parquet")
    assert "warning" not in cli("fit a.parquet -o m --target rating --role when=time --date-format %Y%m%d").err
    model = CMFRegressor().fit(dated.drop(columns="rating"), dated["rating"])
    np.testing.assert_allclose(cli("predict m a.parquet").frame["score"], model.predict(dated))
    np.testing.assert_array_equal(load("m").bins_["when"], model.bins_["when"])


def test_numbers_that_only_may_be_days_stay_as_they_are(cli, ratings):
    events = ratings.assign(price=45_000 + ratings["price"], when=np.arange(len(ratings)) + 45_000)
    events.to_csv("a.csv", index=False)
    said = cli("fit a.csv -o m --target rating").err
    assert "--role price=time or --role price=number" in said
    assert "--role when=time or --role when=label" in said
    assert (
        "warning" not in cli("fit a.csv -o m --target rating --role price=number --role when=time --date-format %s").err
    )
    np.testing.assert_allclose(cli("predict m a.csv").frame["score"], load("m").predict(events.drop(columns="rating")))


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("price", "n/a", "line 7: column 'price' holds 'n/a', which is not a number"),
        ("rating", "n/a", "line 7: column 'rating' holds 'n/a', which is not a number"),
        ("rating", "", "line 7: column 'rating' is empty, but is the target"),
    ],
)
def test_a_stray_cell_is_named(cli, ratings, column, cell, message):
    spoilt = ratings.astype(str)
    spoilt.loc[5, column] = cell
    spoilt.to_csv("a.csv", index=False)
    assert message in cli("fit a.csv -o m --target rating").error


def test_predict_knows_the_missing_values_of_fit(cli, ratings):
    holed = ratings.mask(np.eye(*ratings.shape, dtype=bool)).assign(rating=ratings["rating"], item=ratings["item"])
    holed.to_csv("a.csv", index=False, na_rep="?")
    cli("fit a.csv -o m --target rating --na ?")
    scored = cli("predict m a.csv").frame
    assert scored["user"][0] == "?"
    np.testing.assert_allclose(scored["score"], load("m").predict(holed.drop(columns="rating")))


def test_a_target_of_one_class(cli, log):
    log.assign(liked="yes").to_csv("a.csv", index=False)
    assert "is the target, but has one class" in cli("fit a.csv -o m --target liked").error


def test_a_classifier_scores_the_class_that_is_named(cli, ratings):
    events, liked = ratings[["user", "item"]], np.where(ratings["rating"] > 3, 10, 2)
    events.assign(liked=liked).to_csv("a.csv", index=False)
    expected = cmf_core.CMFClassifier().fit(events, liked).predict_proba(events)
    cli("fit a.csv -o m --target liked")
    for command in "predict m a.csv", "recommend m a.csv --mode item":
        assert "--target-class, one of '2', '10'" in cli(command).error
    np.testing.assert_allclose(cli("predict m a.csv --target-class 10").frame["score"], expected[:, 1])
    np.testing.assert_allclose(cli("predict m a.csv --target-class 2").frame["score"], expected[:, 0])
    assert "one of '2', '10'" in cli("predict m a.csv --target-class 3").error
    facts = " ".join(cli("info m").out.split())
    assert "target liked classes 2, 10" in facts
    assert "importances" in facts


def test_a_classifier_of_many_classes(cli, ratings):
    cli("fit ratings.csv -o m --target rating --model classifier --columns user,item")
    model, events = load("m"), ratings[["user", "item"]]
    scored = cli("predict m ratings.csv").frame
    assert scored["prediction"].tolist() == model.predict(events).tolist()
    np.testing.assert_allclose(scored["score"], model.predict_proba(events).max(axis=1))
    lists = cli("recommend m ratings.csv --mode item -k 2 --target-class 5").frame
    np.testing.assert_allclose(lists["score"], model.recommend(events, "item", 2, target_class=5)["score"])


def test_the_ranker(cli, log):
    users = log[["user"]].drop_duplicates()
    users.to_csv("users.csv", index=False)
    ranker = cmf_core.CMFRanker(mode="item", user="user", attributes={"item": ["genre"]}).fit(log)
    cli("fit log.csv -o m --mode item --user user --attributes item=genre")
    assert load("m").get_params().items() >= {"user": "user", "mode": "item"}.items()
    lists = cli("recommend m users.csv -k 3 --exclude log.csv --exclude-on user,item").frame
    expected = ranker.recommend(users, k=3, exclude=log[["user", "item"]])
    pd.testing.assert_frame_equal(lists.drop(columns="user"), expected, check_dtype=False)
    np.testing.assert_allclose(cli("predict m log.csv").frame["score"], ranker.query(log), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--target rating --plot a.png", {"target": "rating"}),
        ("--target rating --split time --by when", {"target": "rating", "split": "time", "by": "when"}),
        ("--mode item -k 3 --split labels --by user", {"mode": "item", "k": 3, "split": "labels", "by": "user"}),
    ],
)
def test_evaluate(cli, ratings, options, arguments):
    table, expected = cli(f"evaluate ratings.csv {options}").frame, cmf_core.evaluate(ratings, **arguments)
    untimed = [name for name in expected if "seconds" not in name and name not in ("cut", "setting")]
    pd.testing.assert_frame_equal(table[untimed], expected[untimed], check_dtype=False)
    assert Path("a.png").exists() == ("--plot" in options)


def test_evaluate_splits_by_whole_numbers(cli, ratings):
    events = ratings.assign(when=np.arange(len(ratings))[::-1])
    events.to_csv("a.csv", index=False)
    table = cli("evaluate a.csv --target rating --split time --by when").frame
    expected = cmf_core.evaluate(events, target="rating", split="time", by="when")
    np.testing.assert_allclose(table.iloc[:, 1], expected.iloc[:, 1])
    assert "--split time needs --by" in cli("evaluate a.csv --target rating --split time").error


def test_real_ratings_with_nulls_and_day_first_dates(cli, real_data):
    path, columns = real_data / "sts" / "Data_STS.csv", "userID,itemID,creationDate"
    assert "holds 'NULL'" in cli(f"fit '{path}' -o m --target rating --columns {columns}").error
    cli(f"fit '{path}' -o m --target rating --columns {columns} --na NULL")
    assert load("m").roles_["creationDate"] == "time"


def test_a_stream_of_files_sorted_by_class(cli, monkeypatch):
    monkeypatch.setattr("cmf_core.cli.streaming.FIRST_EVENTS", 6000)
    monkeypatch.setattr("cmf_core.files.source.BATCH_ROWS", 2500)
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"user": rng.integers(900, size=16_000), "price": rng.random(16_000), "w": 2})
    chances = 0.1 + 0.5 * (log["user"] % 2) + 0.3 * log["price"]
    log = log.assign(y=np.where(rng.random(16_000) < chances, "yes", "no")).sort_values("y")
    log.to_csv("a.csv", index=False)
    assert "CMFClassifier of 16,000 events" in cli("fit a.csv -o m --target y --weight w --stream").err
    cli("fit a.csv -o whole --target y --weight w")
    ours, theirs = (np.abs(cli(f"predict {m} a.csv").frame["score"] - chances[log.index].array) for m in ("m", "whole"))
    assert ours.mean() < 1.5 * theirs.mean() < 0.06  # a constant is off by 0.25
    assert "reads its files twice" in cli("fit - -o m --target y --stream").error
    assert "--stream is for a --target" in cli("fit a.csv -o m --mode user --stream").error

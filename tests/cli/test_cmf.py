from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from logs import make_log

from cmf_core import CMF, load
from cmf_core.cli import results
from cmf_core.files import source


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(source, "BATCH_ROWS", 250)
    monkeypatch.setattr(results, "_RESULT_ROWS", 100)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.jsonl", "log.xlsx", "'part*.csv'"])
def test_a_streamed_fit_and_predict_give_the_scores_of_python(cli, log, name):
    log.to_parquet("log.parquet")
    log.to_json("log.jsonl", orient="records", lines=True)
    log[:100].to_csv("part1.csv", index=False)
    log[100:].to_csv("part2.csv", index=False, sep=";")
    if name == "log.xlsx":
        log.to_excel(name, index=False)
    assert cli(f"fit {name} -o m --model cmf") == (0, "", "m: CMF of 600 events, from user, item, genre\n")
    scored = cli(f"predict m {name}").frame
    pd.testing.assert_frame_equal(scored.drop(columns="score"), log)
    np.testing.assert_allclose(scored["score"], CMF().fit(log).query(log), atol=1e-9)


def test_fit_options_reach_the_model(cli, log):
    weights = np.where(np.arange(len(log)) < 300, 0, 1.5)
    log.assign(w=weights).to_csv("log.csv", index=False, sep=";", decimal=",")
    cli("fit log.csv -o m --model cmf --columns item,user --weight w --dims 8 --dims item=30 --nnz 2 --seed 3")
    events = log[["item", "user"]]
    expected = CMF({"item": 30, "user": 8}, 2, random_state=3).fit(events, sample_weight=weights)
    np.testing.assert_allclose(load("m").query(events[300:]), expected.query(events[300:]), atol=1e-9)


def test_ids_stay_as_typed(cli):
    Path("a.csv").write_text("user,country\n007,NA\n7,\n1234567890123456789,NA\n1234567890123456788,NO\n7.0,NO\n")
    cli("fit a.csv -o m --model cmf")
    users, countries = (labels.tolist() for labels in load("m").labels_)
    assert users == ["007", "7", "1234567890123456789", "1234567890123456788", "7.0"]
    assert countries == ["NA", None, "NO"]
    lines = cli("predict m a.csv").out.splitlines()
    assert [line.rpartition(",")[0] for line in lines] == Path("a.csv").read_text().splitlines()


def test_predict_splits_cells_as_fit_did(cli):
    Path("a.csv").write_text("user,genres\nann,jazz|news\nbob,news | sport|\nann,\ncy,jazz\n")
    events = {"user": ["ann", "bob", "ann", "cy"], "genres": [["jazz", "news"], ["news", "sport"], [], ["jazz"]]}
    cli("fit a.csv -o m --model cmf --multi 'genres=|'")
    scored = cli("predict m a.csv").frame
    assert scored["genres"][0] == "jazz|news"
    np.testing.assert_allclose(scored["score"], CMF().fit(events).query(events))
    CMF().fit(events).save("m")
    assert "--multi 'genres=|'" in cli("predict m a.csv").err
    np.testing.assert_allclose(cli("predict m a.csv --multi 'genres=|'").frame["score"], scored["score"])


def test_a_users_own_note_of_a_command_line_does_no_harm(cli, log):
    model = CMF().fit(log)
    model.metadata["command_line"] = "python train.py"
    model.save("m")
    np.testing.assert_allclose(cli("predict m log.csv").frame["score"], model.query(log))
    assert cli("info m").status == 0


def test_a_model_from_python_knows_its_labels_in_a_file_from_pandas(cli):
    log = make_log().astype({"item": float})
    model = CMF().fit(log)
    model.save("m")
    log.rename(columns=str.upper).to_csv("a.csv", index=False)
    np.testing.assert_allclose(cli("predict m a.csv").frame["score"], model.query(log))


def test_a_model_fitted_on_an_array(cli):
    events = np.array([[1, 5], [2, 5], [1, 6]])
    CMF().fit(events).save("m")
    np.savetxt("a.csv", events, "%d", ",")
    np.testing.assert_allclose(cli("predict m a.csv --names 0,1").frame["score"], load("m").query(events))
    best = load("m").recommend(events, 1, 1)[1]
    assert cli("recommend m a.csv --names 0,1 --mode 1 -k 1").frame["1"].tolist() == best.tolist()


def test_predict_keeps_a_score_column_and_takes_a_file_without_rows(cli, log):
    cli("fit log.csv -o m --model cmf")
    Path("a.csv").write_text("genre,user,item,score\n")
    assert cli("predict m a.csv").out == "genre,user,item,score,new_score\n"
    assert cli("recommend m a.csv --mode item --ignore score").out == "row,genre,user,item,score,rank\n"


def test_swapped_columns_warn_once(cli, log):
    cli("fit log.csv -o m --model cmf")
    outcome = cli("predict m log.csv --skip 1 --names genre,item,user -o scores.parquet")
    assert [line.split("'")[1] for line in outcome.err.splitlines()] == ["user", "genre"]
    assert len(pd.read_parquet("scores.parquet")) == len(log)


def test_recommend_gives_the_lists_of_python(cli, log):
    cli("fit log.csv -o m --model cmf --columns user,item")
    users, candidates = log[["user"]].drop_duplicates(), pd.DataFrame({"item": range(3, 15)})
    users.to_csv("users.csv", index=False)
    candidates.to_csv("items.csv", index=False)
    log.to_csv("bare.csv", index=False, header=False)
    lists = cli(
        "recommend m users.csv --mode ITEM -k 3 --candidates items.csv --exclude bare.csv --exclude-on user,item "
        "--names user,item,genre"
    ).frame
    events = log[["user", "item"]]
    expected = CMF().fit(events).recommend(users, "item", 3, candidates=candidates, exclude=events)
    pd.testing.assert_frame_equal(lists.drop(columns="user"), expected, check_dtype=False)
    assert lists["user"].tolist() == users["user"].iloc[lists["row"]].tolist()


def test_info(cli, log):
    cli("fit log.csv -o m --model cmf --dims 16")
    facts = " ".join(cli("info m").out.split())
    assert "model CMF events 600" in facts
    assert "item role: label, labels: 25" in facts
    assert "dims 16" in facts

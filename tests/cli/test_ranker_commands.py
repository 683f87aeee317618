"""The ranker's options and commands, each against the same call in Python."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import cmf_core
from cmf_core import CMF, CMFClassifier, CMFRanker, CMFRegressor, load
from cmf_core.evaluation import report

SIDES = "--items items.jsonl --users users.csv"
WORDS = ["steel kettle", "wool scarf", "oak shelf", "clay vase"]


class Shop(NamedTuple):
    events: pd.DataFrame
    items: pd.DataFrame
    users: pd.DataFrame

    def ranker(self, **settings):
        return CMFRanker(**settings).fit(self.events, items=self.items, users=self.users)


def write_json(frame, path):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in frame.to_dict("records")))


@pytest.fixture
def shop(cli):
    """Also in events.csv, items.jsonl and users.csv. The last items and users have no events."""
    rng = np.random.default_rng(0)
    user = rng.integers(80, size=2000)
    events = pd.DataFrame(
        {
            "user": [f"u{n}" for n in user],
            "item": [f"i{n}" for n in user % 4 + 4 * rng.integers(14, size=2000)],
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90 * 1440, size=2000), "min"),
            "action": rng.choice(["view", "cart", "buy"], 2000),
        }
    )
    items = pd.DataFrame(
        {
            "item": [f"i{n}" for n in range(60)],
            "category": [f"c{n % 4}" for n in range(60)],
            "title": [f"{WORDS[n % 4]} model {n}" for n in range(60)],
            "price": 0.5 + np.arange(60),
            "vector": (np.eye(4)[np.arange(60) % 4] + rng.normal(0, 0.1, (60, 4))).round(3).tolist(),
        }
    )
    users = pd.DataFrame({"user": [f"u{n}" for n in range(84)], "region": [f"r{n % 4}" for n in range(84)]})
    events.to_csv("events.csv", index=False)
    write_json(items, "items.jsonl")
    users.to_csv("users.csv", index=False)
    return Shop(events, items, users)


@pytest.fixture
def ranker(cli, shop):
    """As Python fits it. The file m has it as the command does."""
    assert cli(f"fit events.csv -o m --mode item {SIDES}").status == 0
    return shop.ranker()


def assert_same_answers(found, expected):
    pd.testing.assert_frame_equal(found[list(expected)], expected, check_dtype=False, atol=1e-5)


def assert_same_model(path, ranker, shop):
    assert_same_answers(load(path).recommend(shop.users[["user"]]), ranker.recommend(shop.users[["user"]]))


@pytest.mark.parametrize(
    ("options", "settings", "said"),
    [
        ("--user user --time when", {"user": "user", "time": "when"}, "user: user; time: when"),
        ("--no-time", {"time": None}, "user: user; attributes"),
        ("--goal action=buy,cart", {"goal": {"action": ["buy", "cart"]}}, "goal: action=buy,cart"),
        ("--goal action=buy --goal action=cart", {"goal": {"action": ["buy", "cart"]}}, "goal: action=buy,cart"),
        ("--repeats no", {"repeats": False}, "repeats: no"),
        ("--repeats yes", {"repeats": True}, "repeats: yes"),
        ("--role category=text", {"roles": {"category": "text"}}, "category (text)"),
    ],
)
def test_options_reach_the_ranker(cli, shop, options, settings, said):
    assert said in cli(f"fit events.csv -o m --mode item {SIDES} {options}").err
    assert load("m").get_params() == CMFRanker(**settings).get_params()
    assert_same_model("m", shop.ranker(**settings), shop)


def test_an_order_and_a_notation(cli, shop):
    events = shop.events.assign(when=shop.events["when"].dt.normalize(), step=np.arange(2000))
    events.to_csv("a.csv", index=False, date_format="%d/%m/%y")
    said = cli("fit a.csv -o m --mode item --order step --role when=time:%d/%m/%y --columns user,when").err
    assert "when (time) (%d/%m/%y)" in said
    assert "order: step" in said
    assert_same_model("m", CMFRanker(order="step").fit(events.drop(columns="action")), shop)


@pytest.mark.parametrize("items", ["items.jsonl", "items.parquet", "items.csv --multi 'vector=|'"])
def test_embeddings_arrive_as_numbers(cli, shop, items):
    shop.items.to_parquet("items.parquet")
    flat = shop.items.assign(vector=["|".join(map(str, vector)) for vector in shop.items["vector"]])
    flat.rename(columns={"item": "ITEM"}).to_csv("items.csv", index=False)
    said = cli(f"fit events.csv -o m --mode item --users users.csv --items {items}").err
    assert "attributes: category, title (text), price (number)" in said
    assert "vector (embedding)" in said
    assert "users' attributes: region" in said
    assert_same_model("m", shop.ranker(), shop)
    facts = json.loads(cli("info m --json").out)
    assert facts["items"]["vector"].items() >= {"role": "embedding", "dimensions": 4}.items()
    assert facts["users"] == {"region": {"role": "label", "labels": 4}}


def test_a_faulty_embedding_is_named_by_its_line(cli, shop):
    for cell, cause in ([0.5, "x", 0.5, 0.5], "'x' is not a number"), ([0.5, 0.5], "needs 4 numbers"):
        write_json(shop.items.assign(vector=[*shop.items["vector"][:-1], cell]), "a.jsonl")
        error = cli("fit events.csv -o m --mode item --items a.jsonl").error
        assert "a.jsonl, line 60: column 'vector'" in error
        assert cause in error


def test_slips_in_a_side_table_are_pointed_out(cli, shop):
    Path("a.csv").write_text("item,kind\ni0,mug\ni1,Mug.\n")
    assert "'mug' and 'Mug.', which are two labels" in cli("fit events.csv -o m --mode item --items a.csv").err
    Path("a.csv").write_text("item,kind\ni0,mug\n,lamp\n")
    for command in "fit events.csv -o m --mode item", "update m":
        assert "a.csv, line 3: column 'item' is empty, but is the key" in cli(f"{command} --items a.csv").error


def test_the_reading_of_a_side_table_is_remembered(cli, shop):
    items = shop.items[["item"]].assign(tags=[[f"a{n % 4}", f"b{n % 3}"] for n in range(60)], price=shop.items["price"])
    items.loc[[3, 58], "price"] = np.nan
    flat = items.assign(tags=items["tags"].str.join(";"), note="x")
    flat.to_csv("a.csv", index=False, na_rep="?")
    shop.events.to_csv("bare.csv", index=False, header=False)
    reading = "--names user,item,when,action --multi 'tags=;' --na ? --role note=ignore"
    cli(f"fit bare.csv -o m --mode item --items a.csv {reading}")
    assert "tags role: label, labels: 7, separator: ;" in " ".join(cli("info m").out.split())
    flat[56:].assign(item=list("wxyz")).to_csv("new.csv", index=False, na_rep="?")
    shop.users[["user"]].to_csv("who.csv", index=False)
    ranker = CMFRanker().fit(shop.events, items=items)
    expected = ranker.recommend(shop.users[["user"]], candidates=items[56:].assign(item=list("wxyz")))
    assert_same_answers(cli("recommend m who.csv --candidates new.csv").frame, expected)


def test_recommend_with_a_history_caps_and_newcomers(cli, shop, ranker):
    contexts = pd.DataFrame({"user": ["u1", "guest", "new"], "region": ["r1", None, "r2"]})
    cart = pd.DataFrame({"user": ["guest", "guest", "u1"], "item": ["i3", "i7", "i0"]})
    candidates = shop.items.assign(item=[*shop.items["item"][:50], *(f"new{n}" for n in range(10))])
    contexts.to_csv("contexts.csv", index=False)
    cart.to_csv("cart.csv", index=False)
    write_json(candidates, "stock.jsonl")
    lists = cli("recommend m contexts.csv -k 8 --history cart.csv --max-per Category=2 --candidates stock.jsonl").frame
    asked = {"k": 8, "history": cart, "max_per": {"category": 2}, "candidates": candidates}
    assert_same_answers(lists, ranker.recommend(contexts, **asked))
    assert "the items have only 'category'" in cli("recommend m contexts.csv --max-per price=2").error
    assert "--history needs 'item'" in cli("recommend m contexts.csv --history users.csv").error
    assert "--candidates needs 'item'" in cli("recommend m contexts.csv --candidates users.csv").error
    for command in "recommend", "predict", "explain":
        assert "also an input" in cli(f"{command} m events.csv --history cart.csv -o cart.csv").error


def test_predict_and_explain_need_only_the_user_and_the_item(cli, shop, ranker):
    pairs, cart = shop.events[["user", "item"]][:20], shop.events[["user", "item"]][20:200]
    pairs.to_csv("pairs.csv", index=False)
    cart.to_csv("cart.csv", index=False)
    for options, history in ("", None), ("--history cart.csv", cart):
        scores = cli(f"predict m pairs.csv {options}").frame["score"]
        np.testing.assert_allclose(scores, ranker.query(pairs, history), atol=1e-5)
        cli(f"explain m pairs.csv {options} -o why.parquet")
        found = pd.read_parquet("why.parquet").drop(columns=list(pairs))
        assert_same_answers(found.rename(columns=lambda x: x.removesuffix("_part")), ranker.explain(pairs, history))
    shop.events.rename(columns={"when": "wen"}).to_csv("a.csv", index=False)
    assert "lacks 'when'" in cli("predict m a.csv").err
    assert not cli("predict m a.csv --ignore wen").err


def test_explain_takes_an_estimator(cli, ratings):
    cli("fit ratings.csv -o m --target rating")
    parts = cli("explain m ratings.csv").frame.drop(columns=list(ratings))
    assert_same_answers(parts.rename(columns=lambda x: x.removesuffix("_part")), load("m").explain(ratings))


def test_audience_and_similar(cli, shop, ranker):
    items = shop.items[:3].assign(item=["i0", "i1", "new"])
    write_json(items, "a.jsonl")
    assert_same_answers(cli("audience m a.jsonl -k 5").frame, ranker.audience(items, 5))
    near = cli("similar m a.jsonl -k 2").frame
    assert_same_answers(near, ranker.similar(items, 2))
    assert near["similar_to"].tolist() == items["item"].repeat(2).tolist()
    assert "pass over it with --ignore user,when,action" in cli("similar m events.csv").error


@pytest.mark.parametrize(("options", "column"), [("", "item"), ("--column User", "user")])
def test_embeddings(cli, ranker, options, column):
    labels, vectors = ranker.embeddings(column)
    cli(f"embeddings m {options} -o a.parquet")
    typed, text = pd.read_parquet("a.parquet"), cli(f"embeddings m {options} --raw").frame
    assert typed[column].tolist() == text[column].tolist() == labels.tolist()
    np.testing.assert_allclose(np.stack(typed["embedding"]), vectors, atol=1e-5)
    np.testing.assert_allclose(text["embedding"].str.split("|", expand=True).astype(float), vectors, atol=1e-5)
    assert "--column must be one of 'item', 'user'" in cli("embeddings m --column when").error


@pytest.mark.parametrize("command", ["predict", "explain", "recommend", "audience", "similar"])
def test_a_file_without_rows_gives_a_header(cli, ranker, command):
    Path("a.csv").write_text("item\n" if command in ("audience", "similar") else "user,item\n")
    assert cli(f"{command} m a.csv").frame.empty


@pytest.mark.parametrize("refit", [False, True])
def test_update(cli, shop, ranker, refit):
    later = shop.events[:30].assign(when=pd.Timestamp("2024-04-02"), item="new")
    arrivals = shop.items[:1].assign(item="new")
    later.to_csv("later.csv", index=False)
    write_json(arrivals, "a.jsonl")
    assert "m: 30 more events" in cli(f"update m later.csv --items a.jsonl {'--refit' * refit}").err
    ranker.partial_fit(later, items=arrivals)
    assert_same_model("m", ranker.refit() if refit else ranker, shop)
    assert load("m").get_params() == ranker.get_params()


def test_update_takes_a_new_column_and_remembers_its_reading(cli, shop, ranker):
    before, tags = Path("m").read_bytes(), [[f"a{n % 4}", "b"] for n in range(60)]
    shop.items[["item"]].assign(tags=list(map("|".join, tags)), blurb="so good").to_csv("a.csv", index=False)
    assert "only a new column" in cli("update m --items a.csv --role price=label").error
    assert "blurb (text)" in cli("update m --items a.csv --multi 'tags=|' --role blurb=text -o n").err
    assert Path("m").read_bytes() == before
    ranker.set_params(roles={"blurb": "text"}).partial_fit(
        items=shop.items[["item"]].assign(tags=tags, blurb="so good")
    )
    assert_same_model("n", ranker, shop)
    assert json.loads(cli("info n --json").out)["items"]["tags"]["separator"] == "|"


def test_a_failed_update_leaves_the_model_and_a_quiet_day_is_none(cli, shop, ranker):
    before = Path("m").read_bytes()
    Path("a.csv").write_text("user,item,when,action\nu1,i1,2024-05-01,buy\nu1,i2,soon,buy\n")
    assert "a.csv, line 3: column 'when' holds 'soon'" in cli("update m a.csv").error
    assert Path("m").read_bytes() == before
    Path("a.csv").write_text("user,item,when,action\n")
    assert "0 more events" in cli("update m a.csv").err


def test_update_takes_the_other_models_with_their_target_and_weight(cli, ratings):
    log = ratings[["user", "item", "rating"]].assign(liked=ratings["rating"] > 3, w=1.0 + ratings.index % 3)
    first, later, columns = log[:200], log[200:][log["liked"][200:]], ["user", "item"]
    first.to_csv("a.csv", index=False)
    later.to_csv("b.csv", index=False)
    for options, model, target, score in (
        ("--model cmf", CMF(), [], "query"),
        ("--target rating", CMFRegressor(), ["rating"], "predict"),
        ("--target liked", CMFClassifier(), ["liked"], "predict_proba"),
    ):
        cli(f"fit a.csv -o m --columns user,item --weight w {options}")
        assert cli("update m b.csv").status == 0
        for part in first, later:
            model.partial_fit(part[columns], *(part[name] for name in target), sample_weight=part["w"])
        np.testing.assert_allclose(
            getattr(load("m"), score)(log[columns]), getattr(model, score)(log[columns]), atol=1e-6
        )
    later.assign(liked="maybe").to_csv("b.csv", index=False)
    assert "line 2: column 'liked' holds 'maybe', but the model's classes" in cli("update m b.csv").error
    model.save("m")
    assert "--target" in cli("update m a.csv").error


@pytest.mark.parametrize(
    ("options", "settings", "arguments"),
    [
        ("--goal action=buy --repeats no", {"goal": {"action": ["buy"]}, "repeats": False}, {}),
        ("--split last --given action", {}, {"split": "last", "given": ["action"]}),
        ("--test test.csv --role category=text", {"roles": {"category": "text"}}, {}),
    ],
)
def test_evaluate_judges_the_ranker_that_fit_builds(cli, shop, options, settings, arguments):
    test = shop.events[:300].assign(when=shop.events["when"][:300] + pd.Timedelta(days=90))
    test.to_csv("test.csv", index=False)
    arguments = arguments | {"items": shop.items, "users": shop.users, "test": test if "--test" in options else None}
    expected = cmf_core.evaluate(shop.events, mode="item", model=CMFRanker(**settings), **arguments)
    outcome = cli(f"evaluate events.csv --mode item {SIDES} {options}")
    assert_same_answers(outcome.frame, expected.filter(regex="^(model|ndcg|lead|held_out)"))
    assert outcome.err.splitlines()[-1] == report.verdict(expected)

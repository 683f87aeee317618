import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logs import assert_same_lists, brute_force_lists, make_log, with_genre_lists

from cmf_core import CMF

LOG = make_log(3000, n_items=600)
ITEMS = LOG[["item"]].drop_duplicates()
pytestmark = pytest.mark.filterwarnings("ignore::cmf_core.tables.encoder.UnknownLabelsWarning")


@pytest.fixture(scope="module")
def model():
    return CMF(dims={"item": 600}).fit(LOG)


@pytest.mark.parametrize("ranks", [None, {"item": 3}, {"user": 4}, {"user": 9, "item": 30, "genre": 2}])
@pytest.mark.parametrize("columns", [["user"], ["weekend"], ["weekend", "user", "genre"]])
def test_lists_equal_brute_force(model, ranks, columns):
    model = model.reduce(ranks) if ranks else model
    contexts = make_log(15, n_users=120, seed=1)[columns]
    lacking = {name: "unknown" for name in ("user", "genre", "weekend") if name not in columns}
    for items, candidates in (ITEMS, None), (ITEMS[::-40], ITEMS[::-40]):
        expected = brute_force_lists(lambda pairs: model.query(pairs.assign(**lacking)), contexts, items, 7)
        assert_same_lists(model.recommend(contexts, "item", 7, candidates=candidates), expected)


def test_candidates_with_attributes_and_new_labels(model):
    candidates = with_genre_lists(pd.DataFrame({"item": [5, 7, 1001, 1002, 9, 11]}))
    contexts = LOG[["user", "weekend"]][:9]
    lists = model.recommend(contexts, "item", 4, candidates=pd.concat([candidates, candidates]))
    assert_same_lists(lists, brute_force_lists(model.query, contexts, candidates, 4))


def test_exclusions_match_on_the_columns_given(model):
    contexts = pd.concat([LOG[["user", "weekend", "genre"]][:20]] * 2)
    for keys in (["user"], ["user", "weekend"], ["genre", "weekend", "user"]):
        seen = contexts.reset_index(drop=True).reset_index().merge(LOG[[*keys, "item"]])
        expected = brute_force_lists(
            model.query, contexts, ITEMS, 590, set(zip(seen["index"], seen["item"], strict=True))
        )
        assert_same_lists(model.recommend(contexts, "item", 590, exclude=LOG, exclude_on=[*keys, "item"]), expected)


def test_fewer_rows_when_candidates_run_out_even_for_a_new_user(model):
    lists = model.recommend(["new", "u1"], "item", 5, candidates=[1, 2, 3], exclude=[("new", "2"), ("new", 3.0)])
    assert lists["row"].tolist() == [0, 1, 1, 1]
    assert lists["item"][0] == 1
    assert len(model.recommend(["u1"], "item", candidates=[1], exclude=[1])["row"]) == 0
    assert len(model.recommend(LOG[["user"]][:0], "item", exclude=LOG[["user", "item"]])) == 0


def test_the_list_follows_the_context():
    log = [("ann", "pizza", "fri")] * 5 + [("ann", "salad", "tue")] * 5 + [("bob", "soup", "tue")]
    lists = CMF().fit(log).recommend([("ann", "fri"), ("ann", "tue")], mode=1, k=1)
    assert lists[1].tolist() == ["pizza", "salad"]


def test_a_bare_list_that_fits_two_columns_is_refused():
    with pytest.raises(ValueError, match="could be any of 'user', 'hour'"):
        CMF().fit({"user": [1, 2], "item": ["a", "b"], "hour": [2, 1]}).recommend([1], "item")


def test_ties_go_to_the_earlier_candidate(model):
    lists = model.recommend(["u1"], "item", 3, candidates=[9003, 9001, 9004, 9002])
    assert lists["item"].tolist() == [9003, 9001, 9004]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_the_result_is_of_the_callers_kind(model, make):
    contexts = make({"user": ["u1"]})
    lists = model.recommend(contexts, "item", 2)
    assert type(lists) is type(contexts)
    assert np.asarray(lists["item"]).dtype == np.int64


def test_an_update_changes_the_next_list():
    model = CMF().fit({"user": ["ann"], "item": ["tea"]})
    model.recommend(["ann"], "item")
    model.partial_fit({"user": ["ann"] * 9, "item": ["jam"] * 8 + [None]})
    assert model.recommend(["ann"], "item")["item"].tolist() == ["jam", "tea"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mode": None}, "mode must name the column"),
        ({"mode": "film"}, "mode names 'film'"),
        ({"mode": "user", "contexts": {"item": [1]}}, "raise its dims.*CMFRanker"),
        ({"k": 0}, "k must be at least 1"),
        ({"contexts": {"usr": ["u1"]}}, "contexts has the column 'usr'"),
        ({"candidates": {"genre": ["news"]}}, "candidates lacks the column 'item'"),
        ({"exclude": LOG}, "exclude_on"),
        ({"exclude": LOG, "exclude_on": ["weekend", "item"]}, "'weekend', which contexts lacks"),
        ({"exclude": LOG[["user", "genre"]]}, "exclude lacks the column 'item'"),
    ],
)
def test_mistakes_are_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.recommend(**{"contexts": {"user": ["u1"]}, "mode": "item", **arguments})

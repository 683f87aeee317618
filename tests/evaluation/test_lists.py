import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logs import clustered_log, with_genre_lists

from cmf_core import CMFRanker, evaluate
from cmf_core.evaluation.report import verdict


def hours(values):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(values, "h")


def shop(n=4000, seed=0):
    """Customers with habits, guests, and columns that describe the item."""
    rng = np.random.default_rng(seed)
    users = rng.integers(150, size=n)
    items = np.where(rng.random(n) < 0.5, users * 7 + rng.integers(4, size=n), rng.integers(200, size=n)) % 200
    return pd.DataFrame(
        {
            "user": pd.Series([f"u{user}" for user in users]).where(rng.random(n) < 0.9),
            "item": items,
            "title": [f"thing {item}" for item in items],
            "price": (4.95 + items) * np.where(rng.random(n) < 0.15, 0.9, 1),
            "time": hours(rng.integers(2000, size=n)),
        }
    )


DISTINCT = clustered_log(3000)
TIMED = DISTINCT.assign(time=hours(np.random.default_rng(0).permutation(3000)))


def by_hand(ranker, train, test, k=10, at=None):
    """nDCG, recall and coverage, with a list for each user of the test events."""
    ranker.fit(train)
    user, item = ranker.user_, ranker.mode_
    test, own = test.dropna(subset=user), None if ranker.repeats_ else train[[user, item]]
    if own is not None:
        test = test.merge(own, how="left", indicator=True).query("_merge == 'left_only'")
    wanted = test.groupby(user)[item].agg(set)
    contexts = pd.DataFrame({user: wanted.index} | ({at: test.groupby(user)[at].min().to_numpy()} if at else {}))
    top = ranker.recommend(contexts, k=k, exclude=own)
    gains = 1 / np.log2(np.arange(k) + 2)
    hits = np.array([[one in wanted.iloc[row] for one in own] for row, own in top.groupby("row")[item]])
    sizes = wanted.map(len).to_numpy()
    ndcg = hits @ gains / gains.cumsum()[np.minimum(sizes, k) - 1]
    return pytest.approx([ndcg.mean(), (hits.sum(1) / sizes).mean(), top[item].nunique() / train[item].nunique()])


def figures(report, row=0):
    return [report[name][row] for name in ("ndcg", "recall", "coverage")]


@pytest.mark.parametrize(
    ("log", "options"),
    [(shop(), {}), (shop(), {"repeats": False}), (TIMED, {}), (TIMED, {"repeats": True, "time": None})],
)
def test_a_split_by_time_matches_one_by_hand(log, options):
    report = evaluate(log, model=CMFRanker(**options), k=5)
    late = log["time"] >= report["cut"][0]
    assert late.mean() == pytest.approx(0.2, abs=0.005)
    assert figures(report) == by_hand(CMFRanker(**options), log[~late], log[late], k=5)
    assert f"the latest {late.sum()} events" in report["held_out"][0]
    own = evaluate(log[~late], test=log[late], model=CMFRanker(**options), k=5)
    pd.testing.assert_frame_equal(own[["model", "ndcg", "setting"]], report[["model", "ndcg", "setting"]])


def test_the_raw_online_retail_file_matches_a_split_by_hand(real_data):
    log = pd.read_csv(real_data / "online-retail" / "onlineretail.csv.gz")
    report = evaluate(log, mode="StockCode")
    late = pd.to_datetime(log["InvoiceDate"]) >= report["cut"][0]
    assert figures(report) == by_hand(CMFRanker("StockCode"), log[~late], log[late])
    assert report["ndcg"][0] < 0.4


def test_last_holds_out_each_users_last_basket_and_asks_at_its_time():
    log = shop().assign(time=lambda log: log["time"].dt.floor("7D"))
    times = log.groupby("user")["time"]
    late = (log["time"] == times.transform("max")) & (log["time"] > times.transform("min"))
    report = evaluate(log, mode="item", split="last")
    assert figures(report) == by_hand(CMFRanker(), log[~late], log[late], at="time")
    assert report["held_out"][0].startswith("each user's last basket")
    assert figures(evaluate(log[~late], test=log[late], mode="item")) == figures(report)


def test_a_doubt_of_the_rankers_names_an_argument_of_evaluate():
    log = TIMED.assign(sent=TIMED["time"].to_numpy()[::-1])
    with pytest.raises(ValueError, match=r"model=CMFRanker\(time='sent'\)"):
        evaluate(log, mode="item")
    for options in ({"by": "sent"}, {"model": CMFRanker(time="sent")}):
        report = evaluate(log, mode="item", **options)
        late = log["sent"] >= report["cut"][0]
        assert figures(report) == by_hand(CMFRanker(time="sent"), log[~late], log[late])


def test_a_goal_decides_which_events_count():
    log = shop().assign(action=np.where(np.arange(4000) % 3, "view", "buy"))
    ranker = CMFRanker(goal={"action": "buy"})
    report = evaluate(log, model=ranker)
    late = log["time"] >= report["cut"][0]
    assert figures(report) == by_hand(ranker, log[~late], log[late & (log["action"] == "buy")])


def test_a_ranker_is_judged_as_configured_and_left_alone():
    log = TIMED.rename(columns={"item": "film"}).assign(twin=np.random.default_rng(0).integers(200, size=3000))
    log = log.sample(frac=1, random_state=0).assign(household=lambda log: log["user"] // 2)
    ranker = CMFRanker("film", {"film": ["genre"]}, user="household", random_state=3)
    before = repr(ranker)
    report = evaluate(log, model=ranker, roles={"twin": "ignore"})
    assert repr(ranker) == before
    assert not ranker.__sklearn_is_fitted__()
    late = log["time"] >= report["cut"][0]
    assert figures(report) == by_hand(ranker.set_params(roles={"twin": "ignore"}), log[~late], log[late])


@pytest.mark.parametrize("dropped", [[], ["time"], ["time", "title"]])
@pytest.mark.parametrize("copies", [1, 2])
def test_no_skill_on_shuffled_items(dropped, copies):
    """However well the other columns describe them, and however often the log was loaded."""
    log, described = shop(), ["item", "title", "price"]
    log[described] = log[described].sample(frac=1, random_state=0).reset_index(drop=True)
    report = evaluate(pd.concat([log.drop(columns=dropped)] * copies), mode="item")
    assert report["ndcg"].max() < 0.07  # chance is near 0.04
    assert "is better" not in verdict(report)


@pytest.mark.parametrize("name", ["title", "price", "variant", "paid", "item"])
def test_a_given_column_that_gives_the_item_away_is_named(name):
    log, rng = shop(), np.random.default_rng(1)
    log["variant"] = log["item"] * 3 + rng.integers(3, size=len(log))
    log["paid"] = log["price"] * rng.uniform(0.8, 1.2, len(log))
    with pytest.raises(ValueError, match=f"given names '{name}', which gives the 'item' away"):
        evaluate(log, model=CMFRanker(user="user", attributes=None), given=[name])


def test_a_context_counts_only_when_it_is_given():
    rng = np.random.default_rng(1)
    places = rng.integers(4, size=4000)
    items = np.where(rng.random(4000) < 0.7, places * 12 + rng.integers(12, size=4000), rng.integers(48, size=4000))
    log = shop()[["user", "time"]].assign(item=items, place=places, warmth=rng.random(4000))
    without, given = (
        evaluate(log, mode="item", given=own).set_index("model") for own in (None, ["place", "warmth", "time"])
    )
    assert without["recall"]["CMFRanker"] < 0.3
    assert given["recall"][["CMFRanker", "popularity in context"]].min() > 0.5
    assert "given 'place'" in given["held_out"].iloc[0]


def test_repeats_with_no_clock_are_judged_on_new_items():
    log = pd.concat([DISTINCT, DISTINCT[::2]])
    report = evaluate(log, mode="item")
    assert report["model"].tolist() == ["CMFRanker", "popularity", "item-kNN"]
    assert "copies kept together, as lists of new items" in report["held_out"][0]
    assert report["ndcg"][0] > 2 * report["ndcg"][1]
    with pytest.warns(UserWarning, match="a repeat cannot be told from a copy"):
        assert "new items" not in evaluate(log, model=CMFRanker(repeats=True))["held_out"][0]


def test_a_log_of_guests_alone_has_a_list_for_each_event():
    report = evaluate(shop()[["item", "time"]].assign(item=lambda log: log["item"] % 20), mode="item")
    assert report["model"].tolist() == ["CMFRanker", "popularity", "trending"]
    assert "guests" in report["held_out"][0]
    assert report["recall"].between(0.4, 0.6).all()


@pytest.mark.parametrize("side", [False, True])
def test_held_out_items_are_ranked_by_their_attributes(side):
    items = DISTINCT[["item", "genre"]].drop_duplicates() if side else None
    log = DISTINCT.drop(columns=["genre"] * side)
    report = evaluate(log, mode="item", split="labels", by="item", items=items, roles={"genre": "label"})
    assert report["model"].tolist() == ["CMFRanker", "popularity", "attribute match"]
    assert report["ndcg"][[0, 2]].min() > 2 * report["ndcg"][1] > 0


def test_a_cell_of_several_items_is_a_basket():
    log = shop().dropna()[["user", "item", "time"]].assign(time=lambda log: log["time"].dt.floor("7D"))
    baskets = log.groupby(["user", "time"], as_index=False)["item"].agg(lambda items: sorted(set(items)))
    one, other = (evaluate(own, mode="item", split="last") for own in (baskets, log.drop_duplicates()))
    assert figures(one, 3) == pytest.approx(figures(other, 3))


@pytest.mark.parametrize("convert", [dict, pl.DataFrame, pa.table])
def test_the_report_is_in_the_callers_library(convert):
    log = convert(with_genre_lists(TIMED).astype({"user": str}).to_dict("list"))
    report = evaluate(log, mode="item", sample_weight=np.arange(3000) % 4)
    assert type(report) is type(log)
    assert " the best baseline, " in verdict(report)

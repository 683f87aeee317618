"""Roles, the user and the positive class, found from values alone."""

import decimal
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cmf_core import CMF, CMFClassifier, CMFRanker, CMFRegressor
from cmf_core.tables.roles import assign_roles, split_role
from cmf_core.tables.source import Source
from cmf_core.tables.table import Table, as_table

N = 3000
RNG = np.random.default_rng(0)
SECONDS = 1_704_067_200 + RNG.integers(90 * 86_400, size=N)
WHEN = pd.to_datetime(SECONDS, unit="s")
PEOPLE = RNG.integers(200, size=N)


def role_of(values, untyped=False):
    texts = pa.array(values).cast(pa.string()) if untyped else values
    table = Table({"x": texts, "person": PEOPLE}, N, source=Source(untyped=untyped))
    return split_role(assign_roles(table, None)["x"])[0]


@pytest.mark.parametrize("untyped", [False, True])
@pytest.mark.parametrize(
    ("values", "role"),
    [
        (SECONDS, "time"),
        (SECONDS + 0.25, "time"),
        (SECONDS * 1000 + 7, "time"),
        (SECONDS * 10**6 + PEOPLE, "time"),
        (SECONDS // 86_400 * 86_400, "time"),
        (np.where(PEOPLE < 20, 0, SECONDS), "time"),
        (WHEN.strftime("%Y%m%d").astype(int).to_numpy(), "time"),
        (list(WHEN.strftime("%Y-%m-%d")), "time"),
        (list(WHEN.strftime("%Y-%m-%d %H:%M:%S.000000001")), "time"),
        (list(WHEN.strftime("%d %b %Y, %H:%M")), "time"),
        (1_700_000_000 + PEOPLE, "label"),
        (1_700_000_000 + np.arange(N), "label"),
        (1_700_000_000_000 + np.arange(N), "label"),
        (RNG.integers(10**9, 2 * 10**9, size=200)[PEOPLE], "label"),
        (RNG.integers(10**9, 2 * 10**9, size=N), "label"),
        (RNG.integers(1_700_000_000, 1_710_000_000, size=200)[PEOPLE], "label"),
        (RNG.integers(10**12, 10**13, size=N), "label"),
        (20_240_000 + PEOPLE, "label"),
        ([f"10.0.0.{n}" for n in PEOPLE], "label"),
        (PEOPLE * 1.0, "label"),
        (PEOPLE / 8, "number"),
        (np.where(PEOPLE == 5, np.inf, 3.0), "number"),
    ],
)
def test_roles(values, role, untyped):
    assert role_of(values, untyped) == role


def test_times_of_baskets_could_be_order_ids():
    baskets = np.arange(N) // 5
    table = as_table({"x": SECONDS[baskets], "person": PEOPLE[baskets]})
    with pytest.raises(ValueError, match=r"times since 1970 or ids.*roles=\{'x': 'time'\}"):
        assign_roles(table, None)
    by_day = SECONDS // 86_400 * 86_400 + SECONDS % 36_000
    assert assign_roles(as_table({"x": by_day[baskets], "person": PEOPLE[baskets]}), None)["x"] == "time:%s"


def test_a_price_in_cents_is_a_quantity_and_an_id_is_not():
    rng = np.random.default_rng(1)
    cents, ids = rng.integers(10_000, 90_000, N), rng.integers(1000, size=N)
    y = cents / 1e4 + rng.normal(size=1000)[ids] / 2
    table = pd.DataFrame({"a": cents, "b": ids})
    model = CMFRegressor().fit(table[:2500], y[:2500])
    assert model.roles_ == {"a": "number", "b": "label"}
    assert model.score(table[2500:], y[2500:]) > 0.95
    assert CMFClassifier().fit(table, y > 5).roles_ == model.roles_


def shop(n_users=300, timed=True, seed=0):
    rng = np.random.default_rng(seed)
    order = np.arange(n_users * 40) // 8
    user = rng.integers(n_users, size=order.max() + 1)[order]
    item = user % 10 + 10 * rng.integers(30, size=len(order))
    log = pd.DataFrame({"a": order, "who": user, "b": user % 5, "c": rng.integers(24, size=len(order)), "item": item})
    return log.assign(at=pd.Timestamp("2024") + pd.to_timedelta(order, "h")) if timed else log


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log,
        lambda log: log.assign(at=log["at"].dt.strftime("%Y-%m-%d")),
        lambda log: log.assign(who=log["who"].where(log["a"] % 4 > 0)),
        lambda log: log.assign(track=log["item"] * 7 + log.index % 7),
        lambda log: log.assign(town=log["who"] % 60, row=log.index),
        lambda log: log.assign(name="n" + log["who"].astype(str)),
        lambda log: log.drop(columns=["a", "at"]).assign(day=np.random.default_rng(0).integers(900, size=len(log))),
    ],
    ids=["orders", "dates", "guests", "tracks", "towns", "names", "day numbers"],
)
def test_the_person_is_the_user(change):
    assert CMFRanker().partial_fit(change(shop())).user_ == "who"


def test_a_session_is_the_user_where_nothing_lasts():
    assert CMFRanker().partial_fit(shop().drop(columns="who")[["a", "b", "item", "at"]]).user_ == "a"


@pytest.mark.parametrize("n_users", [30, 300])
def test_with_no_clock_orders_and_customers_are_in_doubt(n_users):
    with pytest.raises(ValueError, match=r"could be 'a' \(.* labels\) or 'who' .*user='a' or user='who'"):
        CMFRanker().fit(shop(n_users, timed=False))


@pytest.mark.parametrize(
    ("classes", "chosen"),
    [
        (("no", "Yes"), "Yes"),
        (("N", "Y"), "Y"),
        ((-1, 1), 1),
        ((False, True), True),
        (("no click", "click"), None),
        ((1, 2), None),
    ],
)
def test_lists_are_by_the_class_that_says_yes(classes, chosen):
    log = {"user": PEOPLE % 9, "item": PEOPLE % 2}
    model = CMFClassifier().fit(log, np.array(classes)[log["item"]])
    if chosen is None:
        with pytest.raises(ValueError, match="target_class"):
            model.recommend([1], "item")
    options = {} if chosen else {"target_class": classes[1]}
    assert model.recommend({"user": [1]}, "item", **options)["item"].tolist() == [1, 0]
    np.testing.assert_allclose(sum(model.explain(log).values()), model.raw_score(log), atol=1e-4)


@pytest.mark.parametrize(
    "y",
    [
        pa.chunked_array([["yes", "no", None] * 9]).dictionary_encode(),
        pa.array(["yes", "no", None] * 9).dictionary_encode("encode"),
        pl.Series(["yes", "no", None] * 9, dtype=pl.Categorical),
        pd.Categorical(["yes", "no", None] * 9),
        np.ma.masked_equal([0, 1, 2] * 9, 2),
    ],
)
def test_missing_targets_are_refused(y):
    with pytest.raises(ValueError, match="missing"):
        CMFClassifier().fit({"user": [1, 2, 3] * 9}, y)


@pytest.mark.parametrize(
    "ids",
    [np.float32([2**24, 1]), np.float16([2048, 1]), [np.float32(2**25), "a"], pd.Categorical(np.float32([2**24, 1]))],
)
def test_ids_in_a_float_too_narrow_are_refused(ids):
    with pytest.raises(ValueError, match="no longer tell ids apart"):
        CMF().fit({"user": ids, "item": [1, 2]})


@pytest.mark.parametrize("scale", [2, 9, 18])
def test_a_decimal_is_one_label_at_any_scale(scale):
    values = pa.array([decimal.Decimal(text) for text in ("0", "10")], pa.decimal128(38, scale))
    assert CMF().fit({"u": ["a", "b"], "x": values}).encode({"u": ["a", "b"], "x": [0, 10]})[:, 1].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("column", "same"),
    [
        (pl.Series([2**100, 1], dtype=pl.Int128), [2**100, 1]),
        (np.array(["a", "b"], np.dtypes.StringDType()), ["a", "b"]),
        (np.array([60, 120], "M8[m]"), np.array([3600, 7200], "M8[s]")),
        (np.array([1, 2], "m8[h]"), np.array([3600, 7200], "m8[s]")),
        (np.array([0, 1], "M8[M]"), np.array([0, 31], "M8[D]")),
        (pa.array([uuid.UUID(int=n).bytes for n in (1, 2)], pa.uuid()), [uuid.UUID(int=n) for n in (1, 2)]),
    ],
)
def test_rarer_types_are_labels_like_any_other(column, same):
    model = CMF(roles={"x": "label"}).fit({"u": ["a", "b"], "x": column})
    assert model.encode({"u": ["a", "b"], "x": same})[:, 1].tolist() == [0, 1]


def test_rows_are_taken_from_over_2_gib_of_text():
    chunk = pa.array(["x" * 10_000] * 5000)
    assert (
        as_table(pa.table({"url": pa.chunked_array([chunk] * 44)})).take(np.arange(5)).column("url")[4].as_py()
        == chunk[0].as_py()
    )


def test_an_index_is_matched_by_its_names():
    log = pd.DataFrame({"user": PEOPLE % 20, "day": PEOPLE % 7, "item": PEOPLE % 30})
    model = CMF().fit(log)
    swapped = log[["day", "item", "user"]]
    for events in pd.MultiIndex.from_frame(swapped), swapped.set_index(["day", "user"]):
        np.testing.assert_array_equal(model.query(events), model.query(log))
    assert CMFRanker().fit(log.set_index("user")).user_ == "user"


@pytest.mark.parametrize("model", [CMF(dims=300), CMFRanker()])
def test_guests_share_no_exclusions(model):
    log = pd.DataFrame({"user": [None if n % 3 else f"u{n}" for n in PEOPLE], "item": RNG.geometric(0.3, N)})
    lists = model.fit(log).recommend(pd.DataFrame({"user": [None, "u3"]}), "item", 99, exclude=log)
    assert set(lists["item"][lists["row"] == 0]) == set(log["item"])
    assert 1 not in set(lists["item"][lists["row"] == 1])


def test_an_exclusion_is_found_in_another_spelling():
    model = CMF().fit({"user": [7, 7, 8], "item": [1, 2, 3]})
    assert sorted(model.recommend([7], "item", exclude={"user": ["7.0"], "item": ["2.0"]})["item"]) == [1, 3]
    with pytest.warns(UserWarning, match="nothing is excluded"):
        model.recommend([7], "item", exclude={"user": ["u7"], "item": [2]})


@pytest.mark.parametrize("cart", [["tea", "jam"], {"item": ["tea"]}, {"user": ["new"], "item": [["tea", "jam"]]}])
def test_a_cart_among_the_contexts_is_refused(cart):
    model = CMFRanker().fit({"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]})
    with pytest.raises(ValueError, match="as history"):
        model.recommend(cart)

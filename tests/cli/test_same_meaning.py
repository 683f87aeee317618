"""A log means the same as a frame, in a file and on Dask."""

import json
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cmf_core.dask
from cmf_core import CMF, CMFRanker, CMFRegressor, load

CLOCKS = {
    "timestamps": lambda at: at,
    "zoned": lambda at: at.tz_localize("UTC").tz_convert("Asia/Tokyo"),
    "dates": lambda at: at.strftime("%Y-%m-%d"),
    "shop": lambda at: at.strftime("%Y-%m-%d %H:%M:%S -0400"),
    "words": lambda at: at.strftime("%d %b %Y, %H:%M"),
    "digits": lambda at: at.strftime("%Y%m%d").astype(int),
    "seconds": lambda at: at.as_unit("s").astype(int),
    "milliseconds": lambda at: at.as_unit("ms").astype(int),
    "none": None,
}
IDS = {
    "text": lambda ids: [f"u{n}" for n in ids],
    "integers": lambda ids: ids,
    "ten digits": lambda ids: 1_700_000_000 + ids,
    "with gaps": lambda ids: np.where(ids % 9, ids, np.nan),
}


def outcome_of(fit):
    try:
        model = fit()
    except ValueError as error:
        return str(error).partition("could be ")[2].partition(";")[0] or error
    return model.roles_, model.user_


@given(
    st.integers(0, 99),
    st.sampled_from(list(CLOCKS)),
    st.sampled_from(list(IDS)),
    st.lists(st.sampled_from(["order", "price", "country", "flag"]), unique=True),
)
def test_roles_and_user_are_the_same_everywhere(cli, seed, clock, ids, extras):
    rng = np.random.default_rng(seed)
    order = np.arange(1500) // 3
    user = rng.integers(60, size=500)[order]
    item = user % 6 + 6 * rng.integers(8, size=1500)
    at = pd.DatetimeIndex(pd.Timestamp("2024") + pd.to_timedelta(order * 300, "min"))
    others = {
        "order": order,
        "price": item / 4,
        "country": np.array(["fr", "de"])[user % 2],
        "flag": item % 5 == order % 5,
    }
    columns = {"who": IDS[ids](user), "item": item, **{name: others[name] for name in extras}}
    log = pd.DataFrame(columns | ({} if clock == "none" else {"at": CLOCKS[clock](at)}))
    log = log[rng.permutation(log.columns)]
    log.to_csv("a.csv", index=False)
    log.to_parquet("a.parquet")

    def from_file(name):
        if (outcome := cli(f"fit {name} -o m --mode item")).status:
            raise ValueError(outcome.err)
        return load("m")

    expected = outcome_of(lambda: CMFRanker().fit(log))
    assert isinstance(expected, str) if clock == "none" and "order" in extras else expected[1] == "who"
    assert outcome_of(lambda: from_file("a.csv")) == outcome_of(lambda: from_file("a.parquet")) == expected
    with dask.config.set(scheduler="sync"):
        for frame in dd.from_pandas(log, 3), dd.read_csv("a.csv", blocksize=None), dd.read_parquet("a.parquet"):
            assert outcome_of(lambda frame=frame: cmf_core.dask.fit(CMFRanker(), frame)) == expected


@pytest.mark.parametrize(
    ("path", "mode", "user", "time"),
    [
        ("online-retail/onlineretail.csv.gz", "StockCode", "CustomerID", "InvoiceDate"),
        ("deskdrop/users_interactions.csv.gz", "contentId", "personId", "timestamp"),
        ("dunnhumby/transactions_sample.csv.gz", "product_id", "household_id", "transaction_timestamp"),
    ],
)
def test_raw_logs_need_only_the_ranked_column(cli, real_data, path, mode, user, time):
    said = cli(f"fit '{real_data / path}' -o m --mode {mode}").err
    assert f"user: {user}" in said
    assert f"{time} (time" in said
    facts = json.loads(cli("info m --json").out)
    assert (facts["user"], facts["columns"][time]["role"]) == (user, "time")


def test_a_doubt_names_the_option(cli):
    order = np.arange(3000) // 5
    pd.DataFrame({"order": order, "who": order % 100, "item": np.arange(3000) % 37}).to_csv("a.csv", index=False)
    assert "--user order or --user who" in cli("fit a.csv -o m --mode item").error
    assert "user: who" in cli("fit a.csv -o m --mode item --user who").err


@pytest.mark.parametrize("command", ["fit a.csv -o m", "evaluate a.csv"])
def test_a_year_of_two_digits_is_named_by_its_line(cli, ratings, command):
    dates = ratings["when"].dt.strftime("%d/%m/%Y")
    ratings.assign(when=dates.mask(dates.index == 200, "31/01/24")).to_csv("a.csv", index=False)
    assert "a.csv, line 202: column 'when' holds '31/01/24'" in (error := cli(f"{command} --target rating").error)
    assert "--date-format" in error


def test_evaluate_judges_the_model_that_fit_builds(cli):
    rng = np.random.default_rng(0)
    days, cents = 45_300 + rng.random(3000) * 90, rng.integers(10_000, 90_000, 3000)
    y = (days % 1 > 0.5) + cents / 4e4
    pd.DataFrame({"at": days.round(5), "cents": cents, "y": y}).to_csv("a.csv", index=False)
    assert "at (time) (day numbers), cents (number)" in cli("fit a.csv -o m --target y --role at=time").err
    assert cli("evaluate a.csv --target y --role at=time").frame["rmse"][0] < 0.1


def test_a_name_decides_nothing(cli, ratings):
    ratings.assign(revenue_per_day=40_000 + ratings["price"]).to_csv("a.csv", index=False)
    assert "revenue_per_day (number)" in cli("fit a.csv -o m --target rating").err


@pytest.mark.parametrize(("trained", "asked"), [("7", "7.0"), ("7.0", "7")])
def test_a_gap_in_a_column_of_ids_loses_no_user(cli, trained, asked):
    Path("log.csv").write_text(f"user,item\n{trained},a\n{trained},b\n8,c\n8,a\n")
    Path("seen.csv").write_text(f"user,item\n{asked},a\n,b\n")
    cli("fit log.csv -o m --model cmf")
    for user in trained, asked:
        Path("users.csv").write_text(f"user\n{user}\n")
        outcome = cli("recommend m users.csv --mode item --exclude seen.csv")
        assert (outcome.frame["item"].tolist(), outcome.err) == (["b", "c"], "")


@pytest.mark.parametrize(
    "cells", [[["a", "b"], ["c"], []], [True, False, None], [(1, 2), (3,), (4,)], [1.0, 2.0, None]]
)
def test_objects_that_dask_has_made_text_are_refused(cells):
    log = pd.DataFrame({"user": list("abcde") * 30, "x": pd.Series(cells * 50, dtype=object)})
    model = CMFRegressor().fit(log, [5.0, 1.0, 3.0] * 50)
    with dask.config.set(scheduler="sync"):
        for call in (
            lambda: cmf_core.dask.predict(model, dd.from_pandas(log, 2)).compute(),
            lambda: cmf_core.dask.fit(CMF(), dd.from_pandas(log, 2)),
        ):
            with pytest.raises(ValueError, match="convert-string"):
                call()
        with dask.config.set({"dataframe.convert-string": False}):
            np.testing.assert_allclose(cmf_core.dask.predict(model, dd.from_pandas(log, 2)), model.predict(log))

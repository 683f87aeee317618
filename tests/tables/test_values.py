"""Numbers and times, however they are written."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmf_core import CMFClassifier, CMFRegressor
from cmf_core.tables.numbers import read_numbers
from cmf_core.tables.source import Column, Source
from cmf_core.tables.times import read_times


def column_of(cells, **source):
    return Column("x", pa.array(cells), Source(untyped=True, **source))


def seconds(*moments):
    return [np.nan if moment is None else moment.replace(tzinfo=UTC).timestamp() for moment in moments]


@pytest.mark.parametrize(
    ("cells", "decimal", "habit", "numbers"),
    [
        (["1.5", None, "-2e-1", "+3"], None, None, [1.5, None, -0.2, 3]),
        (["1,5", None, "1.234,5", "1\u00a0234"], None, None, [1.5, None, 1234.5, 1234]),
        (["1,234.5", "2"], None, None, [1234.5, 2]),
        (["0,125"], None, None, [0.125]),
        (["1.234"], None, None, [1.234]),
        (["1.234"], ",", None, [1234]),
        (["1,234"], ".", None, [1234]),
        (["1,234"], None, ",", [1.234]),
        (["1.5"], None, ",", [1.5]),
    ],
)
def test_numbers(cells, decimal, habit, numbers):
    np.testing.assert_array_equal(read_numbers(column_of(cells), habit, decimal).values, np.array(numbers, float))


@pytest.mark.parametrize(
    ("cells", "semicolons", "message"),
    [
        (["7", "1,234"], False, "row 1: column 'x' holds '1,234'.*'number:,'"),
        (["7", "1.234"], True, "row 1: column 'x' holds '1.234'.*'number:,'"),
        (["1,5", "2,5", "n/a"], True, "row 2: column 'x' holds 'n/a', which is not a number"),
        (["1,5", "2,5", "3.5"], True, "row 2: column 'x' holds '3.5'"),
    ],
)
def test_doubtful_numbers_are_refused(cells, semicolons, message):
    with pytest.raises(ValueError, match=message):
        read_numbers(column_of(cells, semicolons=semicolons))


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", None, "2024-01-31T18:30"],
        ["2024-02-01", "", "2024-01-31 18:30:00.000000000"],
        ["01/02/2024", None, "31/01/2024 18:30"],
        ["2/1/2024 12:00 AM", None, "1/31/2024 6:30:00 PM"],
        ["01.02.2024", None, "31.01.2024 18:30:00"],
        ["2024/02/01", None, "2024/01/31 18:30"],
        ["1 Feb 2024", None, "31 Jan 2024, 18:30"],
        ["February 1, 2024", None, "January 31, 2024 at 6:30 pm"],
        ["02 1, 2024", None, "01 31, 2024 18:30"],
        ["Thu, 01 Feb 2024 00:00:00 GMT", None, "Wed, 31 Jan 2024 18:30:00 GMT"],
        ["01/Feb/2024:00:00:00 +0000", None, "31/Jan/2024:18:30:00 +0000"],
        [1706745600, None, 1706725800],
        [1706745600_000, None, 1706725800_000],
        ["1706745600000000", None, "1706725800000000"],
        [1706745600 * 10**9, None, 1706725800 * 10**9],
        [20240201, None, 20240131183000],
        ["20240201", None, "202401311830"],
    ],
)
def test_times(cells):
    expected = seconds(datetime(2024, 2, 1), None, datetime(2024, 1, 31, 18, 30))
    np.testing.assert_array_equal(read_times(column_of(cells)).instants, expected)


@pytest.mark.parametrize(
    ("cell", "form"),
    [("31/01/24 18:30", "%d/%m/%y"), ("18h30 31-1-24", "%Hh%M %d-%m-%y"), ("2024-31-01 18:30:00", "%Y-%d-%m %T")],
)
def test_a_stated_format(cell, form):
    assert read_times(column_of([cell]), None, form).instants.tolist() == seconds(datetime(2024, 1, 31, 18, 30))


@given(
    st.lists(st.tuples(st.datetimes(datetime(1971, 1, 1), datetime(2099, 1, 1)), st.integers(-48, 56)), min_size=1),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M:%S %z", "%d %b %Y, %I:%M:%S %p %z", None]),
)
def test_the_hour_is_as_written_and_the_instant_is_exact(moments, form):
    zoned = [at.replace(microsecond=0, tzinfo=timezone(timedelta(minutes=15 * shift))) for at, shift in moments]
    times = read_times(column_of([at.strftime(form) if form else at.isoformat() for at in zoned]))
    assert times.instants.tolist() == [at.timestamp() for at in zoned]
    assert times.wall.tolist() == seconds(*zoned)


def test_times_with_no_zone_take_the_usual_one_of_their_column():
    times = read_times(column_of(["2024-01-01T09:00+09:00", "2024-01-01T10:00"]))
    assert np.diff(times.instants).tolist() == np.diff(times.wall).tolist() == [3600]


@pytest.mark.parametrize(("trained", "asked"), [("-08:00", ""), ("", "+09:00"), ("+01:00", "+02:00")])
def test_a_model_reads_the_hour_as_written(trained, asked):
    hours = pd.date_range("2024-01-01", periods=1200, freq="h")
    model = CMFClassifier().fit({"t": list(hours.strftime("%Y-%m-%dT%H:%M:%S" + trained))}, hours.hour >= 18)
    assert model.predict({"t": [f"2024-02-01T{hour}:00:00{asked}" for hour in (17, 18)]}).tolist() == [False, True]


def test_a_model_with_a_zone_converts_to_it():
    hours = pd.date_range("2024-01-01", periods=1200, freq="h", tz="Asia/Tokyo")
    model = CMFRegressor().fit({"t": hours}, hours.hour == 9)
    assert model.predict({"t": ["2024-02-01T00:00Z", "2024-02-01T09:00", "2024-02-01T09:00Z"]}).round().tolist() == [
        1,
        1,
        0,
    ]


def test_day_or_month_first_is_never_guessed():
    column = column_of(["01/01/2024", "01/02/2024"])
    with pytest.raises(ValueError, match=r"row 1: .*time:%d/%m/%Y.* or .*time:%m/%d/%Y"):
        read_times(column)
    assert read_times(column, None, "%d/%m/%Y").instants[1:].tolist() == seconds(datetime(2024, 2, 1))
    assert read_times(column, "%m/%d/%Y").instants[1:].tolist() == seconds(datetime(2024, 1, 2))


@pytest.mark.parametrize(
    ("cells", "row"),
    [
        (["2024-01-01", "2024-01-01", "2024-13-01"], 2),
        (["31/01/2024", "soon"], 1),
        (["31/01/24"], 0),
        (["31/01/2024", "30/01/24"], 1),
        (["31/01/2024", "31/02/2024"], 1),
        (["2024-01-31 10:00 JST"], 0),
        ([1.7e9, np.inf], 1),
    ],
)
def test_a_stray_among_times_is_named(cells, row):
    with pytest.raises(ValueError, match=f"row {row}: column 'x' holds"):
        read_times(column_of(cells))

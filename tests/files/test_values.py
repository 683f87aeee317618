from datetime import UTC, datetime

import pyarrow as pa
import pytest

from cmf_core.files.errors import FileError
from cmf_core.files.numbers import look_fractional, read_numbers
from cmf_core.files.rows import Origin, Rows
from cmf_core.files.times import read_times


def rows_of(cells, delimiter=","):
    table = pa.table({"x": pa.array(cells, pa.string())})
    return Rows(table, [Origin("a.csv", "line", range(2, 2 + len(cells)))], delimiter=delimiter)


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
    assert read_numbers(rows_of(cells), "x", decimal, habit, "")[0].to_pylist() == numbers


@pytest.mark.parametrize(
    ("cells", "delimiter", "message"),
    [
        (["7", "1,234"], ",", "line 3: column 'x' holds '1,234'.*--decimal"),
        (["7", "1.234"], ";", "line 3: column 'x' holds '1.234'.*--decimal"),
        (["1,5", "2,5", "n/a"], ";", "line 4: column 'x' holds 'n/a', which is not a number"),
        (["1,5", "2,5", "3.5"], ";", "line 4: column 'x' holds '3.5'"),
    ],
)
def test_doubtful_numbers_are_refused(cells, delimiter, message):
    with pytest.raises(FileError, match=message):
        read_numbers(rows_of(cells, delimiter), "x", None, None, "")


@pytest.mark.parametrize(
    ("cells", "fractional"),
    [
        (["007", "7"], False),
        (["4.0", "-3.0"], False),
        (["10.0.0.1", "10.0.0.2"], False),
        (["tea", "jam", "1.5"], False),
        ([None, None], False),
        (["1"] * 20_000 + ["1,5"], True),
    ],
)
def test_which_columns_are_fractional(cells, fractional):
    assert look_fractional(rows_of(cells).table["x"], None) == fractional


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", None, "2024-01-31T18:30"],
        ["01/02/2024", None, "31/01/2024 18:30"],
        ["2/1/2024", None, "1/31/2024 6:30:00 PM"],
        ["01.02.2024", None, "31.01.2024 18:30:00"],
        ["2024/02/01", None, "2024/01/31 18:30"],
        ["1 Feb 2024", None, "31 Jan 2024 18:30"],
    ],
)
def test_times(cells):
    times, _ = read_times(rows_of(cells), "x", None, None, "")
    assert times.to_pylist() == [datetime(2024, 2, 1), None, datetime(2024, 1, 31, 18, 30)]


def test_times_with_a_zone():
    times, _ = read_times(rows_of(["2024-01-31T18:30:00+02:00"]), "x", None, None, "")
    assert times.to_pylist() == [datetime(2024, 1, 31, 16, 30, tzinfo=UTC)]


def test_day_or_month_first_is_never_guessed():
    rows = rows_of(["01/01/2024", "01/02/2024"])
    with pytest.raises(FileError, match=r"line 3: .*--date-format %d/%m/%Y or --date-format %m/%d/%Y"):
        read_times(rows, "x", None, None, "")
    assert read_times(rows, "x", "%d/%m/%Y", None, "")[0][1].as_py() == datetime(2024, 2, 1)
    assert read_times(rows, "x", None, "%m/%d/%Y", "")[0][1].as_py() == datetime(2024, 1, 2)


@pytest.mark.parametrize(
    ("cells", "line"),
    [(["2024-01-01", "2024-01-01", "2024-13-01"], 4), (["31/01/2024", "soon"], 3), (["31/01/24"], 2)],
)
def test_a_stray_among_times_is_named(cells, line):
    with pytest.raises(FileError, match=f"line {line}: column 'x' holds"):
        read_times(rows_of(cells), "x", None, None, "")

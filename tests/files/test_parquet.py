import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cmf_core.files.errors import FileError
from cmf_core.files.options import ReadOptions
from cmf_core.files.source import read_batches, read_whole

DAY, MOMENT = datetime.date(2024, 1, 1), datetime.datetime(2024, 1, 2, 9, 30)
MIDNIGHT = datetime.datetime(2024, 1, 1)


@pytest.fixture
def save(tmp_path):
    def write(*columns):
        for number, column in enumerate(columns):
            pq.write_table(pa.table({"x": column}), tmp_path / f"{number}.parquet")
        return [str(tmp_path / f"{number}.parquet") for number in range(len(columns))]

    return write


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ([DAY], [MOMENT], [MIDNIGHT, MOMENT]),
        (pa.array([MIDNIGHT], pa.timestamp("ms")), [MOMENT.replace(microsecond=1)], None),
        (pa.array([1], pa.float32()), [2.0**30 + 1], None),
        (pa.array([0.5], pa.float32()), pa.array([2**24 + 1], pa.int32()), None),
        (pa.array([0.5], pa.float32()), [decimal.Decimal(2**30 + 1)], None),
        (pa.array([1], pa.int8()), [2**62 + 1], None),
        (pa.array([200], pa.uint8()), pa.array([-1], pa.int8()), None),
        ([decimal.Decimal("1.5")], [decimal.Decimal("1000.125")], None),
        ([1], [2.5], None),
        ([True], [2], [1, 2]),
        ([None], [True], None),
        ([None], ["a"], None),
        ([7], ["007"], ["7", "007"]),
        ([[]], [["a"]], None),
        (pa.array([[1]], pa.list_(pa.int8())), [[1000]], None),
        (pa.array(["a"]).dictionary_encode(), ["b"], None),
    ],
    ids=str,
)
def test_files_are_widened_in_either_order(save, one, other, expected):
    expected = expected or [*pa.array(one).to_pylist(), *pa.array(other).to_pylist()]
    paths = save(one, other)
    assert read_whole(paths, ReadOptions()).table["x"].to_pylist() == expected
    first, second = (rows.table for rows in read_batches(paths[::-1], ReadOptions(), most_rows=1))
    assert first.schema == second.schema
    assert second["x"].to_pylist() + first["x"].to_pylist() == expected


@pytest.mark.parametrize(
    ("one", "other"),
    [([2**62 + 1], [0.5]), ([1], [MOMENT]), ([MOMENT], [MOMENT.replace(tzinfo=datetime.UTC)]), (["a"], [["a"]])],
)
def test_files_that_no_type_holds_are_refused(save, one, other):
    for paths in save(one, other), save(one, other)[::-1]:
        with pytest.raises(FileError, match=r"\.parquet.* type"):
            read_whole(paths, ReadOptions())


@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize("sizes", [(100, 300), (300, 100), (100, 100, 100)])
def test_categories_of_any_width_join(save, sizes, encoded):
    labels = [[f"{part}-{i}" for i in range(size)] for part, size in enumerate(sizes)]
    column = read_whole(save(*map(pd.Categorical, labels)), ReadOptions(encoded=encoded)).table["x"]
    assert column.combine_chunks().to_pylist() == np.concatenate(labels).tolist()


def test_uuids_stay_whole(save):
    ids = [uuid.UUID(int=7), uuid.UUID(int=2**127)]
    paths = save(*(pa.array([key.bytes], pa.uuid()) for key in ids))
    assert read_whole(paths, ReadOptions()).table["x"].to_pylist() == ids


@pytest.mark.parametrize("users", [range(4), range(10, 0, -3), range(5, 600_005, 2), [3, 1, 2], ["a", "b"]], ids=len)
def test_a_named_index_is_a_column(tmp_path, users):
    pd.DataFrame({"country": "fr"}, index=pd.Index(users, name="User")).to_parquet(path := str(tmp_path / "a.parquet"))
    assert read_whole([path], ReadOptions()).table.to_pydict() == {"country": ["fr"] * len(users), "User": list(users)}
    only = ReadOptions(expected=("user",), only_expected=True)
    assert read_whole([path], only).table["user"].to_pylist() == list(users)


def test_the_index_of_another_table_is_not_made_up(tmp_path):
    table = pa.Table.from_pandas(pd.DataFrame({"item": [5, 6, 7]}).rename_axis("user"))
    pq.write_table(table[1:], path := str(tmp_path / "a.parquet"))
    assert read_whole([path], ReadOptions()).table.to_pydict() == {"item": [6, 7]}

import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import make_log, with_genre_lists

from cmf_core import CMF
from cmf_core.tables import objects
from cmf_core.tables.cells import read_cells
from cmf_core.tables.columns import as_arrow
from cmf_core.tables.numbering import Numbering
from cmf_core.tables.table import as_table
from cmf_core.tables.text import simple_text
from cmf_core.tables.vocabulary import Vocabulary


def texts_of(column):
    """Each row's label, or its set of labels."""
    cells = read_cells(as_arrow(column))
    texts = cells.texts.to_pylist()
    assert len(set(texts)) == len(texts)
    if cells.members is None:
        return [texts[code] for code in cells.codes]
    return [{texts[label] for label in cells.members[[code]].indices} for code in cells.codes]


NOON = datetime.datetime(2020, 1, 2, 12)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([1, 1.0, "1", "01", "1.0", True, np.int8(1)], ["1", "1", "1", "01", "1.0", "true", "1"]),
        ([None, np.nan, pd.NA, pd.NaT, [], "", "nan"], [None] * 5 + ["", "nan"]),
        (np.array([0.0, -0.0, 2.5, np.nan, 2.0**53]), ["0", "0", "2.5", None, "9007199254740992"]),
        (np.array([0.1, 3], np.float32), ["0.1", "3"]),
        ([np.float32(0.1), 0.1, "x"], ["0.1", "0.1", "x"]),
        (np.array([2**64 - 1], ">u8"), ["18446744073709551615"]),
        ([10**30, 2**53 + 1, 0.5], [str(10**30), str(2**53 + 1), "0.5"]),
        (list(np.array([2**64 - 1, 1], np.uint64)), ["18446744073709551615", "1"]),
        ([np.float64("nan"), np.float64(2)], [None, "2"]),
        (list(np.array(["é", "ab"])), ["é", "ab"]),
        ([np.array([1, 2]), np.array([0.1, 2], np.float32)], [{"1", "2"}, {"0.1", "2"}]),
        (np.array(["é", "ab"]), ["é", "ab"]),
        (np.ma.array([1, 2], mask=[0, 1]), ["1", None]),
        (pd.Series([1, None], dtype="Int64"), ["1", None]),
        (pd.Series([False, None], dtype="boolean"), ["false", None]),
        (pd.Series(pd.Categorical(["b", None], ["a", "b"])), ["b", None]),
        (pd.Series(pd.Categorical([1, "1", "x"])), ["1", "1", "x"]),
        (pd.cut(pd.Series([1]), [0, 2]), ["(0, 2]"]),
        (pl.Series(["a long label, held out of line", None, "a"]), ["a long label, held out of line", None, "a"]),
        (pl.Series(["b", None, "b"], dtype=pl.Categorical), ["b", None, "b"]),
        (pa.array([np.nan, None, 1.0]), [None, None, "1"]),
        (pa.nulls(2), [None, None]),
        (pa.chunked_array([pa.array([x, "c"]).dictionary_encode() for x in "ab"]), ["a", "c", "b", "c"]),
        ([decimal.Decimal("100.00"), decimal.Decimal("0.50")], ["100", "0.5"]),
        ([uuid.UUID(int=1)], ["00000000-0000-0000-0000-000000000001"]),
        ([NOON, None], ["2020-01-02 12:00:00", None]),
        ([np.datetime64("2020-01-02"), np.datetime64("NaT", "D")], ["2020-01-02", None]),
        ([np.datetime64("2020-01-02T12")], ["2020-01-02 12:00:00"]),
        (pd.Series([NOON], dtype="datetime64[ns]"), ["2020-01-02 12:00:00"]),
        (pd.Series([NOON]).dt.tz_localize("Europe/Paris"), ["2020-01-02 11:00:00Z"]),
        ([("b", "a", "b"), ["a", "b"], "a", (), None], [{"a", "b"}, {"a", "b"}, {"a"}, {None}, {None}]),
        (pl.Series([["b", "a"], [], None, ["c"]])[1:], [None, None, "c"]),
        (pa.array([[9], [1, 2], None, [2]])[1:], [{"1", "2"}, {None}, {"2"}]),
    ],
)
def test_canonical_text(column, expected):
    assert texts_of(column) == expected


@given(st.lists(st.none() | st.text(max_size=30) | st.sampled_from(["aaaa", "aaaaa", "a" * 9, "a" * 17, "\0", "\0\0"])))
def test_every_string_layout_numbers_alike(values):
    for kind in (pa.string(), pa.large_string(), pa.string_view()):
        array = pa.array(["skipped", *values], kind)[1:]
        assert texts_of(pa.chunked_array([array, array])) == values * 2


@given(st.lists(st.none() | st.booleans() | st.integers() | st.integers(-(2**53), 2**53).map(float) | st.text()))
def test_one_event_and_a_column_agree_on_text(values):
    assert texts_of(values) == [simple_text(value) for value in values]


@given(
    st.sampled_from([st.text(max_size=3), st.integers(-2, 2**63), st.integers(0, 9).map(float)]).flatmap(
        lambda kind: st.lists(st.none() | st.just(np.nan) | kind, min_size=1)
    ),
    st.sampled_from([[], ["x"], [3], [True]]),
)
def test_objects_are_read_piece_by_piece(monkeypatch, values, stray):
    monkeypatch.setattr(objects, "PIECE", 3)
    values, expected = values + stray, [simple_text(value) for value in values + stray]
    assert texts_of(values) == texts_of(np.array(values, object)) == expected
    assert texts_of(as_table([("first", value) for value in values]).column(1)) == expected


@given(st.lists(st.none() | st.integers(0, 100) | st.integers(-128, 127)), st.sampled_from([1, 2, 4, 8]))
def test_small_integers_number_like_any_others(values, width):
    array = pa.array([0, *values], f"int{8 * width}")[1:]
    numbering, distinct = Numbering(array.type), list(dict.fromkeys(values[::2]))
    assert numbering.number([array[::2]]).tolist() == [distinct.index(value) for value in values[::2]]
    found = numbering.number([array], adding=False)
    assert found.tolist() == [distinct.index(value) if value in distinct else -1 for value in values]


def test_text_that_is_not_utf8_is_refused():
    with pytest.raises(ValueError, match=r"column 'item'.*UTF8"):
        CMF().fit({"user": ["a"], "item": pa.array([b"\xff"]).view(pa.string())})


def test_a_column_may_be_named_like_a_method():
    log = pd.DataFrame({"collect": ["a", "b"], "to_frame": ["c", "d"]})
    assert CMF().fit(log).modes_ == ["collect", "to_frame"]


@given(st.lists(st.lists(st.integers(0, 30), min_size=2, max_size=40), min_size=1))
def test_lists_are_sets(cells):
    assert texts_of(cells) == [set(map(str, cell)) for cell in cells]


def test_many_labels_keep_their_numbers():
    values = np.random.default_rng(0).integers(50_000, size=200_000) << 20
    assert np.array_equal(read_cells(as_arrow(values)).codes, pd.factorize(values)[0])


@pytest.mark.parametrize("column", [[1e17], np.array([np.inf]), ["a", 2.0**54], [{}], [[[1]]], [object()], [b"\xff"]])
def test_what_cannot_be_a_label_names_its_column(column):
    with pytest.raises((ValueError, TypeError), match="column 'odd'"):
        CMF(roles={"odd": "label"}).fit({"user": ["a"] * len(column), "odd": column})


@pytest.mark.parametrize("log", [make_log(), with_genre_lists(make_log())], ids=["single", "lists"])
def test_every_kind_of_table_gives_the_same_model(log):
    expected = CMF().fit(log).query(log)
    columns = log.to_dict("list")
    arrow = pa.table(columns)
    for table in (
        columns,
        arrow,
        pl.from_arrow(arrow),
        log.to_dict("records"),
        log.astype(object),
        log.astype({"user": "category"}),
    ):
        assert np.array_equal(CMF().fit(table).query(table), expected)
    for unnamed in (log.to_numpy(), list(log.itertuples(index=False, name=None)), log.iloc[:, ::-1].assign(extra=0.5)):
        assert np.array_equal(CMF().fit(log).query(unnamed), expected)


@pytest.mark.parametrize(
    ("batches", "expected"),
    [
        ([[7, 8], ["9"]], [7, 8, 9]),
        ([[7], ["007"]], ["7", "007"]),
        ([np.array([7], np.int8), [300]], [7, 300]),
        ([[None], [True, False]], [None, True, False]),
        ([[1.5, 2.0]], [1.5, 2.0]),
        ([[NOON]], [NOON]),
    ],
)
def test_labels_come_back_in_their_training_type(batches, expected):
    model = CMF(roles={"item": "label"})
    for batch in batches:
        model.partial_fit({"user": ["a"] * len(batch), "item": batch})
    labels = model.labels_["item"].tolist()
    assert labels == expected
    assert list(map(type, labels)) == list(map(type, expected))


def test_label_hashes_and_rows_are_pinned():
    """Stored models depend on these. The first three are FNV-1a's published test vectors."""
    vocabulary = Vocabulary()
    vocabulary.add(read_cells(as_arrow(["", "a", "foobar", None])))
    assert vocabulary.hashes().tolist() == [
        0xCBF29CE484222325,
        0xAF63DC4C8601EC8C,
        0x85944171F73967E8,
        0xAF64724C8602EB6E,
    ]
    model = CMF(random_state=7).fit({"user": [1, "é", None, *range(2, 99)], "item": [0] * 100})
    assert model.indexes_["user"][:3].indices.tolist() == [16, 39, 57, 60, 3, 27, 33, 54, 13, 30, 35, 39]

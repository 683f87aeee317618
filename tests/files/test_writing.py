import csv
import gzip
import sys
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmf_core.files.errors import FileError
from cmf_core.files.options import ReadOptions
from cmf_core.files.source import read_whole
from cmf_core.files.writing import write_tables

TABLE = pa.table({"item": ['say "hi"', "a,b", "two\nlines", None, "é"], "score": [0.1, -5.0, 1e-30, None, 2.0]})
CELLS = [['say "hi"', "0.1"], ["a,b", "-5"], ["two\nlines", "1e-30"], ["", ""], ["é", "2"]]


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.tsv", "\t"), ("a.csv.gz", ",")])
def test_delimited_output(tmp_path, name, delimiter):
    write_tables([TABLE.slice(0, 2), TABLE.slice(0, 0), TABLE.slice(2)], str(tmp_path / name), raw=False)
    with (gzip.open if name.endswith("gz") else open)(tmp_path / name, "rt", newline="", encoding="utf-8") as file:
        assert list(csv.reader(file, delimiter=delimiter)) == [["item", "score"], *CELLS]


def test_parquet_output_is_never_quoted(tmp_path):
    table = pa.table({"item": ["=1+1"]})
    write_tables([table, table], str(tmp_path / "a.parquet"), raw=False)
    assert pq.read_table(tmp_path / "a.parquet")["item"].to_pylist() == ["=1+1"] * 2


def test_formulas_stay_text_and_numbers_stay_numbers(capsys):
    table = pa.table({"=name": ["=1+1", "@SUM(A1)", "+cmd", "-1+1", "-5", "-1.5e3", "a=b", "x;=1"]})
    write_tables([table], None, raw=False)
    quoted = ["'=name", "'=1+1", "'@SUM(A1)", "'+cmd", "'-1+1", "-5", "-1.5e3", "a=b", '"x;=1"']
    assert capsys.readouterr().out.split() == quoted
    write_tables([table], None, raw=True)
    assert capsys.readouterr().out.split() == [cell.lstrip("'") for cell in quoted]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz"])
def test_guarded_texts_come_back(tmp_path, name):
    labels = ["@ann", "'@ann", "''@ann", "-x7Qk", "+44 20", "=1+1", "-5", "'-5", "'", "'tis", "a'=b", '=a,"b"', "-"]
    table = pa.table({"@item": labels, "'=note": labels[::-1]})
    write_tables([table], str(tmp_path / name), raw=False)
    assert read_whole([str(tmp_path / name)], ReadOptions()).table.to_pydict() == table.to_pydict()


@given(st.lists(st.text("a1'\"=+-@,;|\\", min_size=1, max_size=4), min_size=1), st.sampled_from(["csv", "tsv"]))
def test_any_label_comes_back(tmp_path_factory, labels, ending):
    path = str(tmp_path_factory.getbasetemp() / f"labels.{ending}")
    write_tables([pa.table({"row": range(len(labels)), "item": labels})], path, raw=False)
    assert read_whole([path], ReadOptions()).table["item"].to_pylist() == labels


def test_a_tsv_is_not_split_at_its_commas(tmp_path):
    table = pa.table({"row": ["0", "1"], "item": [";", "\\','a"]})
    write_tables([table], str(tmp_path / "a.tsv"), raw=False)
    assert read_whole([str(tmp_path / "a.tsv")], ReadOptions()).table.equals(table)


def test_uuids_are_written_as_their_text(capsys):
    ids = [uuid.UUID(int=7), uuid.UUID(int=2**127)]
    write_tables([pa.table({"user": pa.array([key.bytes for key in ids], pa.uuid())})], None, raw=False)
    assert capsys.readouterr().out.split() == ["user", *map(str, ids)]


def test_nested_cells(capsys):
    write_tables([pa.table({"tags": [["a", "b"], None, []], "more": [{"n": 1}, None, None]})], None, raw=False)
    assert capsys.readouterr().out == 'tags,more\na|b,"{""n"": 1}"\n,\n,\n'


def test_a_terminal_gets_an_aligned_table(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    write_tables([pa.table({"item": ["東京", "\x1b[2J"], "score": [0.123456, -10.0]})], None, raw=False)
    assert capsys.readouterr().out.splitlines() == ["item        score", "東京       0.1235", "\\x1b[2J  -10.0000"]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_failure_leaves_the_earlier_file(tmp_path, name):
    def failing():
        yield TABLE
        raise FileError

    (tmp_path / name).write_text("earlier")
    with pytest.raises(FileError):
        write_tables(failing(), str(tmp_path / name), raw=False)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]

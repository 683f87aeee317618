import bz2
import csv
import gzip
import io
import json
import lzma
import sys
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmf_core.files import json_lines, text
from cmf_core.files.errors import FileError, FileWarning
from cmf_core.files.options import ReadOptions
from cmf_core.files.source import read_batches, read_whole

CLEAN = 'user,item,city\n007,café,"Paris, TX"\n7,jam,NA\n1234567890123456789,crème,\n'
EXPECTED = {
    "user": ["007", "7", "1234567890123456789"],
    "item": ["café", "jam", "crème"],
    "city": ["Paris, TX", "NA", None],
}
BODY = CLEAN.partition("\n")[2]
FILLER = "ann,tea,Oslo\n" * 300  # longer than the lines among which the header is sought


def delimited(mark):
    return CLEAN.replace(",", mark).replace(f"Paris{mark}", "Paris,")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 500)


@pytest.fixture
def save(tmp_path):
    def write(content, name="events.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write


def read(path, **options):
    return read_whole([path], ReadOptions(**options)).table.to_pydict()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        delimited(";"),
        delimited(";").replace('"', ""),
        delimited("\t"),
        delimited("|"),
        "sep=;\n" + delimited(";"),
        CLEAN.encode("utf-8-sig"),
        delimited("\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.rstrip(),
        "\n" + CLEAN.replace("\n", "\n\n") + ",,\n   \n,\n",
        CLEAN.replace("\n", ",\n"),
        delimited(", "),
        CLEAN.replace("jam", " jam\u00a0"),
        CLEAN.replace("é", "e\u0301"),
        " User ,ITEM, city\n" + BODY,
    ],
)
def test_files_as_people_save_them(save, content):
    assert read(save(content), expected=tuple(EXPECTED)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (CLEAN.encode("cp1252"), "read as cp1252"),
        ("Sales,,\n,,\n" + CLEAN, "line 3 is taken as the header"),
        ("# exported today\n# by ann\n" + CLEAN, "line 3 is taken as the header"),
        ("Sales\n\n" + delimited(";"), "line 3 is taken as the header"),
        (CLEAN.replace("\n7,", "\n\ufeffuser,item,city\n7,"), "repeats its header"),
        (pd.DataFrame(EXPECTED).to_csv(), "left out as an index"),
    ],
)
def test_what_is_left_out_or_guessed_is_told(save, content, warning):
    with pytest.warns(FileWarning, match=warning):
        assert read(save(content)) == EXPECTED


SALES = "shop,item,price\n" + "ann,tea,1.5\nbob,jam,2\n" * 2


@pytest.mark.parametrize(
    ("table", "totals"),
    [
        (SALES, "Total,,7"),
        (SALES, "Grand total:,,"),
        (SALES, "Yhteensä,,7"),
        (SALES.replace(",", ";").replace(".", ","), "Summe;4;7,0"),
        (SALES + "cy,tea,1\n" * 2000, "Total,,2007"),
    ],
    ids=range(5),
)
def test_a_row_of_totals_is_left_out(save, table, totals):
    with pytest.warns(FileWarning, match=f"line {len(table.splitlines()) + 1} is a row of totals"):
        assert read(save(f"{table}{totals}\n\n")) == read(save(table))
    assert len(read(save(table + totals), keep_totals=True)["shop"]) == len(table.splitlines())


@pytest.mark.parametrize(
    "table", [SALES + "Total,tea,1\nTotal,,8", SALES + "Total,,4 rows", "shop,note\nann,\nSuma,", "shop,note\nSuma,"]
)
def test_a_row_that_only_may_be_totals_stays_with_a_warning(save, table):
    with pytest.warns(FileWarning, match="looks like a row of totals, but is read as an event"):
        assert len(read(save(table))["shop"]) == len(table.splitlines()) - 1


@pytest.mark.parametrize("above", [0, 3000])
@pytest.mark.parametrize("last", [",,7", ",,99999", "cy,,7", "cy,,99999", ",tea,7", "17,,99999", "17,Total,"])
def test_a_last_row_that_does_not_say_total_is_an_event(save, above, last):
    table = read(save(SALES + "ann,tea,0\n" * above + last))
    assert len(table["shop"]) == 5 + above
    assert [column[-1] or "" for column in table.values()] == last.split(",")


def test_a_chance_sum_of_votes_is_an_event(save):
    assert len(read(save("age,vote\n20,1\n30,1\n40,-1\n,1\n"))["vote"]) == 4


@pytest.mark.parametrize("rows", ["Total,diesel,7", "cy,,8", "cy,tea,7", "ann,,7", "Gesamtschule,,3", "Sum,12,3"])
def test_an_event_with_one_sign_of_totals_stays(save, rows):
    assert len(read(save(SALES + rows))["shop"]) == 4 + len(rows.splitlines())


@pytest.mark.parametrize(
    "content",
    [
        "ann,tea\nbob,tea\nann,jam\n",
        "ann,tea,Oslo\n" + "bob,jam,Rome\n" * 200 + "cy,tea,Oslo\n",
        "u17,item_3\nu4,item_20\nu5,item_1\n",
        "ann@example.org,31 Jan 2024\nbob@example.com,4 Jan 2024\n",
    ],
    ids=range(4),
)
def test_a_first_event_of_words_is_not_taken_for_the_header(save, monkeypatch, content):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 5000)
    with pytest.raises(FileError, match=r"line 1: .* looks like the values under it.*--names.*--skip 0"):
        read(save(content))
    assert list(read(save(content), skip=0)) == content.splitlines()[0].split(",")


def test_a_header_stands_though_a_name_is_like_its_values(save):
    path = save("user,liked\nann,liked\nbob,disliked\n")
    with pytest.warns(FileWarning, match="'liked' looks like the values under it"):
        assert read(path)["user"] == ["ann", "bob"]
    assert read(path, expected=("Liked",))["user"] == ["ann", "bob"]
    with pytest.warns(FileWarning, match="'team1' looks like the values under it"):
        assert read(save("team1,team2\nteam7,team1\nteam1,team9\n"))["team2"] == ["team1", "team9"]
    assert read(save("q1,q2 (1-5)\nyes,4\nno,2\n"))["q1"] == ["yes", "no"]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (BODY, {"names": tuple(EXPECTED)}),
        (CLEAN, {"names": tuple(EXPECTED)}),
        ("a,b,c\n" + BODY, {"names": tuple(EXPECTED), "skip": 1}),
        ("from,this,day\n" + CLEAN, {"skip": 1}),
        (delimited("::"), {"delimiter": "::"}),
        (CLEAN.encode("mac-roman"), {"encoding": "mac-roman"}),
        (CLEAN.replace("crème,", "crème,NULL"), {"na": ("NULL",)}),
    ],
)
def test_options_settle_the_rest(save, content, options):
    assert read(save(content), **options) == EXPECTED


def test_an_event_that_holds_a_name_is_no_header(save):
    assert read(save("item,tea\n"), names=("user", "item")) == {"user": ["item"], "item": ["tea"]}


def test_quoting(save):
    assert read(save('a,b\n5" disk,"say ""hi"""\n')) == {"a": ['5" disk'], "b": ['say "hi"']}
    assert read(save('a,b\nx,"say \\"hi\\", ann"\n'), quoting="backslash")["b"] == ['say "hi", ann']
    assert read(save('a\tb\n"Al" Y\t"\n'), quoting="none") == {"a": ['"Al" Y'], "b": ['"']}


def test_quotes_beside_other_marks(save):
    assert read(save('a::b\n"x::y"::"z"\n'), delimiter="::") == {"a": ["x::y"], "b": ["z"]}
    assert read(save('a, b\n "x, ""y""" , "z, "\n')) == {"a": ['x, "y"'], "b": ["z,"]}
    assert read(save('a,b\nx,"say \\"hi\\", ann"\n'))["b"] == ['say "hi", ann']
    assert read(save('a,b\nx,"C:\\logs\\"\n'))["b"] == ["C:\\logs\\"]
    assert read(save('"a\nb",c\nx,y\n')) == {"a\nb": ["x"], "c": ["y"]}


@pytest.mark.parametrize("mark", ["\t", ",", ";"])
@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize(("opened", "closed"), [(0, 1), (5, 7), (120, 420), (498, 499)])
def test_stray_quotes_never_swallow_rows(save, mark, column, opened, closed):
    rows = [[f"u{i}", f"Artist {i % 8}", f"Track {i}"] for i in range(500)]
    rows[opened][column], rows[closed][column] = '"Open Song', 'Long Mix 12"'
    path = save("".join(mark.join(row) + "\n" for row in [["user", "artist", "track"], *rows]))
    with pytest.raises(FileError, match=f"line {opened + 2}: the {closed - opened + 1} lines .*--quoting none"):
        read(path)
    assert list(map(list, zip(*read(path, quoting="none").values(), strict=True))) == rows
    assert len(read(path, quoting="double")["user"]) == 500 - (closed - opened)


def test_stray_quotes_in_two_columns_or_in_the_header(save):
    with pytest.raises(FileError, match="line 3: 2 cells"):
        read(save('a,b,c\nx,y,z\nx,"y,z\nx,y,z"\n'))
    with pytest.raises(FileError, match="line 1: a quoted cell is not closed"):
        read(save('a,"b,c\nx,y,z\n'))
    with pytest.raises(FileError, match=r"line 1: the 3 lines .*--quoting none"):
        read(save('a,b,"c\nx,y,z\nx,y,z"\nx,y,z\n'))


def test_among_real_texts_one_may_look_like_rows(save):
    notes = ["one\ntwo", "Main St\nParis, TX", "a, b, c\nd", "e\n\nf"]
    assert read(save(pd.DataFrame({"user": "ann", "note": notes}).to_csv(index=False)))["note"] == notes


@given(st.lists(st.sampled_from(["x,y", '"x\n\nz",y', "", " ", ",", ",,,", '""']), max_size=200), st.integers(0, 3))
def test_every_row_knows_its_line(tmp_path_factory, records, skip):
    path = tmp_path_factory.getbasetemp() / "lines.csv"
    path.write_text(content := "title\n" * skip + "\n".join(["a,b", *records, ""]))
    rows = read_whole([str(path)], ReadOptions(skip=skip, quoting="double"))
    lines = [number for number, line in enumerate(content.split("\n"), 1) if "x" in line]
    assert [int(rows.place(row).split()[-1]) for row in range(len(rows))] == lines


@pytest.mark.parametrize("filler", ["", FILLER], ids=["early", "late"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"bob,tea\n", "2 cells where the header has 3"),
        (b"bob,tea,Paris, TX\n", "4 cells where the header has 3"),
        (b'bob,tea,"Paris\n', "not closed.*--quoting"),
        (b'bob,tea,"Paris\ncy,jam,"Rome\n', "not closed"),
        (b'bob,"Al" Y,Rome\n', "text after its quote"),
        (b"bob,caf\xe9,Rome\n", "not utf-8.*--encoding"),
    ],
)
def test_a_malformed_row_is_named_by_its_line(save, filler, line, cause):
    above = f'{CLEAN}{filler}\nann,"two\nlines",Oslo\n'
    number = above.count("\n") + 1
    with pytest.raises(FileError, match=f"events.csv, line {number}: .*{cause}"):
        read(save(above.encode() + line + FILLER.encode()), encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "a.csv is empty"),
        ("196\t242\t3\n186\t302\t3\n", "u.data", "line 1: '196' looks like a value.*--names"),
        ("user,user\na,b\n", "a.csv", "2 columns are named 'user'"),
        ("user,item,\na,b,\nc,d,e\n", "a.csv", "line 3: column 3 holds 'e' but has no name"),
        (gzip.compress(CLEAN.encode(), mtime=0), "a.csv", "does not look like text.*--format"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "a.csv.gz", "cannot read .*a.csv.gz"),
        (CLEAN, "a.parquet", "cannot read .*a.parquet"),
        (CLEAN, "a.xlsx", "cannot read .*a.xlsx"),
        (CLEAN, "a.xls", "cannot read .*a.xls"),
        (CLEAN, "a.ods", "cannot read .*a.ods"),
        ('{"a": 1}\n\n{"a": 2,}\n', "a.jsonl", "line 3: a line must be one JSON object"),
        ('[{"a": 1}]', "a.json", "convert an array"),
        ('[\n{"a": 1}\n]', "a.json", "line 1: .*convert an array"),
        ('{"a": 1} {"a": 2}', "a.jsonl", "line 1: a line must be one JSON object"),
    ],
)
def test_unreadable_files(save, content, name, message):
    with pytest.raises(FileError, match=message):
        read(save(content, name))


@given(st.lists(st.tuples(*[st.text('ab,;" \n\té', max_size=5)] * 3), max_size=30), st.sampled_from(",;\t"))
def test_any_written_table_comes_back(tmp_path_factory, rows, delimiter):
    rows = [("ann", "tea", "Oslo")] * 130 + rows * 8
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("x", "y", "z"), *rows])
    stripped = [tuple(cell.strip() or None for cell in row) for row in rows]
    assert list(zip(*read(str(path), quoting="double").values(), strict=True)) == [row for row in stripped if any(row)]


def test_cells_with_line_breaks_keep_their_lines(save):
    notes = [f'"{i}"' + "\nmore" * (i % 4) for i in range(400)]
    content = pd.DataFrame({"note": notes, "user": "ann", "place": "New\nYork"}).to_csv(index=False)
    rows = read_whole([save(content)], ReadOptions())
    assert rows.table["note"].to_pylist() == notes
    lines = [number for number, line in enumerate(content.splitlines(), 1) if line.startswith('"')]
    assert [int(rows.place(row).split()[-1]) for row in range(400)] == lines


def zipped(content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("events.csv", content)
    return archive.getvalue()


def parquet_bytes(table):
    pq.write_table(pa.table(table), sink := io.BytesIO())
    return sink.getvalue()


@pytest.mark.parametrize(
    ("ending", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
        ("lz4", lambda content: pa.compress(content, "lz4", asbytes=True)),
        ("ZIP", zipped),
    ],
)
def test_compression(save, ending, compress):
    assert read(save(compress(CLEAN.encode()), f"a.csv.{ending}")) == EXPECTED
    assert read(save(compress(parquet_bytes(EXPECTED)), f"a.parquet.{ending}")) == EXPECTED


@pytest.mark.parametrize(
    ("content", "stated"),
    [
        (CLEAN.encode(), None),
        (pd.DataFrame(EXPECTED).to_json(orient="records", lines=True).encode(), None),
        (gzip.compress(CLEAN.encode()), "csv.gz"),
        (parquet_bytes(EXPECTED), "parquet"),
    ],
    ids=["csv", "jsonl", "gzip", "parquet"],
)
def test_standard_input(monkeypatch, content, stated):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Pipe(content)))
    assert read("-", format=stated) == EXPECTED


def test_many_files_are_one_table_in_batches_that_know_their_lines(save, tmp_path):
    save("user,item\n" + "".join(f"u{i},tea\n" for i in range(250)), "1.csv")
    save("ITEM;User\n\n" + "".join(f"jam;u{i}\n" for i in range(250, 420)), "2.csv")
    batches = list(read_batches([str(tmp_path / "*.csv")], ReadOptions(), most_rows=100))
    assert list(map(len, batches)) == [100, 100, 100, 100, 20]
    assert [user for rows in batches for user in rows.table["user"].to_pylist()] == [f"u{i}" for i in range(420)]
    assert batches[2].place(49).endswith("1.csv, line 251")
    assert batches[2].place(50).endswith("2.csv, line 3")
    save("user,thing\nann,tea\n", "3.csv")
    with pytest.raises(FileError, match=r"3\.csv has the columns 'user', 'thing', but .*1\.csv has 'user', 'item'"):
        read(str(tmp_path / "*.csv"))


def test_a_name_that_exists_is_not_a_pattern(save, tmp_path):
    assert read(save(CLEAN, "it's [1].csv")) == EXPECTED
    with pytest.raises(FileError, match="no such file"):
        read(str(tmp_path / "*.tsv"))


def test_parquet_keeps_types_and_text(save):
    frame = pd.DataFrame({"user": [" a", ""], "item": [1, 2], "tags": [["x"], []]}, index=[5, 3])
    assert read(save(frame.to_parquet(index=True), "a.parquet")) == frame.to_dict("list")


def test_encoded_and_unwanted_columns_still_join_those_of_other_files(save, tmp_path):
    save(parquet_bytes({"User": ["007", "7"] * 50, "note": range(100)}), "1.parquet")
    save("note,user\nx,8\n", "2.csv")
    save(parquet_bytes({"user": [9], "note": [[]]}), "3.parquet")
    options = ReadOptions(expected=("user",), only_expected=True, encoded=True)
    assert pa.types.is_dictionary(read_whole([str(tmp_path / "1.parquet")], options).table["user"].type)
    table = read_whole([str(tmp_path / "*")], options).table
    assert table.to_pydict() == {"user": ["007", "7"] * 50 + ["8", "9"], "note": [None] * 102}
    table = read_whole([str(tmp_path / "3.parquet"), str(tmp_path / "1.parquet")], options).table
    assert table["user"].to_pylist()[:3] == ["9", "007", "7"]


def test_json_values(save):
    events = [
        {"id": 12345678901234567890123, "n": 4.0, "flag": True, "tags": ["a", 1]},
        {"tags": "b", "n": 0.5, "id": "007", "flag": None},
        {"id": {"a": 1}},
    ]
    assert read(save("\n".join(map(json.dumps, events)), "a.jsonl")) == {
        "id": ["12345678901234567890123", "007", '{"a": 1}'],
        "n": ["4", "0.5", None],
        "flag": ["true", None, None],
        "tags": [["a", "1"], ["b"], []],
    }


def test_regular_json_and_json_with_blank_lines_give_the_same_text(save):
    events = [
        {"id": "007", "n": 4.0, "big": 2**62 + 1, "flag": True, "tags": [1, 2], "day": "2024-01-02"},
        {"id": "", "n": 1e-5, "big": 0, "flag": False, "tags": None},
        {"id": " é", "n": 1.25e-9, "big": None, "tags": []},
    ]
    for gap in "\n", "\n\n":
        assert read(save(gap.join(map(json.dumps, events)), "a.jsonl")) == {
            "id": ["007", None, "é"],
            "n": ["4", "0.00001", "1.25e-9"],
            "big": [str(2**62 + 1), "0", None],
            "flag": ["true", "false", None],
            "tags": [["1", "2"], [], []],
            "day": ["2024-01-02", None, None],
        }


def test_json_as_python_writes_numbers_that_are_not_finite(save):
    events = [{"x": float(x), "note": f'"{x}" NaN Infinity'} for x in ("nan", "inf", "-inf", "1.5")]
    table = read(save("\n".join(map(json.dumps, events)), "a.jsonl"))
    assert table == {"x": [None, "Infinity", "-Infinity", "1.5"], "note": [event["note"] for event in events]}


@given(st.lists(st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_a_json_number_has_one_text_whatever_stands_beside_it(tmp_path_factory, numbers):
    path, texts = tmp_path_factory.getbasetemp() / "numbers.jsonl", []
    for others in [], ["a"], [True], [{}], [2**70]:
        path.write_text("\n".join(json.dumps({"x": value}) for value in [*numbers, *others]))
        texts.append(read(str(path))["x"][: len(numbers)])
    assert texts == texts[:1] * 5
    assert [text and type(x)(text) for text, x in zip(texts[0], numbers, strict=True)] == numbers


@pytest.mark.parametrize("key", ["f1", "é", 'size "', "a\\b", "a\tb"])
def test_any_json_key_is_a_column(save, key):
    path = save(json.dumps({key: "x", "b": "y"}), "a.jsonl")
    assert read(path) == {key: ["x"], "b": ["y"]}
    assert read(path, names=(key,)) == {key: ["x"]}


def test_json_events_know_their_lines(save, monkeypatch):
    monkeypatch.setattr(json_lines, "_FIRST_EVENTS", 5)
    content = "".join("\n" if 200 < number < 1500 else f'{{"n": {number}}}\n' for number in range(1, 1700))
    rows = read_whole([save(content, "a.jsonl")], ReadOptions())
    assert [rows.place(row).split()[-1] for row in range(400)] == rows.table["n"].to_pylist()
    with pytest.raises(FileError, match="line 1700: 'n' holds a list"):
        read(save(content + '{"n": [1]}', "a.jsonl"))
    with pytest.raises(FileError, match="line 1700: a line must be one JSON object"):
        read(save(content + '{"n":\n1}', "a.jsonl"))


def test_a_late_json_key_is_not_lost_silently(save, monkeypatch):
    monkeypatch.setattr(json_lines, "_FIRST_EVENTS", 1)
    path = save('{"a": 1}\n{"a": 2, "b": 3}\n', "a.jsonl")
    with pytest.warns(FileWarning, match="the key 'b'.*--names"):
        read(path)
    assert read(path, names=("a", "b")) == {"a": ["1", "2"], "b": [None, "3"]}


@pytest.mark.parametrize(
    ("name", "names", "shape"),
    [
        ("depaulmovie/ratings.txt", None, (5043, 6)),
        ("frappe/frappe.csv", None, (96203, 11)),
        ("ml-100k/u.data", ("user", "item", "rating", "time"), (100_000, 4)),
        ("ml-latest-small/ratings.csv", None, (100_004, 4)),
        ("ml-latest-small/tags.csv", None, (1296, 4)),
        ("sts/Data_STS.csv", None, (2534, 28)),
    ],
)
def test_real_files_as_they_stand(real_data, monkeypatch, name, names, shape):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1 << 20)
    assert read_whole([str(real_data / name)], ReadOptions(names=names)).table.shape == shape

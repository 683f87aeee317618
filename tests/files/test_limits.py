"""Input past a limit is refused, and input within it is read, by a process that has 2 GB."""

import json
import os
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from odf import opendocument, table

from cmf_core.files.json_lines import MOST_LEVELS
from cmf_core.files.names import MOST_COLUMNS
from cmf_core.files.text import LONGEST_LINE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")

READ = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
from cmf_core.cli.startup import shorten_startup
shorten_startup()
from cmf_core.files.errors import FileError
from cmf_core.files.options import ReadOptions
from cmf_core.files.source import read_whole
try:
    print(read_whole(sys.argv[1:], ReadOptions()).table.shape)
except FileError as error:
    print(error)
"""


def outcome(path):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "2"}  # each thread reserves memory
    run = subprocess.run([sys.executable, "-c", READ, path], capture_output=True, text=True, env=environment)
    assert run.returncode == 0, run.stderr
    return run.stdout.strip()


@pytest.mark.parametrize(
    ("name", "start", "repeated", "message"),
    [
        ("a.csv", b"user,item\nu1,a\nu2,", b"x", "line 3: the line is longer than the limit"),
        ("a.csv", b"user", b",", "line 1: the line is longer than the limit"),
        ("a.csv", b'user,item\nu1,a\nu2,"', b"xxxxxxx\n", "line 3: a quoted cell is not closed"),
        ("a.jsonl", b'{"user": 1}\n{"user": "', b"x", "line 2: the line is longer than the limit"),
    ],
)
def test_an_endless_line_or_cell(tmp_path, name, start, repeated, message):
    piece = pa.compress(repeated * (2**24 // len(repeated)), "zstd", asbytes=True)
    (path := tmp_path / f"{name}.zst").write_bytes(pa.compress(start, "zstd", asbytes=True) + piece * 200)
    assert message in outcome(path)


def test_the_longest_line(tmp_path):
    for excess, expected in (0, "(3, 2)"), (1, "line 3: the line is longer"):
        (tmp_path / "a.csv").write_text(f'user,item\nann,tea\nb,"{"x" * (LONGEST_LINE - 4 + excess)}"\ncy,jam\n')
        assert expected in outcome(tmp_path / "a.csv")


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet", "xlsx"])
def test_columns(tmp_path, ending):
    path = tmp_path / f"a.{ending}"
    for width, expected in (MOST_COLUMNS, f"(1, {MOST_COLUMNS})"), (5000, "5,000 columns are more than the limit"):
        event = {f"c{i}": "x" for i in range(width)}
        if ending == "parquet":
            pq.write_table(pa.Table.from_pylist([event]), path)
        elif ending == "xlsx":
            book = openpyxl.Workbook()
            for row in event, event.values():
                book.active.append(list(row))
            book.save(path)
        else:
            path.write_text(json.dumps(event) if ending == "jsonl" else f"{','.join(event)}\n{','.join('x' * width)}")
        assert expected in outcome(path)


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_nesting(tmp_path, opening, closing):
    refusal = "line 2: values are nested deeper than the limit"
    for levels, expected in (MOST_LEVELS - 1, "(2, 2)"), (MOST_LEVELS, refusal), (10**6, refusal):
        first = json.dumps({"a": '\\"[{' * 500, "b": [[]] * 500})
        (tmp_path / "a.jsonl").write_text(f'{first}\n{{"b": {opening * levels}1{closing * levels}}}\n')
        assert expected in outcome(tmp_path / "a.jsonl")


@pytest.mark.parametrize("far", [["XFD1"], ["XFD1048576"], ["AZ1", "A1048576"]])
def test_far_cells_in_xlsx(tmp_path, far):
    book = openpyxl.Workbook()
    for row in [["user", "item"], *[["ann", "tea"]] * 20_000]:
        book.active.append(row)
    for cell in far:
        book.active[cell].fill = openpyxl.styles.PatternFill("solid", fgColor="FFFF00")
    book.save(tmp_path / "a.xlsx")
    assert outcome(tmp_path / "a.xlsx") == "(20000, 2)"
    for cell in far:
        book.active[cell] = "note"
    book.save(tmp_path / "a.xlsx")
    assert "clear the far cells" in outcome(tmp_path / "a.xlsx")


def test_a_far_cell_in_ods(tmp_path):
    book = opendocument.OpenDocumentSpreadsheet()
    book.spreadsheet.addElement(sheet := table.Table(name="log"))
    for gap, repeats in (0, 1), (None, 90_000), (1000, 1):
        sheet.addElement(row := table.TableRow(numberrowsrepeated=repeats))
        if gap != 0:
            row.addElement(table.TableCell(numbercolumnsrepeated=gap or 1))
        if gap is not None:
            row.addElement(table.TableCell(valuetype="float", value=1))
    book.save(tmp_path / "a.ods")
    assert "spans 90,002 rows and 1,001 columns for 2 filled cells" in outcome(tmp_path / "a.ods")


@pytest.mark.parametrize(("name", "part"), [("a.xlsx", "xl/sharedStrings.xml"), ("a.ods", "content.xml")])
def test_a_workbook_that_unpacks_to_too_much(tmp_path, name, part):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr(part, "<sst/>")
        archive.getinfo(part).file_size = 3 * 10**9  # as stated in the archive's directory, which is read first
    assert "unpacks to more than the limit" in outcome(tmp_path / name)

import datetime

import openpyxl
import pytest
import xlwt
from odf import opendocument, table, text

from cmf_core.files import workbook
from cmf_core.files.errors import FileError, FileWarning
from cmf_core.files.options import ReadOptions
from cmf_core.files.source import read_whole

ENDINGS = ["xlsx", "xls", "ods"]
MOMENT = datetime.datetime(2024, 1, 2, 3, 4, 5)


def save_xlsx(path, sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)


def save_xls(path, sheets):
    book, dated = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm:ss")
    for title, rows in sheets.items():
        sheet = book.add_sheet(title)
        for r, row in enumerate(rows):
            for c, value in enumerate(row):
                sheet.write(r, c, value, *[dated] * isinstance(value, datetime.date))
    book.save(path)


def ods_cell(value):
    if isinstance(value, str):
        cell = table.TableCell(valuetype="string")
        cell.addElement(text.P(text=value))
        return cell
    if isinstance(value, bool):
        return table.TableCell(valuetype="boolean", booleanvalue=value)
    if isinstance(value, datetime.date):
        return table.TableCell(valuetype="date", datevalue=value.isoformat())
    return table.TableCell() if value is None else table.TableCell(valuetype="float", value=value)


def save_ods(path, sheets):
    """Padded to the sheet's edges, as LibreOffice does."""
    book = opendocument.OpenDocumentSpreadsheet()
    for title, rows in sheets.items():
        book.spreadsheet.addElement(sheet := table.Table(name=title))
        for row, repeats in [*((row, 1) for row in rows), ([], 2**20 - len(rows))]:
            sheet.addElement(line := table.TableRow(numberrowsrepeated=repeats))
            for cell in *map(ods_cell, row), table.TableCell(numbercolumnsrepeated=2**14 - len(row)):
                line.addElement(cell)
    book.save(path)


@pytest.fixture(params=ENDINGS)
def save(request, tmp_path):
    def write(**sheets):
        globals()[f"save_{request.param}"](path := str(tmp_path / f"a.{request.param}"), sheets)
        return path

    return write


def read(path, **options):
    return read_whole([path], ReadOptions(**options)).table.to_pydict()


def test_cells_become_text_and_know_their_rows(save):
    log = [
        [],
        [None, "user", "price", "when"],
        [None, "007", 1e-12, MOMENT],
        [],
        [None, 7.0, 2.5, datetime.date(2024, 1, 3)],
        [None, True, None, " soon "],
    ]
    path = save(notes=[["notes"]], log=log)
    rows = read_whole([path], ReadOptions(sheet="log"))
    assert rows.table.to_pydict() == {
        "user": ["007", "7", "true"],
        "price": ["1e-12", "2.5", None],
        "when": ["2024-01-02 03:04:05", "2024-01-03", "soon"],
    }
    assert rows.place(1) == f"{path}, row 5"
    assert read(path, sheet="log", decimal=",")["price"][1] == "2,5"
    with pytest.warns(FileWarning, match="choose another with --sheet"):
        assert read(path) == {"notes": []}
    with pytest.raises(FileError, match="--sheet must be one of 'notes', 'log'"):
        read(path, sheet="plays")


def test_what_stands_around_a_table(save, monkeypatch):
    monkeypatch.setattr(workbook, "FIRST_ROWS", 7)
    events = [[f"u{i}", "tea", i] for i in range(20)]
    expected = {"user": [row[0] for row in events], "item": ["tea"] * 20, "n": list(map(str, range(20)))}
    path = save(log=[["Sales"], [], list(expected), *events, ["Total", None, 190]])
    with pytest.warns(FileWarning) as told:
        assert read(path) == expected
    assert "row 3 is taken as the header" in str(told[0].message)
    assert "row 24 is a row of totals" in str(told[1].message)
    assert read(path, skip=2, keep_totals=True)["n"][-1] == "190"
    assert read(save(log=events), names=tuple(expected)) == expected
    with pytest.raises(FileError, match="row 1: column 3 holds '0' but has no name"):
        read(save(log=events), names=("user", "item"))
    with pytest.raises(FileError, match="is empty"):
        read(save(log=[]))


def test_an_error_is_not_a_missing_value(tmp_path):
    save_xlsx(path := str(tmp_path / "a.xlsx"), {"log": [["price"], [1], ["#DIV/0!"]]})
    assert read(path) == {"price": ["1", "#DIV/0!"]}

"""What a workbook holds besides plain values: merged cells, durations and formulas."""

import zipfile

import openpyxl
import pytest

import pmlcore as pml

ODF = "urn:oasis:names:tc:opendocument:xmlns"


def ods(path, *rows, styles="", columns=""):
    header = [f'<table:table-cell office:value-type="string"><text:p>{n}</text:p>' for n in "gx"]
    cells = ["</table:table-cell>".join([*header, ""]), *rows]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)
    names = "office", "table", "text", "style", "datastyle"
    spaces = " ".join(f'xmlns:{name}="{ODF}:{name}:1.0"' for name in names)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}>{styles}<office:body><office:spreadsheet>"
            f'<table:table table:name="S">{columns}{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


def number(value, more=""):
    return f'<table:table-cell office:value-type="float" office:value="{value}" {more}/>'


def duration(value):
    return f'<table:table-cell office:value-type="time" office:time-value="{value}"/>'


def test_ods_with_merged_cells_and_durations(tmp_path):
    path = ods(
        tmp_path / "t.ods",
        number(7, 'table:number-rows-spanned="2"') + duration("PT30H00M00S"),
        "<table:covered-table-cell/>" + duration("PT03H00M00S"),
        number(8) + duration("-PT06H00M00S"),
    )
    assert pml.read_table(path).to_dict("list") == {"g": [7, 7, 8], "x": [1.25, 0.125, -0.25]}


@pytest.mark.parametrize(("wraps", "expected"), [("true", "06:00:00"), ("false", 0.25)])
def test_ods_tells_a_short_duration_from_a_time_of_day(tmp_path, wraps, expected):
    styles = f'<datastyle:time-style style:name="N" datastyle:truncate-on-overflow="{wraps}"/>'
    styles += '<style:style style:name="c" style:data-style-name="N"/>'
    columns = '<table:table-column/><table:table-column table:default-cell-style-name="c"/>'
    row = number(1) + duration("PT06H00M00S")
    path = ods(tmp_path / "t.ods", row, styles=styles, columns=columns)
    assert pml.read_table(path).x.tolist() == [expected]


def test_ods_formula_without_a_result(tmp_path):
    path = ods(tmp_path / "t.ods", number(1) + '<table:table-cell table:formula="of:=2*[.A2]"/>')
    with pytest.raises(pml.DataError, match="formulas in B2 have no stored results"):
        pml.read_table(path)


@pytest.fixture
def workbook(tmp_path):
    """A column of formulas on a second sheet, with `result` stored for each."""

    def workbook(result):
        book = openpyxl.Workbook()
        sheet = book.create_sheet("Data")
        for row in [["x", "twice"], [1, "=2*A2"], [2, 4], [3, "=2*A4"]]:
            sheet.append(row)
        book.save(tmp_path / "bare.xlsx")
        with (
            zipfile.ZipFile(tmp_path / "bare.xlsx") as bare,
            zipfile.ZipFile(tmp_path / "t.xlsx", "w") as stored,
        ):
            for name in bare.namelist():
                xml = bare.read(name).replace(b"<v></v>", b"<v />")
                stored.writestr(name, xml.replace(b"<v />", result))
        return tmp_path / "t.xlsx"

    return workbook


@pytest.mark.parametrize("result", [b"", b"<v />", b"<v></v>", b"<v>0</v>"])
def test_formulas_without_results_are_named(workbook, result):
    with pytest.raises(pml.DataError, match="'Data'.*formulas in B2, B4 have no stored results"):
        pml.read_table(workbook(result))
    assert pml.read_table(workbook(result), columns=["x"]).x.tolist() == [1, 2, 3]


def test_last_rows_of_nothing_but_formulas_are_not_lost(tmp_path):
    book = openpyxl.Workbook()
    for row in [["x", "y"], [1, 2], [2, 5], ["=A3+1", "=B3*2"], ["=A4+1", "=B4*2"]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(pml.DataError, match="formulas in A4, A5 have no stored results"):
        pml.read_table(tmp_path / "t.xlsx")


def test_formulas_with_results_are_their_results(workbook):
    assert pml.read_table(workbook(b"<v>5</v>")).twice.tolist() == [5, 4, 5]

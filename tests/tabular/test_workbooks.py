import struct
import zipfile

import openpyxl
import pytest

from shotfit.common.errors import ShotfitError
from shotfit.tabular.cells import shown
from shotfit.tabular.workbooks import read_sheets

ROWS = [["image", "label"], ["1.jpg", "剪纸"], ["2.jpg", "7"]]


def write_xlsx(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.create_sheet("Old").sheet_state = "hidden"
    book.save(path)
    return path


def cells_of(path):
    return [list(sheet.rows.values()) for sheet in read_sheets(path)]


def test_escaped_characters(tmp_path):
    path = write_xlsx(tmp_path / "t.xlsx", [["cat_x000D_\n", "a_x0009_b", "scan_x12_"]])
    assert cells_of(path) == [[["cat", "a\tb", "scan_x12_"]]]


def test_strict_open_xml(tmp_path):
    usual = write_xlsx(tmp_path / "usual.xlsx", [*ROWS[:2], ["2.jpg", 7]])
    with zipfile.ZipFile(usual) as old, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as new:
        for name in old.namelist():
            part = old.read(name).decode()
            for kind in ["spreadsheetml", "officeDocument"]:
                part = part.replace(
                    f"schemas.openxmlformats.org/{kind}/2006", f"purl.oclc.org/ooxml/{kind}"
                )
            new.writestr(name, part)
    assert cells_of(tmp_path / "t.xlsx") == [ROWS]


def test_open_document(tmp_path):
    names = ("office", "style", "table", "text")
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in names)
    content = f"""<office:document-content {spaces} xmlns:xlink="http://www.w3.org/1999/xlink">
      <style:style style:name="old"><style:table-properties table:display="false"/></style:style>
      <table:table table:name="Old" table:style-name="old"/>
      <table:table table:name="A">
        <table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>
        <table:table-row>
          <table:table-cell table:number-rows-spanned="2">
            <office:annotation><text:p>Checked</text:p></office:annotation>
            <text:p>剪<text:s text:c="2"/>纸</text:p>
          </table:table-cell>
          <table:table-cell table:number-columns-repeated="2"/>
          <table:table-cell office:value="7"><text:p>INV-07</text:p></table:table-cell>
        </table:table-row>
        <table:table-row>
          <table:covered-table-cell/>
          <table:table-cell><text:p><text:a xlink:href="../a%20b.jpg">View</text:a></text:p>
          </table:table-cell>
          <table:table-cell table:formula='of:=HYPERLINK([.$D3]&amp;".jpg";"Open")'/>
        </table:table-row>
      </table:table></office:document-content>"""
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as file:
        file.writestr("content.xml", content)
    (sheet,) = read_sheets(tmp_path / "t.ods")
    assert sheet.rows == {3: ["剪  纸", "", "", "INV-07"], 4: ["剪  纸", "View", "Open"]}
    assert [cell.link for cell in sheet.rows[4][1:]] == ["a b.jpg", "7.jpg"]


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (7, '"INV-"00000', "INV-00007"),
        (7, r"\I\N\V\-000;[Red]-0", "INV-007"),
        (123456, "[Blue]000", "123456"),
        (19870312, '0000"."00"."00', "1987.03.12"),
        (42, "00-000", "00-042"),
        (12.1, "0.00", "12.10"),
        (1.5, "#.0#_)", "1.5"),
        (7, '"No. "General"a"', "No. 7a"),
        ("x", '"box "@', "box x"),
        (7, "@", "7"),
        ("x", "000", "x"),
        (0.25, "0%", "0.25"),
        (1234, "#,##0", "1234"),
        (1234, "0.00E+00", "1234"),
        (-7, "000", "-7"),
    ],
)
def test_a_number_is_read_as_it_is_shown(value, number_format, text):
    assert shown(value, number_format) == text


def test_the_last_cell_and_a_vast_merged_range_take_no_room(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    for row in [["cat", "1.jpg"], [None, "2.jpg"]]:
        book.active.append(row)
    book.active["XFD1048576"] = "end"
    book.active.merged_cells.add("A1:A1048575")
    book.save(tmp_path / "t.xlsx")
    (sheet,) = read_sheets(tmp_path / "t.xlsx")
    assert (list(sheet.rows), sheet.rows[2]) == ([1, 2, 1048576], ["cat", "2.jpg"])
    monkeypatch.setattr("shotfit.tabular.sheets.MAX_CELLS", 16_000)
    with pytest.raises(ShotfitError, match="more than 16,000 cells"):
        read_sheets(tmp_path / "t.xlsx")


def test_a_binary_sheet_that_reaches_the_last_cell_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsb", "w") as file:
        size = b"\x94\x01\x10" + struct.pack("<4I", 0, 1_048_575, 0, 16_383)
        file.writestr("xl/worksheets/sheet1.bin", b"\x81\x01\x00" + size)
    with pytest.raises(ShotfitError, match="more than 20,000,000 cells"):
        read_sheets(tmp_path / "t.xlsb")


@pytest.mark.parametrize("name", ["t.xls", "t.xlsx", "t.numbers"])
def test_something_else_under_a_workbook_name(tmp_path, name):
    (tmp_path / name).write_text("<html></html>")
    with pytest.raises(ShotfitError, match=f"{name} as a workbook.*Save it as CSV"):
        read_sheets(tmp_path / name)

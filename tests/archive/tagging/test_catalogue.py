import csv
import io
import random
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table
from PIL import Image

from shotfit import ShotfitError, ShotfitWarning
from shotfit.archive.tagging import tag_table
from shotfit.predictions.rows import Row

HEADERS = ["shotfit label", "shotfit confidence", "shotfit status", "shotfit guess"]
ROWS = [
    Row("scans/a.jpg", "猫", 0.91234, "ok"),
    Row("scans/007.jpg", "=1+1", 1.0, "known"),
    Row("scans/deep/c.jpg", "dog", 0.4, "unsure"),
]
LATER = [Row("scans/a.jpg", "fox", 0.5, "unsure"), Row("scans/deep/c.jpg", "dog", 0.75, "ok")]


@pytest.fixture(autouse=True)
def _pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scans/deep").mkdir(parents=True)
    for row in ROWS:
        Image.new("RGB", (8, 8)).save(row.path)


def tagged(content, rows=ROWS, name="in.csv", **settings):
    Path(name).write_bytes(content)
    tag_table(rows, name, f"out{Path(name).suffix}", **settings)
    assert Path(name).read_bytes() == content
    return Path(f"out{Path(name).suffix}").read_bytes()


@pytest.mark.parametrize(
    ("encoding", "mark", "codec"),
    [
        ("utf-8", "", "utf-8"),
        ("utf-8", "\ufeff", "utf-8"),
        ("gb18030", "", "gb18030"),
        ("utf-16", "\ufeff", "utf-16-be"),
        ("utf-16", "\ufeff", "utf-16-le"),
    ],
)
def test_a_text_table_keeps_every_character(encoding, mark, codec):
    lines = [
        ("Images\r\n\r\n", "", ""),
        ('"File Name";label;status;cm', ";" + ";".join(HEADERS), "\r\n"),
        ('A.JPG; "two\nlines; ""so""" ;=A1;1,5', ";猫;0,9123;ok;猫", "\r\n\r\n"),
        ("007;'own", ";;;'=1+1;1;known;", "\n"),
        ("deep\\c.jpg;;lent;2", ";;;unsure;", ""),
    ]
    before = mark + "".join(own + end for own, _, end in lines)
    after = (mark or "\ufeff" * (codec == "utf-8")) + "".join(map("".join, lines))  # for Excel
    assert tagged(before.encode(codec), encoding=encoding) == after.encode(codec)
    assert tagged(after.encode(codec), encoding=encoding) == after.encode(codec)


@pytest.mark.parametrize(("label", "start"), [("猫", b"\xef\xbb\xbfimage,"), ("cat", b"image,")])
def test_an_ascii_table_that_gains_other_letters_gets_the_mark_that_excel_needs(label, start):
    rows = [Row("scans/a.jpg", label, 1, "known")]
    after = tagged(b"image\r\nscans/a.jpg\r\n", rows)
    assert after.startswith(start)
    assert after.endswith(f",{label},1,known,\r\n".encode())
    assert tagged(after, rows) == after


@pytest.mark.parametrize("seed", range(25))
def test_any_table_that_the_csv_module_writes_gains_just_our_cells(seed):
    chance = random.Random(seed)

    def text():
        return "x" + "".join(chance.choices('a猫 ",;\t|\n\r', k=chance.randrange(6))) + "x"

    form = {"delimiter": chance.choice(",;\t|"), "quoting": chance.choice([0, 1])}
    rows = [Row(row.path, text(), 0.5, "ok") for row in ROWS]
    table = [["notes", "image", "more"], *([text(), row.path, text()] for row in rows)]
    csv.writer(written := io.StringIO(), **form).writerows(table)
    once = tagged(written.getvalue().encode(), [Row(row.path, "=1", 1.0, "ok") for row in ROWS])
    twice = tagged(once, rows).decode("utf-8-sig")
    added = [HEADERS, *([row.label, "0.5", "ok", row.label] for row in rows)]
    read = list(csv.reader(io.StringIO(twice, newline=""), **form))
    assert read == [own + ours for own, ours in zip(table, added, strict=True)]


def test_a_second_run_updates_our_columns_where_they_now_are():
    before = f"{HEADERS[2]},image,{HEADERS[0]},mine\nok,a,猫,1\nknown,007,x,2\nunsure,c,,3\n"
    with pytest.warns(ShotfitWarning, match="No prediction is for '007'"):
        after = tagged(before.encode(), LATER).decode().splitlines()
    assert after[1:] == ["unsure,a,,1,,", "known,007,x,2,,", "ok,c,dog,3,0.75,dog"]


def test_a_column_of_folders_tells_namesakes_apart():
    Image.new("RGB", (8, 8)).save("scans/deep/a.jpg")
    rows = [*ROWS, Row("scans/deep/a.jpg", "fox", 1, "ok")]
    after = tagged(b"folder,file\nscans/deep,a.jpg\nscans,a.jpg\n", rows).decode().splitlines()
    assert [line.split(",")[2] for line in after[1:]] == ["fox", "猫"]


def test_it_says_what_was_matched():
    Path("in.csv").write_text("编号\na\nc\nlost\n", "utf-8")
    with pytest.warns(ShotfitWarning, match="'lost'"):
        done = tag_table(ROWS, "in.csv", "out.csv", column="编号", images="scans")
    assert (done.labelled, done.unlabelled) == (1, 1)
    assert (done.unmatched, done.absent) == (["lost"], ["scans/007.jpg"])


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (b"number,title\na,b\n", {}, "no column headed 'image'; it has 'number', 'title'"),
        (b"file,photo\na,a\n", {}, "several columns"),
        (b"image\nother.jpg\n", {}, "None of the images"),
        (b"image\n", {}, "nothing to tag"),
        (b"", {}, "no column"),
        (b'image,n\na,1\nc,"2\n', {}, "never closed"),
        (b"image,n\na,1,2\n", {}, "more cells than the header"),
        (b"image\na\n", {"encoding": "cp1252"}, "cannot hold the labels' '猫'"),
        (b"x", {"name": "in.xlsx"}, "Cannot read in.xlsx"),
        (b"x", {"name": "in.ods"}, "Save it as xlsx or CSV"),
    ],
)
def test_refusals_write_nothing(content, settings, message):
    with pytest.raises(ShotfitError, match=message):
        tagged(content, **settings)
    assert not list(Path().glob("out*"))


def parts(content):
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        return {name: book.read(name) for name in book.namelist()}


def packed(parts):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as book:
        for name, part in parts.items():
            book.writestr(name, part)
    return content.getvalue()


SHEET = "xl/worksheets/sheet3.xml"


def workbook(prepare=lambda sheet: None):
    book = openpyxl.Workbook()
    book.active.append(["Photo", "credits are on this sheet"])
    book.create_sheet("old").append(["file"])
    book["old"].sheet_state = "hidden"
    sheet = book.create_sheet("目录")
    for row in ["Images"], [], ["file", "label", "cm"], ["a.jpg", "own", "=2*3"], [7], ["c"]:
        sheet.append(row)
    sheet["A5"].number_format = "000"
    sheet["C3"].font = sheet["E4"].font = sheet["H5"].font = Font(bold=True)
    sheet["B4"].comment = Comment("check", "owner")
    sheet.merge_cells("A1:H1")
    sheet.add_chart(chart := BarChart())
    chart.add_data(Reference(sheet, 3, 4, 3, 6))
    prepare(sheet)
    book.save(content := io.BytesIO())
    saved = parts(content.getvalue())
    saved[SHEET] = re.sub(rb"<v ?/>|<v></v>", b"<v>6</v>", saved[SHEET])
    return saved | {"customXml/item1.xml": b"<unknown/>"}


def sheet_of(content, **settings):
    return openpyxl.load_workbook(io.BytesIO(content), **settings)["目录"]


def values(content):
    return [list(row) for row in sheet_of(content, data_only=True).iter_rows(3, 6, 1, 8, True)]


EXPECTED = [
    ["file", "label", "cm", *HEADERS, None],
    ["a.jpg", "own", 6, "猫", 0.9123, "ok", "猫", None],
    [7, None, None, "=1+1", 1, "known", None, None],
    ["c", None, None, None, None, "unsure", None, None],
]


def test_a_workbook_keeps_its_formulas_their_values_and_every_other_part():
    before = workbook()
    copy = tagged(packed(before), name="in.xlsx")
    assert values(copy) == EXPECTED
    sheet = sheet_of(copy)
    assert (sheet["C4"].value, sheet["D5"].data_type) == ("=2*3", "s")
    assert all(sheet[cell].font.bold for cell in ("D3", "F3", "E4", "H5"))
    assert list(parts(copy)) == list(before)
    assert [name for name, part in parts(copy).items() if part != before[name]] == [SHEET]
    assert parts(tagged(copy, name="in.xlsx")) == parts(copy)
    with pytest.warns(ShotfitWarning, match="'007'"):
        later = values(tagged(copy, LATER, name="in.xlsx"))
    assert [row[3:6] for row in later[1:]] == [
        [None, None, "unsure"],
        ["=1+1", 1, "known"],
        ["dog", 0.75, "ok"],
    ]


def test_a_sheet_with_prefixed_tags_is_tagged_too():
    before = workbook()
    main = b'="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    prefixed = re.sub(rb"<(/?)(\w+[ />])", rb"<\1x:\2", before[SHEET])
    before[SHEET] = prefixed.replace(b"xmlns" + main, b"xmlns:x" + main)
    assert values(tagged(packed(before), name="in.xlsx")) == EXPECTED


def test_a_formula_that_shows_nothing_is_not_overwritten():
    before = workbook(lambda sheet: sheet.cell(6, 4, '=""'))
    before[SHEET] = before[SHEET].replace(b'""</f><v>6</v>', b'""</f>')
    sheet = sheet_of(tagged(packed(before), name="in.xlsx"))
    assert (sheet["D6"].value, sheet["E3"].value) == ('=""', HEADERS[0])


def test_filters_and_tables_take_in_the_new_columns():
    filtered = workbook(lambda sheet: setattr(sheet.auto_filter, "ref", "A3:C6"))
    assert sheet_of(tagged(packed(filtered), name="in.xlsx")).auto_filter.ref == "A3:G6"
    tabled = workbook(lambda sheet: sheet.add_table(Table(displayName="all", ref="A3:C6")))
    table = sheet_of(tagged(packed(tabled), name="in.xlsx")).tables["all"]
    assert (table.ref, table.autoFilter.ref, table.column_names) == (
        "A3:G6",
        "A3:G6",
        EXPECTED[0][:7],
    )
    narrow = workbook(lambda sheet: sheet.add_table(Table(displayName="some", ref="A3:B6")))
    with pytest.warns(ShotfitWarning, match="outside the table 'some'"):
        tagged(packed(narrow), name="in.xlsx")


def test_a_label_may_hold_any_character():
    from openpyxl.utils.escape import unescape

    label = " <&>\x01\r_x0041_ "
    rows = [Row(row.path, label, 1, "ok") for row in ROWS]
    assert unescape(values(tagged(packed(workbook()), rows, "in.xlsx"))[1][3]) == label


def test_each_field_has_its_own_columns_and_never_touches_anothers():
    motifs = [Row.of_keywords("scans/a.jpg", [("bird", 0.9), ("tree", 0.7)], "ok")]
    steps = []
    both = {"label": ROWS[:1], "status": motifs}
    once = tagged(b"image\na\n", both, progress=lambda *step: steps.append(step))
    header, line = csv.reader(once.decode().splitlines())
    assert header[1:] == [*HEADERS, *(f"status ({name})" for name in HEADERS)]
    assert line[1:] == ["猫", "0.9123", "ok", "猫", "bird; tree", "0.8", "ok", "bird; tree"]
    assert steps == [(1, 1)]
    again = tagged(once, LATER[:1], field="state", renamed={"status": "state"})
    assert list(csv.reader(again.decode().splitlines())) == [
        [*header[:5], *(f"state ({name})" for name in HEADERS)],
        [*line[:5], "", "", "unsure", ""],
    ]


def test_a_row_with_several_pictures_gets_all_their_labels():
    after = tagged(b"image,n\na.jpg | 007.jpg,1\na.jpg | c.jpg,2\n").decode().splitlines()
    assert [cells[2:5] for cells in csv.reader(after[1:])] == [
        ["猫; =1+1", "0.9123", "ok"],
        ["猫", "0.9123", "ok"],
    ]


@pytest.mark.filterwarnings("ignore:.* does not say its encoding")
def test_a_table_in_windows_encoding_is_copied_in_it_unasked():
    before = "image;légende\r\na;Église de Saint-Étienne, côté sud, à l'été\r\n"
    after = tagged(before.encode("cp1252"), [Row("scans/a.jpg", "château", 1, "known")])
    assert after.decode("cp1252").endswith("à l'été;château;1;known;\r\n")


def small(rows, prepare):
    book = openpyxl.Workbook()
    book.active.title = "目录"
    for row in rows:
        book.active.append(row)
    prepare(book.active)
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("hidden", [["C:XFD"], ["D:E", "G:H"], ["B:C"], ["K:L"]])
def test_the_new_columns_can_be_seen_and_the_others_stay_hidden(hidden):
    def hide(sheet):
        for span in hidden:
            sheet.column_dimensions.group(*span.split(":"), hidden=True)

    def unseen(content):
        spans = sheet_of(content).column_dimensions.values()
        return sorted(at for span in spans if span.hidden for at in range(span.min, span.max + 1))

    before = small([["image", "n"], ["a.jpg", 1]], hide)
    assert unseen(tagged(before, name="in.xlsx")) == [
        at for at in unseen(before) if not 3 <= at <= 6
    ]


@pytest.mark.parametrize(("before", "after"), [("A2:C4", "A2:G4"), ("A1:C4", "A1:G4")])
def test_under_two_header_rows_the_filter_takes_in_the_new_columns(before, after):
    def prepare(sheet):
        for cells in "A1:A2", "B1:C1", "A3:A4":
            sheet.merge_cells(cells)
        sheet.auto_filter.ref = before

    rows = [["Image", "Object"], [None, "Label", "Year"], ["a.jpg", "x", 1900], [None, "y"]]
    copy = tagged(small(rows, prepare), name="in.xlsx")
    sheet = sheet_of(copy)
    assert (sheet.auto_filter.ref, sheet[f"D{before[1]}"].value) == (after, HEADERS[0])
    assert (sheet["D3"].value, sheet["D4"].value) == ("猫", "猫")
    assert b":$G$4<" in parts(copy)["xl/workbook.xml"]
    assert parts(tagged(copy, name="in.xlsx")) == parts(copy)


def test_a_table_names_a_renamed_fields_columns_as_their_cells_do():
    before = workbook(lambda sheet: sheet.add_table(Table(displayName="all", ref="A3:C6")))
    once = tagged(packed(before), name="in.xlsx")
    sheet = sheet_of(tagged(once, name="in.xlsx", field='R&D "x"', renamed={"label": 'R&D "x"'}))
    assert sheet["D3"].value == 'R&D "x" (shotfit label)'
    assert sheet.tables["all"].column_names == [cell.value for cell in sheet[3][:7]]


@pytest.mark.parametrize(("locked", "call"), [("in.xlsx", "open"), ("out.xlsx", "rename")])
def test_a_workbook_that_is_open_elsewhere_is_named_and_kept(monkeypatch, locked, call):
    free = getattr(Path, call)

    def as_windows(path, *arguments, **settings):
        if path.name == locked:
            raise PermissionError(13, "Permission denied")
        return free(path, *arguments, **settings)

    Path("in.xlsx").write_bytes(packed(workbook()))
    Path("out.xlsx").write_text("being edited")
    monkeypatch.setattr(Path, call, as_windows)
    with pytest.raises(ShotfitError, match=f"{locked}: .* has it open, close it"):
        tag_table(ROWS, "in.xlsx", "out.xlsx")
    assert Path("out.xlsx").read_text() == "being edited"
    assert sorted(path.name for path in Path().iterdir()) == ["in.xlsx", "out.xlsx", "scans"]


@pytest.mark.parametrize(
    ("output", "message"),
    [("n" * 300 + ".csv", "too long"), ("My.photoslibrary/out.csv", "only its photo program")],
    ids=["long", "library"],
)
def test_a_copy_that_cannot_go_there_is_refused(output, message):
    Path("My.photoslibrary").mkdir()
    Path("in.csv").write_text("image\na\n")
    with pytest.raises(ShotfitError, match=message):
        tag_table(ROWS, "in.csv", output)

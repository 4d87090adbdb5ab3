"""Catalogues as their owners keep them."""

import random
from pathlib import Path

import openpyxl
import pytest

from shotfit.common.errors import ShotfitError, ShotfitWarning, collected_warnings
from shotfit.datasets.classes import read_classes
from shotfit.datasets.layout import open_catalogues
from shotfit.datasets.sources import read_dataset
from shotfit.tabular.text import read_lines

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.usefixtures("empty_folder", "as_command"),
]

THREE = {"a 1.jpg": "cat", "a2.jpg": "cat", "a3.jpg": "dog"}


def pictures(*names):
    for name in names or THREE:
        Path("pics", name).parent.mkdir(parents=True, exist_ok=True)
        Path("pics", name).touch()


def csv(text, encoding="utf-8"):
    Path("t.csv").write_bytes(text.encode(encoding))
    return Path("t.csv")


def xlsx(rows, merged=(), **attributes):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    for name, values in attributes.items():
        for number, value in enumerate(values, 2):
            setattr(book.active.cell(number, 1), name, value)
    book.save("t.xlsx")
    return Path("t.xlsx")


def labels(table, split="train", **options):
    data = read_dataset(table, split, **{"images": Path("pics"), **options})
    return {Path(file).name: "+".join(data.labels_of(at)) for at, file in enumerate(data.images)}


@pytest.mark.parametrize(
    "cell",
    [
        *(f"a 1.jpg{gap}a2.jpg" for gap in ("|", " || ", "; ", ",", "\n", " ", "\u3001")),
        *(f"a 1{gap}a2" for gap in ("|", ";", ", ", "\n")),
        *(f"https://x.org/200,/a%201.jpg?w=1{gap}https://x.org/a2.jpg" for gap in "|;, "),
        "pics/a 1.jpg; pics/a2.jpg;",
        "['a 1.jpg', 'a2.jpg']",
        "a 1.jpg (https://x.org/1),a2.jpg (https://x.org/2)",
    ],
)
def test_several_pictures_in_a_cell(cell):
    pictures()
    last = "pics/a3.jpg" if cell.startswith("pics") else "a3.jpg"
    assert labels(csv(f'file,label\n"{cell}",cat\n{last},dog\n')) == THREE


@pytest.mark.parametrize("name", ["a2.jpg, a3.jpg", "a2; a3.jpg", "box/a2.jpg - Copy.jpg"])
def test_a_name_that_looks_like_a_list_stays_whole(name):
    pictures(*THREE, f"deep/{name}")
    assert labels(csv(f'file,label\n"{name}",cat\n')) == {Path(name).name: "cat"}


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("label,file,file", None),
        ("label,Image 1,Image 2", None),
        ("label,photo,photo.1", None),
        ("label,file", None),
        ("type,tropy#path,tropy#path", ("tropy#path", "type")),
        ("type,Scan (1),Scan (2)", ("", "type")),
        ("label,Front,Back", ("Front+Back", "label")),
        ("label,Images,\n,Front,Back", None),
    ],
)
def test_pictures_in_several_columns(header, columns):
    pictures()
    assert labels(csv(f"{header}\ncat,a 1.jpg,a2.jpg\ndog,a3.jpg\n"), columns=columns) == THREE


def test_two_columns_of_pictures_get_advice_that_can_be_followed():
    pictures()
    with pytest.raises(ShotfitError, match=r"--columns, or several, as in 'Front\+Back'"):
        labels(csv("label,Front,Back\ncat,a 1.jpg,a2.jpg\n"))
    with pytest.raises(ShotfitError, match=r"no header with 'motif'.*Give --columns"):
        labels("t.csv", columns=("Front", "motif"))


def test_cells_merged_down_belong_to_each_row_and_those_merged_across_do_not():
    pictures()
    rows = [["Label", "Image"], ["Box 1"], ["cat", "a 1.jpg"], [None, "a2.jpg"], ["dog", "a3.jpg"]]
    with pytest.warns(ShotfitWarning, match="lack an image or a label: '2'.$"):
        assert labels(xlsx(rows, ["A2:B2", "A3:A4"])) == THREE
    with pytest.warns(ShotfitWarning, match="merged down"):
        labels(csv("label,image\ncat,a 1.jpg\n,a2.jpg\n,a3.jpg\n"))


@pytest.mark.parametrize(
    ("header", "merged", "columns"),
    [
        (["Image,Object,", ",Label,Year"], ["A1:A2", "B1:C1"], None),
        (["Image,Object,Made", ",Label,Year"], ["A1:A2"], None),
        (["Image,Label,Made", ",,"], ["A1:A2", "B1:B2", "C1:C2"], None),
        (["Scan,Label,Made", "Image,,Year"], ["B1:B2"], None),
        (["Foto,Objekt,", ",Motiv,Jahr"], ["A1:A2", "B1:C1"], ("", "Motiv")),
        ([",Front,Back", "Image,Type,Type"], [], ("Image", "Front Type")),
        (["image,label,year", "文件名,类别,年份"], [], None),
        (["文件名,类别,年份", "image,label,year"], [], None),
    ],
)
def test_a_header_of_two_rows(header, merged, columns):
    pictures()
    lines = [*header, *(f"{name},{label},1900" for name, label in THREE.items())]
    book = xlsx([[cell or None for cell in line.split(",")] for line in lines], merged)
    assert labels(book, columns=columns) == labels(csv("\n".join(lines)), columns=columns) == THREE
    (sheet,) = open_catalogues(book)
    assert list(sheet.files(Path("pics"))) == [3, 4, 5]


@pytest.mark.parametrize(
    "formula",
    [
        '=HYPERLINK("pics/{name}","View")',
        '=HYPERLINK("pics\\"&C{row}&".jpg","View")',
        '=IF(C{row}="","",HYPERLINK(CONCATENATE("pics/",$C{row},".jpg")))',
    ],
)
@pytest.mark.parametrize("images", [None, Path("pics")])
def test_formulas_that_link(formula, images):
    pictures()
    rows = [
        [formula.format(name=name, row=row), label, Path(name).stem]
        for row, (name, label) in enumerate(THREE.items(), 2)
    ]
    assert labels(xlsx([["Image", "Label", "Number"], *rows]), images=images) == THREE


@pytest.mark.parametrize("start", ["pics/", "file:///D:\\old\\pics\\", "https://x.org/files/"])
def test_cells_that_link(start):
    pictures()
    rows = [["Link", "Label"], *(["View", label] for label in THREE.values())]
    links = [start + name.replace(" ", "%20") for name in THREE]
    assert labels(xlsx(rows, hyperlink=links)) == THREE


def test_a_name_wins_over_its_link_and_a_lost_link_is_explained():
    pictures()
    rows = [["Image", "Label"], *THREE.items()]
    assert labels(xlsx(rows, hyperlink=[f"pics/{name}" for name in reversed(THREE)])) == THREE
    with pytest.raises(ShotfitError, match=r"Every row .* 'View'.*links"):
        labels(csv("image,label\nView,cat\nView,dog\n"))


@pytest.mark.parametrize("start", ["", "old/all/", "D:\\pics\\all\\", "https://x.org/all/"])
def test_one_name_in_many_folders(start):
    pictures(*(f"all/site {n}/DCIM/1.jpg" for n in range(6)))
    table = csv("".join(f"{start}site {n}/DCIM/1.jpg,{n}\n" for n in (4, 2)))
    found = read_dataset(table, "train", images=Path("pics")).images
    assert [Path(file).parts[1:3] for file in found] == [("all", "site 4"), ("all", "site 2")]


@pytest.mark.parametrize("names", [("INV-00007.jpg", "INV-00014.jpg"), ("7.jpg", "14.jpg")])
def test_a_formatted_number_names_a_file_as_it_is_shown_or_as_it_is(names):
    pictures(*names)
    book = xlsx([["Image", "Label"], [7, "cat"], [14, "dog"]], number_format=['"INV-"00000'] * 2)
    assert labels(book) == dict(zip(names, ["cat", "dog"], strict=True))


@pytest.mark.parametrize(
    ("cells", "files", "found"),
    [
        (["7", "12345"], ["00007.jpg", "12345.jpg"], ["00007.jpg", "12345.jpg"]),
        (["7.0", "8.jpg"], ["007.jpg", "008.jpg"], ["007.jpg", "008.jpg"]),
        (["87.1", "87.2"], ["87.10.jpg", "87.2.jpg"], ["87.10.jpg", "87.2.jpg"]),
        (['="007"', '="08"'], ["007.jpg", "08.jpg"], ["007.jpg", "08.jpg"]),
        (["7", "8"], ["007.jpg", "8.jpg"], ["7", "8.jpg"]),
        (["7", "007"], ["007.jpg"], ["7", "007.jpg"]),
    ],
)
def test_zeros_that_a_spreadsheet_dropped(cells, files, found):
    pictures(*files)
    assert list(labels(csv("file,label\n{},cat\n{},dog\n".format(*cells)))) == found


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["7", "9"], "zeros"), (["87.1", "87.1"], "zeros"), (["1.2E+15", "1.3E+15"], "rounded")],
)
def test_a_number_that_cannot_be_told_gets_a_message(cells, message):
    pictures("07.jpg", "007.jpg", "87.1.jpg", "87.10.jpg")
    with pytest.raises(ShotfitError, match=message):
        labels(csv("file,label\n{},cat\n{},dog\n".format(*cells)))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gbk", "窗花 剪纸 蝴蝶"),
        ("cp950", "人物 山水風景 傳統剪紙"),
        ("cp932", "浮世絵 さくら 着物"),
        ("cp1251", "кошка собака гавань"),
        ("cp1252", "Gebäude Straße Brücke"),
        ("utf-16", "窗花 forêt cat"),
        ("utf-8-sig", "窗花 forêt cat"),
    ],
)
def test_text_as_windows_saves_it(encoding, names):
    pictures()
    expected = dict(zip(THREE, names.split(), strict=True))
    rows = "".join(f"{name},{label}\r\n" for name, label in expected.items())
    with collected_warnings() as doubts:
        assert labels(csv(f"image,label\r\n{rows}", encoding)) == expected
        listed = read_classes(csv("\r\n".join(["label", *names.split()]), encoding))
    assert bool(doubts) != encoding.startswith("utf")
    assert [known.label for known in listed] == names.split()


def test_utf8_is_always_read_as_utf8():
    chance = random.Random(0)
    scraps = [*"a,\né窗я\x1b", "+AGE-", "~{<:~}", "BM", "GIF89a", "# coding: cp1252\n", "\x1b$B"]
    texts = ["".join(chance.choices(scraps, k=chance.randint(1, 6))) for _ in range(200)]
    for text in [*texts, "a,b\n" * 100_000 + "é"]:
        assert "".join(read_lines(csv(text), None)) == text


def test_keywords():
    pictures("1.jpg", "2.jpg", "3.jpg", "4.jpg", "5.jpg")
    table = csv("path,keywords\n1,beach; sunset\n2,\n3,?\n4,Beach;n/a\n5,sea\n5,sunset\n")
    with pytest.warns(ShotfitWarning, match=r"Skipped '\?', 'n/a'"):
        found = labels(table, multi_label=True)
    assert found == {"1.jpg": "beach+sunset", "2.jpg": "", "4.jpg": "beach", "5.jpg": "sunset+sea"}
    with pytest.raises(ShotfitError, match="--multi-label"):
        labels(csv("path,keywords\n1,beach; sunset\n2,sea\n"))


@pytest.mark.parametrize(
    "text",
    [
        "image,Tag 1,Tag 2\n1,a,b\n2,b,\n3,,\n",
        "image,a,b\n1,1,1\n2,0,1\n3,0,0\n",
        'image,tags\n1,"a, b"\n2,b\n3,none of these\n',
        'image,label\n1,"a\nb"\n2,b\n3,\n',
    ],
)
def test_keywords_in_other_shapes(text):
    pictures("1.jpg", "2.jpg", "3.jpg")
    assert labels(csv(text), multi_label=True) == {"1.jpg": "a+b", "2.jpg": "b", "3.jpg": ""}


def test_a_column_of_keywords_that_is_mostly_empty_is_not_labelled_yet():
    pictures(*(f"{n}.jpg" for n in range(9)))
    rest = "".join(f"{n},\n" for n in range(2, 9))
    with pytest.warns(ShotfitWarning, match="Skipped the 7 rows"):
        found = labels(csv(f"image,tags\n0,a\n1,none of these\n{rest}"), multi_label=True)
    assert found == {"0.jpg": "a", "1.jpg": ""}


def test_predicted_keywords_are_never_classes_and_a_partial_row_denies_none():
    pictures()
    header = "path,label,confidence,status,error,reason,guess,confidences\n"
    table = csv(f"{header}pics/a2.jpg,a,1,known,,partial,,\npics/a3.jpg,b,1,known,,,,\n")
    assert [own.asked for own in read_dataset(table, "train").keywords] == [{0}, {0, 1}]


def test_the_classes_of_earlier_predictions_stay_as_they_are():
    pictures()
    expected = dict(zip(THREE, ["jug; pewter", "A", "a"], strict=True))
    rows = "".join(f"pics/{name},{label},0.9,ok,,0c0f,\n" for name, label in expected.items())
    assert labels(csv(f"path,label,confidence,status,error,model,reason\n{rows}")) == expected


def test_a_tagged_field_holds_guesses_until_they_are_changed():
    pictures()
    header = ",".join(f"topics (shotfit {part})" for part in ("label", "status", "guess"))
    table = csv(f"image,{header}\na 1,b; a,ok,a; b\na2,,ok,a\na3,,unsure,\n")
    options = {"columns": ("", "topics (shotfit label)"), "multi_label": True}
    assert labels(table, **options) == {"a 1.jpg": "b+a", "a2.jpg": ""}
    data = read_dataset(table, "train", images=Path("pics"), **options)
    assert data.guessed == {str(Path("pics/a 1.jpg"))}

"""What the head start shows before it takes anything."""

import json
from pathlib import Path

import openpyxl
import pytest

from shotfit.common.errors import ShotfitError, ShotfitWarning
from shotfit.datasets.preview import Choice, preview_folders, preview_keywords, preview_table
from shotfit.datasets.sources import read_dataset
from shotfit.datasets.spellings import is_no_answer, near_spellings

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("empty_folder")]

ARCHIVE = [Path("archive")]


def pictures(*names, content=None):
    for name in names:
        Path("archive", name).parent.mkdir(parents=True, exist_ok=True)
        Path("archive", name).write_text(content or name, "utf-8")


def table(text, *choices, codec="utf-8", **options):
    Path("t.csv").write_text(text, codec)
    return preview_table(Path("t.csv"), choices or None, folders=ARCHIVE, **options)


def numbered(heading, *cells):
    pictures(*(f"{n}.jpg" for n in range(len(cells))))
    return f"file,{heading}\n" + "".join(f"{n}.jpg,{cell}\n" for n, cell in enumerate(cells))


def taken(preview, field=0):
    data = list(preview.labels.values())[field]
    return {Path(file).stem: "+".join(data.labels_of(at)) for at, file in enumerate(data.images)}


def test_slips_and_non_answers_are_flagged_and_left_out_until_they_are_merged():
    cells = ["harbor", "harbor", "Harbor", "Harbour", "harbor?", "?", "n/a", "to sort", "river", ""]
    preview = table(text := numbered("Motif", *cells) + "99.jpg,ghost\n")
    assert [(c.name, c.count, c.flag, c.like, c.into) for c in preview.fields[0].classes] == [
        ("harbor", 2, "", "", "harbor"),
        ("Harbor", 1, "same", "harbor", "harbor"),
        ("Harbour", 1, "near", "harbor", None),
        ("harbor?", 1, "doubt", "harbor", None),
        *((name, 1, "no answer", "", None) for name in ("?", "n/a", "to sort")),
        ("river", 1, "", "", "river"),
    ]
    assert taken(preview) == {"0": "harbor", "1": "harbor", "2": "harbor", "8": "river"}
    shown = json.loads(json.dumps(preview.as_json()))
    assert [(row["line"], row["name"]) for row in shown["unmatched"]] == [(12, "99.jpg")]
    assert (shown["rows"], shown["matched"], shown["fields"][0]["pictures"]) == (11, 10, 4)

    choice = Choice("motif", classes={"harbor": "port", "Harbour": "Port", "river": None})
    assert taken(table(text, choice)) == dict.fromkeys("0123", "port")


def test_several_columns_become_fields():
    text = numbered("Title,Period,Tags", "A,Qing,fish; lotus", "B,Qing,", "C,Ming,fish; lotus?")
    preview = table(text, Choice("Period"), Choice("Tags", "topics"))
    assert [(c.name, c.multiple) for c in preview.columns] == [
        *(("Title", False), ("Period", False), ("Tags", True))
    ]
    assert list(preview.labels) == ["Period", "topics"]
    assert taken(preview) == {"0": "Qing", "1": "Qing", "2": "Ming"}
    assert taken(preview, 1) == {"0": "fish+lotus", "1": "", "2": "fish"}
    assert [len(own.asked) for own in preview.labels["topics"].keywords] == [2, 2, 1]
    assert taken(table(text, Choice("Tags", multiple=False))) == {}
    with pytest.raises(ShotfitError, match="Choose from 'Title', 'Period', 'Tags'"):
        table(text, Choice("Motif"))


def test_a_table_in_chinese_needs_no_heading_or_encoding_named():
    pictures("甲1.jpg", "box/甲2.jpg", "甲3.jpg")
    text = "年份,编号,类别\n1950,甲1,窗花\n1950,甲2,剪纸\n1960,甲3,窗花\n"
    with pytest.warns(ShotfitWarning, match="Read as gb18030"):
        preview = table(text, codec="gbk")
    assert (preview.encoding, preview.image) == ("gb18030", "编号")
    assert taken(preview) == {"甲1": "窗花", "甲2": "剪纸", "甲3": "窗花"}
    assert "“1950”" in table(text, image="年份").notes[0]


def test_a_name_that_fits_two_pictures_is_listed_and_a_sheet_can_be_chosen():
    pictures("a/1.jpg", "b/1.jpg", "2.jpg")
    book = openpyxl.Workbook()
    for name, label in [("Old", "cat"), ("New", "dog")]:
        sheet = book.create_sheet(name)
        for row in [["image", "label"], [1, label], [2, label]]:
            sheet.append(row)
    book.save("t.xlsx")
    preview = preview_table(Path("t.xlsx"), folders=ARCHIVE)
    assert (preview.sheet, taken(preview)) == ("Old", {"2": "cat"})
    assert "could be any of" in preview.unmatched[0].reason
    assert taken(preview_table(Path("t.xlsx"), folders=ARCHIVE, sheet="New")) == {"2": "dog"}


def test_predictions_are_said_to_be_guesses():
    pictures("1.jpg", "2.jpg")
    text = "path,label,confidence,status,error,model,reason\narchive/1.jpg,cat,0.9,ok,,m,\n"
    preview = table(text)
    assert (preview.matched, preview.fields[0].guesses, taken(preview)) == (1, 1, {})
    assert "a model's guesses" in preview.notes[0]
    assert taken(table(f"{text}archive/2.jpg,dog,1,known,,m,\n")) == {"2": "dog"}


@pytest.mark.parametrize("layout", ["2019/{}", "{}/2019", "20{n}/{}", "{}/20{n}", "all/scans/{}"])
def test_the_level_of_folders_that_names_classes_is_chosen(layout):
    names = ["river", "beach", "to sort"]
    pictures(*(f"{layout.format(name, n=n)}/{n}.jpg" for n, name in enumerate(names, 17)))
    assert taken(preview_folders(ARCHIVE)) == {"17": "river", "18": "beach"}


def test_one_picture_in_two_class_folders_is_left_out_or_has_both_keywords():
    pictures("river/1.jpg", "beach/2.jpg")
    pictures("river/3.jpg", "beach/4.jpg", "to sort/5.jpg", content="the same")
    preview = preview_folders(ARCHIVE)
    assert taken(preview) == {"1": "river", "2": "beach"}
    assert [conflict.labels for conflict in preview.fields[0].conflicts] == [["beach", "river"]]
    assert taken(preview_folders(ARCHIVE, [Choice("Level 1", multiple=True)]))["3"] == "beach+river"
    with pytest.warns(ShotfitWarning, match="to sort"):
        data = read_dataset("archive", "train", multi_label=True)
    assert sorted(map(data.labels_of, range(3))) == [("beach",), ("beach", "river"), ("river",)]


def test_the_keywords_of_files_say_nothing_of_the_others():
    preview = preview_keywords({"1.jpg": ["sea", "Sea", "?"], "2.jpg": ["sky"], "3.jpg": []})
    assert taken(preview) == {"1": "sea", "2": "sky"}
    assert all(own.has == own.asked for own in preview.labels["keywords"].keywords)


def test_names_that_are_no_answer():
    yes = ["To Sort", "_to_sort", "00 to be sorted", "unsorted 2019", "New folder (2)", "N/A", "??"]
    yes += ["needs sorting", "to file", "待分类", "À trier", "TBD"]
    no = ["Na", "sorting office", "label", "toffee", "tofu", "tools", "none of these", "2019"]
    assert list(filter(is_no_answer, yes + no)) == yes


def test_near_spellings_are_slips_and_not_other_words():
    pairs = {"harbour": "harbor", "cats": "cat", "foerst": "forest", "cafe": "café"}
    pairs |= {"sea-otter": "sea otter", "residantial": "residential"}
    apart = ["horse", "house", "type A", "type B", "stage 1", "stage 2", "car", "cart", "A", "B"]
    assert near_spellings(dict.fromkeys([*pairs.values(), *pairs, *apart], 1)) == pairs

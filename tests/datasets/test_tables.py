import json
import random
import warnings
from pathlib import Path

import openpyxl
import pytest

from shotfit.common.errors import ShotfitError, ShotfitWarning
from shotfit.datasets.classes import Class, read_classes
from shotfit.datasets.sources import read_dataset
from shotfit.predictions.rows import Row, read_rows
from shotfit.predictions.writer import open_rows
from shotfit.tabular import workbooks

CLEAN = "image,label\npics/1.jpg,剪纸\npics/é.png,007\n"
EXPECTED = [("pics/1.jpg", "剪纸"), ("pics/é.png", "007")]

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def _beside_two_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pics").mkdir()
    for name, _ in EXPECTED:
        Path(name).touch()


def labelled(source, split="train", **options):
    data = read_dataset(source, split, **options)
    labels = [data.classes[target].label for target in data.targets]
    return list(zip([Path(image).as_posix() for image in data.images], labels, strict=True))


def written(text, name="t.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def workbook():
    book = openpyxl.Workbook()
    for row in [["Our collection"], [], ["Label", "Image"], ["剪纸", "pics/1.jpg"]]:
        book.active.append(row)
    book.active.append([7, "pics/é.png"])
    book.active["A5"].number_format = "000"
    book.create_sheet("Notes").append(["nothing here"])
    return book


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "mark and quotes": '\ufeff"image"' + CLEAN.removeprefix("image"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "title": "Photos, 2024;\n\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "header case and order": "Notes,CLASS,File Name\nx,剪纸,pics/1.jpg\n,007,pics/é.png",
    "no header": CLEAN.removeprefix("image,label\n"),
    "pasted twice": CLEAN * 2,
    "backslashes": CLEAN.replace("/", "\\"),
    "decomposed names": CLEAN.replace("é", "e\u0301"),
    "no extensions": CLEAN.replace(".jpg", "").replace(".png", ""),
    "split column": "image,label,split\npics/1.jpg,剪纸,train\npics/é.png,007,Train\nx.png,y,test",
}


@pytest.mark.parametrize("form", FORMS)
def test_tables_as_people_save_them(form):
    found = labelled(written(FORMS[form]))
    assert [label for _, label in found] == [label for _, label in EXPECTED]
    assert all(Path(a).samefile(b) for (a, _), (b, _) in zip(found, EXPECTED, strict=True))


def test_a_composed_name_finds_a_decomposed_file():
    Path("pics/u\u0308.png").touch()
    ((found, _),) = labelled(written("image\tlabel\npics/\u00fc.png\tcat\n", "t.tsv"))
    assert Path(found).samefile("pics/u\u0308.png")


def test_a_workbook():
    workbook().save("t.xlsx")
    assert labelled("t.xlsx") == EXPECTED


@pytest.mark.parametrize(
    "error", ["#N/A", "#REF!", "#NAME?", "#DIV/0!", "#NV", "Err:502", "\u200b"]
)
def test_a_failed_formula_is_no_label(error):
    book = workbook()
    book.active.append([error, "pics/3.png"])
    book.save("t.xlsx")
    for name in ["t.xlsx", written(f"{CLEAN}pics/3.png,{error}\n")]:
        with pytest.warns(ShotfitWarning, match="lack an image or a label"):
            assert labelled(name) == EXPECTED


def test_two_likely_sheets_are_not_guessed_between():
    book = workbook()
    book.copy_worksheet(book.active)
    book.save("t.xlsx")
    with pytest.raises(ShotfitError, match="several sheets"):
        labelled("t.xlsx")


def test_a_workbook_past_the_limit(monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 1000)
    workbook().save("t.xlsx")
    with pytest.raises(ShotfitError, match="unpacks to more"):
        labelled("t.xlsx")


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16"])
@pytest.mark.usefixtures("as_command")
def test_an_encoding_that_is_named_is_used(encoding):
    with pytest.raises(ShotfitError, match=r"not utf-8 text.* --encoding cp1252"):
        labelled(written(CLEAN, encoding=encoding), encoding="utf-8")
    with pytest.raises(ShotfitError, match="Unknown encoding"):
        labelled("t.csv", encoding="chinese text")
    assert labelled("t.csv", encoding=encoding) == EXPECTED


def test_a_catalogue_of_accession_numbers():
    Path("pics/box").mkdir()
    Path("pics/box/1987.3.12.TIF").touch()
    Path("pics/1987.3.12.txt").touch()
    written("Accession,Motif,Label\n1987.3.12,fish,x\n1,,x\n99,bat,x\nC:\\scans\\é.png,bat,x\n")
    with pytest.warns(ShotfitWarning, match="lack an image or a label: '3'"):
        found = labelled("t.csv", columns=("accession", "motif"), images=Path("pics"))
    assert found == [("pics/box/1987.3.12.TIF", "fish"), ("pics/99", "bat"), ("pics/é.png", "bat")]


@pytest.mark.parametrize(
    "old", ["archive/", "tos/", "/home/ann/archive/", "D:\\old\\archive\\", ""]
)
@pytest.mark.parametrize("header", ["image,label", "path,label,confidence,status,error"])
@pytest.mark.parametrize("gone", ["1.jpg", "a/1.jpg", None])
def test_a_renamed_folder_is_found_and_a_namesake_gets_no_label(old, header, gone):
    names = ["1.jpg", "a/1.jpg", "a/2.jpg", "b/3.jpg"]
    for name in {*names, "b/a/1.jpg" if old or gone != "1.jpg" else "a/2.jpg"} - {gone}:
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", name).touch()
    lines = "".join(f"{old}{name},{name}\n" for name in names)
    found = labelled(written(f"{header}\n{lines}"), images=Path("photos"))
    assert found == [(f"photos/{name}", name) for name in names]


def test_a_missing_file_is_not_taken_from_another_folder():
    found = labelled(written(CLEAN + "other/1.jpg,x\n"), images=Path())
    assert found == [*EXPECTED, ("other/1.jpg", "x")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("image,label\n", "no labelled images"),
        ("Title\nnumber,motif\n1,fish\n", "'number', 'motif'.*--columns"),
        ("file,photo,label\na,b,c\n", "'file', 'photo'.*--columns"),
        ("image,label\n1.jpg,cat\n", "--images"),
        ("image,label\npics/1,cat\n", "could be any of"),
        ("image,label\npics/1.jpg,cat, black\n", "Line 2 .* more cells"),
        ('image,label\npics/1.jpg,"cat\npics/1.png,dog\n', "line 2 .* never closed"),
    ],
)
@pytest.mark.usefixtures("as_command")
def test_what_is_ambiguous_gets_a_message(text, message):
    Path("pics/1.png").touch()
    with pytest.raises(ShotfitError, match=message):
        labelled(written(text))


def test_doubtful_labels_get_a_warning():
    with pytest.warns(ShotfitWarning, match="more than one label"):
        assert labelled(written(CLEAN + "pics/1.jpg,007\n"))[0] == ("pics/1.jpg", "007")
    with pytest.warns(ShotfitWarning, match="one class, which takes 'cat' as 'Cat'"):
        found = labelled(written("image,label\npics/1.jpg,Cat\npics/é.png,cat\n"))
    assert [label for _, label in found] == ["Cat", "Cat"]
    # A model may have both, so test labels are left for its classes to match.
    assert [label for _, label in labelled("t.csv", "test")] == ["Cat", "cat"]


@pytest.mark.parametrize("cell", ["cat, dog", "Dog/cat"])
def test_two_classes_in_one_cell_get_a_warning(cell):
    rows = f'image,label\npics/1.jpg,"{cell}"\npics/é.png,cat\n'
    assert labelled(written(rows))[0] == ("pics/1.jpg", cell)  # as "Smith, John" would be
    Path("pics/9.jpg").touch()
    with pytest.warns(ShotfitWarning, match=f"'{cell}' is taken as one class"):
        labelled(written(f"{rows}pics/9.jpg,dog\n"))


def test_a_cell_is_a_class_with_a_semicolon_or_a_twin_only_if_that_class_is_known():
    table = written("image,label\npics/1.jpg,cats; big\npics/é.png,Cat\n")
    with pytest.raises(ShotfitError, match="reads as several keywords"):
        labelled(table)
    for split, classes in ("train", ["cats; big"]), ("test", []):
        assert labelled(table, split, classes=classes)[0][1] == "cats; big"
    twins = written("image,label\npics/1.jpg,A\npics/é.png,a\n")
    assert [label for _, label in labelled(twins, classes=["A", "a"])] == ["A", "a"]

    rows = "path,label,confidence,status,error,guess\npics/1.jpg,a; b,0.9,ok,,a; b\n"
    assert labelled(written(rows + "pics/é.png,a; b,0.9,ok,,c\n"))[1][1] == "a; b"
    with pytest.raises(ShotfitError, match="'c; d', which reads as several"):
        labelled(written(rows + "pics/é.png,c; d,0.9,ok,,c\n"))
    with pytest.warns(ShotfitWarning, match="takes 'Cat' as 'cat'"):
        labelled(written(rows.replace("a; b", "cat") + "pics/é.png,Cat,1,known,,\n"))


def test_a_column_of_other_pictures_and_a_ditto_mark_are_named():
    assert labelled(written("photo,thumbnail,label\npics/1.jpg,small/1_s.jpg,cat\n"))
    with pytest.warns(ShotfitWarning, match="other pictures under 'Back'"):
        labelled(written("Photo,Back,label\npics/1.jpg,pics/é.png,cat\n"))
    with pytest.warns(ShotfitWarning, match="is taken as a class"):
        labelled(written("image,label\npics/1.jpg,cat\npics/é.png,〃\n"))


@pytest.mark.parametrize("name", ["NA", "None", "other", "unknown", "null", "TBC"])
def test_a_class_that_programs_take_for_nothing_stays(name):
    Path("pics/3.jpg").touch()
    with warnings.catch_warnings(action="ignore"):
        assert labelled(written(f"{CLEAN}pics/3.jpg,{name}\n"))[2] == ("pics/3.jpg", name)


@pytest.mark.parametrize("name", ["out/p.csv", "out/p.jsonl"])
def test_predictions_are_data(name):
    Path("out").mkdir()
    with open_rows(Path(name), model="m", top=2) as writer:
        writer.write(Row("pics/1.jpg", "=a", 0.5, "unsure", alternatives=(("b", 0.4),)))
        writer.write(Row("pics/é.png", None, None, "error", "the file is empty."))
    assert labelled(name, columns=("accession", "motif")) == [("pics/1.jpg", "=a")]


@pytest.mark.parametrize("name", ["p.csv", "p.jsonl"])
def test_suggestions_need_no_label_and_a_guess_is_known_as_one(name):
    rows = [Row("pics/1.jpg", None, None, "unsure"), Row("pics/é.png", "cat", 0.5, "unsure")]
    with open_rows(Path(name), model="suggest") as writer:
        for row in rows:
            writer.write(row)
    assert list(read_rows(name)) == rows
    data = read_dataset(name, "train")
    assert set(data.images) == data.guessed == data.chosen == {str(Path("pics/é.png"))}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "1.jpg,cat,0.5,checked,\n",
            "status 'checked'. Write ok, unsure, known or error there, or delete the line.$",
        ),
        ("1.jpg,cat,sure,ok,\n", "confidence 'sure'. Write a number"),
        ("1.jpg,cat,nan,ok,\n", "confidence 'nan'"),
        (",cat,0.5,ok,\n", "has no path"),
        ("1.jpg,cat,0.5,uns", "--resume"),
    ],
)
def test_an_edited_cell_of_a_prediction_is_named(line, message):
    with pytest.raises(ShotfitError, match=f"Line 2 of t.csv .*{message}"):
        list(read_rows(written(f"path,label,confidence,status,error\n{line}")))


def test_a_spreadsheet_may_restyle_a_prediction():
    written("path;label;confidence;status;error\n1.jpg;cat;93,5%;OK;\n")
    assert list(read_rows("t.csv")) == [Row("1.jpg", "cat", 0.935, "ok")]


def test_a_split_file_orders_by_number_and_keeps_namesakes_apart():
    train = [["pics/1.jpg", 5, "crane"], ["pics/é.png", 2, "sea_otter"]]
    written(json.dumps({"train": train, "val": [], "test": [["x", 3, "crane"]]}), "s.json")
    dataset = read_dataset("s.json", "train")
    cranes = (Class("crane (3)", "crane"), Class("crane (5)", "crane"))
    assert (dataset.classes, dataset.targets) == ((Class.named("sea_otter"), *cranes), (2, 0))
    with pytest.raises(ShotfitError, match="no 'val' split"):
        read_dataset("s.json", "val")


@pytest.mark.parametrize("text", ["[]", "{}", '{"train": 3}', '{"train": [["a", 1]]}', "{"])
def test_other_json_is_refused(text):
    with pytest.raises(ShotfitError, match="not a split file"):
        labelled(written(text, "s.json"))


@pytest.mark.parametrize(
    "name", ["t.csv", "t.xlsx", "s.json", "p.csv", "p.jsonl", "r.jsonl", "r.json", "hot.csv"]
)
def test_any_damage_gives_a_result_or_our_error(name):
    warnings.simplefilter("ignore", ShotfitWarning)
    written(CLEAN)
    workbook().save("t.xlsx")
    written(json.dumps({"train": [["pics/1.jpg", 0, "cat"]]}), "s.json")
    record = {"image": "/data/local-files/?d=pics/1.jpg", "folder": "", "label": ["cat"]}
    written(json.dumps(record), "r.jsonl")
    written(json.dumps([record]), "r.json")
    written("image,cat,dog\npics/1.jpg,1,0\n", "hot.csv")
    for predictions in ["p.csv", "p.jsonl"]:
        with open_rows(Path(predictions), model="m") as writer:
            writer.write(Row("pics/1.jpg", "cat", 0.5, "ok"))
    sound, chance, refusals = Path(name).read_bytes(), random.Random(0), []
    scraps = [b"", b"\0", b"\xff", b'"', b",", b";", b"\n", b"\r", b"\\", b"[", b"1", b"x" * 300]
    for _ in range(25 if name == "t.xlsx" else 120):
        content = bytearray(sound)
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(content) + 1)
            content[start : start + chance.choice([0, 1, 1, 8])] = chance.choice(scraps)
        Path(name).write_bytes(content)
        for read in [labelled, read_classes, lambda path: list(read_rows(path))]:
            try:
                read(name)
            except ShotfitError as error:
                refusals.append(str(error))
    assert refusals
    assert all(name in refusal for refusal in refusals)

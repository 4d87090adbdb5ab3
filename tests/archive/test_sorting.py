import csv
import errno
import os
import random
import shutil
import unicodedata
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

from shotfit.archive.naming import Names
from shotfit.archive.sorting import sort_images
from shotfit.common.errors import ShotfitError
from shotfit.predictions.rows import Row

ROWS = [
    ("a/1.png", "cat", 0.9, "ok"),
    ("b/1.PNG", "cat", 1, "known"),
    ("a/2.png", "cat", 0.3, "unsure"),
    ("a/3.png", "../../up", 0.9, "ok"),
    ("a/4.png", "Unsure", 0.9, "ok"),
    ("a/5.png", "x/y", 0.9, "ok"),
    ("a/6.png", "x_y", 0.9, "ok"),
]
PLACES = {
    "a/1.png": "cat/1.png",
    "b/1.PNG": "cat/1 (2).PNG",
    "a/2.png": "unsure/2.png",
    "a/3.png": "_._.._up/3.png",
    "a/4.png": "Unsure (2)/4.png",
    "a/5.png": "x_y (2)/5.png",
    "a/6.png": "x_y/6.png",
}
RECORD = Path("sorted/.shotfit-sort.csv")


def contents():
    files = (path for path in Path().rglob("*") if path.is_file() and path != RECORD)
    return {path.as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize("flags", [[], ["--link"]])
def test_each_image_is_filed_once_and_nothing_else_changes(run, predicted, flags):
    predicted(ROWS)
    before = contents()
    wanted = before | {f"sorted/{place}": before[path] for path, place in PLACES.items()}
    assert "7 filed" in run("sort", "labels.csv", "-o", "sorted", *flags).out
    assert contents() == wanted
    assert Path("sorted/cat/1.png").is_symlink() == bool(flags)
    assert Path("sorted/cat/1.png").stat().st_mtime == Path("a/1.png").stat().st_mtime
    record = csv.DictReader(RECORD.read_text("utf-8-sig").splitlines())
    assert {line["original"]: line["sorted"] for line in record} == PLACES

    reordered = predicted(ROWS[::-1], "again.csv", pictures=False)
    assert "7 already there" in run("sort", reordered, "-o", "sorted", *flags).out
    Path(reordered).unlink()
    assert contents() == wanted


def test_a_dry_run_tells_the_places_and_writes_nothing(run, predicted):
    lines = run("sort", predicted(ROWS), "-o", "sorted", "--dry-run").out.splitlines()
    assert set(lines) >= {f"{path} -> {Path('sorted', place)}" for path, place in PLACES.items()}
    assert not Path("sorted").exists()


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_folder_from_other_predictions_is_refused(run, predicted, flags):
    run("sort", predicted(ROWS), "-o", "sorted")
    predicted([("a/1.png", "dog", 0.9, "ok"), *ROWS[1:]])
    before = contents()
    assert "other predictions" in run("sort", "labels.csv", "-o", "sorted", *flags, code=2).err
    assert contents() == before


def test_a_changed_copy_is_not_overwritten(run, predicted):
    run("sort", predicted(ROWS), "-o", "sorted")
    Path("sorted/cat/1.png").write_bytes(b"retouched")
    assert "1.png is left alone" in run("sort", "labels.csv", "-o", "sorted").err
    assert Path("sorted/cat/1.png").read_bytes() == b"retouched"


def test_unreadable_images_are_named_and_the_rest_are_filed(run, predicted):
    predicted([*ROWS, ("a/cut.png", "", "", "error")])
    Path("a/2.png").unlink()
    printed = run("sort", "labels.csv", "-o", "sorted", "--link", code=3)
    assert all(name in printed.err for name in ("cut.png", "2.png"))
    assert len(list(Path("sorted").glob("*/*"))) == 6


def test_a_full_disk_leaves_no_half_copy_and_the_next_run_finishes(run, predicted, monkeypatch):
    def fill_up(_, target):
        Path(target).write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    predicted(ROWS)
    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr("shutil.copy2", fill_up)
        assert "No space" in run("sort", "labels.csv", "-o", "sorted", code=2).err
    assert contents() == before
    assert "7 filed" in run("sort", "labels.csv", "-o", "sorted").out


def filed():
    """What each file of the sorted folder holds."""
    return {p.removeprefix("sorted/"): b for p, b in contents().items() if p.startswith("sorted/")}


def write(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)


def copies(places):
    return {place: Path(original).read_bytes() for place, original in places.items()}


@pytest.mark.parametrize("gone", ["1.png", "a/1.png"])
@pytest.mark.parametrize("others", [0, 3])
@pytest.mark.parametrize("how", ["beside", "--images", "above", "moved", "whole"])
def test_a_namesake_never_stands_in_for_a_deleted_image(run, predicted, how, others, gone):
    names = ["1.png", "a/1.png", *(f"a/other{n}.png" for n in range(others))]
    predicted([(f"top/archive/{name}", "cat", 0.9, "ok") for name in names])
    archive = Path("top/archive").absolute()
    prefix = {"moved": "D:\\old\\", "whole": f"{archive}/"}.get(how, "")
    table = predicted([(prefix + n, f"c{i}", 1, "ok") for i, n in enumerate(names)], pictures=False)
    (archive / gone).unlink()
    flags = ["--images", archive.parent if how == "above" else archive]
    if how == "beside":
        table, flags = shutil.move(table, archive), []
        write(*[gone] * bool(others))
    assert "1.png: it is missing" in run("sort", table, "-o", "sorted", *flags, code=3).err
    assert filed() == copies(
        {f"c{i}/{Path(n).name}": archive / n for i, n in enumerate(names) if n != gone}
    )


def test_bare_names_are_found_in_several_folders(run, predicted):
    write("archive/a/1.png", "archive/b/2.png")
    predicted([("1.png", "cat", 1, "ok"), ("2.png", "cat", 1, "ok")], pictures=False)
    run("sort", "labels.csv", "-o", "sorted", "--images", "archive")
    assert filed() == copies({"cat/1.png": "archive/a/1.png", "cat/2.png": "archive/b/2.png"})


def test_added_rows_are_filed_and_earlier_files_keep_their_places(run, predicted):
    predicted(ROWS)
    run("sort", predicted([ROWS[1], ROWS[5]], "first.csv", pictures=False), "-o", "sorted")
    assert "5 filed, 2 already there" in run("sort", "labels.csv", "-o", "sorted").out
    later = {"b/1.PNG": "cat/1.PNG", "a/1.png": "cat/1 (2).png"}
    later |= {"a/5.png": "x_y/5.png", "a/6.png": "x_y (2)/6.png"}
    assert filed() == copies({place: path for path, place in (PLACES | later).items()})
    assert "other predictions" in run("sort", "first.csv", "-o", "sorted", code=2).err


def test_a_folder_sorted_in_format_1_is_accepted(run, predicted):
    predicted([*ROWS, ("a/7.png", "none of these", 1, "known")])
    places = PLACES | {"a/7.png": "none of these/7.png"}
    for path, place in places.items():
        Path("sorted", place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, Path("sorted", place))
    lines = ["\ufefforiginal,sorted", *map(",".join, sorted(places.items())), ""]
    RECORD.write_bytes("\n".join(lines).encode())
    assert ": 8 already there." in run("sort", "labels.csv", "-o", "sorted").out


@pytest.mark.parametrize("place", ["cat/../../1.png", "../1.png", "/1.png", "1.png"])
def test_an_edited_record_leads_nowhere_else(run, predicted, place):
    run("sort", predicted(ROWS), "-o", "sorted")
    RECORD.write_bytes(RECORD.read_bytes().replace(b"cat/1.png", place.encode()))
    assert "has been changed" in run("sort", "labels.csv", "-o", "sorted", code=2).err


def test_rows_without_a_class_are_never_filed_under_one(run, predicted):
    rows = [("1.png", "", "", "unsure"), ("2.png", "None_of_these", 1, "known")]
    run("sort", predicted(rows), "-o", "sorted")
    assert set(filed()) == {"unsure/1.png", "unsure/2.png"}


@pytest.mark.parametrize("raw", [None, ("cat", 0.9, "ok"), ("", "", "error")])
def test_companions_go_with_their_picture_and_share_its_number(run, predicted, raw):
    rows = [("a/1.png", "cat", 1, "ok"), ("b/1.jpg", "cat", 1, "ok"), ("b/2.JPG", "dog", 1, "ok")]
    predicted([*rows, ("b/1.CR3", *raw)] if raw else rows)
    endings = [".xmp", ".CR3", ".CR3.xmp", ".jpg.json"]
    write(*(f"b/1{ending}" for ending in endings), "b/2.MOV", "b/1.v2.xmp", "b/2.png", "b/3.xmp")
    assert "RAW twins and movies" in run("sort", "labels.csv", "-o", "sorted").out
    places = {f"cat/1 (2){ending}": f"b/1{ending}" for ending in [".jpg", *endings]}
    places |= {"cat/1.png": "a/1.png", "dog/2.JPG": "b/2.JPG", "dog/2.MOV": "b/2.MOV"}
    assert filed() == copies(places)
    assert " filed" not in run("sort", "labels.csv", "-o", "sorted").out


def test_a_raw_twin_goes_by_its_own_row_with_a_warning(run, predicted):
    predicted([("1.jpg", "cat", 1, "ok"), ("1.NEF", "cat", 0.3, "unsure")])
    write("1.xmp")
    assert "filed apart" in run("sort", "labels.csv", "-o", "sorted").err
    assert set(filed()) == {"cat/1.jpg", "cat/1.xmp", "unsure/1.NEF", "unsure/1.xmp"}


def test_sidecars_written_after_a_sort_join_their_own_pictures(run, predicted):
    rows = [(name, "cat", 1, "ok") for name in ("a/1.png", "b/1.png", "c/1.jpg")]
    run("sort", predicted(rows), "-o", "sorted")
    write("a/1.xmp", "b/1.xmp", "c/1.xmp")
    run("sort", "labels.csv", "-o", "sorted")
    places = {"cat/1.xmp": "a/1.xmp", "cat/1 (2).xmp": "b/1.xmp", "cat/1.jpg.xmp": "c/1.xmp"}
    assert copies(places).items() <= filed().items()


def test_sorting_from_python_reports_progress_and_admits_one_writer(run):
    write("1.png", "2.png")
    rows, steps = [Row("1.png", 7, 1.0, "known"), Row("x", None, None, "unsure")], []

    def progress(*step):
        steps.append(step)
        with pytest.raises(ShotfitError, match="Another shotfit is writing sorted"):
            sort_images(rows, "sorted")

    result = sort_images(rows, "sorted", files={"x": "2.png"}, progress=progress)
    assert steps == [(1, 2), (2, 2)]
    assert [*result.outcomes.values()] == ["filed", "filed"]
    assert filed() == copies({"7/1.png": "1.png", "unsure/2.png": "2.png"})


@pytest.mark.parametrize("seed", range(10))
def test_any_labels_get_valid_and_distinct_names(tmp_path, seed):
    pieces = [*'./\\:*?"<>| \n\0aAé', "e\u0301", "..", "C:", "nul", "COM1", "窗" * 90, "\udcff"]
    pieces += [" (2)", ".jpg", "ß", "SS"]
    draw, names, given = random.Random(seed), Names(), []
    for _ in range(300):
        text = "".join(draw.choices(pieces, k=draw.randint(0, 4)))
        if draw.random() < 0.5:
            given.append(names.folder(text))
        else:
            given += names.files({PurePosixPath(text): None}).values()
    for name in given:
        assert PureWindowsPath(name).parts == (name,)
        assert name.split(".")[0].strip().upper() not in ("NUL", "COM1")
        assert not set(name) & set('<>:"|?*\n')
        assert name == name.strip(". ")
        (tmp_path / name).mkdir()
    assert len(list(tmp_path.iterdir())) == 300
    assert len({unicodedata.normalize("NFC", name).lower() for name in given}) == 300


@pytest.mark.parametrize("label", ["sea otter", "窗花", "007", "St. John's (east)", "console"])
def test_a_valid_name_is_kept(label):
    assert Names().folder(label) == label

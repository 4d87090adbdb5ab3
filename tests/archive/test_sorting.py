import csv
import errno
import os
import random
import unicodedata
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

from shotfit.archive.naming import Names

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
    assert dict(list(csv.reader(RECORD.read_text("utf-8-sig").splitlines()))[1:]) == PLACES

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


@pytest.mark.parametrize("seed", range(10))
def test_any_labels_get_valid_and_distinct_names(tmp_path, seed):
    pieces = [*'./\\:*?"<>| \n\0aAé', "e\u0301", "..", "C:", "nul", "COM1", "窗" * 90, "\udcff"]
    pieces += [" (2)", ".jpg", "ß", "SS"]
    draw, names, given = random.Random(seed), Names(), []
    for _ in range(300):
        text = "".join(draw.choices(pieces, k=draw.randint(0, 4)))
        given.append(names.folder(text) if draw.random() < 0.5 else names.file(PurePosixPath(text)))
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

"""Projects that version 0.2 saved open whole. `expected.json` has what that version exported."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from sitting import add_comment, answer, having, known, opened

from shotfit.common.errors import ShotfitError
from shotfit.datasets.classes import Class
from shotfit.datasets.sources import read_dataset
from shotfit.project import format1

SAVED = Path(__file__).parents[1] / "saved"
LABELS = {
    "blue-0000.png": "蓝",
    "blue-0001.png": "蓝",
    "red-0006.png": "red",
    "red-0007.png": "red",
    "red-0008.png": "none of these",
}


@pytest.fixture
def path(tmp_path):
    return shutil.copytree(SAVED / "project-1", tmp_path / "saved") / "archive.shotfit-project"


def test_it_is_read_as_data_without_being_changed_or_importing_torch(path):
    before = path.read_bytes()
    data = read_dataset(path, "train", images=path.parent)
    labels = [data.classes[target].label for target in data.targets]
    assert dict(zip((Path(image).name for image in data.images), labels, strict=True)) == LABELS
    assert Class("蓝", "a blue lake") in data.classes
    assert (data.chosen, path.read_bytes()) == (set(data.images), before)
    code = (
        "import sys, pathlib; from shotfit.datasets.projects import read_project as read;"
        "print(len(read(sys.argv[1], pathlib.Path(sys.argv[2]))), 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, path, path.parent])
    assert printed.split() == [b"5", b"False"]


def test_it_opens_with_its_history_and_its_check_after_a_copy_is_kept(path, siglip):
    before, archive = path.read_bytes(), path.with_name("archive")
    with opened(archive, siglip) as project:
        field = project.field()
        assert (project.folders, known(field)) == ([archive], LABELS)
        assert Path(f"{path}.format-1").read_bytes() == before
        assert field.checks.sentence(project.whole()) == (
            "5 of 9 pictures are labelled: 4 by you, and 1 as “None of these”. The checks do not "
            "show any of the model's other labels to be 90% right."
        )
        assert len(field.suggest(9)) == 3  # One is skipped.
        assert (project.redo(), field.classes) == ("Removed “red”", ["蓝"])
        assert len(list(iter(project.undo, None))) == 6
        assert (known(field), field.classes) == ({}, [])
        for _ in range(5):
            project.redo()
        add_comment(archive / "red-0006.png")
        assert known(field) == LABELS


def test_a_migration_that_fails_changes_nothing(path, siglip, monkeypatch):
    def full(*_):
        raise OSError("The disk is full")

    before = path.read_bytes()
    monkeypatch.setattr(format1, "_fingerprint", full)
    with pytest.raises(ShotfitError, match="disk is full"):
        opened(path.with_name("archive"), siglip)
    assert path.read_bytes() == before


def test_a_label_that_exiftool_detached_comes_back_through_its_backup(path, siglip):
    file = path.with_name("archive") / "red-0006.png"
    shutil.copy(file, f"{file}_original")
    add_comment(file)
    with opened(file.parent, siglip) as project:
        assert known(project.field()) == LABELS


def test_what_a_tuned_models_check_assured_and_what_a_table_gave(tmp_path, siglip):
    desk = shutil.copytree(SAVED / "project-1-checked", tmp_path / "saved")
    expected = json.loads((desk / "expected.json").read_text("utf-8"))
    with opened(desk / "archive", siglip) as project:
        field = project.field()
        rows = {Path(r.path).name: [r.label, r.status] for r in field.rows() if r.has_class}
        assert (rows, field.checks.sentence(project.whole())) == (
            expected["rows"],
            expected["sentence"],
        )
        assert (field.summary().checks[0].risk, field.checks.next_draw()[0]) == (None, 2)

        # The table has "blue", which was renamed, "navy", merged into it, and "moss", removed.
        table, assured = desk / "known.csv", sorted(having("ok", field))
        corrected = table.read_text().replace("29.png,red", "29.png,blue")
        table.write_text(f"{corrected}archive/{assured[0]},navy\n")
        before = known(field)
        assert field.take_labels(table, once=True).labels == 2
        assert known(field) == before | {"red-29.png": "蓝", assured[0]: "蓝"}
        assert (field.classes, sorted(having("ok", field))) == (["蓝", "green", "red"], assured[1:])


def test_an_open_check_goes_on_with_its_answers_and_counts_the_tries_before_it(tmp_path, siglip):
    desk = shutil.copytree(SAVED / "project-1-checked", tmp_path / "saved")
    with closing(sqlite3.connect(desk / "archive.shotfit-project")) as old, old:
        (check,) = map(json.loads, *old.execute("SELECT value FROM settings WHERE name = 'check'"))
        old.execute("UPDATE labels SET answers = 3 WHERE answers = ?", [check["number"]])
        terms = json.dumps(check | {"count": check["count"] + 5, "number": 3})
        old.execute("UPDATE settings SET value = ? WHERE name = 'check'", [terms])
    with opened(desk / "archive", siglip) as project:
        now = (resumed := project.field().check()).progress
        assert (now.passed, now.attempt, now.target, now.answered > 0) == (None, 3, 0.7, True)
        assert answer(
            resumed, lambda path: Path(path).name.split("-")[0].replace("blue", "蓝")
        ).passed

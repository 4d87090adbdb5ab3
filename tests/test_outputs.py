"""The rule for outputs holds from Python as it does for the commands."""

import os
import shutil
import sqlite3
import stat
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from support import QUERIES, close, fitted

from shotfit import Row, ShotfitError, ShotfitWarning
from shotfit.archive.sorting import sort_images
from shotfit.archive.tagging import tag_sidecars, tag_table
from shotfit.callbacks import CsvLog
from shotfit.common.files import draft_of
from shotfit.datasets.sources import find_images
from shotfit.methods import CoOp
from shotfit.saving import models


@pytest.fixture(scope="module")
def classifier(clip):
    return fitted("probe", clip)


@pytest.fixture
def rows(run, test):
    shutil.copytree(test, "archive")
    Path("list.csv").write_text("image\n" + "\n".join(find_images("archive")))
    return [Row(path, "cat", 0.9, "ok") for path in find_images("archive")]


@pytest.fixture(params=["model", "state", "catalogue", "log"])
def write(request, classifier, clip, rows):
    def log(path):
        type(classifier)(CoOp(epochs=2), backbone=clip).fit("archive", callback=CsvLog(path))

    return {
        "model": classifier.save,
        "state": classifier.adapt("tda").save,
        "catalogue": lambda path: tag_table(rows, "list.csv", path),
        "log": log,
    }[request.param]


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_no_writer_replaces_an_image_or_a_project(write):
    shutil.copy("archive/red/08.png", "no extension")
    with closing(sqlite3.connect("project")) as database:
        database.execute("CREATE TABLE labels (id)")
    before = contents()
    for path in "archive/red/08.png", "no extension", "archive/new.jpg", "project":
        with pytest.raises(ShotfitError, match="Give another name"):
            write(path)
    assert contents() == before


def test_every_writer_keeps_a_strange_file_and_clears_what_a_kill_left(write, recwarn):
    Path("out.csv").write_text("my notes")
    (left := draft_of(Path("out.csv"))).touch()
    (others := draft_of(Path("other.csv"))).touch()
    write("out.csv")
    write("out.csv")
    assert [str(each.message).count("kept as") for each in recwarn].count(1) == 1
    assert Path("out.earlier.csv").read_text() == "my notes"
    assert (left.exists(), others.exists()) == (False, True)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_a_private_file_stays_private(classifier, rows):
    classifier.save("model")
    Path("model").chmod(0o600)
    classifier.with_classes(["red", "blue"]).save("model")
    assert stat.S_IMODE(Path("model").stat().st_mode) == 0o600


def test_tagging_clears_the_archive_of_what_a_kill_left(rows):
    tag_sidecars(rows)
    before = contents()
    draft_of(Path("archive/red/08.png.xmp")).touch()
    tag_sidecars(rows)
    assert contents() == before


def test_a_model_is_pickled_without_the_temporary_folder(classifier, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "absent")
    copy = models.from_bytes(models.to_bytes(classifier._predictor), "cpu", "fp32")
    close(
        type(classifier)()._holding(copy).predict_proba(QUERIES), classifier.predict_proba(QUERIES)
    )


@pytest.mark.parametrize("place", ["archive/sorted", "archive/red/new/sorted", "link/sorted"])
def test_sorting_into_the_archive_is_refused(run, predicted, rows, place):
    Path("link").symlink_to("archive")
    predicted([(row.path, "cat", 0.9, "ok") for row in rows], "archive/labels.csv", pictures=False)
    before = contents()
    with pytest.raises(ShotfitError, match="inside the archive"):
        sort_images(rows, place)
    assert "inside the archive" in run("sort", "archive/labels.csv", "-o", place, code=2).err
    assert contents() == before


def test_copies_beside_several_folders_are_not_taken_for_more_pictures(run, predicted, rows):
    whole = [(Path(row.path).absolute(), "cat", 0.9, "ok") for row in rows]
    run("sort", predicted(whole, "archive/labels.csv", pictures=False), "-o", "archive/sorted")
    with pytest.warns(ShotfitWarning, match="filled with copies"):
        assert len(find_images("archive")) == 9
    assert len(find_images("archive/sorted")) == 9

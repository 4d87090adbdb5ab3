"""Labels from tables and folders: new ones come in, and the owner's later work stands."""

import os
import shutil
import sys

import pytest
from PIL import Image
from sitting import colour, known, opened, renumber

from shotfit import ShotfitWarning
from shotfit.archive.sorting import sort_images
from shotfit.archive.tagging import tag_table
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.sources import read_dataset
from shotfit.project import Taken

A, B, C, D, E, F = (
    f"{name}.png"
    for name in ("blue-0000", "blue-0001", "green-0004", "green-0005", "red-0008", "red-0009")
)


def table(small, labels):
    rows = "".join(f"archive/{file},{label}\n" for file, label in labels.items())
    (path := small.with_name("known.csv")).write_text(f"image,label\n{rows}")
    return path


def test_a_table_given_again_brings_only_its_corrections_and_new_rows(few, small):
    labels = {A: "blue", B: "red", C: "moss", D: "green", E: "red"}
    assert few.take_labels(table(small, labels)) == Taken(5, 0, 0, 0)
    with few.edit() as draft:
        draft.rename("blue", "sea")
        draft.remove("moss")
    few.label({small / D: "lime", small / E: None})
    corrected = labels | {B: "blue", D: "olive", F: "red"}
    assert few.take_labels(table(small, corrected)) == Taken(2, 4, 0, 0)
    assert known(few) == {A: "sea", B: "sea", D: "lime", F: "red"}
    assert few.classes == ["sea", "green", "red", "lime"]


def test_the_command_does_not_take_again_what_was_undone_but_the_button_does(few, small):
    path, classes = table(small, {A: "blue"}), [Class("red", "a red sea")]
    few.take_labels(path, classes, once=True)
    assert few.labels.classes[1][:2] == ("red", "a red sea")
    assert list(iter(few.project.undo, None)) == ["Took 1 label", "Took the list of classes"]
    few.take_labels(path, classes, once=True)
    assert (known(few), few.classes) == ({}, [])
    few.take_labels(path, classes)
    with few.edit() as draft:
        draft.remove("red")
    few.take_labels(Dataset((), (), ()), [*classes, Class.named("gold")], once=True)
    assert (known(few), few.classes) == ({A: "blue"}, ["blue", "gold"])


def test_a_table_that_was_not_renumbered_with_the_files_moves_no_label(few, small):
    paths = sorted(small.iterdir())
    few.take_labels(source := table(small, {path.name: colour(path) for path in paths}))
    renumber(paths)
    with pytest.warns(ShotfitWarning, match="other pictures are there now"):
        assert few.take_labels(source).labels == 0
    assert list(known(few).values()) == ["red", *map(colour, paths[:-1])]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' file names are always text")
def test_a_file_whose_name_is_not_text_is_labelled_like_any_other(few, small):
    odd = (small / A).rename(small / os.fsdecode(b"caf\xe9.png"))
    few.take_labels(Dataset.of([odd], ["blue"]))
    assert known(few) == {odd.name: "blue"}


def test_the_command_takes_a_corrected_table_beside_predictions(run, small, siglip, monkeypatch):
    monkeypatch.setattr(
        "shotfit.app.server.Server.run", lambda own: own.home.opened[""].project.worker.wait()
    )
    rows = "".join(f"{small / name},green,0.9,ok,\n" for name in (A, B, C))
    (guesses := small.with_name("guesses.csv")).write_text(
        f"path,label,confidence,status,error\n{rows}"
    )
    for labels in {A: "red", E: "red"}, {A: "blue", E: "red", F: "red"}:
        sources = "--known", table(small, labels), "--known", guesses
        run("teach", small, *sources, "--no-browser", "--backbone", siglip, "--precision", "fp32")
        with opened(small, siglip) as project:
            assert known(project.field()) == labels


def test_examples_outside_only_teach_and_do_so_again_after_moving(few, train, tmp_path):
    for file in (examples := shutil.copytree(train, tmp_path / "examples")).glob("*/*"):
        Image.open(file).rotate(180).save(file)
    for place in examples, tmp_path / "moved":
        few.take_labels(examples.rename(place), once=True)
        rows = few.rows()
        assert [(r.label, r.status) for r in rows] == [(colour(r.path), "unsure") for r in rows]
        assert (len(rows), len(few.learner.model().labelled)) == (12, 12)


def test_no_export_brings_a_guess_back_as_a_label(few, small, tmp_path):
    few.label({small / name: colour(name) for name in (A, B, C, D, E, F)})
    labels, rows = known(few), few.rows(unchecked=True)
    assert {(row.status, row.has_class) for row in rows} == {("known", True), ("unsure", True)}
    assert not [row for row in few.rows() if row.has_class and row.status != "known"]

    few.save_table(tmp_path / "labels.csv", unchecked=True)
    sort_images(rows, tmp_path / "sorted")
    (mine := tmp_path / "mine.csv").write_text("file\n" + "\n".join(row.path for row in rows))
    tag_table(rows, mine, tagged := tmp_path / "tagged.csv")
    assert tagged.read_text().count(",unchecked") == 6
    column = read_dataset(tagged, "train", columns=("file", "shotfit label"))
    for number, source in enumerate([tmp_path / "labels.csv", tmp_path / "sorted", column]):
        other = few.project.field(f"field {number}")
        with pytest.warns(ShotfitWarning, match="guesses"):
            assert other.take_labels(source) == Taken(6, 0, 0, 6)
        assert known(other) == labels

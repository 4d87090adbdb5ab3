"""Labels, classes and fields, as steps that can be undone."""

import sqlite3
import unicodedata
from contextlib import closing
from pathlib import Path

import pytest
from sitting import known, opened

from shotfit import ShotfitError
from shotfit.datasets.projects import NONE, SKIPPED

A, B, C, D = "blue-0000.png", "blue-0001.png", "blue-0002.png", "blue-0003.png"


@pytest.fixture(autouse=True)
def _in_the_archive(small, monkeypatch):
    monkeypatch.chdir(small)


def edit(field, name, *arguments):
    with field.edit() as draft:
        getattr(draft, name)(*arguments)


def stored(project, query):
    with closing(sqlite3.connect(project.path)) as database:
        return database.execute(query).fetchall()


def test_what_each_change_to_a_class_does(few):
    few.label({A: "Sea lake", B: " sea_LAKE ", C: "窗花", D: "None of These"})
    assert known(few) == {A: "Sea lake", B: "Sea lake", C: "窗花", D: "none of these"}
    edit(few, "rename", "sea lake", "湖")
    edit(few, "describe", "窗花", "a paper-cut")
    texts = [own[:2] for own in few.labels.classes.values()]
    assert texts == [("湖", "湖"), ("窗花", "a paper-cut")]
    edit(few, "rename", "窗花", "cut")
    assert few.labels.classes[2][:2] == ("cut", "a paper-cut")
    edit(few, "merge", "cut", "湖")
    assert known(few) == {A: "湖", B: "湖", C: "湖", D: "none of these"}
    edit(few, "remove", "湖")
    assert known(few) == {D: "none of these"}
    assert few.project.undo() == "Removed “湖”"


def test_a_refused_step_changes_nothing(few):
    few.label({A: "cat", B: "dog"})
    picture = few.project.pictures_at([C])[0]
    for step, message in [
        (("rename", 1, "DOG"), "is taken"),
        (("rename", 1, "none of these"), "is taken"),
        (("rename", 1, " \0"), "needs a name"),
        (("rename", "cats", "x"), "Did you mean 'cat'"),
        (("add_classes", ["bird", "x" * 301]), "over 300"),
        (("label", {picture: 7}), "no longer there"),
        (("label", {picture: SKIPPED}), "no longer there"),
        (("label", {picture: "bird", "other": 1}), "no longer in"),
        (("merge", 1, 1), "into itself"),
        (("remove", NONE), "no longer there"),
    ]:
        with pytest.raises(ShotfitError, match=message):
            edit(few, *step)
    for labels, message in [
        ({C: "cat", "absent.png": "cat"}, "absent.png"),
        ({C: ["cat"]}, "one label"),
        ({C: ""}, "needs a name"),
        ({C: float("nan")}, "cannot be a label"),
    ]:
        with pytest.raises(ShotfitError, match=message):
            few.label(labels)
    assert (known(few), few.classes) == ({A: "cat", B: "dog"}, ["cat", "dog"])
    assert stored(few.project, "SELECT count(*) FROM steps") == [(1,)]


def test_a_path_may_be_spelled_in_any_way(few, small):
    Path(A).rename(accented := unicodedata.normalize("NFD", "été.png"))
    few.label({"été.png": "a", f"../archive/./{B}": "b", small / C: 7})
    assert known(few) == {accented: "a", B: "b", C: "7"}
    assert all(Path(row.path).is_absolute() for row in few.rows())


def test_skipping_erases_no_label_and_is_never_suggested(few):
    few.label({A: "cat"})
    few.skip([A, B])
    assert known(few) == {A: "cat"}
    assert {Path(row.path).name for row in few.suggest(20)} == {
        file.name for file in Path().iterdir()
    } - {A, B}


@pytest.mark.parametrize("change", [("remove", "wren"), ("merge", "wren", "heron")])
def test_a_class_brought_back_after_reopening_shares_its_id_with_no_new_one(small, siglip, change):
    with opened(small, siglip) as project:
        project.field().label({A: "heron", B: "wren"})
        edit(project.field(), *change)
    with opened(small, siglip) as project:
        project.undo()
        project.field().label({C: "owl"})
        assert known(project.field()) == {A: "heron", B: "wren", C: "owl"}


def test_a_step_is_on_the_disk_when_it_returns_with_who_took_it_and_when(small, siglip):
    with opened(small, siglip, user="Ada") as project:
        project.field().label({A: "cat"})
        query = (
            "SELECT label, who, julianday() - julianday(at) FROM labels JOIN classes ON class = id"
        )
        assert stored(project, query) == [("cat", "Ada", pytest.approx(0, abs=0.01))]


def test_a_page_undoes_only_the_step_that_it_has_seen(few):
    few.label({A: "cat"})
    few.label({A: "dog"})
    few.project.undo(step := few.project.history.neighbours()[0].id)
    with pytest.raises(ShotfitError, match="meanwhile"):
        few.project.undo(step)
    assert known(few) == {A: "cat"}

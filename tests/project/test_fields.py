"""Several fields: managing them, labelling them at once, and bringing them in and out."""

import time
from dataclasses import astuple
from pathlib import Path

import pytest
from sitting import answer, colour, having, known, opened, teach

from shotfit import ShotfitError, ShotfitWarning
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.sources import read_dataset
from shotfit.project import Taken

A, B, C, D = "blue-0000.png", "blue-0001.png", "green-0004.png", "red-0008.png"


def names(project):
    return [field.name for field in project.fields()]


def test_a_removed_field_comes_back_whole_and_its_namesake_has_its_risk(field):
    project = field.project
    teach(field)
    sentence, assured = answer(field.check(0.8)).sentence, having("ok", field)
    with pytest.raises(ShotfitError, match="only field"), project.edit() as draft:
        draft.remove_field("label")
    with project.edit() as draft:
        draft.add_field("spare")
        draft.rename_field("label", "hue")
    assert (field.name, project.renamed()) == ("hue", {"label": "hue"})
    with project.edit() as draft:
        draft.remove_field("hue")
    with pytest.raises(ShotfitError, match="no longer has"):
        teach(field)
    teach(again := project.field("Label"))
    assert (again.checks.next_draw()[0], project.field("spare").checks.next_draw()[0]) == (2, 1)
    assert [project.undo() for _ in range(3)][1:] == [
        "Added the field “Label”",
        "Removed the field “hue”",
    ]
    assert names(project) == ["hue", "spare"]
    assert (field.check(0.8).sentence, having("ok", field)) == (sentence, assured)


def test_all_fields_are_asked_at_once_and_labelled_in_one_step(few, small):
    project = few.project
    first, topics = teach(few, each=3), project.field("topics", multiple=True)
    asked = project.suggest(8)
    files = [Path(own["topics"].path).name for own in asked]
    assert len(set(files)) == 8
    assert len(set(files) - set(first)) == 3  # all that the first field still lacks
    assert [own["label"].status == "known" for own in asked] == [file in first for file in files]
    with pytest.raises(ShotfitError, match="no field “topic”"):
        project.label({small / A: {"label": "sea", "topic": []}})
    project.label({small / A: {"label": "sea", "topics": ["dusk"]}, small / B: {"topics": []}})
    assert (known(few)[A], known(topics)) == ("sea", {A: "dusk", B: ""})
    assert project.undo() == "Labelled 2 pictures in 2 fields"
    assert (known(few), topics.classes) == (first, [])


def test_the_counts_add_up(few, small):
    (small / "broken.png").write_bytes(b"no picture")
    few.label({small / A: "blue", small / C: "green", small / D: "none of these"})
    few.skip([small / A, small / B])
    assert astuple(few.counts()) == astuple(few.summary().counts) == (2, 1, 1, 0, 8, 1, 13)


def test_nothing_shows_a_guess_that_the_open_check_may_ask_about(field, monkeypatch):
    monkeypatch.setattr("shotfit.archive.audit.sequential.Terms.most_answers", lambda *_: 30)
    teach(field)
    check, model = field.check(0.8), field.learner.whole_model()
    asked, states = set(check.ask(99)), field.states(model)
    looks = field.looks(model, range(60))
    assert {own.path for own in looks if not own.guesses} == asked
    assert {own.path for own in looks if own.state == "checking"} == asked
    classed = {looks[at].path for id in (1, 2, 3) for at in states.having_class(id).nonzero()[0]}
    shown = [*field.suggest(60), *(row for name in field.classes for row in field.wall(name))]
    assert (len(asked), len(classed), len({row.path for row in shown})) == (30, 30, 18)
    assert not asked & {*classed, *(row.path for row in shown)}
    assert field.counts().left == 48


def test_a_catalogue_starts_several_fields_in_one_step_and_they_leave_in_one_table(few, small):
    project, files = few.project, [str(small / name) for name in (A, C, D)]
    columns = {
        "hue": Dataset.of(files, map(colour, files)),
        "topics": Dataset.of_keywords(files[:2], [["sea", "dusk"], ["sea"]]),
    }

    def cancel(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        project.take_fields(columns, cancel)
    assert names(project) == ["label"]
    assert project.take_fields(columns) == {"hue": Taken(3, 0, 0, 0), "topics": Taken(2, 0, 0, 0)}
    assert names(project) == ["hue", "topics"]
    for suffix in ".csv", ".xlsx":
        project.save_table(table := small.with_name(f"all{suffix}"), unchecked=True)
        for name, data in columns.items():
            column = "file", f"{name} (shotfit label)"
            read = read_dataset(table, "train", columns=column, multi_label=name == "topics")
            with pytest.warns(ShotfitWarning, match="guesses"):
                read = read.without_guesses()
            stored = read_dataset(project.path, "train", field=name)
            for own in read, stored:
                assert {own.images[n]: set(own.labels_of(n)) for n in range(len(own))} == {
                    data.images[n]: set(data.labels_of(n)) for n in range(len(data))
                }
    with pytest.raises(ShotfitError, match="Did you mean 'topics'"):
        read_dataset(project.path, "train", field="topic")
    project.undo()
    assert names(project) == ["label"]


def test_copies_that_are_given_two_classes_get_neither(few, small):
    (small / "copy.png").write_bytes((small / A).read_bytes())
    with pytest.warns(ShotfitWarning, match="have other labels"):
        few.take_labels(Dataset.of([small / A, small / "copy.png", small / B], ["x", "y", "x"]))
    assert known(few) == {B: "x"}


def test_no_name_is_encoded_again_when_fields_take_turns_or_grow(few, monkeypatch):
    topics, encoded = few.project.field("topics", multiple=True), []
    for field in few, topics:
        with field.edit() as draft:
            draft.add_classes(["red", "blue"] if field is few else ["a sea", "a lake"])
        field.rows()
    backbone = few.project.library.backbone
    encode = backbone.encode_texts
    monkeypatch.setattr(backbone, "encode_texts", lambda own: encoded.append(own) or encode(own))
    for field in few, topics:
        with field.edit() as draft:
            draft.add_classes(["green"])
        field.rows()
    assert len(encoded) == 1


def test_a_slow_field_holds_up_no_other(few, monkeypatch):
    project, other = few.project, few.project.field("topics", multiple=True)
    teach(few, each=1)
    fits, may_end = [], []

    def slow(*_):
        fits.append(1)
        while not may_end:
            time.sleep(0.01)

    monkeypatch.setattr("shotfit.project.keywords.model.KeywordModel._fitted", slow)
    project.start(few)
    try:
        while not fits:
            time.sleep(0.01)
        project.worker.wait()
        teach(few, each=2)
        assert (len(few.suggest(3)), other.learner.latest) == (3, None)
    finally:
        may_end.append(1)


def test_a_picture_that_goes_to_the_cloud_keeps_its_label_and_is_not_asked_about(few, small):
    few.label({small / A: "sea"})
    for name in A, B:
        (small / name).rename(small / f".{name}.icloud")
    with pytest.warns(ShotfitWarning, match="2 pictures are in iCloud"):
        few.project.update()
    assert (known(few), len(few.rows()), len(few.suggest(12))) == ({A: "sea"}, 12, 10)
    assert [own.kind for own in few.project.notices()] == ["cloud"]


def test_a_project_opens_with_the_weights_that_it_began_with(small, siglip, monkeypatch):
    from shotfit import backbones

    asked, load = [], backbones.load_backbone

    def newest(name, revision, **settings):
        asked.append(revision)
        (backbone := load(str(siglip), **settings)).revision = revision or f"commit {len(asked)}"
        return backbone

    monkeypatch.setattr(backbones, "load_backbone", newest)
    for name in "some/model", None, "other/model":
        with opened(small, name) as project:
            project.update()
    assert asked == [None, "commit 1", None]

"""What the page is shown, without a browser."""

import shutil
import threading
from pathlib import Path

import pytest
import tiny
from PIL import Image
from sitting import answer, class_id, colour, files, having, known, opened, teach, write_archive

import shotfit
from shotfit.app import browsing, decisions, views
from shotfit.app.overview import overview as overview_of
from shotfit.archive.suggest import suggest
from shotfit.common.errors import ShotfitError
from shotfit.project.library import Library


@pytest.fixture
def field(archive, siglip):
    with opened(archive, siglip) as project:
        project.update()
        yield project.field()


def overview(field):
    field.learner.whole_model()
    now = overview_of(field.project)
    return now | next(own for own in now["fields"] if own["id"] == field.id)


def test_it_is_usable_after_a_shuffled_hundred(tmp_path, siglip, monkeypatch):
    is_held, may_go_on, read = threading.Event(), threading.Event(), Library.read

    def read_slowly(library):
        for done, progress in enumerate(read(library), 1):
            if done == 100:
                is_held.set()
                may_go_on.wait()
            yield progress

    monkeypatch.setattr(Library, "read", read_slowly)
    with opened(write_archive(tmp_path / "archive", each=70), siglip) as project:
        project.start(field := project.field())
        assert is_held.wait(60)
        try:
            shown = views.questions(field, 12)
            assert {colour(card.path) for card in shown} == set(tiny.COLOURS)
            with field.edit() as draft:
                draft.label({card.id: colour(card.path) for card in shown})
            now = overview(field)
            assert (now["pictures"], now["progress"].total, now["has_model"]) == (100, 210, True)
            with pytest.raises(ShotfitError, match="not been read"):
                field.rows()
        finally:
            may_go_on.set()
        project.worker.wait()
        assert len(field.rows()) == 210


def test_no_guess_for_a_checks_sample_shows_anywhere_and_what_is_assured_shows_as_exported(field):
    labels = teach(field)
    check = field.check(0.8)
    sample = field.checks.awaited()
    shown = [*views.to_answer(field), *browsing.show(field, sample)]
    assert {(card.state, len(card.guesses)) for card in shown} == {("checking", 0)}
    assert not set(sample) & {card.id for card in views.questions(field, 60)}
    for wanted in [{"having": {str(field.id): [id]}} for id in field.labels.classes] + [
        {"state": "sure"}
    ]:
        assert not set(sample) & set(browsing.browse(field, **wanted).pictures)
    assert browsing.compare(field, sample[0]).nearest == []
    check.answer({path: colour(path) for path in check.ask()[1:]})
    assert not [card for card in browsing.show(field, sample) if card.guesses]

    answer(check)
    folder = field.project.folders[0]
    field.label({folder / name: "gold" for name in known(field) if labels.get(name) != "red"})
    assured = browsing.show(field, browsing.browse(field, state="assured").pictures)
    assert [field.labels.name(c.guesses[0][0]) for c in assured] == [
        colour(c.path) for c in assured
    ]
    assert len(assured) == overview(field)["states"]["assured"] == len(having("ok", field)) > 0


def listed(field, **wanted):
    pictures = browsing.browse(field, **wanted).pictures
    return [Path(card.path).name for card in browsing.show(field, pictures)]


def test_groups_are_of_one_colour_and_label_nothing(field):
    groups = views.groups(field)
    assert [len({colour(card.path) for card in group}) for group in groups] == [1] * views.GROUPS
    assert {colour(group[0].path) for group in groups} == set(tiny.COLOURS)
    shown = {card.id for group in groups for card in group}
    assert not shown & {card.id for group in views.groups(field, [*shown]) for card in group}
    assert not field.labels.labels


def test_it_asks_what_suggest_would_but_never_what_is_skipped(field):
    teach(field, each=2)
    model, asked = field.learner.model(), views.questions(field, 8)
    labelled, pictures = model.gallery.present(field.labels.taught), model.gallery.pictures
    expected = suggest(pictures, 8, labelled=sorted(labelled), predictor=model.predictor)
    assert [card.path for card in asked] == [pictures.paths[at] for at in expected]
    assert [field.labels.name(c.guesses[0][0]) for c in asked] == [
        colour(card.path) for card in asked
    ]
    with field.edit() as draft:
        draft.skip([asked[0].id])
    assert field.learner.model() is model
    assert asked[0].id not in [card.id for card in views.questions(field, 60)]


def test_names_alone_give_guesses_but_no_labels(field):
    with field.edit() as draft:
        draft.add_classes(["red", "", "green", "Red"])
    assert {len(card.guesses) for card in views.questions(field)} == {2}
    assert not [row for row in field.rows() if row.status == "known"]


@pytest.mark.parametrize("name", ["xq " * 90, "窗花"])
def test_a_name_that_the_backbone_cannot_read_is_learned_from_its_pictures(field, tmp_path, name):
    teach(field)
    red = [picture for picture, id in field.labels.taught.items() if field.labels.name(id) == "red"]
    with field.edit() as draft:
        draft.remove(class_id(field, "red"))
        draft.label(dict.fromkeys(red, name))
        draft.add_classes([f"{name}花"])
    assert {row.label for row in field.rows()[40:]} == {name.strip()}
    assert [own["is_unread"] for own in overview(field)["classes"]] == [False, False, True, True]
    field.save_model(tmp_path / "model")
    assert name.strip() in shotfit.load(tmp_path / "model").classes_


def test_an_archive_of_nothing_readable_says_so(tmp_path, siglip):
    (archive := tmp_path / "archive").mkdir()
    (archive / "cut.png").touch()
    with opened(archive, siglip) as project:
        project.update()
        field = project.field()
        assert views.groups(field) == views.questions(field) == listed(field) == []
        assert overview(field)["states"]["unreadable"] == 1
        assert [row.status for row in field.rows()] == ["error"]


def test_a_mistaken_label_is_offered_until_it_is_given_again(field):
    teach(field, each=8)
    slip = list(files(field))[-1]  # a red picture
    for expected in [(slip, class_id(field, "red"))], []:
        with field.edit() as draft:
            draft.label({slip: "blue"})
        assert [(card.id, card.looks_like) for card in views.second_looks(field)] == expected


def test_browsing_by_class_state_words_and_picture(field, archive):
    teach(field)
    labels, every = field.labels.taught, sorted(file.name for file in archive.iterdir())
    assert listed(field) == every
    assert sorted(listed(field, having={str(field.id): [class_id(field, "red")]})) == every[40:]
    assert set(browsing.browse(field, state="mine").pictures) == set(labels)
    states = overview(field)["states"]
    assert {s: browsing.browse(field, s).total for s in ("mine", "sure", "unsure")}.items() <= (
        states.items()
    )
    assert sum(states.values()) == 60

    last = list(files(field))[-1]
    found = listed(field, like=last)
    assert (found[0], {colour(name) for name in found[:10]}) == (every[-1], {"red"})
    assert listed(field, words="sea") != listed(field, words="gold")
    nearest = browsing.compare(field, last).nearest
    assert [colour(card.path) for card in nearest[:4]] == ["red"] * 4
    assert {card.id for card in nearest} <= set(labels)


def test_identical_files_are_one_picture_and_are_shown_as_copies(field, archive):
    shutil.copy(archive / "red-0059.png", archive / "red-copy.png")
    with Image.open(archive / "blue-0000.png") as image:
        image.resize((96, 80)).save(archive / "blue-large.png")
    field.project.update()
    groups = [
        [Path(card.path).name for card in group] for group in browsing.near_copies(field).groups
    ]
    assert groups == [["blue-0000.png", "blue-large.png"], ["red-0059.png", "red-copy.png"]]
    with field.edit() as draft:
        draft.label({browsing.near_copies(field).groups[1][0].id: "red"})
    assert [Path(row.path).name for row in field.rows() if row.label] == groups[1]


@pytest.mark.filterwarnings("ignore:.*drive connected")
def test_a_vanished_drive_loses_nothing(field, archive):
    teach(field)
    labels = field.labels.taught
    field.project.start(field)
    field.project.update()
    away = archive.rename(archive.with_name("away"))
    assert "drive connected" in overview(field)["trouble"]
    with pytest.raises(ShotfitError, match="drive connected"):
        field.project.update()
    away.rename(archive)
    field.project.update()
    assert set(browsing.browse(field, state="mine").pictures) == set(labels)
    assert overview(field)["trouble"] == ""


def test_a_search_does_not_wait_while_the_model_learns(field, monkeypatch):
    teach(field)
    field.learner.whole_model()
    teach(field)
    monkeypatch.setattr(field.learner, "model", lambda: pytest.fail("It waited."))
    assert len(browsing.browse(field, "mine", words="sea").pictures) == 24


def test_the_result_names_the_reports_classes_while_the_model_learns(field, monkeypatch):
    teach(field)
    answer(field.check(0.8))
    with monkeypatch.context() as patch:
        patch.setattr(field.learner, "model", lambda: pytest.fail("It waited."))
        shown = [(own.label, own.verdict) for own in views.findings(field)]
    assert shown == [(own.label, own.verdict) for own in field.summary().findings]
    assert "too few" in dict(shown).values()


def test_each_picture_is_counted_once_and_an_example_from_elsewhere_apart(field, test):
    field.take_labels(test)
    paths = sorted(map(str, field.project.folders[0].iterdir()))
    field.label({path: colour(path) for path in paths[::6]} | {paths[1]: "none of these"})
    field.skip(paths[2:4])
    field.check(0.8)
    now = overview(field)
    states, counts = now["states"], now["counts"]
    assert sum(states.values()) == counts.total == now["pictures"] == 60
    assert (states["mine"], states["none"], states["skipped"]) == (10, 1, 2)
    assert (counts.mine, counts.none_of_these, counts.skipped) == (10, 1, 2)
    assert (sum(own["mine"] for own in now["classes"]), now["outside"]) == (10, 9)
    states |= {"outside": 9, "left": counts.left}
    del states["unreadable"]
    assert {state: browsing.browse(field, state).total for state in states} == states


def test_a_keyword_that_the_page_did_not_show_is_not_denied(field):
    topics, (one, other, *_) = field.project.field("topics", multiple=True), files(field)
    with topics.edit() as draft:
        draft.add_classes(["sea", "gold", "dusk"])
        draft.answer("dusk", {other: True})
    sea, gold, dusk = topics.labels.classes
    whole = decisions.KeywordChange(has=[sea], lacks=[], is_whole=True)
    answers = decisions.Answers(
        field=topics.id, choices={one: whole, other: whole}, shown=[sea, gold]
    )
    with field.project.edit() as draft:
        decisions.give(draft, [answers])
    assert topics.labels.answers(one) == {sea: True, gold: False}
    assert topics.labels.answers(other) == {sea: True, gold: False, dusk: True}
    assert [own["unasked"] for own in overview(topics)["classes"]] == [0, 0, 1]
    assert [card.id for card in views.keyword_wall(topics, dusk)["cards"]] == [one]


def test_keywords_whose_file_has_changed_await_the_user_again(field, archive):
    topics = field.project.field("topics", multiple=True)
    topics.label({(file := archive / "red-0040.png"): ["sea"], archive / "red-0041.png": ["gold"]})
    tiny.picture((9, 9, 9), 99).save(file)
    field.project.update()
    ((path, words, keywords),) = [
        (c.path, c.objection, c.keywords) for c in views.second_looks(topics)
    ]
    assert (path, words, keywords["isWhole"]) == (str(file), "File changed", False)

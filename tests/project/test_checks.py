"""A check is blind, stops by itself and takes its share of the risk, and its promise lasts."""

import re
from pathlib import Path

import pytest
from sitting import answer, colour, having, known, opened, renumber, teach, write_archive

import shotfit
from shotfit import ShotfitError
from shotfit.predictions.rows import read_rows


@pytest.fixture
def passed(field):
    """12 labels, 17 answers and 31 assured."""
    teach(field)
    check = answer(field.check(0.8))
    assert (check.passed, len(known(field)), len(having("ok", field))) == (True, 29, 31)
    return check


def share(check):
    return int(re.search(r"at least (\d+)%", check.sentence)[1])


def wrong(path):
    return {"red": "green", "green": "blue", "blue": "red"}[colour(path)]


def test_it_asks_for_no_more_than_it_needs_and_assures_the_frozen_guesses(field):
    teach(field)
    guesses = having("unsure", field)
    (foretold,), check, asked = field.plans([0.8]), field.check(0.8), []
    least = check.progress.least_more
    while paths := check.ask():
        assert (check.passed, field.advice(), len(paths) <= 6) == (None, "check", True)
        assert check.progress.least_more == least - len(asked) >= len(paths)
        check.answer({paths[-1]: colour(paths[-1])})  # An answer after a gap waits for the others.
        assert check.progress.answered == len(asked) + (len(paths) == 1)
        check.answer({path: colour(path) for path in paths[:-1]})
        asked += paths
    assert 12 <= len(asked) == least <= foretold.answers  # 0.8 ** 12 is the first risk
    assert (check.passed, check.progress.covered) == (True, foretold.covered)
    assert having("ok", field).items() < guesses.items()
    assert check.sentence == (
        f"60 of 60 pictures are labelled: {12 + least} by you, and {48 - least} by the model, of "
        "which at least 80% are right (with 90% assurance)."
    )


def test_an_open_check_cannot_be_redrawn_or_skipped_and_survives_all_else(field, archive, siglip):
    teach(field)
    sample = field.check(0.7).ask()
    field.skip(sample[:1])
    assert field.check(0.9).ask() == sample
    field.label({sample[0]: colour(sample[0]), sample[1]: "gold"})
    field.project.undo()
    field.project.close()
    write_archive(archive, each=1, seed=1)
    Path(sample[5]).unlink()
    with opened(archive, siglip) as project:
        check = project.field().check()
        assert check.ask()[:5] == sample[:5]
        now = answer(check).progress
        assert (now.attempt, now.answered - now.right) == (
            1,
            1,
        )  # A lost picture counts against it.


def test_a_pass_is_at_its_target_though_other_pictures_were_labelled_meanwhile(field):
    teach(field)
    check = field.check(0.8)
    field.label({path: colour(path) for path in check.ask(48)[-3:]})
    assert (answer(check).passed, share(check)) == (True, 80)


def test_a_failed_check_assures_nothing_and_its_answers_cannot_be_changed_afterwards(field):
    teach(field)
    sample = (check := field.check(0.9)).ask()
    answer(check, wrong)
    assert (check.passed, having("ok", field), len(known(field))) == (False, {}, 18)
    assert "do not show" in check.sentence
    field.label({path: colour(path) for path in sample})
    check.lower(0.85)
    assert (check.passed, check.progress.right) == (False, 0)
    again = field.check(0.7)
    assert (answer(again).passed, again.progress.attempt, check.passed) == (True, 2, False)
    for ended, message in (check, "later check"), (again, "no check to go on with"):
        with pytest.raises(ShotfitError, match=message):
            ended.lower(0.5)


def test_a_lower_target_takes_the_same_answers_and_no_new_risk(field):
    teach(field)
    check = field.check(0.99)
    check.answer({path: colour(path) for path in check.ask(18)})
    with pytest.raises(ShotfitError, match="cannot be raised"):
        check.lower(1)
    check.stop()
    shown = check.progress.lower_target
    assert 0.6 < shown < 0.9
    check.lower(shown + 0.01)
    assert check.passed is None
    check.lower(shown)
    assert (check.passed, share(check), len(known(field))) == (True, round(100 * shown), 30)
    assert (field.target, [own.risk for own in field.summary().checks]) == (shown, [0.07])


def test_every_try_counts_even_if_it_is_undone_but_not_one_that_had_no_answer(field):
    teach(field)
    first = (check := field.check(0.8)).ask()
    least = check.progress.least_more
    assert len(field.suggest(60)) == 42
    check.stop()
    assert (check.passed, check.ask(), len(field.suggest(60))) == (False, [], 48)
    check = field.check(0.8)
    assert (check.progress.attempt, check.ask()) == (1, first)
    check.answer({first[0]: wrong(first[0])})
    field.project.undo()
    check.stop()
    check = field.check(0.8)
    assert (check.progress.attempt, check.progress.least_more > least) == (2, True)
    assert check.ask() != first


def test_merging_classes_takes_back_no_mistake_that_was_found(field):
    teach(field)
    path = (check := field.check(0.7)).ask()[0]
    check.answer({path: wrong(path)})
    with field.edit() as draft:
        draft.merge(wrong(path), colour(path))
    assert (check.progress.answered, check.progress.right) == (1, 0)
    answer(check, lambda own: colour(own).replace(wrong(path), colour(path)))
    (record,), found = (summary := field.summary()).checks, summary.findings
    assert sum(own.right for own in found) == record.right == record.answered - 1
    assert sum(own.asked for own in found) == record.answered


def test_teaching_renaming_and_moving_leave_the_promise_standing(passed, field, archive):
    sentence, assured = passed.sentence, having("ok", field)
    field.label({archive / name: wrong(name) for name in known(field)})
    with field.edit() as draft:
        draft.rename("blue", "蓝")
        draft.merge("green", "red")
    names = {"blue": "蓝", "green": "red", "red": "red"}
    assert having("ok", field) == {file: names[label] for file, label in assured.items()}
    renumber(sorted(archive.iterdir()))
    assert (passed.sentence, field.advice()) == (sentence, "done")
    field.project.undo()
    with field.edit() as draft:
        draft.remove("blue")
    assert sorted(having("ok", field).values()) == sorted(
        a for a in assured.values() if a != "blue"
    )


def test_a_class_that_an_undo_splits_again_is_no_longer_assured(field):
    teach(field)
    with field.edit() as draft:
        draft.merge("green", "red")
    answer(field.check(0.8), lambda path: colour(path).replace("green", "red"))
    assert set(having("ok", field).values()) == {"blue", "red"}
    while "green" not in field.classes:
        field.project.undo()
    assert set(having("ok", field).values()) == {"blue"}


def test_the_sentence_follows_from_the_bound_on_mistakes(passed, field, archive):
    bound, names = field.summary().most_wrong, sorted(having("ok", field))
    assert 1 < bound <= 0.2 * 31
    field.label({archive / name: colour(name) for name in names[:14]})
    (archive / names[17]).unlink()
    field.skip([archive / names[-1]])
    assert passed.sentence.startswith("58 of 59 pictures are labelled: 43 by you, and 15 by the")
    assert share(passed) == 100 * (15 - bound) // 15
    field.label({archive / names[18]: "none of these"})
    assert share(passed) == 100 * (14 - (bound - 1)) // 14
    field.label({archive / names[19]: "scarlet"})  # which may only be a finer name
    assert share(passed) == 100 * (13 - (bound - 1)) // 13
    now = field.summary()
    assert (now.mine, now.assured, now.skipped, now.left, now.most_wrong) == (
        45,
        13,
        1,
        0,
        bound - 1,
    )
    field.label({archive / name: "none of these" for name in names[: bound - 1]})
    assert share(passed) == 80
    field.label({archive / names[bound]: "none of these"})  # So it was one of the unlucky ones.
    assert having("ok", field) == {}


def test_new_pictures_get_a_check_of_their_own(passed, field, archive):
    assured = having("ok", field)
    write_archive(archive, each=10, seed=1)
    field.project.update()
    assert (having("ok", field), field.detailed_advice().left) == (assured, 30)
    second = field.check(0.6)
    asked = [row.path for row in field.suggest(90)] + second.ask(90)
    assert {Path(path).name.split("-")[1][0] for path in asked} == {"1"}
    count = answer(second).progress.answered
    assert second.sentence == (
        f"90 of 90 pictures are labelled: {29 + count} by you, and 31 by the model, of which at "
        f"least 80% are right (with 90% assurance), and {30 - count} more by the model, of which "
        "at least 60% are right (with 90% assurance)."
    )
    assert (field.check(0.6).passed, field.check(0.99).passed) == (True, None)


def test_the_summary_says_who_answered(field):
    teach(field)
    field.check(0.8)
    gallery = field.project.whole()
    paths = {id: gallery.files(id)[0] for id in field.checks.upcoming(20)}
    with field.edit() as draft:
        for id, path in paths.items():
            draft.label_as("Ada", id, colour(path))
    (record,) = (summary := field.summary()).checks
    assert (record.passed, record.answerers, record.assured) == (True, {"Ada": 20}, 28)
    assert (summary.labellers["Ada"], record.began < record.ended) == (20, True)
    assert "32 by hand" in field.check().sentence


def test_the_saved_model_and_table_agree(passed, field, archive, tmp_path):
    with field.edit() as draft:
        draft.rename("blue", "蓝")
    expected = {str(f): colour(f).replace("blue", "蓝") for f in sorted(archive.iterdir())}
    field.save_table(tmp_path / "labels.csv")
    assert {row.path: row.label for row in read_rows(tmp_path / "labels.csv")} == expected
    field.save_model(tmp_path / "model")
    assert list(shotfit.load(tmp_path / "model").predict(list(expected))) == list(expected.values())
    for save in field.save_model, field.save_table:
        for place in next(iter(expected)), field.project.path:
            with pytest.raises(ShotfitError):
                save(place)
    assert len(known(field)) == 29

"""A check is a blind, random sample of frozen guesses, and its promise lasts."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from sitting import answer, colour, having, known, opened, renumber, teach, write_archive

import shotfit
from shotfit import ShotfitError
from shotfit.archive.audit import audit, draw_sample
from shotfit.predictions.rows import read_rows


@pytest.fixture
def passed(field):
    """12 labels, 20 answers and 28 assured."""
    teach(field)
    check = answer(field.check(0.8, 20))
    assert (check.passed, len(having("ok", field))) == (True, 28)
    return check


def share(check):
    return int(re.search(r"at least (\d+)%", check.sentence)[1])


def test_the_verdict_is_the_audit_of_the_rows_before_it_began(field):
    teach(field)
    before = {row.path: row for row in field.rows()}
    assert {row.status for row in before.values()} == {"known", "unsure"}
    sample = (check := field.check(0.7, 20)).ask()
    answers = {path: colour(path) for path in sample} | {sample[3]: "none of these"}
    for path, label in answers.items():
        assert (check.passed, field.advice(), check.ask()[0]) == (None, "check", path)
        check.answer({path: label})
    # The audit draws by path, so the sample is given the paths that it draws.
    drawn = [row.path for row in draw_sample(before.values(), 48)]
    others = [path for path in drawn if path not in sample]
    alias = dict(zip(sample + others, drawn, strict=True))
    rows = [replace(row, path=alias.get(path, path)) for path, row in before.items()]
    expected = audit(rows, {alias[path]: label for path, label in answers.items()}, 20, 0, 0.7)
    assert (check.passed, check.ask(), check.sentence) == (True, [], expected.sentence())
    assert [(r.label, r.status) for r in field.rows()] == [
        (r.label, r.status) for r in expected.rows
    ]


def test_an_open_check_cannot_be_redrawn_shrunk_or_skipped_and_survives_all_else(
    field, archive, siglip
):
    teach(field)
    sample = field.check(0.8, 20).ask()
    field.skip(sample[:1])
    assert field.check(0.9, 5).ask() == sample
    with pytest.raises(ShotfitError, match="cannot shrink"):
        field.checks.amend(10, 0.8)
    field.label({sample[0]: colour(sample[0]), sample[1]: "gold"})
    field.project.undo()
    field.project.close()
    write_archive(archive, each=1, seed=1)
    Path(sample[5]).unlink()
    with opened(archive, siglip) as project:
        check = project.field().check()
        assert check.ask() == sample[:5] + sample[6:]
        answer(check)
        verdict = project.field().checks.samples()[-1].verdict
        assert (verdict.checked, verdict.correct) == (20, 19)  # A lost picture counts against it.


def test_a_failed_check_assures_nothing_and_its_answers_cannot_be_changed_afterwards(field):
    teach(field)
    sample = (check := field.check(0.8, 20)).ask()
    answer(check, lambda path: "gold" if path in sample[:10] else colour(path))
    assert (check.passed, having("ok", field), len(known(field))) == (False, {}, 32)
    assert "do not show" in check.sentence
    field.label({path: colour(path) for path in sample})
    field.checks.amend(22, 0.8)
    assert (len(check.ask()), answer(check).passed) == (2, False)
    again = field.check(0.7, 15)
    assert (answer(again).passed, check.passed) == (True, False)


def test_a_check_that_is_given_up_hides_nothing_more(field):
    teach(field)
    check = field.check(0.8, 20)
    assert len(field.suggest(60)) == 28
    field.checks.stop()
    assert (check.passed, check.ask(), len(field.suggest(60))) == (False, [], 48)


def test_teaching_renaming_and_moving_leave_the_promise_standing(passed, field, archive):
    sentence, assured = passed.sentence, having("ok", field)
    swap = {"blue": "red", "red": "green", "green": "blue"}
    field.label({archive / name: swap[label] for name, label in known(field).items()})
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
    answer(field.check(0.8, 20), lambda path: colour(path).replace("green", "red"))
    assert set(having("ok", field).values()) == {"blue", "red"}
    while "green" not in field.classes:
        field.project.undo()
    assert set(having("ok", field).values()) == {"blue"}


def test_the_sentence_follows_from_the_bound_on_mistakes(passed, field, archive):
    bound, names = field.checks.samples()[0].verdict.mistakes, sorted(having("ok", field))
    assert 1 < bound <= 0.2 * 28
    field.label({archive / name: colour(name) for name in names[:17]})
    (archive / names[17]).unlink()
    assert passed.sentence.startswith("59 of 59 pictures are labelled: 49 by you, and 10 by the")
    assert share(passed) == 100 * (10 - bound) // 10
    field.label({archive / names[18]: "none of these"})
    assert share(passed) == 100 * (9 - (bound - 1)) // 9
    field.label({archive / names[19]: "scarlet"})  # which may only be a finer name
    assert share(passed) == 100 * (8 - (bound - 1)) // 8
    # Six mistakes in 28 show that the promise of 80% was one of the unlucky ones.
    field.label({archive / name: "none of these" for name in names[:5]})
    assert having("ok", field) == {}


def test_new_pictures_get_a_check_of_their_own(passed, field, archive):
    assured = having("ok", field)
    write_archive(archive, each=10, seed=1)
    field.project.update()
    assert (having("ok", field), field.advice()) == (assured, "by hand")
    assert len(field.suggest(60)) == 30
    second = field.check(0.7, 15)
    assert all("-1" in Path(path).name for path in second.ask())
    assert answer(second).sentence == (
        "90 of 90 pictures are labelled: 47 by you, and 28 by the model, of which at least 80% are "
        "right (with 90% assurance), and 15 more by the model, of which at least 70% are right "
        "(with 90% assurance)."
    )
    assert (field.check(0.7).passed, field.check(0.99).passed) == (True, None)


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
    assert len(known(field)) == 32


def test_following_the_advice_finishes_an_archive(tmp_path, siglip):
    with opened(write_archive(tmp_path / "archive", each=90), siglip) as project:
        field, advised = project.field(), []
        with pytest.raises(ShotfitError, match="nothing to check yet"):
            field.check()
        while (advice := field.advice()) != "done":
            advised.append(advice)
            if advice == "check":
                assert answer(field.check()).passed
            else:
                field.label({row.path: colour(row.path) for row in field.suggest(12)})
        assert advised[:4] == ["teach"] * 3 + ["check"]
        assert all(row.has_class and row.label == colour(row.path) for row in field.rows())

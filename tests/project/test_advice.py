"""The advice, the findings for each class, and one class's wall."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest
from sitting import answer, colour, having, opened, teach, write_archive

import shotfit
from shotfit import ShotfitError
from shotfit.project import findings
from shotfit.project.advice import advise, best_check, confused_pair
from shotfit.project.guesses import Guesses


def test_following_the_advice_finishes_an_archive(tmp_path, siglip):
    with opened(write_archive(tmp_path / "archive", each=70), siglip) as project:
        field, advised = project.field(), []
        with pytest.raises(ShotfitError, match="nothing to check yet"):
            field.check()
        while (advice := field.detailed_advice()).step != "done":
            advised.append(advice.step)
            if advice.step == "check":
                plans = field.plans([0.95, 0.9, 0.8])
                assert advice.plan == plans[0]
                assert plans[0].answers > plans[1].answers > plans[2].answers
                now = answer(field.check()).progress
                assert now.passed
                assert now.answered == pytest.approx(advice.by_check, rel=0.4)
            else:
                field.label({row.path: colour(row.path) for row in field.suggest(12)})
        assert advised[:4] == ["teach"] * 3 + ["check"]
        assert all(row.has_class and row.label == colour(row.path) for row in field.rows())


def test_a_small_archive_is_done_by_hand_or_set_aside(few):
    teach(few, each=2)
    assert (few.advice(), few.detailed_advice().left) == ("by hand", 6)
    few.skip(row.path for row in few.suggest(6))
    assert (few.advice(), few.plans()) == ("done", [])


def advice_for(labels, left, confidence, earlier=(), classes=3):
    """`earlier` has whether each answer was right, in a check that began at 88 labels."""
    sample = SimpleNamespace(rate=0.001, taught=88)
    checks = SimpleNamespace(
        progress=lambda: None,
        labels=lambda: SimpleNamespace(taught={n: n % classes for n in range(labels)}),
        samples=lambda: [sample] * bool(earlier),
        tally=lambda _: (len(earlier), earlier.count(False)),
        next_draw=lambda: (1 + bool(earlier), ""),
    )
    return advise(checks, left, lambda: best_check(checks, np.full(left, confidence), 0.95), 0.95)


@pytest.mark.parametrize(
    ("labels", "left", "confidence", "step"),
    [
        (100, 100_000, 0.999, "check"),
        (12, 1000, 0.999, "teach"),  # It has not met every class.
        (100, 1000, 0.7, "teach"),
        (500, 500, 0.7, "by hand"),
        (100, 30, 0.999, "by hand"),
    ],
)
def test_the_step_is_the_cheapest_way(labels, left, confidence, step):
    advice = advice_for(labels, left, confidence)
    costs = {"by hand": left, "check": advice.by_check, "teach": advice.by_teaching}
    assert advice.step == step == min(filter(costs.get, costs), key=costs.get)
    assert f"{costs[step]:,}" in advice.sentence


def test_no_check_is_advised_while_many_classes_have_been_seen_only_once():
    few, many = (advice_for(n, 1000, 0.999, classes=100) for n in (100, 200))
    assert (few.step, few.more_labels, many.step) == ("teach", 90, "check")


def test_a_model_that_was_sure_and_wrong_must_learn_more_before_the_next_check():
    failed = [True] * 8 + [False] * 4
    assert [advice_for(n, 1000, 0.999, failed).step for n in (100, 300)] == ["teach", "check"]


def test_a_long_check_that_narrowly_failed_has_taught_enough_for_another():
    failed = [True] * 185 + [False] * 7
    assert advice_for(88 + len(failed), 500, 0.999, failed).step == "check"


def test_two_classes_are_named_only_if_labels_and_guesses_both_mix_them_up():
    def pair(lead, doubted, each=15):
        labelled = {at: 1 + at % 3 for at in range(3 * each)}
        classes, flags = np.array([[1, 2], [2, 1], [3, 1]] * 50), np.zeros(150, bool)
        chances = np.array([[lead, 1 - lead]] * 2 + [[0.99, 0.01]], np.float32)
        said = Guesses(classes, np.tile(chances, (50, 1)), flags, flags)
        return confused_pair(labelled, dict.fromkeys(range(0, 3 * doubted, 3), 2), said)

    assert [pair(0.7, 4), pair(0.98, 4), pair(0.7, 1), pair(0.7, 4, 5)] == [(1, 2), *[None] * 3]


@pytest.mark.parametrize(
    ("asked", "right", "corrected", "verdict"),
    [
        (0, 0, 0, "too few"),
        (1, 0, 0, "too few"),
        (5, 5, 2, "too few"),
        (7, 3, 0, "weak"),
        (20, 18, 0, "fine"),
        (20, 20, 6, "weak"),
    ],
)
def test_a_handful_of_answers_is_not_overstated(asked, right, corrected, verdict):
    interval = findings._interval(asked, right) if asked else None
    assert not asked or interval == pytest.approx(binomtest(right, asked).proportion_ci(0.9))
    assert findings._judged(40, asked, right, corrected, interval, 0.95)[0] == verdict


def test_a_weak_class_is_named_by_the_checks_answers(field):
    teach(field)
    asked = (check := field.check(0.9)).ask(18)
    reds = [path for path in asked if colour(path) == "red"]
    check.answer({path: "green" if path in reds else colour(path) for path in asked})
    weakest, *others = field.findings()
    assert (weakest.label, weakest.verdict, weakest.right) == ("red", "weak", 0)
    assert (weakest.asked, {own.verdict for own in others}) == (len(reds), {"not assured"})


def test_a_wall_starts_with_the_doubtful_and_its_corrections_show_a_weak_class(field, archive):
    teach(field)
    check = field.check(0.8)
    assert field.wall("red") == []  # It would show the guesses that the check hides.
    assert answer(check).passed
    assured = {own.label: own.assured for own in field.findings()}
    assert assured == Counter(having("ok", field).values())
    assert "weak" not in {own.verdict for own in field.findings()}

    wall = field.wall("Red")
    assert [(row.label, row.status) for row in wall] == [("red", "ok")] * assured["red"]
    field.save_model(archive.with_name("model"))
    saved = shotfit.load(archive.with_name("model"), precision="fp32")
    chances = saved.predict_proba([row.path for row in wall])[:, list(saved.classes_).index("red")]
    assert (np.diff(chances) > -0.01).all()
    assert chances[0] < chances[-1]
    field.label({row.path: "blue" for row in wall[:5]})
    weakest = field.findings()[0]
    assert (weakest.label, weakest.verdict, weakest.corrected) == ("red", "weak", 5)
    with pytest.raises(ShotfitError, match="red"):
        field.wall("redd")

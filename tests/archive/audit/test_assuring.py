import random
from dataclasses import replace

import numpy as np
import pytest

from shotfit import ShotfitError, ShotfitWarning
from shotfit.archive.audit import audit, draw_sample
from shotfit.predictions.rows import Row


def archive(is_wrong):
    """Rows from the surest down, and their true labels."""
    rows = [Row(f"{at}.jpg", "cat", 1 - at / 2000, "ok") for at in range(len(is_wrong))]
    truth = {row.path: "dog" if wrong else "cat" for row, wrong in zip(rows, is_wrong, strict=True)}
    return [*rows, Row("mine.jpg", "dog", 1.0, "known")], truth


def audited(rows, truth, count=200, seed=0, target=0.95):
    answers = {row.path: truth[row.path] for row in draw_sample(rows, count, seed)}
    return audit(rows, answers, count, seed, target)


def paths(rows):
    return [row.path for row in rows]


def test_the_sample_depends_on_the_paths_and_the_seed_alone_and_grows_at_its_end():
    rows, _ = archive([False] * 300)
    others = [replace(row, confidence=0.5, label="x") for row in rows]
    random.Random(0).shuffle(others)
    assert paths(draw_sample(others, 80))[:50] == paths(draw_sample(rows, 50))
    assert paths(draw_sample(rows, 50, seed=1)) != paths(draw_sample(rows, 50))


def test_every_row_is_as_likely_to_be_drawn():
    from scipy.stats import chisquare

    rows, _ = archive([False] * 20)
    drawn = [row.path for seed in range(1000) for row in draw_sample(rows, 4, seed)]
    assert chisquare([drawn.count(row.path) for row in rows[:20]]).pvalue > 0.01


def test_only_guesses_are_drawn():
    rows = [
        Row("known", "a", 1.0, "known"),
        Row("error", None, None, "error"),
        Row("trained", "a", 0.9, "ok", reason="trained on"),
        Row("suggested", None, None, "unsure"),
    ]
    with pytest.raises(ShotfitError, match="nothing to audit"):
        draw_sample(rows)
    assert paths(draw_sample([*rows, Row("guess", "a", 0.2, "unsure")])) == ["guess"]


def test_each_kind_of_row_gets_its_status():
    rows, truth = archive([at >= 700 for at in range(1000)])
    rows[:50] = [replace(row, status="unsure", reason="like none") for row in rows[:50]]
    rows[50:99] = [replace(row, status="unsure", reason="between classes") for row in rows[50:99]]
    rows += [Row("t", "cat", 1.0, "ok", reason="trained on"), Row("e", None, None, "error", "bad")]
    found = audited(rows, truth)
    sample = set(paths(draw_sample(rows)))

    def states(part):
        return {(row.status, row.reason) for row in part if row.path not in sample}

    assert paths(found.rows) == paths(rows)
    assert states(found.rows[:50]) == {("unsure", "like none")}
    assert states(found.rows[50:700]) == {("ok", "")}
    assert states(found.rows[760:1000]) == {("unsure", "not assured")}
    assert found.rows[1000:] == [rows[1000], replace(rows[1001], status="unsure"), rows[1002]]
    checked = {row.path: (row.label, row.status) for row in found.rows if row.path in sample}
    assert checked == {path: (truth[path], "known") for path in sample}
    assert found.assured == sum(row.status == "ok" for row in found.rows)
    assert found.right == sum(truth[path] == "cat" for path in sample)
    assert found.sentence().startswith(f"{found.assured + 201} of 1,002 pictures are labelled")


def test_the_table_counts_what_lies_above_each_line():
    rows, truth = archive(np.random.default_rng(0).random(500) < 0.2)
    sample = draw_sample(rows, 100)
    lines = audited(rows, truth, 100).lines
    assert [line.rows for line in lines] == list(range(50, 501, 50))
    for line in lines:
        above = [truth[row.path] for row in sample if row.confidence >= line.confidence]
        assert (line.checked, line.right) == (len(above), above.count("cat"))


def test_equal_confidences_stand_or_fall_together():
    rows, truth = archive([at >= 800 for at in range(1000)])
    assert audited(rows, truth).assured > 600
    assert audited([replace(row, confidence=1.0) for row in rows], truth).assured == 0


def test_a_mistake_among_the_surest_does_not_spoil_the_rest():
    rows, truth = archive([False] * 1000)
    for row in sorted(draw_sample(rows), key=lambda row: -row.confidence)[:2]:
        truth[row.path] = "dog"
    assert audited(rows, truth).assured == 800


def test_the_promise_holds_for_a_model_that_is_just_short_everywhere():
    rows, truth = archive([at % 9 == 0 for at in range(400)])
    broken = 0
    for seed in range(200):
        ok = [row for row in audited(rows, truth, 80, seed, 0.9).rows if row.status == "ok"]
        broken += sum(truth[row.path] == "cat" for row in ok) < 0.9 * len(ok)
    assert 0 < broken <= 20


def test_too_few_checks_bring_advice_that_works():
    rows, truth = archive([False] * 1000)
    found = audited(rows, truth, 20)
    assert (found.assured, found.line) == (0, None)
    assert not any(row.status == "ok" for row in found.rows)
    assert audited(rows, truth, 20, target=found.instead.target).assured == found.instead.assured
    assert found.more_checks < 200
    assert audited(rows, truth, 20 + found.more_checks).assured > 0
    assert f"count={20 + found.more_checks}" in found.advice()[0]


def test_a_further_try_is_invited_only_at_the_assurance_that_it_has():
    rows, truth = archive([False] * 1000)
    assert "tries=2, and its assurance is 80%" in audited(rows, truth, 20).advice()[-1]
    answers = {row.path: truth[row.path] for row in draw_sample(rows, 100)}
    assert "(with 80% assurance)" in audit(rows, answers, 100, tries=2).sentence()
    with pytest.raises(ShotfitError, match="shows nothing"):
        audit(rows, answers, 100, tries=6)


def test_a_poor_model_is_not_promised_that_more_checks_will_do():
    found = audited(*archive([at % 3 == 0 for at in range(1000)]))
    assert (found.assured, found.more_checks) == (0, None)
    assert found.instead.target <= 0.6
    assert "unlikely to help" in found.advice()[0]


def test_checking_everything_gives_the_accuracy_itself():
    found = audited(*archive([at < 3 for at in range(30)]))
    assert (found.interval, found.known, found.advice()) == ((0.9, 0.9), 31, [])


def test_an_archive_of_strangers_assures_nothing():
    rows, truth = archive([False] * 300)
    rows = [replace(row, status="unsure", reason="like none") for row in rows[:300]]
    found = audited(rows, truth, 100)
    assert (found.assured, found.instead, found.more_checks) == (0, None, None)


def test_answers_may_be_spelled_loosely_and_none_of_these_is_a_mistake():
    rows = [Row(str(at), label, 0.9, "ok") for at, label in enumerate(["Tabby cat", 7, "a", "a"])]
    answers = {"0": "tabby_cat", "1": "7", "2": "None of these", "3": "fox"}
    with pytest.warns(ShotfitWarning, match="never answers 'fox', so"):
        found = audit(rows, answers)
    assert found.right == 2
    assert [row.label for row in found.rows] == ["Tabby cat", 7, "None of these", "fox"]


def test_answers_outside_the_sample_change_nothing():
    rows, truth = archive([at % 40 == 0 for at in range(1000)])
    with pytest.warns(ShotfitWarning, match="800 of the answers"):
        assert audit(rows, truth) == audited(rows, truth)


def test_part_of_the_sample_or_another_sample_is_refused():
    rows, truth = archive([False] * 1000)
    sample = paths(draw_sample(rows))
    with pytest.raises(ShotfitError, match=f"Only 199 of the 200 .* '{sample[7]}'"):
        audit(rows, {path: "cat" for path in sample if path != sample[7]})
    with pytest.raises(ShotfitError, match="None of the 200"):
        audit(rows, {path: "cat" for path in truth if path not in sample})

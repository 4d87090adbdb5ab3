"""A colleague's page, and what becomes of their answers."""

import json
import re
from dataclasses import astuple
from pathlib import Path

import pytest
from sitting import colour, known, renumber, teach

from shotfit import ShotfitError
from shotfit.project import Answered


def page_of(field, folder, count=None):
    field.save_page(page := folder / "page.html", count)
    text = page.read_text("utf-8")
    assert str(folder) not in text
    return json.loads(re.search('type="application/json">(.*?)</script>', text)[1])


def sent_back(data, folder, says=colour, places=slice(None)):
    """As the page's Download button writes it."""
    lines = [
        f"{own['path']},{says(own['path'])},1,known,,{data['stamp']},{own['id'].split()[0]}\n"
        for own in data["pictures"][places]
    ]
    header = "path,label,confidence,status,error,model,fingerprint\n"
    (table := folder / "answers.csv").write_text("".join([header, *lines]), "utf-8-sig")
    return table


def disputes(field):
    return [(Path(own.path).name, *astuple(own)[1:]) for own in field.disagreements()]


def test_a_checks_page_has_no_guess_and_its_answers_end_the_check(field, tmp_path):
    teach(field)
    check = field.check(0.8)
    assert field.save_page(tmp_path / "page.html") > check.progress.expected_more
    data = page_of(field, tmp_path, 18)
    names = [Path(own["path"]).name for own in data["pictures"]]
    assert names == [Path(path).name for path in check.ask(len(names))]
    assert {(own["state"], own["reason"], *own["guesses"]) for own in data["pictures"]} == {
        ("unlabelled", "")
    }
    assert data["classes"] == [["blue", 0], ["green", 0], ["red", 0]]

    field.take_answers(sent_back(data, tmp_path, places=slice(1, None)), "Ana")
    assert (check.passed, check.progress.answered) == (None, 0)  # The first is still unanswered.
    done = field.take_answers(sent_back(data, tmp_path), "Ana")
    assert (done, check.passed) == (Answered(taken=1, repeated=len(names) - 1), True)
    assert list(field.summary().checks[0].answerers) == ["Ana"]


def test_a_disagreement_is_shown_until_the_owner_settles_it(field, archive, tmp_path):
    teach(field)
    data, me = page_of(field, tmp_path, 5), field.project.history.who
    first, second, third, *rest = sorted(Path(own["path"]).name for own in data["pictures"])
    field.label({archive / first: "gold", archive / second: "gold", archive / third: colour(third)})
    before, table = known(field), sent_back(data, tmp_path)
    assert field.take_answers(table, " Ana ") == Answered(taken=2, agreed=1, disagreed=2)
    assert known(field) == before | {name: colour(name) for name in rest}
    assert field.summary().labellers == {me: 15, "Ana": 2}
    both = [(name, "gold", me, colour(name), "Ana") for name in (first, second)]
    assert disputes(field) == both

    field.label({archive / first: "gold", archive / second: colour(second)})
    assert field.take_answers(table, "ana") == Answered(repeated=5)
    assert (disputes(field), known(field)[first]) == ([], "gold")
    field.project.undo()
    assert disputes(field) == both
    field.project.undo()
    assert (disputes(field), known(field)) == ([], before)


def test_a_colleague_may_change_only_their_own_answers(field, archive, tmp_path):
    teach(field)
    data = page_of(field, tmp_path, 2)
    first, second = (Path(own["path"]).name for own in data["pictures"])
    field.take_answers(sent_back(data, tmp_path), "Ana")
    field.label({archive / first: colour(first)})
    other = sent_back(data, tmp_path, lambda _: "gold")
    assert field.take_answers(other, "Ben") == Answered(disagreed=2)
    assert "gold" not in field.classes
    assert field.take_answers(other, "Ana") == Answered(taken=1, disagreed=1)
    assert (known(field)[first], known(field)[second]) == (colour(first), "gold")
    assert [(own[0], own[-1]) for own in disputes(field)] == [(first, "Ana"), (first, "Ben")]


def test_answers_follow_moved_pictures_and_renamed_classes(field, archive, tmp_path):
    teach(field)
    table = sent_back(data := page_of(field, tmp_path, 9), tmp_path)
    names = [Path(own["path"]).name for own in data["pictures"]]
    (archive / names.pop()).unlink()
    wanted = {(archive / n).read_bytes(): colour(n).replace("red", "红") for n in names}
    renumber(sorted(archive.iterdir()))
    with field.edit() as draft:
        draft.rename("red", "红")
    assert field.take_answers(table, "Ana") == Answered(taken=8, lost=1)
    given = {(archive / name).read_bytes(): label for name, label in known(field).items()}
    assert wanted.items() <= given.items()
    assert sorted(field.classes) == ["blue", "green", "红"]


def test_guesses_that_were_accepted_in_a_batch_are_no_answers_to_a_check(field, tmp_path):
    teach(field)
    table = sent_back(page_of(field, tmp_path, 48), tmp_path)
    check = field.check(0.8)
    held = field.take_answers(table, "Ana").held
    assert (held > 0, check.passed, check.progress.answered) == (True, None, 0)
    check.stop()
    assert field.take_answers(table, "Ana").taken == held


def test_what_is_refused_changes_nothing(field, archive, tmp_path):
    before = teach(field)
    table = sent_back(page_of(field, tmp_path, 2), tmp_path)
    field.save_table(own := tmp_path / "own.csv")
    (other := tmp_path / "other.csv").write_text(
        re.sub("p[0-9a-f]{16}", "p" + "0" * 16, table.read_text("utf-8")), "utf-8"
    )
    for call, message in [
        (lambda: field.take_answers(table, " "), "whose answers"),
        (lambda: field.take_answers(own, "Ana"), "own.csv is not a table of answers"),
        (lambda: field.take_answers(other, "Ana"), "none of this archive's pictures"),
        (lambda: field.save_page(tmp_path / "page.html", 10**6), "1 to 1,000"),
        (lambda: field.save_page(archive / "red-0059.png"), "End its name in .html"),
    ]:
        with pytest.raises(ShotfitError, match=message):
            call()
    assert known(field) == before

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sitting import colour, opened, teach, write_archive

from shotfit.predictions.rows import SAMPLED, read_rows, read_stamped_rows

AUDIT = ("audit", "labels.csv", "--count", 60, "--target", 0.85)


@pytest.fixture
def sample(run, predicted):
    """The paths drawn from 150 guesses of 'cat', of which the 30 least sure are dogs."""
    rows = [
        (f"a/{'dog' if n >= 120 else 'cat'}/{n}.png", "cat", 1 - n / 400, "ok") for n in range(150)
    ]
    predicted([*rows, ("a/bad.png", "", "", "error")])
    Path("a/bad.png").unlink()
    assert "--count 60 --seed 0 --answers" in run(*AUDIT, "-o", "sample.csv").out
    return [row.path for row in read_rows("sample.csv")]


def count(label, paths):
    return sum(Path(path).parent.name == label for path in paths)


def answer(paths, name="answers.csv"):
    lines = (f"{Path(path).resolve()},{Path(path).parent.name},1,known,\n" for path in paths)
    Path(name).write_text("path,label,confidence,status,error\n" + "".join(lines))
    return "--answers", name


def test_from_the_sample_to_the_assured_rows(run, sample):
    assert {stamp for _, stamp in read_stamped_rows("sample.csv")} == {SAMPLED}
    run("review", "sample.csv", "-o", "check.html")
    said = run(*AUDIT, *answer(sample), "-o", "assured.csv").out
    rows = list(read_rows("assured.csv"))
    ok = [row.path for row in rows if row.status == "ok"]
    assert len(rows) == 151
    assert len(ok) >= 60
    assert count("cat", ok) >= 0.85 * len(ok)
    assert f"right on {count('cat', sample)} of the 60" in said
    assert f"60 by you, and {len(ok)} by the model, of which at least 85% are right" in said
    assert json.loads(run(*AUDIT, *answer(sample), "--json").out)["assured"] == len(ok)


def test_answers_come_as_any_data(run, sample):
    expected = run(*AUDIT, *answer(sample), "--json").out
    for path in sample:
        (folder := Path("copies", Path(path).parent.name)).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    rounds = *answer(sample[:20], "first.csv"), *answer(sample[20:], "second.csv")
    for answers in ("--answers", "a"), ("--answers", "copies"), rounds:
        assert run(*AUDIT, *answers, "--json").out == expected


def test_guesses_are_not_answers(run, sample):
    run("sort", "sample.csv", "-o", "sorted")
    for guesses in "sample.csv", "labels.csv", "sorted":
        assert "guesses, not answers" in run(*AUDIT, "--answers", guesses, code=2).err


def test_a_sample_corrected_in_a_spreadsheet_counts_once_its_rows_are_marked_known(run, sample):
    text = Path("sample.csv").read_text("utf-8")
    for path in sample:
        text = text.replace(f"{path},cat", f"{path},{Path(path).parent.name}")
    Path("edited.csv").write_text(text, "utf-8")
    assert "to 'known'" in run(*AUDIT, "--answers", "edited.csv", code=2).err  # the others
    Path("edited.csv").write_text(text.replace(",ok,", ",known,", 50), "utf-8")
    typed = count("dog", sample[50:])
    assert f"Only {50 + typed} of the 60" in run(*AUDIT, "--answers", "edited.csv", code=2).err
    Path("edited.csv").write_text(text.replace(",ok,", ",known,"), "utf-8")
    assert run(*AUDIT, "--answers", "edited.csv").out == run(*AUDIT, *answer(sample)).out


def test_refusals_write_nothing(run, sample):
    for arguments, message in [
        ((*AUDIT, *answer(sample[1:], "part.csv")), "Only 59 of the 60"),
        ((*AUDIT, *answer(sample), "--seed", 1), "proves nothing"),
        ((*AUDIT, *answer(sample), "--target", 95), "as in --target 0.95"),
        (("audit", "sample.csv", *answer(sample)), "is a sample"),
    ]:
        assert message in run(*arguments, "-o", "out.csv", code=2).err
        assert not Path("out.csv").exists()
    assert "also reads it" in run(*AUDIT, *answer(sample), "-o", "answers.csv", code=2).err
    assert "-o SAMPLE" in run(*AUDIT, code=2).err


def test_it_never_imports_torch(sample):
    command = [sys.executable, "-X", "importtime", "-m", "shotfit", *map(str, AUDIT)]
    done = subprocess.run([*command, *answer(sample)], capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert {"numpy", "torch"} & imported == {"numpy"}


def test_lines_that_lie_close_are_told_apart(run, predicted):
    predicted([(f"a/cat/{n}.png", "cat", round(1 - n / 1e6, 6), "ok") for n in range(150)])
    run(*AUDIT, "-o", "sample.csv")
    said = run(*AUDIT, *answer(row.path for row in read_rows("sample.csv"))).out
    lines = [line.split()[0] for line in said.splitlines() if line.startswith("0.9")]
    assert len(set(lines)) == len(lines) > 2
    assert lines[-1] == "0.999851"


def test_a_projects_check_goes_on_over_several_tables_until_it_stops(run, siglip):
    with opened(write_archive(Path("archive")), siglip) as project:
        teach(project.field())
    audit = "audit", project.path
    assert "by hand" in run(*audit).out
    assert "takes no --count" in run(*audit, "--count", 50, code=2).err
    run(*audit, "--target", 0.9, "-o", "sample.csv")
    run("review", "sample.csv", "-o", "check.html")
    lines = [f"{row.path},{colour(row.path)}\n" for row in read_rows("sample.csv")]
    Path("answers.csv").write_text("".join(["path,label\n", *lines[:15]]))
    assert "Go on with the check" in run(*audit, "--answers", "answers.csv").out
    said = run(*audit, "--target", 0.7, "--answers", "answers.csv", "-o", "assured.csv").out
    assert "27 by you, and 33 by the model, of which at least 70% are right" in said
    assert sum(row.status == "ok" for row in read_rows("assured.csv")) == 33
    assert len(json.loads(run(*audit, "--json").out)["checks"]) == 1

"""What review and sort make of a prediction file, and which rows come first."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from shotfit.archive.doubt import worth_checking
from shotfit.archive.predictions import Predictions
from shotfit.predictions.rows import Row

ROWS = [("a/1.png", "窗花", 0.9, "ok"), ("a/2.png", "dog", 0.25, "unsure")]


@pytest.mark.parametrize("seed", range(10))
def test_the_choice_of_rows(seed):
    draw = random.Random(seed)
    shares = [draw.random() for _ in range(draw.randint(1, 200))]
    rows = [
        Row(f"{n}.png", draw.choice("aaabbcde"), share, "ok" if share > 0.6 else "unsure")
        for n, share in enumerate(shares)
    ]
    limit, files = draw.randint(10, 250), {row.path: row.path for row in rows}
    chosen = worth_checking(Predictions(rows, files, ""), limit)
    assert chosen == worth_checking(Predictions(draw.sample(rows, len(rows)), files, ""), limit)
    assert len(set(chosen)) == min(limit, len(rows))
    for label in {row.label for row in rows}:
        assert max((r for r in rows if r.label == label), key=lambda r: r.confidence) in chosen


def test_a_file_saved_by_a_spreadsheet_gives_the_same_page(run, predicted):
    run("review", predicted(ROWS), "-o", "clean.html")
    header, *lines = Path("labels.csv").read_text("utf-8").replace(",", ";").splitlines()
    saved = [header, *(line.replace("0.", "0,") for line in reversed(lines)), ";;;;"]
    Path("labels.csv").write_bytes("\r\n".join(saved).encode("gb18030"))
    run("review", "labels.csv", "-o", "saved.html", "--encoding", "gb18030")  # one word is too few
    assert Path("saved.html").read_bytes() == Path("clean.html").read_bytes()


@pytest.mark.parametrize("command", [["review", "-o", "page.html"], ["sort", "-o", "sorted"]])
def test_from_another_folder_the_remedy_works(run, predicted, monkeypatch, command):
    Path("elsewhere").mkdir()
    predicted(ROWS, "elsewhere/labels.csv")
    monkeypatch.chdir("elsewhere")
    message = run(*command, "labels.csv", code=2).err
    assert all(words in message for words in ("a/1.png", "--images", "where predict ran"))
    assert run(*command, "labels.csv", "--images", "..").err == ""


def test_an_image_that_has_gone_is_named(run, predicted):
    predicted(ROWS)
    Path("a/2.png").unlink()
    printed = run("review", "labels.csv", "-o", "page.html", code=3)
    assert "2.png" in printed.err
    assert "1 of 2" in printed.out


@pytest.mark.parametrize(
    ("rows", "command", "message"),
    [
        (ROWS, "review labels.csv -o labels.csv", "End its name in .html"),
        (ROWS, "review labels.csv -o absent/page.html", "no folder absent"),
        (ROWS, "review absent.csv -o page.html", "Cannot read absent.csv"),
        (ROWS, "evaluate m a --report a/1.png", "End its name in .html"),
        (ROWS, "sort labels.csv -o a", "inside the archive"),
        (ROWS, "sort labels.csv -o labels.csv", "not an empty folder"),
        (ROWS, "sort labels.csv -o labels.csv/inside", "Cannot write"),
        ([], "sort labels.csv -o sorted", "no labelled images"),
        ([("a/1.png", "", 0.5, "ok")], "sort labels.csv -o sorted", "a/1.png has no label"),
        ([("a/1.png", "cat", 912345, "ok")], "review labels.csv -o page.html", "decimal point"),
        ([("a/1.png", "cat", "nan", "ok")], "review labels.csv -o page.html", "from 0 to 1"),
    ],
)
def test_mistakes_get_one_message_and_change_nothing(run, predicted, rows, command, message):
    predicted(rows)
    before = sorted(Path().rglob("*"))
    printed = run(*command.split(), code=2)
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize("command", [["review", "-o", "page.html"], ["sort", "-o", "sorted"]])
def test_it_needs_no_torch(predicted, command):
    arguments = [sys.executable, "-X", "importtime", "-m", "shotfit", *command, predicted(ROWS)]
    lines = subprocess.run(arguments, capture_output=True, check=True).stderr.splitlines()
    modules = {line.rpartition(b"|")[2].strip() for line in lines}
    assert b"PIL" in modules
    assert b"torch" not in modules

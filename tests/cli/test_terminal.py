"""Standard output as a terminal, a full disk, a closed pipe or an ASCII locale has it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import IMAGES, LABELS, fitted

from shotfit.predictions.rows import read_rows

NAME = "a\x1b]0;title\x07\r\n\x9b\u202eb"
SHOWN = r"a\x1b]0;title\x07\r\n\x9b\u202eb"


@pytest.fixture(scope="module")
def model(clip, tmp_path_factory):
    labels = [label.replace("red", "red\x1b[2J") for label in LABELS]
    fitted("probe", clip, IMAGES, labels).save(path := tmp_path_factory.mktemp("m") / "m")
    return path


def shotfit(*arguments, shell="", **settings):
    through = ["sh", "-c", f'exec "$@" {shell}', "sh"] if shell else []
    command = [*through, sys.executable, "-m", "shotfit", *arguments]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False, **settings)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such file names")
def test_a_terminal_gets_no_control_characters_and_files_get_true_names(
    run, model, test, monkeypatch
):
    Path("archive").mkdir()
    shutil.copy(test / "red/08.png", f"archive/{NAME}.png")
    Path(f"archive/{NAME}.jpg").touch()
    assert f"{NAME}.png" in run("predict", model, "archive", code=3).out

    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: False)  # no progress bar
    printed = [
        run("predict", model, "archive", code=3),
        run("predict", model, "archive", "-o", "\x1b[2J.csv", code=3),
        run("sort", "\x1b[2J.csv", "-o", "sorted", "--dry-run", code=3),
        run("info", model),
        run("info", NAME, code=2),
    ]
    for text in map("".join, printed):
        assert not re.search("[\x00-\x09\x0b-\x1f\x9b\u202e]", re.sub("\x1b\\[[01]m", "", text))
        assert SHOWN in text or r"red\x1b[2J" in text
    labels = {row.path: row.label for row in read_rows("\x1b[2J.csv")}
    assert labels[f"archive/{NAME}.png"] == "red\x1b[2J"


@pytest.mark.skipif(sys.platform != "linux", reason="there is no /dev/full")
@pytest.mark.parametrize("command", ["--help", "sort labels.csv -o sorted"])
def test_a_full_standard_output_gets_one_message(predicted, command):
    predicted([("1.png", "cat", 1, "ok")])
    result = shotfit(*command.split(), shell="> /dev/full")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "standard output: No space left" in result.stderr


def test_a_reader_that_has_left_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    result = shotfit("--help", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.skipif(not shutil.which("sh"), reason="there is no sh on PATH")
def test_a_command_works_with_both_streams_closed(predicted):
    table = predicted([("1.png", "cat", 1, "ok")])
    assert shotfit("sort", table, "-o", "sorted", shell=">&- 2>&-").returncode == 0
    assert Path("sorted/cat/1.png").exists()


def test_rows_are_not_printed_to_a_closed_output(run, model, test, monkeypatch):
    monkeypatch.setattr(sys, "__stdout__", None)
    assert "Name a file with -o" in run("predict", model, test, code=2).err


@pytest.mark.skipif(os.name == "nt", reason="Windows has no ASCII locale")
def test_an_ascii_locale_keeps_every_name(predicted):
    table = predicted([("剪纸/é.png", "窗花", 1, "ok")])
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = shotfit("sort", table, "-o", "sorted", env=ascii_only, stdout=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (0, "")
    assert "窗花" in result.stdout
    assert Path("sorted/窗花/é.png").exists()

"""The commands lead a newcomer from one to the next."""

import csv
import re
import shlex
import sys
from pathlib import Path

import pytest
import tiny

from shotfit.cli import app
from shotfit.cli.steps import typed

ARCHIVE = "Ann's scans"


def label(shown, download):
    """Does on the review page as the folders' names say."""
    with Path(shown).open(encoding="utf-8-sig") as file:
        paths = [Path(row["path"]) for row in csv.DictReader(file)]
    Path(download).write_text("".join(f"{path},{path.parent.name}\n" for path in paths))


def test_pasting_each_next_command_leads_from_no_labels_to_sorted_folders(run, siglip, monkeypatch):
    monkeypatch.setattr("shotfit.backbones.hub.cached_copies", lambda *_: [siglip])
    tiny.write_folder(Path(ARCHIVE), shots=90)

    def paste(printed, command):
        words = shlex.split(re.search(rf"^  shotfit ({command} .*)", printed.out, re.M)[1])
        return run(*(ARCHIVE if word == "FOLDER" else word for word in words))

    page = paste(run("suggest", ARCHIVE, "--count", 12, "-o", "to label.csv"), "review")
    label("to label.csv", "corrections.csv")
    drawn = paste(paste(paste(page, "fit"), "predict"), "audit")
    assert "--answers" in paste(drawn, "review").out
    label("sample.csv", "answers.csv")
    paste(paste(drawn, "audit"), "sort")
    assert [len(list(Path("sorted", colour).iterdir())) for colour in tiny.COLOURS] == [90] * 3


def test_off_the_path_the_next_command_is_spelled_as_this_one_was(monkeypatch):
    monkeypatch.setattr(sys, "argv", [".venv/bin/shotfit", "demo"])
    monkeypatch.setenv("PATH", "")
    assert typed("teach", "digits") == ".venv/bin/shotfit teach digits"


@pytest.mark.parametrize("command", [command.name for command in app.registered_commands])
def test_help_has_no_jargon(run, command):
    jargon = r"held.out|\bfolds?\b|collapse|logit|tower|token|embedding"
    assert re.findall(jargon, run(command, "--help").out) == []


@pytest.mark.parametrize(("begun", "offered"), [("te", "teach"), ("sort --dr", "--dry-run")])
def test_tab_completes_commands_and_flags(run, monkeypatch, begun, offered):
    monkeypatch.setenv("_SHOTFIT_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"shotfit {begun}")
    monkeypatch.setenv("COMP_CWORD", str(len(begun.split())))
    assert run().out.split() == [offered]

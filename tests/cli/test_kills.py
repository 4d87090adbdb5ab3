"""A command that is stopped at any line, and run again, loses nothing and doubles nothing."""

import contextlib
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from killing import lines_run
from safetensors.torch import load_file
from sweeps import sweep

from shotfit.predictions.rows import read_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def stopped(command, draw, how=None):
    """Runs the command, and kills or signals it at a random line of the code that writes."""
    shutil.copytree(".", "../rehearsal", symlinks=True)
    with contextlib.chdir("../rehearsal"):
        lines = lines_run(command)
    shutil.rmtree("../rehearsal")
    lines_run(command, draw.randrange(1, lines), how)


@pytest.fixture
def desk(run, test, monkeypatch):
    shutil.copytree(test, "desk/archive")
    monkeypatch.chdir("desk")


def answers(path):
    return sorted((row.path, row.label, row.status) for row in read_rows(path))


def files(folder):
    found = filter(Path.is_file, Path(folder).rglob("*"))
    return {path.relative_to(folder): path.read_bytes() for path in found}


@pytest.mark.parametrize("seed", sweep(range(12), 0, 1, 2, 3))
def test_predict(run, desk, model, seed):
    draw = random.Random(seed)
    output = Path(draw.choice(["rows.csv", "rows.jsonl"]))
    before = ["nothing", "a catalogue", "a finished file", "a replaced image"][seed % 4]
    Path("archive/cut.png").write_bytes(b"")
    command = ["predict", model, "archive", "-o", output]
    if before == "a catalogue":
        output.write_text("my catalogue")
    elif before != "nothing":
        run("predict", model, "archive/red", "-o", output)
    if before == "a replaced image":
        shutil.copy("archive/blue/00.png", "archive/red/08.png")
        command.append("--resume")

    stopped(command, draw)
    is_unbegun = before == "a catalogue" and not Path(f"{output}.partial").exists()
    run(*command, *["--resume"] * (not is_unbegun), code=3)
    run("predict", model, "archive", "-o", "../unbroken.csv", code=3)
    assert answers(output) == answers("../unbroken.csv")
    kept = [path.read_text() for path in Path().glob("*.earlier*")]
    assert kept == ["my catalogue"] * (before == "a catalogue")
    assert not [*Path().glob("*.partial"), *Path().rglob(".*")]


@pytest.mark.parametrize("seed", sweep(range(6), 0, 1))
def test_predict_with_a_state(run, desk, model, seed):
    command = ["predict", model, "archive", "--adapt", "tda", "--precision", "fp32", "--resume"]
    run(*command, "-o", "../unbroken.csv", "--state", "../unbroken")
    command += ["-o", "rows.csv", "--state", "state"]
    stopped(command, random.Random(seed), [signal.SIGINT, signal.SIGTERM][seed % 2])
    run(*command)
    assert answers("rows.csv") == answers("../unbroken.csv")
    torch.testing.assert_close(load_file("state"), load_file("../unbroken"), atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", sweep(range(12), 0, 1, 2, 3))
def test_sort(run, desk, predicted, seed):
    draw = random.Random(seed)
    rows = [(f"{n % 3}/{n // 3}.png", draw.choice("ab"), 1, "ok") for n in range(9)]
    predicted(rows)
    for path, *_ in draw.sample(rows, 4):
        Path(path).with_suffix(".xmp").write_text(path)
    flags = ["--link"] * (seed % 3 == 0)
    if seed % 2:
        first = predicted(draw.sample(rows, 4), "first.csv", pictures=False)
        run("sort", first, "-o", "sorted", *flags)
        run("sort", first, "-o", "../unbroken", *flags)

    stopped(["sort", "labels.csv", "-o", "sorted", *flags], draw)
    for folder in "sorted", "../unbroken":
        assert run("sort", "labels.csv", "-o", folder, *flags).err == ""
    assert files("sorted") == files("../unbroken")
    assert len(files("sorted")) == 9 + 4 + 1
    for path, label, *_ in rows:
        assert [*files(f"sorted/{label}").values()].count(Path(path).read_bytes()) == 1


@pytest.mark.parametrize("seed", range(2))
def test_fit(run, desk, clip, seed):
    command = ["fit", "archive", "--backbone", clip, "--method", "promptsrc", "--precision", "fp32"]
    for setting in "warm_epochs=1", "epochs=3", "settle_epochs=1", "templates=1":
        command += ["--set", setting]
    run(*command, "-o", "../unbroken")
    stopped([*command, "-o", "model"], random.Random(seed))
    was_kept = Path("model.checkpoint").exists()
    assert ("Going on from model.checkpoint" in run(*command, "-o", "model").err) == was_kept
    assert Path("model").read_bytes() == Path("../unbroken").read_bytes()
    assert not [*Path().glob("*.checkpoint"), *Path().glob(".*.lock")]


def test_a_polite_kill_leaves_no_temporary_file(run, predicted):
    program = (
        "import os, signal; from shotfit.cli import main; "
        "os.fsync = lambda _: signal.raise_signal(signal.SIGTERM); main()"
    )
    tag = "tag", predicted([("archive/1.png", "cat", 1, "ok")]), "--xmp"
    assert subprocess.run([sys.executable, "-c", program, *tag], check=False).returncode == 143
    assert [path.name for path in Path("archive").iterdir()] == ["1.png"]


def test_training_outlasts_a_model_that_cannot_be_saved(run, desk, clip, monkeypatch):
    command = ["fit", "archive", "--backbone", clip, "--method", "coop", "--set", "epochs=1"]
    with monkeypatch.context() as stopping:
        stopping.setattr("shotfit.saving.models.save", lambda *_: sys.exit(9))
        run(*command, "-o", "model", code=9)
    assert "after epoch 1 of 1." in run(*command, "-o", "model").err

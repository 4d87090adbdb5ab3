"""predict's promises to an archive: the user's own labels stay, and a kill loses nothing."""

import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from sweeps import slow
from tiny import write_folder

from shotfit.predictions.rows import Row, read_rows


@pytest.fixture
def predict(run, model, test):
    """Labels a copy of the test images, and gives the rows by file name."""
    shutil.copytree(test, "archive")

    def predict(*flags, output="rows.csv"):
        run("predict", model, "archive", "-o", output, *flags)
        return {Path(row.path).name: row for row in read_rows(output)}

    return predict


def known(name, label):
    return Row(str(next(Path("archive").rglob(name))), label, 1.0, "known")


def test_known_labels_stay_however_the_path_is_spelled(predict):
    plain = predict("--top", 2)
    Path("notes").mkdir()
    Path("notes/mine.csv").write_text(
        "image,label\n..\\archive\\red\\..\\blue\\00.png,RED\n"
        f"{Path('archive/green/03.png').absolute()},gold\n../archive/red/08.png,blue\n"
    )
    Path("later/green").mkdir(parents=True)
    Path("later/green/link.png").symlink_to(Path("archive/red/08.png").absolute())
    labelled = predict("--top", 2, "--known", "notes/mine.csv", "--known", "later")
    own = {"00.png": "red", "03.png": "gold", "08.png": "green"}
    assert list(labelled) == list(plain)
    for name, row in labelled.items():
        if name in own:
            assert row == known(name, own[name])
        else:
            assert (row.label, row.status) == (plain[name].label, plain[name].status)


def test_known_takes_a_catalogue_as_fit_does(predict):
    Path("catalogue.csv").write_text("编号;题材\n04;窗花\n", "gb18030")
    flags = ["--images", "archive", "--columns", "编号,题材", "--encoding", "gb18030"]
    assert predict("--known", "catalogue.csv", *flags)["04.png"] == known("04.png", "窗花")


def test_every_image_may_be_known(predict):
    assert {row.status for row in predict("--known", "archive").values()} == {"known"}


def test_labels_that_reach_no_row_get_a_warning(run, model, train, test):
    Path("mine.csv").write_text(f"image,label\n{train / 'red/08.png'},red\ntypo.png,red\n")
    missing, unused = run("predict", model, test, "--known", "mine.csv").err.splitlines()
    assert "typo.png" in missing
    assert "none of these images" in unused


@pytest.mark.parametrize("output", ["rows.csv", "rows.jsonl"])
def test_resuming_keeps_known_labels_and_refuses_stale_rows(run, model, predict, output):
    Path("mine.csv").write_text("image,label\narchive/blue/00.png,-7\narchive/red/08.png,blue\n")
    whole = predict("--known", "mine.csv", output=output)
    Path(output).write_bytes(Path(output).read_bytes()[:300])
    resumed = predict("--known", "mine.csv", "--resume", output=output)
    assert [row.label for row in resumed.values()] == [row.label for row in whole.values()]
    assert resumed["08.png"] == known("08.png", "blue")

    before = Path(output).read_bytes()
    for stale in "archive/blue/00.png,red", "archive/blue/01.png,blue":
        Path("mine.csv").write_text(f"image,label\n{stale}\n")
        command = ["predict", model, "archive", "-o", output, "--known", "mine.csv", "--resume"]
        assert "without --resume" in run(*command, code=2).err
    assert Path(output).read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--columns a,b", "Give it as --known"),
        ("--known absent.csv", "absent.csv"),
        ("--known mine.csv -o ./mine.csv", "also reads it"),
        ("--ray local --adapt tda", "depends on the others, so --ray"),
        ("--ray local --adapt stata", "depends on the others, so --ray"),
    ],
)
def test_mistakes(run, model, test, flags, message):
    Path("mine.csv").write_text(table := f"image,label\n{test / 'red/08.png'},red\n")
    assert message in run("predict", model, test, *flags.split(), code=2).err
    assert Path("mine.csv").read_text() == table


def test_a_resumed_shuffle_keeps_its_order(predict):
    whole = predict("--shuffle")
    Path("rows.csv").write_bytes(Path("rows.csv").read_bytes()[:200])
    assert list(predict("--shuffle", "--resume")) == list(whole)


@pytest.mark.parametrize(("seed", "name"), [(0, "rows.csv"), slow(1, "rows.jsonl")])
def test_a_run_killed_at_random_and_resumed_equals_an_unbroken_one(run, model, seed, name):
    write_folder(Path("archive"), shots=200, seed=2)
    Path("archive/red/cut.png").write_bytes(b"")
    command = ["predict", model, "archive", "--precision", "fp32", "--no-cache", "-o"]
    run(*command, unbroken := Path(f"unbroken-{name}"), code=3)
    output, size = Path(name), unbroken.stat().st_size
    moment = random.Random(seed).randrange(1, size // 4)

    arguments = [sys.executable, "-m", "shotfit", *map(str, command), name]
    with subprocess.Popen(arguments, env=os.environ | {"OMP_NUM_THREADS": "1"}) as process:
        while not (output.exists() and output.stat().st_size >= moment):
            assert process.poll() is None
            time.sleep(0.001)
        process.kill()
    assert moment <= output.stat().st_size < size

    run(*command, output, "--resume", code=3)
    # Resuming moves the batches, which may change a sum's last digit.
    for row, twin in zip(read_rows(output), read_rows(unbroken), strict=True):
        assert (row.path, row.label, row.status) == (twin.path, twin.label, twin.status)
        assert row.confidence == pytest.approx(twin.confidence, abs=1e-5)

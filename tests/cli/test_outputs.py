"""What a command's output may replace, and what --resume keeps."""

import os
import shutil
import time
import warnings
from pathlib import Path

import pytest
import torch

from shotfit.export import is_exported
from shotfit.outputs import write_output
from shotfit.predictions.rows import read_rows
from shotfit.predictions.writer import open_rows


@pytest.fixture
def predict(run, model, test):
    shutil.copytree(test, "archive")

    def predict(*flags, images="archive", output="rows.csv", code=0):
        return run("predict", model, images, "-o", output, *flags, code=code)

    return predict


@pytest.fixture
def commands(run, predicted, model, clip, test):
    """By the name of its output, each kind of command."""
    torch.save({"state_dict": {"ctx": torch.zeros(4, 32)}}, "checkpoint")
    Path("classes.csv").write_text("label\nred\nblue\n")
    return {
        "out.csv": ["predict", model, test],
        "out.jsonl": ["predict", model, test],
        "out.html": ["review", predicted([("a/1.png", "cat", 0.9, "ok")])],
        "out": ["import", "checkpoint", "--classes", "classes.csv", "--backbone", clip],
    }


def set_aside():
    return {path.name: path.read_bytes() for path in Path().glob("*.earlier*")}


def labels(path="rows.csv"):
    return sorted((Path(row.path).name, row.label) for row in read_rows(path))


def age(*paths, seconds=60):
    for path in paths:
        os.utime(path, (then := Path(path).stat().st_mtime - seconds, then))


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.html", "out"])
def test_a_strange_file_is_set_aside_and_an_earlier_output_is_replaced(run, commands, name):
    output, kept = Path(name), {}
    for mark in ".earlier", ".earlier-2":
        output.write_bytes(mine := f"my catalogue{mark}".encode())
        kept[aside := f"out{mark}{output.suffix}"] = mine
        assert f"kept as {aside}" in run(*commands[name], "-o", name).err
    Path("classes.csv").write_text("label\ngreen\nblue\n")
    flags = ["--top", 2] if commands[name][0] == "predict" else []
    commands["out.html"][1] = Path("labels.csv").rename("other.csv")
    before = output.read_bytes()
    assert "kept as" not in run(*commands[name], "-o", name, *flags).err
    assert output.read_bytes() != before
    assert set_aside() == kept


def test_an_exported_graph_is_replaced_but_another_is_set_aside(run):
    onnx = pytest.importorskip("onnx")
    for key, kept in ("shotfit_version", []), ("version", ["m.earlier.onnx"]):
        onnx.helper.set_model_props(graph := onnx.ModelProto(), {key: "1"})
        onnx.save(graph, "m.onnx")
        with warnings.catch_warnings(action="ignore"):
            write_output(Path("m.onnx"), b"a newer graph", is_exported)
        assert list(set_aside()) == kept


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_refused_under_any_name(run, commands, link):
    link("classes.csv", "out.csv")
    for command in [*commands["out.csv"], "--classes", "classes.csv"], commands["out"]:
        assert "also reads it, as classes.csv" in run(*command, "-o", "out.csv", code=2).err
    assert Path("classes.csv").read_text() == "label\nred\nblue\n"


def test_the_rows_and_the_state_cannot_share_a_file(predict):
    assert "also reads it" in predict("--adapt", "tda", "--state", "./rows.csv", code=2).err


def test_nothing_is_set_aside_by_a_command_that_fails(predict):
    Path("rows.csv").write_text("my catalogue")
    predict("--adapt", "tpt", "--set", "oracle=true", code=2)
    assert Path("rows.csv").read_text() == "my catalogue"
    assert sorted(path.name for path in Path().iterdir()) == ["archive", "rows.csv"]


EDITS = {
    "a label typed over": lambda text: text.replace(",red,", ",blue,", 1),
    "a note typed": lambda text: text.replace(",ok,,", ",ok,ask Ann,", 1),
    "a column added": lambda text: text.replace("\n", ",note\n"),
    "saved by Excel": lambda text: text.replace("\n", "\r\n"),
    "a row added": lambda text: f"{text}new.png,red,,,,,\n",
    "corrections": lambda _: '\ufeffpath,label,confidence,status,error\n"a.png","red",1,known,\n',
}


@pytest.mark.parametrize("edit", EDITS)
def test_predictions_that_hold_somebodys_work_are_set_aside(predict, edit):
    predict()
    mine = EDITS[edit](Path("rows.csv").read_bytes().decode()).encode()
    Path("rows.csv").write_bytes(mine)
    predict()
    assert set_aside() == {"rows.earlier.csv": mine}


def test_predictions_of_an_earlier_format_are_kept_since_they_would_not_show_a_typed_label(predict):
    half = Path(__file__).parents[1] / "saved/format-1/half.csv"
    Path("rows.csv").write_bytes(old := half.read_bytes().rpartition(b"\n")[0] + b"\n")
    predict()
    assert len(labels()) == 9
    assert set_aside() == {"rows.earlier.csv": old}


def test_resuming_through_a_link_or_from_another_folder_adds_nothing(predict, monkeypatch):
    predict()
    before = Path("rows.csv").read_bytes()
    Path("link").symlink_to("archive")
    assert "no new images" in predict("--resume", images="link").out
    monkeypatch.chdir("archive")
    assert "no new images" in predict("--resume", images=".", output="../rows.csv").out
    assert Path("../rows.csv").read_bytes() == before


@pytest.mark.parametrize("flags", [[], ["--no-cache"]])
@pytest.mark.parametrize("output", ["rows.csv", "rows.jsonl"])
def test_a_replaced_image_is_labelled_again(predict, flags, output):
    predict(*flags, output=output)
    wanted = sorted((dict(labels(output)) | {"08.png": "blue"}).items())
    time.sleep(0.05)  # for a tick of the disk's clock
    shutil.copy2("archive/blue/00.png", "archive/red/08.png")  # with the older date
    assert "08.png" in predict("--resume", *flags, output=output).err
    assert labels(output) == wanted
    assert "no new images" in predict("--resume", *flags, output=output).out
    assert not set_aside()


def test_a_replaced_image_is_not_forgotten_while_others_are_added(predict):
    predict(images="archive/red")
    shutil.copy2("archive/blue/00.png", "archive/red/08.png")
    predict("--resume", images="archive/green")
    predict("--resume")
    assert ("08.png", "blue") in labels()


def test_resuming_keeps_a_typed_label_and_drops_doubled_rows(predict):
    predict()
    header, *rows = Path("rows.csv").read_bytes().splitlines(keepends=True)
    Path("rows.csv").write_bytes(b"".join([header, *rows, rows[0].replace(b",blue,", b",plum,")]))
    predict("--resume")
    assert len(labels()) == 9
    assert ("00.png", "plum") in labels()


def test_resumed_error_rows_give_exit_3_until_the_file_is_mended(predict):
    Path("archive/cut.png").write_bytes(b"")
    predict(code=3)
    assert "cut.png: the file is empty" in predict("--resume", code=3).err
    predict("--resume", images="archive/red")
    shutil.copy("archive/red/08.png", "archive/cut.png")
    predict("--resume")
    assert [label for name, label in labels() if name == "cut.png"] == ["red"]


@pytest.mark.parametrize("older", ["rows.csv", "rows.csv.partial"])
@pytest.mark.parametrize("flags", [[], ["--min-confidence", 0.1]])
def test_a_partial_file_never_takes_rows_from_a_finished_one(predict, older, flags):
    predict(*flags, images="archive/red", output="part.csv")
    predict()
    wanted = labels()
    Path("part.csv").rename("rows.csv.partial")
    age(older)
    predict("--resume", "--no-cache", images="archive/red")
    assert labels() == wanted
    assert Path("rows.csv.partial").exists() == bool(flags)


def test_a_file_finished_later_by_another_model_is_set_aside(predict):
    predict(images="archive/red", output="part.csv")
    predict("--min-confidence", 0.1)
    finished = Path("rows.csv").read_bytes()
    age(Path("part.csv").rename("rows.csv.partial"))
    predict("--resume")
    assert set_aside() == {"rows.earlier.csv": finished}


def test_a_second_writer_is_refused(predict):
    Path("link.csv").symlink_to("rows.csv")
    with open_rows(Path("rows.csv"), model="m"):
        for output in "rows.csv", "link.csv":
            assert "Another shotfit" in predict("--resume", output=output, code=2).err
    predict()
    assert sorted(path.name for path in Path().iterdir()) == ["archive", "link.csv", "rows.csv"]


def test_rows_without_their_state_are_not_resumed(predict):
    predict("--adapt", "tda", images="archive/red")
    assert "was not saved" in predict("--adapt", "tda", "--state", "s", "--resume", code=2).err

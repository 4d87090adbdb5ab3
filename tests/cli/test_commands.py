import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.fixture(scope="module")
def model(clip, train, tmp_path_factory):
    import shotfit

    shotfit.Classifier(backbone=clip).fit(train).save(path := tmp_path_factory.mktemp("m") / "m")
    return path


def rows(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def test_fit_evaluate_predict_and_info(run, clip, train, test):
    fit = run("fit", train, "-o", "m", "--backbone", clip)
    assert "95% interval" in fit.out
    assert fit.err == ""
    assert "100.0%" in run("evaluate", "m", test).out
    result = json.loads(run("evaluate", "m", test, "--json").out)
    assert (result["accuracy"], result["macro_f1"], result["images"]) == (1, 1, 9)
    assert result["per_class"]["red"]["images"] == 3
    run("predict", "m", test, "-o", "labels.csv")
    saved = rows(Path("labels.csv").read_text("utf-8"))
    assert list(saved[0])[:5] == ["path", "label", "confidence", "status", "error"]
    assert [row["label"] for row in saved] == [Path(row["path"]).parent.name for row in saved]
    assert rows(run("predict", "m", test).out) == saved
    assert "green" in run("info", "m").out


def test_fit_takes_shots_options_and_a_seed(run, clip, train):
    command = ["fit", train, "-o", "m", "--backbone", clip, "--method", "coop", "--json"]
    made = json.loads(run(*command, "--shots", 2, "--seed", 5, "--set", "coop.epochs=1").out)
    assert (made["images"], made["options"]["epochs"], made["estimated_accuracy"]) == (6, 1, None)
    saved = json.loads(run("info", "m", "--json").out)
    assert (saved["method"], saved["parameters"], saved["training"]["seed"]) == ("coop", 4 * 32, 5)


def test_classes_alone_make_a_zero_shot_model(run, clip, test):
    Path("classes.csv").write_text("label,description\n甲,red\n[乙],blue\n", "utf-8")
    run("fit", "--classes", "classes.csv", "-o", "m", "--backbone", clip)
    assert "[乙]" in run("info", "m").out
    first = rows(run("predict", "m", test, "--top", 5).out)[0]
    assert {first["label"], first["label_2"]} == {"甲", "[乙]"}


def test_classes_on_predict_are_the_list_to_choose_from(run, model, test):
    Path("some.txt").write_text("RED\ngold\n")
    labelled = rows(run("predict", model, test / "red", "--classes", "some.txt", "--top", 3).out)
    assert {(row["label"], row["label_2"]) for row in labelled} == {("red", "gold")}


def test_min_confidence_sets_the_line(run, clip, test):
    run("fit", test, "--method", "zeroshot", "--backbone", clip, "-o", "m")
    statuses = [
        {row["status"] for row in rows(run("predict", "m", test, "--min-confidence", p).out)}
        for p in (0, 1)
    ]
    assert statuses == [{"ok"}, {"unsure"}]


def test_an_unreadable_image_is_named_and_the_rest_go_on(run, clip, train):
    data = shutil.copytree(train, "data")
    Path(data, "red", "cut.png").write_bytes((train / "blue" / "00.png").read_bytes()[:200])
    for command in ["fit", data, "-o", "m", "--backbone", clip], ["evaluate", "m", data]:
        assert "cut.png" in run(*command, code=3).err
    printed = run("predict", "m", data, code=3)
    assert "cut.png" in printed.err
    assert [row["status"] for row in rows(printed.out)].count("error") == 1


def test_resume_adds_only_new_images_and_refuses_other_settings(run, model, test):
    run("predict", model, test / "blue", "-o", "rows.jsonl")
    run("predict", model, test, "-o", "rows.jsonl", "--resume")
    paths = [json.loads(line)["path"] for line in Path("rows.jsonl").read_text().splitlines()]
    assert paths == [str(path) for path in sorted(test.glob("*/*"))]
    run("predict", model, test, "-o", "rows.jsonl", "--resume", "--min-confidence", 0.1, code=2)


def test_a_state_file_carries_a_stream_into_the_next_run(run, model, test):
    def labelled(*arguments):
        return rows(run("predict", model, *arguments, "--adapt", "tda").out)

    parts = labelled(test / "blue", "--state", "s") + labelled(test / "red", "--state", "s")
    assert parts == labelled(test / "blue", test / "red")
    in_order, mixed = (
        [row["path"] for row in labelled(test, *flag)] for flag in ([], ["--shuffle"])
    )
    assert in_order == sorted(mixed) != mixed


def test_evaluate_adapts(run, model, test):
    command = ["evaluate", model, test, "--adapt", "tpt", "--json"]
    assert (
        json.loads(run(*command, "--set", "tpt.views=2", "--set", "oracle=true").out)["images"] == 9
    )


def test_import(run, clip, test):
    torch.save({"state_dict": {"ctx": torch.zeros(4, 32)}}, "model.pth.tar-1")
    Path("classes.txt").write_text("red\nblue\ngreen\n")
    run("import", "model.pth.tar-1", "--classes", "classes.txt", "--backbone", clip, "-o", "m")
    assert "model.pth.tar-1" in run("info", "m").out
    assert len(rows(run("predict", "m", test).out)) == 9


def test_methods(run):
    listing = json.loads(run("methods", "--json").out)
    assert listing["methods"]["coop"]["options"]["position"]["default"] == "end"
    assert all(name in run("methods").out for name in ("promptsrc", "dynaprompt"))
    assert "buffer" in run("methods", "dynaprompt").out


def test_demo(run, clip):
    printed = run("demo", "--backbone", clip).out
    assert all(words in printed for words in ("zero-shot", "fitted", "shotfit teach FOLDER"))
    assert len(list(Path("shotfit-demo/train").iterdir())) == 10


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit empty -o m", "empty holds no images"),
        ("fit single -o m", "only one class, 'red'"),
        ("fit absent -o m", "absent"),
        ("fit -o m", "Give a folder"),
        ("fit TRAIN -o m --method cop", "Did you mean 'coop'"),
        ("fit TRAIN -o m --method maple --set dept=3", "Did you mean 'depth'"),
        ("fit TRAIN -o absent/m", "no folder absent"),
        ("fit TRAIN -o empty", "it is a folder"),
        ("fit TRAIN -o single/red/08.png", "never replaces"),
        ("fit TRAIN -o m --columns file,", "takes headings"),
        ("predict absent TRAIN", "no model file"),
        ("predict MODEL empty", "no images"),
        ("predict MODEL TRAIN -o rows.txt", ".csv or .jsonl"),
        ("predict MODEL TRAIN --set views=2", "--adapt"),
        ("predict MODEL TRAIN --adapt tpt --set oracle=true", "only evaluate"),
        ("predict MODEL TRAIN --adapt zero --state s", "online adaptation"),
        ("predict MODEL TRAIN --adapt tda -o r.csv --resume", "depends on the others"),
        ("evaluate MODEL TRAIN --adapt dynapromt", "Did you mean 'dynaprompt'"),
        ("methods mapel", "Did you mean 'maple'"),
    ],
)
def test_mistakes_get_one_message_and_change_nothing(run, train, model, command, message):
    Path("empty").mkdir()
    shutil.copytree(train / "red", "single/red")
    printed = run(*({"TRAIN": train, "MODEL": model}.get(w, w) for w in command.split()), code=2)
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert sorted(path.name for path in Path().iterdir()) == ["empty", "single"]


def test_an_interruption_exits_130(run, model, test, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("shotfit.stream.Stream._rows", interrupt)
    assert "Traceback" not in run("predict", model, test, code=130).err


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "shotfit", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    assert all(line.startswith("import time:") for line in lines), "a library is chattering"
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_has_no_escaped_brackets(run):
    assert "[required]" in run("predict", "--help").out.replace("\\[", "")


def test_help_does_not_import_torch():
    modules = imported_by("fit", "--help")
    assert "typer" in modules
    assert "torch" not in modules


def test_predict_does_not_import_transformers_or_scikit_learn(model, test):
    modules = imported_by("predict", model, test)
    assert "torch" in modules
    assert not modules & {"transformers", "sklearn"}

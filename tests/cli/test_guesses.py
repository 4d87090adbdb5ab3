"""A guess never becomes a label, and a label never gives way to one."""

import csv
import itertools
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import shotfit
from shotfit.datasets.sources import read_dataset, read_labels
from shotfit.predictions.rows import Row, read_rows
from shotfit.predictions.writer import open_rows

pytestmark = pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")

TAGGED = "--columns", "image,shotfit label"


@pytest.fixture
def predict(run, model, test):
    """labels.csv has been written once. Gives the known labels of a new run, by file name."""
    shutil.copytree(test, "archive")

    def predict(*flags, output="labels.csv", images="archive"):
        run("predict", model, images, "-o", output, *flags)
        return known(output)

    predict()
    return predict


def known(table):
    return {Path(row.path).name: row.label for row in read_rows(table) if row.status == "known"}


def owners(*sources, **options):
    data = read_labels(sources, **options)
    pairs = zip(data.images, data.targets, strict=True)
    return {Path(image).name: data.classes[target].label for image, target in pairs}


def edit(table, name, **cells):
    """As in a spreadsheet, which writes the whole file anew."""
    with Path(table).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with Path(table).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(
            r | cells if Path(r.get("path") or r["image"]).name == name else r for r in rows
        )


def test_known_takes_no_guess_in_any_order(predict):
    Path("mine.csv").write_text("image,label\narchive/red/08.png,plum\n")
    assert predict("--known", "labels.csv", output="a.csv") == {}
    for number, tables in enumerate(itertools.permutations(["mine.csv", "labels.csv"])):
        flags = [word for table in tables for word in ("--known", table)]
        assert predict(*flags, output=f"{number}.csv") == {"08.png": "plum"}
        data = read_dataset(tables, "train")
        assert (
            data.classes[data.targets[data.images.index(str(Path("archive/red/08.png")))]].label
            == "plum"
        )
        assert len(data.guessed) == 8


def test_suggest_asks_about_pictures_that_have_only_a_guess(run, predict, clip):
    edit("labels.csv", "08.png", status="known")
    run("suggest", "archive", "--known", "labels.csv", "--backbone", clip, "-o", "next.csv")
    assert {Path(row.path).stem for row in read_rows("next.csv")} == {f"0{n}" for n in range(8)}


@pytest.mark.parametrize("status", ["ok", "unsure"])
def test_a_label_typed_over_a_guess_is_the_owners_everywhere(run, predict, status):
    edit("labels.csv", "08.png", label="plum", status=status)
    moved = shutil.copy("labels.csv", "renamed.csv")
    assert owners(moved) == known(moved) == {"08.png": "plum"}
    run("sort", moved, "-o", "sorted")
    run("tag", moved, "--xmp")
    assert Path("sorted/plum/08.png").exists()
    assert ">plum<" in Path("archive/red/08.png.xmp").read_text("utf-8")
    run("audit", moved, "-o", "sample.csv")
    assert len(list(read_rows("sample.csv"))) == 8
    assert predict() == predict() == predict("--resume") == {"08.png": "plum"}


def test_a_typed_label_joins_the_class_that_it_spells_and_a_failed_formula_is_none(run, predict):
    edit("labels.csv", "08.png", label="Blue ")
    run("sort", "labels.csv", "-o", "sorted")
    assert {folder.name for folder in Path("sorted").glob("[!.]*")} == {"blue", "green", "red"}
    assert Path("sorted/blue/08.png").exists()
    edit("labels.csv", "07.png", label="#N/A")
    assert "'#N/A' for a label" in run("tag", "labels.csv", "--xmp", code=2).err
    assert predict() == {"08.png": "blue"}


def test_the_guess_typed_again_in_another_case_is_the_owners(run, predict):
    Path("list.csv").write_text("image\narchive/red/08.png\n")
    run("tag", "labels.csv", "--table", "list.csv", "-o", "tagged.csv")
    edit("tagged.csv", "08.png", **{"shotfit label": "Red"})
    assert owners("tagged.csv", columns=("image", "shotfit label")) == {"08.png": "Red"}
    edit("labels.csv", "08.png", label="Red", status="unsure")
    run("sort", "labels.csv", "-o", "sorted")
    assert {folder.name for folder in Path("sorted").glob("[!.]*")} == {"blue", "green", "red"}
    assert predict() == {"08.png": "red"}


@pytest.mark.parametrize("command", ["suggest", "audit"])
def test_a_typed_label_outlasts_the_command_that_asked_for_it(run, predict, clip, command):
    given = ["archive", "--backbone", clip] if command == "suggest" else ["labels.csv"]
    run(command, *given, "-o", "asked.csv")
    assert run(command, *given, "-o", "asked.csv").err.count("kept as") == 0
    old = next(row for row in read_rows("asked.csv") if row.path.endswith("08.png"))
    text = Path("asked.csv").read_bytes()
    Path("asked.csv").write_bytes(
        text.replace(f"08.png,{old.label or ''},".encode(), b"08.png,plum,")
    )
    assert "kept as asked.earlier.csv" in run(command, *given, "-o", "asked.csv").err
    assert owners("asked.earlier.csv") == {"08.png": "plum"}


def test_correcting_the_samples_mistakes_in_the_table_does_not_hide_them(run, predict):
    audit = "audit", "labels.csv", "--count", 4
    run(*audit, "-o", "sample.csv")
    sample = list(read_rows("sample.csv"))
    lines = [f"{row.path},{'plum' if at < 2 else row.label}\n" for at, row in enumerate(sample)]
    Path("answers.csv").write_text("".join(lines))
    for row in sample[:2]:
        edit("labels.csv", Path(row.path).name, label="plum")
    assert "right on 2 of the 4" in run(*audit, "--answers", "answers.csv").out


def test_predict_keeps_the_known_rows_of_its_earlier_table(predict):
    Path("mine.csv").write_text("image,label\narchive/red/08.png,plum\n")
    predict("--known", "mine.csv")
    Path("archive/red/08.png").rename("archive/blue/renamed.png")
    assert predict("--top", 2) == {"renamed.png": "plum"}
    assert not Path("labels.earlier.csv").exists()
    assert predict(images="archive/green") == {}
    assert known("labels.earlier.csv") == {"renamed.png": "plum"}


def test_a_known_label_that_was_typed_over_is_kept_when_another_replaces_it(predict):
    Path("mine.csv").write_text("image,label\narchive/red/08.png,plum\n")
    predict("--known", "mine.csv")
    Path("labels.csv").write_bytes(Path("labels.csv").read_bytes().replace(b"plum", b"pear"))
    assert predict("--known", "mine.csv") == {"08.png": "plum"}
    assert known("labels.earlier.csv") == {"08.png": "pear"}


def test_what_programs_do_to_a_table_makes_no_guess_a_label(predict):
    names = sorted(map(str, Path("archive").glob("*/*")))
    with open_rows(Path("t.csv"), model="m") as writer:
        writer.write(Row(names[0], "12", 1.0, "known"))
        for name in names[1:]:
            writer.write(Row(name, "007", 0.9, "ok"))
    table = pd.read_csv("t.csv")  # The labels become 7, and the guesses 7.0.
    for number, saved in enumerate(
        [
            table,
            table.rename(columns=str.title),
            table[["path", "label", "confidence", "status"]],
            table[["path", "label", "fingerprint", "guess"]].assign(status=table.status),
            table.assign(guess=""),
            pd.concat([table, table[:1].assign(status="ok", guess=12)]),
        ]
    ):
        saved.to_csv(f"{number}.csv", index=False)
        assert owners(f"{number}.csv") == {"00.png": "12"}, number
    Path("kittens.csv").write_bytes(Path("t.csv").read_bytes().replace(b"007", b"kitten"))
    assert owners("kittens.csv") == {"00.png": "12"}
    assert owners("t.csv", columns=("path", "guess")) == {}


def test_the_owners_own_columns_are_theirs(predict):
    Path("mine.csv").write_text(
        "path,label,confidence,status\narchive/red/08.png,red,0.9,checked\n"
    )
    assert owners("mine.csv") == {"08.png": "red"}
    table = pd.read_csv("labels.csv").assign(mine="plum")
    table.to_csv("added.csv", index=False)
    assert set(owners("added.csv", columns=("path", "mine")).values()) == {"plum"}


def test_a_sorted_folder_holds_only_the_labels_that_were_known_moved_or_added(run, predict, train):
    edit("labels.csv", "00.png", status="known")
    edit("labels.csv", "01.png", status="unsure")
    edit("labels.csv", "02.png", status="unsure")
    run("sort", "labels.csv", "-o", "sorted")
    Path("sorted/unsure/01.png").rename("sorted/blue/01.png")
    Path("sorted/red/08.png").rename("sorted/blue/moved.png")
    Path("sorted/red/07.png").rename("sorted/red/renamed.png")
    Path("sorted/green").rename("sorted/lime")
    shutil.copy(train / "red/08.png", "sorted/red/added.png")
    own = {"00.png": "blue", "01.png": "blue", "moved.png": "blue", "added.png": "red"}
    assert owners("sorted") == own
    assert {Path(image).name for image in read_dataset("sorted", "train").images} == own.keys()
    everything = read_dataset("sorted", "train", guesses=True)
    assert (len(everything), len(everything.guessed)) == (9, 5)
    Path("sorted/.shotfit-sort.csv").unlink()
    assert len(owners("sorted")) == 10


def test_a_folder_sorted_by_an_earlier_release_holds_guesses(run, predict):
    shutil.copytree("archive", "sorted")
    lines = (
        f"archive/{p.parent.name}/{p.name},{p.parent.name}/{p.name}\n"
        for p in Path("sorted").glob("*/*")
    )
    Path("sorted/.shotfit-sort.csv").write_bytes(
        ("\ufefforiginal,sorted\n" + "".join(lines)).encode()
    )
    Path("sorted/red/08.png").rename("sorted/blue/08.png")
    Path("sorted/red/07.png").rename("sorted/red/renamed.png")
    assert owners("sorted") == {"08.png": "blue"}


@pytest.mark.parametrize("link", [[], ["--link"]])
def test_guesses_are_learned_only_by_name_and_never_scored_as_labels(
    run, predict, model, clip, link
):
    run("sort", "labels.csv", "-o", "sorted", *link)
    fit = "fit", "--backbone", clip, "-o", "m", "--json"
    assert "--guesses" in run(*fit, "sorted", code=2).err
    assert "guesses" in run("evaluate", model, "sorted", code=2).err
    with pytest.raises(shotfit.ShotfitError, match="guesses=True"):
        shotfit.Classifier(backbone=clip).fit("sorted")
    assert predict("--known", "sorted", output="a.csv") == {}

    Path("list.csv").write_text("image\n" + "\n".join(row.path for row in read_rows("labels.csv")))
    run("tag", "labels.csv", "--table", "list.csv", "-o", "tagged.csv")
    for named in ["sorted", "--guesses"], ["tagged.csv", *TAGGED], ["labels.csv"]:
        report = json.loads(run(*fit, *named).out)
        assert (report["images"], report["estimated_accuracy"]) == (9, None)
    report = shotfit.Classifier(backbone=clip).fit("sorted", guesses=True).report_
    assert (report.images, report.estimated_accuracy) == (9, None)
    assert "guesses, not answers" in run("evaluate", model, "tagged.csv", *TAGGED, code=2).err
    with pytest.warns(shotfit.ShotfitWarning, match="9 of the 9 labels are a model's"):
        shotfit.load(model).score("labels.csv")
    said = run("audit", "labels.csv", "--answers", "tagged.csv", *TAGGED, code=2).err
    assert "guesses, not answers" in said


def test_an_unchecked_guess_is_sorted_and_tagged_as_a_guess_until_an_audit_doubts_it(run, predict):
    text = Path("labels.csv").read_text("utf-8").replace(",ok,", ",unsure,")
    Path("labels.csv").write_text(text.replace(",,p", ",unchecked,p"), "utf-8")
    Path("list.csv").write_text("image\narchive/red/08.png\n")
    run("sort", "labels.csv", "-o", "sorted")
    run("tag", "labels.csv", "--table", "list.csv", "-o", "tagged.csv")
    assert Path("sorted/red/08.png").exists()
    assert pd.read_csv("tagged.csv").iloc[0, [1, 3]].tolist() == ["red", "unchecked"]
    assert owners("sorted") == owners("tagged.csv", columns=("image", "shotfit label")) == {}
    run("audit", "labels.csv", "--count", 1, "--answers", "archive", "-o", "out.csv")
    assert sum(row.has_class for row in read_rows("out.csv")) == 1


def test_a_tagged_catalogue_holds_the_labels_that_were_known_or_typed(run, predict):
    edit("labels.csv", "00.png", status="known")
    edit("labels.csv", "01.png", status="unsure")
    Path("list.csv").write_text("image\n" + "\n".join(row.path for row in read_rows("labels.csv")))
    run("tag", "labels.csv", "--table", "list.csv", "-o", "tagged.csv")
    edit("tagged.csv", "01.png", **{"shotfit label": "plum"})
    edit("tagged.csv", "07.png", **{"shotfit status": "known", "shotfit confidence": "1"})
    edit("tagged.csv", "08.png", **{"shotfit label": "pear"})
    own = {"00.png": "blue", "01.png": "plum", "07.png": "red", "08.png": "pear"}
    columns = "image", "Shotfit Label"
    assert owners("tagged.csv", columns=columns) == own
    assert owners("tagged.csv", columns=("image", "shotfit guess")) == {}
    table = pd.read_csv("tagged.csv")
    for cut, left in ("status", {"08.png"}), ("guess", {"00.png", "01.png", "07.png"}):
        table.drop(columns=f"shotfit {cut}").to_csv("cut.csv", index=False)
        assert owners("cut.csv", columns=columns).keys() == left

    predict(output="guesses.csv")
    run("tag", "guesses.csv", "--table", "tagged.csv", "-o", "again.csv")
    assert owners("again.csv", columns=columns) == own
    edit("guesses.csv", "08.png", label="fig")
    assert "other labels" in run("tag", "guesses.csv", "--table", "tagged.csv", "-o", "b.csv").err
    assert owners("b.csv", columns=columns) == own | {"08.png": "fig"}


def test_no_unchecked_row_joins_or_replaces_those_that_an_audit_assured(run, predict, model, train):
    audit = "audit", "labels.csv", "--count", 6, "--target", 0.1, "--answers", "archive"
    for _ in range(2):
        assert "kept as" not in run(*audit, "-o", "assured.csv").err
    assured = Path("assured.csv").read_bytes()
    assert {row.status for row in read_rows("assured.csv")} == {"known", "ok"}
    shutil.copytree(train, "archive/new")
    command = "predict", model, "archive", "-o", "assured.csv"
    assert "an audit wrote it" in run(*command, "--resume", code=2).err
    assert Path("assured.csv").read_bytes() == assured
    run(*command)
    assert Path("assured.earlier.csv").read_bytes() == assured


def test_no_cache_leaves_nothing_in_the_cache(run, predict, model, clip, monkeypatch):
    for name in "00.png", "08.png":
        edit("labels.csv", name, status="known")
    run("sort", "labels.csv", "-o", "sorted")
    monkeypatch.setenv("SHOTFIT_CACHE", "cache")
    for data in "labels.csv", "sorted":
        for command in [
            ["fit", data, "--val", data, "--method", "probe", "--backbone", clip, "-o", "m"],
            ["predict", model, "archive", "--known", data],
            ["suggest", "archive", "--known", data, "--backbone", clip],
            ["evaluate", model, data],
        ]:
            run(*command, "--no-cache")
        shotfit.Classifier("probe", backbone=clip, cache=False).fit(data, val=data).evaluate(data)
    assert not Path("cache").exists()

"""What is kept, what is repeated, and what is refused before any work."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import released
from support import spy

from shotfit.backbones import Backbone
from shotfit.bench.records import Folder
from shotfit.bench.running import runner
from shotfit.fitting.checkpoint import Checkpoint
from shotfit.fitting.journal import Journal
from shotfit.methods.gda import GDAModel

RELEASED = Path(__file__).parents[1] / "saved"
GRID = "--method probe --method gda --shots 1,2"


def test_a_stopped_grid_goes_on_without_repeating_a_run(bench, table, monkeypatch):
    with monkeypatch.context() as stopping:
        stopping.setattr(GDAModel, "fit", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        bench("few-shot", GRID, code=130)
    assert [row["method"] for row in table()] == ["probe", "probe"]
    fits = spy(monkeypatch, runner, "fit_unassessed")
    bench("few-shot", GRID)
    assert [request.method.name for request, *_ in fits] == ["gda", "gda"]
    assert len(table()) == 4


def stop_training(bench, monkeypatch, flags, epochs):
    """Interrupts a grid after some epochs, each of which seems to take an hour."""
    end_epoch = Journal.end_epoch

    def end_and_stop(journal, rate):
        journal._start -= 3600
        end_epoch(journal, rate)
        if len(journal.history) == epochs:
            raise KeyboardInterrupt

    with monkeypatch.context() as stopping:
        stopping.setattr(Journal, "end_epoch", end_and_stop)
        bench("few-shot", flags, code=130)


def test_a_stopped_run_goes_on_from_its_last_epoch(bench, table, monkeypatch):
    def answers():
        return table(f"out/runs/{table()[0]['run']}/predictions.csv")

    flags = "--method promptsrc --recipe paper --set epochs=3 --shots 1"
    bench("few-shot", flags)
    unbroken = answers()
    shutil.rmtree("out")
    monkeypatch.setattr(runner, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("shotfit.fitting.checkpoint._FREE_SECONDS", 1e9)
    stop_training(bench, monkeypatch, flags, epochs=2)
    trained = spy(monkeypatch, Journal, "end_epoch")
    bench("few-shot", flags)
    assert len(trained) == 1
    assert answers() == unbroken
    assert float(table()[0]["fit_seconds"]) // 3600 == 2
    assert [path.suffix for path in Path("out/models").iterdir()] == [".shotfit"]


@pytest.mark.parametrize("flag", ["--by-epoch", "--no-cache"])
def test_a_run_that_is_measured_whole_keeps_no_checkpoint(bench, monkeypatch, flag):
    monkeypatch.setattr(runner, "_CHECKPOINT_SECONDS", 0)
    written = spy(monkeypatch, Checkpoint, "write")
    bench("base-to-novel", f"--method coop --set epochs=2 --shots 1 {flag}")
    assert not written


def test_a_failed_run_is_recorded_and_later_retried(bench, table, monkeypatch):
    with monkeypatch.context() as failing:
        failing.setattr(GDAModel, "fit", lambda *_: 1 / 0)
        assert "failed" in bench("few-shot", "--method gda --method probe --shots 1", code=3).out
    assert [row["status"] for row in table()] == ["failed", "ok"]
    assert "ZeroDivisionError" in table()[0]["error"]
    bench("few-shot", "--method gda --method probe --shots 1")
    assert [row["status"] for row in table()] == ["ok", "ok"]


def test_a_changed_setting_or_image_is_a_new_run(bench, table, colours):
    data = [shutil.copytree(colours, "copy")]
    for count, change in enumerate(["", "--set views=3", "--limit 10", "--template {}"], 1):
        bench("few-shot", f"--method gda --shots 1 {change}", data=data)
        assert len(table()) == count
    shutil.copy("copy/test/red/6.png", "copy/test/blue/6.png")
    bench("few-shot", "--method gda --shots 1", data=data)
    assert len(table()) == 5
    assert len(list(Path("out/models").iterdir())) == 3


def test_a_copy_of_the_data_is_the_same_data(bench, table, colours, monkeypatch):
    bench("few-shot", "--method probe --method gda --shots 1")
    copy = shutil.copytree(colours, "elsewhere", copy_function=shutil.copyfile)  # with new times
    fits = spy(monkeypatch, runner, "fit_unassessed")
    printed = bench("few-shot", "--method probe --method tip --shots 1", data=[copy])
    assert "1 of the 2 runs are done already" in printed.err
    assert [request.method.name for request, *_ in fits] == ["tip"]
    assert [row["data"] for row in table()] == ["elsewhere"] * 3
    leads = re.findall(
        r"^\| \w+ over \w+ +\|(.*)", Path("out/few-shot-paired.md").read_text(), re.M
    )
    assert [" to " in lead for lead in leads] == [True, True]  # answers from both copies pair up
    bench("few-shot", "--method probe --shots 1", data=[copy, colours])
    assert [row["data"] for row in table()][3:] == ["colours"]


def test_another_image_of_the_same_size_and_time_is_a_new_run(bench, table):
    data = released.archive("data")
    bench("test-time", "", data=[data])
    times = (path := next(data.glob("test/red/*"))).stat()
    shutil.copyfile(next(data.glob("test/blue/*")), path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert path.stat().st_size == times.st_size
    bench("test-time", "", data=[data])
    assert len(table()) == 2


@pytest.mark.parametrize(("method", "models"), [("zeroshot", 1), ("maple --set epochs=0", 2)])
def test_adaptations_share_each_images_views(bench, table, monkeypatch, method, models):
    grid = f"--method {method} --adapt tpt --adapt dynaprompt --adapt zero --seeds 1,2 --limit 5"
    grid += " --set tpt.views=4 --set dynaprompt.views=4 --set zero.views=3 --shots 2"

    def answers_and_views(*more):
        with monkeypatch.context() as watching:
            encoded = spy(watching, Backbone, "encode_images")
            bench("test-time", grid, *more)
        rows = [row for run in table() for row in table(f"out/runs/{run['run']}/predictions.csv")]
        shutil.rmtree("out/runs"), Path("out/results.csv").unlink()
        answers = [(row["path"], row["label"], row["confidence"]) for row in rows]
        return answers, sum(len(pixels) for _, pixels, *_ in encoded)

    shared, (apart, every) = answers_and_views(), answers_and_views("--no-cache")
    assert every == 5 * 2 * (4 + 4 + 3)
    assert shared == (apart, 5 * models * (4 + 3))


def test_a_method_that_cannot_score_novel_classes_is_not_trained(bench):
    assert "cannot score 'plum'" in bench("base-to-novel", "--method probe", code=2).err
    assert not list(Path("out/models").iterdir())


def test_a_dry_run_checks_and_estimates_but_writes_nothing(bench, table, colours):
    methods = " ".join(
        f"--method {name}" for name in ("zeroshot", "auto", "cocoop", "maple", "tip")
    )
    printed = bench("few-shot", f"{methods} --adapt none --adapt dynaprompt --dry-run").out
    assert printed.split("\n")[1].split()[1:] == ["5", "20", "10", "15"]
    assert "50 of the 50 runs are left" in printed
    assert not Path("out").exists()
    rows = [f"{path},{path.parent.name}" for path in colours.glob("train/*/*")]
    Path("some.csv").write_text("\n".join(["image,label", *rows, "gone.png,red"]))
    assert "gone.png" in bench("few-shot", "--dry-run", data=["some.csv"], code=2).err


def test_an_unreadable_image_is_named(bench, table, colours):
    data = shutil.copytree(colours, "copy")
    Path("copy/test/red/6.png").write_bytes(b"")
    assert "6.png" in bench("test-time", "", data=[data], code=3).err
    assert (table()[0]["images"], table()[0]["unreadable"]) == ("14", "1")


@pytest.mark.parametrize("saved", sorted(RELEASED.glob("*/bench")), ids=lambda path: path.parts[-2])
def test_released_results_open_whole(bench, table, saved):
    shutil.copytree(saved, "out")
    bench("few-shot", "--method probe --shots 1")
    old, now = table(saved / "results.csv"), table()
    assert [{key: row[key] for key in old[0]} for row in now[:-1]] == old


def test_a_damaged_record_is_redone_and_a_newer_one_refused(bench, table):
    bench("test-time", "")
    record = Folder(Path("out")).file(table()[0]["run"], "run.json")
    record.write_text(record.read_text()[:50])
    assert "damaged" in bench("test-time", "").err
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 99}))
    assert "newer shotfit" in bench("test-time", "", code=2).err


def test_a_table_is_set_aside_only_if_it_was_edited(bench):
    bench("test-time", "")
    paths = Path("out/results.csv"), Path("out/test-time.tex")
    edited = {path: path.read_bytes() + b"my notes" for path in paths}
    for path, content in edited.items():
        path.write_bytes(content)
    assert "kept as" in bench("test-time", "--seeds 1,2,3").err
    kept = {path.name: path.read_bytes() for path in Path("out").glob("*.earlier*")}
    assert kept == {f"{path.stem}.earlier{path.suffix}": own for path, own in edited.items()}
    assert "seeds 1, 2, 3" in Path("out/test-time.md").read_text("utf-8")


def test_somebody_elses_results_are_left_alone(bench):
    Path("out").mkdir()
    Path("out/results.csv").write_text("mine")
    bench("test-time", "", code=2)
    assert Path("out/results.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("protocol", "flags", "message"),
    [
        ("fewshot", "", "Did you mean 'few-shot'"),
        ("cross-dataset", "", "for the source, then each target"),
        ("few-shot", "--shots 0", "--shots takes whole numbers from 1 or all"),
        ("few-shot", "--seeds 1-3", "not '1-3'"),
        ("few-shot", "--method coop --method gda --set epoch=1", "Did you mean 'epochs'"),
        ("few-shot", "--method coop --sweep length=4,x", "must be a whole number"),
        ("few-shot", "--method coop --sweep maple.depth=1,2", "is for 'maple'"),
        ("few-shot", "--sweep views", "--sweep takes KEY=A,B"),
        ("few-shot", "--split train", "Choose from: test, val"),
        ("few-shot", "--by-epoch", "base-to-novel"),
        ("few-shot", "--data dtd", "--root"),
        ("few-shot", "--data dtdd --root .", "Did you mean 'dtd'"),
        ("few-shot", "--method probe --shots 1 --compare prob", "Did you mean 'probe'"),
        ("few-shot", "--analyse word", "Did you mean 'words'"),
        ("base-to-novel", "--limit 1", "too few images"),
    ],
)
def test_mistakes_get_one_message_before_any_work(bench, protocol, flags, message):
    printed = bench(protocol, flags, code=2)
    assert message in printed.err
    assert (printed.out, printed.err.count("\n"), Path("out").exists()) == ("", 1, False)


def test_paper_runs_read_torchvisions_pixels_and_saved_models_their_own(bench, table, monkeypatch):
    for recipe in "fast", "paper":
        bench("few-shot", f"--method gda --shots 1 --recipe {recipe}")
    saved = [f"--model out/models/{row['model']}.shotfit" for row in table()]
    streams = spy(monkeypatch, runner, "Stream")
    bench("few-shot", f"{' '.join(saved)} --method zeroshot --shots 1 --recipe paper")
    kinds = [predictor.backbone.preprocessing.torchvision for predictor, *_ in streams]
    assert kinds == [True, False, True]

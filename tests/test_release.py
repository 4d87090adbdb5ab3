"""Whatever was written against a release, or stored with it, still works."""

import json
import pickle
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
import released
from support import QUERIES, close, spy

import shotfit
from shotfit.backbones import Backbone
from shotfit.bench.records import Ids
from shotfit.bench.running import queue
from shotfit.methods import MaPLe
from shotfit.predictions.rows import read_rows

FIRST = Path(__file__).parent / "saved" / "format-1"
RELEASES = [json.loads(path.read_text()) for path in sorted(FIRST.parent.glob("*/release.json"))]


@pytest.mark.parametrize("release", RELEASES)
def test_every_command_keeps_its_flags_and_the_order_of_its_arguments(release):
    now = released.flags()
    for command, flags in release["flags"].items():
        assert set(flags) <= set(now[command])
        arguments = [[flag for flag in each if flag[0] != "-"] for each in (flags, now[command])]
        assert arguments[0] == arguments[1]


@pytest.mark.parametrize("release", RELEASES)
def test_every_name_takes_the_arguments_that_it_did(release):
    now = released.names()
    for name, arguments in release["names"].items():
        positional = [argument for argument in arguments if argument[0] != "*"]
        assert now[name][: len(positional)] == positional, name
        assert set(arguments) <= set(now[name]), name
        assert all(added.endswith("=") for added in set(now[name]) - set(arguments)), name


def whole_rows(path):
    """The row that was cut off is written again, with this system's slashes."""
    return path.read_bytes().rpartition(b"\n")[0]


def test_pickles_open(clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(clip, "tiny-clip")
    stored = pickle.loads((FIRST / "objects.pickle").read_bytes())
    for name, classifier in stored["classifiers"].items():
        close(classifier.predict_proba(QUERIES[::2]), stored["scores"][name], 1e-3)
    report = stored["classifiers"]["auto"].report_
    assert (report.conflicts[0].labels, report.suspects[0].looks_like) == (("blue", "red"), "blue")
    assert stored["unfitted"].method == MaPLe(depth=3)
    assert stored["evaluation"].per_class["red"].images == 6
    assert [row.label for row in stored["rows"]] == ["blue"]
    assert all(options == type(options)() for options in stored["options"])
    assert type(stored["others"][2]) is shotfit.ShotfitError
    assert all(map(asdict, [report, stored["evaluation"], *stored["rows"]]))  # no field is lacking


@pytest.mark.parametrize("name", ["half.csv", "half.jsonl"])
def test_a_half_written_file_is_finished_from_the_cache(run, clip, name, monkeypatch):
    released.archive("archive")
    shutil.copy(FIRST / name, name)
    shutil.copy(FIRST / "features-1.sqlite", ".")
    monkeypatch.setenv("SHOTFIT_CACHE", str(Path.cwd()))
    encoded = spy(monkeypatch, Backbone, "encode_images")
    model = [FIRST / "auto.shotfit", "--backbone", clip, "--precision", "fp32"]
    run("predict", *model, "archive/test", "--top", 2, "-o", name, "--resume")
    rows = list(read_rows(name))
    assert [row.label for row in rows] == [Path(row.path).parent.name for row in rows]
    assert len({row.path for row in rows}) == len(rows) == 6
    assert Path(name).read_bytes().startswith(whole_rows(FIRST / name))
    assert not encoded


@pytest.mark.parametrize("name", ["half.csv", "half.jsonl"])
@pytest.mark.filterwarnings("ignore::shotfit.ShotfitWarning")
def test_predictions_of_format_2_are_finished_and_follow_a_renamed_folder(run, clip, name):
    released.archive("archive")
    saved = FIRST.with_name("format-2")
    shutil.copy(saved / name, name)
    model = [saved / "auto.shotfit", "--backbone", clip, "--precision", "fp32"]
    predict = "predict", *model, "--top", 2, "-o", name, "--resume"
    run(*predict, "archive/test")
    assert Path(name).read_bytes().startswith(whole_rows(saved / name))
    statuses = ["known", *["ok"] * 5]
    assert [row.status for row in read_rows(name)] == statuses

    Path("archive").rename("photos")
    assert "6 filed" in run("sort", name, "--images", "photos", "-o", "sorted").out
    run(*predict, "photos/test")
    run("audit", name, "-o", "sample.csv")
    assert [Path(row.path).exists() for row in read_rows("sample.csv")] == [True] * 6
    assert [row.status for row in read_rows(name)] == [*statuses, "ok"]


def test_a_finished_benchmark_is_found_by_the_ids_that_it_had(clip, tmp_path, monkeypatch):
    planned = spy(monkeypatch, queue, "recognise")
    records = released.bench(tmp_path, clip)
    ((runs, folder),) = planned
    assert sorted(run.former.run for run in runs) == RELEASES[0]["runs"]
    for run in runs:  # back to format 1
        folder.rename(Ids(run.id, run.model_id), run.former)
        stored = asdict(records[run.id]) | run.former._asdict() | {"format_version": 1}
        del stored["data_digest"]
        folder.file(run.former.run, "run.json").write_text(json.dumps(stored))
    done = spy(monkeypatch, queue, "execute")
    assert released.bench(tmp_path, clip) == records
    assert not done
    assert all(folder.model(record.model).exists() for record in records.values())


def test_only_a_method_whose_results_have_changed_runs_again():
    def changed(release, recipe):
        now = released.code_digests(recipe).values()
        return [name for name, digest in release["code"].items() if digest not in now]

    for release in RELEASES[:2]:
        assert changed(release, "paper") == ["Auto AutoModel"]
    assert "Skip SkipModel" in changed(RELEASES[1], "fast")

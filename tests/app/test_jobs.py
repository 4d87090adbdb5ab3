"""Long work in the app: progress, cancelling, and what it leaves."""

import csv
import json
import threading

import pytest
import tiny
from sitting import colour, known, teach, write_archive

from shotfit.app.jobs import Job
from shotfit.archive.predictions import open_predictions
from shotfit.common.errors import Wording, flag
from shotfit.features.encoder import not_finite


@pytest.fixture
def app(serve, tmp_path):
    return serve(write_archive(tmp_path / "archive", each=4))


@pytest.fixture
def halfway(monkeypatch):
    """Holds the next job that has done something, until `go` is set."""
    progress, reached, go = Job.progress, threading.Event(), threading.Event()

    def held(job, done=0, total=0):
        progress(job, done, total)
        if done and not reached.is_set():
            reached.set()
            go.wait(60)
            progress(job, done, total)

    monkeypatch.setattr(Job, "progress", held)
    yield reached, go
    go.set()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sort_into", "has 12 pictures"),
        ("tag_files", "Tagged 12 pictures"),
        ("tag_catalogue", "in 12 rows"),
        ("take", "Labelled 6 pictures"),
    ],
)
def test_a_job_holds_up_nothing_and_can_be_cancelled_and_done_again(
    app, halfway, tmp_path, name, words
):
    labels, (reached, go), archive = teach(app.field, each=2), halfway, tmp_path / "archive"
    truth = {file.name: colour(file) for file in archive.iterdir()}
    table = "file,label\n" + "".join(f"{file},{label}\n" for file, label in truth.items())
    upload, every = app.upload("mine.csv", table), {"fields": [app.field.id], "unchecked": True}
    arguments = {
        "sort_into": {"folder": str(tmp_path / "sorted"), "unchecked": True},
        "tag_files": every,
        "tag_catalogue": every | {"upload": upload},
        "take": {"source": {"kind": "table", "upload": upload}},
    }[name]

    id = app.call(name, **arguments)
    assert reached.wait(60)
    (shown,) = app.call("activity")["jobs"]
    assert (shown["state"], 0 < shown["done"] <= shown["total"]) == ("running", True)
    assert app.call("questions")
    assert app.call("browse", words="red")
    app.decide("describe", class_id="red", text="scarlet")
    assert b"being done already" in app.request(f"api/{name}", arguments).content
    assert app.call("quit_app") == [shown["title"]]
    app.call("cancel", id=id)
    go.set()
    assert (ended := app.ended(id))["state"] == "cancelled"
    assert (ended["file"], known(app.field), list(tmp_path.rglob("*.tmp"))) == (None, labels, [])
    for copy in tmp_path.glob("sorted/*/*.png"):
        assert copy.read_bytes() == (archive / copy.name).read_bytes()

    assert (ended := app.ended(app.call(name, **arguments)))["state"] == "done"
    app.field.project.worker.wait()
    assert words in ended["words"]
    assert known(app.field) == (truth if name == "take" else labels)


@pytest.mark.parametrize("multiple", [False, True])
def test_the_table_has_just_the_labels_that_finish_counts(app, tmp_path, multiple):
    field = app.field.project.field("topics", multiple)
    mine = sorted((tmp_path / "archive").iterdir())[::2]
    field.label({path: [colour(path)] if multiple else colour(path) for path in mine})
    sure = app.call("outlook")["fields"][str(field.id)]["unchecked"]
    assert all(row.confidence for row in field.rows())
    for unchecked in False, True:
        job = app.ended(app.call("save_table", fields=[field.id], unchecked=unchecked))
        table = tmp_path / "table.csv"
        table.write_bytes(app.request(f"files/results/{job['id']}", None, "GET").content)
        cells = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
        assert (len(cells), sum(bool(own["label"]) for own in cells)) == (12, 6 + sure * unchecked)
        rows = open_predictions(table, None, None).rows
        assert [row.path for row in rows if row.status == "known"] == list(map(str, mine))


def test_bad_requests_for_jobs_get_a_message(app, tmp_path):
    teach(app.field, each=2)
    for path, body, message in [
        ("api/job", {"id": -1}, "no such job"),
        ("api/tag_catalogue", {"upload": 7, "fields": [app.field.id]}, "Choose it again"),
        ("api/save_table", {"fields": []}, "at least one field"),
        ("api/sort_into", {"folder": "sorted"}, "whole path"),
        ("api/preview", {"source": {"kind": "disk"}}, "Not understood"),
    ]:
        assert message in json.loads(app.request(path, body).content)["error"]
    inside = app.ended(app.call("sort_into", folder=str(tmp_path / "archive" / "sorted")))
    assert (inside["state"], "inside the archive" in inside["words"]) == ("failed", True)

    upload = app.upload("../../mine.xlsx", "no workbook")
    failed = app.ended(app.call("preview", source={"kind": "table", "upload": upload}))
    assert (failed["state"], "mine.xlsx" in failed["words"]) == ("failed", True)
    assert "scratch" not in failed["words"]
    (stored,) = tmp_path.rglob("*mine.xlsx")
    assert stored.is_relative_to(app.field.project.database.side)


def test_files_in_the_cloud_are_told_of_and_fetched_when_asked(app, tmp_path, monkeypatch):
    file = tmp_path / "archive" / "new.png"
    (placeholder := file.with_name(".new.png.icloud")).write_bytes(b"bplist")

    def download(files, progress):
        assert list(map(str, files)) == [str(file)]
        placeholder.unlink()
        tiny.picture((9, 9, 9), 99).save(file)
        return {}

    monkeypatch.setattr("shotfit.project.project.download", download)
    monkeypatch.setattr(Wording, "is_app", True)
    app.field.project.update()
    assert [notice["kind"] for notice in app.call("activity")["notices"]] == ["cloud"]
    assert app.ended(app.call("fetch_cloud_files"))["words"] == "Fetched 1 of 1 file."
    app.field.project.worker.wait()
    assert (app.call("activity")["notices"], len(app.field.rows())) == ([], 13)


def test_the_app_names_a_control_where_a_command_names_a_flag(as_command, monkeypatch):
    assert flag("encoding") == "--encoding"
    monkeypatch.setattr(Wording, "is_app", True)
    assert flag("encoding") == "“Encoding”"
    assert "--" not in not_finite("its features")

"""What the command and its server refuse. Each gets a clear message, and loses nothing."""

import json
import os
import queue
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from browsing import press, settle
from sitting import files, teach

from shotfit.app.server import Server
from shotfit.datasets.sources import read_dataset


def test_what_cannot_start_gets_one_message_and_changes_nothing(run, app, archive):
    Path("empty").mkdir()
    content = app.field.project.path.read_bytes()
    Path("cut").write_bytes(content[:5000])
    Path("newer").write_bytes(content[:60] + (3).to_bytes(4) + content[64:])
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            (["empty"], "no images in empty"),
            (["absent"], "drive is connected"),
            ([archive, "--port", taken.getsockname()[1]], "--port"),
            ([archive, "--project", "cut"], "damaged"),
            ([archive, "--project", "newer"], "newer shotfit"),
            ([archive, "--project", "absent/work"], "no folder"),
            ([archive, "--known", "absent.csv"], "absent.csv"),
            ([archive], "already open"),
        ]:
            printed = run("teach", "--no-browser", *arguments, code=2)
            assert message in printed.err
            assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


def test_the_address_is_printed_before_torch_is_imported(archive):
    code = """if True:
        import os, sys
        from shotfit import Project
        from shotfit.cli import main
        Project.start = lambda *_: os._exit("torch" in sys.modules)
        main(["teach", "--no-browser", sys.argv[1]])
    """
    printed = subprocess.run([sys.executable, "-c", code, archive], capture_output=True, check=True)
    assert printed.stdout.startswith(b"http://127.0.0.1:")


def test_the_browser_is_not_told_the_token_on_its_command_line(app, browser, monkeypatch):
    monkeypatch.setattr("webbrowser.open", (told := queue.Queue()).put)
    with closing(Server()) as server, browser.new_page() as page:
        server.address = app.address
        server.open_browser(app.field.project)
        address = told.get(timeout=60)
        assert app.url.path.strip("/") not in address
        assert os.name == "nt" or server._door.stat().st_mode & 0o077 == 0
        page.goto(address)
        settle(page)
        assert page.url == app.address
    assert not server._door.exists()


def test_only_its_own_page_with_the_token_is_answered(app):
    picture = next(iter(files(app.field)))
    for path, method in [("", "GET"), (f"pictures/{picture}", "GET"), ("decide/skip", "POST")]:
        body = {"pictures": [picture]} if method == "POST" else None
        for strange in [
            {"prefix": "/"},
            {"prefix": app.url.path[:-2] + "/"},
            {"host": "archive.example"},
            {"host": "127.0.0.1:1"},
            {"origin": "http://archive.example"},
            {"origin": "null"},
        ]:
            refusal = app.request(path, body, method, **strange)
            assert (refusal.status, b"shotfit" in refusal.content) == (403, True)
        assert not app.field.labels.labels
        answer = app.request(path, body, method, origin=f"http://{app.url.netloc}")
        assert answer.status == 200
        assert "default-src 'none'" in answer.getheader("content-security-policy")


def test_pictures_go_by_id_and_never_by_path(app):
    picture, path = next(iter(files(app.field).items()))
    assert app.request(f"pictures/{picture}", method="GET").content[8:12] == b"WEBP"
    for name in [f"pictures/{path}", f"pictures/{Path(path).name}", "web/../page.py"]:
        assert app.request(name, method="GET").status == 404


def test_bad_requests_get_a_message_and_change_nothing(app):
    picture = next(iter(files(app.field)))
    for path, body, headers, status, message in [
        ("decide/label", None, {"content_length": "2000000"}, 413, "over 1 MB"),
        ("decide/label", iter([b" " * 1_000_001]), {}, 413, "over 1 MB"),
        ("files/labels", None, {"content_length": "200000000"}, 413, "over 100 MB"),
        ("files/labels?name=mine.csv", "a,b,c\n1,2,3\n", {}, 409, "mine.csv has no header"),
        ("decide/label", "{", {}, 400, "Not understood"),
        ("decide/label", {"labels": {picture: 1.5}}, {}, 400, "labels"),
        ("decide/label", {"labels": {picture: "cat", "other": "cat"}}, {}, 409, "no longer in"),
        ("decide/undo", {"step": 1}, {}, 409, "meanwhile"),
        ("api/questions", {"count": 10**9}, {}, 409, "1 to 120"),
        ("api/questions", {"field": 1}, {}, 400, "field"),
        ("api/begin", {}, {}, 409, "nothing to check"),
        ("api/close", {}, {}, 404, "Not Found"),
        ("files/model", None, {}, 409, "no model yet"),
    ]:
        response = app.request(path, body, **headers)
        assert (response.status, message in json.loads(response.content)["error"]) == (status, True)
    assert app.call("overview")["to_undo"] is None


def test_a_request_sent_twice_counts_once(app):
    picture = next(iter(files(app.field)))
    app.decide("label", key="once", labels={picture: "cat"})
    app.decide("label", labels={picture: "dog"})
    app.decide("label", key="once", labels={picture: "cat"})
    assert app.call("decisions", pictures=[picture]) == {picture: 2}


@pytest.mark.parametrize("lost", ["archive", "project"])
def test_the_page_tells_of_a_vanished_drive_and_carries_on(app, enter, archive, lost):
    teach(app.field)
    settle(page := enter(app))
    place = archive if lost == "archive" else app.field.project.path
    away = place.rename(place.with_name("away"))
    if lost == "archive":
        page.wait_for_selector("#trouble:has-text('drive connected')")
    else:
        press(page, "c")
        page.wait_for_selector(".toast.bad:has-text('drive connected')")
        assert page.locator(".card.mine").count() == 0
    away.rename(place)
    page.wait_for_selector("#trouble", state="hidden")
    press(page, "c")
    page.wait_for_selector(".card.mine")
    assert len(read_dataset(app.field.project.path, "train")) == 13


def test_the_page_tells_of_a_backbone_that_cannot_load(serve, enter, archive, tmp_path):
    (hollow := tmp_path / "hollow").mkdir()
    app = serve(archive, hollow, is_started=False)
    (page := enter(app)).wait_for_selector("main >> text=Loading the model")
    app.field.project.start(app.field)
    page.wait_for_selector("#trouble:has-text('hollow')")

"""What the server refuses. Each gets a clear message, and loses nothing."""

import json
from pathlib import Path

import pytest
from browsing import glance, press, settle
from sitting import files, teach

from shotfit.datasets.sources import read_dataset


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
    cat = {"field": 1, "choices": {picture: "cat"}}
    keywords = {picture: {"has": ["cat"], "lacks": [], "is_whole": True}}
    for path, body, headers, status, message in [
        ("decide/label", None, {"content_length": "2000000"}, 413, "over 1 MB"),
        ("decide/label", iter([b" " * 1_000_001]), {}, 413, "over 1 MB"),
        ("decide/label?field=99", {"labels": {picture: "cat"}}, {}, 409, "no longer has that"),
        ("decide/label?field=x", {"labels": {picture: "cat"}}, {}, 400, "its number"),
        ("decide/give", {"answers": [cat, cat | {"field": 99}]}, {}, 409, "no longer has that"),
        ("decide/give", {"answers": [cat | {"choices": keywords}]}, {}, 409, "one label"),
        ("decide/remove_field", {"field": 1}, {}, 409, "only field"),
        ("decide/label", "{", {}, 400, "Not understood"),
        ("decide/label", {"labels": {picture: 1.5}}, {}, 400, "labels"),
        ("decide/label", {"labels": {picture: "cat", "other": "cat"}}, {}, 409, "no longer in"),
        ("decide/undo", {"step": 1}, {}, 409, "meanwhile"),
        ("api/questions", {"count": 10**9}, {}, 409, "1 to 120"),
        ("api/questions", {"field": 1}, {}, 400, "field"),
        ("api/begin", {}, {}, 409, "nothing to check"),
        ("api/close", {}, {}, 404, "Not Found"),
    ]:
        response = app.request(path, body, **headers)
        assert (response.status, message in json.loads(response.content)["error"]) == (status, True)
    assert app.call("overview")["to_undo"] is None


def test_a_request_sent_twice_counts_once(app):
    picture = next(iter(files(app.field)))
    app.decide("label", key="once", labels={picture: "cat"})
    app.decide("label", labels={picture: "dog"})
    app.decide("label", key="once", labels={picture: "cat"})
    assert app.call("decisions", pictures=[picture]) == {"1": {picture: {"mine": 2}}}


@pytest.mark.parametrize("lost", ["archive", "project"])
def test_the_page_tells_of_a_vanished_drive_and_carries_on(app, enter, archive, lost):
    teach(app.field)
    settle(page := enter(app))
    glance(page)
    place = archive if lost == "archive" else app.field.project.path
    away = place.rename(place.with_name("away"))
    if lost == "archive":
        page.wait_for_selector("#trouble:has-text('drive connected')")
    else:
        press(page, "+")
        page.wait_for_selector(".toast.bad:has-text('drive connected')")
        assert page.locator(".card.mine").count() == 0
    away.rename(place)
    page.wait_for_selector("#trouble", state="hidden")
    glance(page)
    press(page, "+")
    page.wait_for_selector(".card.mine")
    assert len(read_dataset(app.field.project.path, "train")) == 13


def test_the_page_tells_of_a_backbone_that_cannot_load(serve, enter, archive, tmp_path):
    (hollow := tmp_path / "hollow").mkdir()
    app = serve(archive, hollow, is_started=False)
    (page := enter(app)).wait_for_selector("main >> text=Loading the model")
    app.field.project.start(app.field)
    page.wait_for_selector("#trouble:has-text('hollow')")

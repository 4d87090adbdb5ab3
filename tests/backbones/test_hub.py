"""Each way that a download fails is named, against a hub on loopback."""

import errno
import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants, file_download

from shotfit import ShotfitError
from shotfit.backbones import hub, load_backbone

COMMIT = "c" * 40


class Hub(BaseHTTPRequestHandler):
    """Gives the server's `answer` if it has one, and else its `files`. One of them may be `cut`."""

    def do_HEAD(self):
        name = self.path.rpartition("/")[2]
        usual = (200, "") if name in self.server.files else (404, "EntryNotFound")
        status, code = self.server.answer or usual
        content = self.server.files.get(name, b"")
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(content).hexdigest())
        self.send_header("Content-Length", len(content))
        self.end_headers()
        return content

    def do_GET(self):
        if "Range" in self.headers and self.server.cut:
            return
        content = self.do_HEAD()
        self.wfile.write(content[: 20 if self.path.endswith(f"/{self.server.cut}") else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.answer, server.files, server.cut = None, {}, None
        address = f"http://127.0.0.1:{server.server_port}"
        files = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's retries
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((404, "RepoNotFound"), "Check the spelling"),
        ((401, "GatedRepo"), "is gated. Accept its terms"),
        ((403, "GatedRepo"), "is gated. Accept its terms"),
        ((404, "RevisionNotFound"), "no longer has the wanted revision"),
        ((404, "EntryNotFound"), "has no config.json"),
        ((403, ""), "refuses access"),
        ((503, ""), "busy or failing"),
    ],
    ids=str,
)
def test_a_refusal_gets_its_own_cause(server, answer, message):
    server.answer = answer
    with pytest.raises(ShotfitError, match=message):
        load_backbone("nobody/nothing")


def test_no_network_and_being_told_to_stay_offline(server, monkeypatch):
    server.shutdown()
    server.server_close()
    with pytest.raises(ShotfitError, match=r"cannot be reached.*HF_ENDPOINT to a mirror, or give"):
        load_backbone("nobody/nothing")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ShotfitError, match="HF_HUB_OFFLINE forbids"):
        load_backbone("nobody/nothing")


@pytest.fixture
def stocked(server, clip, monkeypatch):
    server.files = {file.name: file.read_bytes() for file in clip.iterdir()}
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: list(server.files))
    return server


@pytest.mark.parametrize("file", ["preprocessor_config.json", "model.safetensors"])
def test_a_cut_download_is_never_trusted(stocked, clip, monkeypatch, file):
    stocked.cut = file
    with pytest.raises(ShotfitError, match=r"was cut off.*try again"):
        load_backbone("some/clip")
    with monkeypatch.context() as offline:
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(ShotfitError, match="HF_HUB_OFFLINE forbids"):
            load_backbone("some/clip")
    stocked.cut = None
    assert load_backbone("some/clip").fingerprint == load_backbone(str(clip)).fingerprint


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.ENOSPC, "Kein Platz"), "is full. Free some space"),
        (RuntimeError("IO Error: No space left on device (os error 28)"), "is full"),
        (PermissionError(errno.EACCES, "Permission denied", "blobs"), "cannot be written to"),
    ],
    ids=repr,
)
def test_a_disk_that_fails_is_named_and_leaves_no_trap(stocked, clip, monkeypatch, error, message):
    def fail_in_the_weights(url, file, get=file_download.http_get, **settings):
        if not url.endswith(".safetensors"):
            return get(url, file, **settings)
        file.write(stocked.files["model.safetensors"][:1000])
        raise error

    with monkeypatch.context() as failing:
        failing.setattr(file_download, "http_get", fail_in_the_weights)
        with pytest.raises(ShotfitError, match=message):
            load_backbone("some/clip")
    assert load_backbone("some/clip").fingerprint == load_backbone(str(clip)).fingerprint


def test_a_download_is_reported_and_can_be_cancelled_and_begun_again(stocked, clip, tmp_path):
    def cancel_in_the_weights(size):
        assert constants.HF_HUB_DISABLE_XET  # which would not hear of it
        if size == len(stocked.files["model.safetensors"]):
            raise ShotfitError("Cancelled.")

    with hub.reporting_downloads(cancel_in_the_weights), pytest.raises(ShotfitError, match=r"^Can"):
        load_backbone("some/clip")
    assert list(tmp_path.rglob("model.safetensors")) == []
    with hub.reporting_downloads((sizes := []).append):
        assert load_backbone("some/clip").fingerprint == load_backbone(str(clip)).fingerprint
    assert sum(sizes) == len(stocked.files["model.safetensors"])


def test_weights_fetched_by_their_commit_serve_without_the_hub(stocked):
    load_backbone("some/clip", revision=COMMIT)
    stocked.answer = 503, ""
    assert load_backbone("some/clip").revision == COMMIT


def test_a_download_that_was_damaged_later_names_the_folder_to_delete(stocked, tmp_path):
    load_backbone("some/clip")
    os.truncate(next(tmp_path.rglob("model.safetensors")), 20)
    with pytest.raises(ShotfitError, match=r"damaged.*Delete .*models--some--clip"):
        load_backbone("some/clip")

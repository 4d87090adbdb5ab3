"""Starting without a terminal: the home page's calls, a second start, the icon and its launcher."""

import configparser
import json
import os
import queue
import shlex
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image
from sitting import known, teach, write_archive

from shotfit import launcher
from shotfit.app import chooser, instance, recent
from shotfit.common.errors import Wording


def refusal(client, name, /, **arguments):
    response = client.request(f"api/{name}", arguments)
    assert response.status in (400, 409), response.content
    return json.loads(response.content)["error"]


def titles(home):
    return [project["title"] for project in home.call("recent")["projects"]]


def test_nothing_of_the_disk_is_told_or_done_without_the_token(home, tmp_path):
    folder = str(write_archive(tmp_path / "archive", each=1))
    app = home.open(folders=[folder])
    requests = [
        (home, "home", None),
        (home, "api/places", {}),
        (home, "api/contents", {"path": folder}),
        (home, "api/recent", {}),
        (home, "api/open_project", {"opening": {"folders": [folder]}}),
        (app, "files/upload?name=a.csv", "a"),
        (app, "api/save_backup", {}),
        (app, "api/job", {"id": 0}),
        (home, "api/quit_app", {"anyway": True}),
    ]
    for client, path, body in requests:
        method = "GET" if body is None else "POST"
        for strange in {"prefix": "/"}, {"host": "a.example"}, {"origin": "http://a.example"}:
            assert client.request(path, body, method, **strange).status == 403
        assert client.request(path, body, method).status == 200


def test_the_chooser_lists_a_folder_however_its_path_is_given(home, tmp_path):
    folder = write_archive(tmp_path / "Fotos für A & B", each=1)
    for name in "2019", ".hidden", "$RECYCLE.BIN", "a.shotfit-project-files":
        (folder / name).mkdir()
    (folder / "a.shotfit-project").touch()
    for typed in folder, f' "{folder}" ', f"{folder}/2019/..", folder / "red-0002.png":
        found = home.call("contents", path=str(typed))
        assert (found["path"], found["pictures"]) == (str(folder), 3)
        assert [own["name"] for own in found["folders"]] == ["2019"]
        assert [own["name"] for own in found["projects"]] == ["a.shotfit-project"]
    assert "whole path" in refusal(home, "contents", path="Fotos")
    assert "whole path" in refusal(home, "contents", path=f"{folder}\0")
    assert "drive is connected" in refusal(home, "contents", path=str(folder / "absent"))


def test_every_drive_of_windows_is_offered(monkeypatch):
    drives = [SimpleNamespace(mountpoint=drive) for drive in ("C:\\", "Z:\\")]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: drives[: 1 + all])
    monkeypatch.setattr(chooser, "sys", SimpleNamespace(platform="win32"))
    assert [own["path"] for own in chooser.places(None)][-3:] == [str(Path.home()), "C:\\", "Z:\\"]


def test_a_project_is_found_again_after_each_kind_of_mishap(home, tmp_path):
    app = home.open(folders=[str(folder := write_archive(tmp_path / "archive", each=2))])
    labels, file = teach(app.field, each=1), app.field.project.path
    home.close(app)
    assert (titles(home), home.call("missing", path=str(file))) == (["archive"], None)

    assert "not damaged" in refusal(home, "recover", path=str(file))
    file.write_bytes(damaged := file.read_bytes()[:5000])
    assert "last good backup" in refusal(home, "open_project", opening={"project": str(file)})
    home.call("recover", path=str(file))
    assert (tmp_path / "archive.earlier.shotfit-project").read_bytes() == damaged

    (tmp_path / "disk").mkdir()
    moved = folder.rename(tmp_path / "disk" / "scans")
    assert home.call("missing", path=str(file)) == "folders"
    app = home.open(project=str(file), folders=[str(moved)])
    assert (known(app.field), app.field.project.folders) == (labels, [moved])
    home.close(app)
    app = home.open(folders=[str(moved := moved.rename(tmp_path / "disk" / "plates"))])
    assert (app.field.project.path, list(moved.parent.iterdir())) == (file, [moved])
    home.close(app)

    elsewhere = file.rename(tmp_path / "disk" / "work.shotfit-project")
    assert home.call("missing", path=str(file)) == "file"
    assert known(home.open(project=str(elsewhere)).field) == labels
    home.call("unlist", path=str(file))
    assert titles(home) == ["plates"]


def test_a_tab_left_open_decides_nothing_in_the_next_project(home, tmp_path):
    first = home.open(folders=[str(write_archive(tmp_path / "first", each=1))])
    home.close(first)
    second = home.open(folders=[str(write_archive(tmp_path / "second", each=1, seed=1))])
    late = first.request("decide/add_classes?key=1", {"names": ["red"]})
    assert (late.status, b"Press Home" in late.content, second.field.classes) == (409, True, [])


def test_settings_change_the_folders_the_name_the_model_and_the_state(home, tmp_path, clip):
    first, second = (write_archive(tmp_path / f"{n}", each=2, seed=n) for n in (0, 1))
    app = home.open(folders=[str(first)])
    app.call("name_user", user=" Ana  Ruiz ")
    labels = teach(app.field, each=1)
    app.field.project.database.back_up()
    assert "no folder" in refusal(app, "add_folder", folder=str(tmp_path / "absent"))
    app = home.at(app.call("add_folder", folder=str(second)))
    assert (len(app.field.rows()), titles(home)) == (12, ["0, 1"])
    app.call("forget_folder", folder=str(second))
    assert "only" in refusal(app, "forget_folder", folder=str(first))

    app = home.at(app.call("use_model", backbone=str(clip)))
    now = app.call("settings")
    assert (now["backbone"], now["user"], known(app.field)) == (str(clip), "Ana Ruiz", labels)
    teach(app.field, each=1)
    every = known(app.field)
    assert len(every) == 6
    for place, expected in (-1, labels), (0, every):
        app.call("restore", path=app.call("settings")["backups"][place]["path"])
        app.field.project.worker.wait()
        assert known(app.field) == expected
    assert "no longer there" in refusal(app, "restore", path=str(tmp_path / "absent"))


def test_a_second_start_opens_the_app_that_is_running(home, run, siglip, monkeypatch):
    write_archive(Path("archive"), each=1)
    Path("mine.csv").write_text("file,motif\nred-0002.png,bird\n")
    with instance.claim(home.address):
        assert run("teach", "--no-browser").out.strip() == home.address
        assert "no folder" in run("teach", "absent", "--no-browser", code=2).err
        monkeypatch.setattr(Wording, "is_app", True)
        unplaced = "--known", "mine.csv", "--columns", "motif"
        assert "with --images" in run("teach", "archive", *unplaced, "--no-browser", code=2).err
        head_start = (
            "--known",
            "mine.csv",
            "--images",
            "archive",
            "--columns",
            "motif",
            "--field",
            "motif",
        )
        address = run("teach", "archive", *head_start, "--no-browser").out.strip()
        app = home.at(address.removeprefix(home.address))
        assert (app.field.name, known(app.field)) == ("motif", {"red-0002.png": "bird"})
        for again in [], ["archive"], ["archive", "--backbone", siglip]:
            assert run("teach", *again, "--no-browser").out.strip() == address


def test_the_record_of_a_dead_app_is_neither_used_nor_readable(run, monkeypatch):
    monkeypatch.setattr("shotfit.app.server.Server.run", lambda _: None)
    with socket.create_server(("127.0.0.1", 0)) as successor:
        with instance.claim(f"http://127.0.0.1:{successor.getsockname()[1]}/old/"):
            pass
        address = run("teach", "--no-browser").out.strip()
        successor.setblocking(False)
        with pytest.raises(BlockingIOError):
            successor.accept()
    (record,) = instance.private_folder().glob("*.address")
    assert record.read_text() == address
    assert os.name == "nt" or (record.stat().st_mode | record.parent.stat().st_mode) & 0o077 == 0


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
            (["--known", "absent.csv"], "folder of pictures too"),
            ([archive], "already open"),
        ]:
            printed = run("teach", "--no-browser", *arguments, code=2)
            assert message in printed.err
            assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


def test_the_server_starts_before_torch_is_imported(archive):
    code = """if True:
        import os, sys
        from shotfit import Project
        from shotfit.app.server import Server
        from shotfit.cli import main
        Project.start, Server.run = lambda *_: None, lambda _: os._exit("torch" in sys.modules)
        main(["teach", "--no-browser", sys.argv[1]])
    """
    printed = subprocess.run([sys.executable, "-c", code, archive], capture_output=True, check=True)
    assert printed.stdout.startswith(b"http://127.0.0.1:")


def test_a_damaged_list_of_projects_is_begun_again():
    (instance.private_folder() / "recent.json").write_text('{"projects": [1')
    recent.remember(Path("a"), ["b"])
    assert [own.folders for own in recent.read().projects] == [["b"]]


def test_without_a_console_a_failure_to_start_is_shown_in_the_browser(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr("webbrowser.open", (opened := queue.Queue()).put)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for broken, words in ({}, "no folder &#x27;&lt;gone&gt;"), ({"shotfit.cli": None}, "ModuleNot"):
        with monkeypatch.context() as patch:
            for name, value in {"stdout": None, "stderr": None, "argv": ["", "<gone>"]}.items():
                patch.setattr(sys, name, value)
            for name, value in broken.items():
                patch.setitem(sys.modules, name, value)
            with pytest.raises(SystemExit, match="1"):
                launcher.launch()
        assert opened.get_nowait() == (page := tmp_path / "shotfit stopped.html").as_uri()
        assert words in page.read_text("utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it would write to the real menu")
def test_the_icon_runs_the_launcher_from_a_path_with_spaces(run, tmp_path, monkeypatch):
    monkeypatch.delenv("SUDO_USER", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / ".local/share"))
    monkeypatch.setattr(sys, "executable", python := str(tmp_path / "Ana Ruiz" / "python"))
    assert "desktop's menu" in run("shortcut").out
    (entry := configparser.ConfigParser()).read(".local/share/applications/shotfit.desktop")
    entry = entry["Desktop Entry"]
    assert shlex.split(entry["Exec"]) == [python, "-P", "-X", "utf8", "-m", launcher.__name__]
    assert (entry["Terminal"], Image.open(entry["Icon"]).size) == ("false", (512, 512))


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows has a Start menu")
def test_the_icon_in_the_start_menu_opens_no_console(run, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_applications_path", lambda: tmp_path)
    monkeypatch.setattr("platformdirs.user_data_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))  # Within conda it is a batch file.
    assert "Start menu" in run("shortcut").out
    link = (tmp_path / "shotfit.lnk").read_bytes().replace(b"\0", b"")  # Its texts are UTF-16.
    for part in "pythonw.exe", f"-P -X utf8 -m {launcher.__name__}", "shotfit.ico":
        assert part.encode() in link
    assert Image.open(tmp_path / "shotfit.ico").format == "ICO"

"""The owner's other jobs, as the manual's how-to pages tell them."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest
from browsing import downloaded, look, names, press, settle, type_class
from sitting import answer, colour, known, teach, write_archive

from shotfit.pages.page import WEB

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    "page", ["teach", "checks", "colleague", "photo-programs", "moving", "backups"]
)
def test_a_page_names_only_controls_that_there_are(page):
    code = "".join(f.read_text("utf-8") for f in WEB.rglob("*") if f.suffix in (".js", ".html"))
    bold = re.findall(r"\*\*(.*?)\*\*", (DOCS / f"{page}.md").read_text("utf-8"), re.S)
    controls = [" ".join(name.split()) for name in bold if len(name) < 50]
    assert controls
    assert [name for name in controls if not re.search(f'[">`]{name}["< ]', code)] == []


def test_a_colleagues_answers_go_only_into_their_own_field(tab, visit, tmp_path):
    labels, other = teach(tab.field), tab.project.field("warmth")
    tab.field.save_page(tmp_path / "page.html", 2)
    look(theirs := visit(tmp_path / "page.html"))
    press(theirs, "Control+Enter")
    answers = tmp_path / "answers.csv"
    given = {Path(path).name: label for path, label in downloaded(theirs, answers).items()}
    assert given == {name: colour(name) for name in names(theirs)}

    with tab.project.edit() as draft:
        draft.rename_field(tab.field.id, "colour")
    upload = tab.app.upload(answers.name, answers.read_bytes())
    refusal = tab.app.request(f"api/take_answers?field={other.id}", {"upload": upload, "who": "A"})
    assert "is about “colour”, not “warmth”" in json.loads(refusal.content)["error"]
    tab.app.call("take_answers", tab.field.id, upload=upload, who="A")
    assert (known(tab.field), other.classes) == (labels | given, [])


def test_a_lost_project_comes_back_from_a_downloaded_backup(home, enter, tmp_path):
    app = home.open(folders=[str(archive := write_archive(tmp_path / "archive", each=2))])
    labels, project = teach(app.field, each=1), app.field.project.path
    content = app.request(f"files/results/{app.ended(app.call('save_backup'))['id']}", None, "GET")
    (tmp_path / "stick").mkdir()
    (backup := tmp_path / "stick" / "backup.shotfit-project").write_bytes(content.content)
    home.close(app)
    project.unlink()

    app = home.open(folders=[str(archive)])
    assert (known(app.field), len(app.call("settings")["backups"])) == ({}, 1)
    settle(page := enter(app))
    for button in "Settings", "Go back to a backup", "From a file":
        page.click(f"button:text-is('{button}')")
    page.wait_for_selector(".chooser [role=status]:not(:empty)")
    page.click(".chooser input")
    press(page, "ControlOrMeta+a")
    type_class(page, str(backup))
    page.wait_for_selector(".chooser", state="detached")
    page.click("button:text-is('Go back')")
    page.wait_for_selector("#legend >> text=3 yours")
    assert (known(app.field), app.field.project.path) == (labels, project)
    assert backup.read_bytes() == content.content
    assert list(tmp_path.glob("*.shotfit-project")) == [project]

    other = home.open(folders=[str(write_archive(tmp_path / "other", each=1, seed=1))])
    assert b"of other pictures" in other.request("api/restore", {"path": str(backup)}).content


def test_going_back_to_a_backup_wins_no_fresh_try_at_a_check(app):
    teach(field := app.field)
    field.project.database.back_up()
    assert answer(field.check(0.8), lambda _: "red").passed is False
    with field.project.edit() as draft:
        draft.rename_field(field.id, "colour")
    app.call("restore", path=app.call("settings")["backups"][0]["path"])
    field.project.worker.wait()
    assert (field.checks.samples(), field.check(0.8).progress.attempt) == ([], 2)


@pytest.mark.parametrize("there", [PureWindowsPath(r"Q:\Ana\Work"), PurePosixPath("/absent/ana")])
def test_a_project_moves_to_a_computer_of_either_system(home, tmp_path, there):
    app = home.open(folders=[str(archive := write_archive(tmp_path / "old/archive", each=2))])
    labels, old = teach(app.field, each=1), archive.parent
    app.ended(app.call("sort_into", folder=str(old / "archive sorted")))
    home.close(app)
    shutil.move(old, new := tmp_path / "new")

    def spelled(path):
        return str(there / Path(path).relative_to(old).as_posix())

    with closing(sqlite3.connect(new / "archive.shotfit-project")) as project, project:
        for (path,) in project.execute("SELECT path FROM files").fetchall():
            row = spelled(path.decode()).encode(), path
            project.execute("UPDATE files SET path = ? WHERE path = ?", row)
        for name, value in {
            "path": spelled(old / "archive.shotfit-project"),
            "folders": [spelled(archive)],
            "sorted_into": {app.field.id: spelled(old / "archive sorted")},
        }.items():
            project.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    app = home.open(folders=[str(new / "archive")])
    assert (known(app.field), app.field.project.notices()) == (labels, [])
    assert app.call("settings")["folders"] == [{"path": str(new / "archive"), "is_here": True}]
    assert app.call("outlook")["fields"]["1"]["folder"] == str(new / "archive sorted")


def test_a_computer_that_knows_no_name_offers_the_projects_last(home, enter, tmp_path):
    folders = [str(write_archive(tmp_path / "archive", each=2))]
    app = home.open(folders=folders, user="Ann Archivist")
    teach(app.field, each=1)
    home.close(app)

    page = enter(app := home.open(folders=folders))
    assert page.input_value(".question input") == "Ann Archivist"
    page.click("text=Use this name")
    page.wait_for_selector(".question", state="detached")
    teach(app.field, each=1)
    assert (app.field.summary().labellers, app.call("last_user")) == ({"Ann Archivist": 6}, None)

"""From the home page to the exports, with real clicks and keys. Every screen passes axe-core."""

import csv
import os
import queue
import shutil
import threading
import time
from pathlib import Path

import openpyxl
import pytest
from browsing import press, settle, texts, violations
from playwright.sync_api import expect
from sitting import colour, known, write_archive

from shotfit import backbones
from shotfit.app import instance
from shotfit.archive.tagging import tag_sidecars
from shotfit.backbones import hub
from shotfit.predictions.rows import Row

SHAPES = "étoile", "bannière"


def tab_to(page, name):
    """With the keyboard alone."""
    for _ in range(40):
        if page.evaluate("(own => own.ariaLabel ?? own.innerText)(document.activeElement)") == name:
            return
        press(page, "Tab")
    pytest.fail(f"Tab does not reach {name}")


def enter_on(page, name):
    page.get_by_role("button", name=name, exact=True).last.wait_for()
    tab_to(page, name)
    press(page, "Enter")


def type_path(page, path):
    page.wait_for_selector("dialog .chooser [role=status]:not(:empty)")
    tab_to(page, "Path")
    press(page, "ControlOrMeta+a")
    page.keyboard.type(str(path))
    press(page, "Enter")
    page.wait_for_selector(f"dialog .primary:has-text('{path.name}')")


def give_file(page, file):
    with page.expect_file_chooser() as chooser:
        page.click("dialog [type=file]")
    chooser.value.set_files(file)


def saved(page, button, folder):
    with page.expect_download() as download:
        page.click(f"text={button}")
    download.value.save_as(file := folder / download.value.suggested_filename)
    return file


@pytest.fixture
def endless_download(monkeypatch):
    """The next model never arrives. Gives an event for when its download has begun."""
    load, has_begun = backbones.load_backbone, threading.Event()

    def download(*_, **__):
        monkeypatch.setattr(backbones, "load_backbone", load)
        has_begun.set()
        while True:
            hub._report.get()(1000)
            time.sleep(0.02)

    monkeypatch.setattr(backbones, "load_backbone", download)
    return has_begun


def test_going_home_stops_the_download(home, tmp_path, endless_download):
    folder = write_archive(tmp_path / "scans", each=1)
    opened = home.home.opened[
        home.call("open_project", opening={"folders": [str(folder)]})["place"]
    ]
    worker = opened.project.worker
    assert endless_download.wait(60)
    home.home.close_all()
    assert "cancelled" in worker.trouble


def test_the_way_in_by_keyboard_in_a_narrow_dark_window(home, enter, tmp_path, endless_download):
    archive = write_archive(tmp_path / "desk" / "scans", each=3)
    (archive.parent / "letters").mkdir()
    page = enter(home)
    page.set_viewport_size({"width": 375, "height": 800})
    page.emulate_media(color_scheme="dark", reduced_motion="reduce")

    enter_on(page, "Choose a folder")
    type_path(page, archive.parent)
    assert texts(page, ".entries button") == ["letters", "scans"]
    assert violations(page) == []
    tab_to(page, "letters")
    press(page, "s", "Enter")
    page.wait_for_selector("text=9 pictures here")
    enter_on(page, "Choose “scans”")
    enter_on(page, "Start")
    with pytest.warns(UserWarning, match="cancelled"):  # noqa: PT031
        enter_on(page, "Cancel the download")
        page.wait_for_selector("#trouble:has-text('cancelled')")
        enter_on(page, "Try again")
    settle(page)

    page.click("text=Settings")
    page.wait_for_selector("dialog.settings")
    assert violations(page) == []
    enter_on(page, "Download a backup")
    page.wait_for_selector("text=but not the pictures")
    press(page, "Escape")
    moved = archive.rename(archive.with_name("plates"))
    enter_on(page, "Home")
    page.wait_for_selector("text=Its pictures are not there")
    assert violations(page) == []
    enter_on(page, "Find scans")
    type_path(page, moved)
    enter_on(page, "Choose “plates”")
    page.wait_for_selector("h1:text-is('plates')")

    enter_on(page, "Home")
    page.wait_for_selector("#recent >> text=plates")
    enter_on(page, "Quit")
    page.wait_for_selector("text=shotfit has stopped")
    home.thread.join(60)
    assert not home.thread.is_alive()


def test_the_browser_is_not_told_the_token_on_its_command_line(home, browser, monkeypatch):
    monkeypatch.setattr("webbrowser.open", (told := queue.Queue()).put)
    monkeypatch.setattr(instance, "_redirects_folder", instance.private_folder)
    instance.open_browser(home.address)
    address, (file,) = told.get(timeout=60), instance.private_folder().glob("*.html")
    assert home.url.path.strip("/") not in address
    assert os.name == "nt" or file.stat().st_mode & 0o077 == 0
    with browser.new_page() as page:
        page.goto(address)
        page.wait_for_selector("text=Choose a folder")
    instance.remove_redirects(home.url.port)
    assert not file.exists()


def test_from_a_catalogue_and_keywords_to_every_export_and_again(home, enter, tmp_path):
    archive = write_archive(tmp_path / "archive", each=4)
    files = sorted(archive.iterdir())
    tag_sidecars([Row(str(file), "dusk", 1.0, "known") for file in files[:2]])
    shapes = {file.name: SHAPES[number % 2] for number, file in enumerate(files)}
    typed = {files[0].name: "n/a", files[-1].name: "red?", files[-2].name: "Red"}
    rows = [(file.name, typed.get(file.name, colour(file)), shapes[file.name]) for file in files]
    with (table := tmp_path / "mine.csv").open("w", encoding="cp1252", newline="") as text:
        csv.writer(text).writerows([("scan", "colour", "forme"), *rows, ("lost.png", "red", "")])
    app = home.open(folders=[str(archive)])
    project = app.field.project
    settle(page := enter(app))

    page.click("text=A table")
    give_file(page, table)
    page.wait_for_selector("text=Found 12 pictures in 13 rows")
    page.select_option("#encoding", "cp1252")
    page.wait_for_selector(".preview:not([aria-busy])")
    for column in "colour", "forme":
        page.check(f"[id='column-{column}']")
        page.wait_for_selector(f"[id='kind-{column}']")
    page.click("text=1 row did not match")
    assert "lost.png" in page.inner_text(".preview details ul")
    assert {"n/a", "red?", *SHAPES} <= set(texts(page, ".names .label"))
    assert not page.is_checked(".names li:has-text('n/a') [type=checkbox]")
    assert (violations(page), project.history.neighbours()) == ([], (None, None))
    page.check(".names li:has-text('red?') [type=checkbox]")
    page.get_by_label("Class for red?").click()
    press(page, "End", "Backspace")
    page.click("text=Take these labels")
    page.wait_for_selector("#fields >> text=forme")
    project.worker.wait()
    colours = {file.name: colour(file) for file in files[1:]}
    assert [known(field) for field in project.fields()] == [colours, shapes]

    page.click("#classes-step")
    page.click("text=Bring in")
    page.click("dialog button:text-is('Keywords')")
    page.wait_for_selector("text=2 labels in 1 keyword")
    page.click("text=Take these labels")
    page.wait_for_selector("#fields >> text=keywords")

    page.click("#steps >> text=Finish")
    settle(page, ".ways")
    assert texts(page, ".tally")[:2] == [
        "12 pictures: 11 yours, 1 still to do.",
        "12 pictures: 12 yours.",
    ]
    assert violations(page) == []
    page.uncheck("text=that the model is sure of")
    for again in False, True:
        header, *cells = openpyxl.load_workbook(
            saved(page, "Download the table", tmp_path)
        ).active.values
        column = header.index("colour (shotfit label)")
        assert {Path(row[0]).name: row[column] for row in cells if row[column]} == colours
        assert {"forme (shotfit label)", "keywords (shotfit label)"} <= set(header)

        page.click("text=Sort into folders")
        assert page.is_visible("text=brought up to date") == again
        page.click("dialog .primary")
        page.wait_for_selector(f"text=has 12 pictures: {'11 already there' if again else '12 new'}")
        copies = {f.name: f.parent.name for f in tmp_path.glob("archive by colour/*/*.png")}
        assert copies == colours | {files[0].name: "unsure"}

        page.click("text=Tag the pictures")
        page.click("dialog .primary")
        page.wait_for_selector(f"text={'1 sidecar' if again else '12 sidecars'} changed")
        sidecar = Path(f"{files[1]}.xmp").read_text("utf-8")
        assert all(
            word in sidecar for word in (f"colour|{colours[files[1].name]}", "forme|", "dusk")
        )
        assert ("colour|blue" in sidecar) != again

        project.field("colour").label({files[1]: "green"})
        colours[files[1].name] = "green"
        if not again:
            page.reload()
            page.wait_for_selector("[data-job=table]:has-text('Your work has changed')")
            settle(page, ".ways")
            assert not page.is_checked("text=that the model is sure of")
            assert not page.is_visible("text=Download it again")

    page.uncheck(".standing:has(h3:has-text('keywords')) input")
    page.click("text=Choose a file")
    give_file(page, table)
    copy = saved(page, "Make the copy", tmp_path).read_text("cp1252", "replace")
    assert ("forme (shotfit label)" in copy, "keywords (shotfit" in copy) == (True, False)


def test_folders_a_list_of_names_and_lightrooms_warning(home, enter, train, tmp_path):
    shutil.copytree(train, (archive := tmp_path / "archive") / "2019")
    (archive / "2019" / "blue").rename(archive / "2019" / "to sort")
    first = min((archive / "2019" / "red").iterdir())
    raw = first.rename(first.with_suffix(".CR2"))
    app = home.open(folders=[str(archive)])
    settle(page := enter(app))

    page.click(".head-start >> text=Folders")
    page.wait_for_selector("text=8 labels in 2 classes")
    page.click("text=Take these labels")
    page.wait_for_selector("#legend >> text=8 yours")
    field = app.field.project.field()
    assert sorted(field.classes) == ["green", "red"]

    (names := tmp_path / "names.csv").write_text("label,description\n蓝,a blue field\n", "utf-8")
    page.click("#classes-step")
    page.click("text=Add classes")
    page.keyboard.type("owl, fox")
    page.click("dialog .primary")
    page.wait_for_selector("text=Are these 2 names?")
    give_file(page, names)
    expect(page.locator("textarea")).to_have_value("owl\nfox\n蓝", timeout=60_000)
    page.click("dialog .primary")
    page.wait_for_selector(".class-list >> text=a blue field")

    page.click("#steps >> text=Finish")
    page.click("text=Tag the pictures")
    page.wait_for_selector("text=1 RAW file has no sidecar yet")
    assert (violations(page), list(archive.rglob("*.xmp"))) == ([], [])
    page.click("dialog .primary")
    page.wait_for_selector("text=Lightroom will not see the keywords of 1 RAW file")
    assert not raw.with_suffix(".xmp").exists()
    page.click("text=Tag the pictures")
    page.check("text=These RAW files have no edits")
    page.click("dialog .primary")
    page.wait_for_selector("text=Lightroom will not see", state="detached")
    page.wait_for_selector("[data-job=tag] .done")
    assert raw.with_suffix(".xmp").exists()
    assert "shotfit" in saved(page, "Download the report", tmp_path).read_text("utf-8")
    assert saved(page, "Save the model", tmp_path).suffix == ".shotfit"

"""Reading and working a page in the browser."""

import csv
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def names(page, cards=".card"):
    return page.locator(f"{cards} img").evaluate_all("images => images.map(image => image.alt)")


def counts(page, group):
    return dict(zip(texts(page, f"#{group} .label"), texts(page, f"#{group} .count"), strict=True))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def type_class(page, name):
    """Key by key, straight at the page."""
    page.keyboard.type(name)
    press(page, "Enter")


def _wait(page, milliseconds):
    """By the page's own clock, from when it has drawn what it shows."""
    settle(page, "body")
    page.evaluate(
        """async (time) => {
            for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
            for (const part of [60, time]) await new Promise((done) => setTimeout(done, part));
        }""",
        milliseconds,
    )


def glance(page):
    """Long enough for one picture that has come into sight to take a label."""
    _wait(page, 270)


def look(page):
    """Long enough for all that is in sight to be accepted."""
    _wait(page, 1020)


def saved(page):
    page.wait_for_selector(".card.unsaved", state="detached")


def downloaded(page, path):
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(path)
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return {row["path"]: row["label"] for row in csv.DictReader(file)}


def violations(page):
    """What axe-core finds, and any sideways overflow of the window."""
    found = Axe().run(page, options={"preload": False, "resultTypes": ["violations"]}).response
    faults = [(fault["id"], fault["nodes"][0]["html"]) for fault in found["violations"]]
    is_too_wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    return faults + [("overflow", page.url)] * is_too_wide


def settle(page, selector=".card"):
    """Until the app shows this, is waiting for no answer, and has loaded the pictures in sight."""
    page.wait_for_selector(selector)
    page.wait_for_selector("[aria-busy=true]", state="detached")
    # Those that are scrolled out of sight are not loaded until the user scrolls.
    floor = "(image.closest('.chips, .scroller') ?? document.body).getBoundingClientRect().bottom"
    is_due = f"image => image.getBoundingClientRect().top < Math.min({floor}, innerHeight)"
    while page.locator("img.waiting").evaluate_all(f"images => images.some({is_due})"):
        page.wait_for_timeout(20)

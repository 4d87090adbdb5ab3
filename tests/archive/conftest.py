import csv
import shutil
from pathlib import Path

import pytest
from PIL import Image

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a page from disk. The test fails if its script does, or if it asks for any file."""
    context, opened, faults = browser.new_context(offline=True), set(), []
    context.on("weberror", lambda failure: faults.append(failure.error))
    context.on("request", lambda request: request.url in opened or faults.append(request.url))

    def visit(path):
        opened.add(address := Path(path).resolve().as_uri())
        page = context.new_page()
        page.goto(address)
        return page

    yield visit
    context.close()
    assert faults == []


@pytest.fixture
def predicted(run):
    """Writes (path, label, confidence, status) rows, and a different picture for each path."""

    def predicted(rows, name="labels.csv", pictures=True):
        with Path(name).open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file)
            table.writerow(["path", "label", "confidence", "status", "error"])
            table.writerows([*row, "it is damaged." * (row[3] == "error")] for row in rows)
        for number, (path, *_) in enumerate(rows if pictures else ()):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (8, 8), (number, 90, 90)).save(path, "PNG")
        return name

    return predicted

"""A reader who follows docs/tutorial.md in a browser. Published labels stand in for their eyes.

    python tests/tutorial.py data/ucmerced/test docs/pictures

takes the tutorial's pictures again, and prints its figures.
"""

import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

import openpyxl
from browsing import glance, look, names, press, saved, settle, texts, type_class

TUTORIAL = (Path(__file__).parents[1] / "docs/tutorial.md").read_text("utf-8")
TYPED = 5  # answers of the check. The others go straight to the app, which is quicker.


def lay_out(class_folders, desk):
    """Writes archive/, whose names tell nothing, and catalogue.xlsx. Gives each file's class."""
    originals = sorted(Path(class_folders).glob("*/*"))
    random.Random(0).shuffle(originals)
    (desk / "archive").mkdir()
    truth, book = {}, openpyxl.Workbook()
    book.active.append(["file", "box"])
    for number, original in enumerate(originals, 1):
        name = f"photo-{number:03}{original.suffix}"
        shutil.copy(original, desk / "archive" / name)
        book.active.append([name, 1 + number // 50])
        truth[name] = original.parent.name
    book.save(desk / "catalogue.xlsx")
    return truth


@contextmanager
def started(desk, *flags):
    """Runs the tutorial's command, and gives the three lines that it prints."""
    words = shlex.split(re.search(r"^\$ (shotfit teach .*)", TUTORIAL, re.M)[1])
    command = [sys.executable, "-m", *words, "--no-browser", *flags]
    both = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=desk, **both) as process:
        try:
            yield [process.stdout.readline().strip() for _ in range(3)]
        finally:
            process.kill()


class Reader:
    """Calls `look(name)` at each screen that the tutorial describes."""

    def __init__(self, page, truth, desk, look):
        self.page, self.truth, self.desk, self.look = page, truth, desk, look
        self.spent = Counter()

    def follow(self, search):
        """Gives the check's sentence, and the labelled catalogue's rows."""
        self.wait_until_saved()
        self.name_groups()
        self.correct_guesses("guesses", until="text=Ready for the check")
        self.browse(search)
        sentence = self.check()
        if self.ask("overview")["fields"][0]["advice"]["step"] != "done":
            self.page.click("text=Label the rest")
            self.correct_guesses("rest", until="text=Every picture is labelled")
        return sentence, self.finish()

    def name_groups(self):
        page = self.page
        settle(page, ".card.selected")
        self.look("groups")
        while group := names(page, ".selected"):
            (name, _), *_ = Counter(self.truth[file] for file in group).most_common()
            for stranger in (file for file in group if self.truth[file] != name):
                page.click(f"[alt='{stranger}']")
            self.give(name, next(file for file in group if self.truth[file] == name))
            self.spent.update(groups=1, grouped=len(group))
        self.wait_until_saved()
        page.click("button:has-text('Continue')")

    def correct_guesses(self, stage, until):
        page = self.page
        while True:
            settle(page, ".questions .card:not(.mine), .empty:visible")
            self.wait_until_saved()
            self.look(f"{stage}-{self.spent[f'{stage} screens'] + 1}")
            if page.is_visible(until):
                return
            for file, guess in zip(names(page), texts(page, ".card .label"), strict=True):
                self.spent.update({stage: 1, f"{stage} corrected": guess != self.truth[file]})
                if guess != self.truth[file]:
                    page.click(f"[alt='{file}']")
                    self.give(self.truth[file], file)
            first = names(page)[0]
            while first in names(page):  # Those below the window take another press.
                look(page)
                press(page, "Control+Enter")
                saved(page)
                settle(page, ".questions")
            self.spent.update([f"{stage} screens"])

    def browse(self, words):
        self.page.click("#steps >> text=Browse")
        self.page.click("[type=search]")
        type_class(self.page, words)
        settle(self.page, "#showing:has-text('match')")
        self.look("browse")

    def check(self):
        page = self.page
        page.click("#steps >> text=Check")
        settle(page, ".targets label")
        self.look("offer")
        page.click("text=Start the check")
        page.wait_for_selector("#place")
        while asked := self.ask("to_answer"):
            if self.spent["answers"] >= TYPED:
                labels = {card["id"]: self.truth[Path(card["path"]).name] for card in asked}
                page.request.post(urljoin(page.url, "decide/label"), data={"labels": labels})
                self.spent.update(answers=len(labels))
                continue
            settle(page, place := f"#place:text-matches('^{self.spent['answers']} answered')")
            if not self.spent["answers"]:
                self.look("check")
            glance(page)
            type_class(page, self.truth[Path(asked[0]["path"]).name])
            page.wait_for_selector(place, state="detached")
            self.spent.update(answers=1)
        settle(page, "#sentence")
        sentence = page.inner_text("#sentence")
        self.look("verdict")
        return sentence

    def finish(self):
        page = self.page
        page.click("#steps >> text=Finish")
        settle(page, ".ways")
        self.look("finish")
        page.click("text=Sort into folders")
        page.click("dialog .primary")
        page.wait_for_selector("[data-job=sort] .done")
        page.click("text=Choose a file")
        page.set_input_files("[type=file]", self.desk / "catalogue.xlsx")
        self.look("catalogue")
        with page.expect_download() as download:
            page.click("text=Make the copy")
        download.value.save_as(copy := self.desk / download.value.suggested_filename)
        page.click("text=Tag the pictures")
        page.click("dialog .primary")
        page.wait_for_selector("text=Tagged")
        with page.expect_download() as download:
            page.click("text=Download the report")
        download.value.save_as(self.desk / download.value.suggested_filename)
        page.click("button:text-is('Home')")
        page.click("#recent .close")  # which clears this desk's path from the screen
        page.wait_for_selector("#recent .empty")
        self.look("home")
        return list(openpyxl.load_workbook(copy).active.values)

    def give(self, name, file):
        """Types a class for the selection, of which `file` is one."""
        glance(self.page)
        type_class(self.page, name)
        self.page.wait_for_selector(f".card.mine [alt='{file}'], .card.doubted [alt='{file}']")

    def wait_until_saved(self):
        while (now := self.ask("overview"))["is_reading"] or now["is_learning"]:
            self.page.wait_for_timeout(100)
        self.page.wait_for_selector("#activity:text-is('All saved')")

    def ask(self, name):
        return self.page.evaluate(
            "name => fetch(`api/${name}`, {method: 'POST', body: '{}'}).then(r => r.json())", name
        )


def main(class_folders, pictures):
    from conftest import QUIET
    from playwright.sync_api import sync_playwright

    def look(name):
        if f"pictures/{name}.jpg" in TUTORIAL:
            page.mouse.move(0, 0)
            page.wait_for_timeout(500)
            page.screenshot(path=Path(pictures, f"{name}.jpg"), quality=80)

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        truth = lay_out(class_folders, desk := Path(folder))
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1366, "height": 820}, reduced_motion="reduce")
        page.set_default_timeout(120_000)
        with started(desk) as printed:
            page.goto(printed[0])
            reader = Reader(page, truth, desk, look)
            sentence, rows = reader.follow(search="boats in a marina")
    right = Counter(label == truth[file] for file, _, label, _, status, _ in rows if status == "ok")
    print(*printed, dict(reader.spent), sentence, *rows[:12], f"ok rows: {dict(right)}", sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

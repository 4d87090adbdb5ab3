"""A reader who follows docs/tutorial.md in a browser. Published labels stand in for their eyes.

    python tests/tutorial.py data/ucmerced docs/pictures

takes the tutorial's pictures again. The reader does each step with real clicks and keys, and sends
only its repeats straight to the app, which is quicker.
"""

import csv
import random
import shutil
import sys
import tempfile
import threading
from collections import Counter
from contextlib import closing
from pathlib import Path
from unittest import mock
from urllib.parse import urljoin

import openpyxl
from browsing import glance, look, names, press, saved, settle, type_class

TUTORIAL = (Path(__file__).parents[1] / "docs/tutorial.md").read_text("utf-8")
FIELDS = "land use", "setting", "features"
TYPED = 2  # answers of each check
NEXT_MONTH = 21  # one picture in so many


class Reader:
    """Calls `see(name)` at each screen that the tutorial describes.

    `answers` has each picture's class, setting and list of keywords. The pictures are copied to the
    desk's archive/, under names that tell nothing. Fields that are not `checked` are done by hand.
    """

    def __init__(self, page, answers, desk, see, checked=FIELDS):
        self.page, self.desk, self.see, self.checked = page, desk, see, checked
        originals = random.Random(0).sample(sorted(answers), len(answers))
        self.files = {f"photo-{n:03}{own.suffix}": own for n, own in enumerate(originals, 1)}
        self.truth = {
            name: dict(zip(FIELDS, answers[own], strict=True)) for name, own in self.files.items()
        }
        self.promises = {}

    def follow(self):
        """Gives the rows of the last labelled catalogue."""
        self.acquire(list(self.files)[: -(len(self.files) // NEXT_MONTH)])
        self.start()
        self.name_groups()
        self.correct_screen(FIELDS[:1])
        self.repeat(FIELDS[:1], screens=2)
        self.correct_screen(FIELDS[:1], "guesses")
        self.add_fields()
        self.repeat(FIELDS, screens=4)
        self.correct_screen(FIELDS, "fields")
        self.finish("finish")
        self.click("Home")

        self.acquire(self.files)
        self.page.click("[aria-label='Open archive']")
        rows = self.finish("next month")
        self.click("Home")
        self.page.wait_for_selector("#recent .name")
        self.see("home again")
        self.click("Quit")
        return rows

    def acquire(self, files):
        (self.desk / "archive").mkdir(exist_ok=True)
        (book := openpyxl.Workbook()).active.append(["file", "box"])
        for number, name in enumerate(files):
            if not (copy := self.desk / "archive" / name).exists():
                shutil.copy(self.files[name], copy)
            book.active.append([name, 1 + number // 50])
        book.save(self.desk / "catalogue.xlsx")

    def start(self):
        page = self.page
        settle(page, "#recent .empty")
        self.see("home")
        self.click("Choose a folder")
        page.wait_for_selector(".chooser [role=status]:not(:empty)")
        self.retype(".chooser input", str(self.desk))
        page.click(".entries >> text=archive")
        self.click("Choose “archive”")
        page.wait_for_selector("text=More choices")
        self.see("chosen")
        self.click("Start")
        self.click("Settings")
        page.wait_for_selector("dialog.settings")
        self.see("settings")
        self.retype("label:has-text('Your name') input", "The archivist")
        self.wait_for_the_model()

    def name_groups(self):
        page = self.page
        page.reload()  # so that the groups are of all the pictures, however fast those were read
        settle(page, ".card.selected")
        self.see("groups")
        while group := names(page, ".selected"):
            classes = {file: self.truth[file][FIELDS[0]] for file in group}
            (name, _), *_ = Counter(classes.values()).most_common()
            for stranger in (file for file in group if classes[file] != name):
                page.click(f"[alt='{stranger}']")
            self.give(name)
        self.wait_for_the_model()
        page.click("button:has-text('Continue')")

    def correct_screen(self, fields, screen="more guesses"):
        page = self.page
        settle(page, ".teaching:not(.groups) .card:not(.mine)")
        self.wait_for_the_model()
        self.see(screen)
        shown = names(page)
        for file in shown:
            card = page.locator(f".card:has([alt='{file}'])")
            for place, field in enumerate(fields):
                line = card.locator(".line").nth(place) if len(fields) > 1 else card
                self.correct(line, self.truth[file][field])
        while shown[0] in names(page):  # Those below the window take another press.
            look(page)
            page.click(".accept")
            saved(page)
            settle(page, ".teaching")

    def correct(self, line, truth):
        if isinstance(truth, list):
            for tag in line.locator(".tag.guessed").all_text_contents():
                if tag not in truth:
                    line.scroll_into_view_if_needed()
                    look(self.page)
                    line.get_by_role("button", name=tag, exact=True).click()
            wanted = "; ".join(sorted({*truth} - {*line.locator(".tag").all_text_contents()}))
        else:
            wanted = truth if line.locator(".label").text_content() != truth else ""
        if wanted:
            line.locator(".title, .face").click()
            self.give(wanted)

    def add_fields(self):
        page = self.page
        page.click("#classes-step")
        page.click("[aria-label='Rename the field label']")
        type_class(page, FIELDS[0])
        page.wait_for_selector("dialog", state="detached")
        settings = {own[FIELDS[1]] for own in self.truth.values()}
        keywords = {word for own in self.truth.values() for word in own[FIELDS[2]]}
        for field, kind, words in [
            (FIELDS[1], "One class a picture", settings),
            (FIELDS[2], "Any number of keywords", keywords),
        ]:
            page.click("#classes-step")
            self.click("Add a field")
            page.keyboard.type(field)
            page.click(f"text={kind}")
            page.click("dialog textarea")
            page.keyboard.type("\n".join(sorted(words)))
            self.see("new field")
            self.click("Add")
            settle(page, ".questions .card")
        page.click("text=All fields at once")

    def finish(self, screen):
        for field in FIELDS:
            self.follow_the_advice(field)
        page = self.page
        page.click("#steps >> text=Finish")
        settle(page, ".ways")
        self.wait_for_the_model()
        self.see(screen)
        self.click("Download the report")
        self.download("Download")
        self.click("Choose a file")
        page.set_input_files("[type=file]", self.desk / "catalogue.xlsx")
        self.see("catalogue")
        header, *rows = openpyxl.load_workbook(self.download("Make the copy")).active.values
        for way, verb in ("Sort into folders", "Sort"), ("Tag the pictures", "Tag"):
            self.click(way)
            self.click(verb)
            page.wait_for_selector(f"[data-job={verb.lower()}] .done")
        return [dict(zip(header, row, strict=True)) for row in rows]

    def follow_the_advice(self, field):
        page = self.page
        page.click(f"#fields >> text={field}")
        page.click("#steps >> text=Teach")
        while (step := self.advice(field)) != "done":
            if step == "by hand" and field in self.promises:
                page.click("#steps >> text=Check")
                page.wait_for_selector("text=Label the rest")
                self.see("rest")
                page.click("text=Label the rest")
            if step == "by hand" or field not in self.checked:
                self.repeat([field], count=120, is_shown=False)
            elif step == "teach":
                self.repeat([field], is_shown=False)
            else:
                self.check(field)
                page.click("#steps >> text=Teach")

    def check(self, field):
        page, is_first = self.page, not self.promises
        page.wait_for_selector("text=Ready for the check")
        self.see("ready")
        page.click("text=Ready for the check")
        settle(page, ".targets label")
        self.see("offer")
        self.click("Start the check")
        page.wait_for_selector("#place")
        id, answered = self.standing(field)["id"], 0
        while asked := self.ask("to_answer", id):
            if answered >= TYPED:
                self.send([field], asked)
                continue
            settle(page, place := f"#place:text-matches('^{answered} answered')")
            self.see("check" if is_first and not answered else "question")
            glance(page)
            truth = self.truth[Path(asked[0]["path"]).name][field]
            type_class(page, "; ".join(truth) if isinstance(truth, list) else truth)
            if isinstance(truth, list):
                press(page, "+" if truth else "-")
            page.wait_for_selector(place, state="detached")
            answered += 1
        settle(page, "#sentence")
        self.wait_for_the_model()
        self.promises[field] = page.inner_text("#sentence")
        self.see("verdict")

    def repeat(self, fields, screens=1, count=12, is_shown=True):
        call = "questions_in_all" if len(fields) > 1 else "questions"
        for _ in range(screens):
            self.send(fields, self.ask(call, self.standing(fields[0])["id"], count=count))
        if is_shown:
            self.page.reload()

    def send(self, fields, cards):
        def answers(name):
            own = every[FIELDS.index(name)]
            choices = [self.truth[Path(card["path"]).name][name] for card in cards]
            if own["multiple"]:
                choices = [{"has": has, "lacks": [], "is_whole": True} for has in choices]
            return {
                "field": own["id"],
                "choices": {card["id"]: one for card, one in zip(cards, choices, strict=True)},
                "shown": [known["id"] for known in own["classes"]],
            }

        every = self.post("api/overview")["fields"]
        self.post("decide/give", answers=list(map(answers, fields)))

    def give(self, name):
        """Types it for the selection. One that is another field's too takes a second Enter."""
        glance(self.page)
        type_class(self.page, name)
        while self.page.input_value(".dock input"):
            glance(self.page)
            press(self.page, "Enter")
        saved(self.page)

    def click(self, button):
        self.page.get_by_role("button", name=button, exact=True).last.click()

    def retype(self, box, text):
        self.page.click(box)
        press(self.page, "ControlOrMeta+a")
        type_class(self.page, text)

    def download(self, button):
        with self.page.expect_download() as download:
            self.click(button)
        download.value.save_as(file := self.desk / download.value.suggested_filename)
        return file

    def wait_for_the_model(self):
        while (now := self.post("api/overview"))["is_reading"] or now["is_learning"]:
            assert not now["trouble"]
            self.page.wait_for_timeout(100)
        self.page.evaluate("import('./web/app/store.js').then((store) => store.refresh())")

    def advice(self, field):
        self.wait_for_the_model()
        return self.standing(field)["advice"]["step"]

    def standing(self, field):
        return self.post("api/overview")["fields"][FIELDS.index(field)]

    def ask(self, name, field, **arguments):
        return self.post(f"api/{name}?field={field}", **arguments)

    def post(self, path, **arguments):
        response = self.page.request.post(urljoin(self.page.url, path), data=arguments)
        assert response.ok, response.text()
        return response.json()


def published_answers(folder):
    """UC Merced's classes and keywords. The setting follows from the class."""
    settings = dict.fromkeys(["beach", "chaparral", "forest", "river"], "natural")
    settings["agricultural"] = "farmed"
    with Path(folder, "keywords.csv").open(encoding="utf-8") as file:
        rows = [(Path(folder, path), words) for path, words in csv.reader(file)]
    return {
        path: (path.parent.name, settings.get(path.parent.name, "built"), words.split("; "))
        for path, words in rows
        if path.parent.parent.name == "test"
    }


def main(ucmerced, pictures):
    from conftest import QUIET
    from playwright.sync_api import sync_playwright

    from shotfit.app import recent
    from shotfit.app.server import Server
    from shotfit.common.errors import Wording

    def see(name):
        if f"pictures/{name}.jpg" in TUTORIAL:
            page.mouse.move(0, 0)
            page.wait_for_selector(".toast", state="hidden")
            look(page)
            assert str(desk) not in page.inner_text("body")
            page.screenshot(path=Path(pictures, f"{name}.jpg"), quality=70)

    Wording.is_app = True
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(recent, "private_folder", return_value=Path(folder)),
        closing(Server()) as server,
        sync_playwright() as driver,
    ):
        threading.Thread(target=server.run, daemon=True).start()
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1280, "height": 760}, reduced_motion="reduce")
        page.set_default_timeout(120_000)
        page.goto(server.address)
        reader = Reader(page, published_answers(ucmerced), desk := Path(folder), see)
        reader.follow()
    print(*reader.promises.values(), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

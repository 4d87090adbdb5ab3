"""No slip of the hand gives a label: real keys and clicks on the review page."""

import json
from pathlib import Path

import pytest
from browsing import downloaded, glance, look, names, press, saved, texts, type_class, violations
from PIL import Image
from sweeps import slow
from walking import walk

from shotfit.archive.predictions import Predictions
from shotfit.datasets.sources import read_dataset
from shotfit.pages.review import write_review
from shotfit.predictions.rows import SAMPLED, SUGGESTED, Row, read_stamped_rows

CLASSES = ["beach", "canal", "dunes", "farm", "forest", "harbor", "road", "runway", "sea"]
ROWS = [(f"a/{n}.png", CLASSES[n % 9], 0.9 - n / 1000, "ok") for n in range(60)]


def stored(page):
    """By file name, from the browser's storage."""
    saved(page)
    kept = page.evaluate("Object.entries(localStorage).filter(([key]) => !key.endsWith('-name'))")
    return {
        Path(id.partition(" ")[2]).name: label
        for _, pairs in kept
        for id, label in json.loads(pairs)
    }


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    files = {path: str(folder / Path(path).name) for path, *_ in ROWS}
    for number, file in enumerate(files.values()):
        Image.new("RGB", (8, 8), (number, 90, 90)).save(file)
    rows = [Row(*row) for row in ROWS]
    write_review(folder / "review.html", Predictions(rows, files, SUGGESTED), "Slips", len(rows))
    return folder / "review.html"


@pytest.fixture
def page(visit, written):
    glance(page := visit(written))
    return page


def test_whatever_is_typed_is_a_name(page):
    typed = ["canals", "buoy", "run and sun", "1920s", "1912", "3D", "2nd floor", "1-2 floors"]
    for name in typed:
        glance(page)
        type_class(page, name)
    assert stored(page) == {f"{n}.png": name for n, name in enumerate(typed)}

    page.keyboard.type("1920s", delay=650)  # with one finger, now that it is a class
    press(page, "Enter")
    assert list(stored(page).values())[len(typed) :] == ["1920s"]


def test_a_name_that_is_typed_slowly_leaves_no_label_of_its_numbers(page):
    def slowly(*keys):
        for key in keys:
            press(page, key)
            page.wait_for_timeout(1100)

    slowly("5", *"192")
    assert len(stored(page)) == 4
    type_class(page, "0s")
    assert stored(page) == (labels := {"0.png": "forest", "1.png": "1920s"})

    glance(page)
    slowly("3", "D", "Enter")  # It is neither a class nor a year.
    assert (stored(page), page.input_value(".dock input")) == (labels, "3D")
    press(page, "Enter")
    glance(page)
    slowly(*"19")
    page.keyboard.type("20")
    page.click(".dock .chip:has(:text-is('1920s'))")
    glance(page)
    slowly("1")
    type_class(page, "un sac")  # at a pace that parts it from the number
    assert list(stored(page).values())[2:] == ["3D", "1920s", "beach", "un sac"]


def test_a_name_may_begin_with_a_shortcut_or_follow_one(page):
    for name, delay in ("+ size", 0), ("-5 degrees", 0), ("3d", 600):
        glance(page)
        page.keyboard.type(name, delay=delay)
        press(page, "Enter")
    for keys in "1harbor", "+road", "1locks":
        glance(page)
        type_class(page, keys)
    given = ["+ size", "-5 degrees", "3d", "beach", "harbor", "harbor", "road"]
    assert stored(page) == {f"{n}.png": name for n, name in enumerate(given)}
    assert "Is “1locks” one name?" in page.inner_text(".toast")
    press(page, "Enter")
    glance(page)
    type_class(page, "har")
    assert list(stored(page).values())[7:] == ["1locks"]
    press(page, "ArrowDown", "Enter")
    assert stored(page)["8.png"] == "harbor"


def test_other_keyboards_and_input_methods(page):
    devices = page.context.new_cdp_session(page)

    def key(key, code, text="", modifiers=0):
        event = {"key": key, "code": code, "modifiers": modifiers}
        devices.send("Input.dispatchKeyEvent", event | {"type": "keyDown", "text": text})
        devices.send("Input.dispatchKeyEvent", event | {"type": "keyUp"})

    page.click("[alt='1.png']")
    devices.send("Input.imeSetComposition", {"text": "hua", "selectionStart": 3, "selectionEnd": 3})
    key("1", "Digit1")  # chooses among the input method's offers
    devices.send("Input.insertText", {"text": "花"})  # which is how it hands over its choice
    press(page, "Enter")

    page.focus("#order")  # where a letter would choose another order
    key("Dead", "BracketLeft")
    key("î", "KeyI", "î")
    type_class(page, "le")
    for letter, code in zip("лес", ["KeyK", "KeyT", "KeyC"], strict=True):
        key(letter, code, letter)
    press(page, "Enter")
    assert stored(page) == {"1.png": "花", "2.png": "île", "3.png": "лес"}
    key("я", "KeyZ", modifiers=2)  # Ctrl+Z
    assert stored(page) == {"1.png": "花", "2.png": "île"}


def test_a_number_is_one_key_and_the_same_class_everywhere(page):
    press(page, "5", "2", "5", "1", "3")
    assert texts(page, ".card .label")[:5] == ["forest", "canal", "forest", "beach", "dunes"]
    page.dblclick("[alt='6.png']")
    assert texts(page, ".candidate :is(kbd, .label)") == ["7", "road"]
    glance(page)
    press(page, "1", "1")  # The second falls on a picture that has not been seen.
    page.wait_for_selector(".toast:has-text('only just')")
    assert list(stored(page).values()) == ["forest", "canal", "forest", "beach", "dunes", "beach"]

    type_class(page, "1920s")
    press(page, "Escape")
    glance(page)
    press(page, "9")
    page.reload()  # before the pause is over
    assert list(stored(page).items())[6:] == [("7.png", "1920s"), ("8.png", "sea")]


def test_accepting_leaves_out_what_was_clicked_typed_for_or_not_looked_at(page):
    look(page)
    page.keyboard.type("fox")
    page.click(".accept")
    shown = ["0.png", *stored(page)]
    assert shown == names(page)[: len(shown)]
    assert 5 <= len(shown) <= 15
    press(page, "Escape", "Control+z")

    page.click("[alt='1.png']")
    page.click("[alt='3.png']")
    page.click(".accept")
    assert set(shown) - set(stored(page)) == {"1.png", "3.png"}
    type_class(page, "fox")
    for pause in 0, 100, 600:
        page.wait_for_timeout(pause)
        press(page, "Control+Enter")
    assert sorted(stored(page)) == sorted(shown)
    look(page)
    press(page, "Control+Enter")
    assert len(stored(page)) > len(shown)


def test_a_selection_that_has_scrolled_away_stays_as_it_is(page):
    page.click("[alt='0.png']")
    page.click("[alt='50.png']")
    glance(page)
    assert "Not the 1 out of sight" in page.inner_text(".target")
    type_class(page, "fox")
    assert (stored(page), names(page, ".selected")) == ({"50.png": "fox"}, ["0.png"])

    page.mouse.wheel(0, -900)
    page.wait_for_timeout(300)
    type_class(page, "owl")
    assert (stored(page), page.input_value(".dock input")) == ({"50.png": "fox"}, "owl")


@pytest.mark.parametrize(("seed", "width"), [(1, 1280), slow(2, 390)])
def test_a_random_walk_labels_nothing_out_of_sight(page, seed, width):
    page.set_viewport_size({"width": width, "height": 720})
    assert len(walk(page, seed, lambda: stored(page), steps=20)) >= 3


def test_a_round_by_keyboard_alone(page):
    press(page, *["Shift+Tab"] * 3)  # past the picture and the order, to the last filter
    assert page.inner_text(":focus .label") == "sea"
    press(page, "Enter")
    glance(page)
    press(page, "ArrowRight", "Shift+ArrowRight")
    type_class(page, "lake")
    with page.expect_download() as download:
        press(page, "Control+s")
    assert Path(download.value.path()).read_text("utf-8").count('"lake"') == 2
    assert stored(page) == {"17.png": "lake", "26.png": "lake"}


def test_keywords_are_changed_confirmed_and_read_back(run, visit):
    Path("a").mkdir()
    lines = ["path,label,confidence,status,error,model,reason,fingerprint,guess,confidences"]
    for n, cell in enumerate(["sea; sky", "sky", "", "sea", "sea; sky"]):
        Image.new("RGB", (8, 8), (n, 9, 9)).save(f"a/{n}.png")
        lines.append(
            f"a/{n}.png,{cell},0.9,ok,,suggest,,,{cell},{';'.join('1' * (len(cell) // 3))}"
        )
    Path("labels.csv").write_text("\n".join(lines))
    assert "--multi-label" in run("review", "labels.csv", "-o", "review.html").out
    look(page := visit("review.html"))
    page.emulate_media(color_scheme="dark", reduced_motion="reduce")

    page.click(".card:has([alt='0.png']) .tag:has-text('sky')")
    type_class(page, "Boat; SKY")
    press(page, "1", "Enter", "1", "Enter")  # Sea becomes the owner's, and is then taken off.
    assert texts(page, ".tag.given") == ["sky", "Boat"]
    press(page, "+", "-", "+")
    page.click("[alt='3.png']")
    type_class(page, "boat")
    assert violations(page) == []
    table = {"a/0.png": "Boat; sky", "a/1.png": "none of these", "a/2.png": "none of these"}
    assert downloaded(page, "mine.csv") == table
    assert "1 picture whose keywords you changed" in page.inner_text(".toast")
    first = read_dataset("mine.csv", "train", multi_label=True)  # Sea was taken off, and so denied.
    assert {first.classes[at].label for at in first.keywords[0].asked} == {"Boat", "sea", "sky"}

    page.reload()
    look(page)
    press(page, "Control+Enter")
    page.click("[alt='4.png']")
    type_class(page, "sunset")
    downloaded(page, "mine.csv")
    data = read_dataset("mine.csv", "train", multi_label=True)
    assert {Path(file).name: set(data.labels_of(n)) for n, file in enumerate(data.images)} == {
        "0.png": {"Boat", "sky"},
        "1.png": set(),
        "2.png": set(),
        "3.png": {"Boat", "sea"},
        "4.png": {"sea", "sky", "sunset"},
    }
    asked = [{data.classes[at].label for at in own.asked} for own in data.keywords]
    assert asked == [{"Boat", "sea", "sky"}] * 4 + [{"Boat", "sea", "sky", "sunset"}]


def test_a_sample_offers_every_class_and_not_only_its_own_guesses(run, visit, predicted):
    run("audit", predicted(ROWS), "--count", 4, "-o", "sample.csv")
    run("review", "sample.csv", "-o", "review.html")
    assert texts(visit("review.html"), ".dock .chip .label") == CLASSES


def test_a_colleague_answers_a_check_of_keywords(visit, written, tmp_path):
    files = {f"{n}.png": str(written.with_name(f"{n}.png")) for n in range(3)}
    asked = Predictions([Row(path, None, None, "unsure") for path in files], files, SAMPLED)
    write_review(tmp_path / "page.html", asked, "A check", 3, ["sea", "sky"], multiple=True)
    look(page := visit(tmp_path / "page.html"))
    press(page, "+", "Control+Enter", "2", "1", "+", "-", "1")  # Nothing is there to confirm yet.
    downloaded(page, tmp_path / "answers.csv")
    answers = read_stamped_rows(tmp_path / "answers.csv")
    assert [(row.labels, stamp) for row, stamp in answers] == [
        (("sky", "sea"), SAMPLED),
        ((), SAMPLED),
    ]

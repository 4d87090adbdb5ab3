"""Rows to name, Skip and several fields, on a workbench with nothing around it."""

import io
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from browsing import glance, look, names, press, saved, texts, type_class, violations
from PIL import Image

ROOT = Path(__file__).parents[2]
PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Bench</title>
<link rel="stylesheet" href="/src/shotfit/pages/web/review/style.css">
<header><h1>Bench</h1></header><main></main>
<script type="module" src="/tests/pages/bench.js"></script>"""
LABEL = {"title": "label", "classes": ["forest", "river"], "multiple": False}
MOTIFS = {"title": "motifs", "classes": ["bird", "Plants|plum", "fish"], "multiple": True}
PERIOD = {"title": "period", "classes": ["Ming", "Qing"], "multiple": False}


def answer(guess=None, mine=None):
    guesses = [[guess, 0.9]] if guess else []
    return {"state": "sure" if guess else "unlabelled", "guesses": guesses, "mine": mine}


def picture(name, **facts):
    return {"id": name, "path": name, "source": f"/{name}.png", **facts}


@pytest.fixture(scope="module")
def bench(browser):
    """Every request is answered from here, and none reaches a network."""
    page, given, faults = browser.new_page(), {}, []
    Image.new("RGB", (8, 8), "teal").save(png := io.BytesIO(), "PNG")
    kinds = {".js": "text/javascript", ".css": "text/css"}

    def respond(route):
        path = Path(urlsplit(route.request.url).path[1:])
        if path.suffix in kinds:
            route.fulfill(path=ROOT / path, content_type=kinds[path.suffix])
        elif path.suffix == ".png":
            route.fulfill(body=b"" if path.stem == "gone" else png.getvalue())
        elif path.suffix == ".json":
            route.fulfill(json=given)
        else:
            route.fulfill(body=PAGE, content_type="text/html")

    def bench(fields, *sections):
        given.update(fields=fields, sections=sections)
        page.goto("http://localhost/")
        page.wait_for_selector(".card")
        glance(page)
        return page

    page.route("**", respond)
    page.on("pageerror", faults.append)
    yield bench
    page.close()
    assert faults == []


def steps(page):
    saved(page)
    return page.evaluate("steps.splice(0)")


def test_a_click_never_joins_a_picture_to_the_row_being_named(bench):
    rows = [[picture(f"{row}{n}", **answer()) for n in range(3)] for row in "abcd"]
    page = bench([LABEL], *({"pictures": row, "isGroup": True} for row in rows))
    page.click("[alt=a1]")
    page.click("[alt=b2]")
    assert names(page, ".left-out") == ["a1", "b2"]
    type_class(page, "canals")
    assert steps(page) == [{"a0": "canals", "a2": "canals"}]

    page.click("[alt=a0]")  # to mend it, after which the second row is selected again
    press(page, "1", "Enter")
    type_class(page, "1920s")
    assert steps(page) == [{"a0": "forest"}, {"b0": "1920s", "b1": "1920s"}]
    assert names(page, ".selected") == ["c0", "c1", "c2"]


def test_a_picture_that_was_labelled_enlarged_is_selected_no_more(bench):
    page = bench([LABEL], {"pictures": [picture(name, **answer()) for name in "ab"]})
    press(page, "Space", "Enter")
    glance(page)
    press(page, "1", "Escape")
    glance(page)
    press(page, "2")
    assert steps(page) == [{"a": "forest"}, {"b": "river"}]


def test_skip_and_select_all_leave_the_owners_labels(bench):
    pictures = [picture("mine", **answer("river", "forest")), picture("open", **answer("river"))]
    page = bench([LABEL], {"pictures": pictures})
    press(page, "Control+ArrowRight")
    assert "leaves your own labels" in page.inner_text(".toast")
    press(page, "Control+a")
    assert names(page, ".selected") == ["open"]
    page.click("[alt=mine]")
    page.click(".skip")
    assert steps(page) == [{"open": "skipped"}]


def test_accepting_takes_neither_a_correction_on_its_way_nor_a_picture_that_is_missing(bench):
    page = bench([LABEL], {"pictures": [picture(n, **answer("river")) for n in ("a", "b", "gone")]})
    page.evaluate("document.querySelector('.scroller').ariaBusy = true")  # as while a list loads
    page.wait_for_timeout(1100)
    press(page, "Control+Enter", "+", "1", "F2")
    assert steps(page) == []
    page.evaluate("document.querySelector('.scroller').ariaBusy = null")
    look(page)
    press(page, "1", "Control+Enter", "Control+Enter")
    assert steps(page) == [{"a": "forest"}, {"b": "river"}]


def test_all_fields_of_a_picture_are_answered_in_turn(bench):
    keywords = {"has": [], "lacks": [], "guessed": ["bird"], "isWhole": False}
    fields = {"label": answer("river"), "motifs": answer("bird") | {"keywords": keywords}}
    fields["period"] = answer("Qing")
    page = bench([LABEL, MOTIFS, PERIOD], {"pictures": [picture(n, fields=fields) for n in "abc"]})
    press(page, "1", "Enter")
    type_class(page, "qing")
    assert "belongs to “period”" in page.inner_text(".toast")
    press(page, "Escape")
    type_class(page, "plum")
    assert texts(page, ".card:has([alt=a]) .tag") == ["bird", "plum"]
    assert violations(page) == []
    press(page, "+", "1", "Enter")  # The keywords are confirmed before the last is saved.
    assert steps(page) == [
        {"a label": "forest"},
        {"a motifs": {"has": ["Plants|plum"], "lacks": [], "isWhole": False}},
        {"a motifs": {"has": ["Plants|plum", "bird"], "lacks": [], "isWhole": True}},
        {"a period": "Ming"},
    ]

    page.click(".card:has([alt=c]) .line:has-text('period')")
    press(page, "1")
    look(page)
    press(page, "Control+Enter")
    corrected, accepted = steps(page)
    assert corrected == {"c period": "Ming"}
    assert sorted(accepted) == ["b label", "b motifs", "b period", "c label", "c motifs"]

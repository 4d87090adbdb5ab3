"""The review page and the report, driven in a browser."""

import hashlib
import itertools
import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from browsing import counts, downloaded, glance, look, names, press, texts, type_class, violations
from PIL import Image
from sklearn.metrics import confusion_matrix

from shotfit.archive.doubt import worth_checking
from shotfit.archive.predictions import open_predictions
from shotfit.datasets.sources import read_dataset
from shotfit.pages.report import write_report
from shotfit.predictions.evaluation import Answer
from shotfit.predictions.rows import Row

ROWS = [
    ("a/1.png", "cat", 0.99, "ok"),
    ("a/2.png", "cat", 0.30, "unsure"),
    ("a/3.png", "cat", 0.35, "unsure"),
    ("a/4.png", "dog", 0.50, "unsure"),
    ("a/5.png", "dog", 0.80, "ok"),
    ("a/6.png", "dog", 1, "known"),
    ("a/7.png", "", "", "error"),
]
MARKUP = ["</script><b>x", "<!--<script>", 'say "hi", it\'s', "窗花", "=cmd|' /C calc'!A0", "'+1"]
MARKUP += ["__proto__", "$data &amp;", "007"]
LONG = "Magpies on a plum branch, with a border of clouds and coins 喜鹊登梅"


def test_corrections_survive_a_reload_and_reach_the_next_fit(run, visit, clip, train, test):
    shutil.copytree(test, "archive")
    run("fit", train, "-o", "m", "--backbone", clip)
    run("predict", "m", "archive", "--top", 3, "-o", "labels.csv")
    run("review", "labels.csv", "-o", "review.html")
    page = visit("review.html")

    page.dblclick("img[alt='00.png']")
    assert texts(page, ".candidate .label")[0] == "blue"
    glance(page)
    page.click(".candidate:has-text('green')")
    press(page, "Escape")
    page.dblclick(".card img[alt='03.png']")
    runner_up = texts(page, ".candidate .label")[1]
    glance(page)
    press(page, texts(page, ".candidate kbd")[1], "Escape")
    page.click(".card img[alt='06.png']")
    glance(page)
    type_class(page, "crimson")
    page.reload()

    assert page.text_content("#progress") == "3 checked, 3 corrected"
    assert counts(page, "classes")["crimson"] == "1"
    wanted = {"blue/00.png": "green", "green/03.png": runner_up, "red/06.png": "crimson"}
    table = downloaded(page, "Downloads/corrections.csv")
    assert table == {f"archive/{name}": to for name, to in wanted.items()}

    os.chdir("Downloads")
    run("fit", train, "corrections.csv", "-o", "m", "--backbone", clip)
    learned = json.loads(run("info", "m", "--json").out)["training"]["images_per_class"]
    assert learned == Counter(blue=4, green=4, red=4) + Counter(wanted.values())

    run("predict", "m", "../archive", "--known", "corrections.csv", "-o", "labels.csv")
    run("sort", "labels.csv", "-o", "sorted")
    assert all(Path("sorted", to, Path(name).name).is_file() for name, to in wanted.items())


def ranked(limit=1000):
    rows = worth_checking(open_predictions(Path("labels.csv"), None, "utf-8"), limit)
    return [Path(row.path).name for row in rows]


def test_order_counts_filters_and_examples(run, visit, predicted):
    run("review", predicted(ROWS), "-o", "review.html")
    page = visit("review.html")
    assert names(page) == ranked()
    assert counts(page, "classes") == {"All": "6", "cat": "3", "dog": "3"}
    assert texts(page, "#unreadable li") == ["a/7.pngit is damaged."]
    assert not page.is_visible("#partial")

    page.dblclick("img[alt='4.png']")
    assert [i.get_attribute("alt") for i in page.locator(".examples img").all()] == [
        "6.png",
        "5.png",
    ]
    press(page, "Escape")
    page.select_option("#order", "class")
    assert texts(page, ".grid h2") == ["cat 3", "dog 3"]
    page.click("#classes button:has-text('cat')")
    assert sorted(names(page)) == ["1.png", "2.png", "3.png"]
    page.click("#states button:has-text('Unsure')")
    assert sorted(names(page)) == ["2.png", "3.png"]


def labelled(page):
    return {Path(path).name: label for path, label in downloaded(page, "mine.csv").items()}


@pytest.fixture
def review(run, visit, predicted):
    """Opens the page of these rows, as the command named by `stamp` would have written them."""

    def review(rows, stamp="", *flags):
        header, *lines = Path(predicted(rows)).read_text("utf-8").splitlines()
        stamped = [f"{header},model", *(f"{line},{stamp}" for line in lines)]
        Path("labels.csv").write_text("\n".join(stamped), "utf-8")
        run("review", "labels.csv", "-o", "review.html", *flags)
        glance(page := visit("review.html"))
        return page

    return review


def test_confirming_undoing_and_a_second_tab(run, visit, predicted, review):
    second_tab, page = review(ROWS), visit("review.html")
    look(page)
    shown, guesses = names(page), texts(page, ".card .label")
    assert page.is_disabled("#download")
    press(page, "+", "=", "Control+z")  # It undoes the second, although the third is now current.
    assert names(page, ".mine") == shown[:1]
    press(page, "Control+y", "ArrowRight", "-", "Enter")
    glance(page)
    press(page, "C", "ArrowDown", "Enter", "Escape")
    glance(page)
    page.click(f".card:has([alt='{shown[5]}']) .tick")
    assert labelled(page) == dict(
        zip([*shown[:4], shown[5]], [*guesses[:2], "none of these", "cat", guesses[5]], strict=True)
    )
    second_tab.wait_for_selector("#progress:has-text('5 checked')")
    page.click("text=Not checked yet")
    assert names(page) == [shown[4]]
    run("review", predicted(ROWS[:4], "other.csv"), "-o", "other.html")
    assert visit("other.html").text_content("#progress") == "0 checked, 0 corrected"


def test_a_double_click_decides_at_most_once(review):
    page = review(ROWS)
    shown = names(page)
    page.dblclick(".face >> nth=3", position={"x": 60, "y": 10})
    assert page.text_content("#progress") == "0 checked, 0 corrected"
    glance(page)
    page.dblclick(".candidate")
    press(page, "Escape")
    page.wait_for_selector(f".face[tabindex='0'] img[alt='{shown[4]}']")
    glance(page)
    page.dblclick(".dock .chip")
    page.dblclick(".card .tick")
    assert names(page, ".mine") == [shown[0], *shown[3:5]]


def test_a_new_name_that_begins_like_an_old_one_is_new(review):
    page = review(ROWS)
    for name in "ca\n", " DOG ", "None_of_these":  # The first is queried once.
        type_class(page, name)
    with page.expect_download() as download:
        press(page, "Control+s")
    assert Path(download.value.path()).read_text("utf-8").count(",1,known,,review,p") == 3
    assert list(labelled(page).values()) == ["ca", "dog", "none of these"]


def test_decisions_that_the_released_page_stored_are_found(review):
    page = review(ROWS[:2])
    place = Path("a/1.png").resolve()
    facts = ascii((place, [("a/1.png", "cat", 0.99), ("a/2.png", "cat", 0.3)]))
    key = f"shotfit-review-{hashlib.sha256(facts.encode()).hexdigest()[:16]}"
    page.evaluate("pair => localStorage.setItem(...pair)", [key, json.dumps([[str(place), "fox"]])])
    page.reload()
    assert labelled(page) == {"1.png": "fox"}


def test_decisions_stay_with_their_pictures_when_the_files_are_renumbered(run, visit, clip, test):
    shutil.copytree(test / "red", "archive")
    run("search", "archive", "--text", "red", "--backbone", clip, "-o", "found.csv")
    run("review", "found.csv", "-o", "review.html")
    page = visit("review.html")
    page.click(".card img[alt='06.png']")
    glance(page)
    type_class(page, "fox")
    downloaded(page, "before.csv")

    for old, new in ("08", "09"), ("07", "08"), ("06", "07"):
        Path(f"archive/{old}.png").rename(f"archive/{new}.png")
    run("review", "found.csv", "-o", "review.html")
    page.reload()
    assert downloaded(page, "after.csv") == {"archive/07.png": "fox"}
    (found,) = read_dataset("before.csv", "train").images
    assert Path(found).samefile("archive/07.png")


def test_search_results_have_scores_and_are_renamed_together(review):
    page = review(
        [(f"a/{n}.png", "a red bird", 0.12 - n / 100, "unsure") for n in range(3)], "search"
    )
    assert texts(page, ".card .note") == ["Match 0.120", "Match 0.110", "Match 0.100"]
    press(page, "+")
    page.click("#name")
    press(page, "ControlOrMeta+a", *"cardinal", "Enter", "+")
    page.reload()
    assert texts(page, ".card .label") == ["cardinal"] * 3
    assert labelled(page) == {"0.png": "cardinal", "1.png": "cardinal"}


def test_a_sample_is_whole_in_order_and_blind(review):
    look(earlier := review(ROWS[:5]))
    press(earlier, "Control+Enter")
    page = review(ROWS[:5], "audit", "--limit", 2)
    assert names(page) == ["1.png", "2.png", "3.png", "4.png", "5.png"]
    assert not re.search("cat|dog|%", "".join(texts(page, ".card, .sidebar")))
    look(page)
    press(page, "+", "Control+Enter", "Enter")
    assert (texts(page, ".candidate"), page.is_disabled("#download")) == ([], True)
    press(page, "Escape", "2")
    page.wait_for_selector(".mine")
    assert texts(page, ".mine .note") == ["Yours, not cat"]
    assert labelled(page) == {"1.png": "dog"}
    assert Path("mine.csv").read_text("utf-8").count(",audit,p") == 1


def test_suggestions_without_labels_keep_their_order_and_take_a_selection(review):
    page = review([(f"a/{n}.png", "", "", "unsure") for n in (3, 1, 2)], "suggest")
    assert names(page) == ["3.png", "1.png", "2.png"]
    page.click(".face >> nth=1")
    page.click(".face >> nth=2", modifiers=["Shift"])
    type_class(page, "fox")
    assert labelled(page) == {"1.png": "fox", "2.png": "fox"}


def test_the_page_says_why_a_row_is_unsure(run, visit, predicted):
    predicted(ROWS[:3])
    Path("labels.csv").write_text(
        "path,label,confidence,status,error,label_2,confidence_2,model,reason\n"
        "a/1.png,cat,0.5,unsure,,dog,0.4,m,between classes\n"
        "a/2.png,cat,0.9,unsure,,dog,0.1,m,like none\n"
        "a/3.png,cat,0.8,unsure,,dog,0.1,m,not assured\n"
    )
    run("review", "labels.csv", "-o", "review.html")
    notes = texts(visit("review.html"), ".card .note")
    assert sorted(notes) == ["50%, or dog", "80%, not assured", "A poor match"]


@pytest.mark.parametrize(("width", "scheme"), [(1366, "dark"), (375, "light")])
def test_both_pages_pass_axe_and_fit_the_window(review, visit, width, scheme):
    wrong = [Answer(truth, Row("a/1.png", "cat", 0.7, "ok")) for truth in ("cat", *MARKUP, LONG)]
    page = review([*ROWS, ("a/8.png", LONG, 0.4, "unsure")])
    write_report(Path("report.html"), wrong, "m")
    for each in page, (report := visit("report.html")):
        each.set_viewport_size({"width": width, "height": 800})
        each.emulate_media(color_scheme=scheme, reduced_motion="reduce")
    glance(page)
    press(page, "+", "F2", "Space")
    assert violations(page) + violations(report) == []
    press(page, "Enter")
    assert violations(page) == []


def test_a_browser_that_stores_nothing_says_so_and_still_downloads(run, visit, predicted):
    run("review", predicted(ROWS), "-o", "review.html")
    page = visit("review.html")
    assert not page.is_visible("#unsaved")
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full') } }")
    glance(page)
    press(page, "+")
    page.wait_for_selector("#unsaved")
    assert list(downloaded(page, "mine.csv").values()) == ["cat"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such file names")
def test_names_stay_text_in_the_page_and_the_table(run, visit, predicted):
    files = [f"a/{name.replace('/', '')}.png" for name in MARKUP]
    escaped = ["'" + name if name[0] in "='" else name for name in MARKUP]
    rows = [(file, label, 0.5, "unsure") for file, label in zip(files, escaped, strict=True)]
    run("review", predicted(rows, "<i>.csv"), "-o", "review.html")
    page = visit("review.html")
    assert sorted(texts(page, ".grid .label")) == sorted(MARKUP)
    assert sorted(texts(page, ".grid .name")) == sorted(Path(file).name for file in files)
    assert page.text_content("h1") == "<i>.csv"
    press(page, "Enter")
    for _ in MARKUP:
        glance(page)
        press(page, "+")
    assert page.locator("b, i").count() == 0

    assert sorted(downloaded(page, "mine.csv").values()) == sorted(escaped)
    # As beside a catalogue whose own headers need --columns.
    data = read_dataset("mine.csv", "train", columns=("scan", "motif"))
    labels = [data.classes[target].label for target in data.targets]
    assert dict(zip(data.images, labels, strict=True)) == {
        str(Path(file)): label for file, label in zip(files, MARKUP, strict=True)
    }


@pytest.mark.slow
def test_of_100_000_rows_the_page_holds_the_most_useful(run, visit, predicted):
    shares = np.random.RandomState(0).permutation(100_000) / 100_000
    rows = [
        (f"a/{n}.png", f"class {n % 10}", share, "ok" if share >= 0.6 else "unsure")
        for n, share in enumerate(shares)
    ]
    predicted(rows[:1])
    predicted(rows, pictures=False)
    useful = ranked()
    predicted([(f"a/{name}", "", "", "") for name in useful], "unused.csv")  # No other is there.
    assert "1,000 of 100,000" in run("review", "labels.csv", "-o", "r.html").out
    assert Path("r.html").stat().st_size < 1e6
    page = visit("r.html")
    assert names(page) == useful
    assert "1,000 of 100,000" in page.inner_text("#partial")
    assert counts(page, "classes")["class 3"] == "10,000"


def test_a_search_opens_with_its_best_match_first(run, visit, clip, test):
    run("search", test, "--like", test / "red/07.png", "--backbone", clip, "-o", "found.csv")
    run("review", "found.csv", "-o", "found.html", "--limit", 3)
    shown = names(visit("found.html"))
    assert (shown[0], sorted(shown)) == ("07.png", ["06.png", "07.png", "08.png"])


def test_evaluate_writes_a_report_beside_its_figures(run, visit, clip, train, test):
    run("fit", train, "-o", "m", "--backbone", clip)
    shutil.copytree(test, "data")
    Path("data/red/08.png").rename("data/blue/08.png")
    Path("data/red/cut.png").touch()
    printed = run("evaluate", "m", "data", "--json", "--report", "report.html", code=3)
    assert json.loads(printed.out)["accuracy"] == pytest.approx(8 / 9)
    page = visit("report.html")
    assert texts(page, "#figures strong")[0] == "88.9%"
    assert texts(page, "#classes tr:first-child > *") == [
        "blue",
        "4",
        "75.0%",
        "100.0%",
        "85.7%",
    ]
    assert texts(page, "#mistakes :is(.label, .truth, .name)") == ["red", "labelled blue", "08.png"]
    assert "cut.png" in page.inner_text("#unreadable")


@pytest.mark.parametrize("labels", [MARKUP, list(range(40))])
def test_the_report_agrees_with_plain_counting(tmp_path, visit, labels):
    Image.new("RGB", (8, 8)).save(image := tmp_path / "one.png")
    random = np.random.RandomState(1)
    truths, sure = random.randint(len(labels), size=400), random.uniform(0.1, 1, 400)
    guesses = np.where(random.rand(400) < sure, truths, random.randint(9, size=400))
    answers = [
        Answer(labels[truth], Row(str(image), labels[guess], share, "ok"))
        for truth, guess, share in zip(truths, guesses, sure.tolist(), strict=True)
    ]
    write_report(tmp_path / "report.html", answers, "m")
    page = visit(tmp_path / "report.html")

    shown = [
        list(map(str, labels)).index(text) for text in texts(page, "#matrix [scope=row] .label")
    ]
    assert len(shown) == min(30, len(labels))
    assert set(shown) >= set(range(9))
    cells = [int(text or 0) for text in texts(page, "#matrix td")]
    assert cells == confusion_matrix(truths, guesses, labels=shown).ravel().tolist()

    images = np.histogram(sure, 15, (0, 1))[0]
    right = np.histogram(sure, 15, (0, 1), weights=1.0 * (truths == guesses))[0]
    heights = [float(dot.get_attribute("cy")) for dot in page.locator("circle").all()]
    assert 1 - np.array(heights) / 300 == pytest.approx(right[images > 0] / images[images > 0])
    worst = [int(re.sub(r"\D", "", text)) for text in texts(page, "#mistakes .note")]
    assert worst == [round(100 * share) for share in np.sort(sure[truths != guesses])[::-1][:60]]

    for line, cells in zip(
        [0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0], page.locator("#lines tr").all(), strict=True
    ):
        count, _, accuracy = cells.locator("td").all_text_contents()
        assert int(count) == (sure >= line).sum()
        assert float(accuracy[:-1]) == pytest.approx(
            100 * (truths == guesses)[sure >= line].mean(), abs=0.051
        )

    link = page.locator("#matrix a").first
    truth, guess, count = re.fullmatch(
        r"(.*) taken for (.*): (\d+) of \d+", link.locator("..").get_attribute("title")
    ).groups()
    link.click()
    assert texts(page, ".confusion:target h3 .label") == [truth, guess]
    assert page.locator(".confusion:target img").count() == min(8, int(count))


def test_the_matrix_keeps_whole_upright_names_when_scrolled_and_fits_a_printed_page(
    tmp_path, visit
):
    labels = [f"{LONG} {number}" for number in range(30)]
    answers = [Answer(a, Row("gone.png", b, 0.7, "ok")) for a, b in itertools.pairwise(labels)]
    write_report(tmp_path / "report.html", answers, "m")
    page = visit(tmp_path / "report.html")
    page.set_viewport_size({"width": 680, "height": 600})  # A4, within its margins
    is_cut = "e => e.scrollWidth > e.clientWidth || e.scrollHeight > e.clientHeight"
    frame, name = page.locator(".scrolls:has(#matrix)"), page.locator("#matrix tbody th").last
    frame.evaluate("e => e.scrollTo(9999, 9999)")
    assert frame.evaluate("e => e.scrollLeft") > 0
    assert name.bounding_box()["x"] == frame.bounding_box()["x"]
    assert page.locator("#matrix thead th").last.bounding_box()["y"] == frame.bounding_box()["y"]
    assert not name.evaluate(is_cut)
    page.emulate_media(media="print")
    assert not frame.evaluate(is_cut)

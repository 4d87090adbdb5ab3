"""Several fields and keywords in the app, with real clicks and keys."""

import re
from pathlib import Path

import openpyxl
import pytest
from browsing import counts, glance, look, names, press, saved, settle, texts, type_class
from sitting import answer, colour, files, known, teach, write_archive

KEYWORDS = {"blue": ["Places|sea", "cold"], "green": ["cold"], "red": []}
WARMTH = {"blue": "cool", "green": "cool", "red": "warm"}


def add_field(page, name, lines, kind="One class a picture"):
    page.click("#classes-step")
    page.click("text=Add a field")
    page.keyboard.type(name)
    page.click(f"text={kind}")
    page.click("dialog textarea")
    page.keyboard.type("\n".join(lines))
    page.click("dialog .primary")
    settle(page, ".questions .card")


def with_keywords(tab, each=4):
    """The only field, with the first few pictures of each colour labelled."""
    with tab.project.edit() as draft:
        id = draft.add_field("topics", multiple=True)
        draft.remove_field(tab.field.id)
    paths = [path for at, path in enumerate(sorted(tab.archive.iterdir())) if at % 20 < each]
    (field := tab.project.field_with(id)).label({path: KEYWORDS[colour(path)] for path in paths})
    return field


def answers(field):
    """What the user has said of each keyword, by file name."""
    labels = field.labels
    return {
        Path(path).name: {labels.name(id): has for id, has in labels.answers(picture).items()}
        for picture, path in files(field).items()
        if picture in labels.labels
    }


def with_warmth(tab):
    labels, warmth = teach(tab.field), tab.project.field("warmth")
    warmth.label({tab.archive / name: WARMTH[label] for name, label in labels.items()})
    return labels, warmth


@pytest.mark.slow
def test_two_fields_and_keywords_from_nothing_to_a_workbook_and_sidecars(serve, enter, tmp_path):
    app = serve(archive := write_archive(tmp_path / "archive", each=2))
    project = app.field.project
    settle(page := enter(app))
    assert not page.is_visible("#fields")
    add_field(page, "colour", WARMTH)
    add_field(page, "warmth", ["cool", "warm"])
    add_field(page, "topics", KEYWORDS["blue"], "Any number of keywords")
    assert texts(page, "#fields button") == ["colour", "warmth", "topics"]

    page.click("text=All fields at once")
    settle(page, ".all .card")
    glance(page)
    for place, name in enumerate(names(page)):
        type_class(page, colour(name))
        type_class(page, WARMTH[colour(name)])
        card = page.locator(".card").nth(place)
        for tag in card.locator(".tag").all():
            if not any(own.endswith(tag.text_content()) for own in KEYWORDS[colour(name)]):
                tag.click()
        for keyword in KEYWORDS[colour(name)]:
            type_class(page, keyword.split("|")[-1])
        press(page, "+" if KEYWORDS[colour(name)] else "-")
    saved(page)

    def exported():
        page.click("#steps >> text=Finish")
        with page.expect_download() as download:
            page.click("text=Download the table")
        download.value.save_as(book := tmp_path / "labels.xlsx")
        header, *rows = openpyxl.load_workbook(book).active.values
        columns = [header.index(f"{own.name} (shotfit label)") for own in project.fields()]
        page.click("text=Tag the pictures")
        page.click("dialog .primary")
        page.wait_for_selector(f"text={changes.pop(0)} changed")
        return {Path(row[0]).name: [row[at] or "" for at in columns] for row in rows}

    def tags(name):
        text = (archive / f"{name}.xmp").read_text("utf-8")
        return set(re.findall(r">((?:colour|warmth|topics)\|[^<]*)<", text))

    changes = ["6 sidecars", "1 sidecar"]
    truth = {
        file.name: [colour(file), WARMTH[colour(file)], "; ".join(KEYWORDS[colour(file)])]
        for file in archive.iterdir()
    }
    assert exported() == truth
    others = {"warmth|cool", "topics|Places|sea", "topics|cold"}
    assert tags("blue-0000.png") == {"colour|blue", *others}

    page.click("#fields >> text=colour")
    page.click("#steps >> text=Browse")
    settle(page, "#showing:text-is('6 pictures')")
    glance(page)
    type_class(page, "green")
    saved(page)
    truth["blue-0000.png"][0] = "green"
    assert exported() == truth
    assert tags("blue-0000.png") == {"colour|green", *others}


def test_all_fields_are_accepted_and_undone_as_one_step(tab):
    labels, warmth = with_warmth(tab)
    page = tab.show("teach?way=all")
    shown = names(page)
    look(page)
    press(page, "Control+Enter")
    page.wait_for_selector(f".face [alt='{shown[0]}']", state="detached")
    assert known(tab.field) == labels | {name: colour(name) for name in shown}
    assert known(warmth) == {name: WARMTH[label] for name, label in known(tab.field).items()}
    press(page, "Control+z")
    page.wait_for_selector(f".face [alt='{shown[0]}']")
    assert known(tab.field).keys() == known(warmth).keys() == labels.keys()


def test_browse_filters_on_several_fields_and_keeps_that_in_another_field(tab):
    _, warmth = with_warmth(tab)
    warmth.label({tab.archive / "blue-0007.png": "warm"})
    page = tab.show("browse")
    for field, label in ("label", "blue"), ("warmth", "warm"):
        page.click(f"summary >> text={field}")
        page.click(f"section[aria-label={field}] button:has(:text-is('{label}'))")
    page.click("#states >> text=Still to do")
    settle(page, "#showing:text-is('1 picture')")
    assert (names(page), texts(page, ".card .label")) == (["blue-0007.png"], ["blue"])
    page.wait_for_selector("#states button:has-text('Still to do') .count:text-is('1')")
    assert counts(page, "states").items() >= {"All": "1", "Yours": "0"}.items()
    # Of each colour, 16 are still to do. The one blue picture that is warm is among them.
    assert counts(page, "classes") == {"All classes": "", "blue": "1", "green": "0", "red": "16"}
    assert counts(page, f"classes-{warmth.id}") == {"All classes": "", "cool": "15", "warm": "1"}
    page.click("#states >> text=All")
    press(page, "Control+ArrowDown")
    settle(page, ".card.mine:has-text('warm')")
    assert (names(page), texts(page, "summary b")) == (["blue-0007.png"], ["blue", "warm"])


def test_a_page_that_is_behind_never_labels_in_another_field(tab):
    labels, warmth = with_warmth(tab)
    tab.show("classes", ".class-list img").click("#fields >> text=warmth")
    page = tab.show("teach")
    one, two, *_ = names(page)
    stale = tab.app.call("overview")
    page.route("**/api/overview*", lambda route: route.fulfill(json=stale))
    with tab.project.edit() as draft:  # The two swap names.
        for field, name in (warmth, "spare"), (tab.field, "warmth"), (warmth, "label"):
            draft.rename_field(field.id, name)
    glance(page)
    type_class(page, "mild")
    saved(page)
    assert (known(warmth)[one], known(tab.field)) == ("mild", labels)

    with tab.project.edit() as draft:
        draft.remove_field(warmth.id)
    type_class(page, "hot")
    page.wait_for_selector(".toast.bad:has-text('no longer has that field')")
    page.unroute_all(behavior="ignoreErrors")
    tab.refresh()
    settle(page, ".class-list img")
    type_class(page, "hot")
    assert (known(tab.field), "hot" in tab.field.classes) == (labels, False)
    press(page, "Control+z")
    page.wait_for_selector("#fields >> text=label")
    assert two not in known(tab.project.field("label"))


def test_an_undo_in_another_field_says_so_and_leaves_the_page_in_its_own(tab):
    labels, warmth = with_warmth(tab)
    page = tab.show("teach")
    shown = names(page)
    press(page, "Control+z")
    page.wait_for_selector(".toast:has-text('Undone'):has-text('in “warmth”')")
    glance(page)
    type_class(page, "gold")
    saved(page)
    assert (known(tab.field), known(warmth)) == (labels | {shown[0]: "gold"}, {})


def test_fields_are_renamed_and_removed_undoably_each_with_its_own_check(tab):
    _, warmth = with_warmth(tab)
    answer(warmth.check(0.8), lambda path: WARMTH[colour(path)])
    page = tab.show("check", "text=How right are the labels in “label”?")
    page.click("#fields >> text=warmth")
    sentence = page.inner_text("#sentence")
    page.click("#classes-step")
    page.click("[aria-label='Rename the field warmth']")
    type_class(page, "<b>heat")
    page.wait_for_selector("h2:text-is('Classes of “<b>heat”')")
    page.click("[aria-label='Remove the field <b>heat']")
    page.click("dialog .risky")
    page.wait_for_selector("#fields", state="hidden")
    page.wait_for_selector("dialog", state="detached")
    press(page, "Control+z")
    page.click("#fields >> text=<b>heat")
    page.click("#steps >> text=Check")
    assert page.inner_text("#sentence") == sentence


def test_a_keyword_that_is_added_later_is_asked_for_on_a_wall(tab):
    field = with_keywords(tab)
    page = tab.show("teach")
    first = names(page)[0]
    glance(page)
    type_class(page, "fire")
    saved(page)
    before = answers(field)
    assert before.pop(first) == {"fire": True}
    assert [own for own in before.values() if "fire" in own] == []

    page.click(".guide:has-text('“fire” came after 12 pictures') >> text=Go through them")
    settle(page, ".ticking .card")
    assert sorted(names(page)) == sorted(before)
    press(page, "Control+Enter")
    ticked = names(page, ".ticked")
    for name in names(page):
        if (name in ticked) != (colour(name) == "red"):
            press(page, "Space")
        press(page, "ArrowRight")
    look(page)
    press(page, "Control+Enter", "Control+Enter")
    settle(page, "text=47 pictures not asked yet")
    after = {name: own | {"fire": colour(name) == "red"} for name, own in before.items()}
    assert answers(field) == after | {first: {"fire": True}}
    assert "came after" not in page.inner_text(".guide")


def test_keywords_are_browsed_as_a_tree_and_checked_blind(tab):
    field = with_keywords(tab, each=13)
    page = tab.show("browse")
    listed = counts(page, "classes")
    assert listed == {
        "All keywords": "",
        "cold": "40",
        "Places": "",
        "sea": "20",
        "No keywords": "20",
    }
    page.click("#classes >> text=Places")
    settle(page, "#showing:text-is('20 pictures')")
    assert {colour(name) for name in names(page)} == {"blue"}
    assert texts(page, ".dock .chip .label") == ["Places › sea", "cold"]  # noqa: RUF001

    page.click("#steps >> text=Check")
    page.click("text=At least 80% right")
    page.click("text=Start the check")
    settle(page, ".quiz img[src]")
    path = field.check().ask(1)[0]
    assert texts(page, ".chip[aria-pressed=false]") == texts(page, ".chip")
    glance(page)
    for keyword in KEYWORDS[colour(path)]:
        type_class(page, keyword)
    press(page, "+" if KEYWORDS[colour(path)] else "-")
    page.wait_for_selector("#place:text-matches('^1 answered')")
    given = {name for name, has in answers(field)[Path(path).name].items() if has}
    assert given == set(KEYWORDS[colour(path)])
    check = answer(field.check(), lambda path: KEYWORDS[colour(path)])
    tab.refresh()
    assert page.inner_text("#sentence") == check.sentence
    assert re.search("at least 80% are right.*missing", check.sentence)

"""No slip of the hand gives a label in the app, and what it says of the labels is true."""

import re
from pathlib import Path

import pytest
from browsing import counts, glance, look, names, press, saved, settle, texts, type_class
from sitting import colour, known, teach
from sweeps import slow
from walking import walk


def click(page, name):
    page.click(f".face [alt='{name}']")


def hold_back(page, call):
    """Gives the requests, each of which waits for its `continue_`."""
    held = []
    page.route(f"**/api/{call}?*", lambda route: held.append(route))
    return held


def test_the_first_screen_names_one_row_without_the_pictures_that_were_clicked(tab):
    tab.page.set_viewport_size({"width": 1366, "height": 900})
    page = tab.show("teach", ".groups .card.selected")
    (stranger, *first), (other, *second) = names(page)[:5], names(page)[5:10]
    click(page, stranger)
    click(page, other)
    glance(page)
    type_class(page, "canals")
    saved(page)
    assert known(tab.field) == dict.fromkeys(first, "canals")
    glance(page)
    type_class(page, "buoy")
    saved(page)
    assert known(tab.field) == dict.fromkeys(first, "canals") | dict.fromkeys(second, "buoy")


@pytest.mark.parametrize("view", ["teach", "browse"])
def test_letters_are_a_name_and_what_was_clicked_or_typed_for_is_not_accepted(tab, view):
    before = teach(tab.field, each=1)
    page = tab.show(view)
    one, two, three, four, five, *_ = names(page, ".card:not(.mine)")
    glance(page)
    click(page, one)
    type_class(page, "canals")
    page.click(f".card:has([alt='{five}']) .label")  # The wrong word is as good a place to click.
    type_class(page, "locks")
    saved(page)
    assert known(tab.field) == before | {one: "canals", five: "locks"}

    click(page, two)
    click(page, three)
    page.keyboard.type("buoy")
    look(page)
    page.click(".accept")
    page.wait_for_selector(".toast:has-text('“buoy” is not given yet')")
    after = known(tab.field)
    assert (two in after, three in after, after[four]) == (False, False, colour(four))
    assert (after[one], "buoy" in tab.field.classes) == ("canals", False)


@pytest.mark.parametrize("view", ["teach", "check"])
def test_a_number_that_was_saved_is_undone_when_it_proves_to_begin_a_name(tab, view):
    before = teach(tab.field)
    if view == "check":
        tab.field.check(0.8)
    page = tab.show(view, ".card, #place")
    first = Path(tab.app.call("to_answer")[0]["path"]).name if view == "check" else names(page)[0]
    glance(page)
    with page.expect_response("**/decide/give?*"):
        press(page, "1")
    page.keyboard.type("950s")
    with page.expect_response("**/decide/undo?*"):
        press(page, "Enter")
    if view == "check":  # where a new class takes a second Enter
        settle(page, "#place:text-matches('^0 answered')")
        glance(page)
        press(page, "Enter")
    page.wait_for_selector(".chip:has-text('1950s'):not(.marked)")
    assert known(tab.field) == before | {first: "1950s"}


def test_in_a_check_a_name_outlasts_the_picture_that_its_first_digit_sent_for(tab):
    before = teach(tab.field)
    first = Path(tab.field.check(0.8).ask(1)[0]).name
    glance(page := tab.show("check", ".quiz img[src]"))
    pictures, undoing = hold_back(page, "to_answer"), []
    page.route("**/decide/undo?*", lambda route: undoing.append(route))
    with page.expect_request("**/api/to_answer?*"):
        press(page, "1")
    with page.expect_request("**/decide/undo?*"):
        type_class(page, "950s")
    with page.expect_response("**/api/to_answer?*"):
        pictures.pop().continue_()
    page.wait_for_timeout(500)  # in which that picture must not come up
    page.unroute("**/api/to_answer?*")
    undoing.pop().continue_()
    settle(page, "#place:text-matches('^0 answered')")
    glance(page)
    assert page.input_value(".find input") == "1950s"
    with page.expect_response("**/decide/give?*"):
        press(page, "Enter")
    assert known(tab.field) == before | {first: "1950s"}


def test_in_a_check_no_text_outlasts_its_picture_and_a_new_class_takes_a_second_enter(tab):
    before = teach(tab.field)
    first, second = (Path(path).name for path in tab.field.check(0.8).ask(2))
    glance(page := tab.show("check", ".quiz img[src]"))
    held = hold_back(page, "to_answer")
    with page.expect_request("**/api/to_answer?*"):
        type_class(page, colour(first))
    type_class(page, "red")
    page.wait_for_selector(".toast:has-text('Nothing was answered')")
    assert page.input_value(".find input") == ""
    page.keyboard.type("gre")
    for route in held:
        route.continue_()
    glance(page)
    assert page.input_value(".find input") == ""

    type_class(page, "redgreen")
    page.wait_for_selector(".toast:has-text('“redgreen” is new')")
    assert known(tab.field) == before | {first: colour(first)}
    with page.expect_response("**/decide/give?*"):
        press(page, "Enter")
    assert known(tab.field)[second] == "redgreen"


def test_accepting_twice_takes_one_screenful(tab):
    before = teach(tab.field)
    page = tab.show("teach")
    for pause in 100, 800:
        shown = names(page)
        look(page)
        press(page, "Control+Enter")
        page.wait_for_timeout(pause)
        press(page, "Control+Enter")
        page.wait_for_selector(f".face [alt='{shown[0]}']", state="detached")
        settle(page)
        before |= {name: colour(name) for name in shown}
        assert known(tab.field) == before


def test_nothing_is_accepted_while_a_search_loads_and_late_pictures_leave_typing_alone(tab):
    before = teach(tab.field)
    page = tab.show("browse")
    look(page)
    held = hold_back(page, "browse")
    page.click("[type=search]")
    type_class(page, "sea")
    press(page, "Control+Enter")
    page.click(".accept")
    page.wait_for_selector(".toast:has-text('other pictures are coming')")
    page.click("[type=search]")
    held[0].continue_()
    settle(page, "text=60 best matches")
    page.keyboard.type(" at dusk")
    assert (page.input_value("[type=search]"), known(tab.field)) == ("sea at dusk", before)


def test_a_selection_that_is_out_of_sight_stays_as_it_is(tab):
    before = teach(tab.field)
    page = tab.show("browse")
    click(page, "blue-0005.png")
    click(page, "green-0039.png")
    glance(page)
    page.click(".dock .chip:has-text('red')")
    saved(page)
    assert known(tab.field) == before | {"green-0039.png": "red"}


def test_skipping_erases_no_label_and_the_counts_agree_on_every_tab(tab):
    before = teach(tab.field)
    page = tab.show("browse")
    page.click("#states >> text=Yours")
    settle(page, "#showing:text-is('12 pictures')")
    glance(page)
    press(page, "Control+ArrowRight", "Control+a", "Control+ArrowRight")
    page.wait_for_selector(".toast:has-text('leaves your own labels')")
    assert known(tab.field) == before

    page.click("#states >> text=Still to do")
    settle(page, "#showing:text-is('48 pictures')")
    glance(page)
    press(page, *["Control+ArrowRight"] * 4, "-", "-")
    glance(page)
    press(page, "-")
    saved(page)
    tab.refresh()
    listed, legends = counts(page, "states"), set()
    for step in "Teach", "Classes", "Check", "Finish":
        page.click(f"#steps >> text={step}")
        legends.add(tuple(texts(page, "#legend > span")))
        if step == "Classes":
            settle(page, ".class-list img")
            assert re.findall(r"(\d+) labelled by you", page.inner_text(".class-list")) == ["4"] * 3
    ((total, *parts),) = legends
    assert (total, parts[:3]) == ("60 pictures", ["12 yours", "3 none of these", "4 set aside"])
    assert sum(int(part.split()[0]) for part in parts) == 60
    assert set(parts) <= {f"{count} {name.lower()}" for name, count in listed.items()}
    tally = page.inner_text(".tally")
    assert tally == f"60 pictures: {', '.join(parts[:3])}, {listed['Still to do']} still to do."


def test_a_number_is_the_same_class_in_the_enlarged_view(tab):
    teach(tab.field)
    page = tab.show("browse")
    assert texts(page, ".dock .chip")[0] == "blue1"
    page.dblclick(".face [alt='red-0059.png']")
    page.wait_for_selector(".candidate:first-child:has-text('red')")
    glance(page)
    press(page, "1", "Escape")
    saved(page)
    assert known(tab.field)["red-0059.png"] == "blue"


def test_the_model_reads_a_new_name_unless_there_is_a_description(tab):
    teach(tab.field)
    page = tab.show("classes", ".class-list img")
    for action, words in (
        ("Describe red", "a red sea"),
        ("Rename red", "dusk"),
        ("Rename blue", "sea"),
    ):
        page.click(f"[aria-label='{action}']")
        type_class(page, words)
        page.wait_for_selector("dialog", state="detached")
    read = [own.text for own in tab.field.learner.model().predictor.classes]
    assert (tab.field.classes, read) == (["sea", "green", "dusk"], ["sea", "green", "a red sea"])
    page.wait_for_selector("li:has-text('dusk') >> text=Described as “a red sea”")


@pytest.mark.parametrize(("view", "width"), [("teach", 700), slow("browse", 1366)])
def test_a_random_walk_labels_nothing_out_of_sight(tab, view, width):
    teach(tab.field, each=2)
    tab.page.set_viewport_size({"width": width, "height": 700})
    gallery = tab.project.whole()

    def stored():
        labels = tab.field.labels.labels
        return {Path(gallery.files(id)[0]).name: own for id, own in labels.items()}

    assert walk(tab.show(view), width, stored, steps=16)

"""The app in a browser, as its user works it."""

import shutil
from pathlib import Path

import pytest
import tiny
from browsing import glance, look, names, press, saved, settle, texts, type_class
from sitting import answer, colour, having, known, teach, write_archive

from shotfit import ShotfitError
from shotfit.datasets.sources import read_dataset
from shotfit.project.library import Progress


def yours(page, count):
    page.wait_for_selector(f"#legend .mine b:text-is('{count}')")


def downloaded(page, words, folder):
    with page.expect_download() as download:
        page.click(f"button:text-is('{words}')")
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def test_a_check_can_be_left_and_one_that_fails_invites_no_other(tab):
    teach(tab.field)
    page = tab.show("check", ".targets label")
    page.click("text=At least 80% right")
    page.click("text=Start the check")
    settle(page, ".quiz img[src]")
    glance(page)
    press(page, "-", "-")  # The second is for a picture that has not come yet.
    page.wait_for_selector("#legend >> text=1 none of these")
    assert tab.app.call("overview")["fields"][0]["check"]["right"] == 0

    page.click("#steps >> text=Browse")
    page.click("#states button:has-text('In the check')")
    settle(page, ".card.checking")
    page.wait_for_selector(".card.mine", state="detached")
    assert set(texts(page, ".card .note")) == {"Kept for the check"}
    page.click("#steps >> text=Teach")
    page.click("text=Back to the check")
    settle(page, "#place:text-matches('^1 answered')")
    asked = tab.field.check().ask(18)
    tab.field.label({path: colour(path).replace("red", "blue") for path in asked})
    tab.refresh()
    page.wait_for_selector("h2:text-is('The check did not pass')")
    assert page.locator("[href='#check?new']").count() == 0
    page.wait_for_selector("#findings:has-text('Looks weak')")
    assert texts(page, "#findings .notice b") == ["red"]

    page.click(".hero >> text=Finish")
    page.click("text=Set the rest aside")
    page.click("dialog .primary")
    page.wait_for_selector("text=Nothing is left to do")
    assert tab.field.advice() == "done"


def test_a_lower_target_and_next_months_pictures(app, enter, archive):
    teach(app.field)
    check = app.field.check(0.95)
    while check.progress.answered < 20:
        check.answer({path: colour(path) for path in check.ask(1)})
    page = enter(app, "check")
    for way_on in "Take it up again", "Settle for":
        page.click("button:text-is('Give up')")
        page.click("dialog .primary")
        page.click(f"text={way_on}")
    page.wait_for_selector("#sentence:has-text('60 of 60 pictures are labelled: 32 by you')")
    assured = having("ok", app.field)

    write_archive(archive, each=15, seed=1)
    app.field.project.update()
    page.wait_for_selector("#sentence:has-text('60 of 105')")
    page.click("[href='#check?new']")
    page.wait_for_selector("text=Check the other 45 pictures")
    page.click("text=At least 80% right")
    page.click("text=Start the check")
    settle(page, "#place")
    assert {Path(path).name[-8] for path in app.field.check().ask(45)} == {"1"}
    answer(app.field.check())
    page.wait_for_selector("#sentence:has-text('105 of 105')")
    assert assured.items() <= having("ok", app.field).items()


def test_teach_stops_when_the_rest_is_done_and_takes_nothing_from_the_promise(tab, tmp_path):
    teach(field := tab.field)
    field.skip(rest := sorted(tab.archive.iterdir())[-3:])
    check = answer(field.check(0.8))
    field.label(dict.fromkeys(rest))
    assured = having("ok", field)
    page = tab.show("teach")
    assert sorted(names(page)) == [path.name for path in rest]
    look(page)
    press(page, "Control+Enter")
    settle(page, ".empty:has-text('Done') >> text=Finish")
    assert (names(page), tab.app.call("groups"), field.advice()) == ([], [], "done")
    with pytest.raises(ShotfitError, match="No picture is left"):
        field.save_page(tmp_path / "page.html")
    field.label({rest[0]: None})
    tab.refresh()
    page.wait_for_selector(f".face [alt='{rest[0].name}']")

    warmth = tab.project.field("warmth")
    warmth.label({rest[1]: "warm", min(tab.archive.iterdir()): "cool"})
    warmth.skip(path for path in tab.archive.iterdir() if path.name != min(assured))
    look(tab.show("teach?way=all"))
    press(page, "Control+Enter")
    settle(page, ".empty:has-text('Done')")
    assert (min(assured) in known(warmth), having("ok", field)) == (True, assured)
    assert "at least 80%" in check.sentence


def test_teach_says_that_it_is_loading_and_shows_no_picture_as_broken(tab):
    teach(tab.field)
    page, held = tab.show("classes", ".class-list img"), []
    for address in "**/api/questions?*", "**/pictures/*":
        page.route(address, lambda route: held.append(route))
    with page.expect_request("**/api/questions?*"):
        page.click("#steps >> text=Teach")
    words = "grid => getComputedStyle(grid, '::before').content"
    assert page.locator(".grid").evaluate(words) == '"Loading the pictures"'
    held.pop().continue_()
    blank = page.locator(".card img:not([src])").first
    assert blank.evaluate("image => getComputedStyle(image).opacity") == "0"
    assert page.locator(".grid").evaluate(words) == "none"
    page.unroute_all(behavior="ignoreErrors")


def test_the_first_hundred_are_not_spoken_of_once_they_are_read(serve, enter, archive):
    page = enter(app := serve(archive, is_started=False))
    page.wait_for_selector("text=the first hundred")
    app.field.project.library._progress = Progress("reading", 529, 545)
    page.wait_for_selector(".hero:has-text('529 of 545'):not(:has-text('hundred'))")


def test_on_a_wall_only_what_is_in_view_and_not_clicked_is_confirmed(tab):
    before = teach(tab.field)
    page = tab.show("classes", ".class-list img")
    page.set_viewport_size({"width": 1000, "height": 640})
    page.click("li:has-text('red') >> text=Go through it")
    settle(page, ".wall .card")
    least_sure = [Path(row.path).name for row in tab.field.wall("red")]
    wrong, *right = shown = names(page)
    assert 2 < len(shown) < len(least_sure)
    assert shown == least_sure[: len(shown)]
    page.click(f"[alt='{wrong}']")
    look(page)
    press(page, "Control+Enter", "Control+Enter")
    settle(page, "text=Then what are these?")
    assert (names(page), known(tab.field)) == ([wrong], before | dict.fromkeys(right, "red"))
    press(page, "Control+Enter")
    page.wait_for_selector(".toast:has-text('a class first')")
    glance(page)
    type_class(page, "green")
    page.wait_for_selector(".card.mine")
    press(page, "Control+Enter")
    settle(page, f"text={len(least_sure) - len(shown)} pictures to go")
    assert known(tab.field)[wrong] == "green"


def test_two_classes_that_cannot_be_told_apart_are_offered_for_merging(app, enter, archive):
    write_archive(archive, seed=1)
    app.field.project.update()
    teach(app.field)
    reds = sorted(archive.glob("red*"))[:28]
    app.field.label({path: ["red", "rose"][at % 2] for at, path in enumerate(reds)})
    assert app.field.detailed_advice().confused
    page = enter(app)
    page.click(".guide:has-text('“red”'):has-text('“rose”') >> text=Merge them")
    page.click("dialog .primary")
    page.wait_for_selector("text=Merge them", state="detached")
    assert len(app.field.classes) == len(set(known(app.field).values())) == 3
    assert len({label for name, label in known(app.field).items() if "red" in name}) == 1


def test_a_colleague_answers_a_check_and_the_owner_settles_a_disagreement(tab, visit, tmp_path):
    teach(field := tab.field)
    check = field.check(0.8)
    page = tab.show("check", ".quiz img[src]")
    page.click("text=Ask a colleague")
    theirs = visit(downloaded(page, "Download the page", tmp_path))
    assert set(texts(theirs, ".card .words :not(.name)")) == {"No label", ""}
    disputed, *asked = names(theirs)[:4]
    field.label({check.ask(1)[0]: colour(disputed)})
    glance(theirs)
    press(theirs, "-")
    for name in asked:
        type_class(theirs, colour(name))
    with theirs.expect_download() as download:
        press(theirs, "Control+s")
    download.value.save_as(tmp_path / "answers.csv")

    with page.expect_file_chooser() as chooser:
        page.click("dialog [type=file]")
    chooser.value.set_files(tmp_path / "answers.csv")
    page.get_by_label("Their name").click()
    type_class(page, "Ana")
    page.click("text=See the disagreements")
    settle(page, ".again .card")
    assert (names(page), texts(page, ".card .note")) == ([disputed], ["Ana says none of these"])
    assert (check.progress.answered, known(field)[disputed]) == (4, colour(disputed))
    assert field.summary().labellers["Ana"] == 3
    glance(page)
    press(page, "+")
    page.wait_for_selector(".card.mine")
    assert field.disagreements() == []


def test_a_kill_between_two_decisions_loses_and_doubles_nothing(launch, serve, enter, archive):
    first = launch(archive)
    settle(page := enter(first, "browse"))
    glance(page)
    type_class(page, "sea")
    page.wait_for_selector(".card.mine")
    first.process.kill()
    first.process.wait()
    press(page, "1")
    page.wait_for_selector("#trouble:has-text('not running')")
    saved(page)
    assert names(page, ".mine") == ["blue-0000.png"]
    assert len(read_dataset(archive.with_suffix(".shotfit-project"), "train")) == 1

    settle(page := enter(serve(archive), "browse"))
    assert names(page, ".card.mine") == ["blue-0000.png"]
    press(page, "Control+z")
    page.wait_for_selector(".card.mine", state="detached")
    assert page.is_disabled("#tools .undo")


def test_by_keyboard_alone_and_nothing_moves_until_asked(tab):
    teach(tab.field, each=2)
    page = tab.show("teach")
    shown, guesses = names(page), texts(page, ".card .label")
    places = [card.bounding_box() for card in page.locator(".card").all()]
    look(page)
    press(page, "+", "3", "Enter", "-", "Control+ArrowRight", "Space", "Shift+ArrowRight")
    type_class(page, "gre")  # which only begins like "green"
    press(page, "Enter")
    yours(page, 10)
    given = [guesses[0], "red", "None of these", "Set aside", "gre", "gre"]
    assert (names(page), texts(page, ".card .label")) == (shown, given + guesses[6:])
    assert [card.bounding_box() for card in page.locator(".card").all()] == places

    press(page, "Control+z", "Control+z", "Control+y")
    page.wait_for_selector(".toast:has-text('Redone')")
    assert texts(page, ".card .label") == given[:4] + guesses[4:]
    press(page, "Control+Enter")
    page.wait_for_selector(f".card [alt='{shown[0]}']", state="detached")
    settle(page)
    assert len(known(tab.field)) == 6 + 11
    press(page, "Control+z")
    page.wait_for_selector(f".card [alt='{shown[-1]}']")
    assert sorted(names(page)) == sorted(shown[4:])


def test_browsing_searching_enlarging_and_files_that_change(app, enter, archive):
    teach(app.field)
    shutil.copy(archive / "red-0059.png", archive / "red-copy.png")
    (archive / "cut.png").write_bytes(b"\x89PNG")
    settle(page := enter(app, "browse"))
    page.click("text=Look for new files")
    page.click("#states button:has-text('Unreadable'):has(.count:text-is('1'))")
    assert "cut.png" in page.inner_text("#unreadable")
    page.click("text=Near copies")
    settle(page, "text=2 files of one picture")
    assert names(page) == ["red-0059.png", "red-copy.png"]

    page.dblclick(".face >> nth=0")
    page.wait_for_selector(".nearest figure")
    assert texts(page, ".nearest .label")[:4] == ["red"] * 4
    page.click("text=Find similar")
    settle(page, "text=60 best matches")
    assert {colour(name) for name in names(page)[:10]} == {"red"}
    page.click("#classes button:has-text('green')")
    page.click("[type=search]")
    type_class(page, "sea")
    settle(page, "text=20 best matches")
    assert {colour(name) for name in names(page)} == {"green"}
    page.wait_for_selector("#states button:has-text('Yours'):has(.count:text-is('4'))")  # of green

    tiny.picture((9, 9, 9), 99).save(archive / "red-0040.png")
    app.field.project.update()
    page.click("#steps >> text=Teach")
    page.click("text=Second look")
    settle(page, ".again .card")
    assert (names(page), texts(page, ".card .note")) == (["red-0040.png"], ["File changed"])
    assert "red-0040.png" not in known(app.field)
    glance(page)
    press(page, "+")
    page.wait_for_selector(".card.mine")
    assert known(app.field)["red-0040.png"] == "red"


def test_classes_change_undoably_and_their_names_stay_text(tab):
    labels = teach(tab.field)
    page, name = tab.show("classes", ".class-list img"), "</b><i>窗花 & co"

    def act(words, typed=""):
        page.click(f"[aria-label='{words}']")
        page.keyboard.type(typed)
        page.click("dialog .actions :last-child")

    def shows(*labels):
        page.wait_for_selector("dialog", state="detached")
        page.wait_for_selector(f".class-list li:nth-child({len(labels)}):last-child")
        page.wait_for_selector(f".class-list li:first-child .label:text-is('{labels[0]}')")
        assert texts(page, ".class-list .label") == list(labels)

    act("Rename blue", "Red")
    page.wait_for_selector(".problem:has-text('is taken')")
    page.click("dialog input", click_count=3)
    type_class(page, name)
    shows(name, "green", "red")
    act("Merge red")
    shows(name, "green")
    act("Remove green")
    shows(name)
    assert page.locator("main i").count() == 0
    press(page, *["Control+z"] * 3)
    shows("blue", "green", "red")
    assert known(tab.field) == labels

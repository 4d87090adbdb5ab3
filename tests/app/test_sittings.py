"""The app in a browser, as its user works it."""

import csv
import shutil
from collections import Counter
from pathlib import Path

import pytest
import tiny
from browsing import counts, names, press, settle, texts, type_class
from sitting import answer, colour, having, known, teach, write_archive

from shotfit.datasets.sources import read_dataset


def labels_of(project):
    data = read_dataset(project, "train")
    return {
        Path(i).name: data.classes[t].label for i, t in zip(data.images, data.targets, strict=True)
    }


def yours(page, count):
    page.wait_for_selector(f"#legend .mine b:text-is('{count}')")


def saved(page, words, folder):
    with page.expect_download() as download:
        page.click(f"button:text-is('{words}')")
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def answer_all(page, app):
    """Until the check stops. Gives the number of answers."""
    answered = 0
    while app.field.checks.open():
        settle(page, f"#place:text-matches('^{answered} answered')")
        page.click(f".chip:has-text('{colour(app.call('to_answer')[0]['path'])}')")
        page.wait_for_selector(f"#place:text-matches('^{answered} answered')", state="detached")
        answered += 1
    page.wait_for_selector("#sentence")
    return answered


def test_from_no_labels_to_tagged_files(app, enter, archive, tmp_path, run):
    pictures = {file.name: file.read_bytes() for file in archive.iterdir()}
    settle(page := enter(app))
    left_out = names(page, ".selected")[0]
    page.click(f"[alt='{left_out}']")
    page.click(".dock input")
    labelled = 0
    while len(app.field.classes) < 3:
        group = names(page, ".selected")
        page.keyboard.insert_text(colour(group[0]))
        press(page, "Enter")
        yours(page, labelled := labelled + len(group))
    assert left_out not in labels_of(app.field.project.path)

    page.click("button:has-text('Continue')")
    settle(page, ".questions .card")
    press(page, "a")
    yours(page, labelled := labelled + 12)

    page.click("#steps >> text=Check")
    page.click("text=At least 80% right")
    page.click("text=Start the check")
    labelled += answer_all(page, app)
    assert page.inner_text("h2") == "The check has passed"
    assert f"60 of 60 pictures are labelled: {labelled} by" in page.inner_text("#sentence")

    page.click("#steps >> text=Finish")
    page.wait_for_selector(f"#left:has-text('finished: {labelled} by hand')")
    assert "at least 80% are right" in saved(page, "Download the report", tmp_path).read_text(
        "utf-8"
    )
    truth = {name: colour(name) for name in pictures}
    with saved(page, "Download the table", tmp_path).open(encoding="utf-8-sig") as file:
        assert {Path(row["path"]).name: row["label"] for row in csv.DictReader(file)} == truth
    assert (
        "red"
        in run("predict", saved(page, "Save the model", tmp_path), archive / "red-0059.png").out
    )
    (tmp_path / "mine.csv").write_text("scan,year\nred-0059.png,1950\n")
    page.click("text=Choose a file")
    page.set_input_files("[type=file]", tmp_path / "mine.csv")
    page.fill("dialog input:not([type])", "scan")
    assert "red-0059.png,1950,red," in saved(page, "Make the copy", tmp_path).read_text("utf-8-sig")
    page.click("text=Sort into folders")
    page.click("dialog .primary")
    page.wait_for_selector("text=sorted: 60 pictures.")
    assert {f.name: f.parent.name for f in tmp_path.glob("archive sorted/*/*")} == truth
    page.click("text=Tag the pictures")
    page.click("dialog .primary")
    page.wait_for_selector("text=Tagged 60 pictures")
    for name, content in pictures.items():
        assert f">{colour(name)}<" in (archive / f"{name}.xmp").read_text("utf-8")
        assert (archive / name).read_bytes() == content
    run("fit", app.field.project.path, "-o", "again", "--backbone", app.field.project.backbone)

    page.click("#steps >> text=Browse")
    page.click("#states button:has-text('Assured')")
    page.wait_for_selector(".card.mine", state="detached")
    settle(page)
    press(page, "c")
    page.click("#steps >> text=Check")
    page.wait_for_selector(f"#sentence:has-text('are labelled: {labelled + 1} by you, and')")


def test_a_check_can_be_left_and_one_that_fails_invites_no_other(app, enter):
    teach(app.field)
    page = enter(app, "check")
    page.click("text=At least 80% right")
    page.click("text=Start the check")
    settle(page, "#place:text-matches('^0 answered')")
    press(page, "n")
    yours(page, 13)
    assert app.call("overview")["check"]["right"] == 0

    page.click("#steps >> text=Browse")
    page.click("#states button:has-text('In the check')")
    settle(page, ".card.checking")
    page.wait_for_selector(".card.mine", state="detached")
    assert set(texts(page, ".card .note")) == {"Answer it in Check"}
    page.click("#steps >> text=Finish")
    assert "unfinished, after 1 answer" in page.inner_text("#left")
    page.click("text=Back to the check")
    settle(page, "#place:text-matches('^1 answered')")
    asked = app.field.check().ask(18)
    app.field.label({path: colour(path).replace("red", "blue") for path in asked})
    page.wait_for_selector("h2:text-is('The check did not pass')")
    assert page.locator("[href='#check?new']").count() == 0
    page.wait_for_selector("#findings:has-text('Looks weak')")
    assert texts(page, "#findings .notice b") == ["red"]

    page.click(".hero >> text=Finish")
    page.click("text=Set the rest aside")
    page.click("dialog .primary")
    page.wait_for_selector("#left:has-text('finished'):has-text('0 assured')")
    assert app.field.advice() == "done"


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


def test_on_a_wall_only_what_is_in_view_and_not_clicked_is_confirmed(app, enter):
    before = teach(app.field)
    page = enter(app, "classes")
    page.set_viewport_size({"width": 1000, "height": 640})
    page.click("li:has-text('red') >> text=Go through it")
    settle(page, ".wall .card")
    least_sure = [Path(row.path).name for row in app.field.wall("red")]
    wrong, *right = shown = names(page)
    assert 2 < len(shown) < len(least_sure)
    assert shown == least_sure[: len(shown)]
    page.click(f"[alt='{wrong}']")
    page.wait_for_timeout(1000)  # A press sooner than this is taken for a slip.
    press(page, "a", "a")
    settle(page, "text=Then what are these?")
    assert (names(page), known(app.field)) == ([wrong], before | dict.fromkeys(right, "red"))
    press(page, "a")
    page.wait_for_selector(".toast:has-text('a class first')")
    type_class(page, "green")
    page.wait_for_selector(".card.mine")
    press(page, "a")
    settle(page, f"text={len(least_sure) - len(shown)} pictures to go")
    assert known(app.field)[wrong] == "green"


def test_a_guess_that_was_clicked_is_not_accepted(app, enter):
    teach(app.field)
    settle(page := enter(app))
    page.click(f"[alt='{(wrong := names(page)[3])}']")
    press(page, "a")
    yours(page, 12 + 11)
    assert (names(page, ".selected"), wrong in known(app.field)) == ([wrong], False)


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


def test_a_colleague_answers_a_check_and_the_owner_settles_a_disagreement(
    app, enter, visit, tmp_path
):
    teach(app.field)
    check = app.field.check(0.8)
    page = enter(app, "check")
    page.click("text=Ask a colleague")
    theirs = visit(saved(page, "Download the page", tmp_path))
    asked = names(theirs)
    assert set(texts(theirs, ".card .words :not(.name)")) == {"No label", ""}
    disputed = asked[0]
    app.field.label({check.ask(1)[0]: colour(disputed)})
    press(theirs, "n", *(str(1 + ["blue", "green", "red"].index(colour(n))) for n in asked[1:]))
    with theirs.expect_download() as download:
        press(theirs, "d")
    download.value.save_as(tmp_path / "answers.csv")
    assert "whoever gave you this page" in theirs.text_content(".toast")

    page.set_input_files("[type=file]", tmp_path / "answers.csv")
    page.get_by_label("Their name").press_sequentially("Ana")
    press(page, "Enter")
    page.click("text=See the disagreements")
    settle(page, ".again .card")
    assert (names(page), texts(page, ".card .note")) == ([disputed], ["Ana says none of these"])
    assert (check.progress.answered, known(app.field)[disputed]) == (len(asked), colour(disputed))
    assert app.field.summary().labellers["Ana"] == len(asked) - 1
    press(page, "c")
    page.wait_for_selector(".card.mine")
    assert app.field.disagreements() == []


def test_a_small_archive_may_go_straight_to_finish(app, enter, tmp_path):
    teach(app.field)
    settle(page := enter(app))
    page.click(".guide >> text=Finish")
    page.wait_for_selector("#summary:has-text('60 of 60 files')")
    with saved(page, "Download the table", tmp_path).open(encoding="utf-8-sig") as file:
        marks = Counter((row["status"], row["reason"]) for row in csv.DictReader(file))
    assert marks == {("known", ""): 12, ("unsure", "unchecked"): 48}


def test_a_file_whose_picture_has_been_replaced_is_asked_about(app, enter, archive):
    teach(app.field)
    tiny.picture((9, 9, 9), 99).save(archive / "red-0040.png")
    app.field.project.update()
    settle(page := enter(app, "teach?way=again"))
    assert (names(page), texts(page, ".card .note")) == (["red-0040.png"], ["File changed"])
    assert "red-0040.png" not in known(app.field)
    press(page, "c")
    page.wait_for_selector(".card.mine")
    assert known(app.field)["red-0040.png"] == "red"


def test_keys_are_offered_only_while_they_do_not_type(app, enter):
    teach(app.field)
    settle(page := enter(app))
    assert texts(page, ".dock .chip kbd:visible") == ["1", "2", "3"]
    press(page, "/")
    assert texts(page, ".dock kbd:visible") == []
    press(page, "r")
    assert texts(page, ".dock kbd:visible") == ["Enter"]


def test_a_kill_between_two_decisions_loses_and_doubles_nothing(
    launch, enter, archive, tmp_path, monkeypatch
):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    first = launch(archive, "--project", path := tmp_path / "work")
    settle(page := enter(first, "browse"))
    type_class(page, "sea")
    page.wait_for_selector(".card.mine")
    first.process.kill()
    first.process.wait()
    press(page, "1")
    page.wait_for_selector("#trouble:has-text('not running')")
    assert names(page, ".mine") == ["blue-0000.png"]
    assert labels_of(path) == {"blue-0000.png": "sea"}
    assert not any(map(Path.is_file, temporary.rglob("*")))

    settle(page := enter(launch(archive, "--project", path), "browse"))
    assert names(page, ".card.mine") == ["blue-0000.png"]
    press(page, "u")
    page.wait_for_selector(".card.mine", state="detached")
    assert page.is_disabled("#tools .undo")


def test_by_keyboard_alone_and_nothing_moves_until_asked(app, enter):
    teach(app.field, each=2)
    settle(page := enter(app))
    shown, guesses = names(page), texts(page, ".card .label")
    places = [card.bounding_box() for card in page.locator(".card").all()]
    press(page, "c", "3", "n", "s", "Space", "Shift+ArrowRight")
    type_class(page, "gre")  # which only begins like "green"
    yours(page, 11)
    page.wait_for_selector("#activity:text('All saved')")
    given = [guesses[0], "red", "None of these", "Set aside", "gre", "gre"]
    assert (names(page), texts(page, ".card .label")) == (shown, given + guesses[6:])
    assert [card.bounding_box() for card in page.locator(".card").all()] == places

    press(page, "u", "u", "r")
    page.wait_for_selector(".toast:has-text('Redone')")
    assert texts(page, ".card .label") == given[:4] + guesses[4:]
    page.dblclick(".accept")
    page.wait_for_selector(f".card [alt='{shown[0]}']", state="detached")
    settle(page)
    assert len(labels_of(app.field.project.path)) == 6 + 11
    press(page, "u")
    page.wait_for_selector(f".card [alt='{shown[-1]}']")
    assert sorted(names(page)) == sorted(shown[4:])


def test_accepting_takes_only_what_is_on_the_screen_and_a_second_tab_follows(app, enter):
    labels = teach(app.field, each=2)
    other, page = enter(app, "browse"), enter(app, "browse")
    settle(other)
    settle(page)
    floor = page.locator(".dock").bounding_box()["y"]
    tops = [card.bounding_box()["y"] for card in page.locator(".card").all()]
    seen = [name for name, top in zip(names(page), tops, strict=True) if top + 200 < floor]
    page.click(".accept")
    yours(page, len(labels) + len(seen) - 2)
    assert [name for name in sorted(labels_of(app.field.project.path)) if "blue" in name] == seen
    other.wait_for_selector(f".card.mine [alt='{seen[-1]}']")


def test_browsing_searching_and_enlarging(app, enter, archive):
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
    page.fill("[type=search]", "sea")
    page.press("[type=search]", "Enter")
    settle(page, "text=20 best matches")
    assert {colour(name) for name in names(page)} == {"green"}
    assert counts(page, "states")["Yours"] == "12"


@pytest.mark.parametrize(
    ("view", "call", "box"),
    [("browse", "browse", "[type=search]"), ("teach", "questions", ".find input")],
)
def test_pictures_that_come_late_do_not_interrupt_typing(app, enter, view, call, box):
    teach(app.field)
    page, held = enter(app, "classes"), []
    page.route(f"**/api/{call}", lambda route: held.append(route))
    with page.expect_request(f"**/api/{call}"):
        page.goto(f"{app.address}#{view}")
    page.click(box)
    held[0].continue_()
    settle(page)
    page.keyboard.type("a sea")  # On the pictures, A accepts all that are shown.
    assert page.input_value(box) == "a sea"


def test_classes_change_undoably_and_their_names_stay_text(app, enter):
    teach(app.field)
    page, name = enter(app, "classes"), "</b><i>窗花 & co"

    def act(words, typed=None):
        page.click(f"[aria-label='{words}']")
        if typed:
            page.fill("dialog input", typed)
        page.click("dialog .actions :last-child")

    def shows(*labels):
        page.wait_for_selector("dialog", state="detached")
        page.wait_for_selector(f".class-list li:nth-child({len(labels)}):last-child")
        page.wait_for_selector(f".class-list li:first-child .label:text-is('{labels[0]}')")
        assert texts(page, ".class-list .label") == list(labels)

    act("Rename blue", "Red")
    page.wait_for_selector(".problem:has-text('is taken')")
    page.fill("dialog input", name)
    press(page, "Enter")
    shows(name, "green", "red")
    act("Describe red", "a red sea")
    page.wait_for_selector("text=Described as “a red sea”")
    act("Merge red")
    shows(name, "green")
    act("Remove green")
    shows(name)
    assert page.locator("i").count() == 0
    press(page, *"uuuu")
    shows("blue", "green", "red")
    assert all(label == colour(file) for file, label in labels_of(app.field.project.path).items())


def test_folders_a_table_and_names_as_a_head_start(serve, enter, train, tmp_path):
    app = serve(shutil.copytree(train, tmp_path / "archive"))
    settle(page := enter(app))
    page.click("text=Folders")
    assert page.inner_text("dialog .notice") == "blue, green, red"
    page.click("text=Use them")
    yours(page, 12)
    page.click("#tools .undo")

    (tmp_path / "mine.csv").write_text("scan;motif\n00.png;蓝\n", "utf-8-sig")
    page.click("text=A table")
    page.set_input_files("[type=file]", tmp_path / "mine.csv")
    page.get_by_label("Heading of the file names").fill("scan")
    page.get_by_label("Heading of the labels").fill("motif")
    page.click("text=Use it")
    yours(page, 1)
    assert labels_of(app.field.project.path) == {"00.png": "蓝"}

    page.click("button:text-is('Names')")
    page.fill("textarea", "green\n\nred\n")
    page.click("dialog .primary")
    settle(page, "text=Are these right?")
    assert texts(page, ".dock .chip .label") == ["蓝", "green", "red"]

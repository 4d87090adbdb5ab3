"""Every screen passes axe-core, and fits its window."""

import pytest
from browsing import press, settle, violations
from sitting import answer, teach, write_archive

LONG = "Magpies on a plum branch, with a border of clouds and coins (northern Shaanxi)"
NAMES = [LONG, "喜鹊登梅与云纹铜钱边饰陕北窗花", *(f"class {number}" for number in range(95))]


@pytest.mark.parametrize(("width", "scheme"), [(1366, "light"), (375, "dark")])
def test_every_screen(serve, enter, tmp_path, width, scheme):
    app = serve(write_archive(tmp_path / "archive", each=8), is_started=False)
    page, found = enter(app), {}
    page.set_viewport_size({"width": width, "height": 1400})
    page.emulate_media(color_scheme=scheme, reduced_motion="reduce")

    def look(view, selector):
        if view:
            page.goto(f"{app.address}#{view}")
        page.wait_for_selector(selector)
        page.wait_for_selector("[aria-busy=true]", state="detached")
        found[view, selector] = violations(page)

    look("", "progress")
    app.start()
    look("", ".card.selected")
    look("classes", ".empty")
    look("check", "text=Nothing to check yet")

    teach(app.field, each=3)
    app.decide("add_classes", names=NAMES)
    look("teach?way=questions", ".questions .card")
    settle(page, ".chip >> nth=99")
    press(page, "Enter")
    look("", ".nearest img")
    look("teach?way=again", ".empty")
    look("browse", ".card.mine")
    look("classes", ".class-list img")
    page.click("[aria-label='Merge red']")
    look("", "dialog select")
    press(page, "Escape")
    look("teach?way=wall", ".wall .card")
    look("check", ".targets label")
    page.click("text=Start the check")
    look("", ".quiz img[src]")
    page.click("text=Ask a colleague")
    look("", "dialog [type=file]")
    press(page, "Escape")
    answer(app.field.check())
    look("", "#sentence")
    look("finish", ".ways")
    assert {screen: faults for screen, faults in found.items() if faults} == {}

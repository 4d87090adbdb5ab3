"""Every labelling screen passes axe-core and fits its window: wide and light, narrow and dark."""

from browsing import press, settle, violations
from sitting import answer, colour, teach

LONG = "Magpies on a plum branch, with a border of clouds and coins (northern Shaanxi)"
NAMES = [LONG, "喜鹊登梅与云纹铜钱边饰陕北窗花", *(f"class {number}" for number in range(9))]


def test_every_screen(tab):
    page, found = tab.page, {}

    def look(view, selector):
        tab.show(view, selector) if view else settle(page, selector)
        for width, scheme in (375, "dark"), (1366, "light"):
            page.set_viewport_size({"width": width, "height": 700})
            page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
            found[view, selector, scheme] = violations(page)

    look("teach", ".card.selected")
    labels = teach(tab.field, each=3)
    tab.app.decide("add_classes", names=NAMES)
    look("teach?way=questions", ".questions .card")
    press(page, "Enter")
    look("", ".nearest img")
    look("teach?way=wall", ".wall .card")
    look("check", ".targets label")
    page.click("text=Start the check")
    look("", ".quiz img[src]")
    answer(tab.field.check())
    look("check", "#sentence")

    topics = tab.project.field(LONG, multiple=True)
    topics.label({tab.archive / name: [f"Places|{LONG}|{colour(name)}"] for name in labels})
    look("teach?way=all", ".all .tag")
    page.click("#fields button >> nth=1")
    look("teach?way=wall", ".ticked")
    tab.show("browse").click("summary >> nth=1")
    look("", ".tag.given")
    look("classes", ".class-list img")
    page.click("text=Add a field")
    look("", "dialog textarea")
    press(page, "Escape")
    topics.check()
    look("check", ".quiz img[src]")
    assert {screen: faults for screen, faults in found.items() if faults} == {}

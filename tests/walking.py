"""A random walk over a page of pictures, in which nothing out of sight may get a label.

What is in sight is asked of the browser's hit testing, and the labels of the store behind the
page. Neither uses the page's own record of what was seen.
"""

import random

from browsing import glance, look, press, saved, settle

# A picture is in sight if it is loaded, and a click near its middle would land on it.
_WATCH = """() => {
    const isHit = (image) => {
        const { left, top, width, height } = image.getBoundingClientRect();
        const hit = document.elementFromPoint(left + width / 2, top + height / 2);
        return image.naturalWidth > 0 && hit === image;
    };
    const inSight = () => [...document.querySelectorAll(".face img, .viewer > figure > img")]
        .filter(isHit).map((image) => image.alt);
    window.walk = { reached: [], lastSeen: [] };
    // In sight at the moment of a key or a click, and already a moment before.
    const note = () => walk.reached.push(...inSight().filter((n) => walk.lastSeen.includes(n)));
    for (const type of ["keydown", "click"]) addEventListener(type, note, { capture: true });
    walk.timer = setInterval(() => (walk.lastSeen = inSight()), 100);
}"""

_NAMES = ["canals", "buoy", "1920s", "2nd floor", "un sac", "Dunes"]
_KEYS = ["1", "2", "1 2 1", "+", "+ +", "-", "Space", "Enter", "Escape", "Control+ArrowRight"]
_KEYS += ["ArrowDown ArrowDown 1", "ArrowUp", "Shift+ArrowDown", "PageDown +", "Control+a 2"]
_KEYS += ["Control+Enter", "Control+Enter Control+Enter"]


def walk(page, seed, labels, steps=40):
    """`labels()` gives what is stored for each file name. Returns the names that changed."""
    draw, changed, done = random.Random(seed), set(), []

    def somewhere():
        frame = page.locator(".scroller").bounding_box()
        x = frame["x"] + frame["width"] * draw.uniform(0.05, 0.9)
        return x, frame["y"] + frame["height"] * draw.uniform(0.4, 0.98)

    def click():
        x, y = somewhere()
        if page.evaluate("at => !document.elementFromPoint(...at).closest('a, .more')", [x, y]):
            page.mouse.click(x, y)

    def shift_click():
        page.keyboard.down("Shift")
        click()
        page.keyboard.up("Shift")

    def scroll():
        page.mouse.move(*somewhere())
        page.mouse.wheel(0, draw.choice([-900, -250, 120, 400, 1200]))

    def keys():
        press(page, *draw.choice(_KEYS).split())

    def name():
        page.keyboard.type(draw.choice(_NAMES))
        press(page, *draw.choice([["Enter"], ["Enter"], ["Control+Enter", "Escape"]]))

    def chip():
        if page.locator("dialog[open]").count() == 0 and page.is_visible(".dock .chip"):
            page.locator(".dock .chip").first.click()

    settle(page)
    page.evaluate(_WATCH)
    before = labels()
    for _ in range(steps):
        for pause in draw.choice([[look], [glance], [glance], [glance], [glance], [], []]):
            pause(page)
        moves = [click, shift_click, scroll, keys, name, chip]
        for move in draw.choices(moves, [4, 1, 4, 6, 2, 1], k=draw.randint(1, 3)):
            done.append(move.__name__)
            move()
        press(page, "F2")  # Any other key ends a run of numbers.
        saved(page)
        after, reached = labels(), set(page.evaluate("walk.reached.splice(0)"))
        new = {file for file in {*before, *after} if before.get(file) != after.get(file)}
        assert new <= reached, f"{new - reached} changed out of sight, after {done}"
        before, changed = after, changed | new
    page.evaluate("clearInterval(walk.timer)")
    return changed

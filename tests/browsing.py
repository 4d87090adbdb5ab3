"""Reading and working a page in the browser."""

from axe_playwright_python.sync_playwright import Axe


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def names(page, cards=".card"):
    return page.locator(f"{cards} img").evaluate_all("images => images.map(image => image.alt)")


def counts(page, group):
    return dict(zip(texts(page, f"#{group} .label"), texts(page, f"#{group} .count"), strict=True))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def type_class(page, name):
    press(page, "/")
    page.keyboard.insert_text(name)
    press(page, "Enter")


def violations(page):
    """What axe-core finds, and any sideways overflow of the window."""
    found = Axe().run(page, options={"preload": False, "resultTypes": ["violations"]}).response
    faults = [(fault["id"], fault["nodes"][0]["html"]) for fault in found["violations"]]
    is_too_wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    return faults + [("overflow", page.url)] * is_too_wide


def settle(page, selector=".card"):
    """Until the app shows this, is waiting for no answer, and has loaded the pictures in sight."""
    page.wait_for_selector(selector)
    page.wait_for_selector("[aria-busy=true]", state="detached")
    # Those that are scrolled out of sight are not loaded until the user scrolls.
    floor = "(image.closest('.chips, .scroller') ?? document.body).getBoundingClientRect().bottom"
    is_due = f"image => image.getBoundingClientRect().top < Math.min({floor}, innerHeight)"
    while page.locator("img.waiting").evaluate_all(f"images => images.some({is_due})"):
        page.wait_for_timeout(20)

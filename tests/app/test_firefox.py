"""The app's main path in Firefox, with real clicks and keys, through Firefox's own driver."""

import shutil
from pathlib import Path

import pytest
from sitting import colour, having, known

marionette = pytest.importorskip("marionette_driver.marionette")
from marionette_driver import Wait  # noqa: E402
from marionette_driver.keys import Keys  # noqa: E402

# The app is at a numeric address, so without names the browser can reach nothing else.
PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0, "gfx.webrender.all": False}


class Firefox:
    def __init__(self, driver):
        self.driver = driver

    def read(self, selector, attribute="textContent"):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e[arguments[1]])"
        return self.driver.execute_script(script, [selector, attribute])

    def until(self, condition):
        return Wait(self.driver, timeout=60).until(lambda _: condition())

    def look_at(self, selector, seconds):
        self.until(lambda: self.read(selector) and not self.read("[aria-busy=true]"))
        self.until(lambda: all(self.read(selector, "naturalWidth")[:5]))
        self.driver.execute_async_script("setTimeout(arguments[1], arguments[0])", [1000 * seconds])

    def click(self, selector, words=""):
        def find():
            found = self.driver.find_elements("css selector", selector)
            return next((one for one in found if words in one.text and one.is_enabled()), None)

        self.until(find).click()

    def type(self, text, holding=None):
        keys = self.driver.actions.sequence("key", "keyboard")
        if holding:
            keys.key_down(holding)
        keys.send_keys(text).perform()
        self.driver.actions.release()


@pytest.fixture
def firefox(tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("there is no Firefox on PATH")
    places = {"gecko_log": str(tmp_path / "firefox.log"), "workspace": str(tmp_path)}
    driver = marionette.Marionette(
        app="fxdesktop", bin=program, port=0, headless=True, prefs=PREFERENCES, **places
    )
    try:
        driver.start_session()
        driver.set_window_rect(width=1366, height=900)
        yield Firefox(driver)
    finally:
        driver.cleanup()


def test_from_no_labels_through_a_check(firefox, app):
    field, wanted = app.field, {}
    firefox.driver.navigate(app.address)
    firefox.look_at(".selected img", 0.4)
    left_out = firefox.read(".selected img", "alt")[0]
    firefox.click(f".face:has([alt='{left_out}'])")
    while len(field.classes) < 3:
        firefox.look_at(".selected img", 0.4)
        group = firefox.read(".selected img", "alt")
        wanted.update(dict.fromkeys(group, name := f"1920s {colour(group[0])}"))
        firefox.type(name + Keys.ENTER)
        firefox.until(lambda: len(known(field)) >= len(wanted))
    assert known(field) == wanted
    assert left_out not in wanted

    firefox.click("button", "Continue")
    firefox.look_at(".questions .card img", 1.5)
    shown = firefox.read(".card img", "alt")
    firefox.type("-")
    firefox.type(Keys.ENTER * 2, holding=Keys.CONTROL)
    firefox.until(lambda: len(known(field)) > len(wanted) + 1)
    assert set(known(field)) == {*wanted, *shown}
    assert known(field)[shown[0]] == "none of these"
    for _ in range(2):
        firefox.type("z", holding=Keys.CONTROL)
    firefox.until(lambda: known(field) == wanted)

    firefox.click("#steps a", "Check")
    firefox.click("label", "At least 80% right")
    firefox.click("button", "Start the check")
    firefox.until(field.checks.open)
    while asked := field.checks.open() and app.call("to_answer"):
        firefox.look_at(".quiz figure img", 0.4)
        file, before = Path(asked[0]["path"]).name, firefox.read(".quiz figure img", "src")
        firefox.click(".chip", colour(file))
        firefox.until(lambda before=before: firefox.read(".quiz figure img", "src") != before)
    firefox.until(lambda: firefox.read("#sentence"))
    assert firefox.read("main h2")[0] == "The check has passed"
    assert all(label == f"1920s {colour(file)}" for file, label in having("ok", field).items())
    assert len(having("ok", field)) + len(known(field)) == 60

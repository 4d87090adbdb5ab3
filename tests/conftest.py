import contextlib
import csv
import gc
import os
import secrets
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

import pytest
from PIL import Image

from shotfit.cli import main
from shotfit.common.errors import Wording

SHARED = Path(__file__).parents[2] / "shared" / "data"

# At the usual threshold, walking torch's and transformers' objects slows every test.
gc.set_threshold(50_000)

# Files go to the workers in order, and a long one that began last would leave the others idle.
LONGEST = (
    "test_devices",
    "test_docs",
    "test_export",
    "test_cluster",
    "test_contract",
    "test_tutorial",
    "test_installing",
    "test_real_images",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in LONGEST)


def pytest_configure():
    """Where links cannot be made, a test is skipped at its first one."""

    def skip_unless_a_librarys(*_, **__):
        callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
        if "site-packages" in next(name for name in callers if "pathlib" not in name):
            raise OSError("no symbolic links")
        pytest.skip("there are no symbolic links here")

    with tempfile.TemporaryDirectory() as folder:
        with contextlib.suppress(OSError):
            Path(folder, "link").symlink_to("file")
        if not Path(folder, "link").is_symlink():
            os.symlink = skip_unless_a_librarys


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["SHOTFIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real images in ../shared/data are absent")
    return SHARED


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    import tiny

    return tiny.write_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    import tiny

    return tiny.write_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(scope="session", params=["clip", "siglip"])
def either(request):
    """The folder of each tiny backbone in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    import tiny

    return tiny.write_folder(tmp_path_factory.mktemp("train"), shots=4)


@pytest.fixture(scope="session")
def test(tmp_path_factory):
    import tiny

    return tiny.write_folder(tmp_path_factory.mktemp("test"), shots=3, seed=1)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, checks its exit code, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert stopped.value.code == code, printed.err
        return printed

    return run


@pytest.fixture(scope="module")
def own_ray_folder():
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # Ray reads it once a process
    # pytest's folders are too long for the path of a socket.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as environment:
        environment.setenv("RAY_TMPDIR", folder)
        yield


QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    # The shell is the same engine without the windows, which take most of a short test's time.
    names = "chromium-headless-shell", "chromium", "chromium-browser"
    if not (chromium := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a page from disk. The test fails if its script does, or if it asks for any file."""
    context, opened, faults = browser.new_context(offline=True), set(), []
    context.on("weberror", lambda failure: faults.append(failure.error))
    context.on("request", lambda request: request.url in opened or faults.append(request.url))

    def visit(path):
        opened.add(address := Path(path).resolve().as_uri())
        page = context.new_page()
        page.goto(address)
        return page

    yield visit
    context.close()
    assert faults == []


@pytest.fixture
def predicted(run):
    """Writes (path, label, confidence, status) rows, and a different picture for each path."""

    def predicted(rows, name="labels.csv", pictures=True):
        with Path(name).open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file)
            table.writerow(["path", "label", "confidence", "status", "error"])
            table.writerows([*row, "it is damaged." * (row[3] == "error")] for row in rows)
        for number, (path, *_) in enumerate(rows if pictures else ()):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (8, 8), (number, 90, 90)).save(path, "PNG")
        return name

    return predicted


@pytest.fixture
def as_command(monkeypatch):
    """Words messages for the command line, in tests that call its readers directly."""
    monkeypatch.setattr(Wording, "is_command", True)

import http.client
import json
import subprocess
import sys
import threading
import uuid
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import quote, urlsplit

import pytest
from browsing import press, settle
from sitting import opened, write_archive

from shotfit.app.server import Server


class Client:
    """Speaks to an app that this test has started."""

    def __init__(self, address, field=None):
        self.address, self.field, self.url = address, field, urlsplit(address)

    def start(self):
        self.field.project.start(self.field)
        self.field.project.worker.wait()

    def request(self, path, body=None, method="POST", prefix=None, **headers):
        with closing(http.client.HTTPConnection(self.url.netloc, timeout=60)) as connection:
            body = json.dumps(body) if isinstance(body, dict) else body
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, (prefix or self.url.path) + path, body, headers)
            response = connection.getresponse()
            response.content = response.read()
            return response

    def call(self, name, /, field=None, **arguments):
        return self._answer(f"api/{name}?", field, arguments)

    def decide(self, name, /, field=None, key=None, **arguments):
        return self._answer(f"decide/{name}?key={key or uuid.uuid4().hex}", field, arguments)

    def upload(self, name, content):
        return json.loads(self.request(f"files/upload?name={quote(name)}", content).content)

    def ended(self, job):
        while (now := self.call("job", id=job))["state"] == "running":
            pass
        return now

    def _answer(self, path, field, arguments):
        response = self.request(path + f"&field={field}" * bool(field), arguments)
        assert response.status == 200, response.content
        return json.loads(response.content)


class HomeClient(Client):
    """Speaks to the home page, and gives a client for each project that it opens."""

    def __init__(self, server):
        super().__init__(server.address)
        self.home = server.home

    def at(self, place):
        (project := self.home.opened[place].project).worker.wait()
        return Client(self.address + place, project.field())

    def open(self, **opening):
        return self.at(self.call("open_project", opening=opening)["place"])

    def close(self, client):
        client.call("close_project")
        self.home.wait_for_closing()


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    """The cache knows of every project, and other tests' projects have the same pictures."""
    monkeypatch.setenv("SHOTFIT_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def archive(tmp_path):
    return write_archive(tmp_path / "archive")


@contextmanager
def _serving(archive, backbone, is_started=True):
    """Serves an archive from this process, on a loopback port."""
    with ExitStack() as stack:
        field = stack.enter_context(opened(archive, backbone)).field()
        server = stack.enter_context(closing(Server()))
        server.home.add(field.project)
        (thread := threading.Thread(target=server.run)).start()
        stack.callback(thread.join)
        stack.callback(server.stop)
        (client := Client(server.address, field)).call("overview")
        if is_started:
            client.start()
        yield client


@pytest.fixture
def serve(siglip):
    with ExitStack() as stack:
        yield lambda archive, backbone=siglip, is_started=True: stack.enter_context(
            _serving(archive, backbone, is_started)
        )


@pytest.fixture
def home(siglip):
    """The app as its icon starts it, with no project."""
    with closing(Server()) as server:
        server.home.defaults = {"backbone": str(siglip), "device": "cpu", "precision": "fp32"}
        (client := HomeClient(server)).thread = threading.Thread(target=server.run)
        client.thread.start()
        yield client
        server.stop()
        client.thread.join()


@pytest.fixture
def app(serve, archive):
    return serve(archive)


@pytest.fixture
def launch(siglip):
    """Runs the command itself. The client has it as `process`."""
    with ExitStack() as stack:

        def launch(*arguments):
            command = [sys.executable, "-m", "shotfit", "teach", "--no-browser", *arguments]
            process = subprocess.Popen([*command, "--backbone", siglip], stdout=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.kill)
            client = Client(process.stdout.readline().decode().strip())
            client.process = process
            return client

        yield launch


@contextmanager
def _entering(browser):
    """Opens an app's page. The test fails if a script does, or if it asks anywhere else."""
    context, addresses, faults = browser.new_context(), [], []
    context.set_default_timeout(60_000)
    context.on("weberror", lambda failure: faults.append(failure.error))
    context.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
    context.on("request", lambda r: r.url.startswith(tuple(addresses)) or faults.append(r.url))

    def enter(client, view=""):
        addresses.append(client.address)
        page = context.new_page()
        page.set_viewport_size({"width": 1366, "height": 768})
        page.goto(f"{client.address}#{view}")
        return page

    yield enter
    context.close()
    assert faults == []


@pytest.fixture
def enter(browser):
    with _entering(browser) as enter:
        yield enter


class Tab:
    """A page and its app, which a module's tests share. None may change the archive's files."""

    def __init__(self, app, page):
        self.app, self.page, self.project = app, page, app.field.project
        self.archive = self.project.folders[0]

    def start_again(self):
        """With a blank field in place of all others."""
        self.page.unroute_all(behavior="ignoreErrors")
        self.page.set_viewport_size({"width": 1366, "height": 768})
        press(self.page, "Escape", "Escape")
        with self.project.edit() as draft:
            id = draft.add_field("blank")
            for field in self.project.fields():
                draft.remove_field(field.id)
            draft.rename_field(id, "label")
        self.field = self.app.field = self.project.field_with(id)

    def refresh(self):
        """As the page does by itself every second or two."""
        for field in self.project.fields():
            field.learner.whole_model()
        self.page.evaluate("import('./web/app/store.js').then((store) => store.refresh())")

    def show(self, view, selector=".card"):
        self.refresh()
        fresh = f"{view}{'&' if '?' in view else '?'}at={uuid.uuid4().hex}"
        self.page.goto(f"{self.app.address}#{fresh}")
        self.page.evaluate("new Promise(requestAnimationFrame)")
        settle(self.page, selector)
        return self.page


@pytest.fixture(scope="module")
def _shared_tab(browser, siglip, tmp_path_factory):
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("SHOTFIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        archive = write_archive(tmp_path_factory.mktemp("desk") / "archive")
        with _serving(archive, siglip) as app, _entering(browser) as enter:
            settle(page := enter(app, "classes"), ".class-list")
            yield Tab(app, page)


@pytest.fixture
def tab(_shared_tab):
    _shared_tab.start_again()
    return _shared_tab

"""The projects that the app has open, and the home page that opens and closes them."""

import itertools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict
from starlette.requests import Request

from shotfit.app import recent as memory
from shotfit.app.calls import calls
from shotfit.app.chooser import whole_path
from shotfit.app.jobs import Jobs
from shotfit.common.defaults import BACKBONE, MULTILINGUAL_BACKBONE
from shotfit.common.errors import ShotfitError, collected_warnings, for_terminal
from shotfit.common.files import only_writer, write_atomically
from shotfit.datasets.classes import read_classes
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.projects import backups, is_project, transaction
from shotfit.datasets.sources import read_dataset
from shotfit.project import Project
from shotfit.project.folders import archive_folders, is_gone, project_of

MODELS = {BACKBONE: "English", MULTILINGUAL_BACKBONE: "Many languages"}
MEGABYTES = {BACKBONE: 813, MULTILINGUAL_BACKBONE: 1501}  # of their weights


class Opening(BaseModel):
    """What to open, as the arguments of `shotfit teach` give it."""

    model_config = ConfigDict(extra="forbid")

    folders: list[str] = []
    project: str | None = None
    forget: list[str] = []
    user: str | None = None
    backbone: str | None = None
    device: str | None = None
    precision: str = "auto"
    field: str | None = None
    multi_label: bool = False
    known: list[str] = []
    classes: str | None = None
    images: str | None = None
    columns: tuple[str, str] | None = None
    encoding: str | None = None

    def anywhere(self) -> Self:
        """The same for a process with another working folder."""
        paths = {"folders", "project", "forget", "known", "classes", "images"}
        paths |= {"backbone"} if self.backbone and Path(self.backbone).is_dir() else set()
        whole = os.path.abspath
        return self.model_copy(
            update={
                name: list(map(whole, given)) if isinstance(given, list) else given and whole(given)
                for name, given in self
                if name in paths
            }
        )


@dataclass
class Opened:
    """An open project.

    Attributes:
        place: Where its pages are, after the token. No other opening ever has the same, so a tab
            that was left open cannot decide anything in another project.
        notes: The warnings that its user has yet to dismiss.
    """

    project: Project
    opening: Opening
    place: str
    jobs: Jobs
    notes: list[str] = field(default_factory=list)

    @property
    def settings(self) -> dict[str, Any]:
        now = {"user": self.project.history.who, "backbone": self.project.backbone}
        return self.opening.model_dump(include={"device", "precision"}) | now


class Home:
    """Opens and closes projects, one at a time.

    Attributes:
        opened: By place, the oldest first.
        defaults: What the command was given, for the projects that the home page opens.
    """

    def __init__(self, quit: Callable[[], None]) -> None:
        self.opened: dict[str, Opened] = {}
        self.defaults: dict[str, Any] = {}
        self.quit = quit
        self.has_served = False
        self._numbers = itertools.count(2)
        self._lock = threading.RLock()
        self._closer = ThreadPoolExecutor(1)

    def add(self, project: Project, opening: Opening | None = None) -> Opened:
        """The project that the command was started with is at the address that it prints."""
        place = f"{next(self._numbers)}/" if self.has_served or self.opened else ""
        self.opened[place] = own = Opened(project, opening or Opening(), place, Jobs(project))
        return own

    def open(self, asked: Opening, recent: Sequence[Path] = ()) -> Opened:
        """One that is open already stays so, unless it is asked for with other settings."""
        classes = read_classes(Path(asked.classes), asked.encoding) if asked.classes else ()
        known = _known(asked)
        with self._lock:
            self.wait_for_closing()
            folders = archive_folders(asked.folders)
            path = os.path.realpath(asked.project or project_of(folders, recent))
            if own := next((o for o in self.opened.values() if str(o.project.path) == path), None):
                given = asked.model_dump(exclude_defaults=True, exclude={"folders", "project"})
                if given.items() <= own.settings.items() and {*folders} <= {*own.project.folders}:
                    return own
                if running := own.jobs.running():
                    raise ShotfitError(f"{running[0]} is going on. Wait for it, or press Cancel.")
                self.close(own)
                self.wait_for_closing()
            asked = Opening(**self.defaults | asked.model_dump(exclude_defaults=True))
            project = Project(
                asked.project or path,
                asked.folders,
                backbone=asked.backbone,
                device=asked.device,
                precision=asked.precision,
                user=asked.user or memory.read().user,
            )
            try:
                is_multiple = asked.multi_label or known.keywords is not None
                name = asked.field and project.renamed().get(asked.field, asked.field)
                first = project.field(name, is_multiple or None)
                for folder in asked.forget:
                    project.forget(folder)
                project.start(first, lambda: first.take_labels(known, classes, once=True))
            except BaseException:
                project.close()
                raise
            remember(project)
            return self.add(project, asked)

    def reopen(self, own: Opened, **changes: Any) -> Opened:
        return self.open(Opening(project=str(own.project.path), **own.settings | changes))

    def close(self, own: Opened) -> None:
        """Its pages stop at once. Its threads may take seconds more."""

        def close() -> None:
            with own.project:
                own.jobs.close()

        if self.opened.pop(own.place, None):
            self._closer.submit(close)

    def close_all(self) -> None:
        with self._lock:
            for own in list(self.opened.values()):
                self.close(own)
            self.wait_for_closing()

    def note(self, warning: str) -> None:
        for own in list(self.opened.values()):
            worker = own.project.worker  # whose trouble the page shows for as long as it lasts
            if warning not in (*own.notes, worker and worker.trouble):
                own.notes.append(warning)

    def wait_for_closing(self) -> None:
        self._closer.submit(lambda: None).result()


def remember(project: Project) -> None:
    memory.remember(project.path, project.database.settings["folders"])


def home_of(request: Request) -> Home:
    home: Home = request.app.state.home
    return home


def recent(request: Request) -> dict[str, Any]:
    """No project's file is touched, as a drive that is away may take long to say so."""
    opened = {str(own.project.path) for own in list(home_of(request).opened.values())}
    projects = [
        vars(own)
        | {"title": ", ".join(Path(folder).name or folder for folder in own.folders)}
        | {"is_open": own.path in opened}
        for own in memory.read().projects
    ]
    return {"projects": projects, "models": MODELS}


def missing(_: Request, path: str) -> str | None:
    """What a recent project cannot be opened without: its "file", or all of its "folders"."""
    if not os.path.lexists(path):
        return "file"
    folders = [
        folder for own in memory.read().projects if own.path == path for folder in own.folders
    ]
    return "folders" if folders and all(is_gone(Path(folder)) for folder in folders) else None


def unlist(_: Request, path: str) -> None:
    memory.forget(path)


def recover(_: Request, path: str) -> None:
    """Put the last good backup in the place of a damaged project, which is kept beside it."""
    if _is_sound(project := whole_path(path)):
        raise ShotfitError(f"{project} is not damaged, so nothing was changed.")
    if not (backup := next(filter(_is_sound, backups(project)), None)):
        raise ShotfitError(f"There is no good backup of {project}. Restore a copy of your own.")
    with only_writer(project), collected_warnings():  # The page has said that it is kept.
        write_atomically(project, backup.read_bytes(), is_replaceable=lambda _: False)


def open_project(
    request: Request, opening: dict[str, Any], is_command: bool = False
) -> dict[str, Any]:
    """With nothing to open, it gives the latest project that is open, or else the home page."""
    home, asked = home_of(request), Opening(**opening)
    with collected_warnings() as notes, for_terminal(is_command):
        if asked.project:
            asked.project = str(whole_path(asked.project))
        if asked.folders or asked.project:
            # A command is told of such a project, and can name it.
            listed = [] if is_command else [Path(own.path) for own in memory.read().projects]
            own = home.open(asked, listed)
        elif opened := list(home.opened.values()):
            own = opened[-1]
        else:
            return {"place": "", "project": None, "notes": []}
    return {"place": own.place, "project": str(own.project.path), "notes": notes}


def quit_app(request: Request, anyway: bool = False) -> list[str]:
    """Unless jobs are running. It then gives their titles."""
    home = home_of(request)
    running = [title for own in list(home.opened.values()) for title in own.jobs.running()]
    if running and not anyway:
        return running
    home.quit()
    return []


def _is_sound(project: Path) -> bool:
    with suppress(ShotfitError), transaction(project, verify=True):
        return True
    return False


def _known(asked: Opening) -> Dataset:
    if not asked.known and (asked.images or asked.columns):
        raise ShotfitError("Here --images and --columns describe a table. Give it as --known.")
    if not asked.known:
        return Dataset((), (), ())
    return read_dataset(
        list(map(Path, asked.known)),
        "train",
        images=Path(asked.images) if asked.images else None,
        columns=asked.columns,
        encoding=asked.encoding,
        near=asked.folders,
        guesses=True,
        multi_label=asked.multi_label,
        field=asked.field if any(map(is_project, asked.known)) else None,
    ).without_guesses()


ROUTES = calls(recent, missing, unlist, recover, open_project, quit_app)

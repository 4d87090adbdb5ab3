"""The one object behind the app and a user's script."""

import getpass
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Self

from shotfit.common.defaults import BACKBONE
from shotfit.common.errors import ShotfitError, either, listed, warn
from shotfit.common.files import StrPath
from shotfit.common.progress import counting
from shotfit.project import pictures
from shotfit.project.database import Database
from shotfit.project.field import Field
from shotfit.project.folders import adopt, archive_folders, is_gone, is_within, project_of
from shotfit.project.history import History
from shotfit.project.library import Gallery, Library
from shotfit.project.worker import Worker
from shotfit.tabular.text import loose, tidy


class Project:
    """An archive's labels, kept in one file. It is opened or made, and locked until closed.

    A label stays with its picture when the file is moved, renamed, copied or has its metadata
    edited. Every decision is on the disk when its call returns. The pictures are only ever read.

    Args:
        path: The file. By default it is the project that has the pictures of `folders`, or else
            a new one beside the first of them.
        folders: Folders of pictures, at any depth. The project remembers them, and adds new ones.
            One that has been moved or renamed is recognised by its pictures.
        backbone: As for `Classifier`. By default it is the one that the project last used.
        device: As for `Classifier`.
        precision: As for `Classifier`.
        user: Who is recorded as giving the labels. By default it is the login name.

    Attributes:
        path: The project's file.

    Raises:
        ShotfitError: A folder has no pictures, or the project is damaged, newer or in use.

    Example:
        >>> with shotfit.Project("archive.shotfit-project", folders=["archive"]) as project:
        ...     field = project.field()
        ...     field.label({row.path: input(row.path) for row in field.suggest(12)})
        ...     field.save_table("labels.csv")
    """

    def __init__(
        self,
        path: StrPath | None = None,
        folders: StrPath | Sequence[StrPath] | None = None,
        *,
        backbone: StrPath | None = None,
        device: str | None = None,
        precision: str = "auto",
        user: str | None = None,
    ) -> None:
        several = [folders] if isinstance(folders, str | os.PathLike) else folders
        given = archive_folders(several or ())
        if not (given or (path and os.path.lexists(path))):
            start = f"There is no project {path}." if path else "No folder was given."
            raise ShotfitError(f"{start} To make one, give a folder that holds pictures.")
        self.path = Path(os.path.realpath(path or project_of(given)))
        if is_within(self.path, given):
            warn(f"{self.path} is inside the archive, and would be lost with it. Keep it outside.")
        self.database = Database(self.path)
        self.worker: Worker | None = None
        self.task: tuple[int, int] | None = None  # how far a long export has come
        self._fields: dict[tuple[int, str, bool], Field] = {}
        try:
            name = os.fspath(backbone or self.database.settings.get("backbone", BACKBONE))
            self.backbone = str(Path(name).resolve()) if Path(name).is_dir() else name
            self.history = History(self.database, user or _login())
            self.library = Library(self.database, self.backbone, device, precision)
            self._adopt(given)
        except BaseException:
            self.database.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Make a backup if the work has changed, and let others open the project."""
        if self.worker:
            self.worker.stop()
        self.worker = None
        self.database.close()

    @property
    def folders(self) -> list[Path]:
        """The archive's folders, without any that could not be reached when it was opened."""
        return list(self.library.folders)

    def update(self) -> None:
        """Take in new, changed and moved files, and wait for it. Only new pictures are encoded.

        Raises:
            ShotfitError: A folder cannot be reached, or the backbone cannot be loaded.
        """
        if self.worker:
            self.worker.update()
        else:
            self.read(lambda: False)

    def field(self, name: str | None = None, multiple: bool | None = None) -> Field:
        """A field, which is made if need be.

        Args:
            name: By default it is the first field, which is made as "label" if there is none.
            multiple: Whether a picture has any number of keywords. A new field's default is no.

        Raises:
            ShotfitError: The field is there, and is of the other kind.
        """
        if name is not None and not tidy(name):
            raise ShotfitError("A field needs a name.")
        with self.database.lock:
            self.refresh()
            for field in self.fields():
                if name is None or loose(field.name) == loose(name):
                    if multiple not in (None, field.multiple):
                        has = "any number of keywords" if field.multiple else "one label"
                        raise ShotfitError(f"'{field.name}' has {has} a picture. Use another name.")
                    return field
            with self.database.writing(is_work=False) as connection:
                row = tidy(name or "label"), bool(multiple)
                connection.execute("INSERT INTO fields VALUES (NULL, ?, ?)", row)
            del self.database.cache["fields"]
            return self.fields()[-1]

    def fields(self) -> list[Field]:
        """All the fields, the oldest first."""
        with self.database.lock:
            keys = [(id, *definition) for id, definition in self.definitions().items()]
            self._fields = {key: self._fields.get(key) or Field(self, *key) for key in keys}
            return list(self._fields.values())

    def undo(self, step: int | None = None) -> str | None:
        """Take back the latest step, in any field, and give its title. None if there is none.

        Args:
            step: Refuse unless it has this id, so that a page undoes nothing that it has not seen.
        """
        return self._travel(True, step)

    def redo(self, step: int | None = None) -> str | None:
        """Take the step that was last undone again. It is otherwise as `undo`."""
        return self._travel(False, step)

    def forget(self, folder: StrPath) -> None:
        """Take a folder out of the project. Its pictures' labels are kept, for if they return."""
        self.refresh()
        had, gone = self.database.settings["folders"], os.path.realpath(folder)
        if gone not in had or len(had) == 1:
            raise ShotfitError(f"Cannot forget {folder}. The project has only {listed(had)}.")
        with self.database.writing(False, folders=[f for f in had if f != gone]) as connection:
            files = connection.execute("SELECT path FROM files").fetchall()
            within = [row for row in files if is_within(os.fsdecode(row[0]), [Path(gone)])]
            connection.executemany("DELETE FROM files WHERE path = ?", within)
        self._adopt([])
        self.look_again()

    # The rest is for the fields, the worker and the app.

    @property
    def title(self) -> str:
        return ", ".join(folder.name or str(folder) for folder in self.folders)

    def start(self, field: Field, first: Callable[[], object] = lambda: None) -> None:
        """From now on read in the background, after doing `first`, and keep this field learning."""
        self.worker = Worker(self, field, first)
        self.worker.start()

    def look_again(self) -> None:
        """Have the folders read again: at once by the worker, or else when they are next needed."""
        self.library.is_behind = True
        if self.worker:
            self.worker.wake()

    @property
    def is_reading(self) -> bool:
        return self.worker.is_reading if self.worker else not self.library.is_whole

    def read(self, is_interrupted: Callable[[], bool]) -> None:
        self.refresh()
        with nullcontext(lambda *_: None) if self.worker else counting("Reading") as show:
            for progress in self.library.read():
                show(progress.done, progress.total)
                if is_interrupted():
                    return
        self.conclude()

    def refresh(self) -> None:
        """Notice a backup that has been put back. What is in memory serves if the drive is away."""
        with self.database.lock:
            with suppress(ShotfitError):
                self.database.refresh()
            if self._loads != self.database.loads:
                self._adopt([folder for folder in self.folders if not is_gone(folder)])
                self.look_again()

    def whole(self) -> Gallery:
        """Every picture, as the files are now. It refuses rather than wait for the worker."""
        self.refresh()
        if self.worker and self.worker.is_reading:
            raise ShotfitError("Some pictures have not been read yet. Wait until they have.")
        if not self.library.is_current():
            self.update()
        assert self.library.gallery is not None
        return self.library.gallery

    def pictures_at(self, paths: Iterable[StrPath]) -> list[str]:
        """The picture that each file holds at this moment."""
        self.refresh()
        found = [(path, self.library.picture_at(path)) for path in paths]
        if not all(picture for _, picture in found):
            self.update()
            found = [(path, picture or self.library.picture_at(path)) for path, picture in found]
        if unknown := [path for path, picture in found if not picture]:
            raise ShotfitError(
                f"{listed(unknown)} is not among the readable pictures in {listed(self.folders)}."
            )
        return [picture for _, picture in found if picture]

    def definitions(self) -> dict[int, tuple[str, bool]]:
        query = "SELECT * FROM fields ORDER BY id"
        return self.database.cached(
            "fields", lambda c: {i: (n, bool(m)) for i, n, m in c.execute(query)}
        )

    def conclude(self) -> None:
        """Do what follows from a change to the labels or the pictures."""
        for field in self.fields():
            field.checks.conclude()
        if self.library.gallery and not self.worker:
            pictures.keep_thumbnails(self.database, self.library.gallery.held)

    def _travel(self, is_back: bool, step: int | None) -> str | None:
        self.refresh()
        title = self.history.travel(is_back, step)
        self.conclude()
        return title

    def _adopt(self, given: Sequence[Path]) -> None:
        self._loads = self.database.loads
        if not (every := adopt(self.database, given)):
            raise ShotfitError(f"{self.path} has no folder yet. Give one that holds pictures.")
        self.library.folders = [folder for folder in every if not is_gone(folder)] or every
        if missing := [folder for folder in every if folder not in self.library.folders]:
            warn(
                f"Going on without {listed(missing)}, which cannot be reached. Its labels are "
                f"kept. If it is gone for good, {either('give it as --forget', 'call forget()')}."
            )
        self.library.lacks_folders = bool(missing)


def _login() -> str:
    with suppress(KeyError, OSError, ImportError):  # A container may have no name for its user.
        return getpass.getuser()
    return ""

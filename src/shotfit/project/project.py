"""The one object behind the app and a user's script."""

import getpass
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Self

from shotfit.common.defaults import BACKBONE
from shotfit.common.errors import ShotfitError, Wording, listed, warn
from shotfit.common.files import StrPath
from shotfit.common.progress import counting
from shotfit.datasets.dataset import Dataset
from shotfit.images.cloud import download
from shotfit.predictions.rows import Row
from shotfit.project import head_start, notices, pictures, questions, rows
from shotfit.project.database import Database
from shotfit.project.definitions import FIRST_NAME, GONE, ProjectDraft
from shotfit.project.drafts import Choice, Given, as_choice
from shotfit.project.field import Field
from shotfit.project.folders import adopt, archive_folders, is_gone, is_within, project_of
from shotfit.project.gallery import Gallery
from shotfit.project.head_start import Report, Taken
from shotfit.project.history import History
from shotfit.project.keywords.field import KeywordField
from shotfit.project.library import Library
from shotfit.project.notices import Notice
from shotfit.project.worker import PAUSED, Worker
from shotfit.tabular.text import loose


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
        precision: As for `Classifier`. By default it is that of the project's features, as long as
            this machine can compute in it, so that no picture is read again.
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
        self.database = Database(self.path)
        self.worker: Worker | None = None
        self.on_screen: int | None = None  # the id of the field whose model is wanted first
        self._fields: dict[tuple[int, bool], Field] = {}
        try:
            name = os.fspath(backbone or self.database.settings.get("backbone", BACKBONE))
            self.backbone = str(Path(name).resolve()) if Path(name).is_dir() else name
            self.history = History(self.database, user or _login())
            self.library = Library(self.database, self.backbone, device, precision)
            self._adopt(given)
            self._warn_of(notices.of_folders(self))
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
        self.library.close()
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
        """A field, which is made if need be. Making any but the first is a step.

        Args:
            name: By default it is the first field, which is made as "label" if there is none.
            multiple: Whether a picture has any number of keywords. A new field's default is no.

        Raises:
            ShotfitError: The field is there, and is of the other kind.
        """
        with self.database.lock:
            self.refresh()
            for field in self.fields():
                if name is None or loose(field.name) == loose(name):
                    self.history.definitions()[field.id].check_kind(multiple)
                    return field
            with self.history.step() as draft:
                id = draft.add_field(FIRST_NAME if name is None else name, bool(multiple))
            return self.field_with(id)

    def fields(self) -> list[Field]:
        """All the fields, the oldest first."""
        with self.database.lock:
            every = self.history.definitions().items()
            keys = [(id, own.multiple) for id, own in every if not own.is_removed]
            for id, multiple in set(keys) - self._fields.keys():
                self._fields[id, multiple] = (KeywordField if multiple else Field)(self, id)
            return [self._fields[key] for key in keys]

    @contextmanager
    def edit(self, key: str | None = None) -> Iterator[ProjectDraft]:
        """Change the fields, as one step. It is on the disk when the block ends without an error.

        Example:
            >>> with project.edit() as draft:
            ...     draft.rename_field("label", "technique")
        """
        with self.database.lock:
            self.database.refresh()
            with self.history.step(key) as draft:
                yield draft
        self.conclude()

    def suggest(self, count: int = 12) -> list[dict[str, Row]]:
        """The pictures most worth labelling in all the fields at once, so each is looked at once.

        Each has a row for every field, by name. It is "known" where the picture has a label.
        """
        asked, fields = self.checked(lambda _: self.worth_asking(count)), self.fields()
        each = [questions.rows_for(field, asked, keeps_labels=True) for field in fields]
        return [
            {f.name: r for f, r in zip(fields, own, strict=True)} for own in zip(*each, strict=True)
        ]

    def label(self, labels: Mapping[StrPath, Mapping[str, Given]]) -> None:
        """Label each file's picture in several fields, as one step.

        Args:
            labels: For each path, what `Field.label` takes by the name of its field.

        Raises:
            ShotfitError: A field or a path is not the project's. Nothing is then stored.
        """
        by_field: dict[str, dict[StrPath, Given]] = {}
        for path, own in labels.items():
            for name, label in own.items():
                by_field.setdefault(name, {})[path] = label
        choices = {name: self.choices(own) for name, own in by_field.items()}
        with self.edit() as draft:
            for name, chosen in choices.items():
                draft.of(name).label(chosen)

    def take_fields(
        self, known: Mapping[str, Dataset], progress: Report | None = None
    ) -> dict[str, Taken]:
        """As `Field.take_labels` for each of these fields, in one step that adds the new ones.

        A field "label" that has not been used makes way for them.

        Args:
            known: The labels, by the name of their field.
            progress: Called with the files done and their total. If it raises, nothing is stored.
        """
        return head_start.take_fields(self, known, progress)

    def own_keywords(self, progress: Report | None = None) -> Dataset:
        """The keywords that the pictures have, in sidecars or embedded, for `take_fields`.

        A keyword that a picture lacks there is not asked. What shotfit has guessed is left out.
        """
        return head_start.own_keywords(self, progress)

    def rows(
        self, unchecked: bool = False, fields: Sequence[Field] | None = None
    ) -> dict[str, list[Row]]:
        """`Field.rows` of each field, or of these, by name. The tagging functions take it whole."""
        return {
            own.name: own.rows(unchecked)
            for own in self.fields()
            if fields is None or own in fields
        }

    def save_table(
        self, path: StrPath, unchecked: bool = False, fields: Sequence[Field] | None = None
    ) -> None:
        """Write `rows` as one .csv or .xlsx table, with a row a file and columns for each field."""
        rows.save_catalogue(self.rows(unchecked, fields), Path(path))

    def notices(self) -> list[Notice]:
        """What the user should know of the folders and the files, for as long as it holds."""
        return [*notices.of_folders(self), *notices.of_files(self)]

    def fetch_cloud_files(self, progress: Report | None = None) -> dict[str, str]:
        """Download the files that a cloud drive keeps off the disk, and give why any failed."""
        try:
            return download(self.in_cloud, progress or (lambda *_: None))
        finally:
            self.look_again()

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
            self.database.cache.pop("files", None)
            files = connection.execute("SELECT path FROM files").fetchall()
            within = [row for row in files if is_within(os.fsdecode(row[0]), [Path(gone)])]
            connection.executemany("DELETE FROM files WHERE path = ?", within)
        self._adopt([])
        self.look_again()

    # The rest is for the fields, the worker and the app.

    @property
    def title(self) -> str:
        return ", ".join(folder.name or str(folder) for folder in self.folders)

    def field_with(self, id: int) -> Field:
        for field in self.fields():
            if field.id == id:
                return field
        raise ShotfitError(GONE)

    def renamed(self) -> dict[str, str]:
        """Each earlier name of a field, with its name now, unless another field has taken it."""
        with self.database.lock:
            now, names = {own.id: own.name for own in self.fields()}, self.history.names()
        taken = set(map(loose, now.values()))
        return {name: now[id] for id, name in names if id in now and loose(name) not in taken}

    def worth_asking(self, count: int) -> list[str]:
        """The ids of the pictures that `suggest` gives. It does not wait for the reading."""
        return questions.for_all(self.fields(), count)

    @property
    def in_cloud(self) -> list[str]:
        return list(self.library.in_cloud)

    def start(self, field: Field | None = None, first: Callable[[], object] = lambda: None) -> None:
        """From now on read in the background, after doing `first`, and keep the fields learning."""
        self.on_screen = (field or self.field()).id
        self.worker = Worker(self, first)
        self.worker.start()

    def pause(self) -> None:
        """Stop reading after this file, until `look_again`."""
        if self.worker:
            self.worker.pause()

    @property
    def is_paused(self) -> bool:
        return bool(self.worker and self.worker.is_paused)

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
        before = set(notices.of_files(self))
        with nullcontext(lambda *_: None) if self.worker else counting("Reading") as show:
            for progress in self.library.read():
                show(progress.done, progress.total)
                if is_interrupted():
                    return
        self._warn_of(set(notices.of_files(self)) - before)
        self.conclude()

    def refresh(self) -> None:
        """Notice a backup that has been put back. What is in memory serves if the drive is away."""
        with self.database.lock:
            with suppress(ShotfitError):
                self.database.refresh()
            if self._loads != self.database.loads:
                self._adopt([folder for folder in self.folders if not is_gone(folder)])
                self.look_again()

    def whole(self, is_sampled: bool = False) -> Gallery:
        """Every picture, as the files are now. It refuses rather than wait for the worker."""
        self.refresh()
        if self.worker and self.worker.is_reading:
            unread = "Some pictures have not been read yet. Wait until they have."
            raise ShotfitError(PAUSED if self.is_paused else unread)
        if not self.library.is_current(is_sampled):
            self.update()
        assert self.library.gallery is not None
        return self.library.gallery

    def checked(self, choose: Callable[[Gallery], list[str]]) -> list[str]:
        """The pictures that are chosen from `whole`, without a look at all of a large archive.

        Their own files are looked at, and if one has changed the choice is made again.
        """
        chosen = choose(gallery := self.whole(is_sampled=True))
        paths = (gallery.pictures.paths[at] for at in gallery.present(chosen))
        return chosen if self.library.are_unchanged(paths) else choose(self.whole())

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

    def choices(self, labels: Mapping[StrPath, Given]) -> dict[str, Choice]:
        """What `Draft.label` takes for these."""
        return dict(zip(self.pictures_at(labels), map(as_choice, labels.values()), strict=True))

    def conclude(self) -> None:
        """Do what follows from a change to the labels or the pictures."""
        for field in self.fields():
            field.checks.conclude()
        if self.library.gallery and not self.worker:
            pictures.keep_thumbnails(self.database, self.library.gallery)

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
        self.library.lacks_folders = len(every) > len(self.library.folders)

    def _warn_of(self, found: Iterable[Notice]) -> None:
        for notice in () if Wording.is_app else found:  # which shows them for as long as they hold
            warn(notice.text)


def _login() -> str:
    with suppress(KeyError, OSError, ImportError):  # A container may have no name for its user.
        return getpass.getuser()
    return ""

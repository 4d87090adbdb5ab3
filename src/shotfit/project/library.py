"""Which picture each file holds, and the pictures' features. It follows the folders."""

import os
import threading
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from shotfit.common.errors import ShotfitError, UnreadableImageError
from shotfit.common.files import StrPath, stamp_of
from shotfit.common.ordering import shuffled
from shotfit.common.streams import prefetched
from shotfit.datasets.projects import pictures_in
from shotfit.images.identity import picture_hash
from shotfit.images.pages import warn_of_pages
from shotfit.images.walking import Sieve
from shotfit.project import pictures
from shotfit.project.database import Database
from shotfit.project.folders import check_folders
from shotfit.project.pictures import File

if TYPE_CHECKING:
    from shotfit.features.encoder import Encoded, Encoder
    from shotfit.features.pictures import Matrix

Result = TypeVar("Result")
Stage = Literal["loading", "listing", "reading", "done"]

USABLE = 100  # pictures
_GROWTH = 1.2  # Each gallery costs a refit, so one is made only when it is this much larger.
_PER_COMMIT = 32
_PASSES = 3  # over the folders, while files keep changing under it


@dataclass(frozen=True)
class Progress:
    stage: Stage = "loading"
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    megabytes: float = 0  # of the backbone, while it downloads


class Pace:
    """Times some work from its second step, since the first also pays for warming up."""

    def __init__(self) -> None:
        self._steps: list[tuple[float, int]] = []

    def seconds_left(self, done: int, total: int) -> float | None:
        now = time.monotonic()
        self._steps = [*self._steps, (now, done)][:2] if done else [(now, done)]
        began, at = self._steps[-1]
        return (now - began) / (done - at) * (total - done) if now - began >= 2 else None


class Gallery:
    """The pictures at one moment, in order of id. It never changes, so threads can share it.

    Attributes:
        every_file: The features of each file.
        pictures: The same with each picture once. Positions are of these.
        ids: Each picture's id, by position.
        positions: The reverse.
        is_inside: False for a labelled example that lies outside the archive's folders.
    """

    def __init__(self, files: Mapping[str, File], outside: set[str], matrix: "Matrix") -> None:
        self.held, self.outside = files, outside
        paths = sorted(files, key=lambda path: (files[path].picture, path in outside, path))
        self.every_file = matrix.pictures({path: files[path].digest for path in paths})
        self._files: dict[str, list[int]] = {}
        for number, path in enumerate(paths):
            self._files.setdefault(files[path].picture, []).append(number)
        self.ids = list(self._files)
        self.positions = {id: position for position, id in enumerate(self.ids)}
        self.pictures = self.every_file.subset([own[0] for own in self._files.values()])
        self.is_inside = np.array([path not in outside for path in self.pictures.paths], bool)

    def __len__(self) -> int:
        return len(self.ids)

    def is_of(self, files: Mapping[str, File], outside: set[str]) -> bool:
        now, before = (
            {p: (f.picture, f.digest) for p, f in own.items()} for own in (files, self.held)
        )
        return now == before and outside == self.outside

    def position(self, picture: str) -> int:
        if picture not in self.positions:
            raise ShotfitError("That picture is no longer in the archive. Reload the page.")
        return self.positions[picture]

    def present(self, pictures: Iterable[str]) -> list[int]:
        """The positions of those of the pictures that are here."""
        return [self.positions[picture] for picture in pictures if picture in self.positions]

    def files(self, picture: str) -> list[str]:
        self.position(picture)
        return [self.every_file.paths[number] for number in self._files[picture]]

    @cached_property
    def ranks_by_path(self) -> NDArray[np.intp]:
        return np.argsort(sorted(range(len(self)), key=self.pictures.paths.__getitem__))


class Library:
    """Keeps `gallery` in step with `folders`.

    Attributes:
        lacks_folders: Whether the project has other folders, which could not be reached.
        in_cloud: The files that a cloud drive keeps off the disk, each with its picture if that has
            been read before. Such a picture stays in the gallery while its features are stored.
        passed_over: Sentences about the files that are not read.
        is_behind: Whether a file is known to have changed since it was read.
        may_download: Turning it off cancels a download of the backbone.
        lock: To hold while using torch.
    """

    def __init__(
        self, database: Database, backbone: str, device: str | None, precision: str
    ) -> None:
        self.folders: Sequence[Path] = ()
        self.gallery: Gallery | None = None
        self.unreadable: dict[str, str] = {}
        self.in_cloud: dict[str, str | None] = {}
        self.passed_over = ""
        self.lacks_folders = self.is_behind = self._has_missed = False
        self.lock: AbstractContextManager[object] = nullcontext()
        self._database, self._backbone, self._settings = database, backbone, (device, precision)
        self._matrix: Matrix | None = None
        self._stamps: dict[str, str] = {}
        self._loads = database.loads
        self.may_download = True
        self._progress = Progress()
        self._executor, self._thread = ThreadPoolExecutor(1), threading.local()

    def compute_here(self) -> None:
        """From now on the calling thread does its own work, and nobody queues behind it."""
        self._thread.computes = True

    def compute(self, work: Callable[[], Result]) -> Result:
        """Do it on the one thread for torch: each thread would hoard the memory that it frees."""

        def locked() -> Result:
            with self.lock:
                return work()

        is_here = hasattr(self._thread, "computes")
        return locked() if is_here else self._executor.submit(locked).result()

    @property
    def encoder(self) -> "Encoder":
        if self._matrix is None:
            raise ShotfitError("shotfit is still starting. Try again in a moment.")
        return self._matrix.encoder

    @property
    def progress(self) -> Progress:
        return self._progress

    @property
    def is_whole(self) -> bool:
        """Whether the gallery had every picture when it was made, and nothing says otherwise."""
        is_current = self._loads == self._database.loads and not self.is_behind
        return is_current and self._progress.stage == "done"

    def is_current(self) -> bool:
        """The same, after a look at each file's stamp."""
        return self.is_whole and all(s == str(stamp_of(p)) for p, s in self._stamps.items())

    def file_of(self, picture: str) -> str:
        """A file that holds the picture at this moment."""
        if gallery := self.gallery:
            if not (paths := [own for own in gallery.files(picture) if own not in self.in_cloud]):
                raise ShotfitError("That picture is in a cloud drive, and not on this disk.")
            for path in paths:
                file = gallery.held[path]
                if file.stamp == str(stamp_of(path)) or file.hash == picture_hash(path):
                    return path
            self.is_behind = True
        raise ShotfitError("That picture's file has moved or changed. Reload the page.")

    def picture_at(self, given: StrPath) -> str | None:
        """The gallery's picture that a file holds at this moment, however its path is spelled."""
        spellings = (unicodedata.normalize(form, os.fspath(given)) for form in ("NFC", "NFD"))
        path = os.path.abspath(next(filter(stamp_of, [given, *spellings]), given))  # noqa: PTH100
        if (gallery := self.gallery) is None or not self.is_whole:
            return None
        if path in gallery.held and self._stamps[path] == str(stamp_of(path)):
            return gallery.held[path].picture
        with self._database.reading() as connection:
            return next(filter(gallery.positions.__contains__, pictures_in(connection, path)), None)

    def read(self) -> Iterator[Progress]:
        """Take in what is new, changed or moved, and pause after each file."""
        self._matrix = self._matrix or self._open()
        for _ in range(_PASSES):
            yield from self._read(self._matrix)
            if not self._has_missed:
                return

    def _read(self, matrix: "Matrix") -> Iterator[Progress]:
        self._progress, self._loads = Progress("listing"), self._database.loads
        self.is_behind = self._has_missed = False
        check_folders(self.folders)
        sieve = Sieve()
        inside = dict.fromkeys(str(f) for folder in self.folders for f in sieve.under(folder))
        known, labelled = pictures.recorded(self._database)
        in_cloud = {p: known[p].picture if p in known else None for p in map(str, sieve.in_cloud)}
        self.in_cloud, self.passed_over = in_cloud, sieve.summary()
        inside |= dict.fromkeys(in_cloud)
        outside = {path for path in known if path not in inside and os.path.isfile(path)}  # noqa: PTH113
        stamps = {path: pictures.settled_stamp(path) for path in [*inside, *outside]}
        files = {
            path: known[path]
            for path, stamp in stamps.items()
            if path in known and (stamp == known[path].stamp or path in in_cloud)
        }
        matrix.keep(self._database.path, len(stamps))
        matrix.load(file.digest for file in files.values())
        files = {path: file for path, file in files.items() if file.digest in matrix.places}
        new = shuffled((p for p in stamps if p not in files and p not in in_cloud), seed=0)
        new.sort(key=lambda path: path not in known or known[path].picture not in labelled)
        if new:
            self._pin(matrix, len(stamps), files)

        unreadable, waiting, pace = {}, {}, Pace()
        shown, total = len(self.gallery or ()), len(files) + len(new)
        for done, (path, found) in enumerate(self._encoded(matrix, new, stamps), len(files) + 1):
            if isinstance(found, str):
                check_folders(self.folders)
                unreadable[path] = found
            else:
                waiting[path] = found
            is_due = total > len(files) + len(waiting) >= max(USABLE, shown * _GROWTH)
            if is_due or len(waiting) == _PER_COMMIT:
                files |= pictures.record(self._database, waiting)
                waiting = {}
            if is_due:
                self.gallery, shown = Gallery(dict(files), outside, matrix), len(files)
            self._progress = Progress("reading", done, total, pace.seconds_left(done, total))
            yield self._progress
        files = pictures.reconcile(self._database, files | pictures.record(self._database, waiting))
        self.unreadable = {path: unreadable[path] for path in unreadable.keys() - outside}
        self._stamps = stamps
        if not (self.gallery and self.gallery.is_of(files, outside)):
            self.gallery = Gallery(files, outside, matrix)
            self._pin(matrix, len(files), files)
            matrix.save()
        warn_of_pages(path for path in new if path in files and path not in known)
        self._progress = Progress("done", total, total)

    def _encoded(
        self, matrix: "Matrix", paths: Sequence[str], stamps: Mapping[str, str]
    ) -> Iterator[tuple[str, File | str]]:
        """Each file with what it holds, or else why it cannot be read."""

        def hashed(pair: tuple[str, "Encoded | UnreadableImageError"]) -> tuple[str, File | str]:
            path, result = pair
            if isinstance(result, UnreadableImageError):
                found: File | str = result.reason
            else:
                found = File("", stamps[path], result.digest, picture_hash(path) or "")
            if stamps[path] != str(stamp_of(path)) or (isinstance(found, File) and not found.hash):
                self._has_missed, found = True, "it changed while it was being read."
            return path, found

        def encoded() -> Iterator[tuple[str, "Encoded | UnreadableImageError"]]:
            results = matrix.encoder.stream(paths)
            for path in paths:
                if not isinstance(result := next(results), UnreadableImageError):
                    matrix.add([result.digest], result.views.rows)
                yield path, result

        return prefetched(hashed, encoded(), 4)

    def _pin(self, matrix: "Matrix", count: int, files: Mapping[str, File]) -> None:
        if cache := matrix.encoder.cache:
            digests = (file.digest for file in files.values())
            cache.pin(self._database.path, 5 * count * matrix.width, matrix.parts, digests)

    def _downloaded(self, size: int) -> None:
        if not self.may_download:
            raise ShotfitError("The download was cancelled. No picture is read without the model.")
        self._progress = Progress(megabytes=self._progress.megabytes + size / 10**6)

    def _open(self) -> "Matrix":
        from shotfit.backbones import load_backbone
        from shotfit.backbones.hub import reporting_downloads
        from shotfit.features.cache import FeatureCache
        from shotfit.features.encoder import Encoder
        from shotfit.features.encoding import Encoding
        from shotfit.features.pictures import Matrix

        name, (device, precision) = self._backbone, self._settings
        settings = self._database.settings  # The same weights, whatever the hub has by now.
        revision = settings.get("revision") if settings.get("backbone") == name else None
        self._progress = Progress()
        with reporting_downloads(self._downloaded):
            backbone = load_backbone(name, revision=revision, device=device, precision=precision)
        backbone.keep_each_text()
        self.lock = backbone.lock
        self._database.set(backbone=name, revision=backbone.revision)
        return Matrix(Encoder(backbone, FeatureCache(), Encoding.of(backbone).usual_taps))

"""Which picture each file holds, and the pictures' features. It follows the folders."""

import os
import threading
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from shotfit.archive.choosing import is_large
from shotfit.common.errors import ShotfitError, UnreadableImageError
from shotfit.common.files import StrPath, stamp_of
from shotfit.common.ordering import shuffled
from shotfit.common.streams import prefetched
from shotfit.datasets.projects import pictures_in
from shotfit.features.matrix import Matrix
from shotfit.images.identity import picture_hash
from shotfit.images.pages import warn_of_pages
from shotfit.images.walking import Sieve
from shotfit.project import pictures
from shotfit.project.database import Database
from shotfit.project.features import Store
from shotfit.project.folders import check_folders
from shotfit.project.gallery import Gallery
from shotfit.project.pictures import File, Place

if TYPE_CHECKING:
    from shotfit.backbones import Backbone
    from shotfit.features.encoder import Encoded, Encoder

    Found = tuple[File, Encoded] | str

Result = TypeVar("Result")
Stage = Literal["loading", "listing", "reading", "done"]

USABLE = 100  # pictures
_GROWTH = 1.2  # Each gallery costs a refit, so one is made only when it is this much larger.
_PER_COMMIT = 32
_PASSES = 3  # over the folders, while files keep changing under it
_SAMPLE = 2000  # files, whose stamps speak for those of a large archive
_MOST_CHANGED = 0.01  # of those, for the last sitting's pictures to be shown at once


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


class Library:
    """Keeps `gallery` in step with `folders`.

    Attributes:
        lacks_folders: Whether the project has other folders, which could not be reached.
        in_cloud: The files that a cloud drive keeps off the disk, each with its picture if that has
            been read before. Such a picture stays in the gallery while its features are stored.
        passed_over: Sentences about the files that are not read.
        is_behind: Whether a file is known to have changed since it was read.
        may_download: Turning it off cancels a download of the backbone.
        starting: Held while the backbone loads.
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
        self.starting = threading.RLock()
        self._database, self._store = database, Store(database, backbone, device, precision)
        self._stamps: dict[str, str] = {}
        self._loads = database.loads
        self.may_download = True
        self._progress = Progress()
        self._executor, self._thread = ThreadPoolExecutor(1), threading.local()

    def close(self) -> None:
        """Let go of the features' file, and drop from it the rows of files that have changed."""
        wanted = None
        with suppress(ShotfitError):  # The project's drive is away.
            if self.is_whole:
                wanted = {file.digest for file in pictures.recorded(self._database).values()}
        if self._store.matrix is not None:
            self._store.matrix.close(wanted)

    def compute_here(self) -> None:
        """From now on the calling thread does its own work, and nobody queues behind it."""
        self._thread.computes = True

    def compute(self, work: Callable[[], Result]) -> Result:
        """Do it on the one thread for torch: each thread would hoard the memory that it frees."""

        def locked() -> Result:
            with encoder.backbone.lock if (encoder := self._store.encoder) else nullcontext():
                return work()

        is_here = hasattr(self._thread, "computes")
        return locked() if is_here else self._executor.submit(locked).result()

    @property
    def is_open(self) -> bool:
        return self._store.encoder is not None

    @property
    def backbone(self) -> "Backbone":
        """Once it has been loaded, which is waited for."""
        with self.starting:
            if self._store.encoder is None:
                raise ShotfitError("The model has not been loaded yet. Try again in a moment.")
            return self._store.encoder.backbone

    def gallery_to_learn(self) -> Gallery | None:
        """`gallery`, once its features are known to be those that the backbone gives."""
        return self.gallery if self.gallery is not None and self.backbone else None

    @property
    def progress(self) -> Progress:
        return self._progress

    @property
    def is_whole(self) -> bool:
        """Whether the gallery had every picture when it was made, and nothing says otherwise."""
        is_current = self._loads == self._database.loads and not self.is_behind
        return is_current and self._progress.stage == "done"

    def is_current(self, is_sampled: bool = False) -> bool:
        """The same, after a look at each file's stamp, or at a sample of a large archive's."""
        paths = _sample(self._stamps) if is_sampled else self._stamps
        return self.is_whole and self.are_unchanged(paths)

    def are_unchanged(self, paths: Iterable[str]) -> bool:
        stamps = self._stamps
        return all(stamps.get(path) == str(stamp_of(path)) for path in paths)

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

    def recall(self) -> None:
        """Start from a large archive's pictures of the last sitting, unless many have changed.

        It walks no folder and needs no backbone. Until `read` has ended, the gallery is not whole.
        """
        known = pictures.recorded(self._database)
        if self.lacks_folders or not is_large(known) or not (matrix := self._store.recall()):
            return
        places = pictures.places(self._database)
        in_cloud = {path: known[path].picture for path in places if places[path] == "cloud"}
        files = {
            path: file
            for path, file in known.items()
            if places.get(path) != "away" and file.digest in matrix.places
        }
        tried = [path for path in _sample(files) if path not in in_cloud]
        changed = sum(files[path].stamp != str(stamp_of(path)) for path in tried)
        if tried and changed <= _MOST_CHANGED * len(tried):
            self.in_cloud = dict(in_cloud)
            self.gallery = Gallery(files, {p for p in places if places[p] == "outside"}, matrix)

    def open(self) -> tuple["Encoder", Matrix]:
        """Load the backbone, unless that has been done."""
        from shotfit.backbones.hub import reporting_downloads

        with self.starting:
            if not self.is_open:
                self._progress = Progress()
                with reporting_downloads(self._downloaded):
                    self._store.open()
            encoder, matrix = self._store.encoder, self._store.matrix
            assert encoder is not None and matrix is not None  # noqa: PT018
            if self.gallery and self.gallery.pictures.stored is not matrix:
                self.gallery = None  # The recalled features are of another kind.
            return encoder, matrix

    def read(self) -> Iterator[Progress]:
        """Take in what is new, changed or moved, and pause after each file."""
        encoder, matrix = self.open()
        for _ in range(_PASSES):
            yield from self._read(encoder, matrix)
            if not self._has_missed:
                return

    def _read(self, encoder: "Encoder", matrix: Matrix) -> Iterator[Progress]:
        self._progress, self._loads = Progress("listing"), self._database.loads
        self.is_behind = self._has_missed = False
        known, labelled = pictures.recorded(self._database), pictures.labelled(self._database)
        stamps, outside = self._listed(known)
        files = {
            path: file
            for path, file in known.items()
            if stamps.get(path) == file.stamp or path in self.in_cloud
            if file.digest in matrix.places
        }
        new = shuffled((p for p in stamps if p not in files and p not in self.in_cloud), seed=0)
        new.sort(key=lambda path: path not in known or known[path].picture not in labelled)

        unreadable, pace = {}, Pace()
        waiting, rows = dict[str, File](), dict[bytes, NDArray[np.float32]]()

        def store() -> None:
            matrix.add(rows)
            files.update(pictures.record(self._database, waiting))
            rows.clear()
            waiting.clear()

        shown, total = len(self.gallery or ()), len(files) + len(new)
        for done, (path, found) in enumerate(self._encoded(encoder, new, stamps), len(files) + 1):
            if isinstance(found, str):
                check_folders(self.folders)
                unreadable[path] = found
            else:
                waiting[path], encoded = found
                rows[encoded.digest] = encoded.views.rows[0].numpy()
            is_due = total > len(files) + len(waiting) >= max(USABLE, shown * _GROWTH)
            if is_due or len(waiting) == _PER_COMMIT:
                store()
            if is_due:
                self.gallery, shown = Gallery(dict(files), outside, matrix), len(files)
            self._progress = Progress("reading", done, total, pace.seconds_left(done, total))
            yield self._progress
        store()
        apart: dict[str, Place] = dict.fromkeys(self.in_cloud, "cloud")
        apart.update(dict.fromkeys(outside, "outside"))
        files = pictures.reconcile(self._database, files, apart)
        self.unreadable = {path: unreadable[path] for path in unreadable.keys() - outside}
        self._stamps = stamps
        if not (self.gallery and self.gallery.is_of(files, outside)):
            self.gallery = Gallery(files, outside, matrix)
        warn_of_pages(path for path in new if path in files and path not in known)
        self._progress = Progress("done", total, total)

    def _listed(self, known: Mapping[str, File]) -> tuple[dict[str, str], set[str]]:
        """The stamp of each file that there is, and those of them that lie outside the folders."""
        check_folders(self.folders)
        sieve = Sieve()
        inside = dict.fromkeys(path for own in self.folders for path in sieve.names_under(own))
        in_cloud = {p: known[p].picture if p in known else None for p in map(str, sieve.in_cloud)}
        self.in_cloud, self.passed_over = in_cloud, sieve.summary()
        inside |= dict.fromkeys(in_cloud)
        outside = {path for path in known if path not in inside and os.path.isfile(path)}  # noqa: PTH113
        return {path: pictures.settled_stamp(path) for path in [*inside, *outside]}, outside

    def _encoded(
        self, encoder: "Encoder", paths: Sequence[str], stamps: Mapping[str, str]
    ) -> Iterator[tuple[str, "Found"]]:
        """Each file with what it holds and its features, or else why it cannot be read."""

        def hashed(pair: tuple[str, "Encoded | UnreadableImageError"]) -> tuple[str, "Found"]:
            path, result = pair
            if isinstance(result, UnreadableImageError):
                found: Found = result.reason
            else:
                found = File("", stamps[path], result.digest, picture_hash(path) or ""), result
            if stamps[path] != str(stamp_of(path)) or not (isinstance(found, str) or found[0].hash):
                self._has_missed, found = True, "it changed while it was being read."
            return path, found

        return prefetched(hashed, zip(paths, encoder.stream(paths), strict=False), 4)

    def _downloaded(self, size: int) -> None:
        if not self.may_download:
            raise ShotfitError("The download was cancelled. No picture is read without the model.")
        self._progress = Progress(megabytes=self._progress.megabytes + size / 10**6)


def _sample(paths: Mapping[str, object]) -> Iterator[str]:
    return islice(paths, 0, None, 1 + len(paths) // _SAMPLE * is_large(paths))

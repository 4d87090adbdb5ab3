"""Reading and learning in the background, while the user is at work."""

import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from shotfit.common.errors import ShotfitError, warn
from shotfit.project.pictures import keep_thumbnails

if TYPE_CHECKING:
    from shotfit.project.field import Field
    from shotfit.project.project import Project

_PAUSE = 0.25  # seconds between two looks at whether the model has fallen behind
_PICTURES_A_PAUSE = 10_000  # A large archive is scored only once the user has paused for longer.
_THUMBNAILS_A_PAUSE = 32
_BETWEEN_BACKUPS = 3600  # seconds


class Worker:
    """Two threads: one reads the folders, and one keeps a field's model up with its labels.

    Attributes:
        trouble: What stopped the work, if anything. `wake` retries.
    """

    def __init__(self, project: "Project", field: "Field", first: Callable[[], object]) -> None:
        self.trouble = ""
        self._project, self._learner, self._first = project, field.learner, [first]
        self._is_closing, self._must_read, self._has_read = (threading.Event() for _ in range(3))
        self._lock = threading.Lock()
        self._threads = [threading.Thread(target=t, daemon=True) for t in (self._read, self._learn)]

    def start(self) -> None:
        self.wake()
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._is_closing.set()
        self._must_read.set()
        for thread in self._threads:
            thread.join(10)  # A download is not waited for.

    def wake(self) -> None:
        with self._lock:
            self.trouble = ""
            if not self._is_closing.is_set():
                self._has_read.clear()
            self._must_read.set()

    def update(self) -> None:
        self.wake()
        self.wait()

    def wait(self) -> None:
        self._has_read.wait()
        if self.trouble:
            raise ShotfitError(self.trouble)

    @property
    def is_reading(self) -> bool:
        return not self._has_read.is_set()

    def _read(self) -> None:
        while self._must_read.wait() and not self._is_closing.is_set():
            with self._reporting():
                try:
                    while self._first:
                        self._first.pop()()
                finally:
                    self._must_read.clear()
                if not self._is_closing.is_set():
                    self._project.read(self._must_read.is_set)
            with self._lock:
                if self._is_closing.is_set():
                    break
                if not self._must_read.is_set():
                    self._has_read.set()
        self._has_read.set()

    def _learn(self) -> None:
        database, library, learner = self._project.database, self._project.library, self._learner
        seen, pauses, backed_up, pictured = -1, 0, time.monotonic(), None
        while not self._is_closing.wait(_PAUSE):
            pauses, seen = pauses + 1 if seen == database.revision else 0, database.revision
            if time.monotonic() - backed_up > _BETWEEN_BACKUPS:
                database.back_up()
                backed_up = time.monotonic()
            if self.trouble or (gallery := library.gallery) is None:
                continue
            with self._reporting():
                if library.is_behind and not self.is_reading:
                    self.wake()
                if not learner.latest:
                    learner.model()
                    pauses = 0
                elif learner.is_behind and pauses >= len(gallery) // _PICTURES_A_PAUSE:
                    self._score_unless_overtaken(seen)
            with suppress(ShotfitError):  # The next decision will tell of it.
                if pictured != (seen, gallery):
                    has_more = keep_thumbnails(database, gallery.held, _THUMBNAILS_A_PAUSE)
                    pictured = None if has_more else (seen, gallery)

    def _score_unless_overtaken(self, revision: int) -> None:
        """After a new decision, the processor is better spent on the next questions."""
        model = self._learner.model()
        while model.score_more():
            if self._project.database.revision != revision or self._is_closing.is_set():
                return
        self._learner.whole_model()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """A thread has no caller to raise to."""
        try:
            yield
        except ShotfitError as error:
            self.trouble = str(error)
            warn(self.trouble)
        except Exception as error:
            traceback.print_exc()
            self.trouble = f"Something went wrong ({error!r}). Your work is safe."

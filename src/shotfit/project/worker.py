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
    from shotfit.project.learner import Learner
    from shotfit.project.project import Project

_PAUSE = 0.25  # seconds between two looks at whether the model has fallen behind
_PICTURES_A_PAUSE = 10_000  # A large archive is scored only once the user has paused for longer.
_THUMBNAILS_A_PAUSE = 32
_HEAD_START = 2  # seconds for the first screen, which importing torch would hold up
_BETWEEN_BACKUPS = 3600  # seconds
_LEAST_PAUSES = 4  # before a field that is not on the screen takes the processor

PAUSED = "Reading is paused, and some pictures have not been read. Let it go on first."


class Worker:
    """Three threads: one reads the folders, one keeps the model of the field on the screen up with
    its labels, and one does that for the other fields.

    Attributes:
        trouble: What stopped the work, if anything. `wake` retries.
        is_paused: Whether the reading has been stopped until the next `wake`.
    """

    def __init__(self, project: "Project", first: Callable[[], object]) -> None:
        self.trouble, self.is_paused = "", False
        self._project, self._first = project, [first]
        self._is_closing, self._must_read, self._has_read = (threading.Event() for _ in range(3))
        self._lock = threading.Lock()
        jobs = self._read, self._learn, self._learn_the_others
        self._threads = [threading.Thread(target=job, daemon=True) for job in jobs]

    def start(self) -> None:
        self.wake()
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._is_closing.set()
        self._project.library.may_download = False
        self._must_read.set()
        for thread in self._threads:
            thread.join(10)  # A download that has stalled is not waited for.

    def wake(self) -> None:
        with self._lock:
            self.trouble, self.is_paused = "", False
            if not self._is_closing.is_set():
                self._project.library.may_download = True
                self._has_read.clear()
            self._must_read.set()

    def pause(self) -> None:
        with self._lock:
            self.is_paused = self.is_reading

    def update(self) -> None:
        self.wake()
        self.wait()

    def wait(self) -> None:
        while not self._has_read.wait(_PAUSE):
            if self.is_paused:
                raise ShotfitError(PAUSED)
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
                    self._start()
                    self._project.read(lambda: self.is_paused or self._must_read.is_set())
            with self._lock:
                if self._is_closing.is_set():
                    break
                self.is_paused &= not (self._project.library.is_whole or self.trouble)
                if not (self._must_read.is_set() or self.is_paused):
                    self._has_read.set()
        self._has_read.set()

    def _start(self) -> None:
        """The screens go on from the last sitting while the backbone loads."""
        library = self._project.library
        with library.starting:
            if library.gallery is None and not library.is_open:
                library.recall()
                for learner in self._learners():
                    learner.recall()
                if any(learner.scored for learner in self._learners()):
                    self._is_closing.wait(_HEAD_START)
            library.open()

    def _learn(self) -> None:
        database, library = self._project.database, self._project.library
        backed_up, pictured = time.monotonic(), None
        for seen, pauses in self._pauses():
            if time.monotonic() - backed_up > _BETWEEN_BACKUPS:
                database.back_up()
                backed_up = time.monotonic()
            if self.trouble or not library.is_open or (gallery := library.gallery) is None:
                continue
            with self._reporting():
                if library.is_behind and not self.is_reading:
                    self.wake()
                for learner in self._learners()[:1]:
                    if not learner.latest:
                        learner.model()
                    elif learner.is_behind and pauses >= len(gallery) // _PICTURES_A_PAUSE:
                        self._score_unless_overtaken(learner, seen)
            with suppress(ShotfitError):  # The next decision will tell of it.
                if pictured != (seen, gallery):
                    has_more = keep_thumbnails(database, gallery, _THUMBNAILS_A_PAUSE)
                    pictured = None if has_more else (seen, gallery)

    def _learn_the_others(self) -> None:
        library = self._project.library
        library.compute_here()  # or a slow fit would hold up the questions on the screen
        for seen, pauses in self._pauses():
            if self.trouble or not library.is_open or (gallery := library.gallery) is None:
                continue
            with self._reporting():
                learners = self._learners()
                is_idle = pauses >= max(_LEAST_PAUSES, len(gallery) // _PICTURES_A_PAUSE)
                for learner in learners[1:] if learners and learners[0].latest else ():
                    if not learner.latest:
                        learner.model()
                    elif is_idle and learner.is_behind and self._project.database.revision == seen:
                        self._score_unless_overtaken(learner, seen)

    def _pauses(self) -> Iterator[tuple[int, int]]:
        """Until it closes: the project's revision, and for how many pauses it has been that."""
        database, seen, pauses = self._project.database, -1, 0
        while not self._is_closing.wait(_PAUSE):
            pauses, seen = pauses + 1 if seen == database.revision else 0, database.revision
            yield seen, pauses

    def _learners(self) -> list["Learner"]:
        """That of the field on the screen first."""
        fields = sorted(self._project.fields(), key=lambda own: own.id != self._project.on_screen)
        return [field.learner for field in fields]

    def _score_unless_overtaken(self, learner: "Learner", revision: int) -> None:
        """After a new decision, the processor is better spent on the next questions."""
        model = learner.model()
        while model.score_more():
            if self._project.database.revision != revision or self._is_closing.is_set():
                return
        learner.whole_model()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """A thread has no caller to raise to."""
        try:
            yield
        except ShotfitError as error:
            self.trouble = str(error)
            if not self._is_closing.is_set():
                warn(self.trouble)
        except Exception as error:
            traceback.print_exc()
            self.trouble = f"Something went wrong ({error!r}). Your work is safe."

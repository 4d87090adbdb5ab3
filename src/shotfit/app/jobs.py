"""Long work for a project: each job has a thread, tells its progress, and can be cancelled."""

import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from shotfit.app.bodies import MOST_TABLE, as_json, read_body
from shotfit.app.calls import calls, explained
from shotfit.archive.naming import portable
from shotfit.common.errors import ShotfitError, collected_warnings
from shotfit.project import Project


class Cancelled(BaseException):
    """Like KeyboardInterrupt, it passes the handlers that skip one bad file."""


@dataclass(frozen=True)
class Result:
    """What a job has done.

    Attributes:
        words: For the user.
        notes: What else they should know.
        file: To be downloaded, under its own name.
        value: For the page.
    """

    words: str = ""
    notes: Sequence[str] = ()
    file: Path | None = None
    value: object = None


@dataclass
class Job:
    """One piece of work. A later job of the same `kind` takes its place.

    Attributes:
        revision: Of the work when it began. What it made is out of date at any other.
        kept: What it leaves for later jobs.
    """

    id: int
    kind: str
    title: str
    revision: int
    done: int = 0
    total: int = 0
    state: str = "running"  # then "done", "failed" or "cancelled"
    result: Result = Result()
    kept: object = None
    is_cancelled: bool = False
    ended: threading.Event = field(default_factory=threading.Event)

    def progress(self, done: int = 0, total: int = 0) -> None:
        if self.is_cancelled:
            raise Cancelled
        self.done, self.total = done, total

    def shown(self) -> dict[str, object]:
        names = "id", "kind", "title", "revision", "done", "total"
        facts = {name: getattr(self, name) for name in names}
        result = self.result
        outcome = {"words": result.words, "notes": result.notes}
        return facts | outcome | {"state": self.state, "file": result.file and result.file.name}


class Jobs:
    """A project's jobs, with the files that are sent to them and fetched from them."""

    def __init__(self, project: Project) -> None:
        self._project, self._lock = project, threading.Lock()
        self._jobs: list[Job] = []
        self._scratch: Path | None = None
        self._uploads: list[Path] = []

    def start(
        self, kind: str, title: str, work: Callable[[Job], Result], if_cancelled: str = ""
    ) -> int:
        """Give the job's id at once. `if_cancelled` says what is left if it does not finish."""
        with self._lock:
            if kind and any(job.kind == kind and job.state == "running" for job in self._jobs):
                raise ShotfitError("That is being done already. Wait for it, or press Cancel.")
            job = Job(len(self._jobs), kind, title, self._project.database.revision)
            self._jobs.append(job)
        threading.Thread(target=self._run, args=[job, work, if_cancelled], daemon=True).start()
        return job.id

    def look(self, title: str, work: Callable[[Job], Result]) -> int:
        """Start a job that changes nothing, and that only the dialog which asked for it shows."""
        return self.start("", title, work)

    def latest(self) -> list[Job]:
        return list({job.kind: job for job in self._jobs if job.kind}.values())

    def running(self) -> list[str]:
        """The titles of those that have not ended."""
        return [job.title for job in self.latest() if job.state == "running"]

    def job(self, id: int) -> Job:
        if not 0 <= id < len(self._jobs):
            raise ShotfitError("There is no such job. Reload the page.")
        return self._jobs[id]

    def new_file(self, name: str) -> Path:
        """A place for a file until the project closes. Its next opening clears what a kill left."""
        with self._lock:
            side = self._project.database.folder()
            if not (self._scratch and self._scratch.is_dir()):
                self._scratch = Path(tempfile.mkdtemp(prefix="scratch-", dir=side))
            return Path(tempfile.mkdtemp(dir=self._scratch), portable(name))

    def keep_upload(self, name: str, content: bytes) -> int:
        (file := self.new_file(name)).write_bytes(content)
        with self._lock:
            self._uploads.append(file)
            return len(self._uploads) - 1

    def upload(self, id: int) -> Path:
        if not 0 <= id < len(self._uploads):
            raise ShotfitError("That file is no longer here. Choose it again.")
        return self._uploads[id]

    def close(self) -> None:
        for job in self._jobs:
            job.is_cancelled = True
        for job in self._jobs:
            job.ended.wait(10)
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    @contextmanager
    def plainly(self) -> Iterator[None]:
        try:
            yield
        except ShotfitError as error:
            raise ShotfitError(self._plain(str(error))) from error

    def _plain(self, words: str) -> str:
        """The user knows a file that they sent by its name alone."""
        for file in self._uploads:
            words = words.replace(str(file), file.name)
        return words

    def _run(self, job: Job, work: Callable[[Job], Result], if_cancelled: str) -> None:
        with collected_warnings() as warnings:
            try:
                result, state = work(job), "done"
            except Cancelled:
                result, state = Result(f"Cancelled. {if_cancelled}".strip()), "cancelled"
            except Exception as error:
                result, state = Result(explained(error)), "failed"
        notes = [self._plain(note) for note in (*result.notes, *warnings)]
        job.result = Result(self._plain(result.words), notes, result.file, result.value)
        job.state = state
        job.ended.set()


def jobs_of(request: Request) -> Jobs:
    jobs: Jobs = request.app.state.jobs
    return jobs


def job(request: Request, id: int) -> dict[str, object]:
    """How it stands, as soon as it has ended or else after a moment."""
    (own := jobs_of(request).job(id)).ended.wait(0.4)
    return own.shown() | {"value": own.result.value}


def cancel(request: Request, id: int) -> None:
    jobs_of(request).job(id).is_cancelled = True


async def _upload(request: Request) -> Response:
    name, body = request.query_params.get("name", "table.csv"), await read_body(request, MOST_TABLE)
    return as_json(await run_in_threadpool(jobs_of(request).keep_upload, name, body))


def _download(request: Request) -> Response:
    if not (
        (file := jobs_of(request).job(request.path_params["id"]).result.file) and file.exists()
    ):
        raise ShotfitError("That file is no longer here. Make it again.")
    return FileResponse(file, media_type="application/octet-stream", filename=file.name)


ROUTES = [
    *calls(job, cancel),
    Route("/files/upload", _upload, methods=["POST"]),
    Route("/files/results/{id:int}", _download),
]

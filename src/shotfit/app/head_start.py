"""Labels that the owner has already, from a table, folders or keywords: first shown, then taken."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from starlette.requests import Request

from shotfit.app.calls import calls, field_of, project_of
from shotfit.app.jobs import Job, Jobs, Result, jobs_of
from shotfit.archive.tagging import read_keywords
from shotfit.common.errors import ShotfitError
from shotfit.datasets import preview as previews
from shotfit.datasets.classes import Class, read_classes
from shotfit.datasets.preview import ENCODINGS, Choice, Preview
from shotfit.images.walking import images_under
from shotfit.project import Project
from shotfit.project.labels import counted
from shotfit.tabular.text import loose


class Source(BaseModel):
    """Where labels come from, with what the user has chosen so far.

    Attributes:
        upload: The table.
        reading: The job that read the pictures' keywords.
    """

    model_config = ConfigDict(extra="forbid")

    kind: Literal["table", "folders", "keywords"]
    upload: int = -1
    reading: int = -1
    image: str = ""
    sheet: str = ""
    encoding: str | None = None
    choices: list[Choice] | None = None

    def preview(self, project: Project, jobs: Jobs) -> Preview:
        if self.kind == "folders":
            return previews.preview_folders(project.folders, self.choices)
        if self.kind == "keywords":
            if not isinstance(found := jobs.job(self.reading).kept, dict):
                raise ShotfitError("The keywords have not been read. Press Keywords again.")
            return previews.preview_keywords(found, self.choices)
        how = self.model_dump(include={"image", "sheet", "encoding"})
        table = jobs.upload(self.upload)
        return previews.preview_table(table, self.choices, folders=project.folders, **how)


def encodings(_: Request) -> dict[str, str]:
    return dict(ENCODINGS)


def find_keywords(request: Request) -> int:
    project = project_of(request)

    def work(job: Job) -> Result:
        files = []
        for file in (file for folder in project.folders for file in images_under(folder)):
            job.progress()
            files.append(str(file))
        job.kept = read_keywords(files, progress=job.progress)
        return Result()

    return jobs_of(request).look("Reading keywords", work)


def preview(request: Request, source: dict[str, Any]) -> int:
    project, jobs, given = project_of(request), jobs_of(request), Source(**source)
    return jobs.look("Reading", lambda _: Result(value=given.preview(project, jobs).as_json()))


def take(request: Request, source: dict[str, Any]) -> int:
    project, jobs, given = project_of(request), jobs_of(request), Source(**source)

    def work(job: Job) -> Result:
        labels = given.preview(project, jobs).labels
        if not any(labels.values()):
            raise ShotfitError("There is no label to take. Tick a column, and some of its names.")
        job.progress()
        words, notes = [], []
        for name, taken in project.take_fields(labels, job.progress).items():
            where = f" in “{name}”" * (len(project.fields()) > 1)
            words.append(f"{counted(taken.labels, 'picture')}{where}")
            if taken.decided:
                notes.append(f"{counted(taken.decided, 'picture')} had a label{where} already.")
        first = project.field(next(iter(labels))).id
        return Result(f"Labelled {', and '.join(words)}.", notes, value=first)

    return jobs.start("take", "Taking labels", work, "No label was taken.")


def class_list(request: Request, upload: int, encoding: str | None = None) -> dict[str, str]:
    """The names in a file, each with its description if it has one."""
    jobs = jobs_of(request)
    with jobs.plainly():
        classes = read_classes(jobs.upload(upload), encoding)
    return {str(own.label): own.text * (own != Class.named(own.label)) for own in classes}


def add_described(request: Request, names: list[str], descriptions: dict[str, str]) -> None:
    texts = {loose(name): text for name, text in descriptions.items() if text}
    with field_of(request).edit() as draft:
        draft.add_classes(names)
        title = draft.title
        for name in names:
            if text := texts.get(loose(name)):
                draft.describe(name, text)
        draft.title = title


ROUTES = calls(encodings, find_keywords, preview, take, class_list, add_described)

"""Labels on their way out: to tables, folders, keywords, a report or a model."""

import itertools
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

from starlette.requests import Request

from shotfit.app.calls import calls, field_of, project_of
from shotfit.app.chooser import whole_path
from shotfit.app.jobs import Job, Result, jobs_of
from shotfit.archive import sorting, tagging
from shotfit.archive.naming import portable
from shotfit.common.errors import ShotfitError, listed
from shotfit.predictions.rows import Row
from shotfit.project import Field, Project
from shotfit.project.labels import counted
from shotfit.project.rows import save_rows, without_guess

_RESUMABLE = "Each file is whole. Do it again to finish."
_OUTCOMES = {"filed": "new", "moved": "moved to another folder", "updated": "brought up to date"}


def outlook(project: Project) -> dict[str, Any]:
    """For each field: the pictures whose guess could be used unchecked, and where to sort them."""
    gallery, fields = project.whole(), {}
    for field in project.fields():
        states = field.states(field.learner.whole_model(), is_blind=False)
        folder = _sorted_folder(field)
        fields[field.id] = {
            "unchecked": int((states.is_left & states.having("sure")).sum()),
            "folder": str(folder),
            "is_sorted": sorting.is_sorted_folder(folder),
        }
    choice = project.database.settings.get("exports_unchecked")
    return {"fields": fields, "copies": len(gallery.held) - len(gallery), "choice": choice}


def choose_unchecked(project: Project, unchecked: bool) -> None:
    """Kept, or the next export would take back the keywords and folders that this one gives."""
    project.database.set(exports_unchecked=unchecked)


def save_table(request: Request, fields: list[int], unchecked: bool = False) -> int:
    """With just the labels that Finish counts. One field's is a table that the commands read."""
    project, chosen = project_of(request), _chosen(request, fields)

    def write_one(file: Path) -> None:
        save_rows(chosen[0], file, map(without_guess, chosen[0].rows(unchecked)))

    if len(chosen) == 1:
        return _save(request, "table", f"{_title(chosen[0])} labels.csv", write_one)
    name = f"{project.title} labels.xlsx"
    return _save(request, "table", name, lambda file: project.save_table(file, unchecked, chosen))


def save_report(request: Request) -> int:
    field = field_of(request)
    return _save(request, "report", f"{_title(field)} report.html", field.save_report)


def save_model(request: Request) -> int:
    field = field_of(request)
    return _save(request, "model", f"{_title(field)}.shotfit", field.save_model)


def sort_into(request: Request, folder: str, link: bool = False, unchecked: bool = False) -> int:
    """Copy the files into a folder for each class, or bring such a folder up to date."""
    field, place = field_of(request), whole_path(folder)
    project = field.project
    for other in project.fields():
        if other is not field and _sorted_folders(project).get(str(other.id)) == str(place):
            raise ShotfitError(f"{place} is sorted by “{other.name}”. Choose another folder.")

    def work(job: Job) -> Result:
        rows = field.rows(unchecked)
        try:
            done = sorting.sort_images(
                rows,
                place,
                field=field.name,
                link=link,
                progress=job.progress,
                archive=project.folders,
            )
        finally:
            if sorting.is_sorted_folder(place):
                with project.database.lock:
                    folders = _sorted_folders(project) | {str(field.id): str(place)}
                    project.database.set(sorted_into=folders)
        there = done.pictures.total() - done.pictures["unreadable"]
        words = f"{place} has {counted(there, 'picture')}: {_tally(done.pictures)}."
        notes = [f"Their sidecars, RAW files and movies: {_tally(done.companions)}."]
        return Result(words, notes if done.companions else [])

    return jobs_of(request).start("sort", "Sorting", work, _RESUMABLE)


def before_tagging(project: Project) -> dict[str, Any]:
    """The RAW files for which a new sidecar could stand in for edits that only Lightroom has."""
    gallery = project.whole()
    raws = tagging.raws_without_sidecars(f for f in gallery.held if f not in gallery.outside)
    return {"raws": len(raws), "warning": tagging.LIGHTROOM_FIRST}


def tag_files(
    request: Request, fields: list[int], unchecked: bool = False, unedited: bool = False
) -> int:
    project, chosen = project_of(request), _chosen(request, fields)

    def work(job: Job) -> Result:
        done = tagging.tag_sidecars(
            _rows(chosen, unchecked, job),
            renamed=project.renamed(),
            unedited=unedited,
            progress=job.progress,
        )
        lost = f", and took an earlier keyword from {done.cleared:,}" * bool(done.cleared)
        words = f"Tagged {counted(done.tagged, 'picture')}{lost}."
        notes = [f"Could not tag {file}: {why}" for file, why in list(done.failed.items())[:3]]
        if len(done.failed) > len(notes):
            notes.append(f"{len(done.failed):,} could not be tagged in all.")
        if done.withheld:
            raws = counted(len(done.withheld), "RAW file")
            notes.append(f"Lightroom will not see the keywords of {raws}.")
        changed = f"{counted(done.written, 'sidecar')} changed."
        return Result(f"{words} {changed}", [*notes, tagging.HOW_TO_SEE])

    return jobs_of(request).start("tag", "Tagging", work, _RESUMABLE)


def tag_catalogue(
    request: Request,
    upload: int,
    fields: list[int],
    unchecked: bool = False,
    image: str = "",
    encoding: str | None = None,
) -> int:
    project, jobs, chosen = project_of(request), jobs_of(request), _chosen(request, fields)
    table = jobs.upload(upload)

    def work(job: Job) -> Result:
        copy = jobs.new_file(f"{table.stem.removesuffix(' labelled')} labelled{table.suffix}")
        done = tagging.tag_table(
            _rows(chosen, unchecked, job),
            table,
            copy,
            renamed=project.renamed(),
            images=_root(project),
            column=image or None,
            encoding=encoding,
            progress=job.progress,
        )
        notes = []
        if done.unmatched:
            rows = counted(len(done.unmatched), "row")
            notes.append(f"{rows} named no picture of this archive: {listed(done.unmatched, 3)}.")
        words = f"Downloaded {copy.name}, with a label in {counted(done.labelled, 'row')}."
        return Result(words, notes, copy)

    return jobs.start("catalogue", "Copying the catalogue", work, "No copy was made.")


def _save(request: Request, kind: str, name: str, write: Callable[[Path], object]) -> int:
    jobs = jobs_of(request)

    def work(job: Job) -> Result:
        write(file := jobs.new_file(name))
        job.progress()
        return Result(f"Downloaded {file.name}.", file=file)

    return jobs.start(kind, f"Making the {kind}", work)


def _chosen(request: Request, ids: list[int]) -> list[Field]:
    if not ids:
        raise ShotfitError("Tick at least one field.")
    return [project_of(request).field_with(id) for id in dict.fromkeys(ids)]


def _rows(fields: list[Field], unchecked: bool, job: Job) -> dict[str, list[Row]]:
    rows = {}
    for field in fields:
        rows[field.name] = field.rows(unchecked)
        job.progress()
    return rows


def _title(field: Field) -> str:
    return field.project.title + f" {field.name}" * (len(field.project.fields()) > 1)


def _tally(outcomes: Counter[str]) -> str:
    parts = (f"{n:,} {_OUTCOMES.get(what, what)}" for what, n in (+outcomes).most_common())
    return ", ".join(parts)


def _sorted_folders(project: Project) -> dict[str, str]:
    return dict(project.database.settings.get("sorted_into", {}))


def _sorted_folder(field: Field) -> Path:
    """The one that it was last sorted into, even if that has moved along, or else a free name."""
    project, first = field.project, field.project.folders[0]
    last = _sorted_folders(project).get(str(field.id))
    for place in (Path(last), first.parent / PureWindowsPath(last).name) if last else ():
        if sorting.is_sorted_folder(place):
            return place
    name = f"{first.name} " + (f"by {field.name}" if len(project.fields()) > 1 else "sorted")
    names = (portable(name + f" {number}" * (number > 1)) for number in itertools.count(1))
    is_beside = first.name and os.access(first.parent, os.W_OK)
    places = ((first.parent if is_beside else Path.home()) / name for name in names)
    return next(place for place in places if not place.exists())


def _root(project: Project) -> Path:
    """The folder from which a catalogue's names start."""
    folders = project.folders
    return Path(os.path.commonpath([own for own in folders if own.drive == folders[0].drive]))


ROUTES = calls(
    *(outlook, choose_unchecked, save_table, save_report, save_model),
    *(sort_into, before_tagging, tag_files, tag_catalogue),
)

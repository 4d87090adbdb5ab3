"""An open project's folders, user, model and backups, and what is going on in it."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from starlette.requests import Request

from shotfit.app import recent
from shotfit.app.calls import calls, project_of
from shotfit.app.chooser import whole_path
from shotfit.app.home import MEGABYTES, MODELS, Opened, home_of, remember
from shotfit.app.jobs import Job, Result, jobs_of
from shotfit.common.errors import ShotfitError
from shotfit.common.files import write_atomically
from shotfit.datasets.projects import SUFFIX, backups, is_project, transaction
from shotfit.project import Project
from shotfit.project.colleagues import answerers
from shotfit.project.folders import has_pictures_of
from shotfit.project.labels import counted
from shotfit.tabular.text import tidy


def activity(request: Request) -> dict[str, Any]:
    opened = _opened(request)
    project, notices = opened.project, opened.project.notices()
    return {
        "jobs": [job.shown() for job in opened.jobs.latest()],
        "notices": notices,
        "notes": [note for note in opened.notes if note not in (own.text for own in notices)],
        "is_reading": project.is_reading and project.library.progress.stage != "loading",
        "is_paused": project.is_paused,
    }


def dismiss_notes(request: Request) -> None:
    _opened(request).notes.clear()


def pause(project: Project) -> None:
    project.pause()


def cancel_download(project: Project) -> None:
    project.library.may_download = False


def settings(project: Project) -> dict[str, Any]:
    folders = project.database.settings["folders"]
    return {
        "project": str(project.path),
        "folders": [{"path": own, "is_here": Path(own) in project.folders} for own in folders],
        "in_cloud": len(project.in_cloud),
        "user": project.history.who,
        "backbone": project.backbone,
        "models": MODELS,
        "megabytes": MEGABYTES.get(project.backbone),
        "backups": [{"path": str(own), "at": own.stat().st_mtime} for own in _backups(project)],
    }


def add_folder(request: Request, folder: str) -> str:
    """Give the project's new place. A folder that has moved is known by its pictures."""
    return home_of(request).reopen(_opened(request), folders=[str(whole_path(folder))]).place


def forget_folder(project: Project, folder: str) -> None:
    project.forget(folder)
    remember(project)


def name_user(project: Project, user: str) -> None:
    if not 0 < len(user := tidy(user)) <= 300:
        raise ShotfitError("Give a name of up to 300 characters.")
    project.history.who = user
    recent.name_user(user)


def last_user(request: Request) -> dict[str, str] | None:
    """Who last gave a label, if new ones would go under another name that nobody has chosen."""
    opened = _opened(request)
    if opened.opening.user or recent.read().user:
        return None
    every, login = [own.labels for own in opened.project.fields()], opened.project.history.who
    others = {"", *(who for labels in every for who in answerers(labels))}
    given = (own for labels in every for each in labels.labels.values() for own in each)
    _, last = max(
        ((own.at, own.who) for own in given if own.who not in others), default=("", login)
    )
    return None if last == login else {"last": last, "login": login}


def use_model(request: Request, backbone: str) -> str:
    """Open the project again with another model, and give its new place."""
    if not (backbone in MODELS or os.path.isdir(backbone)):  # noqa: PTH112 ("" is no folder)
        raise ShotfitError(f"There is no folder '{backbone}'. Choose one that holds a model.")
    return home_of(request).reopen(_opened(request), backbone=backbone).place


def fetch_cloud_files(request: Request) -> int:
    project = project_of(request)

    def work(job: Job) -> Result:
        files, failed = project.in_cloud, project.fetch_cloud_files(job.progress)
        notes = [f"{file}: {why}" for file, why in list(failed.items())[:5]]
        return Result(
            f"Fetched {len(files) - len(failed):,} of {counted(len(files), 'file')}.", notes
        )

    return jobs_of(request).start("cloud", "Fetching files", work, "Those fetched so far are read.")


def save_backup(request: Request) -> int:
    project, jobs = project_of(request), jobs_of(request)

    def work(_: Job) -> Result:
        day = datetime.now(UTC).astimezone().date()
        copy = jobs.new_file(f"{project.path.stem} {day}{project.path.suffix}")
        with project.database.lock, transaction(project.path, verify=True):
            copy.write_bytes(project.path.read_bytes())
        return Result(f"Downloaded {copy.name}. It has your work, but not the pictures.", file=copy)

    return jobs.start("backup", "Making a backup", work)


def restore(project: Project, path: str) -> None:
    """Go back to a backup, which stays as it is, after making one of the work as it is."""
    if not is_project(backup := whole_path(path)):
        raise ShotfitError(f"{backup} is no longer there, or is no backup. Choose another.")
    if backup not in _backups(project) and not has_pictures_of(backup, project.folders):
        raise ShotfitError(f"{backup} is a project of other pictures. Choose another.")
    with project.database.lock:
        with transaction(backup, verify=True):
            content = backup.read_bytes()
        # A check that is forgotten has still taken its share of the risk.
        tries = {field.name: field.checks.next_draw()[0] - 1 for field in project.fields()}
        tries |= {then: tries[now] for then, now in project.renamed().items()}
        project.database.back_up()
        edition = project.database.settings.get("edition")  # None until there is work
        is_safe = not edition or any(own.stem.endswith(edition) for own in backups(project.path))
        write_atomically(project.path, content, is_replaceable=lambda _: is_safe)
        project.refresh()
        ids = {str(field.id): tries.get(field.name, 0) for field in project.fields()}
        project.database.set(forgotten_tries=ids)


def _backups(project: Project) -> list[Path]:
    """The newest first, with those of a project that was deleted and begun again."""
    earlier = project.database.side.glob(f"earlier backup *{SUFFIX}")
    return [*backups(project.path), *sorted(earlier, reverse=True)]


def close_project(request: Request) -> None:
    home_of(request).close(_opened(request))


def _opened(request: Request) -> Opened:
    opened: Opened = request.app.state.opened
    return opened


ROUTES = calls(
    *(activity, dismiss_notes, pause, settings, add_folder, forget_folder, name_user, use_model),
    *(cancel_download, fetch_cloud_files, save_backup, restore, close_project, last_user),
)

"""What an owner should know of the archive's folders and files, for as long as it holds."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from shotfit.common.errors import either, in_app, listed
from shotfit.project.folders import is_within

if TYPE_CHECKING:
    from shotfit.project.project import Project


@dataclass(frozen=True)
class Notice:
    """One thing to know.

    Attributes:
        kind: "unreachable" folders, a project that lies "inside" its archive, files in the "cloud",
            or others that are "passed over".
        text: It, and what to do about it.
        folders: Those that are unreachable.
    """

    kind: Literal["unreachable", "inside", "cloud", "passed over"]
    text: str
    folders: tuple[str, ...] = ()


def of_folders(project: "Project") -> list[Notice]:
    found, every = [], project.database.settings["folders"]
    if gone := tuple(folder for folder in every if Path(folder) not in project.folders):
        forget = in_app(
            "press “Forget”, in Settings", either("give it as --forget", "call forget()")
        )
        text = (
            f"Going on without {listed(gone)}, which cannot be reached. Its labels are kept. If it "
            f"is gone for good, {forget}."
        )
        found.append(Notice("unreachable", text, gone))
    if is_within(project.path, project.folders):
        text = (
            f"Your work is saved inside the archive, in {project.path}. Keep that file if you ever "
            "delete or replace the folder."
        )
        found.append(Notice("inside", text))
    return found


def of_files(project: "Project") -> list[Notice]:
    text = project.library.passed_over
    return [Notice("cloud" if project.in_cloud else "passed over", text)] if text else []

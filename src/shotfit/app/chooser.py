"""The folders of this computer, for the page's chooser. A browser's own never tells a path."""

import os
import sys
from pathlib import Path
from typing import Any

import platformdirs
import psutil
from starlette.requests import Request

from shotfit.app.calls import calls
from shotfit.archive.sorting import is_sorted_folder
from shotfit.common.errors import ShotfitError, collected_warnings
from shotfit.datasets.projects import SUFFIX
from shotfit.images.formats import is_image
from shotfit.images.walking import listing

MOST_LISTED = 1000  # folders
_MOST_COUNTED = 1000  # files, since one with no known extension has to be opened
_MOUNTS = ("/Volumes/", "/media/", "/run/media/", "/mnt/")
_OF_WINDOWS = 0x2 | 0x4  # the attributes of a folder that Explorer never shows


def whole_path(typed: str) -> Path:
    """A path as it is typed or pasted. Explorer's "Copy as path" puts it in quotes."""
    path = Path(os.path.expanduser(typed.strip().strip('"')))  # noqa: PTH111 (pathlib may raise)
    path = Path(path, os.sep) if path.drive and str(path) == path.drive else path
    if "\0" in typed or not path.is_absolute():
        raise ShotfitError(f"Give a whole path, such as {platformdirs.user_pictures_path()}.")
    return Path(os.path.normpath(path))


def places(_: Request) -> list[dict[str, str]]:
    """The usual folders, then the drives. No drive is touched, as one may take long to answer."""
    usual = [
        platformdirs.user_pictures_path(),
        platformdirs.user_documents_path(),
        platformdirs.user_desktop_path(),
        platformdirs.user_downloads_path(),
        *map(Path, filter(None, [os.environ.get("ONEDRIVE")])),
        Path.home(),
    ]
    drives = [own.mountpoint for own in psutil.disk_partitions(all=True)]
    if sys.platform != "win32":
        drives = [*(drive for drive in drives if drive.startswith(_MOUNTS)), "/"]
    return _named(list(dict.fromkeys([*filter(os.path.isdir, usual), *map(Path, drives)])))


def contents(_: Request, path: str) -> dict[str, Any]:
    """A folder's subfolders and projects, and about how many pictures lie in the folder itself."""
    folder = whole_path(path)
    folder = folder.parent if os.path.isfile(folder) else folder  # noqa: PTH113 (pathlib may raise)
    with collected_warnings() as failures:
        folders, files = listing(folder)
    if failures and not (folders or files):
        raise ShotfitError(
            f"Cannot open {folder}. Check its name, and that its drive is connected."
        )
    return {
        "path": str(folder),
        "name": _named([folder])[0]["name"],
        "parent": str(folder.parent),
        "folders": _named([own for own in folders[:MOST_LISTED] if not _is_hidden(own)]),
        "more_folders": max(0, len(folders) - MOST_LISTED),
        "projects": _named([file for file in files if file.suffix == SUFFIX]),
        "is_sorted": is_sorted_folder(folder),
        "pictures": sum(map(is_image, files[:_MOST_COUNTED])),
        "may_have_more": len(files) > _MOST_COUNTED,
    }


def _named(paths: list[Path]) -> list[dict[str, str]]:
    return [{"name": path.name or path.drive or str(path), "path": str(path)} for path in paths]


def _is_hidden(folder: Path) -> bool:
    try:
        return getattr(folder.lstat(), "st_file_attributes", 0) & _OF_WINDOWS == _OF_WINDOWS
    except OSError:
        return False


ROUTES = calls(places, contents)

"""Which project goes with which folders, whatever has been renamed, moved or copied."""

import glob
import hashlib
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import platformdirs

from shotfit.common.errors import ShotfitError, flag, in_app, listed, warn
from shotfit.common.files import StrPath, stamp_of
from shotfit.datasets.projects import SUFFIX, inspecting, moved_along, pictures_in, settings_in
from shotfit.features.cache import FeatureCache
from shotfit.images.walking import Sieve, images_under
from shotfit.project.database import Database

_SAMPLE = 24  # files, by which a folder is recognised


def archive_folders(given: Sequence[StrPath]) -> list[Path]:
    for folder in given:
        if not os.path.isdir(folder):  # noqa: PTH112 (pathlib takes "" for the working folder)
            raise ShotfitError(
                f"There is no folder '{folder}'. Check the path, and that its drive is connected."
            )
        sieve = Sieve()
        if not (any(sieve.under(Path(folder))) or sieve.in_cloud):
            advice = sieve.summary() or "Choose a folder that holds some."
            raise ShotfitError(f"There are no images in {folder}. {advice}")
    return list(dict.fromkeys(Path(folder).resolve() for folder in given))


def project_of(folders: Sequence[Path], recent: Sequence[Path] = ()) -> Path:
    """The project that has these pictures, or else the usual place for a new one.

    If they have moved, that is one beside them, or else one of the user's `recent` projects.
    """
    first, own = folders[0], platformdirs.user_data_path("shotfit", False)
    usual = first.parent / f"{first.name}{SUFFIX}"
    if not usual.exists() and (is_within(usual, folders) or not os.access(first.parent, os.W_OK)):
        own.mkdir(parents=True, exist_ok=True)
        usual = own / f"{first.name}-{hashlib.sha256(os.fsencode(first)).hexdigest()[:16]}{SUFFIX}"
    if os.path.lexists(usual):
        with inspecting(usual) as connection:
            is_unused = not any(connection.execute("SELECT 1 FROM files"))
            if is_unused or not any(connection.execute("SELECT 1 FROM steps")):
                return usual
            if any(_shares(connection, folder, None) for folder in folders):
                return usual

    places = dict.fromkeys([*(folder.parent for folder in folders), own])
    near = [project for place in places for project in sorted(place.glob(f"*{SUFFIX}"))]
    found, far = list[Path](), list[Path]()
    for project in dict.fromkeys(
        [*near, *filter(os.path.isfile, recent), *FeatureCache().projects()]
    ):
        with suppress(ShotfitError), inspecting(project) as connection:
            had = list(map(Path, (settings := settings_in(connection)).get("folders", ())))
            has_moved = settings.get("path", str(project)) != str(project)
            vacated = (old for old in had if has_moved or not _holds(connection, old))
            if any(_shares(connection, folder, folder) for folder in folders if folder in had):
                found.append(project)
            elif any(_successor(connection, old, folders) for old in vacated):
                (found if project in near else far).append(project)
    found = found or [project for project in far if project in recent]
    for project in (project for project in far if project not in found):
        warn(f"{project} has work on these pictures: give it as {flag('project')}.")
    if len(found) > 1:
        raise ShotfitError(
            f"{listed(found)} all have these pictures. Give one as {flag('project')}."
        )
    if not found and os.path.lexists(usual):
        raise ShotfitError(
            f"{usual} is the project of other pictures than those now in {first}. To start "
            f"another, give a new file as {flag('project')}; to add them to it, give that one."
        )
    return found[0] if found else usual


def adopt(database: Database, given: Sequence[Path]) -> list[Path]:
    """Add these to the project's folders, and give them all.

    A folder takes the place of one that it is the new name of. In a copy of the project, so does
    a copy of a folder.
    """
    _respell(database)
    had, path = list(map(Path, database.settings.get("folders", ()))), database.path
    has_moved = database.settings.get("path") != str(path)
    # Format 1 did not say where it was, which was beside its first folder unless the user chose.
    was = Path(database.settings.get("path") or (had[0].with_name(path.name) if had else path))
    new, moves = [folder for folder in given if folder not in had], {}
    with database.reading() as connection:
        for old in (folder for folder in had if folder not in given):
            candidates = [*new, *[Path(moved_along(str(old), was, path))] * has_moved]
            successor = _successor(connection, old, [c for c in candidates if c not in had])
            if successor and (has_moved or not _holds(connection, old)):
                moves[old] = successor
    folders = list(dict.fromkeys([*(moves.get(folder, folder) for folder in had), *given]))

    def now_at(file: str) -> str:
        for old, successor in moves.items():
            if is_within(file, [old]):
                return str(successor / Path(file).relative_to(old))
        place = file if is_within(file, had) else moved_along(file, was, path)
        return place if place == file or stamp_of(place) else file

    if folders != had or has_moved:
        _restrict(database, folders)
        with database.writing(False, folders=list(map(str, folders)), path=str(path)) as connection:
            database.cache.pop("files", None)
            files = [file for (file,) in connection.execute("SELECT path FROM files")]
            renamed = [(os.fsencode(now_at(os.fsdecode(file))), file) for file in files]
            connection.executemany("UPDATE OR REPLACE files SET path = ? WHERE path = ?", renamed)
    return folders


def has_pictures_of(project: Path, folders: Sequence[Path]) -> bool:
    with inspecting(project) as connection:
        return any(_shares(connection, own, None) for own in folders if not is_gone(own))


def is_within(path: StrPath, folders: Sequence[Path]) -> bool:
    return any(os.fspath(path).startswith(os.path.join(folder, "")) for folder in folders)  # noqa: PTH118


def check_folders(folders: Sequence[Path]) -> None:
    if gone := list(filter(is_gone, folders)):
        remedy = in_app("press “Add a folder”, in Settings", "start again with their new folder")
        raise ShotfitError(
            f"The pictures in {listed(gone)} cannot be reached. Is their drive connected? If they "
            f"have moved, {remedy}. Your work is safe."
        )


def is_gone(folder: Path) -> bool:
    try:
        with os.scandir(folder) as entries:
            return not any(entries)  # An unmounted drive may leave an empty folder.
    except OSError:
        return True


def _respell(database: Database) -> None:
    """Give the paths from another operating system this one's form, so they can be followed."""
    if not (was := database.settings.get("path")) or Path(was).is_absolute():
        return

    def here(path: str) -> str:
        return str(Path(os.sep, *re.split(r"[:\\/]", path)).absolute())

    folders = list(map(here, database.settings.get("folders", ())))
    with database.writing(False, folders=folders, path=here(was)) as connection:
        files = connection.execute("SELECT path FROM files").fetchall()
        renamed = [(os.fsencode(here(os.fsdecode(file))), file) for (file,) in files]
        connection.executemany("UPDATE OR REPLACE files SET path = ? WHERE path = ?", renamed)


def _holds(connection: sqlite3.Connection, folder: Path) -> bool:
    """Whether a folder still has some of the pictures that the project met in it."""
    return not is_gone(folder) and _shares(connection, folder, folder) > 0


def _successor(connection: sqlite3.Connection, old: Path, among: Sequence[Path]) -> Path | None:
    folders = filter(Path.is_dir, among)
    return next((new for new in folders if _shares(connection, new, old) > 0.5), None)


def _shares(connection: sqlite3.Connection, folder: Path, old: Path | None) -> float:
    """About what share of a folder's pictures the project met within `old`, or met anywhere."""
    sample = list(islice(images_under(folder), _SAMPLE))
    query = "SELECT count(*) FROM files WHERE path = ? AND stamp = ?"
    keys = ((os.fsencode(file), str(stamp_of(file))) for file in sample if old in (None, folder))
    same = sum(connection.execute(query, key).fetchone()[0] for key in keys)
    if 2 * same > len(sample):
        return float(same / len(sample))  # as it mostly is, and then a large project is not read
    rows = connection.execute("SELECT path, picture, size, stamp FROM files")
    met = {os.fsdecode(path): facts for path, *facts in rows}
    if not (pictures := {own[0] for f, own in met.items() if old is None or is_within(f, [old])}):
        return 0.0

    def is_met(file: str) -> bool:
        if file in met and met[file][2] == str(stamp_of(file)):
            return met[file][0] in pictures
        return not pictures.isdisjoint(pictures_in(connection, file))

    def share(files: Sequence[Path]) -> float:
        return sum(is_met(str(file)) for file in files) / max(1, min(len(files), len(pictures)))

    if (first := share(sample)) > 0.5:
        return first
    sieve = Sieve()
    here = list(sieve.under(folder))
    if any(met.get(str(file), [None])[0] in pictures for file in sieve.in_cloud):
        return 1.0  # Such a file cannot be opened, so its place has to tell.
    # The project may know only a few of them, which are then likely to have kept a name or a size.
    names, sizes = {Path(file).name for file in met}, {size for _, size, _ in met.values()}
    likeness = {f: (f.name in names) + ((stamp_of(f) or [-1])[0] in sizes) for f in here}
    return max(first, share([file for file, _ in Counter(likeness).most_common(_SAMPLE)]))


def _restrict(database: Database, folders: Sequence[Path]) -> None:
    """A project tells what the pictures show, so only those who can see them may read it."""
    with suppress(OSError):  # It is another user's, or the drive has no permissions.
        own = database.path.stat()
        mode = own.st_mode & 0o777
        for folder in filter(Path.is_dir, folders):
            needs = {folder: 0o5} | dict.fromkeys(islice(images_under(folder), 1), 0o4)
            for place, need in (dict.fromkeys(folder.parents, 0o1) | needs).items():
                facts = place.stat()
                others = facts.st_mode
                group = others >> 3 if facts.st_gid == own.st_gid else others
                mode &= 0o700 | 0o070 * (group & need == need) | 0o007 * (others & need == need)
        copies = database.path.parent.glob(f"{glob.escape(database.path.name)}.format-*")
        for file in database.path, *copies:
            file.chmod(mode)
    if database.side.exists():
        database.folder()

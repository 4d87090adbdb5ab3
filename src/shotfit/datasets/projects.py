"""Opening a project's file, and reading its labels without changing it. `project/` has the rest."""

import json
import os
import sqlite3
from collections.abc import Iterator, Set
from contextlib import closing, contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from shotfit.common.errors import (
    ShotfitError,
    UnreadableImageError,
    flag,
    in_app,
    listed,
    unknown,
    warn,
)
from shotfit.common.files import StrPath, stamp_of
from shotfit.common.labels import NONE_OF_THESE
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Dataset, Keywords
from shotfit.images.decoding import content_digest
from shotfit.images.identity import picture_hash
from shotfit.images.walking import images_under
from shotfit.tabular.text import loose

FORMAT, SUFFIX = 2, ".shotfit-project"
MARK = b"shot"  # SQLite's application id, at byte 68 of the file
NONE, SKIPPED = 0, -1  # beside the user's classes, whose ids start at 1

_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
_VIEWS_OF_FORMAT_1 = (
    "fields AS SELECT 1 AS id, 'label' AS name, 0 AS multiple, 0 AS is_removed",
    "classes AS SELECT 1 AS field, * FROM main.classes",
    "labels AS SELECT 1 AS field, id AS picture, class, 1 AS has, 0 AS is_imported, '' AS asked "
    "FROM main.labels",
    "files AS SELECT *, '' AS stamp FROM main.files",
    "hashes AS SELECT picture AS hash, picture FROM main.files",
)


class _DamageError(Exception):
    pass


def is_project(path: StrPath) -> bool:
    """Whether the file is a project, whatever its name."""
    with suppress(OSError, ValueError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                start = file.read(72)
            return start.startswith(b"SQLite format 3\0") and start[68:] == MARK
    return False


def side_folder(project: Path) -> Path:
    """Where a project keeps its backups."""
    return project.with_name(f"{project.name}-files")


def backups(project: Path) -> list[Path]:
    """The newest first."""
    return sorted(side_folder(project).glob(f"backup *{SUFFIX}"), reverse=True)


@contextmanager
def transaction(path: Path, verify: bool = False) -> Iterator[sqlite3.Connection]:
    """All of it is on the disk when this ends, or none of it. To `verify` reads the whole file."""
    if not os.path.lexists(path):
        raise ShotfitError(f"The project {path} is not there. Is its drive connected?")
    try:
        if os.access(path, os.R_OK) and not is_project(path):
            raise _DamageError("it does not start as one" if path.stat().st_size else "it is empty")
        with closing(sqlite3.connect(path, timeout=10)) as database, database:
            database.execute("BEGIN")
            if pragma(database, "user_version") > FORMAT:
                raise ShotfitError(f"{path} was made by a newer shotfit. Upgrade to open it.")
            # SQLite reads the missing end of a last page as zeros.
            if path.stat().st_size % pragma(database, "page_size"):
                raise _DamageError("it is cut short")
            if verify and (fault := pragma(database, "quick_check(1)")) != "ok":
                raise _DamageError(" ".join(fault.split()))
            yield database
    except (json.JSONDecodeError, _DamageError) as error:
        raise _damaged(path, error) from error
    except (sqlite3.Error, OSError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(_DAMAGE):
            raise _damaged(path, error) from error
        raise ShotfitError(
            f"Cannot use the project {path}: {error}. All that was saved before is kept. "
            "Check that its disk has room and that you may write there, then try again."
        ) from error


def _damaged(path: Path, cause: Exception) -> ShotfitError:
    remedy = "Restore a copy of it, or give another file."
    for backup in reversed(backups(path)):
        with suppress(ShotfitError), transaction(backup, verify=True):
            remedy = f"To go on from the last good backup, copy {backup} over it."
    return ShotfitError(
        f"{path} is damaged, or is not a shotfit project ({cause}). It is left as it is. {remedy}"
    )


def pragma(database: sqlite3.Connection, name: str) -> Any:
    return database.execute(f"PRAGMA {name}").fetchone()[0]


def settings_in(database: sqlite3.Connection) -> dict[str, Any]:
    return {name: json.loads(value) for name, value in database.execute("SELECT * FROM settings")}


@contextmanager
def inspecting(path: Path, verify: bool = False) -> Iterator[sqlite3.Connection]:
    """A transaction that finds labels, files and hashes under today's names, in any format."""
    with transaction(path, verify) as database:
        for view in _VIEWS_OF_FORMAT_1 if pragma(database, "user_version") == 1 else ():
            database.execute(f"CREATE TEMP VIEW {view}")
        yield database


def pictures_in(database: sqlite3.Connection, file: str, *hashes: str | None) -> list[str]:
    """The pictures that have had a file's hashes, of its bytes and of its pixels, in that order."""
    with suppress(UnreadableImageError):
        hashes = hashes or (content_digest(file).hex(), picture_hash(file))
        # Format 1 knew only whole files, and ExifTool leaves the one that it edited beside it.
        if os.path.lexists(unedited := f"{file}_original") and picture_hash(unedited) == hashes[1]:
            hashes = *hashes, content_digest(unedited).hex()
    query = "SELECT picture FROM hashes WHERE hash = ?"
    return [picture for hash in hashes for (picture,) in database.execute(query, (hash,))]


def moved_along(file: str, old: Path, new: Path) -> str:
    """Where a file is if it went with a project that has moved from `old` to `new`."""
    with suppress(ValueError):  # It is on another drive.
        return os.path.normpath(new.parent / os.path.relpath(file, old.parent))
    return file


@lru_cache(maxsize=4096)
def as_bits(ids: frozenset[int]) -> str:
    """Some keywords' ids, as a project stores those that a picture was asked about."""
    return f"{sum(1 << id for id in ids):x}"


@lru_cache(maxsize=4096)
def ids_in(bits: str) -> frozenset[int]:
    return frozenset(id for id, bit in enumerate(f"{int(bits or '0', 16):b}"[::-1]) if bit == "1")


def has_field(path: StrPath, name: str) -> bool:
    """Whether the file is a project with a field of this name."""
    if not is_project(path):
        return False
    with inspecting(Path(path)) as database:
        names = database.execute("SELECT name FROM fields WHERE NOT is_removed").fetchall()
    return any(loose(own) == loose(name) for (own,) in names)


def read_project(path: StrPath, images: Path | None = None, field: str | None = None) -> Dataset:
    """The pictures labelled in one field of a project, with each class's description as its text.

    Args:
        path: A project's file.
        images: Where to look for pictures that have moved, besides the project's own folders.
        field: Its name. By default it is the first that has labels.

    Raises:
        ShotfitError: The file is damaged or newer, or none of its labelled pictures is found.
    """
    with inspecting(Path(path), verify=True) as database:
        id, multiple = _chosen_field(database, path, field)
        named = database.execute("SELECT id, label, text FROM classes WHERE field = ?", (id,))
        classes = {NONE: Class.named(NONE_OF_THESE)} | {id: Class(*rest) for id, *rest in named}
        query = "SELECT picture, class, has, is_imported, asked FROM labels"
        labels: dict[str, list[Any]] = {}
        for picture, *row in database.execute(f"{query} WHERE class >= 0 AND field = ?", (id,)):
            labels.setdefault(picture, []).append(row)
        found, lost = _files_of(database, labels.keys(), Path(path).resolve(), images)
    if not found:
        raise ShotfitError(
            f"None of the pictures that {path} labels is there, such as {listed(lost)}. "
            f"Give their new folder with {flag('images')}."
        )
    if lost:
        warn(f"Skipped pictures that {path} labels, which have gone or changed: {listed(lost)}.")

    each = [labels[picture] for picture in found.values()]
    ids = classes.keys() - {NONE} if multiple else {rows[0][0] for rows in each}
    places = {id: place for place, id in enumerate(sorted(ids))}
    placed = cache(lambda some: frozenset(places[id] for id in some if id in places))

    def keywords(rows: list[Any]) -> Keywords:
        asked = frozenset(id for id, *_ in rows).union(*(ids_in(bits) for *_, bits in rows))
        given = {id: is_imported for id, has, is_imported, _ in rows if has}
        is_partial = NONE not in asked and any(given.values())
        return Keywords(placed(frozenset(given)), placed(asked), is_partial)

    return Dataset(
        tuple(found),
        () if multiple else tuple(places[rows[0][0]] for rows in each),
        tuple(classes[id] for id in places),
        chosen=frozenset(found),
        keywords=tuple(map(keywords, each)) if multiple else None,
    )


def _chosen_field(
    database: sqlite3.Connection, path: StrPath, name: str | None
) -> tuple[int, bool]:
    has_labels = "EXISTS (SELECT 1 FROM labels WHERE field = fields.id AND class >= 0)"
    query = f"SELECT name, id, multiple, {has_labels} FROM fields WHERE NOT is_removed ORDER BY id"
    fields = database.execute(query).fetchall()
    wanted = [own for own in fields if name is None or loose(own[0]) == loose(name)]
    if name is not None and not wanted:
        raise unknown("field", name, (own[0] for own in fields))
    if not (labelled := [own for own in wanted if own[3]]):
        where = "" if name is None else f" in '{name}'"
        remedy = in_app("", " Label some: shotfit teach.")
        raise ShotfitError(f"{path} holds no labelled images{where} yet.{remedy}")
    (first, id, multiple, _), *others = labelled
    if others:
        remedy = in_app("", f" For {listed(own[0] for own in others)}, give {flag('field')}.")
        warn(f"{path} has several fields, and '{first}' is used.{remedy}")
    return id, bool(multiple)


def _files_of(
    database: sqlite3.Connection, wanted: Set[str], project: Path, images: Path | None
) -> tuple[dict[str, str], list[str]]:
    """The picture in each file that holds one of these, and where the others were last."""
    settings, rows = (
        settings_in(database),
        database.execute("SELECT path, picture, stamp FROM files"),
    )
    known = {os.fsdecode(file): (picture, stamp) for file, picture, stamp in sorted(rows)}

    def places(file: str) -> list[str]:
        moved = moved_along(file, Path(settings.get("path", project)), project)
        return list(dict.fromkeys([moved, file]))

    @cache
    def held(file: str) -> list[str]:
        picture, stamp = known.get(file, ("", ""))
        return [picture] if stamp == str(stamp_of(file)) else pictures_in(database, file)

    last = {file: picture for file, (picture, _) in known.items() if picture in wanted}
    found = {}
    for file, picture in last.items():
        if place := next((place for place in places(file) if picture in held(place)), None):
            found[place] = picture
    lost = set(wanted) - set(found.values())
    folders = [images, *(place for own in settings.get("folders", ()) for place in places(own))]
    for folder in filter(Path.is_dir, map(Path, filter(None, folders))):
        for file in map(str, images_under(folder)) if lost else ():
            if lost.intersection(held(file)[:1]):
                found[file] = held(file)[0]
        lost -= set(found.values())
    names = {picture: file for file, picture in last.items()}
    return found, sorted(names.get(picture, "one whose file was replaced") for picture in lost)

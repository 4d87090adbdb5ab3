"""A picture stays the same when its file is moved, copied, retouched or has its metadata edited.

Another picture in its file is not it: the labels stay with the one that has gone. Whenever the
pixels of a labelled file change, the user is asked.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from shotfit.common.errors import UnreadableImageError
from shotfit.common.files import stamp_of
from shotfit.common.streams import prefetched
from shotfit.datasets.projects import pictures_in
from shotfit.images.cloud import is_in_cloud
from shotfit.images.copies import thumbnail
from shotfit.images.decoding import content_digest
from shotfit.images.identity import picture_hash
from shotfit.images.pages import page_count
from shotfit.project.database import Database
from shotfit.project.labels import now

if TYPE_CHECKING:
    from shotfit.project.gallery import Gallery

Place = Literal["outside", "cloud", "away"]  # of a file that is not simply in the folders

_LABELLED = "SELECT picture FROM labels WHERE class >= 0"
_LEAST_CORRELATION, _MOST_TINT = 0.95, 24  # of a retouched picture's thumbnail with the earlier one
_LEAST_FILLED, _BLANK = 0.2, 12  # of a picture, by more than so many levels from its usual colour
_LONGEST_TICK = 2.1  # seconds, of a disk's clock


class File(NamedTuple):
    picture: str
    stamp: str
    digest: bytes  # of all its bytes
    hash: str  # of its pixels


def settled_stamp(path: str) -> str:
    """A file's stamp, once any further write would change it."""
    deadline = time.monotonic() + _LONGEST_TICK
    while (stamp := stamp_of(path)) and not stamp.is_settled() and time.monotonic() < deadline:
        time.sleep(0.01)
    return str(stamp)


def recorded(database: Database) -> dict[str, File]:
    """What each file held when it was last read."""

    def read(connection: sqlite3.Connection) -> dict[str, File]:
        rows = connection.execute("SELECT path, picture, stamp, digest, hash FROM files")
        # Most pictures have their hash as their id, and need only one string for both.
        return {
            os.fsdecode(path): File(id, stamp, digest, id if hash == id else hash)
            for path, id, stamp, digest, hash in rows
        }

    with database.lock:
        return dict(database.cached("files", read))


def places(database: Database) -> dict[str, Place]:
    """Where each file was at the last look, unless that was simply in the folders."""
    with database.reading() as connection:
        rows = connection.execute("SELECT path, place FROM files WHERE place IS NOT NULL")
        return {os.fsdecode(path): place for path, place in rows}


def labelled(database: Database) -> set[str]:
    with database.reading() as connection:
        return {picture for (picture,) in connection.execute(_LABELLED)}


def identify(
    database: Database, paths: Collection[str], progress: Callable[[int, int], object] | None = None
) -> dict[str, File]:
    """What those of the files that can be read hold now, which is recorded."""
    known = recorded(database) if paths else {}

    def read(path: str) -> tuple[str, File | None]:
        stamp = settled_stamp(path)
        if path in known and (known[path].stamp == stamp or is_in_cloud(path)):
            return path, known[path]
        with suppress(UnreadableImageError):
            file = File("", stamp, content_digest(path), picture_hash(path) or "")
            return path, file if file.hash and stamp == str(stamp_of(path)) else None
        return path, None

    files: dict[str, File] = {}
    for done, (path, file) in enumerate(prefetched(read, paths, 32), 1):
        files |= {path: file} if file else {}
        if progress:
            progress(done, len(paths))
    return files | record(database, {p: file for p, file in files.items() if not file.picture})


def record(database: Database, files: Mapping[str, File]) -> dict[str, File]:
    """Find the picture of each file by its hashes, or else add one."""
    if not files:
        return {}
    with database.lock:
        with database.writing(is_work=False) as connection:
            found = {path: _recorded(connection, path, file) for path, file in files.items()}
        database.cache.get("files", {}).update(found)
    return found


def _recorded(connection: sqlite3.Connection, path: str, file: File) -> File:
    name, hashes = os.fsencode(path), (file.digest.hex(), file.hash)
    query = "SELECT max(picture) FROM files WHERE path = ?"
    (earlier,) = connection.execute(query, (name,)).fetchone()
    owners = pictures_in(connection, path, *hashes)
    picture = earlier if earlier in owners else owners[0] if owners else file.hash
    new = picture, earlier, earlier and now()
    connection.execute("INSERT OR IGNORE INTO pictures VALUES (?, NULL, ?, ?)", new)
    rows = [(hash, picture) for hash in hashes]
    connection.executemany("INSERT OR IGNORE INTO hashes VALUES (?, ?)", rows)
    row = name, *(file := file._replace(picture=picture)), int(file.stamp.split()[0])
    connection.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, NULL)", row)
    return file


def reconcile(
    database: Database, files: dict[str, File], apart: Mapping[str, Place]
) -> dict[str, File]:
    """Given every file that there is, tell what was retouched from what was moved or replaced.

    `apart` has the places of those that are not simply in the folders, to be noted.
    """
    known, has_label = recorded(database), labelled(database)
    away: dict[str, Place] = {path: "away" for path in known if path not in files}
    _note_places(database, {path: apart[path] for path in apart if path in files} | away)
    with database.reading() as connection:
        changes = connection.execute(
            "SELECT new.id, old.id, old.thumbnail FROM pictures new JOIN pictures old "
            "ON new.replaces = old.id AND new.id != old.id"
        ).fetchall()
    paths = {file.picture: path for path, file in files.items()} if away or changes else {}
    # The last place of a picture that has gone is kept, to recognise it by.
    left = [(os.fsencode(p),) for p in away if known[p].picture in paths and not stamp_of(p)]
    unasked = [(new,) for new, old, _ in changes if old in paths or old not in has_label]
    retouched = {
        new: old
        for new, old, before in changes
        if old in has_label and old not in paths and new in paths and new not in has_label
        if before and _is_retouched(before, _thumbnail(paths[new])) and page_count(paths[new]) == 1
    }
    if left or unasked or retouched:
        with database.writing(is_work=False) as connection:
            database.cache.pop("files", None)
            connection.executemany("DELETE FROM files WHERE path = ?", left)
            connection.executemany("UPDATE pictures SET replaces = NULL WHERE id = ?", unasked)
            for new, old in retouched.items():
                for table in "files", "hashes":
                    query = f"UPDATE {table} SET picture = ? WHERE picture = ?"
                    connection.execute(query, (old, new))
                connection.execute("DELETE FROM pictures WHERE id = ?", (new,))
                query = "UPDATE pictures SET replaces = id, changed_at = ? WHERE id = ?"
                connection.execute(query, (now(), old))
    with database.lock:
        database.cache.pop("changes", None)
    same = {path: file for path, file in files.items() if file.picture in retouched}
    return files | {path: f._replace(picture=retouched[f.picture]) for path, f in same.items()}


def _note_places(database: Database, new: Mapping[str, Place]) -> None:
    old = places(database)
    paths = (path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
    if rows := [(new.get(path), os.fsencode(path)) for path in paths]:
        with database.writing(is_work=False) as connection:
            connection.executemany("UPDATE files SET place = ? WHERE path = ?", rows)


def changes(database: Database) -> dict[str, tuple[str, str]]:
    """For each picture in a file that has changed, the one that was there, and until when."""
    query = "SELECT id, replaces, changed_at FROM pictures WHERE replaces IS NOT NULL"
    return database.cached("changes", lambda c: {id: (old, at) for id, old, at in c.execute(query)})


def keep_thumbnails(database: Database, gallery: "Gallery", most: int | None = None) -> bool:
    """Note what the labelled pictures look like. False once none is left."""
    with database.reading() as connection:
        query = f"SELECT id FROM pictures WHERE thumbnail IS NULL AND id IN ({_LABELLED})"
        lacking = [id for (id,) in connection.execute(query)]
    files, paths = gallery.held, gallery.pictures.paths
    some = [paths[at] for at in gallery.present(lacking)[:most]]
    made = zip(some, prefetched(_thumbnail, some, 8), strict=True)
    rows = [(own, files[p].picture) for p, own in made if own and picture_hash(p) == files[p].hash]
    if rows:
        with database.writing(is_work=False) as connection:
            connection.executemany("UPDATE pictures SET thumbnail = ? WHERE id = ?", rows)
    return bool(rows)


def _thumbnail(path: str) -> bytes:
    with suppress(UnreadableImageError):
        return thumbnail(path).tobytes()
    return b""


def _is_retouched(before: bytes, after: bytes) -> bool:
    """Whether one thumbnail is the other, but for its brightness, its contrast or a turn."""
    if len(before) != len(after):
        return False
    side = round((len(before) / 3) ** 0.5)
    old, new = (np.frombuffer(own, np.uint8).reshape(side, side, 3) for own in (before, after))
    if np.ptp(old.mean((0, 1)) - new.mean((0, 1))) > _MOST_TINT:
        return False
    # In a night frame, or beside a colour chart, what a thumbnail hardly shows may be the subject.
    if np.mean(np.abs(old - np.median(old, (0, 1))).max(2) > _BLANK) < _LEAST_FILLED:
        return False
    first, second = (own.mean(2) - own.mean() for own in (old, new))
    turned = (np.rot90(own, turns) for own in (second, second.T) for turns in range(4))
    least = _LEAST_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second)
    return any((first * own).sum() > least for own in turned)

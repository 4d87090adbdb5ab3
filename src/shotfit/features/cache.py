"""Frozen image features that every command shares, so that an archive is encoded once."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from shotfit.common.errors import warn
from shotfit.common.files import cache_folder
from shotfit.common.streams import batches

LIMIT_BYTES = 4 * 2**30

_SCHEMA = "CREATE TABLE IF NOT EXISTS features (key BLOB NOT NULL UNIQUE, value BLOB NOT NULL)"
_PROJECTS = "CREATE TABLE IF NOT EXISTS projects (path BLOB PRIMARY KEY)"
_USED_BYTES = """
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_NEXT_ROW = "SELECT coalesce(max(rowid), 0) + 1 FROM features"
_BETWEEN = "SELECT key, value FROM features WHERE rowid BETWEEN ? AND ?"
_MOST_KEYS = 900  # in one query, which is within the limit of every SQLite


def key_of(digest: bytes, part: str) -> bytes:
    """For one part of the features of the image with this digest."""
    return hashlib.sha256(digest + part.encode()).digest()


class FeatureCache:
    """Bytes by key. It connects anew for each call, so its file can be deleted at any time."""

    def __init__(self, path: Path | None = None, limit: int | None = None) -> None:
        self.path = path or cache_folder() / "features-1.sqlite"
        self.limit = LIMIT_BYTES if limit is None else limit
        self._has_failed = False
        self._lock = threading.RLock()  # quicker than SQLite's own, which waits by sleeping

    def find(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The values of those keys that are there."""
        if keys and not self._has_failed:
            with self._giving_up_on_failure(), self._connected() as database:
                return dict(_select(database, "key, value", keys))
        return {}

    def find_parts(
        self, digests: Iterable[bytes], parts: Sequence[str]
    ) -> dict[bytes, list[bytes]]:
        """These parts of the features, by digest, for those images that have them all."""
        keys = {digest: [key_of(digest, part) for part in parts] for digest in digests}
        found = self._runs_from([own[0] for own in keys.values()], len(parts))
        begun = chain.from_iterable(own for own in keys.values() if own[0] in found)
        found |= self.find([key for key in begun if key not in found])
        whole = (digest for digest in keys if all(key in found for key in keys[digest]))
        return {digest: [found[key] for key in keys[digest]] for digest in whole}

    def _runs_from(self, keys: Sequence[bytes], length: int) -> dict[bytes, bytes]:
        """Each of these entries and those stored next, as an image's other parts usually are.

        One search of the index then serves for all the parts, and the file is read in order.
        """
        found: dict[bytes, bytes] = {}
        if keys and not self._has_failed:
            with self._giving_up_on_failure(), self._connected() as database:
                for (first,) in sorted(_select(database, "rowid", keys)):
                    found.update(database.execute(_BETWEEN, (first, first + length - 1)))
        return found

    def note_model(self, model: str, parts: Sequence[str]) -> None:
        """Lets the id in a prediction file lead to its features, without the model or torch."""
        self._add({key_of(b"model", model): "\n".join(parts).encode()}, lambda _: True)

    def parts_read_by(self, model: str) -> list[str]:
        found = self.find([key := key_of(b"model", model)])
        return found[key].decode().split("\n") if found else []

    def note_project(self, project: Path) -> None:
        """Lets an archive that has moved far away be told of its project."""
        with self._giving_up_on_failure(), self._connected() as database:
            database.execute("INSERT OR IGNORE INTO projects VALUES (?)", (os.fsencode(project),))

    def projects(self) -> list[Path]:
        """Those that have been noted, and are still there."""
        if self.path.exists():
            with self._giving_up_on_failure(), self._connected() as database:
                paths = (
                    os.fsdecode(path) for (path,) in database.execute("SELECT * FROM projects")
                )
                return list(map(Path, filter(os.path.lexists, paths)))
        return []

    def writer(
        self, needed: Callable[[], Iterable[bytes]] = tuple
    ) -> Callable[[Mapping[bytes, bytes]], None]:
        """Stores the entries of one pass over some images.

        A full cache drops its oldest entries, but none that the pass has stored or has `needed`.
        Once only those are left it takes no more, so an archive larger than the cache finds most
        of it useful the next time.
        """
        first: int | None = None  # the row at which this pass's entries begin
        spare: Iterator[list[tuple[int]]] | None = None

        def has_room(database: sqlite3.Connection) -> bool:
            nonlocal first, spare
            if first is None:
                (first,) = database.execute(_NEXT_ROW).fetchone()
            while database.execute(_USED_BYTES).fetchone()[0] > self.limit:
                if spare is None:
                    kept = set(_select(database, "rowid", needed()))
                    rows = database.execute("SELECT rowid FROM features WHERE +rowid < ?", (first,))
                    oldest = sorted(row for row in rows if row not in kept)
                    spare = batches(oldest, 1 + len(oldest) // 10)
                if not (dropped := next(spare, None)):
                    return False
                database.executemany("DELETE FROM features WHERE rowid = ?", dropped)
            return True

        return lambda entries: self._add(entries, has_room)

    def _add(
        self, entries: Mapping[bytes, bytes], has_room: Callable[[sqlite3.Connection], bool]
    ) -> None:
        if entries and not self._has_failed:
            with self._giving_up_on_failure(), self._connected() as database:
                if has_room(database):
                    query = "INSERT OR IGNORE INTO features VALUES (?, ?)"
                    database.executemany(query, entries.items())

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock, closing(sqlite3.connect(self.path, timeout=60)) as database, database:
            database.execute("PRAGMA page_size = 16384")  # five features a page, with little waste
            database.execute(_SCHEMA)
            database.execute(_PROJECTS)
            yield database

    @contextmanager
    def _giving_up_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            self._has_failed = True
            warn(
                f"Going on without the feature cache {self.path} ({error}). It only spares "
                "reading pictures twice, and is safe to delete."
            )


def _select(database: sqlite3.Connection, columns: str, keys: Iterable[bytes]) -> Iterator[Any]:
    for some in batches(keys, _MOST_KEYS):
        marks = ",".join("?" * len(some))
        yield from database.execute(f"SELECT {columns} FROM features WHERE key IN ({marks})", some)

"""A cache of files' hashes, by path and stamp, so that an unchanged file need not be opened."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from shotfit.common.files import StrPath, cache_folder, stamp_of

# The whole path, and the stamp. That is None while another write might not change it.
Key = tuple[bytes, str | None]

AT_ONCE = 256  # keys, which is within every SQLite's limit on a query

_MOST_WRITES = 4_000_000  # that are remembered; a file takes two
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS files (
        path BLOB PRIMARY KEY, stamp TEXT, digest BLOB, fingerprint TEXT
    );
    CREATE INDEX IF NOT EXISTS by_fingerprint ON files (fingerprint);
"""
_MERGE = """
    REPLACE INTO files
    SELECT :path, :stamp,
        coalesce(nullif(:digest, x''), digest, x''),
        coalesce(nullif(:fingerprint, ''), fingerprint, '')
    FROM (SELECT 1) LEFT JOIN files ON path = :path AND stamp = :stamp
"""
_FORGET = "DELETE FROM files WHERE rowid <= (SELECT max(rowid) FROM files) - ?"


class Hashes(NamedTuple):
    """Either is empty if it is not known."""

    digest: bytes = b""  # of all the file's bytes
    fingerprint: str = ""  # of its picture


def key_of_file(path: StrPath) -> Key | None:
    """None if there is no such file. Take it before the file is read."""
    if not (stamp := stamp_of(path)):
        return None
    return os.fsencode(os.path.abspath(path)), str(stamp) if stamp.is_settled() else None  # noqa: PTH100


def look_up(keys: Sequence[Key | None]) -> list[Hashes]:
    """For each of up to `AT_ONCE` files, what is known of it as it is now."""
    found: dict[Key | None, Hashes] = {}
    if paths := [key[0] for key in keys if key and key[1]]:
        with suppress(sqlite3.Error, OSError), _connected() as database:
            query = f"SELECT * FROM files WHERE path IN ({','.join('?' * len(paths))})"
            for path, stamp, digest, fingerprint in database.execute(query, paths):
                if stamp:
                    found[path, stamp] = Hashes(digest, fingerprint)
    unknown = Hashes()
    return [found.get(key, unknown) for key in keys]


def remember(files: Mapping[Key, Hashes]) -> None:
    """Add to what is known. A cache that fails costs only time."""
    rows = [{"path": key[0], "stamp": key[1], **own._asdict()} for key, own in files.items()]
    if rows:
        with suppress(sqlite3.Error, OSError), _connected() as database:
            database.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}")
            database.executemany(_MERGE, rows)
            database.execute(_FORGET, (_MOST_WRITES,))


def last_paths(fingerprints: Iterable[str]) -> list[list[str]]:
    """For each picture, the files in which it has been seen, the latest first."""
    query = "SELECT path FROM files WHERE fingerprint = nullif(?, '') ORDER BY rowid DESC"
    with suppress(sqlite3.Error, OSError), _connected() as database:
        seen = (database.execute(query, (mark,)) for mark in fingerprints)
        return [[os.fsdecode(path) for (path,) in rows] for rows in seen]
    return []


@contextmanager
def _connected() -> Iterator[sqlite3.Connection]:
    (folder := cache_folder()).mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(folder / "files-1.sqlite", timeout=60)) as database, database:
        yield database

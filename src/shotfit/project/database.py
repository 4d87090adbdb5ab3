"""The project's file while it is open: its lock, its transactions and its backups."""

import filecmp
import itertools
import json
import os
import shutil
import sqlite3
import threading
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import filelock

from shotfit.common.errors import ShotfitError, flag, in_app, warn
from shotfit.common.files import cannot_write, check_writable, remove_drafts, write_atomically
from shotfit.datasets import projects
from shotfit.project import format1

Value = TypeVar("Value")

BACKUPS = 5


class Database:
    """Opens the file, or makes it, and keeps every other program from doing so.

    Attributes:
        lock: Held for each transaction, and by whoever needs several to see one state.
        cache: What has been read from the file. It is emptied if another is put in its place.
        loads: Rises each time that happens.
        revision: Rises with each change to the user's work.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.side = path, projects.side_folder(path)
        self.lock = threading.RLock()
        self.cache: dict[object, Any] = {}
        self.loads = self.revision = 0
        self._connection: sqlite3.Connection | None = None
        self._claim = _claim(path)
        try:
            if not os.path.lexists(path):
                self._create()
            self._load()
        except BaseException:
            self._release()
            raise
        for scratch in self.side.glob("scratch-*"):  # that a kill has left
            shutil.rmtree(scratch, ignore_errors=True)
        remove_drafts(self.side)
        self.back_up()

    def close(self) -> None:
        with self.lock:
            if self._claim.is_locked:
                self.back_up()
                self._release()
                with suppress(OSError):
                    self.side.rmdir()  # if it is empty

    def cached(self, key: object, read: Callable[[sqlite3.Connection], Value]) -> Value:
        with self.lock:
            if key not in self.cache:
                with self.reading() as connection:
                    self.cache[key] = read(connection)
            value: Value = self.cache[key]
            return value

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self.lock:
            if self._connection:
                yield self._connection
                return
            try:
                with projects.transaction(self.path) as self._connection:
                    yield self._connection
            finally:
                self._connection = None

    @contextmanager
    def writing(self, is_work: bool = True, **settings: object) -> Iterator[sqlite3.Connection]:
        """Only onto the file as it was last read, so that even without the lock nothing is lost."""
        settings["written"] = token = uuid.uuid4().hex
        settings |= {"edition": token[:6]} if is_work else {}
        with self.lock:
            if not self._claim.is_locked:
                raise ShotfitError(f"{self.path} has been closed. Open it again.")
            with self.reading() as connection:
                if self._is_replaced(connection):
                    raise ShotfitError(f"{self.path} was replaced just now. Look, and try again.")
                rows = [(name, json.dumps(value)) for name, value in settings.items()]
                connection.executemany("REPLACE INTO settings VALUES (?, ?)", rows)
                yield connection
            self.settings |= settings
            self.revision += is_work

    def set(self, is_work: bool = False, **settings: object) -> None:
        """Store those of the settings that are new."""
        if any(self.settings.get(name) != value for name, value in settings.items()):
            with self.writing(is_work, **settings):
                pass

    def refresh(self) -> None:
        """If another file has been put in its place, such as a backup, go on from that."""
        with self.lock:
            with self.reading() as connection:
                is_replaced = self._is_replaced(connection)
            if is_replaced and self._claim.is_locked:
                self._load()

    def back_up(self) -> None:
        """Keep a copy, unless the work is as in one of the copies."""
        with self.lock:
            kept, ending = projects.backups(self.path), f"{self.settings.get('edition')}"
            if "edition" not in self.settings or any(copy.stem.endswith(ending) for copy in kept):
                return
            now = datetime.now(UTC).strftime("%Y-%m-%d %H.%M.%S.%f")[:-3]
            try:
                with projects.transaction(self.path, verify=True):
                    pass
                self._copy(self.folder() / f"backup {now} {ending}{projects.SUFFIX}")
                for old in kept[BACKUPS - 1 :]:
                    old.unlink()
            except (ShotfitError, OSError) as error:
                warn(f"No backup was made. {error}")

    def folder(self) -> Path:
        """`side`, made if need be, and open to nobody who cannot read the project."""
        try:
            mode = self.path.stat().st_mode & 0o066
            self.side.mkdir(0o700, exist_ok=True)
        except OSError as error:
            raise cannot_write(self.side, error) from error
        with suppress(OSError):  # It is another user's, or the drive has no permissions.
            self.side.chmod(0o700 | mode | (mode & 0o044) >> 2)
        return self.side

    def _is_replaced(self, connection: sqlite3.Connection) -> bool:
        return projects.settings_in(connection).get("written") != self.settings.get("written")

    def _create(self) -> None:
        # Under another name, the backups of a project that was deleted are not rotated away.
        old = projects.backups(self.path)
        if kept := [backup.rename(backup.with_name(f"earlier {backup.name}")) for backup in old]:
            way = in_app("press “Go back to a backup”, in Settings", f"copy {kept[0]} over it")
            warn(f"{self.path} is new. To go on with the earlier one, {way}.")
        with closing(sqlite3.connect(":memory:")) as connection:
            _create_tables(connection)
            connection.commit()
            write_atomically(self.path, connection.serialize())

    def _load(self) -> None:
        with projects.transaction(self.path, verify=True) as connection:
            is_old = projects.pragma(connection, "user_version") == 1
        if is_old:
            names = (Path(f"{self.path}.format-1{'+' * more}") for more in itertools.count())
            self._copy(next(n for n in names if not n.exists() or filecmp.cmp(n, self.path, False)))
        with projects.transaction(self.path) as connection:
            if is_old:
                format1.migrate(connection, _create_tables)
            self.settings = projects.settings_in(connection)
        self.cache.clear()
        self.loads, self.revision = self.loads + 1, self.revision + 2  # as after a missed step

    def _copy(self, copy: Path) -> None:
        write_atomically(copy, self.path.read_bytes(), self.path.stat().st_mode & 0o777)

    def _release(self) -> None:
        with suppress(OSError):  # Windows refuses, and there the release removes it.
            Path(self._claim.lock_file).unlink()
        self._claim.release()


def _create_tables(connection: sqlite3.Connection) -> None:
    """One by one, because a script would commit the transaction that it is in."""
    for statement in Path(__file__).with_name("schema.sql").read_text("utf-8").split(";\n"):
        connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {int.from_bytes(projects.MARK)}")
    connection.execute(f"PRAGMA user_version = {projects.FORMAT}")


def _claim(path: Path) -> filelock.BaseFileLock:
    """The lock lies beside the project, where every user and machine sees it. A kill frees it."""
    check_writable(path)
    marker = path.with_name(f".shotfit-{zlib.crc32(os.fsencode(path.name)):08x}.lock")
    lock = filelock.FileLock(marker, timeout=0, mode=0o666, thread_local=False)  # for any user
    try:
        lock.acquire()
    except (filelock.Timeout, PermissionError) as error:
        raise ShotfitError(
            f"{path} is already open in another shotfit, perhaps another user's. Use that one, "
            f"stop it, or give another file with {flag('project')}."
        ) from error
    except OSError as error:
        raise cannot_write(path, error) from error
    return lock

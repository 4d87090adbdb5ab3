"""What the app remembers between starts: the latest projects, and the user's name."""

import json
import threading
import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from shotfit.app.instance import private_folder
from shotfit.common.errors import ShotfitError
from shotfit.common.files import write_atomically

MOST = 20  # projects
_lock = threading.Lock()


class Entry(BaseModel):
    path: str
    folders: list[str]
    opened_at: float


class Memory(BaseModel):
    """It holds no work, so one that is lost or damaged is simply begun again."""

    user: str = ""
    projects: list[Entry] = []


def read() -> Memory:
    with suppress(OSError, ValueError, ShotfitError):
        return Memory.model_validate(json.loads(_file().read_bytes()))
    return Memory()


def remember(path: Path, folders: list[str]) -> None:
    entry = Entry(path=str(path), folders=folders, opened_at=time.time())
    with _lock:
        memory = read()
        others = [own for own in memory.projects if own.path != entry.path]
        _write(memory, projects=[entry, *others][:MOST])


def forget(path: str) -> None:
    with _lock:
        memory = read()
        _write(memory, projects=[own for own in memory.projects if own.path != path])


def name_user(user: str) -> None:
    with _lock:
        _write(read(), user=user)


def _write(memory: Memory, **changes: object) -> None:
    with suppress(ShotfitError):
        content = json.dumps(memory.model_copy(update=changes), default=vars)
        write_atomically(_file(), content.encode(), 0o600)


def _file() -> Path:
    return private_folder() / "recent.json"

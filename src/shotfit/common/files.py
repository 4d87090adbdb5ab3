"""Writing files so that a failure never damages what was there."""

import contextlib
import errno
import filecmp
import itertools
import os
import stat
import sys
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import platformdirs

from shotfit.common.errors import ShotfitError, warn

StrPath = str | os.PathLike[str]

_MOST_ON_WINDOWS = 259  # characters of a whole path, unless long ones have been turned on


def cannot_write(path: Path, error: OSError) -> ShotfitError:
    cause, remedy = error.strerror or error, "Choose another place"
    if is_too_long(path, error):
        cause, remedy = "the path is too long", "Choose a shorter one"
    elif isinstance(error, PermissionError):  # which is all that Windows says of an open file
        remedy = "If another program has it open, close it there, or else choose another place"
    return ShotfitError(f"Cannot write {path}: {cause}. {remedy}.")


def is_too_long(path: Path, error: OSError) -> bool:
    """Whether that is why it could not be written. Windows says only that it is not found."""
    if sys.platform == "win32" and error.errno in (errno.ENOENT, errno.EINVAL):
        written = os.path.abspath(error.filename2 or error.filename or path)  # noqa: PTH100
        return len(written) > _MOST_ON_WINDOWS or len(path.name) > 255
    return error.errno == errno.ENAMETOOLONG


def check_writable(path: Path) -> None:
    """Fail now rather than after the long work that produces `path`."""
    try:
        if path.is_dir():
            raise ShotfitError(f"Cannot write {path}: it is a folder. Give a file name.")
        if path.exists() and not path.is_file():
            raise ShotfitError(
                f"Cannot write {path}: it is not an ordinary file. Give a file name."
            )
        if not path.parent.is_dir():
            raise ShotfitError(f"Cannot write {path}: there is no folder {path.parent}. Create it.")
        (trial := draft_of(path)).touch(exist_ok=False)
        trial.unlink()
    except OSError as error:
        raise cannot_write(path, error) from error


def write_atomically(
    path: Path,
    content: bytes,
    mode: int | None = None,
    is_replaceable: Callable[[Path], bool] = lambda _: True,
) -> None:
    """A file keeps its permissions. A new one has at most those of `mode`."""
    check_writable(path)
    draft = draft_of(path)
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode or 0o666)) as file:
            keep_permissions(draft, path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        put_in_place(draft, path, is_replaceable)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        draft.unlink(missing_ok=True)


def keep_permissions(draft: Path, path: Path) -> None:
    """Let nobody read the draft who may not read the file that it will replace."""
    with contextlib.suppress(OSError):  # There is no such file, or the drive has no permissions.
        draft.chmod(stat.S_IMODE(path.stat().st_mode) | stat.S_IWUSR)


def put_in_place(draft: Path, path: Path, is_replaceable: Callable[[Path], bool]) -> None:
    """Rename a finished draft, after setting aside a file that must not be overwritten."""
    is_there = path.exists() and path.stat().st_size
    if is_there and not (filecmp.cmp(draft, path, shallow=False) or is_replaceable(path)):
        set_aside(path)
    draft.replace(path)


def set_aside(path: Path) -> None:
    numbers = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (path.with_name(f"{path.stem}.earlier{number}{path.suffix}") for number in numbers)
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    warn(f"{path} was already there and may hold your work, so it is kept as {kept}.")


def draft_of(path: Path) -> Path:
    return path.with_name(f".{_code(path)}{uuid.uuid4().hex[:24]}.tmp")


def _code(path: Path) -> str:
    return f"{zlib.crc32(os.fsencode(path.name)):08x}"


def remove_drafts(folder: Path, of: Path | None = None) -> None:
    """Clear away what a killed writer left: of one file, or of all. Only their next writer may."""
    digit = "[0-9a-f]"
    for draft in folder.glob(f".{_code(of) if of else digit * 8}{digit * 24}.tmp"):
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def only_writer(path: Path, name: Path | None = None) -> Iterator[None]:
    """Refuse a second writer of `path`, which messages call `name`. A kill frees it at once."""
    import filelock

    real = Path(os.path.realpath(path))
    marker = real.with_name(f".shotfit-{_code(real)}.lock")
    lock = filelock.FileLock(marker, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise ShotfitError(
            f"Another shotfit is writing {name or path}. Wait for it, or choose another place."
        ) from error
    except OSError as error:
        raise cannot_write(name or path, error) from error
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Windows refuses, and there the release removes it.
            marker.unlink()
        lock.release()


def cache_folder() -> Path:
    """Where shotfit keeps what it can make again."""
    folder = os.environ.get("SHOTFIT_CACHE") or platformdirs.user_cache_dir("shotfit", False)
    return Path(folder).expanduser()


class Stamp(NamedTuple):
    """What changes whenever a file does, and takes no reading. Times are in nanoseconds."""

    size: int
    modified: int
    changed: int
    inode: int

    def __str__(self) -> str:
        return f"{self.size} {self.modified} {self.changed} {self.inode}"

    def is_settled(self) -> bool:
        """Whether the disk's clock has ticked since, so that another write would show."""
        tick = 20_000_000 if self.modified % 10**9 or self.changed % 10**9 else 2 * 10**9
        now = time.time_ns()
        return min(abs(now - self.modified), abs(now - self.changed)) > tick


def stamp_of(path: StrPath) -> Stamp | None:
    try:
        facts = os.stat(path)  # noqa: PTH116 (a Path for each file of an archive costs seconds)
    except (OSError, ValueError):
        return None
    changed = _change_time(path) or facts.st_ctime_ns
    return Stamp(facts.st_size, facts.st_mtime_ns, changed, facts.st_ino)


if sys.platform == "win32":
    import ctypes
    from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

    _READ_ATTRIBUTES, _SHARE_ALL, _OPEN_EXISTING, _BASIC_INFO = 0x80, 7, 3, 0
    _FOLDERS_TOO, _NO_RECALL = 0x2000000, 0x100000
    _TICKS_UNTIL_1970 = 116_444_736_000_000_000  # of 100 ns, from 1601
    _KERNEL = ctypes.WinDLL("kernel32")
    _KERNEL.CreateFileW.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
    _KERNEL.CreateFileW.restype = HANDLE

    def _change_time(path: StrPath) -> int:
        """Windows keeps one, but Python gives the time of creation for it. 0 if there is none."""
        opening = _READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, _FOLDERS_TOO | _NO_RECALL
        handle = HANDLE(_KERNEL.CreateFileW(os.fspath(path), *opening, None))
        if handle.value == HANDLE(-1).value:
            return 0
        info = (ctypes.c_int64 * 5)()  # created, accessed, written, changed, attributes
        _KERNEL.GetFileInformationByHandleEx(handle, _BASIC_INFO, info, ctypes.sizeof(info))
        _KERNEL.CloseHandle(handle)
        return 100 * max(0, int(info[3]) - _TICKS_UNTIL_1970)

else:

    def _change_time(path: StrPath) -> int:
        return 0  # `st_ctime` is that.

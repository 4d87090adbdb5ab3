"""The one rule for where an output may go, and what it may replace.

Every function that writes to a place of the user's choosing applies it, so it is the same from
Python, the commands and the app. A file shows by its own content whether shotfit wrote it.
"""

import mmap
import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from shotfit.common.errors import ShotfitError
from shotfit.common.files import StrPath, check_writable, remove_drafts, write_atomically
from shotfit.images.formats import is_image
from shotfit.images.libraries import library_of

DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|\Z)", re.IGNORECASE)
"""The names that Windows keeps for itself, with any extension."""


def check_output(path: Path | None, *inputs: StrPath | None) -> None:
    """Refuse a place that must not or cannot be written. Call it before any long work.

    `inputs` are the files that the work reads. None is passed over, there and as `path`.
    """
    if path is None:
        return
    _check_place(path)
    check_writable(path)
    if is_image(path):
        what = "is an image" if path.exists() else "is the name of an image"
        raise ShotfitError(f"{path} {what}, which shotfit never replaces. Give another name.")
    for source in filter(None, inputs):
        if _is_same(path, source):
            alias = "" if Path(source) == path else f", as {source}"
            raise ShotfitError(
                f"Cannot write {path}: this command also reads it{alias}. Write to another file."
            )
    if starts_with(b"SQLite format 3\0", path):  # It may be open, so it cannot be set aside.
        raise ShotfitError(f"{path} is a project or another database. Give another name.")
    remove_drafts(path.parent, of=path)


def write_output(path: Path, content: bytes, is_ours: Callable[[Path], bool] | None = None) -> None:
    """Write a whole file. One that is there is set aside, with a warning, unless `is_ours`."""
    check_output(path)
    write_atomically(path, content, is_replaceable=is_ours or (lambda _: False))


def check_outside(folder: Path, archive: Iterable[StrPath]) -> None:
    """Refuse to put copies within any of the archive's folders."""
    _check_place(folder)
    real = Path(os.path.realpath(folder))
    for own in archive:
        if any(_is_same(place, own) for place in (real, *real.parents)):
            raise ShotfitError(
                f"{folder} is inside the archive {own}, which would then hold every picture "
                "twice. Give a folder outside it."
            )


def starts_with(mark: bytes | tuple[bytes, ...], path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(64).startswith(mark)
    return False


def holds(mark: bytes, path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.rfind(mark) >= 0


def _check_place(path: Path) -> None:
    if sys.platform == "win32" and (DEVICE.match(path.name) or set(path.name) & set('<>:"|?*')):
        raise ShotfitError(f"Windows allows no file named {path.name}. Give another name.")
    if library := library_of(path):
        raise ShotfitError(
            f"{path} is inside {library}, where only its photo program may write. Give a place "
            "outside it."
        )


def _is_same(path: Path, other: StrPath) -> bool:
    try:
        return path.samefile(other)
    except OSError:  # One is yet to be written.
        return os.path.realpath(path) == os.path.realpath(other)

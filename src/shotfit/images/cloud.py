"""Files that a cloud drive lists, but keeps off the disk. Opening one would download it."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from shotfit.common.files import StrPath

NOT_HERE = "it is in a cloud drive, and not on this disk. Have the drive keep it on this computer."

_OFFLINE, _RECALL_ON_OPEN, _RECALL_ON_DATA_ACCESS = 0x1000, 0x40000, 0x400000  # on Windows
_DATALESS = 0x40000000  # on macOS
_PLACEHOLDER = re.compile(r"\.(.+)\.icloud", re.DOTALL)  # what iCloud left until macOS 14
_BLOCK = 2**20  # bytes
_PATIENCE = 120  # seconds, for iCloud to replace a placeholder

_downloaded: set[str] = set()  # Some servers leave the mark on a file that they have given out.


def is_in_cloud(path: StrPath) -> bool:
    """Whether the file's content is elsewhere. It opens nothing."""
    try:
        facts = os.stat(path)  # noqa: PTH116 (a Path for each file of an archive costs seconds)
    except (OSError, ValueError):
        folder, name = os.path.split(path)
        return os.path.lexists(Path(folder, f".{name}.icloud"))
    recall = _OFFLINE | _RECALL_ON_OPEN | _RECALL_ON_DATA_ACCESS
    is_marked = (
        getattr(facts, "st_file_attributes", 0) & recall
        or getattr(facts, "st_flags", 0) & _DATALESS
    )
    return bool(is_marked) and os.path.realpath(path) not in _downloaded


def real_name(name: str) -> str:
    """The name of the file that a placeholder stands for. Any other name stays as it is."""
    return found[1] if (found := _PLACEHOLDER.fullmatch(name)) else name


def download(
    files: Sequence[StrPath], progress: Callable[[int, int], object] = lambda done, total: None
) -> dict[str, str]:
    """Have their drives fetch these files. Returns the reason for each one that failed."""
    failed = {}
    for done, file in enumerate(map(Path, files)):
        progress(done, len(files))
        try:
            if is_in_cloud(file) and not file.exists():
                _replace_placeholder(file)
            with file.open("rb") as content:
                while content.read(_BLOCK):
                    pass
            _downloaded.add(os.path.realpath(file))
        except OSError as error:
            failed[str(file)] = f"{error.strerror or error}."
    progress(len(files), len(files))
    return failed


def _replace_placeholder(file: Path) -> None:
    if sys.platform != "darwin":
        raise OSError("only the Mac that is signed in to its iCloud can download it")
    asked = subprocess.run(["/usr/bin/brctl", "download", file.absolute()], capture_output=True)
    deadline = time.monotonic() + _PATIENCE
    while not file.exists():
        if asked.returncode or time.monotonic() > deadline:
            raise OSError("iCloud did not send it. Choose Download Now for it in the Finder")
        time.sleep(0.1)

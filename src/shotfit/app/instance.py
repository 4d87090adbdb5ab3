"""One app for each user: how a second start finds it, and how a browser is sent to it."""

import http.client
import json
import os
import socket
import tempfile
import threading
import webbrowser
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import filelock

from shotfit.common.errors import ShotfitError
from shotfit.common.files import cache_folder, write_atomically

_REDIRECT = '<meta http-equiv="refresh" content="0; url={0}"><a href="{0}">Open shotfit</a>'
_PATIENCE = 20  # seconds for the app that is running to show that it still answers


def private_folder() -> Path:
    """This user's alone, even where several share a cache."""
    name = f"shotfit-app-{zlib.crc32(os.fsencode(Path.home())):08x}"
    for folder in cache_folder() / name, Path(tempfile.gettempdir(), name):
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            facts = folder.lstat()
            if os.name == "nt" or (facts.st_uid == os.getuid() and not facts.st_mode & 0o077):
                return folder.absolute()
    raise ShotfitError(f"Cannot make a folder that only you can read in {cache_folder()}.")


@contextmanager
def claim(address: str) -> Iterator[str | None]:
    """Be this user's app until the block ends, or else get the address of the one that is.

    The record counts only while its writer holds the lock, which a kill frees. So nothing is ever
    sent to a port that has since gone to another program.
    """
    record = private_folder() / f"{zlib.crc32(socket.gethostname().encode()):08x}.address"
    with ExitStack() as stack:
        with filelock.FileLock(record.with_suffix(".starting")):
            try:
                stack.enter_context(filelock.FileLock(record.with_suffix(".running"), timeout=0))
            except filelock.Timeout:
                running = record.read_text("ascii") if record.exists() else None
            else:
                running = None
                write_atomically(record, address.encode(), 0o600)
                remove_redirects("*")
        yield running


def hand_over(address: str, opening: Mapping[str, Any]) -> dict[str, Any] | None:
    """Have the running app open something. None if it does not answer, as when it is closing.

    Raises:
        ShotfitError: It refused.
    """
    url = urlsplit(address)

    def ask(name: str, timeout: float | None, **arguments: object) -> Any:
        with closing(http.client.HTTPConnection(url.netloc, timeout=timeout)) as connection:
            connection.request("POST", f"{url.path}api/{name}", json.dumps(arguments))
            answer = json.load(response := connection.getresponse())
        if response.status != 200:
            raise ShotfitError(answer["error"])
        return answer

    with suppress(OSError, http.client.HTTPException, json.JSONDecodeError):
        ask("recent", _PATIENCE)
        return dict(ask("open_project", None, opening=opening, is_command=True))
    return None


def open_browser(address: str) -> threading.Thread:
    """By way of a file that only this user can read, since all can read a command line."""
    page = _redirects_folder() / f"shotfit-open-{urlsplit(address).port}.html"
    write_atomically(page, _REDIRECT.format(address).encode(), 0o600)
    # Some browsers do not return until they are closed.
    thread = threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True)
    thread.start()
    return thread


def remove_redirects(port: int | str) -> None:
    with suppress(OSError, ShotfitError):
        for page in _redirects_folder().glob(f"shotfit-open-{port}.html"):
            page.unlink()


def _redirects_folder() -> Path:
    """A browser from Snap or Flatpak reads only the home folder, and nothing hidden in it."""
    home = Path.home()
    return home if (home / "snap").is_dir() or (home / ".var/app").is_dir() else private_folder()

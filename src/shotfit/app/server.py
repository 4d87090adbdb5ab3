"""Serving a project to the browser on this computer, and to nothing else."""

import os
import secrets
import socket
import threading
import webbrowser
import zlib
from contextlib import suppress
from pathlib import Path

import uvicorn

from shotfit.app import routes, transfers
from shotfit.app.calls import application
from shotfit.app.guard import Guard
from shotfit.common.errors import ShotfitError, flag
from shotfit.common.files import cache_folder, write_atomically
from shotfit.project import Field, Project

LOOPBACK = "127.0.0.1"
_DOOR = '<meta http-equiv="refresh" content="0; url={0}"><a href="{0}">Open shotfit</a>'


class Server:
    """Takes its port at once, so that a browser sent to `address` waits for `run`.

    Args:
        port: 0 takes any that is free.

    Raises:
        ShotfitError: The port is in use.
    """

    def __init__(self, port: int = 0) -> None:
        try:
            self._socket = socket.create_server((LOOPBACK, port))
        except OSError as error:
            raise ShotfitError(
                f"Cannot use port {port}: another program has it, or it is reserved. "
                f"Give another with {flag('port')}, or leave that out to take a free one."
            ) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._port, self._token = self._socket.getsockname()[1], secrets.token_urlsafe(24)
        self.address = f"http://{LOOPBACK}:{self._port}/{self._token}/"
        self._server: uvicorn.Server | None = None
        self._door: Path | None = None

    def open_browser(self, project: Project) -> None:
        """By way of a file that only this user can read, since all can read a command line."""
        # A browser in a sandbox reads only the home folder, and nothing hidden in it.
        is_home = project.path.is_relative_to(Path.home())
        folder = project.database.folder() if is_home else cache_folder()
        folder.mkdir(parents=True, exist_ok=True)
        self._door = folder.absolute() / f"open-{zlib.crc32(os.fsencode(project.path)):08x}.html"
        self._door.unlink(missing_ok=True)
        page = _DOOR.format(self.address)
        write_atomically(self._door, page.encode(), 0o600)
        # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=[self._door.as_uri()], daemon=True).start()

    def run(self, field: Field) -> None:
        """Until Ctrl+C, or `stop`."""
        app = application([*routes.ROUTES, *transfers.ROUTES], f"/{self._token}")
        app.state.project = field.project
        guarded = Guard(app, self._port, self._token)
        settings = uvicorn.Config(
            guarded,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(settings)
        with suppress(KeyboardInterrupt):
            self._server.run([self._socket])

    def stop(self) -> None:
        if self._server:
            self._server.should_exit = True

    def close(self) -> None:
        self._socket.close()
        if self._door:
            self._door.unlink(missing_ok=True)

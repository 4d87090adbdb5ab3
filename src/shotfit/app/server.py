"""Serving the home page and the open projects to this computer's browser, and to nothing else."""

import re
import secrets
import socket
from contextlib import suppress

import uvicorn
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from shotfit.app import chooser, colleague, finishing, head_start, home, jobs, routes, settings
from shotfit.app.calls import application
from shotfit.app.guard import Guard
from shotfit.common.errors import ShotfitError, flag
from shotfit.pages.page import WEB

LOOPBACK = "127.0.0.1"


def _home_page(_: Request) -> Response:
    return FileResponse(WEB / "home" / "index.html")


def _closed(_: Request) -> Response:
    raise ShotfitError("This project has been closed, with all of its work saved. Press Home.")


_EVERYWHERE = [Route("/home", _home_page), *home.ROUTES, *chooser.ROUTES]
_AT_HOME = [Route("/", _home_page), *_EVERYWHERE, Route("/{_:path}", _closed, methods=["POST"])]
_IN_A_PROJECT = [
    *(*routes.ROUTES, *_EVERYWHERE, *settings.ROUTES, *jobs.ROUTES),
    *(*head_start.ROUTES, *finishing.ROUTES, *colleague.ROUTES),
]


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
        self.port, self._token = self._socket.getsockname()[1], secrets.token_urlsafe(24)
        self.address = f"http://{LOOPBACK}:{self.port}/{self._token}/"
        self.home = home.Home(self.stop)
        config = uvicorn.Config(
            Guard(self._answer, self.port, self._token),
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Until Ctrl+C, or `stop`."""
        self.home.has_served = True
        with suppress(KeyboardInterrupt):
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True

    def close(self) -> None:
        self._socket.close()
        self.home.close_all()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        number = re.match(r"/[^/]+/(\d+/)", scope["path"])
        opened = self.home.opened.get(place := number[1] if number else "")
        app = application(_IN_A_PROJECT if opened else _AT_HOME, f"/{self._token}/{place}"[:-1])
        app.state.home = self.home
        if opened:
            app.state.opened, app.state.project, app.state.jobs = (
                opened,
                opened.project,
                opened.jobs,
            )
        await app(scope, receive, send)

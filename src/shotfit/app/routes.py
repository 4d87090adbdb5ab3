"""Each address of the app, and the function that answers it."""

import mimetypes
import traceback
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from shotfit.app import browsing, transfers, views
from shotfit.app.bodies import MOST_JSON, as_json, read_body
from shotfit.common.errors import ShotfitError
from shotfit.pages.page import WEB
from shotfit.pages.pictures import LARGE, SMALL, webp
from shotfit.project import Draft, Field, Project

Functions = dict[str, Callable[..., Any]]

_ARGUMENTS = TypeAdapter(dict[str, Any])


def _by_name(*functions: Callable[..., Any]) -> Functions:
    """A request's JSON is a function's arguments, checked against its annotations."""
    checked = validate_call(config=ConfigDict(strict=True, arbitrary_types_allowed=True))
    return {function.__name__: checked(function) for function in functions}


def look_again(field: Field) -> None:
    field.project.look_again()


def set_rest_aside(field: Field) -> None:
    gallery, states = field.project.whole(), field.outlook(field.learner.whole_model())[0]
    field.skip(gallery.pictures.paths[at] for at in states.is_left.nonzero()[0])


def begin(field: Field, target: float | None = None) -> None:
    field.check(target)


def lower(field: Field, target: float) -> None:
    field.checks.lower(target)


def stop(field: Field) -> None:
    field.checks.stop()


# POST /api/NAME calls one of these with the field.
_CALLS = _by_name(
    *(views.overview, views.decisions, views.questions, views.groups, views.second_looks),
    *(views.wall, Field.plans, Field.findings, set_rest_aside),
    *(browsing.browse, browsing.show, browsing.compare, browsing.near_copies, browsing.unreadable),
    *(look_again, begin, lower, stop, views.to_answer),
    *(transfers.outlook, transfers.sort_into, transfers.tag_files),
    *(transfers.subfolders, transfers.take_subfolders),
)
# POST /decide/NAME?key=KEY takes one of these as a step, or undoes or redoes one.
_DECISIONS = _by_name(
    *(Draft.label, Draft.skip),
    *(Draft.add_classes, Draft.rename, Draft.describe, Draft.merge, Draft.remove),
)
_HISTORY = _by_name(Project.undo, Project.redo)


def application(field: Field, prefix: str) -> Starlette:
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it down as plain text.
    routes = [
        Route("/", lambda _: FileResponse(WEB / "app" / "index.html")),
        Route("/api/{name}", _call, methods=["POST"]),
        Route("/decide/{name}", _decide, methods=["POST"]),
        Route("/pictures/{id}", _picture),
        Mount("/files", routes=transfers.ROUTES),
        Mount("/web", StaticFiles(directory=WEB)),
    ]
    failures = dict.fromkeys((ShotfitError, ValidationError, HTTPException, Exception), _failure)
    app = Starlette(routes=[Mount(prefix, routes=routes)], exception_handlers={**failures})
    app.state.field = field
    return app


async def _call(request: Request) -> Response:
    function, arguments = await _asked(request, _CALLS)
    field = request.app.state.field
    return await run_in_threadpool(lambda: as_json(function(field, **arguments)))


async def _decide(request: Request) -> Response:
    function, arguments = await _asked(request, _DECISIONS | _HISTORY)
    field: Field = request.app.state.field
    project, key = field.project, request.query_params.get("key")

    def decide() -> Response:
        with project.database.lock:
            project.history.touched = []
            if function in _HISTORY.values():
                function(project, **arguments)
            elif not project.history.state_of(key):  # A request sent twice counts once.
                with field.edit(key) as draft:
                    function(draft, **arguments)
            changed = views.decisions(field, project.history.touched[: browsing.MOST_LISTED])
            return as_json({"changed": changed, "overview": views.overview(field)})

    return await run_in_threadpool(decide)


async def _asked(request: Request, among: Functions) -> tuple[Callable[..., Any], dict[str, Any]]:
    if (name := request.path_params["name"]) not in among:
        raise HTTPException(404)
    return among[name], _ARGUMENTS.validate_json(await read_body(request, MOST_JSON) or "{}")


def _picture(request: Request) -> Response:
    id, side = request.path_params["id"], LARGE if "large" in request.query_params else SMALL
    try:
        file = request.app.state.field.project.library.file_of(id)
        content = _thumbnail(id, file) if side == SMALL else webp(file, side)
    except ShotfitError as error:
        raise HTTPException(404, str(error)) from error
    return Response(content, 200, {"cache-control": "private, max-age=86400"}, "image/webp")


@lru_cache(maxsize=2000)
def _thumbnail(id: str, file: str) -> bytes:
    """With the id in its key, a file that has changed is decoded again."""
    return webp(file, SMALL)


def _failure(_: Request, error: Exception) -> Response:
    match error:
        case ShotfitError():
            return as_json({"error": str(error)}, 409)
        case HTTPException():
            return as_json({"error": error.detail}, error.status_code)
        case ValidationError():
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"][:1])) or "the body"
            return as_json({"error": f"Not understood: {where}: {problem['msg']}."}, 400)
    traceback.print_exception(error)
    return as_json({"error": f"Something went wrong ({error!r}). Your work is safe."}, 500)

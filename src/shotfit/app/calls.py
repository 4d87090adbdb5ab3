"""Turning plain functions into addresses, and their errors into messages for the page."""

import inspect
import mimetypes
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from shotfit.app.bodies import MOST_JSON, as_json, read_body
from shotfit.common.errors import ShotfitError
from shotfit.pages.page import WEB
from shotfit.project import Field, Project

Function = Callable[..., Any]

_ARGUMENTS = TypeAdapter(dict[str, Any])
_checked = validate_call(config=ConfigDict(strict=True, arbitrary_types_allowed=True))


def application(routes: Sequence[BaseRoute], prefix: str) -> Starlette:
    """These routes and the pages' files. Its `state.project` is for the caller to set."""
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it down as plain text.
    every = [*routes, Mount("/web", StaticFiles(directory=WEB))]
    failures = dict.fromkeys((ShotfitError, ValidationError, HTTPException, Exception), _failure)
    return Starlette(routes=[Mount(prefix, routes=every)], exception_handlers={**failures})


def calls(*functions: Function) -> list[Route]:
    """POST /api/NAME for each. The first parameter is a `Field`, a `Project` or the `Request`."""

    def answer(function: Function, request: Request, arguments: dict[str, Any]) -> object:
        first = next(iter(inspect.signature(function).parameters.values())).annotation
        subject = {Request: lambda own: own, Project: project_of}.get(first, field_of)(request)
        return function(subject, **arguments)

    return [route("api", function, answer) for function in functions]


def route(
    kind: str, function: Function, answer: Callable[[Function, Request, dict[str, Any]], object]
) -> Route:
    """A request's JSON is the function's arguments, checked against its annotations."""
    checked = _checked(function)

    async def endpoint(request: Request) -> Response:
        arguments = _ARGUMENTS.validate_json(await read_body(request, MOST_JSON) or "{}")
        return await run_in_threadpool(lambda: as_json(answer(checked, request, arguments)))

    return Route(f"/{kind}/{function.__name__}", endpoint, methods=["POST"])


def project_of(request: Request) -> Project:
    project: Project = request.app.state.project
    return project


def field_of(request: Request) -> Field:
    """The one whose id is the query's `field`, or else the first. No other ever stands in."""
    project = project_of(request)
    if (id := request.query_params.get("field")) is None:
        return project.field()
    if not id.isdecimal():
        raise HTTPException(400, "Not understood: a field is given by its number.")
    field = project.field_with(int(id))
    project.on_screen = field.id
    return field


def explained(error: Exception) -> str:
    """For the page. A fault of our own also leaves its traceback on standard error."""
    if isinstance(error, ShotfitError):
        return str(error)
    traceback.print_exception(error)
    return f"Something went wrong ({error!r}). Your work is safe."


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
    return as_json({"error": explained(error)}, 500)

"""The addresses of the labelling screens, and the function that answers each."""

from functools import lru_cache
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from shotfit.app import browsing, views
from shotfit.app.calls import Function, calls, field_of, project_of, route
from shotfit.common.errors import ShotfitError
from shotfit.pages.page import WEB
from shotfit.pages.pictures import LARGE, SMALL, webp
from shotfit.project import Draft, Field, Project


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


def _decide(function: Function, request: Request, arguments: dict[str, Any]) -> object:
    field, key = field_of(request), request.query_params.get("key")
    project = field.project
    with project.database.lock:
        project.history.touched = []
        if function.__name__ in ("undo", "redo"):
            function(project, **arguments)
        elif not project.history.state_of(key):  # A request sent twice counts once.
            with field.edit(key) as draft:
                function(draft, **arguments)
        changed = views.decisions(field, project.history.touched[: browsing.MOST_LISTED])
        return {"changed": changed, "overview": views.overview(field)}


def _picture(request: Request) -> Response:
    id, side = request.path_params["id"], LARGE if "large" in request.query_params else SMALL
    try:
        file = project_of(request).library.file_of(id)
        content = _thumbnail(id, file) if side == SMALL else webp(file, side)
    except ShotfitError as error:
        raise HTTPException(404, str(error)) from error
    return Response(content, 200, {"cache-control": "private, max-age=86400"}, "image/webp")


@lru_cache(maxsize=2000)
def _thumbnail(id: str, file: str) -> bytes:
    """With the id in its key, a file that has changed is decoded again."""
    return webp(file, SMALL)


_DECISIONS: list[Function] = [
    *(Draft.label, Draft.skip, Project.undo, Project.redo),
    *(Draft.add_classes, Draft.rename, Draft.describe, Draft.merge, Draft.remove),
]
ROUTES = [
    Route("/", lambda _: FileResponse(WEB / "app" / "index.html")),
    Route("/pictures/{id}", _picture),
    *calls(views.overview, views.decisions, views.questions, views.groups, views.second_looks),
    *calls(views.wall, views.to_answer, Field.plans, Field.findings, begin, lower, stop),
    *calls(browsing.browse, browsing.show, browsing.compare, browsing.near_copies),
    *calls(browsing.unreadable, look_again, set_rest_aside),
    *(route("decide", function, _decide) for function in _DECISIONS),
]

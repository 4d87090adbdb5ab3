"""The addresses of the labelling screens, and the function that answers each."""

from functools import lru_cache

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from shotfit.app import browsing, decisions, views
from shotfit.app.calls import calls, project_of
from shotfit.app.overview import overview
from shotfit.common.errors import ShotfitError
from shotfit.pages.page import WEB
from shotfit.pages.pictures import LARGE, SMALL, webp
from shotfit.project import Field


def look_again(field: Field) -> None:
    field.project.look_again()


def set_rest_aside(field: Field) -> None:
    gallery, states = field.project.whole(), field.outlook(field.learner.whole_model())[0]
    field.skip(gallery.pictures.paths[at] for at in states.is_left.nonzero()[0].tolist())


def begin(field: Field, target: float | None = None) -> None:
    field.check(target)


def lower(field: Field, target: float) -> None:
    field.checks.lower(target)


def stop(field: Field) -> None:
    field.checks.stop()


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


ROUTES = [
    Route("/", lambda _: FileResponse(WEB / "app" / "index.html")),
    Route("/pictures/{id}", _picture),
    *calls(overview, views.decisions, views.questions, views.questions_in_all, views.show_in_all),
    *calls(views.groups, views.wall, views.keyword_wall, views.second_looks),
    *calls(views.to_answer, Field.plans, views.findings, begin, lower, stop),
    *calls(browsing.browse, browsing.show, browsing.compare, browsing.near_copies),
    *calls(browsing.tally, browsing.unreadable, look_again, set_rest_aside),
    *decisions.ROUTES,
]

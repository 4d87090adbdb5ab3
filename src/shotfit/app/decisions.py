"""What the page can decide. Each request is one step, which can be undone."""

import inspect
from typing import Any

from pydantic import BaseModel
from starlette.requests import Request

from shotfit.app import views
from shotfit.app.browsing import MOST_LISTED
from shotfit.app.calls import Function, field_of, project_of, route
from shotfit.app.overview import overview
from shotfit.project import Draft, Project, ProjectDraft
from shotfit.project.definitions import FIRST_NAME


class KeywordChange(BaseModel, strict=True):
    """Keywords that a picture has, and has not. If it is whole, it has no other that was shown."""

    has: list[int | str]
    lacks: list[int | str]
    is_whole: bool


class Answers(BaseModel, strict=True):
    """What was chosen for some pictures in one field. None takes a decision back."""

    field: int
    choices: dict[str, int | str | KeywordChange | None]
    shown: list[int] = []  # the keywords that the page had


def give(draft: ProjectDraft, answers: list[Answers]) -> None:
    """Label pictures in one field or several."""
    for own in answers:
        field, choices = draft.of(own.field), own.choices
        changes = {p: c for p, c in choices.items() if isinstance(c, KeywordChange)}
        whole = {p: change.has for p, change in changes.items() if change.is_whole}
        if labels := {p: c for p, c in choices.items() if not isinstance(c, KeywordChange)}:
            field.label(dict(labels))
        if whole:
            _give_all_keywords(field, whole, own.shown)
        by_keyword: dict[int | str, dict[str, bool | None]] = {}
        for picture, change in changes.items():
            for keyword in () if change.is_whole else [*change.lacks, *change.has]:
                by_keyword.setdefault(keyword, {})[picture] = keyword in change.has
        for keyword, pictures in by_keyword.items():
            field.answer(keyword, pictures)


def _give_all_keywords(
    draft: Draft, keywords: dict[str, list[int | str]], shown: list[int]
) -> None:
    """A keyword that another tab has added meanwhile was not asked, and so is not denied."""
    before = draft.start
    draft.label(dict(keywords))
    title, after = draft.title, draft.result()
    for unseen in before.classes.keys() - set(shown):
        denied = (picture for picture in keywords if not after.answer(picture, unseen))
        draft.answer(unseen, {picture: before.answer(picture, unseen) for picture in denied})
    draft.title = title


def add_field(draft: ProjectDraft, name: str, multiple: bool, names: list[str]) -> None:
    """Add a field with its first classes. It replaces a project's first if that is still blank."""
    present = [id for id, own in draft.fields.items() if not own.is_removed]
    first = draft.of(present[0]).start
    is_blank = present == [draft.find(FIRST_NAME)] and not (first.classes or first.labels)
    draft.of(draft.add_field(name, multiple)).add_classes(names)
    title = draft.title
    if is_blank:
        draft.remove_field(present[0])
    draft.title = title


def _decide(function: Function, request: Request, arguments: dict[str, Any]) -> object:
    """The function is a method of `Project`, or takes a draft: the request's field's, or of all."""
    project, key = project_of(request), request.query_params.get("key")
    with project.database.lock:
        history, wrapped = project.history, inspect.unwrap(function)
        history.touched, history.touched_fields = [], []
        if wrapped in _OF_THE_HISTORY:
            function(project, **arguments)
        elif not history.state_of(key):  # A request sent twice counts once.
            subject = field_of(request) if wrapped in _OF_ONE_FIELD else project
            with subject.edit(key) as draft:
                function(draft, **arguments)
        every = views.decisions(project, history.touched[:MOST_LISTED])
        changed = {id: own for id, own in every.items() if id in history.touched_fields}
        return {"changed": changed, "overview": overview(project)}


_OF_THE_HISTORY: tuple[Function, ...] = Project.undo, Project.redo
_OF_ONE_FIELD: tuple[Function, ...] = (
    *(Draft.label, Draft.skip),
    *(Draft.add_classes, Draft.rename, Draft.describe, Draft.merge, Draft.remove),
)
_OF_THE_FIELDS: tuple[Function, ...] = (
    *(give, add_field),
    *(ProjectDraft.rename_field, ProjectDraft.remove_field),
)

ROUTES = [
    route("decide", own, _decide) for own in (*_OF_THE_HISTORY, *_OF_ONE_FIELD, *_OF_THE_FIELDS)
]

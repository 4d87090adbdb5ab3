"""Where the work stands in each field, and what would best be done next. It waits for no model."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from shotfit.common.errors import ShotfitError
from shotfit.datasets.projects import NONE
from shotfit.project import Field, Project
from shotfit.project.colleagues import objections
from shotfit.project.folders import check_folders
from shotfit.project.guesses import STATES, State, States
from shotfit.project.keywords.guesses import KeywordStates
from shotfit.project.labels import HAS, NOT_ASKED

if TYPE_CHECKING:
    from shotfit.project.model import Model

# Each picture of the archive is in one of `COUNTED`. "none" is the user's "none of these". "left"
# is all that are still to do, and "outside" the labelled examples that lie outside the archive.
Shown = State | Literal["none", "assured", "left", "outside"]
COUNTED: tuple[Shown, ...] = (*STATES, "none", "assured")


def having(states: States, wanted: Shown | None) -> NDArray[np.bool_]:
    """The pictures of the archive that are in a state, or all of them."""
    match wanted:
        case None:
            found = states.is_inside
        case "outside":
            found = states.is_listed & ~states.is_inside
        case "mine" | "none":
            is_mine = states.having("mine") & states.is_inside
            found = is_mine & (states.having_class(NONE) == (wanted == "none"))
        case "assured":
            found = states.is_assured
        case "skipped":
            found = states.is_skipped
        case "left":
            found = states.is_left
        case _:
            found = states.is_left & states.having(wanted)
    return np.asarray(found)


def overview(project: Project) -> dict[str, Any]:
    project.refresh()
    with project.database.lock:
        fields = [_cached(field) for field in project.fields() or [project.field()]]
        (to_undo, to_redo), revision = project.history.neighbours(), project.database.revision
    return {
        "revision": revision,
        "title": project.title,
        "project": str(project.path),
        "progress": project.library.progress,
        "trouble": _trouble(project),
        "is_usable": any(own["is_usable"] for own in fields),
        "is_reading": project.is_reading,
        "is_learning": any(field.learner.is_behind for field in project.fields()),
        "fields": fields,
        "to_undo": to_undo,
        "to_redo": to_redo,
    }


def _cached(field: Field) -> dict[str, Any]:
    """So that a decision in one field does not count the pictures of all the others again."""
    project, learner = field.project, field.learner
    scored, latest = learner.scored, learner.latest
    is_settled = not (project.is_reading or learner.is_behind)
    unreadable = len(project.library.unreadable)
    key = field.name, field.labels, field.checks.samples(), scored, latest, is_settled, unreadable

    def compute() -> dict[str, Any]:
        if (check := field.checks.progress()) and check.passed is None:
            check = replace(check, right=0)  # It would give the guesses away.
        now: dict[str, Any] = {"id": field.id, "name": field.name, "multiple": field.multiple}
        newest = latest or scored
        now |= {"check": check, "has_model": bool(newest and newest.can_guess)}
        # A large archive is usable before it is scored.
        if model := scored or latest:
            now |= _standing(field, model, model is scored, is_settled)
        else:
            now |= {"states": dict.fromkeys(COUNTED, 0), "pictures": 0, "classes": _classes(field)}
        now["states"]["unreadable"] = unreadable
        return now | {"is_usable": model is not None}

    return learner.cached("overview", key, compute)


def _standing(field: Field, model: "Model", is_scored: bool, is_settled: bool) -> dict[str, Any]:
    gallery, labels, checks = model.gallery, field.labels, field.checks
    states, advice = field.outlook(model, is_scored)
    sizes = states.sizes(states.is_inside)
    here = [picture for picture in labels.labels if picture in gallery.positions]
    if labels.multiple:  # A keyword shows best on a picture that has few others.
        here.sort(key=lambda picture: len(labels.has(picture)))
    examples = {id: picture for picture in reversed(here) for id in labels.has(picture)}
    mine, unasked = _answers(states)
    classes = _classes(field)
    for own in classes:
        id = own["id"]
        own |= {"mine": mine[id], "pictures": sizes[id], "unasked": unasked[id]}
        own |= {"example": examples.get(id), "is_unread": id in model.unread}
    disputed = objections(labels).keys() & gallery.positions.keys()
    return {
        "advice": advice,
        "counts": field.counts(states),
        "pictures": int(states.is_inside.sum()),
        "states": {state: int(having(states, state).sum()) for state in COUNTED},
        "outside": int(having(states, "outside").sum()),
        "none_of_these": sizes[NONE],
        "classes": classes,
        "absent": sum(picture not in gallery.positions for picture in labels.taught) * is_settled,
        "doubted": len({*field.doubted(model), *field.changed(gallery), *disputed}),
        "disputed": len(disputed),
        "sentence": checks.sentence(gallery) * any(own.verdict for own in checks.samples()),
    }


def _classes(field: Field) -> list[dict[str, Any]]:
    return [
        {"id": id, "label": own.label, "text": own.text, "mine": 0, "pictures": 0, "unasked": 0}
        for id, own in sorted(field.labels.classes.items())
    ]


def _answers(states: States) -> tuple[Counter[int], Counter[int]]:
    """For each class: the pictures that the user gave it, and theirs that were not asked."""
    is_mine = states.having("mine") & states.is_inside
    if not isinstance(states, KeywordStates):
        return states.sizes(is_mine), Counter()
    found = (states.answers == HAS)[states.is_inside], states.answers[is_mine] == NOT_ASKED
    ids = states.ids.tolist()
    has, unasked = (Counter(dict(zip(ids, own.sum(0).tolist(), strict=True))) for own in found)
    return has, unasked


def _trouble(project: Project) -> str:
    try:
        check_folders(project.folders)
    except ShotfitError as error:
        return str(error)
    return project.worker.trouble if project.worker else ""

"""What the page is shown: where the work stands, and pictures as cards. None of it decides."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from shotfit.common.errors import ShotfitError
from shotfit.project import Field
from shotfit.project.colleagues import objections
from shotfit.project.folders import check_folders
from shotfit.project.guesses import STATES, State, States

if TYPE_CHECKING:
    from shotfit.project.model import Model

MOST = 120  # pictures at once
GROUPS, GROUP_SIZE = 6, 5
_AHEAD = 3  # pictures of a check, so that the next is loaded by the time it is due

# "left" is neither labelled, assured nor set aside, so it overlaps the states.
Shown = State | Literal["assured", "left"]
_COUNTED: tuple[Shown, ...] = (*STATES, "assured")


@dataclass(frozen=True)
class Card:
    """One picture.

    Attributes:
        id: What decisions call it.
        path: One of the files that hold it.
        mine: The id of the class that the user gave it, NONE or SKIPPED; None if undecided.
        state: What the model alone makes of it, or "assured", or "changed" if its file has.
        guesses: The likeliest classes' ids, each with its confidence.
        looks_like: The class that it may be instead, if `mine` is in doubt.
        objection: Who chose which other class, if the doubt is a colleague's.
    """

    id: str
    path: str
    mine: int | None = None
    state: State | Literal["assured", "changed"] = "unlabelled"
    guesses: Sequence[tuple[int, float]] = ()
    looks_like: int | None = None
    objection: str = ""


def having(states: States, wanted: Shown) -> NDArray[np.bool_]:
    if wanted == "left":
        return np.asarray(states.is_left)
    if wanted == "assured":
        return states.is_assured
    return states.having(wanted) & ~states.is_assured


def cards(field: Field, model: "Model", positions: Sequence[int]) -> list[Card]:
    gallery, labels, awaited = model.gallery, field.labels, set(field.checks.awaited())
    # A guess shown beside an answer would tempt the user to change the answer.
    hidden = field.checks.hidden()
    said, assured, made = model.guesses(positions), field.checks.assured(gallery, positions), []
    columns = said.states(), said.classes.tolist(), said.confidences.tolist()
    for at, number, classes, confidences in zip(positions, *columns, strict=True):
        id = gallery.ids[at]
        guesses = [g for g in zip(classes, confidences, strict=True) if g[0] in labels.successors]
        card = Card(id, gallery.pictures.paths[at], labels.decided.get(id), STATES[number], guesses)
        if at in assured:
            others = (guess for guess in guesses if guess[0] != assured[at][0])
            card = replace(card, state="assured", guesses=[assured[at], *others])
        card = replace(card, guesses=()) if id in hidden else card
        made.append(Card(id, card.path, state="checking") if id in awaited else card)
    return made


def decisions(field: Field, pictures: list[str]) -> dict[str, int | None]:
    """What `Card.mine` now is for each of these."""
    return {picture: field.labels.decided.get(picture) for picture in pictures}


def questions(field: Field, count: int = 12) -> list[Card]:
    """The pictures most worth labelling now, the best first."""
    if not 1 <= count <= MOST:
        raise ShotfitError(f"Ask for 1 to {MOST} pictures, not {count}.")
    model = field.learner.model()
    return cards(field, model, model.worth_asking(count, field.settled(model.gallery)))


def groups(field: Field, passed: list[str] | None = None) -> list[list[Card]]:
    """Groups of look-alike pictures to name, with none that is decided or was `passed` over."""
    model = field.learner.model()
    taken = [*field.settled(model.gallery), *model.gallery.present(passed or ())]
    among = np.setdiff1d(np.arange(len(model.gallery)), taken).tolist()
    return [cards(field, model, group) for group in model.alike(GROUPS, GROUP_SIZE, among)]


def wall(field: Field, class_id: int) -> dict[str, Any]:
    """The first of the pictures that the model puts in a class, least sure first."""
    positions = field.least_sure(model := field.learner.whole_model(), class_id)
    return {"cards": cards(field, model, positions[:MOST]), "total": len(positions)}


def second_looks(field: Field) -> list[Card]:
    """Labels that a colleague disputes, those whose files changed, and those that look mistaken."""
    model = field.learner.model()
    disputed, changed = objections(field.labels), field.changed(model.gallery)
    doubts = field.doubted(model) | changed
    positions = model.gallery.present(dict.fromkeys([*disputed, *changed, *doubts]))[:MOST]
    shown = []
    for card in cards(field, model, positions):
        if each := disputed.get(card.id):
            words = "; ".join(f"{own.who} says {own.name}" for own in each)
            others = [(own.class_id, 0.0) for own in each if own.class_id is not None]
            shown.append(replace(card, guesses=others, looks_like=card.mine, objection=words))
            continue
        if card.id in changed:
            card = replace(card, state="changed", guesses=[(changed[card.id], 0.0)])
        shown.append(replace(card, looks_like=None if card.mine is None else doubts[card.id]))
    return shown


def to_answer(field: Field) -> list[Card]:
    """The next few pictures of the check, without the model's guesses."""
    gallery = (field.learner.latest or field.learner.model()).gallery
    places = gallery.present(field.checks.awaited())[:_AHEAD]
    return [Card(gallery.ids[at], gallery.pictures.paths[at], state="checking") for at in places]


def overview(field: Field) -> dict[str, Any]:
    """Where the work stands, and what would best be done next. It never waits for the model."""
    project, learner, checks = field.project, field.learner, field.checks
    project.refresh()
    with project.database.lock:
        labels, is_learning = field.labels, learner.is_behind
        model = learner.scored or learner.latest  # A large archive is usable before it is scored.
        mine, now = Counter(labels.taught.values()), dict[str, Any]()
        states: dict[str, int] = dict.fromkeys(_COUNTED, 0)
        sizes, examples = mine, {}
        if model:
            gallery = model.gallery
            every, now["advice"] = field.outlook(model, model is learner.scored)
            states = {s: int((having(every, s) & every.is_listed).sum()) for s in _COUNTED}
            ids, counts = np.unique(every.classes[every.is_listed], return_counts=True)
            sizes = Counter(dict(zip(ids.tolist(), counts.tolist(), strict=True)))
            here = [picture for picture in labels.taught if picture in gallery.positions]
            examples = {labels.taught[picture]: picture for picture in reversed(here)}
            is_settled = not (project.is_reading or is_learning)
            disputed = objections(labels).keys() & gallery.positions.keys()
            now |= {
                "absent": (len(labels.taught) - len(here)) * is_settled,
                "doubted": len({*field.doubted(model), *field.changed(gallery), *disputed}),
                "disputed": len(disputed),
                "sentence": checks.sentence(gallery) * any(s.verdict for s in checks.samples()),
            }
        if (check := checks.progress()) and check.passed is None:
            check = replace(check, right=0)  # It would give the guesses away.
        to_undo, to_redo = project.history.neighbours()
        now |= {"revision": project.database.revision, "check": check}
    unread, pictures = model.unread if model else (), sum(states.values())
    states["unreadable"] = len(project.library.unreadable)
    return now | {
        "title": project.title,
        "project": str(project.path),
        "progress": project.library.progress,
        "trouble": _trouble(field),
        "task": project.task,
        "is_usable": model is not None,
        "is_reading": project.is_reading,
        "is_learning": is_learning,
        "has_model": bool(learner.latest and learner.latest.predictor),
        "pictures": pictures,
        "states": states,
        "none_of_these": sizes[0],
        "classes": [
            {"id": id, "label": label, "text": text, "mine": mine[id], "pictures": sizes[id]}
            | {"example": examples.get(id), "is_unread": id in unread}
            for id, (label, text, _) in sorted(labels.classes.items())
        ],
        "to_undo": to_undo,
        "to_redo": to_redo,
    }


def _trouble(field: Field) -> str:
    try:
        check_folders(field.project.folders)
    except ShotfitError as error:
        return str(error)
    return field.project.worker.trouble if field.project.worker else ""

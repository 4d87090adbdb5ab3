"""The pictures that each screen shows, as cards. None of it decides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from shotfit.common.errors import ShotfitError
from shotfit.datasets.projects import NONE
from shotfit.project import Field, Project
from shotfit.project.colleagues import objections
from shotfit.project.findings import Finding
from shotfit.project.guesses import Look, State
from shotfit.project.labels import Labels
from shotfit.project.questions import askable

if TYPE_CHECKING:
    from shotfit.project.model import Model

MOST = 120  # pictures at once
GROUPS, GROUP_SIZE = 6, 5
_AHEAD = 3  # pictures of a check, so that the next is loaded by the time it is due


@dataclass(frozen=True)
class Card:
    """One picture in one field, in the shape that pages/web/components/types.js describes.

    Attributes:
        id: What decisions call it.
        path: One of the files that hold it.
        mine: The id of the class that the user gave it, NONE or SKIPPED; None if undecided. Among
            keywords it is only ever SKIPPED or None.
        state: What the model alone makes of it, or "assured", or "changed" if its file has.
        guesses: The likeliest classes' ids, each with its confidence.
        keywords: The user's and the guessed ones, in a field that has them.
        looks_like: The class that it may be instead, if `mine` is in doubt.
        objection: Who chose which other class, if the doubt is a colleague's.
    """

    id: str
    path: str
    mine: int | None = None
    state: State | Literal["assured", "changed"] = "unlabelled"
    guesses: Sequence[tuple[int, float]] = ()
    keywords: dict[str, Any] | None = None
    looks_like: int | None = None
    objection: str = ""


def decision(labels: Labels, picture: str) -> dict[str, Any]:
    """The parts of a card that are the user's own word."""
    mine = labels.decided.get(picture)
    if not labels.multiple:
        return {"mine": mine}
    answers = {} if mine == NONE else labels.answers(picture)
    lacks = [id for id, has in answers.items() if not has]
    keywords = {"has": labels.has(picture), "lacks": lacks, "isWhole": mine == NONE}
    return {"mine": None if mine == NONE else mine, "keywords": keywords}


def decisions(project: Project, pictures: list[str]) -> dict[int, dict[str, dict[str, Any]]]:
    """The same for each field, and each of these pictures."""
    return {own.id: {p: decision(own.labels, p) for p in pictures} for own in project.fields()}


def cards(field: Field, model: "Model", positions: Sequence[int]) -> list[Card]:
    labels = field.labels

    def card(look: Look) -> Card:
        own = decision(labels, look.id)
        if labels.multiple:
            own["keywords"]["guessed"] = look.guessed
        return Card(look.id, look.path, state=look.state, guesses=look.guesses, **own)

    return [card(look) for look in field.looks(model, positions)]


def questions(field: Field, count: int = 12) -> list[Card]:
    """The pictures most worth labelling now, the best first."""
    _check_count(count)
    model = field.learner.model_to_ask_by()
    settled = np.flatnonzero(~askable(field, model.gallery))
    return cards(field, model, model.worth_asking(count, settled))


def questions_in_all(project: Project, count: int = 12) -> list[dict[str, Any]]:
    """The same for all fields together."""
    _check_count(count)
    return show_in_all(project, project.worth_asking(count))


def show_in_all(project: Project, pictures: list[str]) -> list[dict[str, Any]]:
    """Each of these that is still in the archive, with its card in every field."""
    found: dict[str, dict[int, Card]] = {picture: {} for picture in pictures[:MOST]}
    for field in (fields := project.fields()):
        model = field.learner.model_to_ask_by()
        for card in cards(field, model, model.gallery.present(found)):
            found[card.id][field.id] = card
    whole = (own for own in found.values() if len(own) == len(fields))
    return [vars(own[fields[0].id]) | {"fields": own} for own in whole]


def groups(field: Field, passed: list[str] | None = None) -> list[list[Card]]:
    """Groups of look-alike pictures to name, with none that is decided or was `passed` over."""
    model = field.learner.model_to_ask_by()
    is_wanted = askable(field, model.gallery)
    is_wanted[model.gallery.present(passed or ())] = False
    among = np.flatnonzero(is_wanted)
    return [cards(field, model, group) for group in model.alike(GROUPS, GROUP_SIZE, among)]


def wall(field: Field, class_id: int) -> dict[str, Any]:
    """The first of the pictures that the model puts in a class, least sure first."""
    positions = field.least_sure(model := field.learner.model_to_list_by(), class_id)
    return {"cards": cards(field, model, positions[:MOST]), "total": len(positions)}


def keyword_wall(field: Field, keyword: int) -> dict[str, Any]:
    """The first of the pictures that have not been asked about a keyword.

    Those that were labelled before it was added come first, since nothing else asks about them.
    Then come the most doubtful, by turns one that the model gives the keyword and one that it does
    not: going down from the likeliest would teach nothing for many screens.
    """
    model, taught = field.learner.model_to_list_by(), field.labels.taught
    unasked = field.unasked(model, keyword)
    if not (order := [at for at in unasked if model.gallery.ids[at] in taught]):
        is_given = field.states(model).having_class(keyword)
        sides = (
            [at for at in unasked[::-1] if is_given[at]],
            [a for a in unasked if not is_given[a]],
        )
        turns = chain.from_iterable(zip_longest(*(side[:MOST] for side in sides)))
        order = [at for at in turns if at is not None]
    return {"cards": cards(field, model, order[:MOST]), "total": len(unasked)}


def second_looks(field: Field) -> list[Card]:
    """Labels that a colleague disputes, those whose files changed, and those that look mistaken."""
    model = field.learner.model_to_ask_by()
    disputed, changed = objections(field.labels), field.changed(model.gallery)
    doubts = field.doubted(model) | changed
    positions = model.gallery.present(dict.fromkeys([*disputed, *changed, *doubts]))[:MOST]
    shown = []
    for card in cards(field, model, positions):
        each = disputed.get(card.id, ())
        card = replace(card, objection="; ".join(f"{own.who} says {own.name}" for own in each))
        if card.keywords:  # It awaits the user again, with the keywords that they gave it.
            guessed = [] if card.keywords["isWhole"] else card.keywords["guessed"]
            again = {"isWhole": False, "guessed": guessed}
            words = card.objection or "File changed"
            card = replace(card, keywords=card.keywords | again, objection=words)
        elif each:
            others = [(own.class_id, 0.0) for own in each if own.class_id is not None]
            card = replace(card, guesses=others, looks_like=card.mine)
        else:
            if card.id in changed:
                card = replace(card, state="changed", guesses=[(changed[card.id], 0.0)])
            card = replace(card, looks_like=None if card.mine is None else doubts[card.id])
        shown.append(card)
    return shown


def to_answer(field: Field) -> list[Card]:
    """The next few pictures of the check, without the model's guesses."""
    gallery = field.learner.model_to_show_by().gallery
    places = gallery.present(field.checks.awaited())[:_AHEAD]
    return [Card(gallery.ids[at], gallery.pictures.paths[at], state="checking") for at in places]


def findings(field: Field) -> list[Finding]:
    """They come with the verdict, and do not wait until the check's answers have been learned."""
    return field.findings_by(field.learner.model_to_list_by(may_be_behind=True))


def _check_count(count: int) -> None:
    if not 1 <= count <= MOST:
        raise ShotfitError(f"Ask for 1 to {MOST} pictures, not {count}.")

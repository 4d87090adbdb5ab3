"""Looking through the archive: by class, by state, by words and by picture, and for copies."""

import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from shotfit.app import overview
from shotfit.app.views import Card, cards
from shotfit.common.errors import ShotfitError
from shotfit.project import Field
from shotfit.project.gallery import Gallery
from shotfit.tabular.text import tidy

if TYPE_CHECKING:
    from shotfit.project.model import Model

MOST_LISTED = 1200  # at once, which bounds what a page has to hold
MOST_MATCHES, MOST_GROUPS = 240, 100
_MOST_CHARACTERS = 1000
_RESEMBLING, _EXAMPLES = 6, 3


@dataclass(frozen=True)
class Listing:
    """Some of `total` pictures, by id. It stays as it is while the user decides on them."""

    pictures: list[str]
    total: int
    note: str = ""


def browse(
    field: Field,
    state: overview.Shown | None = None,
    having: dict[str, list[int]] | None = None,
    words: str = "",
    like: str | None = None,
    start: int = 0,
) -> Listing:
    """Pictures of a state and some classes: by path, or the surest guess or best match first.

    Args:
        state: Only pictures in this state.
        having: For the ids of some fields, classes or keywords. Only pictures to which the user
            or the model gives one of them, in each of those fields.
        words: What the pictures show.
        like: The id of a picture that they resemble.
        start: How many to pass over.
    """
    if len(words := tidy(words)) > _MOST_CHARACTERS:
        raise ShotfitError("That is too long to search for. Shorten it to a sentence.")
    is_search = bool(like or words)  # which needs only the pictures, and so waits for no fit
    model = field.learner.model_to_list_by(is_search)
    gallery, states = model.gallery, field.states(model)
    is_wanted, by_field = overview.having(states, state), having or {}
    for own in field.project.fields():
        if ids := by_field.get(str(own.id)):
            its_model = own.learner.model_to_list_by(is_search)
            is_wanted = is_wanted & _having_any(own, its_model, ids, gallery)
    if is_search:
        merit = np.asarray(model.closeness(gallery.position(like) if like else words), float)
    elif ids := by_field.get(str(field.id)):
        # The user's own come first. Among keywords, a picture's confidence is of them all.
        chances = np.max([model.everything.chances_of(id) for id in ids], 0)
        merit = np.where(
            states.having("mine"), 1, chances if field.multiple else states.confidences
        )
    elif state not in ("assured", "sure", "unsure", "left"):
        merit = -gallery.ranks_by_path
    else:
        merit = states.confidences
    found = np.flatnonzero(is_wanted)
    found = found[np.argsort(-merit[found], kind="stable")][: MOST_MATCHES if is_search else None]
    shown = found[max(0, start) :][:MOST_LISTED]
    return Listing([gallery.ids[at] for at in shown], len(found), _warning(field, words))


@dataclass(frozen=True)
class Tally:
    """How many pictures each choice of one filter would list, with the others as they are."""

    states: dict[str, int]  # and "all"
    classes: dict[int, dict[int, int]]  # by the id of the field, and then of the class


def tally(field: Field, state: overview.Shown | None, having: dict[str, list[int]]) -> Tally:
    """For the filters of `browse`. A search only orders the pictures, and so does not count."""
    models = {
        own: own.learner.model_to_list_by(may_be_behind=True) for own in field.project.fields()
    }
    gallery, states = models[field].gallery, field.states(models[field])
    passing = {
        own: _having_any(own, model, ids, gallery)
        for own, model in models.items()
        if (ids := having.get(str(own.id)))
    }

    def listed(state: overview.Shown | None, but: Field | None = None) -> NDArray[np.bool_]:
        others = (found for own, found in passing.items() if own is not but)
        return reduce(np.logical_and, others, overview.having(states, state))

    shown: tuple[overview.Shown | None, ...] = None, "left", "outside", *overview.COUNTED
    return Tally(
        {own or "all": int(listed(own).sum()) for own in shown},
        {
            own.id: dict(
                own.states(model).sizes(_moved(listed(state, own), gallery, model.gallery))
            )
            for own, model in models.items()
        },
    )


def _having_any(
    field: Field, model: "Model", ids: list[int], gallery: Gallery
) -> NDArray[np.bool_]:
    states = field.states(model)
    return _moved(np.any([states.having_class(id) for id in ids], 0), model.gallery, gallery)


def _moved(chosen: NDArray[np.bool_], old: Gallery, new: Gallery) -> NDArray[np.bool_]:
    """By position in `new`. Two fields' galleries differ if more pictures were read meanwhile."""
    if old is new:
        return chosen
    found = np.zeros(len(new), bool)
    found[new.present(old.ids[at] for at in np.flatnonzero(chosen))] = True
    return found


def show(field: Field, pictures: list[str]) -> list[Card]:
    """A card for each of these that is still in the archive."""
    model = field.learner.model_to_show_by()
    return cards(field, model, model.gallery.present(pictures[:MOST_LISTED]))


@dataclass(frozen=True)
class Comparison:
    """The user's own pictures nearest to one picture: of any class, and of each class."""

    nearest: list[Card]
    by_class: dict[int, list[Card]]


def compare(field: Field, picture: str) -> Comparison:
    model = field.learner.model_to_show_by()
    if picture in field.checks.hidden() or picture not in model.gallery.positions:
        return Comparison([], {})
    gallery, labels = model.gallery, field.labels
    others = gallery.present(own for own in labels.taught if own != picture)
    closeness = model.closeness(gallery.position(picture), others)
    ranked = [gallery.ids[others[place]] for place in np.argsort(closeness)[::-1]]

    def card(id: str) -> Card:
        return Card(id, gallery.files(id)[0], labels.taught[id])

    by_class: dict[int, list[Card]] = {}
    for id in ranked:
        for class_id in labels.has(id) or [labels.taught[id]]:
            if len(examples := by_class.setdefault(class_id, [])) < _EXAMPLES:
                examples.append(card(id))
    # A picture's keywords are too many to fit under a small picture.
    nearest = [] if field.multiple else ranked[:_RESEMBLING]
    return Comparison([card(id) for id in nearest], by_class)


def unreadable(field: Field) -> list[tuple[str, str]]:
    """The files that could not be read, each with the reason."""
    return sorted(field.project.library.unreadable.items())[:MOST_LISTED]


@dataclass(frozen=True)
class Copies:
    groups: list[list[Card]]  # a card for each file
    total: int


def near_copies(field: Field, start: int = 0, seconds: float | None = None) -> Copies | None:
    """Groups of files that hold the same picture, perhaps resized, recompressed or rescanned.

    Args:
        start: How many groups to pass over.
        seconds: How long to wait. If they are not found by then the result is None, and the
            search goes on for the next call.
    """
    field.project.whole(is_sampled=True)
    model = field.learner.model()
    gallery = model.gallery
    search = field.learner.cached("copies", gallery, lambda: _search(gallery))
    if not wait([search], seconds).done:
        return None
    groups = []
    for paths in search.result()[max(0, start) :][:MOST_GROUPS]:
        ids = [gallery.held[path].picture for path in paths]
        shown = cards(field, model, gallery.present(ids))
        groups.append([replace(card, path=path) for card, path in zip(shown, paths, strict=True)])
    return Copies(groups, len(search.result()))


def _search(gallery: Gallery) -> Future[list[list[str]]]:
    from shotfit.archive.duplicates import find_duplicates

    found = Future[list[list[str]]]()

    def search() -> None:
        try:
            found.set_result(find_duplicates(gallery.every_file()))
        except Exception as error:
            found.set_exception(error)

    threading.Thread(target=search, daemon=True).start()  # A pool would hold up Ctrl+C.
    return found


def _warning(field: Field, words: str) -> str:
    if not words or field.project.library.backbone.can_read(words):
        return ""
    return (
        "The model cannot read these words, so the matches mean little. Use English, or press "
        "Settings and choose the Model that reads many languages."
    )

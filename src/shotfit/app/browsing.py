"""Looking through the archive: by class, by state, by words and by picture, and for copies."""

import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace

import numpy as np

from shotfit.app.views import Card, Shown, cards, having
from shotfit.common.defaults import MULTILINGUAL_BACKBONE
from shotfit.common.errors import ShotfitError, flag
from shotfit.project import Field
from shotfit.project.library import Gallery
from shotfit.tabular.text import tidy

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
    state: Shown | None = None,
    class_id: int | None = None,
    words: str = "",
    like: str | None = None,
    start: int = 0,
) -> Listing:
    """Pictures of a state and a class: by path, the surest guess first, or the best match first.

    Args:
        state: Only pictures in this state.
        class_id: Only pictures that the user or the model puts in this class.
        words: What the pictures show.
        like: The id of a picture that they resemble.
        start: How many to pass over.
    """
    model = field.learner.whole_model()
    gallery, states = model.gallery, field.outlook(model)[0]
    is_wanted = states.is_listed & (having(states, state) if state else True)
    if class_id is not None:
        is_wanted &= states.classes == class_id
    if len(words := tidy(words)) > _MOST_CHARACTERS:
        raise ShotfitError("That is too long to search for. Shorten it to a sentence.")
    if is_search := bool(like or words):
        merit = np.array(model.closeness(gallery.position(like) if like else words))
    elif class_id is None and state not in ("assured", "sure", "unsure", "left"):
        merit = -gallery.ranks_by_path
    else:
        merit = states.confidences
    found = np.flatnonzero(is_wanted)
    found = found[np.argsort(-merit[found], kind="stable")][: MOST_MATCHES if is_search else None]
    shown = found[max(0, start) :][:MOST_LISTED]
    return Listing([gallery.ids[at] for at in shown], len(found), _warning(field, words))


def show(field: Field, pictures: list[str]) -> list[Card]:
    """A card for each of these that is still in the archive."""
    model = field.learner.latest or field.learner.model()  # so that scrolling waits for no refit
    return cards(field, model, model.gallery.present(pictures[:MOST_LISTED]))


@dataclass(frozen=True)
class Comparison:
    """The user's own pictures nearest to one picture: of any class, and of each class."""

    nearest: list[Card]
    by_class: dict[int, list[Card]]


def compare(field: Field, picture: str) -> Comparison:
    model = field.learner.latest or field.learner.model()
    if picture in field.checks.awaited() or picture not in model.gallery.positions:
        return Comparison([], {})
    gallery, taught = model.gallery, field.labels.taught
    others = gallery.present(taught.keys() - {picture})
    closeness = model.closeness(gallery.position(picture), others)
    ranked = [gallery.ids[others[place]] for place in np.argsort(closeness)[::-1]]

    def card(id: str) -> Card:
        return Card(id, gallery.files(id)[0], taught[id])

    by_class: dict[int, list[Card]] = {}
    for id in ranked:
        if len(examples := by_class.setdefault(taught[id], [])) < _EXAMPLES:
            examples.append(card(id))
    return Comparison([card(id) for id in ranked[:_RESEMBLING]], by_class)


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
    field.project.whole()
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

    files, found = gallery.every_file, Future[list[list[str]]]()
    inside = [at for at, path in enumerate(files.paths) if path not in gallery.outside]

    def search() -> None:
        try:
            found.set_result(find_duplicates(files.subset(inside)))
        except Exception as error:
            found.set_exception(error)

    threading.Thread(target=search, daemon=True).start()  # A pool would hold up Ctrl+C.
    return found


def _warning(field: Field, words: str) -> str:
    if not words or field.project.library.encoder.backbone.can_read(words):
        return ""
    return (
        "The model cannot read these words, so the matches mean little. Use English, or start "
        f"again with {flag('backbone', MULTILINGUAL_BACKBONE)}, which reads many languages."
    )

"""What a model of keywords says of some pictures, and the keywords that each picture then has."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from shotfit.archive.choosing import doubt_of_keywords
from shotfit.common.defaults import MIN_CONFIDENCE
from shotfit.datasets.projects import NONE
from shotfit.project.gallery import Gallery
from shotfit.project.guesses import Guesses, Promise, States
from shotfit.project.labels import HAS, NOT_ASKED, Labels

_placed = WeakKeyDictionary[Labels, tuple[Gallery, NDArray[np.int8]]]()


@dataclass(frozen=True)
class KeywordGuesses(Guesses):
    """A picture's one class is NONE, and its confidence is that of its keywords together."""

    ids: NDArray[np.int64]  # of the keywords that the model knows
    lines: NDArray[np.float32]  # from which it gives each
    chances: NDArray[np.float32]  # (pictures, keywords)

    _BY_PICTURE = (*Guesses._BY_PICTURE, "chances")

    @classmethod
    def of(
        cls, ids: NDArray[np.int64], chances: NDArray[np.float32], lines: NDArray[np.float32]
    ) -> Self:
        counts = (given := chances >= lines).sum(1)
        means = (chances * given).sum(1) / counts.clip(1)
        confidences = np.where(counts, means, 1 - chances.max(1)).astype(np.float32)
        classes, never = np.full((len(counts), 1), NONE), np.zeros(len(counts), bool)
        is_sure = confidences >= MIN_CONFIDENCE
        return cls(classes, confidences[:, None], is_sure, never, ids, lines, chances)

    @classmethod
    def none(cls, count: int) -> Self:
        own, chances = Guesses.none(count), np.zeros((count, 0), np.float32)
        start = own.classes, own.confidences, own.is_sure, own.is_like_none
        return cls(*start, np.zeros(0, np.int64), np.zeros(0, np.float32), chances)

    def doubt(self) -> NDArray[np.float32]:
        return doubt_of_keywords(self.chances) if len(self.ids) else super().doubt()

    @cached_property
    def given(self) -> NDArray[np.bool_]:
        return self.chances >= self.lines

    def applied(
        self, gallery: Gallery, labels: Labels, promises: Sequence[Promise], hidden: Collection[str]
    ) -> "KeywordStates":
        return KeywordStates(gallery, self, labels, promises, hidden)

    def chances_of(self, class_id: int) -> NDArray[np.float32]:
        return np.asarray(self.chances[:, self.ids == class_id].sum(1))


class KeywordStates(States):
    """A picture has the user's keywords, and unless it is labelled, the assured or guessed ones.

    Attributes:
        ids: The field's keywords, which are the columns of the next two.
        answers: The user's, for each picture: HAS, HAS_NOT or NOT_ASKED.
        given: Whether each picture has each keyword.
    """

    def __init__(
        self,
        gallery: Gallery,
        guesses: KeywordGuesses,
        labels: Labels,
        promises: Sequence[Promise],
        hidden: Collection[str] = (),
    ) -> None:
        super().__init__(gallery, guesses, labels, promises, hidden)
        self.ids, self.answers = (
            np.array(sorted(labels.classes), np.int64),
            answers(gallery, labels),
        )
        self.given = np.zeros(self.answers.shape, bool)
        if np.array_equal(guesses.ids, self.ids):
            self.given[:] = guesses.given
        else:  # The model is behind, or cannot read a name.
            _, here, there = np.intersect1d(self.ids, guesses.ids, return_indices=True)
            self.given[:, here] = guesses.given[:, there]
        self.given[self.is_assured | self.is_skipped | self.having("mine")] = False
        for own in promises:
            self.given[own.holders, self.ids.searchsorted(own.classes)] = True
        self.given[self.is_hidden] = False
        rows = gallery.present(labels.labels)
        said = self.answers[rows]
        self.given[rows] = (said == HAS) | (self.given[rows] & (said == NOT_ASKED))
        self._has_guess = guesses.classes[:, 0] == NONE

    def having_class(self, class_id: int) -> NDArray[np.bool_]:
        if class_id != NONE:
            return np.asarray(self.given[:, self.ids == class_id].any(1))
        is_known = self._has_guess | self.is_assured | self.having("mine")
        return np.asarray(is_known & ~(self.given.any(1) | self.is_hidden | self.is_skipped))

    def sizes(self, among: NDArray[np.bool_]) -> Counter[int]:
        counts = self.given[among].sum(0, dtype=np.int32).tolist()
        none = int((self.having_class(NONE) & among).sum())
        return Counter({NONE: none} | dict(zip(self.ids.tolist(), counts, strict=True)))

    def sizes_by_source(self) -> list[Counter[int]]:
        """A keyword may be the user's on a picture whose others are not."""
        is_mine = self.answers == HAS
        others = self.given & ~is_mine
        parts = is_mine[self.is_inside], others[self.is_assured], others[self.is_left]
        ids = self.ids.tolist()
        return [Counter(dict(zip(ids, own.sum(0).tolist(), strict=True))) for own in parts]

    def is_unasked(self, class_id: int) -> NDArray[np.bool_]:
        if class_id == NONE:
            return super().is_unasked(class_id)
        return np.asarray((self.answers[:, self.ids == class_id] == NOT_ASKED).any(1))


def answers(gallery: Gallery, labels: Labels) -> NDArray[np.int8]:
    """`Labels.matrix`, with a row for each position."""
    was, found = _placed.get(labels, (None, None))
    if was is not gallery or found is None:
        found = np.full((len(gallery), len(labels.classes)), NOT_ASKED, np.int8)
        is_here = np.array([picture in gallery.positions for picture in labels.labels], bool)
        found[gallery.present(labels.labels)] = labels.matrix[is_here]
        _placed[labels] = gallery, found
    return found

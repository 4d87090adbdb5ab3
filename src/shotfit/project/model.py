"""What a model makes of the pictures, after learning from the labels of one moment."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from shotfit.archive.search import picture_query, text_query
from shotfit.archive.suggest import look_alikes, suggest
from shotfit.common.errors import ShotfitError
from shotfit.common.labels import NONE_OF_THESE, Label
from shotfit.datasets.classes import Class
from shotfit.datasets.projects import NONE
from shotfit.datasets.templates import DEFAULT
from shotfit.fitting.learning import learn_from_index
from shotfit.images.fingerprints import as_fingerprint
from shotfit.methods import ZeroShot
from shotfit.project.advice import confused_pair
from shotfit.project.guesses import TOP, Guesses
from shotfit.project.labels import Labels
from shotfit.project.library import Gallery, Library
from shotfit.scoring.predictor import Predictor, mark
from shotfit.scoring.scores import Scores, score_pictures
from shotfit.training.contract import unit

_SLICE = 2048  # pictures


class Model:
    """It knows each class by its id, so that no name can bear on an answer.

    Attributes:
        labelled: The class id of each picture that it learned from, by position.
        unread: The classes whose texts mean nothing to the backbone, so only pictures teach them.
        predictor: None until two classes have pictures, or names that the backbone reads.
    """

    no_guesses: Callable[[int], Guesses] = Guesses.none

    def __init__(self, library: Library, gallery: Gallery, labels: Labels) -> None:
        self.gallery, taught = gallery, labels.taught
        self._lock, self._compute = library.lock, library.compute
        self._backbone = library.encoder.backbone
        here = sorted(picture for picture in taught if picture in gallery.positions)
        self.labelled = {gallery.positions[picture]: taught[picture] for picture in here}
        self.unread = {id for id, own in labels.classes.items() if not self._can_read(own.text)}
        self._texts = {id: own.text * (id not in self.unread) for id, own in labels.classes.items()}
        self.has_learned, self._learned_from = False, list(self.labelled)
        self._parts: list[Guesses] = []
        self._scoring = threading.Lock()
        self.predictor = self._compute(lambda: self._fitted(labels)) if len(gallery) else None

    def _can_read(self, text: str) -> bool:
        try:
            with self._lock:
                self._backbone.pack_template(DEFAULT, [text])
        except ShotfitError:  # It is too long.
            return False
        return self._backbone.can_read(text)

    def _classes(self, shown: set[int]) -> dict[int, Class]:
        """Those that can be learned, by id, given the ones that have pictures."""
        ids = sorted(shown | (self._texts.keys() - self.unread))
        return {id: Class(_label(id), self._texts.get(id, NONE_OF_THESE)) for id in ids}

    def _fitted(self, labels: Labels) -> Predictor | None:
        by_id = self._classes(shown := set(self.labelled.values()))
        classes, self.has_learned = tuple(by_id.values()), len(shown) > 1
        if self.has_learned:
            numbers = {id: number for number, id in enumerate(by_id)}
            targets = {position: numbers[id] for position, id in self.labelled.items()}
            return learn_from_index(self._backbone, self.gallery.pictures, classes, targets)
        if len(classes) < 2:
            return None
        texts = [known.text for known in classes]
        return Predictor(ZeroShot().build(self._backbone, texts, (DEFAULT,)), classes)

    @cached_property
    def everything(self) -> Guesses:
        """For the whole gallery, which takes a while if it is large."""
        while self.score_more():
            pass
        parts = self._parts or [self.guesses([])]
        return type(parts[0]).joined(parts)

    def score_more(self) -> bool:
        """Work a little towards `everything`. False if nothing was left."""
        with self._scoring:
            if rest := range(len(self._parts) * _SLICE, len(self.gallery)):
                self._parts.append(self._compute(lambda: self.guesses(rest[:_SLICE])))
            return bool(rest)

    def guesses(self, positions: Sequence[int]) -> Guesses:
        pictures = self.gallery.pictures.subset(positions)
        if self.predictor is None:
            return Guesses.none(len(pictures))
        with self._lock:
            return _as_guesses(score_pictures(self.predictor, pictures, top=TOP))

    @property
    def doubts(self) -> dict[int, int]:
        """The labels that look mistaken, by position, each with the class that it looks like."""
        found = self.predictor.suspects if self.predictor else {}
        return {position: _id(label) for position, label in found.items()}

    @cached_property
    def confused(self) -> tuple[int, int] | None:
        """The ids of two classes that it cannot tell apart. It needs `everything`."""
        return confused_pair(self.labelled, self.doubts, self.everything)

    def worth_asking(
        self, count: int, passed: Sequence[int], asked: Sequence[int] = ()
    ) -> list[int]:
        """Positions that are not `passed`, and are unlike those labelled or about to be `asked`."""
        pictures, known = self.gallery.pictures, [*self.labelled, *asked]
        return self._compute(
            lambda: suggest(
                pictures, count, labelled=known, predictor=self.predictor, passed=passed
            )
        )

    def alike(self, groups: int, size: int, among: Sequence[int]) -> list[list[int]]:
        return self._compute(lambda: look_alikes(self.gallery.pictures, groups, size, among=among))

    def closeness(self, to: str | int, among: Sequence[int] | None = None) -> Sequence[float]:
        """The cosine of each picture to some words, or to the picture at a position."""
        pictures = self.gallery.pictures
        with self._lock:
            if isinstance(to, str):
                query = text_query(self._backbone, to)
            else:
                query = picture_query(pictures.features([to]))
        chosen = pictures if among is None else pictures.subset(among)
        pooled = replace(chosen, stored=chosen.stored.having(()))  # The taps are most of a row.
        cosines = [unit(chunk.pooled) @ query for chunk in pooled.chunks()]
        return torch.cat(cosines).tolist() if cosines else []

    def named(self, labels: Labels) -> Predictor | None:
        """The model with the user's names for its classes, to be saved."""
        if (own := self.predictor) is None:
            return None
        names = {str(known.label): labels.name(_id(known.label)) for known in own.classes}
        classes = tuple(Class(names[str(known.label)], known.text) for known in own.classes)
        training = dict(own.training)
        if counts := training.get("images_per_class"):
            training["images_per_class"] = {names[id]: count for id, count in counts.items()}
        files = (self.gallery.held[self.gallery.pictures.paths[at]] for at in self._learned_from)
        marks = (mark(file.digest, as_fingerprint(file.hash)) for file in files if self.has_learned)
        own = replace(own, classes=classes, training=training, trained_on=frozenset(marks))
        with self._lock:
            return own.with_classes(classes)


def _as_guesses(scores: Scores) -> Guesses:
    ids = np.array([_id(label) for label in scores.labels])
    columns = scores.probabilities, scores.is_sure, scores.is_like_none
    return Guesses(ids[scores.classes.numpy()], *(column.numpy() for column in columns))


def _label(class_id: int) -> Label:
    return NONE_OF_THESE if class_id == NONE else class_id


def _id(label: Label) -> int:
    return NONE if label == NONE_OF_THESE else int(label)

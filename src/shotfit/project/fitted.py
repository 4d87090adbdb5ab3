"""A model that has learned from the labels of one moment."""

import threading
from dataclasses import replace

import numpy as np

from shotfit.archive.choosing import Positions
from shotfit.common.errors import ShotfitError
from shotfit.common.labels import NONE_OF_THESE, Label
from shotfit.datasets.classes import Class
from shotfit.datasets.projects import NONE
from shotfit.datasets.templates import DEFAULT
from shotfit.fitting.learning import learn_from_index
from shotfit.images.fingerprints import as_fingerprint
from shotfit.methods import ZeroShot
from shotfit.project.gallery import Gallery
from shotfit.project.guesses import TOP, Guesses
from shotfit.project.labels import Labels
from shotfit.project.library import Library
from shotfit.project.model import Model
from shotfit.scoring.predictor import Predictor, mark
from shotfit.scoring.scores import Scores, score_pictures

_SLICE = 2048  # pictures


class FittedModel(Model):
    """It scores only the pictures that it is asked about."""

    def __init__(self, library: Library, gallery: Gallery, labels: Labels) -> None:
        super().__init__(library, gallery)
        self._backbone, self.texts, taught = library.backbone, labels.texts, labels.taught
        self._lock = self._backbone.lock
        here = sorted(picture for picture in taught if picture in gallery.positions)
        self.labelled = {gallery.positions[picture]: taught[picture] for picture in here}
        self.unread = {id for id, text in self.texts.items() if not self._can_read(text)}
        self.has_learned, self._learned_from = False, list(self.labelled)
        self.predictor = self._compute(lambda: self._fitted(labels)) if len(gallery) else None
        self.can_guess = self.predictor is not None
        suspects = self.predictor.suspects if self.predictor else {}
        self.doubts = {position: _id(label) for position, label in suspects.items()}
        self._everything, self._scored = self.no_guesses(0), 0
        self._scoring = threading.Lock()

    def _can_read(self, text: str) -> bool:
        try:
            with self._lock:
                self._backbone.pack_template(DEFAULT, [text])
        except ShotfitError:  # It is too long.
            return False
        return self._backbone.can_read(text)

    def _classes(self, shown: set[int]) -> dict[int, Class]:
        """Those that can be learned, by id, given the ones that have pictures."""
        texts = {id: text * (id not in self.unread) for id, text in self.texts.items()}
        ids = sorted(shown | (texts.keys() - self.unread))
        return {id: Class(_label(id), texts.get(id, NONE_OF_THESE)) for id in ids}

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

    @property
    def everything(self) -> Guesses:
        while self.score_more():
            pass
        return self._everything

    def score_more(self) -> bool:
        """Work a little towards `everything`. False if nothing was left."""
        with self._scoring:
            if not len(some := self.gallery.as_stored[self._scored :][:_SLICE]):
                return False
            said = self._compute(lambda: self.guesses(some))
            if not self._scored:  # The first shows what shape they all have.
                self._everything = said.at(np.zeros(len(self.gallery), np.intp))
            self._everything.put(some, said)
            self._scored += len(some)
            return True

    def guesses(self, positions: Positions) -> Guesses:
        pictures = self.gallery.pictures.subset(positions)
        if self.predictor is None:
            return Guesses.none(len(pictures))
        with self._lock:
            return _as_guesses(score_pictures(self.predictor, pictures, top=TOP))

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

"""Keeping a field's model up with its labels."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from shotfit.archive.choosing import is_large
from shotfit.common.errors import ShotfitError
from shotfit.project import stored
from shotfit.project.labels import Labels
from shotfit.project.library import Library
from shotfit.project.model import Model

if TYPE_CHECKING:
    from shotfit.project.fitted import FittedModel

Result = TypeVar("Result")


class Learner:
    """Fits a model only when what it would learn from has changed.

    Rows, checks and exports take `model` or `whole_model`. A screen may take one that is behind.

    Attributes:
        scored: The latest model that has been applied to every picture, perhaps the last sitting's.
    """

    def __init__(self, library: Library, labels: Callable[[], Labels], file: Path) -> None:
        self.scored: Model | None = None
        self._library, self._labels, self._file = library, labels, file
        self._cache: dict[str, tuple[object, Any]] = {}
        self._locks: dict[str, threading.Lock] = {}

    def cached(self, name: str, key: object, compute: Callable[[], Result]) -> Result:
        """The latest result under this name, computed again if its key was another."""
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._cache or self._cache[name][0] != key:
                self._cache[name] = key, compute()
            result: Result = self._cache[name][1]
            return result

    def recall(self) -> None:
        """Start from the guesses of the last sitting, if they are of these pictures and classes."""
        if gallery := self._library.gallery:
            self.scored = stored.load(self._file, self._library, gallery, self._labels())

    def model(self, labels: Labels | None = None) -> "FittedModel":
        """That of these labels, or else of the labels as they are now."""
        if (gallery := self._library.gallery_to_learn()) is None:
            raise ShotfitError("The first pictures are still being read. Try again in a moment.")

        from shotfit.project.fitted import FittedModel
        from shotfit.project.keywords.model import KeywordModel

        labels = labels or self._labels()
        key, kind = (gallery, labels.fingerprint), KeywordModel if labels.multiple else FittedModel
        return self.cached("model", key, lambda: kind(self._library, gallery, labels))

    def whole_model(self) -> "FittedModel":
        """The same, once it has been applied to every picture."""
        model = self.model()

        def score() -> None:
            while model.score_more():
                pass
            if is_large(model.gallery):
                stored.save(model, self._file)

        self.cached("scored", model, score)
        self.scored = model
        return model

    def model_to_ask_by(self) -> Model:
        """`model`, or until this sitting has had one, the last sitting's."""
        return (None if self.latest else self.scored) or self.model()

    def model_to_show_by(self) -> Model:
        """The newest that there is, so that scrolling waits for no fit."""
        return self.latest or self.scored or self.model()

    def model_to_list_by(self, may_be_behind: bool = False) -> Model:
        """`whole_model`, or in a large archive the last one of the same pictures and classes."""
        if (scored := self.scored) and scored.gallery is self._library.gallery:
            may_be_behind |= is_large(scored.gallery) and scored.texts == self._labels().texts
            if may_be_behind:
                return scored
        return self.whole_model()

    @property
    def latest(self) -> "FittedModel | None":
        """The last that was fitted, which may be behind the labels. It waits for nothing."""
        model: FittedModel | None = self._cache.get("model", (None, None))[1]
        return model

    @property
    def is_behind(self) -> bool:
        """Whether `scored` is behind the labels or the pictures."""
        key = self._library.gallery, self._labels().fingerprint
        return key[0] is not None and self._cache.get("model") != (key, self.scored)

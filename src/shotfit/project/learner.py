"""Keeping a field's model up with its labels."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from shotfit.common.errors import ShotfitError
from shotfit.project.labels import Labels
from shotfit.project.library import Library

if TYPE_CHECKING:
    from shotfit.project.model import Model

Result = TypeVar("Result")


class Learner:
    """Fits a model only when what it would learn from has changed.

    Attributes:
        scored: The latest model that has been applied to every picture.
    """

    def __init__(self, library: Library, labels: Callable[[], Labels]) -> None:
        self.scored: Model | None = None
        self._library, self._labels = library, labels
        self._cache: dict[str, tuple[object, Any]] = {}
        self._locks: dict[str, threading.Lock] = {}

    def cached(self, name: str, key: object, compute: Callable[[], Result]) -> Result:
        """The latest result under this name, computed again if its key was another."""
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._cache or self._cache[name][0] != key:
                self._cache[name] = key, compute()
            result: Result = self._cache[name][1]
            return result

    def model(self, labels: Labels | None = None) -> "Model":
        """That of these labels, or else of the labels as they are now."""
        if (gallery := self._library.gallery) is None:
            raise ShotfitError("The first pictures are still being read. Try again in a moment.")

        from shotfit.project.keywords.model import KeywordModel
        from shotfit.project.model import Model

        labels = labels or self._labels()
        key, kind = (gallery, labels.fingerprint), KeywordModel if labels.multiple else Model
        return self.cached("model", key, lambda: kind(self._library, gallery, labels))

    def whole_model(self) -> "Model":
        """The same, once it has been applied to every picture."""
        model = self.model()
        self.cached("scored", model, lambda: model.everything)
        self.scored = model
        return model

    @property
    def latest(self) -> "Model | None":
        """The last that was fitted, which may be behind the labels. It waits for nothing."""
        model: Model | None = self._cache.get("model", (None, None))[1]
        return model

    @property
    def is_behind(self) -> bool:
        """Whether `scored` is behind the labels or the pictures."""
        key = self._library.gallery, self._labels().fingerprint
        return key[0] is not None and self._cache.get("model") != (key, self.scored)

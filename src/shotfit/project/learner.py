"""Keeping a field's model up with its labels, and tuning it on request."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from shotfit.common.errors import ShotfitError
from shotfit.common.progress import reported_to
from shotfit.datasets.projects import NONE
from shotfit.project.checks import Checks
from shotfit.project.labels import Label, Labels
from shotfit.project.library import Pace, Progress, Stage

if TYPE_CHECKING:
    from shotfit.project.model import Model

Result = TypeVar("Result")


class Learner:
    """Fits a model only when what it would learn from has changed.

    Attributes:
        scored: The latest model that has been applied to every picture.
        tuning: How far the tuning has come, while it runs.
    """

    def __init__(self, checks: Checks, multiple: bool) -> None:
        self.scored: Model | None = None
        self.tuning: Progress | None = None
        self._checks, self._multiple = checks, multiple
        self._database, self._library = checks.database, checks.library
        self._setting = f"tuned {checks.field}"  # the fingerprint of the labels to tune on
        self._tuned: tuple[object, Model] | None = None
        self._cache: dict[str, tuple[object, Any]] = {}
        self._locks: dict[str, threading.Lock] = {}

    def cached(self, name: str, key: object, compute: Callable[[], Result]) -> Result:
        """The latest result under this name, computed again if its key was another."""
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._cache or self._cache[name][0] != key:
                self._cache[name] = key, compute()
            result: Result = self._cache[name][1]
            return result

    def model(self) -> "Model":
        """That of the labels as they are now."""
        if (gallery := self._library.gallery) is None:
            raise ShotfitError("The first pictures are still being read. Try again in a moment.")

        from shotfit.project.model import Model

        labels, tuned = self.to_learn(), self._tuned_model()
        key = gallery, labels.fingerprint, tuned
        return self.cached("model", key, lambda: tuned or Model(self._library, gallery, labels))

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
        key = self._library.gallery, self.to_learn().fingerprint, self._tuned_model()
        return key[0] is not None and self._cache.get("model") != (key, self.scored)

    def to_learn(self) -> Labels:
        """All the labels, except that the answers to its own checks do not set a tuning aside."""
        with self._database.lock:
            labels, tuned = self._checks.labels(), self._database.settings.get(self._setting)
            samples = tuple(own for own in self._checks.samples() if own.model == tuned)

        def without_answers() -> Labels:
            asked = {picture for sample in samples for picture in sample.pictures}
            classes = {id: c for id, c in labels.classes.items() if id <= samples[0].newest_class}
            return Labels(classes, {p: own for p, own in labels.labels.items() if p not in asked})

        if self._multiple:  # There is no model of keywords, so only which are labelled counts.
            return Labels({}, dict.fromkeys(labels.taught, (Label(NONE, True, "", ""),)))
        basis = self.cached("basis", (labels, samples), without_answers) if samples else labels
        return basis if basis.fingerprint == tuned else labels

    @property
    def is_tuned(self) -> bool:
        """Whether tuning was asked for the labels as they are now. It may still be running."""
        return self._database.settings.get(self._setting) == self.to_learn().fingerprint

    @property
    def must_tune(self) -> bool:
        return self.is_tuned and not self._tuned_model()

    def want_tuning(self, is_wanted: bool) -> None:
        if is_wanted and not self.model().has_learned:
            raise ShotfitError("There is nothing to tune yet. Label pictures of two classes first.")
        if is_wanted and not (backbone := self._library.encoder.backbone).image_shape:
            raise ShotfitError(f"Only a vision transformer can be tuned, not '{backbone.name}'.")
        taught = self.to_learn().fingerprint if is_wanted else None
        self._database.set(True, **{self._setting: taught})

    def tune(self, is_interrupted: Callable[[], bool]) -> None:
        """The model is kept beside the project, so that it is made only once."""
        from shotfit.project.model import Tuned

        key = self._library.gallery, (taught := self.to_learn().fingerprint)
        pace, backbone = Pace(), self._library.encoder.backbone

        def listen(title: str, done: int, total: int) -> None:
            if is_interrupted() or not self.is_tuned:
                raise CancelledError
            stage: Stage = "rereading" if title == "Rereading" else "tuning"
            self.tuning = Progress(stage, done, total, pace.seconds_left(done, total))

        name = f"{taught[:16]}-{backbone.fingerprint[:16]}-{backbone.precision}.shotfit"
        self.tuning = Progress("tuning")
        try:
            quick = self.model()
            with suppress(CancelledError), reported_to(listen), self._library.lock:
                if self.to_learn().fingerprint == taught:
                    self._tuned = key, Tuned(quick, self._database.folder() / name)
        finally:
            self.tuning = None

    def _tuned_model(self) -> "Model | None":
        key, model = self._tuned or (None, None)
        is_current = key == (self._library.gallery, self.to_learn().fingerprint)
        return model if is_current and self.is_tuned else None

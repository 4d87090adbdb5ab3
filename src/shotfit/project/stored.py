"""A large archive's guesses from the last sitting, which serve the screens until there is a model.

They may be some labels behind, so no row, check or export is ever made of them.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import numpy as np

from shotfit.archive.choosing import Positions
from shotfit.project.gallery import Gallery
from shotfit.project.guesses import Guesses
from shotfit.project.keywords.guesses import KeywordGuesses
from shotfit.project.labels import Labels
from shotfit.project.library import Library, Result
from shotfit.project.model import Model


def save(model: Model, path: Path) -> None:
    """It only spares a wait, so nothing is said if it fails. The format has its own checksums."""
    said = model.everything
    facts = {
        "pictures": model.gallery.fingerprint,
        "texts": list(model.texts.items()),
        "labelled": list(model.labelled.items()),
        "doubts": list(model.doubts.items()),
        "unread": list(model.unread),
        "can_guess": model.can_guess,
        "has_learned": model.has_learned,
    }
    arrays = {own.name: getattr(said, own.name) for own in fields(said)}
    with suppress(OSError):
        np.savez(path, facts=json.dumps(facts).encode(), **arrays)


def load(path: Path, library: Library, gallery: Gallery, labels: Labels) -> Model | None:
    """What was saved, if it is of the same pictures and classes."""
    with suppress(Exception), path.open("rb") as file:  # Damage can raise any kind.
        arrays = dict(np.load(file))
        facts = json.loads(arrays.pop("facts").item())
        if (facts["pictures"], dict(facts["texts"])) == (gallery.fingerprint, labels.texts):
            said = (KeywordGuesses if labels.multiple else Guesses)(**arrays)
            model = _StoredModel(library, gallery, said)
            model.texts, model.unread = labels.texts, set(facts["unread"])
            model.labelled, model.doubts = dict(facts["labelled"]), dict(facts["doubts"])
            model.can_guess, model.has_learned = facts["can_guess"], facts["has_learned"]
            return model
    return None


class _StoredModel(Model):
    _tells_bursts = False  # which would wait for torch

    def __init__(self, library: Library, gallery: Gallery, said: Guesses) -> None:
        super().__init__(library, gallery)
        self._said = said

    def guesses(self, positions: Positions) -> Guesses:
        return self._said.at(positions)

    @property
    def everything(self) -> Guesses:
        return self._said

    def _compute(self, work: Callable[[], Result]) -> Result:
        """Not behind the first fit, which takes seconds."""
        return work()

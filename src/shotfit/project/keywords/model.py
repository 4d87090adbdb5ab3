"""What a model of keywords makes of the pictures."""

import numpy as np
from numpy.typing import NDArray

from shotfit.archive.choosing import Positions
from shotfit.datasets.dataset import Keywords
from shotfit.datasets.projects import NONE
from shotfit.project.fitted import FittedModel
from shotfit.project.keywords.guesses import KeywordGuesses
from shotfit.project.labels import HAS, NOT_ASKED, Labels
from shotfit.scoring.predictor import Predictor


class KeywordModel(FittedModel):
    """It learns from every answer. Only the pictures that have all their keywords are `labelled`.

    There is a `predictor` once one keyword has a picture, or a name that the backbone reads.
    """

    no_guesses = KeywordGuesses.none

    def _fitted(self, labels: Labels) -> Predictor | None:
        from shotfit.fitting.keywords import learn_keywords

        positions, ids = self.gallery.positions, np.array(sorted(labels.classes), np.int64)
        rows = sorted((positions[p], row) for row, p in enumerate(labels.labels) if p in positions)
        answers = labels.matrix[[row for _, row in rows]]
        by_id = self._classes(set(ids[(answers == HAS).any(0)].tolist()))
        answers, given = answers[:, np.isin(ids, list(by_id))], {}
        shared: dict[bytes, frozenset[int]] = {}

        def among(flags: NDArray[np.bool_]) -> frozenset[int]:
            if (key := flags.tobytes()) not in shared:
                shared[key] = frozenset(np.flatnonzero(flags).tolist())
            return shared[key]

        said = list(labels.labels.values())
        for (at, row), has, known in zip(rows, answers == HAS, answers != NOT_ASKED, strict=True):
            if asked := among(known):
                is_whole = any(own.class_id == NONE for own in said[row])
                is_imported = any(own.is_imported and own.has for own in said[row])
                given[at] = Keywords(among(has), asked, is_imported and not is_whole)
        self.has_learned, self._learned_from = bool(given), list(given)
        if not by_id:
            return None
        return learn_keywords(self._backbone, self.gallery.pictures, list(by_id.values()), given)

    def guesses(self, positions: Positions) -> KeywordGuesses:
        from shotfit.scoring.keywords import score_keywords

        if self.predictor is None:
            return KeywordGuesses.none(len(positions))
        with self._lock:
            scores = score_keywords(self.predictor, self.gallery.pictures.subset(positions))
        return KeywordGuesses.of(
            np.array(scores.labels, np.int64), scores.probabilities, scores.lines
        )

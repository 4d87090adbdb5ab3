"""From a keyword model's probabilities to rows, for a few images or a whole archive."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from shotfit.common.defaults import MIN_CONFIDENCE
from shotfit.common.labels import Label
from shotfit.features.pictures import Pictures
from shotfit.predictions.rows import Row
from shotfit.scoring.predictor import Predictor

_CHUNK = 1024  # pictures; with fewer, preparing the weights takes a tenth of the time


@dataclass(frozen=True)
class KeywordScores:
    labels: Sequence[Label]
    probabilities: NDArray[np.float32]  # (pictures, keywords)
    lines: NDArray[np.float32]  # the probability from which each keyword is given

    @classmethod
    def of(cls, predictor: Predictor, probabilities: torch.Tensor) -> Self:
        return cls(predictor.labels, probabilities.cpu().numpy(), predictor.lines.cpu().numpy())

    @cached_property
    def given(self) -> NDArray[np.bool_]:
        return self.probabilities >= self.lines

    def rows(
        self,
        paths: Sequence[str],
        top: int = 1,
        min_confidence: float = MIN_CONFIDENCE,
        fingerprints: Sequence[str] = (),
    ) -> Iterator[Row]:
        """Each has the keywords given, and as alternatives the `top` - 1 likeliest others."""
        columns = paths, fingerprints or [""] * len(paths), self.probabilities, self.given
        for path, mark, chances, is_given in zip(*columns, strict=True):
            order = np.argsort(-chances, kind="stable")
            given, others = (
                tuple((self.labels[at], float(chances[at])) for at in places)
                for places in (order[is_given[order]], order[~is_given[order]][: top - 1])
            )
            confidence = float(chances[is_given].mean() if given else 1 - chances.max())
            is_sure = confidence >= min_confidence
            yield Row.of_keywords(
                path,
                given,
                "ok" if is_sure else "unsure",
                confidence,
                alternatives=others,
                reason="" if is_sure else "between classes",
                fingerprint=mark,
            )


@torch.no_grad()
def score_keywords(predictor: Predictor, pictures: Pictures) -> KeywordScores:
    """Score pictures of the predictor's backbone, without touching their files."""
    probabilities = torch.empty(len(pictures), len(predictor.classes))
    for some in (slice(start, start + _CHUNK) for start in range(0, len(pictures), _CHUNK)):
        features = pictures.features(some).having(predictor.model.taps)
        probabilities[some] = predictor.probabilities(features.rows.to(predictor.backbone.device))
    return KeywordScores.of(predictor, probabilities)

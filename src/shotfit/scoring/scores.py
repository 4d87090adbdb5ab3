"""From a model's probabilities to rows, for a few images or a whole index."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from shotfit.common.defaults import MIN_CONFIDENCE
from shotfit.common.errors import ShotfitError, either
from shotfit.common.labels import Label
from shotfit.features.pictures import Pictures
from shotfit.methods.registry import methods_that
from shotfit.predictions.rows import Reason, Row
from shotfit.scoring.predictor import Predictor


@dataclass(frozen=True)
class Scores:
    """For each of some images, on the CPU: the likeliest classes, and what stands against them."""

    labels: Sequence[Label]  # of the classes, by number
    classes: Tensor  # (images, top), the likeliest first
    probabilities: Tensor  # of those classes
    is_sure: Tensor
    is_like_none: Tensor  # never of a sure image

    def rows(self, paths: Sequence[str], fingerprints: Sequence[str] = ()) -> Iterator[Row]:
        columns = self.classes, self.probabilities, self.is_sure, self.is_like_none
        for path, mark, numbers, chances, is_sure, is_like_none in zip(
            paths, fingerprints or [""] * len(paths), *map(Tensor.tolist, columns), strict=True
        ):
            best, *others = zip(map(self.labels.__getitem__, numbers), chances, strict=True)
            reason: Reason = "" if is_sure else "like none" if is_like_none else "between classes"
            yield Row(path, *best, "ok" if is_sure else "unsure", "", tuple(others), reason, mark)


def judged(
    predictor: Predictor,
    probabilities: Tensor,
    is_stranger: Tensor,
    top: int,
    min_confidence: float,
) -> Scores:
    """From (images, classes) probabilities, and whether each image is like none of the classes."""
    chances, classes = probabilities.cpu().sort(dim=1, descending=True, stable=True)
    is_like_none = predictor.is_none_of_these[classes[:, 0]]
    is_sure = (chances[:, 0].double() >= min_confidence) & ~is_like_none
    is_like_none |= is_stranger.cpu() & ~is_sure
    best = classes[:, :top].clone(), chances[:, :top].clone()  # or each would keep all the classes
    return Scores(predictor.labels, *best, is_sure, is_like_none)


@torch.no_grad()
def score_pictures(
    predictor: Predictor,
    pictures: Pictures,
    *,
    top: int = 1,
    min_confidence: float = MIN_CONFIDENCE,
) -> Scores:
    """Score an index of the predictor's backbone, without touching its files."""
    check_line(min_confidence)
    model = predictor.model
    if predictor.method.traits.image_tower or not pictures.stored.has(model.taps):
        raise ShotfitError(
            f"A {predictor.method.name} model needs features that this index lacks. It can be "
            f"scored by: {methods_that(lambda traits: not traits.image_tower)}."
        )
    parts = []
    for chunk in pictures.chunks() if pictures else [pictures.features([])]:
        images = chunk.having(model.taps).rows.to(predictor.backbone.device)
        scored = predictor.probabilities_and_strangers(images)
        parts.append(judged(predictor, *scored, top, min_confidence))
    columns = zip(
        *((p.classes, p.probabilities, p.is_sure, p.is_like_none) for p in parts), strict=True
    )
    return Scores(parts[0].labels, *map(torch.cat, columns))


def check_line(min_confidence: float) -> None:
    if not 0 <= min_confidence <= 1:
        name = either("--min-confidence", "min_confidence")
        raise ShotfitError(f"{name} must be from 0 to 1, not {min_confidence}.")

"""Scoring a keyword model's probabilities against true keywords."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shotfit.common.errors import ShotfitError
from shotfit.common.labels import Label
from shotfit.predictions.evaluation import calibration_error

Cells = NDArray[np.bool_]  # (images, keywords)


@dataclass(frozen=True)
class KeywordScore:
    images: int
    precision: float
    recall: float
    f1: float
    average_precision: float


@dataclass(frozen=True)
class KeywordEvaluation:
    """How a keyword model did on labelled images. Shares are from 0 to 1.

    A keyword counts only for the images that were asked about it. Means over keywords are of those
    that some image has.

    Attributes:
        mean_average_precision: How well each keyword's probability ranks the images.
        micro_f1: The F1 of all keywords together, which is high only if the next two are.
        macro_f1: The mean of each keyword's F1.
        precision: The share of the keywords given that are right.
        recall: The share of the true keywords that are given.
        accuracy: The share of images with every keyword right, and none missing.
        ece: The mean gap between the confidence and the precision of the keywords given.
        images: How many were scored.
        per_class: Each keyword's `images`, `precision`, `recall`, `f1` and `average_precision`.
        unreadable: The reason for each file that could not be read.
    """

    mean_average_precision: float
    micro_f1: float
    macro_f1: float
    precision: float
    recall: float
    accuracy: float
    ece: float
    images: int
    per_class: dict[Label, KeywordScore]
    unreadable: dict[str, str]


def keyword_evaluation(
    labels: Sequence[Label],
    chances: NDArray[np.floating],
    given: Cells,
    has: Cells,
    asked: Cells,
    unreadable: Mapping[str, str] | None = None,
) -> KeywordEvaluation:
    given, has = given & asked, has & asked
    if not has.any():
        raise ShotfitError(
            "There is nothing to score. Give readable images, each with all its keywords."
        )
    from sklearn.metrics import average_precision_score  # predict must not wait for it

    right, offered, true = (given & has).sum(0), given.sum(0), has.sum(0)
    per_class = {
        labels[at]: KeywordScore(
            images=int(true[at]),
            precision=float(right[at] / max(1, offered[at])),
            recall=float(right[at] / true[at]),
            f1=float(2 * right[at] / (offered[at] + true[at])),
            average_precision=float(
                average_precision_score(has[asked[:, at], at], chances[asked[:, at], at])
            ),
        )
        for at in np.flatnonzero(true).tolist()
    }
    scores, is_scored = per_class.values(), asked.any(1)
    return KeywordEvaluation(
        mean_average_precision=float(np.mean([score.average_precision for score in scores])),
        micro_f1=float(2 * right.sum() / (offered.sum() + true.sum())),
        macro_f1=float(np.mean([score.f1 for score in scores])),
        precision=float(right.sum() / max(1, offered.sum())),
        recall=float(right.sum() / true.sum()),
        accuracy=float((given == has).all(1)[is_scored].mean()),
        ece=calibration_error(chances[given], has[given]) if given.any() else 0.0,
        images=int(is_scored.sum()),
        per_class=per_class,
        unreadable=dict(unreadable or {}),
    )

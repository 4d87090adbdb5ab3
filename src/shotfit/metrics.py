"""Scores and calibration."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional as F

from shotfit.data.classes import Label
from shotfit.data.rows import Row
from shotfit.errors import ShotfitError


class Answer(NamedTuple):
    truth: Label
    row: Row


@dataclass(frozen=True)
class ClassScore:
    images: int
    accuracy: float
    precision: float
    f1: float


@dataclass(frozen=True)
class Confusion:
    label: Label
    predicted: Label
    images: int


@dataclass(frozen=True)
class Evaluation:
    """Shares are from 0 to 1. Classes without test images are left out of `macro_f1`."""

    accuracy: float
    macro_f1: float
    ece: float
    images: int
    ok_share: float
    ok_accuracy: float | None
    per_class: dict[Label, ClassScore]
    confusions: tuple[Confusion, ...]
    unreadable: dict[str, str]


def evaluation(answers: Sequence[Answer]) -> Evaluation:
    scored = [
        (truth, row.label, row.confidence, row.status == "ok")
        for truth, row in answers
        if row.status != "error"
    ]
    if not scored:
        raise ShotfitError("None of the images could be read, so there is nothing to score.")
    labels, predicted, confidences, is_ok = zip(*scored, strict=True)
    pairs = Counter(zip(labels, predicted, strict=True))
    given, guessed = Counter(labels), Counter(predicted)
    per_class = {
        label: ClassScore(
            images=given[label],
            accuracy=pairs[label, label] / given[label],
            precision=pairs[label, label] / max(1, guessed[label]),
            f1=2 * pairs[label, label] / (given[label] + guessed[label]),
        )
        for label in sorted(given, key=str)
    }
    right = np.array([a == b for a, b in zip(labels, predicted, strict=True)])
    ok = np.array(is_ok)
    return Evaluation(
        accuracy=float(right.mean()),
        macro_f1=float(np.mean([score.f1 for score in per_class.values()])),
        ece=calibration_error(confidences, right),
        images=len(labels),
        ok_share=float(ok.mean()),
        ok_accuracy=float(right[ok].mean()) if ok.any() else None,
        per_class=per_class,
        confusions=tuple(Confusion(a, b, n) for (a, b), n in pairs.most_common() if a != b)[:10],
        unreadable={row.path: row.error for _, row in answers if row.status == "error"},
    )


def calibration_error(confidences: ArrayLike, right: ArrayLike, bins: int = 15) -> float:
    """The mean gap between confidence and accuracy, over equal bins of confidence."""
    sure = np.asarray(confidences, dtype=float)
    places = np.ceil(sure * bins).astype(int)
    return float(np.abs(np.bincount(places, sure - np.asarray(right))).sum() / len(sure))


def entropy(log_probabilities: Tensor) -> Tensor:
    return -(log_probabilities.exp() * log_probabilities).sum(-1)


def balancing_weights(targets: Tensor) -> Tensor:
    """Weights that sum to 1 and give each class the same total."""
    weights = 1 / targets.bincount()[targets]
    return weights / weights.sum()


def merit(logits: Tensor, targets: Tensor) -> tuple[float, float]:
    """Orders candidate settings by accuracy over classes, then by likelihood."""
    weights = balancing_weights(targets)
    accuracy = float(weights[logits.argmax(1) == targets].sum())
    return round(accuracy, 5), -float(weights @ F.cross_entropy(logits, targets, reduction="none"))


def wilson_interval(share: float, count: float, z: float = 1.96) -> tuple[float, float]:
    centre = share + z**2 / (2 * count)
    margin = z * math.sqrt(max(0, share * (1 - share)) / count + z**2 / (4 * count**2))
    scale = 1 + z**2 / count
    return max(0.0, (centre - margin) / scale), min(1.0, (centre + margin) / scale)


def best_temperature(logits: Tensor, targets: Tensor) -> float:
    """The divisor that makes held-out logits likeliest.

    A pull towards 1, firmer from below, keeps a few right answers from demanding certainty.
    """
    weights = len(targets) * balancing_weights(targets)
    logs = torch.linspace(-4, 12, 321).tolist()

    def cost(log: float) -> float:
        losses = F.cross_entropy(logits / math.exp(log), targets, reduction="none")
        return float(weights @ losses) + (1 if log < 0 else 0.05) * log**2

    return math.exp(min(logs, key=cost))

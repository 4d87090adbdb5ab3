"""Learning rates over the course of training."""

import math
from typing import Literal

Schedule = Literal["standard", "cosine", "constant"]

_WARM_UP_RATE = 1e-5
_COSINE_FLOOR = 1e-6


def learning_rate(schedule: Schedule, peak: float, step: int, per_epoch: int, epochs: int) -> float:
    """`standard` is the papers' schedule: an epoch of warm-up, then a cosine in whole epochs."""
    if schedule == "constant":
        return peak
    if schedule == "cosine":
        floor = min(peak, _COSINE_FLOOR)
        return floor + (peak - floor) * _falling(step / (per_epoch * epochs))
    if epochs == 1:  # it would be all warm-up
        return peak
    epoch = step // per_epoch
    return peak * _falling((epoch - 1) / epochs) if epoch else min(peak, _WARM_UP_RATE)


def _falling(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2

"""The contract between an adaptation and the stream that runs it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from torch import Tensor

from shotfit.common.options import Options
from shotfit.images.views import PLAIN, Views
from shotfit.scoring.predictor import Predictor
from shotfit.training.metrics import entropy

Scope = Literal["image", "online", "batch"]
State = dict[str, Tensor]

CROP_AREA = 0.08  # the smallest crop of the papers' random views, as a share of the image


@dataclass(frozen=True, kw_only=True)
class Adaptation(Options, ABC):
    """The options of a way to adapt a fitted model to unlabelled images, at test time.

    Extend it as a frozen, keyword-only dataclass whose fields are made by `option`, and give
    `adapter_class`. Pass an instance to `Classifier.adapt`.
    """

    @property
    def scope(self) -> Scope:
        """What an image's result depends on.

        "image" is itself alone, "online" the images before it too, and "batch" its whole window.
        """
        return "image"

    @property
    def needs_labels(self) -> bool:
        """Whether it is an oracle, which reads the true classes and so can only be evaluated."""
        return False

    @abstractmethod
    def adapter_class(self) -> "type[Adapter[Any]]":
        """The subclass of `Adapter` that does the work."""


AnyAdaptation = TypeVar("AnyAdaptation", bound=Adaptation | None)


class Adapter(ABC, Generic[AnyAdaptation]):
    """Turns image features into probabilities. Extend it, and give `probabilities`.

    Attributes:
        options: The `Adaptation` that it runs.
        predictor: The fitted model, which it must never change. `predictor.logits(features)`
            scores (images, width) features.
        state: All that it remembers between images, as named tensors. It is saved and reset with
            the stream.
    """

    def __init__(self, options: AnyAdaptation, predictor: Predictor) -> None:
        self.options, self.predictor = options, predictor
        self.check()
        self.state = self.initial_state()

    @property
    def views(self) -> Views:
        """The views of each image to encode. By default, the plain one alone."""
        return PLAIN

    @property
    def window(self) -> int:
        """How many images `probabilities` is given at once, at most."""
        return 1

    def check(self) -> None:
        """Raise ShotfitError for a model that cannot be wrapped, before any image is read."""

    def initial_state(self) -> State:
        """The `state` before the first image, and after a reset."""
        return {}

    @abstractmethod
    def probabilities(self, features: Tensor, targets: list[int] | None) -> Tensor:
        """(images, classes) probabilities from (images, views, width) features.

        View 0 is the plain one. `targets` are the true class numbers, which only an oracle may
        read.
        """


class Unadapted(Adapter[None]):
    @property
    def window(self) -> int:
        return 16

    def probabilities(self, features: Tensor, targets: list[int] | None) -> Tensor:
        return self.predictor.probabilities(features[:, 0])


def by_confidence(log_probabilities: Tensor) -> Tensor:
    """Views in order of rising entropy, averaged over any axes before (views, classes)."""
    entropies = entropy(log_probabilities)
    return entropies.view(-1, entropies.shape[-1]).mean(0).argsort(stable=True)


def kept_count(share: float, views: int) -> int:
    """That share of the views, rounded down, where 0.29 of 100 is 29. At least one."""
    return max(1, math.floor(share * views + 1e-9))

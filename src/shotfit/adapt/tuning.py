"""What TPT and its successors share: lowering the entropy of one image's most confident views.

For a stack S of contexts, which in TPT holds one:

    loss = entropy(mean over S and over the kept views of p(v))

The `shortlist` is ours. Each image is then a small task among its likeliest classes, so that a
step encodes a few class texts however many there are. The other classes keep their probabilities.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from shotfit.adapt.contract import CROP_AREA, Adaptation, Adapter, by_confidence, kept_count
from shotfit.adapt.prompts import Prompts
from shotfit.common.errors import ShotfitError
from shotfit.common.options import option
from shotfit.images.views import Views
from shotfit.methods.registry import methods_that
from shotfit.training.metrics import entropy

_WEIGHT_DECAY = 0.01  # AdamW's default, which TPT's code leaves as it is


@dataclass(frozen=True, kw_only=True)
class Tuning(Adaptation):
    """The options of an adaptation that tunes the text context. Its adapter extends `Tuner`."""

    views: int = option("views of each image, the plain one included", 64, least=1, most=1024)
    keep: float = option("share of the views, the most confident, to tune on", 0.1, most=1)
    lr: float = option("AdamW's learning rate", 0.005)
    steps: int = option("steps for each image", 1, least=1)
    augmix: bool = option("distort the crops with AugMix", False)
    shortlist: int = option("tune among this many of an image's likeliest classes; 0 is all", 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shortlist == 1:
            raise self._refusal("shortlist", 1, "at least 2, or 0 for all classes")

    def adapter_class(self) -> "type[Tuner[Any]]":
        """The subclass of `Tuner` that does the work."""
        return Tuner


AnyTuning = TypeVar("AnyTuning", bound=Tuning)


class Tuner(Adapter[AnyTuning]):
    """Tunes the model's context for each image. With nothing overridden, it is TPT.

    Override `penalty` to add a term to the loss.
    """

    _own: Prompts | None = None  # v_0, for all classes
    _own_penalty_gradient: Tensor | None = None

    @property
    def views(self) -> Views:
        """The plain view and the papers' random crops."""
        return Views(self.options.views, CROP_AREA, self.options.augmix)

    def check(self) -> None:
        """Refuse a model that has no single text prompt."""
        if not self.predictor.method.traits.reads_text:
            raise ShotfitError(
                f"{self.options.name} tunes a text prompt, and a {self.predictor.method.name} "
                "model has none. Adapt it with zero or tda, or fit one of: "
                f"{methods_that(lambda traits: traits.reads_text)}."
            )
        if self._is_shortlisted and "vectors" in self.predictor.model.per_class:
            raise ShotfitError(
                "A shortlist needs one context for all classes, and this model has one for each. "
                "Leave the option 'shortlist' out."
            )
        _ = self.predictor.model.prompted_texts

    def probabilities(self, features: Tensor, targets: list[int] | None) -> Tensor:
        """The plain view's, under the context that was tuned on this image."""
        (views,) = features
        return self._prediction(self._tuned(self._initial(views), views), views)

    def penalty(self, classes: Tensor) -> Tensor | None:
        """A term of the loss that reads only the (contexts, classes, width) class features."""
        return None

    # Pieces for the built-in adaptations.

    @property
    def _is_shortlisted(self) -> bool:
        return 0 < self.options.shortlist < len(self.predictor.classes)

    @property
    def _can_keep_classes(self) -> bool:
        """Whether a prompt's class features will serve the next image too."""
        return not (self._is_shortlisted or self.predictor.method.traits.text_per_image)

    def _initial(self, views: Tensor) -> Prompts:
        """v_0, the model's own context, as a stack of one. CoCoOp's moves with the image."""
        if self._own is None or self.predictor.method.traits.text_per_image:
            context = self.predictor.model.context(views[:1])
            self._own = Prompts(self.predictor, context.reshape(1, *context.shape[-2:]))
            self._own_penalty_gradient = None
        if not self._is_shortlisted:
            return self._own
        return self._own.among(self._own.logits(views[:1])[0, 0].topk(self.options.shortlist)[1])

    def _confident(self, prompts: Prompts, views: Tensor) -> Tensor:
        """Confidence selection: the views whose entropy, averaged over the prompts, is lowest."""
        order = by_confidence(prompts.log_probabilities(views).detach())
        return views[order[: kept_count(self.options.keep, len(views))]]

    def _tuned(self, prompts: Prompts, views: Tensor) -> Prompts:
        """The prompts after lowering the entropy of their joint prediction."""
        kept = None

        def loss(prompts: Prompts) -> Tensor:
            nonlocal kept
            if kept is None:  # later steps keep the first step's views
                kept = self._confident(prompts, views)
            return entropy(log_mean(prompts.log_probabilities(kept).flatten(0, 1), 0))

        contexts = prompts.contexts.clone()
        optimizer = self._optimizer(contexts)
        for _ in range(self.options.steps):
            contexts.grad = self._gradient(prompts.at(contexts), loss)
            optimizer.step()
        return prompts.at(contexts.detach())

    def _optimizer(self, tensor: Tensor) -> torch.optim.Optimizer:
        return torch.optim.AdamW([tensor], lr=self.options.lr, weight_decay=_WEIGHT_DECAY)

    def _gradient(self, prompts: Prompts, loss: Callable[[Prompts], Tensor]) -> Tensor:
        """Of the loss and the penalty together."""

        def penalty(prompts: Prompts) -> Any:
            term = self.penalty(prompts.classes)
            return 0 if term is None else term

        if not self._is_shortlisted:
            return prompts.gradient(lambda prompts: loss(prompts) + penalty(prompts))
        assert self._own
        if self.penalty(self._own.classes) is None:
            return prompts.gradient(loss)
        # A penalty reads every class, but at v_0 its gradient is the same for every image.
        if not torch.equal(prompts.contexts, self._own.contexts):
            return prompts.gradient(loss) + self._own.at(prompts.contexts).gradient(penalty)
        if self._own_penalty_gradient is None:
            self._own_penalty_gradient = self._own.gradient(penalty)
        return prompts.gradient(loss) + self._own_penalty_gradient

    def _prediction(self, prompts: Prompts, views: Tensor) -> Tensor:
        """The plain view's (1, classes) probabilities, averaged over the prompts."""
        return self._widened(prompts.logits(views[:1]).softmax(2).mean(0), prompts, views)

    def _widened(self, probabilities: Tensor, prompts: Prompts, views: Tensor) -> Tensor:
        """From a shortlist to all classes. The shortlisted ones share what they had untuned."""
        if not self._is_shortlisted:
            return probabilities
        assert self._own
        whole = self._own.logits(views[:1])[0].softmax(1)
        places = self._own.places_of(prompts.predictor)
        whole[:, places] = whole[:, places].sum() * probabilities
        return whole


def log_mean(log_probabilities: Tensor, axis: int) -> Tensor:
    """The logarithm of the mean probability."""
    return log_probabilities.logsumexp(axis) - math.log(log_probabilities.shape[axis])

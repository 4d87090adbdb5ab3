"""The contract between a method and the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, ClassVar, Generic, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shotfit.backbones import Backbone, PackedTexts, States, slots
from shotfit.common.errors import ShotfitError
from shotfit.common.options import Options
from shotfit.datasets.templates import around_class
from shotfit.features.value import Features
from shotfit.training.task import Task


@dataclass(frozen=True)
class Traits:
    """What a method touches. From this the engine decides what to cache and to refuse.

    Attributes:
        learns: It needs labelled images.
        reads_text: It compares images with the features of class texts.
        image_tower: It changes the image features, so they cannot be cached.
        text_per_image: Its class features depend on the image.
        new_classes: It can score a class that it was not fitted on.
        closed_form: Refitting is cheap enough to cross-validate.
        unlabelled: It can learn from unlabelled images.
        calibrated: It sets its own confidence, so the engine fits no temperature.
        multi_label: Each class is a keyword, with a probability of its own. Only `auto` has this.
    """

    learns: bool = True
    reads_text: bool = True
    image_tower: bool = False
    text_per_image: bool = False
    new_classes: bool = True
    closed_form: bool = False
    unlabelled: bool = False
    calibrated: bool = False
    multi_label: bool = False


@dataclass(frozen=True, kw_only=True)
class Method(Options, ABC):
    """A method's options, as a frozen dataclass whose fields are made by `option`.

    Give `model_class`, and `defaults` for each option that is left at None. Declare in `traits`
    what the method touches.
    """

    @property
    def traits(self) -> Traits:
        """By default it has frozen image features and fixed class texts, and takes any classes."""
        return Traits()

    @property
    def stand_in(self) -> "Method":
        """The method whose refits estimate this one's accuracy. It must be no more accurate."""
        return self

    def defaults(self, task: Task) -> dict[str, Any]:
        """Values for the options that the user left open."""
        return {}

    @abstractmethod
    def model_class(self) -> "type[Model[Any]]":
        """The module that holds what these options learn."""

    def build(
        self, backbone: Backbone, names: Sequence[str], templates: Sequence[str]
    ) -> "Model[Any]":
        """An unfitted model."""
        return self.model_class()(self, backbone, names, templates).to(backbone.device)


@dataclass(frozen=True)
class Batch:
    """The images of one training step. `Model.batch_features` gives the model's own features.

    Attributes:
        targets: Their class numbers.
        pixels: Call it for their uint8 (images, height, width, 3) views.
        frozen: Call it for the unchanged backbone's features of the same views.
        fixed: Features that stand in for the image tower, in a stage that trains the text side.
        states: For a model with `frozen_blocks`, call it for what those make of the pixels.
    """

    targets: Tensor
    pixels: Callable[[], Tensor]
    frozen: Callable[[], Tensor]
    fixed: Tensor | None = None
    states: Callable[[], States] | None = None


AnyMethod = TypeVar("AnyMethod", bound=Method)


class Model(nn.Module, Generic[AnyMethod]):
    """Holds only what a method learns. With nothing overridden, it is zero-shot classification.

    Attributes:
        method: The options, with none left open.
        backbone: The frozen `Backbone`, which is shared and is not saved.
        names: The class texts.
        templates: The sentences around them.
        per_class: Set it to the names of the tensors whose first axis is the class. When the
            classes change, a new one gets zeros.
        taps: Set it to the blocks whose mean token should follow the pooled feature in each row
            of image features.
        frozen_blocks: Set it to how many of the image tower's first blocks the model leaves alone.
            Training runs them once for each fixed view, and gives `image_features` their `States`
            in place of the pixels. A change to one of those blocks raises an error.
    """

    per_class: ClassVar[tuple[str, ...]] = ()
    taps: tuple[int, ...] = ()
    frozen_blocks: int = 0

    def __init__(
        self, method: AnyMethod, backbone: Backbone, names: Sequence[str], templates: Sequence[str]
    ) -> None:
        super().__init__()
        self.method, self.backbone = method, backbone
        self.names, self.templates = tuple(names), tuple(templates)
        self.loss_terms: dict[str, Tensor] = {}  # of the latest step
        self.declare()

    def declare(self) -> None:
        """Create parameters and buffers; leave a buffer empty if the data decide its shape.

        Loading calls this too, so it must not need the text tower.
        """

    def check_texts(self) -> None:
        """Refuse a class text that is too long, before any long work."""
        if self.method.traits.reads_text:
            longest = max(self.templates, key=lambda text: len(self.backbone.tokenize(text)))
            self.backbone.pack_template(longest, self.names)

    def fit(self, task: Task) -> None:
        """Learn from the task."""

    # Scoring, in three steps.

    def image_features(self, pixels: Tensor | States) -> Tensor:
        """A row of unnormalised features for each of uint8 (images, height, width, 3) pixels."""
        return self.backbone.encode_images(pixels, taps=self.taps)

    def class_features(self, context: Tensor | None = None) -> Tensor:
        """Unit (classes, width) features, under the model's own context unless one is given.

        A stack of contexts gives a stack of results.
        """
        if context is None:
            return self.zero_shot_features
        return unit(self.backbone.encode_texts(self.prompted_texts, context))

    def score(self, images: Tensor, classes: Tensor) -> Tensor:
        """(images, classes) logits. `classes` is shared, or is a stack with one set an image."""
        return self.similarity(images, classes)

    def logits(self, images: Tensor) -> Tensor:
        """(images, classes) logits from rows of image features, before any calibration."""
        context = self.context(images) if self.method.traits.text_per_image else None
        return self.score(images, self.class_features(context))

    def is_stranger(self, images: Tensor, classes: Tensor) -> Tensor:
        """For each image, whether it is like none of the classes. It says why a row is unsure."""
        return images.new_zeros(len(images), dtype=torch.bool)

    def score_and_strangers(self, images: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """Both `score` and `is_stranger`. Override it if they share their work."""
        return self.score(images, classes), self.is_stranger(images, classes)

    def transfer(self) -> None:
        """Called before a benchmark scores it on another dataset than the one that it learned."""

    # What test-time tuning starts from.

    def context(self, images: Tensor) -> Tensor:
        """The (length, text width) vectors that fill the slots of `prompted_texts`."""
        return self.backbone.embed(self.backbone.tokenize(around_class(self.templates[0])[0]))

    @cached_property
    def prompted_texts(self) -> PackedTexts:
        before, after = around_class(self.templates[0])
        if len(self.templates) > 1 or not before:
            raise ShotfitError(
                "Tuning the prompt needs one template with words before the class, such as "
                "'a photo of a {}.'. Fit with one, or adapt with zero, tda or stata."
            )
        tokenize = self.backbone.tokenize
        prefix = slots(len(tokenize(before)))
        texts = [prefix + tokenize(name + after, mid_sentence=True) for name in self.names]
        return self.backbone.pack(texts, self.names)

    # Training by gradient.

    def loss(self, batch: Batch) -> Tensor:
        """What a step lowers; by default the cross-entropy."""
        logits = self.logits(self.batch_features(batch))
        return self.sum_of(cross_entropy=F.cross_entropy(logits, batch.targets))

    def backward(self, batch: Batch) -> Tensor:
        """Leave a gradient on each parameter, and return the loss."""
        loss = self.loss(batch)
        loss.backward()
        return loss

    def begin_step(self, step: int) -> None:
        """Called before each step, numbered from 0 through the whole run."""

    def end_epoch(self, epoch: int) -> None:
        """Called after each epoch, numbered from 0."""

    def own_rates(self) -> dict[str, float]:
        """Learning rates other than `lr`, by the start of a parameter's name."""
        return {}

    # Pieces for subclasses.

    def batch_features(self, batch: Batch) -> Tensor:
        """The model's image features for a batch, from the cache where its traits allow."""
        if batch.fixed is not None:
            return batch.fixed
        if not self.method.traits.image_tower:
            return batch.frozen()
        return self.image_features(batch.states() if batch.states else batch.pixels())

    def sum_of(self, **terms: Tensor) -> Tensor:
        """The sum of some terms of the loss, each of which a callback is told by its name."""
        self.loss_terms |= {name: term.detach() for name, term in terms.items()}
        return reduce(Tensor.add, terms.values())

    def parts(self, images: Tensor) -> Features:
        """Rows of image features by name: `pooled`, and `tapped` for each block in `taps`."""
        return Features(images, self.backbone.width, self.taps)

    def pooled(self, images: Tensor) -> Tensor:
        """The unit pooled feature, without any taps."""
        return unit(self.parts(images).pooled)

    def similarity(self, images: Tensor, classes: Tensor) -> Tensor:
        """The cosines of images and unit class features, times the backbone's logit scale."""
        return self.backbone.scale * (self.pooled(images)[:, None] @ classes.mT)[:, 0]

    @cached_property
    def zero_shot_features(self) -> Tensor:
        """The unchanged backbone's unit class features, averaged over the templates."""
        return unit(unit(self.backbone.encode_templates(self.templates, self.names)).mean(0))

    def restore(self, state: dict[str, Tensor]) -> Self:
        """Take on a fitted model's tensors, strictly."""
        for name, buffer in self.named_buffers():
            if not buffer.numel() and name in state:
                buffer.resize_(state[name].shape)
        try:
            self.load_state_dict(state)
        except RuntimeError as error:
            raise ShotfitError(
                f"These tensors are not those of {self.method.name}: {error}"
            ) from error
        return self.to(self.backbone.device).eval().requires_grad_(False)


def unit(features: Tensor) -> Tensor:
    """The features scaled to length 1, along their last axis."""
    return F.normalize(features, dim=-1)

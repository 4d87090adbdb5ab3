"""Skip Tuning: fine-tuning the upper blocks of both towers, on the classes that matter to a step.

Wu et al., Skip Tuning: Pre-trained Vision-Language Models are Effective and Efficient Adapters
Themselves, CVPR 2025. https://arxiv.org/abs/2412.11509

It adds no parameters. A copy of the blocks from omega on, and of the norm and the head after them,
is trained by cross-entropy. Layer skipping starts each tower from the states that enter block
omega. Class skipping ranks the classes for each batch, by the tuned image features f_i and the
zero-shot class features w'_c, and encodes only those at the kept ranks.

    score_c = max_i cosine(f_i, w'_c),   with the batch's own labels first
    m       = min(ceil(r C), 50)         the first m ranks are kept
    p_j     = (exp(-x_j / lambda) - exp(-5 / lambda)) / (1 - exp(-5 / lambda))
              the chance that rank m + j is kept, drawn once a run;  x_j = 5 j / (C - m - 1)
    loss    = cross_entropy(scale * cosine(f, w_c) over the kept classes, label)

This follows the authors' code, https://github.com/Koorye/SkipTuning. That can drop a batch's own
label, which is always kept here, as is rank m. It trains fp16 weights, and these are fp32.

    Paper    Setting                       Option             recipe="paper"
    omega    first tuned block             block, text_block  half the tower: 6 of 12
    r        share of the classes kept     ratio              0.5
    lambda   how slowly p_j falls          decay              0.3
             the cap on m                  most_classes       50
             batches of one class          one_class          True, of 4 images
             image and text rates          lr, text_lr        5e-6, 2e-5
             rate of the first epoch       warm_up_lr         1e-6
             passes over the images        epochs             20
"""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shotfit.backbones import States
from shotfit.common.options import option
from shotfit.methods.upper import Upper, UpperModel
from shotfit.training.contract import Batch, unit
from shotfit.training.task import Task

_LAST_X = 5  # x_j runs from 0 to this


@dataclass(frozen=True, kw_only=True)
class Skip(Upper):
    """Fine-tunes a copy of both towers' upper blocks."""

    name = "skip"

    ratio: float = option("share of the classes that a step always scores; 1 for all", 0.5, most=1)
    decay: float = option("larger values keep more of the other classes", 0.3, least=1e-3, most=1e3)
    most_classes: int = option("cap on that share, as a number of classes", 50, least=1)
    one_class: bool = option("fill each batch from one class, if every class has enough images")
    text_lr: float = option("learning rate of the text tower")
    warm_up_lr: float = option("rate of the standard schedule's first epoch; 0 to start at lr")

    def defaults(self, task: Task) -> dict[str, Any]:
        assert task.backbone.image_shape
        image, text = task.backbone.image_shape.depth, task.backbone.text_shape.depth
        if task.recipe == "paper":
            upper = self.upper_recipe(task, block=image // 2, text_block=text // 2)
            recipe = self.paper_recipe(lr=5e-6, batch_size=4, epochs=20)
            return upper | recipe | {"one_class": True, "text_lr": 2e-5, "warm_up_lr": 1e-6}
        upper = self.upper_recipe(
            task, block=image // 2, text_block=text - 1, warm_steps=20, settle_steps=20, softening=4
        )
        recipe = self.fast_recipe(task, lr=2e-5, batch_size=8, steps=40)
        # The text side takes the quick stages' steps too. At a higher rate it loses new classes.
        return upper | recipe | {"one_class": False, "text_lr": 1e-5, "warm_up_lr": 1e-6}

    def model_class(self) -> "type[SkipModel]":
        return SkipModel

    def keep_chances(self, classes: int) -> Tensor:
        """For each rank, the chance that a run keeps it."""
        sure = min(math.ceil(self.ratio * classes), self.most_classes)  # m
        chances = torch.ones(classes)
        if self.ratio < 1:
            falling = (-torch.linspace(0, _LAST_X, classes - sure) / self.decay).exp()
            last = math.exp(-_LAST_X / self.decay)
            chances[sure:] = (falling - last) / (1 - last)  # p_j
        return chances

    def class_batches(self, task: Task) -> Counter[int]:
        """How many batches each class fills. Empty if batches are to be shuffled as usual."""
        sizes = Counter(task.train.targets.tolist())
        if not self.one_class or min(sizes.values()) < self.batch_size:
            return Counter()
        return Counter({label: size // self.batch_size for label, size in sizes.items()})

    def steps_per_epoch(self, task: Task) -> int:
        usual = super().steps_per_epoch(task)
        return min(usual, self.class_batches(task).total() or usual)

    def epoch_order(self, task: Task, random: np.random.Generator) -> list[int]:
        """Each batch comes from one class, drawn among those with enough unused images."""
        shuffled, left = super().epoch_order(task, random), self.class_batches(task)
        if not left:
            return shuffled
        targets = task.train.targets.tolist()
        unused: dict[int, list[int]] = {label: [] for label in left}
        for image in shuffled:
            unused[targets[image]].append(image)
        order = []
        while labels := [label for label in left if len(unused[label]) >= self.batch_size]:
            images = unused[labels[random.integers(len(labels))]]
            order += [images.pop() for _ in range(self.batch_size)]
        return order

    def rate(self, peak: float, step: int, steps_per_epoch: int) -> float:
        epoch = step // steps_per_epoch
        if self.schedule == "standard" and not self.warm_up_lr:
            return peak * (1 + math.cos(math.pi * epoch / self.epochs)) / 2
        if self.schedule == "standard" and epoch == 0 and self.epochs > 1:
            return self.warm_up_lr
        return super().rate(peak, step, steps_per_epoch)


class SkipModel(UpperModel[Skip]):
    """`image` and `text` are the tuned copies."""

    texts_apart = True
    is_kept: Tensor  # for each rank
    ranks: Tensor  # those that a step encodes

    def declare(self) -> None:
        super().declare()
        backbone, method = self.backbone, self.method
        self.image = backbone.copy_weights(backbone.weight_names("image", method.block))
        self.text = backbone.copy_weights(backbone.weight_names("text", method.text_block))

    def image_features(self, pixels: Tensor | States) -> Tensor:
        return self.backbone.encode_images(pixels, weights=self.image)

    def class_features(self, context: Tensor | None = None) -> Tensor:
        return unit(self.backbone.encode_texts(self.texts(context), context, weights=self.text))

    def fit(self, task: Task) -> None:
        chances = self.method.keep_chances(len(self.names))
        self.is_kept = (torch.rand(len(chances)) < chances).to(self.backbone.device)
        # A batch's labels take the first ranks. Encoding all those keeps every step of one size.
        most_labels = 1 if self.method.class_batches(task) else self.method.batch_size
        ranks = torch.arange(len(chances), device=self.backbone.device)
        self.ranks = ranks[self.is_kept | (ranks < most_labels)]
        super().fit(task)

    def loss(self, batch: Batch) -> Tensor:
        images = self.batch_features(batch)
        if batch.fixed is not None:  # a cheap stage, whose batches hold every class
            return self.sum_of(cross_entropy=self.cross_entropy(self.logits(images), batch.targets))
        scores = (self.pooled(images.detach()) @ self.zero_shot_features.T).amax(0)  # score_c
        labels_first = scores.index_fill(0, batch.targets, torch.inf)
        classes = labels_first.argsort(descending=True, stable=True)[self.ranks]
        features = self.backbone.encode_texts(self.texts().chosen(classes), weights=self.text)
        is_label = classes == batch.targets[:, None]
        is_cut = ~(self.is_kept[self.ranks] | is_label.any(0))
        logits = self.score(images, unit(features)).masked_fill(is_cut, -torch.inf)
        return self.sum_of(cross_entropy=self.cross_entropy(logits, is_label.int().argmax(1)))

    def own_rates(self) -> dict[str, float]:
        return {"text": self.method.text_lr}

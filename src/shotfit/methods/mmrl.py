"""MMRL: one set of learned tokens, mapped into the upper blocks of both towers.

Guo and Gu, MMRL: Multi-Modal Representation Learning for Vision-Language Models, CVPR 2025.
https://arxiv.org/abs/2503.08497

K tokens R live in a space of their own. From block J on, each block has two linear maps, T_j and
V_j, that put them into the text and the image tower. An image then has two features: the usual f,
and f_r from the tokens' last states r_k, through a new head U. The frozen model's features are f'
and w'.

    w_c  = text tower(template with the name of class c), with T_j(R) inserted at block j >= J
    f    = image tower, with V_j(R) inserted at block j >= J;   f_r = U mean_k r_k
    z    = scale * cosine(f, w_c),   z_r = scale * cosine(f_r, w_c)
    L    = alpha CE(z) + (1 - alpha) CE(z_r)
           + lambda (1 - mean_i cosine(f_i, f'_i)) + lambda (1 - mean_c cosine(w_c, w'_c))

It predicts by alpha z + (1 - alpha) z_r among the classes that it was trained on. If any class is
new, or a benchmark moves to another dataset, it predicts by z alone. All this follows the authors'
code, https://github.com/yunncheng/MMRL.

    Paper    Setting                      Option              recipe="paper"
    K        tokens                       length              5
    d_r      their width                  width               512
    J        first block, there from 1    block, text_block   5 of 0 to 11, which is J = 6
    alpha    weight of the usual feature  alpha               0.7
    lambda   pull of the frozen model     weight              1; a benchmark's goes by dataset
             AdamW's rate, epochs         lr, epochs          0.001, 10
"""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from shotfit.backbones import Inserted, States
from shotfit.common.options import option
from shotfit.methods.upper import Upper, UpperModel
from shotfit.training.contract import Batch, unit
from shotfit.training.task import Task

_STD = 0.02  # of R at the start


@dataclass(frozen=True, kw_only=True)
class MMRL(Upper):
    """Inserts shared tokens into both towers' upper blocks, and classifies by them too."""

    name = "mmrl"

    length: int = option("tokens inserted into each tower", 5, least=1, most=256)
    width: int = option("width of the tokens' own space", 512, least=1, most=16384)
    alpha: float = option("weight of the usual image feature against the tokens'", 0.7, most=1)
    weight: float = option("weight of the cosine distances from the frozen features")

    def defaults(self, task: Task) -> dict[str, Any]:
        assert task.backbone.image_shape
        image, text = task.backbone.image_shape.depth, task.backbone.text_shape.depth
        blocks = {"block": image // 2 - 1, "text_block": text // 2 - 1}
        if task.recipe == "paper":
            recipe = self.paper_recipe(lr=1e-3, batch_size=4, epochs=10)
            recipe |= {"optimizer": "adam", "min_area": 0.5, "weight": 1.0}
            return self.upper_recipe(task, **blocks) | recipe
        upper = self.upper_recipe(task, **blocks, warm_steps=20, settle_steps=40, softening=4)
        # A short run cannot learn against the published weight.
        return upper | self.fast_recipe(task, lr=1e-3, batch_size=8, steps=60) | {"weight": 0.1}

    def model_class(self) -> "type[MMRLModel]":
        return MMRLModel


class MMRLModel(UpperModel[MMRL]):
    """R is `tokens`, the T_j are `text_maps`, the V_j are `image_maps`, and U is `head`."""

    per_class = ("is_trained",)
    shared = ("tokens",)

    def declare(self) -> None:
        super().declare()
        method, text, image = self.method, self.backbone.text_shape, self.backbone.image_shape
        assert image
        self.tokens = nn.Parameter(_STD * torch.randn(method.length, method.width))
        self.text_maps = _maps(method.width, text.width, text.depth - method.text_block)
        self.image_maps = _maps(method.width, image.width, image.depth - method.block)
        self.head = nn.Parameter(torch.randn(image.width, self.backbone.width) / image.width**0.5)
        self.is_trained = nn.Buffer(torch.ones(len(self.names)))

    def inserted(self, maps: nn.ModuleList, block: int) -> Inserted:
        return Inserted(block, torch.stack([each(self.tokens) for each in maps]))

    def image_features(self, pixels: Tensor | States) -> Tensor:
        """Each row is f, and then mean_k r_k."""
        inserted = self.inserted(self.image_maps, self.method.block)  # V_j(R)
        rows, width = self.backbone.encode_images(pixels, inserted=inserted), self.backbone.width
        states = rows[:, width:].unflatten(1, (self.method.length, -1))  # r_k
        return torch.cat([rows[:, :width], states.mean(1)], 1)

    def class_features(self, context: Tensor | None = None) -> Tensor:
        inserted = self.inserted(self.text_maps, self.method.text_block)  # T_j(R)
        return unit(self.backbone.encode_texts(self.texts(context), context, inserted=inserted))

    def both_logits(self, images: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """z and z_r."""
        from_tokens = images[:, self.backbone.width :] @ self.head  # f_r
        return self.similarity(images, classes), self.similarity(from_tokens, classes)

    def score(self, images: Tensor, classes: Tensor) -> Tensor:
        usual, from_tokens = self.both_logits(images, classes)
        share = (1 - self.method.alpha) * self.is_trained.min()
        return (1 - share) * usual + share * from_tokens

    def transfer(self) -> None:
        self.is_trained.zero_()

    def loss(self, batch: Batch) -> Tensor:
        alpha = self.method.alpha
        images, classes = self.batch_features(batch), self.class_features()
        usual, from_tokens = self.both_logits(images, classes)
        image_distance = 1 - (self.pooled(images) * unit(batch.frozen())).sum(1).mean()
        text_distance = 1 - (classes * self.zero_shot_features).sum(1).mean()
        return self.sum_of(  # L
            cross_entropy=alpha * self.cross_entropy(usual, batch.targets),
            token_cross_entropy=(1 - alpha) * self.cross_entropy(from_tokens, batch.targets),
            distances=self.method.weight * (image_distance + text_distance),
        )


def _maps(inputs: int, outputs: int, count: int) -> nn.ModuleList:
    """As in the authors' code, they start as copies of one."""
    first = nn.Linear(inputs, outputs)
    return nn.ModuleList(copy.deepcopy(first) for _ in range(count))

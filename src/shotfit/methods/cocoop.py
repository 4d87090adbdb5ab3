"""CoCoOp (Zhou et al., 2022)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shotfit.methods.prompted import Prompted, PromptedModel
from shotfit.options import option
from shotfit.training.contract import Batch, Traits
from shotfit.training.loop import train
from shotfit.training.task import Task


@dataclass(frozen=True, kw_only=True)
class CoCoOp(Prompted):
    """Shifts CoOp's context by a vector computed from each image."""

    name = "cocoop"

    meta_lr: float = option("learning rate of the meta-net")
    meta_init: float = option("factor on the initial weights of the meta-net's last layer")
    shared_epochs: int = option("cheap epochs first, in which a whole batch shares one context")

    @property
    def traits(self) -> Traits:
        return Traits(text_per_image=True)

    def defaults(self, task: Task) -> dict[str, Any]:
        if task.recipe == "paper":
            recipe = self.paper_recipe(lr=0.002, batch_size=1, epochs=10)
            own = {"meta_lr": self.lr or 0.002, "meta_init": 1.0, "shared_epochs": 0}
        else:
            scale = task.backbone.prompt_scale
            recipe = self.fast_recipe(task, lr=scale / 100, batch_size=8, steps=12)
            shared = 0 if self.epochs == 0 else self.fast_text_recipe(task)["epochs"]
            own = {"meta_lr": scale / 200, "meta_init": scale, "shared_epochs": shared}
        return self.context_recipe(task) | recipe | own

    def model_class(self) -> "type[CoCoOpModel]":
        return CoCoOpModel


class CoCoOpModel(PromptedModel[CoCoOp]):
    _is_sharing = False

    def declare(self) -> None:
        super().declare()
        width = self.backbone.width
        self.meta_in = nn.Linear(width, max(1, width // 16))
        self.meta_out = nn.Linear(self.meta_in.out_features, self.backbone.text_shape.width)
        with torch.no_grad():
            for parameter in self.meta_out.parameters():
                parameter.mul_(self.method.meta_init)

    def fit(self, task: Task) -> None:
        self.start_from_words()
        if epochs := self.method.shared_epochs:
            cheap = CoCoOp(epochs=epochs, views=self.method.views, min_area=self.method.min_area)
            self._is_sharing = True
            train(self, task, cheap.filled(cheap.fast_text_recipe(task)))
            self._is_sharing = False
        train(self, task, self.method)

    def context(self, images: Tensor) -> Tensor:
        shifts: Tensor = self.meta_out(F.relu(self.meta_in(self.pooled(images))))
        return self.vectors + shifts[:, None]

    def loss(self, batch: Batch) -> Tensor:
        if not self._is_sharing:
            return super().loss(batch)
        # The batch's mean context costs one pass of the text tower, not one for each image.
        classes = self.class_features(self.context(batch.frozen()).mean(0))
        return F.cross_entropy(self.score(batch.frozen(), classes), batch.targets)

    def own_rates(self) -> dict[str, float]:
        return {"meta": self.method.meta_lr}

"""CoCoOp: CoOp with a context that depends on the image.

Zhou et al., Conditional Prompt Learning for Vision-Language Models, CVPR 2022.
https://arxiv.org/abs/2203.05557

A small network, the meta-net h, turns the unit image feature x into one vector, which is added to
each of the M context vectors. Every image then needs its own text pass over all classes.

    pi       = h(x) = linear(relu(linear(x)))                         section 3.2
    v_m(x)   = v_m + pi                                               section 3.2
    w_c(x)   = text tower([v_1(x), ..., v_M(x), name of class c])
    p(c | x) = softmax(scale * cosine(x, w_c(x)))                     Eq. 3
    loss     = cross_entropy(p, label)

    Paper   Authors' config                 Option       recipe="paper"
    M       N_CTX                           length       4
            CTX_INIT                        init         "a photo of a"
            OPTIM.LR, OPTIM.MAX_EPOCH       lr, epochs   0.002, 10
            DATALOADER.TRAIN_X.BATCH_SIZE   batch_size   1
            MaPLe's Table 13 enlarges h     meta_width   0, for a 16th of the feature's
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shotfit.common.options import option
from shotfit.methods import fast
from shotfit.training.contract import Traits
from shotfit.training.task import Task

_REDUCTION = 16  # the meta-net's hidden layer is this many times narrower than the feature
# Under `fast`, a cheap first stage trains the context. The costly steps that follow are few and
# small, so they move little: a rate is the backbone's `prompt_scale` over one of these.
_CONTEXT_STEPS_A_DEVIATION, _META_STEPS_A_DEVIATION = 200, 400
_WARM_STEPS, _FAST_STEPS, _FAST_BATCH = 80, 40, 4


@dataclass(frozen=True, kw_only=True)
class CoCoOp(fast.Warmed):
    """Shifts CoOp's context by a vector computed from each image."""

    name = "cocoop"

    meta_lr: float = option("learning rate of the meta-net")
    meta_init: float = option("factor on the initial weights of the meta-net's last layer")
    meta_width: int = option("the meta-net's hidden width; 0 is the paper's", 0, most=2**16)

    @property
    def traits(self) -> Traits:
        return Traits(text_per_image=True)

    def defaults(self, task: Task) -> dict[str, Any]:
        context = self.context_recipe(task) | {"warm_epochs": self.stage_epochs(task, _WARM_STEPS)}
        if task.recipe == "paper":
            recipe = self.paper_recipe(lr=0.002, batch_size=1, epochs=10)
            return context | recipe | {"meta_lr": self.lr or recipe["lr"], "meta_init": 1.0}
        scale = task.backbone.prompt_scale
        lr, meta_lr = scale / _CONTEXT_STEPS_A_DEVIATION, scale / _META_STEPS_A_DEVIATION
        recipe = self.fast_recipe(task, lr=lr, batch_size=_FAST_BATCH, steps=_FAST_STEPS)
        return context | recipe | {"meta_lr": meta_lr, "meta_init": scale, "balanced": True}

    def model_class(self) -> "type[CoCoOpModel]":
        return CoCoOpModel


class CoCoOpModel(fast.WarmedModel[CoCoOp]):
    """The v_m are `vectors`, and the meta-net is `meta_in` and `meta_out`."""

    def declare(self) -> None:
        super().declare()
        width = self.backbone.width
        self.meta_in = nn.Linear(width, self.method.meta_width or max(1, width // _REDUCTION))
        self.meta_out = nn.Linear(self.meta_in.out_features, self.backbone.text_shape.width)
        with torch.no_grad():
            for parameter in self.meta_out.parameters():
                parameter.mul_(self.method.meta_init)

    def context(self, images: Tensor) -> Tensor:
        """One context for each image, which `logits` scores it under: Eq. 3."""
        meta_tokens: Tensor = self.meta_out(F.relu(self.meta_in(self.pooled(images))))  # pi = h(x)
        return self.vectors + meta_tokens[:, None]  # v_m(x) = v_m + pi

    def own_rates(self) -> dict[str, float]:
        return {"meta": self.method.meta_lr}

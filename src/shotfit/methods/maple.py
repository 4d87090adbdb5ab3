"""MaPLe: deep prompts in both towers, the image prompts computed from the text prompts.

Khattak et al., MaPLe: Multi-modal Prompt Learning, CVPR 2023. https://arxiv.org/abs/2210.03117

Each of the first J blocks has a learned text prompt P_j and its own coupling function F_j, a linear
layer from the text tower's width to the image tower's. So the loss on either tower trains P_j.

    w    = text tower with P_0 ... P_J-1                Eqs. 1 to 3, in ivlp.py
    Q_j  = F_j(P_j)                                     section 3.2.3
    f    = image tower with Q_0 ... Q_J-1
    loss = cross_entropy(scale * cosine(f, w_c), label)

P_0 starts as the first words of "a photo of a", and the rest stay in the text, frozen.

    Paper    Authors' config             Option       recipe="paper"
    J        PROMPT_DEPTH                depth        9
    b        N_CTX                       length       2
             CTX_INIT                    init         "a photo of a"
             OPTIM.LR, OPTIM.MAX_EPOCH   lr, epochs   0.0035, 5
    Table 6                              shared_map   False
    Table 8                              deep_words   False
    Table 9                              coupling     "text-to-image"
    Table 10                             progressive  False
    Table 10                             independent  0
"""

import copy
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Literal

import torch
from torch import Tensor, nn

from shotfit.common.errors import ShotfitError
from shotfit.common.options import option
from shotfit.methods import fast
from shotfit.methods.ivlp import Deep, DeepModel
from shotfit.training.contract import Traits
from shotfit.training.task import Task

# F_j sums a whole prompt vector, so a step moves its output by its rate times the text width.
# Under `fast` that product is this, on every backbone.
_FAST_COUPLING_GAIN = 0.75


@dataclass(frozen=True, kw_only=True)
class MaPLe(Deep):
    """Deep prompts in which each block's image prompt is a learned map of its text prompt."""

    name = "maple"

    length: int = option("prompt vectors a block, in each tower", least=1, most=256)
    coupling: Literal["text-to-image", "image-to-text"] = option(
        "which tower's prompts are computed from the other's", "text-to-image"
    )
    coupling_lr: float = option("learning rate of the maps")
    shared_map: bool = option("one map for all blocks", False)
    deep_words: bool = option("start every block's text prompt from init", False)
    independent: int = option("further image prompt vectors a block, uncoupled", 0, most=256)

    def __post_init__(self) -> None:
        super().__post_init__()
        is_ablated = self.shared_map or self.deep_words or self.progressive or self.independent
        if is_ablated and self.coupling != "text-to-image":
            raise ShotfitError(
                f"{self.name} takes shared_map, deep_words, progressive and independent only "
                "with the text-to-image coupling."
            )

    @property
    def traits(self) -> Traits:
        return Traits(image_tower=True)

    def defaults(self, task: Task) -> dict[str, Any]:
        if task.recipe == "paper":
            recipe = self.paper_recipe(lr=0.0035, batch_size=4, epochs=5)
            recipe["coupling_lr"] = self.lr or recipe["lr"]
            return self.deep_recipe(task, length=2, depth=9) | recipe
        recipe = self.fast_deep_recipe(task)
        recipe["coupling_lr"] = _FAST_COUPLING_GAIN / task.backbone.text_shape.width
        return self.deep_recipe(task, length=4, depth=9) | recipe

    def model_class(self) -> "type[MaPLeModel]":
        return MaPLeModel if self.coupling == "text-to-image" else ReversedModel


class MaPLeModel(DeepModel[MaPLe]):
    """P_0 is `vectors`, the later P_j are `deep_vectors`, and the F_j are `maps`."""

    def declare(self) -> None:
        super().declare()
        method, width = self.method, self.backbone.image_width
        count = 1 if method.shared_map else method.depth
        self.maps = _coupling_functions(self.backbone.text_shape.width, width, count)
        if method.independent:
            self.image_vectors = nn.Parameter(self.random(method.depth, method.independent, width))

    def start_from_words(self) -> None:
        super().start_from_words()
        if self.method.deep_words:
            self.deep_vectors.detach().copy_(self.vectors.detach())

    def coupled_prompts(self) -> Tensor:
        pairs = zip(cycle(self.maps), self.learned_prompts())
        return torch.stack([couple(prompt) for couple, prompt in pairs])  # F_j(P_j), section 3.2.3

    def image_prompts(self) -> Tensor:
        coupled = self.coupled_prompts()
        return torch.cat([coupled, self.image_vectors], 1) if self.method.independent else coupled

    def own_rates(self) -> dict[str, float]:
        return super().own_rates() | {"maps": self.method.coupling_lr}

    def image_prompts_held(self) -> AbstractContextManager[None]:
        return fast.outputs_held(list(self.maps), self.learned_prompts, self.coupled_prompts)


class ReversedModel(MaPLeModel):
    """Table 9's ablation. Text prompts come from image prompts, so they cannot start as words."""

    def declare(self) -> None:
        method, width = self.method, self.backbone.image_width
        self.vectors = nn.Parameter(self.random(method.length, width))
        self.deep_vectors = nn.Parameter(self.random(method.depth - 1, method.length, width))
        self.maps = _coupling_functions(width, self.backbone.text_shape.width, method.depth)

    def start_from_words(self) -> None:
        pass

    def image_prompts(self) -> Tensor:
        return self.learned_prompts()

    def own_context(self) -> Tensor:
        return self.coupled_prompts()[0]

    def deep_text(self) -> Tensor:
        return self.coupled_prompts()[1:]

    def image_prompts_held(self) -> AbstractContextManager[None]:
        return fast.training_only(self.maps, self)


def _coupling_functions(inputs: int, outputs: int, depth: int) -> nn.ModuleList:
    """As in the authors' code, all after the first start as copies of one."""
    first, later = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs)
    return nn.ModuleList([first, *(copy.deepcopy(later) for _ in range(depth - 1))])

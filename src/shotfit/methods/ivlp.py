"""Deep prompts, and independent vision-language prompting (IVLP), which learns them directly.

Khattak et al., MaPLe: Multi-modal Prompt Learning, CVPR 2023. https://arxiv.org/abs/2210.03117

Each of a tower's first J blocks gets a prompt of its own, in place of what the block before left
at those positions. Later blocks carry them on like any token. In the text tower the prompt P_j
stands before the words W of a class; in the image tower the prompt Q_j follows the patches E.

    [_, W_j+1]     = block_j([P_j, W_j])      for j < J                 Eq. 1
    [P_j+1, W_j+1] = block_j([P_j, W_j])      for j >= J                Eq. 2
    w              = projection(pooled last state)                      Eq. 3
    f              likewise from [E_j, Q_j]                             section 3.2.2
    loss           = cross_entropy(scale * cosine(f, w_c), label)

The backbone runs these, given the prompts. IVLP learns every P_j and Q_j apart. MaPLe computes
Q_j from P_j, and PromptSRC changes the loss.

    Paper   Authors' config                         Option          recipe="paper"
    J       PROMPT_DEPTH_TEXT, PROMPT_DEPTH_VISION  depth           9; 12 in one tower alone
            PROMPT_DEPTH_VISION, if it differs      image_depth
    b       N_CTX_TEXT                              length          4
    b       N_CTX_VISION                            image_length    4; 8 alone
            CTX_INIT                                init            "a photo of a"
            OPTIM.LR, OPTIM.MAX_EPOCH               lr, epochs      0.0025, 20; 5 alone
            the paper's Table 10                    progressive     False

These are PromptSRC's settings of IVLP. MaPLe's own are depth 12, both lengths 2, 0.0035 and 5.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from shotfit.backbones import States
from shotfit.common.errors import ShotfitError, setting
from shotfit.common.options import option
from shotfit.methods import fast
from shotfit.methods.progressive import Chain, chain_rate
from shotfit.training.contract import Model, Traits
from shotfit.training.loop import train
from shotfit.training.task import Task

_PAPER_BLOCKS = 12  # of CLIP ViT-B/16, which the published depths count in
# Under `fast`, image prompts start from noise while the text prompts are warm, so they learn
# this many times faster. That makes their rate the backbone's `prompt_scale` over the second.
_IMAGE_SPEED_UP, _IMAGE_STEPS_A_DEVIATION = 8, 4.5


@dataclass(frozen=True, kw_only=True)
class _Depth(fast.Warmed):
    """A class of its own, because the ids of benchmark runs hold the order of the options."""

    depth: int = option("blocks that get their own prompt; 1 is shallow prompting", least=1)


@dataclass(frozen=True, kw_only=True)
class Deep(fast.Settled, _Depth):
    """The options that IVLP, MaPLe and PromptSRC share."""

    progressive: bool = option("add to each prompt a learned map of the one before", False)

    def deep_recipe(self, task: Task, *, length: int, depth: int) -> dict[str, Any]:
        """The prompts' shape. Under `fast`, `depth` is scaled to the shallower tower."""
        backbone = task.backbone
        towers = [backbone.text_shape] if self.length != 0 else []
        if self.traits.image_tower and backbone.image_shape:
            towers.append(backbone.image_shape)
        blocks = min(tower.depth for tower in towers)
        if self.depth and self.depth > blocks:
            raise ShotfitError(
                f"A depth of {self.depth} is more than the {blocks} blocks of '{backbone.name}'. "
                f"Use {setting('depth', blocks)} or less."
            )
        scaled = max(1, round(blocks * depth / _PAPER_BLOCKS))
        chosen = scaled if task.recipe == "fast" else min(depth, blocks)
        return self.context_recipe(task, length=length) | {"depth": chosen} | self.stages(task)


AnyDeep = TypeVar("AnyDeep", bound=Deep)


class DeepModel(fast.SettledModel[AnyDeep]):
    """P_0 is `vectors`, CoOp's context, and the later P_j are `deep_vectors`."""

    def declare(self) -> None:
        super().declare()
        self.deep_vectors = nn.Parameter(self.random(self.method.depth - 1, *self.vectors.shape))
        if self.method.progressive:
            self.chain = Chain(self.method.depth, self.backbone.text_shape.width)

    def learned_prompts(self) -> Tensor:
        prompts = torch.cat([self.vectors[None], self.deep_vectors])
        return self.chain.forward(prompts) if self.method.progressive else prompts

    def deep_text(self) -> Tensor:
        """`class_features` hands them to the text tower: Eqs. 1 to 3."""
        return self.learned_prompts()[1:] if self.method.progressive else self.deep_vectors

    def own_rates(self) -> dict[str, float]:
        return {"chain": chain_rate(self.method, self.backbone)} if self.method.progressive else {}

    @abstractmethod
    def image_prompts(self) -> Tensor:
        """Every Q_j, as (depth, length, image width)."""

    def image_features(self, pixels: Tensor | States) -> Tensor:
        prompts = self.image_prompts() if self.method.traits.image_tower else None
        return self.backbone.encode_images(pixels, prompts)  # section 3.2.2


@dataclass(frozen=True, kw_only=True)
class IVLP(Deep):
    """Learns separate prompts for the first blocks of both towers."""

    name = "ivlp"

    length: int = option("text prompt vectors a block; 0 is deep vision alone", most=256)
    image_length: int = option("image prompt vectors a block; 0 is deep language alone", most=256)
    image_lr: float = option("learning rate of the image prompts")
    image_depth: int = option("blocks that get an image prompt; 0 is the same as depth", 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.length == self.image_length == 0:
            raise ShotfitError(f"{self.name} needs a length or an image_length above 0.")
        if self.progressive and self.length == 0:
            raise ShotfitError(f"{self.name} needs a length above 0 to be progressive.")

    @property
    def traits(self) -> Traits:
        return Traits(image_tower=self.image_length != 0)

    def defaults(self, task: Task) -> dict[str, Any]:
        if (tower := task.backbone.image_shape) and self.image_depth > tower.depth:
            raise ShotfitError(
                f"An image_depth of {self.image_depth} is more than the {tower.depth} blocks of "
                f"'{task.backbone.name}'. Use {setting('image_depth', tower.depth)} or less."
            )
        is_one_sided = 0 in (self.length, self.image_length)
        prompts = self.deep_recipe(task, length=4, depth=12 if is_one_sided else 9)
        prompts["image_length"] = 8 if self.length == 0 else 4
        if task.recipe == "paper":
            recipe = self.paper_recipe(lr=0.0025, batch_size=4, epochs=5 if is_one_sided else 20)
            return prompts | recipe | {"image_lr": self.lr or recipe["lr"]}
        usual = task.backbone.prompt_scale / _IMAGE_STEPS_A_DEVIATION
        image_lr = _IMAGE_SPEED_UP * self.lr if self.lr else usual
        return prompts | self.fast_deep_recipe(task) | {"image_lr": image_lr}

    def model_class(self) -> "type[Model[Any]]":
        return IVLPModel if self.length else VisionOnlyModel


AnyIVLP = TypeVar("AnyIVLP", bound=IVLP)


class IVLPModel(DeepModel[AnyIVLP]):
    def declare(self) -> None:
        super().declare()
        method = self.method
        shape = method.image_depth or method.depth, method.image_length, self.backbone.image_width
        if method.image_length:
            self.image_vectors = nn.Parameter(self.random(*shape))
        if method.image_length and method.progressive:
            self.chain_of_image = Chain(len(self.image_vectors), self.backbone.image_width)

    def image_prompts(self) -> Tensor:
        prompts = self.image_vectors
        return self.chain_of_image.forward(prompts) if self.method.progressive else prompts

    def own_rates(self) -> dict[str, float]:
        return super().own_rates() | {"image_vectors": self.method.image_lr}


class VisionOnlyModel(Model[IVLP]):
    """Its text side is zero-shot's."""

    def declare(self) -> None:
        method = self.method
        shape = method.image_depth or method.depth, method.image_length, self.backbone.image_width
        self.image_vectors = nn.Parameter(torch.randn(shape) * method.init_std)

    def fit(self, task: Task) -> None:
        train(self, task, self.method)

    def image_features(self, pixels: Tensor | States) -> Tensor:
        return self.backbone.encode_images(pixels, self.image_vectors)

    def own_rates(self) -> dict[str, float]:
        return {"image_vectors": self.method.image_lr}

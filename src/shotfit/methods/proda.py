"""ProDA: a collection of contexts, whose class features are taken as a Gaussian.

Lu et al., Prompt Distribution Learning, CVPR 2022. https://arxiv.org/abs/2205.03340

There are K of CoOp's contexts. The class name stands first in a quarter of them, in the middle in
a quarter, and last in the rest. Context k gives class c the unit feature w_kc, and gives g_k with
no class name at all. A step draws n contexts, and lowers a bound on the cross-entropy to be
expected under their spread. For the unit image feature f with label y:

    mu_c     = mean_k w_kc,   delta_kc = w_kc - mu_c
    sigma_c  = sum_k sum_dimensions f^2 (delta_kc - delta_ky)^2 / (n + 1)
    L_upper  = cross_entropy(scale f . mu_c + scale^2 sigma_c / 2, y)
    L_so     = mean over k != l of |g_k . g_l|,   over all K: semantic orthogonality
    L        = L_upper + lambda L_so

It predicts by scale f . mu_c, with the mean over all K. The authors published no code. This follows
two public ports, which keep only the diagonal of the covariance and divide by n + 1.

    Paper    Setting                    Option                   recipe="paper"
    K        contexts                   contexts                 32
    n        contexts in a step         drawn                    4
    p        vectors in a context       length                   16, at random
    lambda   weight of L_so             weight                   0.1
             SGD's rate, batch, epochs  lr, batch_size, epochs   0.001, 4, 100
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shotfit.backbones import PackedTexts
from shotfit.common.errors import ShotfitError
from shotfit.common.options import option
from shotfit.methods.prompted import Prompted, PromptedModel
from shotfit.training.contract import Batch, unit
from shotfit.training.task import Task

# For each recipe, K and n. A step costs n passes over the class texts, so `fast` has the fewest
# that give every position a context, and a spread.
_CONTEXTS = {"paper": (32, 4), "fast": (4, 2)}
_JITTER = 0.1  # of `init_std`, on the contexts after the first, when they start from words


@dataclass(frozen=True, kw_only=True)
class ProDA(Prompted):
    """Learns several contexts as a distribution, and classifies by their mean."""

    name = "proda"

    contexts: int = option("contexts in the collection", least=1, most=1024)
    drawn: int = option("contexts in each step; it must divide contexts", least=1)
    weight: float = option("weight of keeping the contexts' meanings apart", 0.1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.contexts and self.drawn and self.contexts % self.drawn:
            raise ShotfitError(
                f"{self.name} takes its contexts in equal turns, so drawn ({self.drawn}) must "
                f"divide contexts ({self.contexts})."
            )

    def defaults(self, task: Task) -> dict[str, Any]:
        usual, drawn = _CONTEXTS[task.recipe]
        contexts = self.contexts or math.lcm(usual, self.drawn or 1)
        sizes = {"contexts": contexts, "drawn": math.gcd(contexts, drawn)}
        if task.recipe == "fast":
            # With fewer steps than CoOp's for each context, it misses its own training images.
            turns = contexts // (self.drawn or sizes["drawn"])
            return sizes | self.context_recipe(task) | self.fast_text_recipe(task, turns=turns)
        recipe = self.paper_recipe(lr=0.001, batch_size=4, epochs=100)
        return sizes | self.context_recipe(task, paper_words="") | recipe

    def model_class(self) -> "type[ProDAModel]":
        return ProDAModel


class ProDAModel(PromptedModel[ProDA]):
    """`vectors` is (K, length, text width)."""

    def declare(self) -> None:
        shape = self.method.contexts, self.method.length, self.backbone.text_shape.width
        self.vectors = nn.Parameter(self.random(*shape))
        self.turns = [list(range(self.method.drawn))]  # the contexts of this step and the next ones

    def start_from_words(self) -> None:
        """Equal contexts have no spread, and only rounding would say which way they part."""
        super().start_from_words()
        if self.method.init:
            others = self.vectors.detach()[1:]
            others += _JITTER * self.random(*others.shape).to(others.device)

    @cached_property
    def named_texts(self) -> list[PackedTexts]:
        """For each context, the sentences of all classes."""
        pack, every = self.backbone.pack, range(self.method.contexts)
        return [pack([self.sentence(k, name) for name in self.names], self.names) for k in every]

    @cached_property
    def nameless_texts(self) -> PackedTexts:
        ending, count = self.backbone.tokenize("."), self.method.contexts
        return self.backbone.pack([self.lead(k) + ending for k in range(count)], [""] * count)

    @cached_property
    def prompted_texts(self) -> PackedTexts:
        return PackedTexts.joined(self.named_texts)

    def sentence(self, number: int, name: str) -> list[int]:
        """Here `number` is the context's."""
        lead, quarter = self.lead(number), self.method.contexts // 4
        if number < 2 * quarter:
            return self.placed(name, lead, "front" if number < quarter else "middle")
        return self.placed(name, lead, "end")

    def class_features(self, context: Tensor | None = None) -> Tensor:
        """mu_c over all K, which is shorter than a unit."""
        each = super().class_features(context)
        return torch.unflatten(each, -2, (self.method.contexts, -1)).mean(-3)

    def begin_step(self, step: int) -> None:
        """The contexts take turns, in an order that is drawn afresh once all have had theirs."""
        count, drawn = self.method.contexts, self.method.drawn
        self.turns = self.turns[1:] or torch.randperm(count).view(-1, drawn).tolist()

    def loss(self, batch: Batch) -> Tensor:
        count, drawn, scale = self.method.contexts, self.turns[0], self.backbone.scale
        texts = PackedTexts.joined([self.nameless_texts, *(self.named_texts[k] for k in drawn)])
        features = unit(self.backbone.encode_texts(texts, self.own_context()))
        nameless = features[:count]  # g_k
        classes = features[count:].unflatten(0, (len(drawn), -1))  # w_kc

        images, mean = self.pooled(batch.frozen()), classes.mean(0)  # f, mu_c
        spread = variances(images, classes - mean, batch.targets)  # sigma_c
        upper = F.cross_entropy(scale * images @ mean.T + scale**2 * spread / 2, batch.targets)
        pairs = max(1, count * (count - 1) // 2)
        orthogonality = (nameless @ nameless.T).triu(1).abs().sum() / pairs  # L_so
        return self.sum_of(upper=upper, orthogonality=self.method.weight * orthogonality)  # L


def variances(images: Tensor, deviations: Tensor, targets: Tensor) -> Tensor:
    """sigma_c for each image, from the (n, classes, width) delta_kc.

    The square is multiplied out, so that no tensor has an axis each for images, classes and width.
    """
    is_label = torch.arange(deviations.shape[1], device=targets.device) == targets[:, None]
    squares, own = images.square(), is_label.float() @ deviations  # f^2, delta_ky
    total = (
        squares @ deviations.square().sum(0).T
        - 2 * ((squares * own) @ deviations.mT).sum(0)
        + (squares * own.square()).sum((0, 2))[:, None]
    )
    return total.clamp(min=0).masked_fill(is_label, 0) / (len(deviations) + 1)

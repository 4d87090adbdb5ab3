"""C-TPT: TPT that stays calibrated, by spreading the class features apart.

Yoon et al., C-TPT: Calibrated Test-Time Prompt Tuning for Vision-Language Models via Text Feature
Dispersion, ICLR 2024. https://arxiv.org/abs/2403.14119

Lowering the entropy makes TPT too sure of itself. Prompts whose unit class features w_c lie far
apart tend to be better calibrated, so C-TPT rewards that, and is otherwise TPT:

    dispersion(v) = mean over c of |w_c - mean of w|
    loss(v)       = entropy(mean over the kept views of p(v)) - lambda * dispersion(v)

    Paper    Option       Default
    lambda   dispersion   50, chosen for CLIP; the paper has 20 for ImageNet's variants
"""

from dataclasses import dataclass

from torch import Tensor

from shotfit.adapt.tuning import Tuner, Tuning
from shotfit.common.options import option


@dataclass(frozen=True, kw_only=True)
class CTPT(Tuning):
    """Tunes the text prompt as tpt does, and spreads the classes apart to stay calibrated."""

    name = "ctpt"

    dispersion: float = option("weight of the class features' spread; 0 is tpt", 50.0)

    def adapter_class(self) -> "type[CTPTAdapter]":
        return CTPTAdapter


class CTPTAdapter(Tuner[CTPT]):
    def penalty(self, classes: Tensor) -> Tensor:
        return -self.options.dispersion * dispersion(classes)


def dispersion(classes: Tensor) -> Tensor:
    """The mean distance of (..., classes, width) features from their centre."""
    distances: Tensor = (classes - classes.mean(-2, keepdim=True)).norm(dim=-1)
    return distances.mean()

"""PromptSRC: IVLP's deep prompts, regularised by the frozen model and by their own past.

Khattak et al., Self-regulating Prompts: Foundational Model Adaptation without Forgetting,
ICCV 2023. https://arxiv.org/abs/2307.06948

The prompts and the prediction are those of ivlp.py. Training differs in three ways. The prompted
features f and w and the probabilities p must agree with those of the frozen model, f', w' and p',
on the same view: the self-consistency loss, SCL. The frozen w' is a mean over many templates
(textual diversity, section 3.2.3). And the final prompts are a mean over the epochs, with Gaussian
weights g_e (Gaussian prompt aggregation, GPA).

    L_CE         = cross_entropy(p, label)                                        Eq. 1
    L_SCL-image  = mean |f - f'|,   L_SCL-text = mean |w - w'|                    Eq. 2
    L_SCL-logits = KL(p' || p)                                                    Eq. 3
    L_SCL        = lambda_1 L_SCL-image + lambda_2 L_SCL-text + L_SCL-logits      Eq. 4
    L            = L_CE + L_SCL                                                   Eq. 5
    prompts      = sum_e g_e prompts_e / sum_e g_e, kept as a running sum         Eqs. 6 and 7

Where the paper and the authors' code differ, this follows the code: Eq. 2 takes means, not sums;
Eq. 3 is also divided by the number of classes; and sigma is a deviation, not a variance.

    Paper      Authors' config     Option         recipe="paper"
    lambda_1   IMAGE_LOSS_WEIGHT   image_weight   10
    lambda_2   TEXT_LOSS_WEIGHT    text_weight    25
                                   logit_weight   1
    N                              templates      60
    mu         GPA_MEAN            mean           15, of 20 epochs
    sigma      GPA_STD             deviation      1, of 20 epochs
    Table 5                        matching       "l1"
    Table 6                        aggregation    "gaussian"
    Table 10                       teacher        "mean"
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from shotfit.common.options import option
from shotfit.datasets.templates import EIGHTY
from shotfit.methods.ivlp import IVLP, IVLPModel
from shotfit.training.contract import Batch, unit
from shotfit.training.task import Task

# A short run cannot learn against the published weights, so `fast` takes a fifth of each.
_FAST_WEIGHTS = {"text_weight": 5, "image_weight": 2, "logit_weight": 0.2}
# But CLIP's text side then drifts until new classes do worse than zero-shot. So there the published
# hold on it stays, and the logits are softened less. On SigLIP that only cost accuracy.
_FAST_ON_CLIP, _CLIP_SOFTENING = {"text_weight": 25, "logit_weight": 1}, 2
_FAST_TEMPLATES = 16  # each costs a pass of the text tower over all classes
# A short run is still learning late on, so its Gaussian peaks at the last epoch, and the run is
# this many deviations long.
_FAST_DEVIATIONS = 6


@dataclass(frozen=True, kw_only=True)
class PromptSRC(IVLP):
    """IVLP held close to the frozen model, with its prompts averaged over the epochs."""

    name = "promptsrc"

    length: int = option("text prompt vectors a block", least=1, most=256)
    text_weight: float = option("weight of matching the frozen class features")
    image_weight: float = option("weight of matching the frozen image features")
    logit_weight: float = option("weight of matching the frozen predictions")
    matching: Literal["l1", "mse", "cosine"] = option("distance between features", "l1")
    templates: int = option("templates behind the frozen class features", least=1, most=80)
    aggregation: Literal["gaussian", "uniform", "exponential", "none"] = option(
        "how the epochs' prompts are averaged", "gaussian"
    )
    mean: float = option("epoch at the centre of the Gaussian")
    deviation: float = option("its standard deviation, in epochs", least=1e-3)
    decay: float = option("factor for each epoch of age, when exponential", 0.9, most=1)
    teacher: Literal["mean", "random"] = option(
        "the mean over those templates, or one of them drawn at each step", "mean"
    )

    def defaults(self, task: Task) -> dict[str, Any]:
        recipe = super().defaults(task)
        epochs = max(1, recipe["epochs"] if self.epochs is None else self.epochs)
        if task.recipe == "paper":
            recipe |= {"text_weight": 25, "image_weight": 10, "logit_weight": 1}
            return recipe | {"templates": 60, "mean": epochs * 15 / 20, "deviation": epochs / 20}
        recipe |= _FAST_WEIGHTS | {"templates": _FAST_TEMPLATES}
        if task.backbone.is_causal:
            recipe |= _FAST_ON_CLIP | {"softening": min(recipe["softening"], _CLIP_SOFTENING)}
        return recipe | {"mean": epochs, "deviation": epochs / _FAST_DEVIATIONS}

    def epoch_weights(self) -> Tensor:
        """g_e over its sum, as in Eq. 6. A softmax cannot underflow."""
        epochs = torch.arange(1, self.epochs + 1, dtype=torch.float64)
        if self.aggregation == "gaussian":
            return (-((epochs - self.mean) ** 2) / (2 * self.deviation**2)).softmax(0)
        decay = {"uniform": 1.0, "exponential": self.decay, "none": 0.0}[self.aggregation]
        weights: Tensor = decay ** (self.epochs - epochs)
        return weights / weights.sum()

    def model_class(self) -> "type[PromptSRCModel]":
        return PromptSRCModel


class PromptSRCModel(IVLPModel[PromptSRC]):
    _running_sum: Tensor | float = 0.0

    @cached_property
    def frozen_texts(self) -> Tensor:
        return self.backbone.encode_templates(EIGHTY[: self.method.templates], self.names)

    @cached_property
    def frozen_classes(self) -> Tensor:
        """w', of section 3.2.3. Unlike an ordinary ensemble, it averages before it normalises."""
        return unit(self.frozen_texts.mean(0))

    def teacher_classes(self) -> Tensor:
        if self.method.teacher == "mean":
            return self.frozen_classes
        drawn = torch.randint(self.method.templates, (1,), device=self.backbone.device)
        return unit(self.frozen_texts.index_select(0, drawn)[0])

    def loss(self, batch: Batch) -> Tensor:
        method = self.method
        frozen_images, frozen_classes = batch.frozen(), self.teacher_classes()
        frozen_logits = self.softened(self.similarity(frozen_images, frozen_classes))
        images, classes = unit(self.batch_features(batch)), self.class_features()
        logits = self.softened(self.score(images, classes))

        scl_logits = _divergence(frozen_logits, logits)  # Eq. 3
        cross_entropy = F.cross_entropy(logits, batch.targets)  # Eq. 1
        scl_text = self._distance(classes, frozen_classes)  # Eq. 2
        scl_image = self._distance(images, unit(frozen_images))  # Eq. 2
        return self.sum_of(  # Eqs. 4 and 5
            cross_entropy=cross_entropy,
            scl_text=method.text_weight * scl_text,
            scl_image=method.image_weight * scl_image,
            scl_logits=method.logit_weight * scl_logits,
        )

    @torch.no_grad()
    def end_epoch(self, epoch: int) -> None:
        """Training goes on from the live prompts. Their mean replaces them once, at the end."""
        weight = float(self.method.epoch_weights()[epoch])
        total = self._running_sum + weight * parameters_to_vector(self.parameters())  # Eq. 7
        self._running_sum = total
        if epoch + 1 == self.method.epochs:
            vector_to_parameters(total, self.parameters())

    def _distance(self, student: Tensor, teacher: Tensor) -> Tensor:
        if self.method.matching == "cosine":
            return 1 - (student * teacher).sum(1).mean()
        return (F.l1_loss if self.method.matching == "l1" else F.mse_loss)(student, teacher)


def _divergence(teacher_logits: Tensor, logits: Tensor) -> Tensor:
    """KL(teacher || student), as a mean over classes as well as images."""
    teacher = teacher_logits.log_softmax(1)
    return (teacher.exp() * (teacher - logits.log_softmax(1))).mean()

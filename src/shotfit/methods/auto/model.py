"""A discriminant on each of five layers, blended with the class texts. docs/auto.md explains it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shotfit.common.labels import is_none_of_these
from shotfit.features.encoding import Encoding
from shotfit.features.value import Features
from shotfit.images.views import Views
from shotfit.methods.auto.evidence import Evidence, layers_of
from shotfit.methods.auto.format1 import Format1Model, is_format_1
from shotfit.methods.auto.kernel import KernelRidge
from shotfit.methods.auto.strangers import Familiarity, distances, subject_features
from shotfit.training.contract import Model, unit
from shotfit.training.task import Task

if TYPE_CHECKING:
    from shotfit.methods.auto.method import Auto  # noqa: F401

_LEAST_TRUST = 0.02  # of the fit on a stranger: enough to name the best guess
_IMPOSSIBLE = -1e4  # a logit; an infinite one would spoil the gradients of test-time tuning
_NEARNESS_WEIGHT = 3.0  # logits for being e times nearer to an example of no class than to a class
_PLENTY = 10_000  # images, beyond which further views cost time and memory and add nothing
_TINY = 1e-30
_OPINION_ROWS = "weight", "dual", "bias"


class AutoModel(Model["Auto"]):
    """One linear score for each class, and one for each kind of example of "none of these"."""

    per_class = ("weight", "bias", "has_images", *(f"opinion.{name}" for name in _OPINION_ROWS))

    none_weight: Tensor
    none_bias: Tensor
    none_means: Tensor
    typical_image: Tensor
    text_weights: Tensor  # of the corrected and of the plain texts
    imageless_score: Tensor  # stands in for the linear score of a class that has only a name
    opinion: KernelRidge | None
    suspects: dict[int, int]  # after a fit: the class that each doubtful training image resembles

    def declare(self) -> None:
        backbone, classes = self.backbone, len(self.names)
        self.taps = Encoding.of(backbone).usual_taps if self.method.middle_layers else ()
        width = backbone.width + len(self.taps) * backbone.image_width
        self.weight = nn.Buffer(torch.zeros(classes, width))
        self.bias = nn.Buffer(torch.zeros(classes))
        self.none_weight, self.none_bias = nn.Buffer(torch.empty(0)), nn.Buffer(torch.empty(0))
        self.none_means = nn.Buffer(torch.empty(0))
        self.has_images = nn.Buffer(torch.ones(classes, dtype=torch.bool))
        self.typical_image = nn.Buffer(torch.zeros(backbone.width))
        self.text_weights = nn.Buffer(torch.zeros(2))
        self.imageless_score = nn.Buffer(torch.zeros(()))
        is_none = torch.tensor([is_none_of_these(name) for name in self.names], dtype=torch.bool)
        self.is_none = nn.Buffer(is_none, persistent=False)
        self.familiarity = Familiarity(backbone.scale)
        self.opinion = None

    def restore(self, state: dict[str, Tensor]) -> Any:
        if is_format_1(state):
            return Format1Model(self.method, self.backbone, self.names, self.templates).restore(
                state
            )
        self.opinion = KernelRidge() if "opinion.weight" in state else None
        if "familiarity.strictness" not in state:  # format 2, whose id must not change either
            self.familiarity.strictness = nn.Buffer(torch.zeros(()), persistent=False)
        return super().restore(state)

    def score(self, images: Tensor, classes: Tensor) -> Tensor:
        return self.score_and_strangers(images, classes)[0]

    def is_stranger(self, images: Tensor, classes: Tensor) -> Tensor:
        return self.score_and_strangers(images, classes)[1]

    def score_and_strangers(self, images: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """Log-probabilities. What no class gets goes to "none of these", or else to all alike."""
        chances, rest = self._chances(images, classes)
        takers = (self.is_none | ~self.is_none.any()).float()
        shares = (chances + rest * takers / takers.sum()).clamp(min=_TINY)
        return shares.log(), rest[:, 0] > chances.amax(1)

    def further_layers(self, images: Tensor) -> list[Tensor]:
        """What the linear scores read after the frozen tower's layers."""
        return []

    def _chances(self, images: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """The probability of each class, and that of none of them."""
        layers = layers_of(self.parts(images))
        pooled, joined = layers[-1], torch.cat([*layers, *self.further_layers(images)], -1)
        text = self.backbone.scale * (pooled[:, None] @ classes.mT)[:, 0]
        typical = self.backbone.scale * classes @ self.typical_image
        learned = F.linear(joined, self.weight, self.bias)
        learned = torch.where(self.has_images, learned, self.imageless_score)
        fitted = learned + self.text_weights[0] * (text - typical) + self.text_weights[1] * text
        both = fitted
        if self.opinion:
            both = self.opinion(fitted, layers, self.has_images)
        text, fitted, both = (
            x.masked_fill(self.is_none, _IMPOSSIBLE) for x in (text, fitted, both)
        )

        names = classes * ~self.is_none[:, None]  # "none of these" describes nothing
        familiar, named = (x[:, None].detach() for x in self.familiarity(pooled, names))
        by_name = (1 - familiar) * named
        by_fit = torch.maximum(familiar, _LEAST_TRUST * (1 - by_name))
        chances, rest = by_fit * both.softmax(1) + by_name * text.softmax(1), 1 - by_fit - by_name
        if len(self.none_bias):
            none = F.linear(joined, self.none_weight, self.none_bias).amax(1, keepdim=True)
            # A linear score cannot tell a class from examples that lie all around it. Distance can.
            near = [
                distances(pooled, means).amin(1, keepdim=True)
                for means in (self.familiarity.means, self.none_means)
            ]
            none = none + _NEARNESS_WEIGHT * (near[0] / near[1]).log()
            is_class = (fitted.logsumexp(1, keepdim=True) - none).sigmoid()
            chances, rest = is_class * chances, 1 - is_class * (1 - rest)
        return chances, rest.clamp(min=0)

    def fit(self, task: Task) -> None:
        self.cpu()  # not every device has the linear algebra, and it is quick here
        views = Views(self.method.views if task.train.whole_size <= _PLENTY else 1)
        features = self._features(task.train.features(views, self.taps))
        targets, groups = task.train.targets.cpu(), task.train.groups.cpu()
        texts = self.backbone.scale * self.zero_shot_features.cpu()
        evidence = Evidence(features, targets, groups, self.is_none, texts)
        self.suspects = evidence.suspects()
        # One wrong label teaches that a class varies in the very way that tells it from another.
        trusted = ~evidence.are_blunders(list(self.suspects))
        if not trusted.all() and (2 * targets.bincount(trusted.float()) > targets.bincount()).all():
            evidence = Evidence(
                features[trusted], targets[trusted], groups[trusted], self.is_none, texts
            )
            task = replace(task, train=task.train.subset(trusted.nonzero()[:, 0]))
        self.familiarity.fit(*evidence.members(), subject_features(self.backbone))
        self.typical_image = evidence.typical_image
        self.opinion = evidence.second_opinion()
        for name in _OPINION_ROWS if self.opinion else ():
            setattr(self.opinion, name, self._by_class(getattr(self.opinion, name)))
        if task.unlabelled and self.method.rounds and evidence.unlabelled_rows:
            others = self._features(task.unlabelled.features(taps=self.taps)[:, 0])
            familiar, _ = self.familiarity(unit(others.pooled))
            kept = (familiar > 0.5).nonzero()[:, 0]
            evidence.learn_from(others[kept], self.method.rounds)
            task = replace(task, unlabelled=task.unlabelled.subset(kept))
        self.text_weights = evidence.weights[-2:].clone()
        self.imageless_score = evidence.imageless_score()
        weight, bias = self.linear(evidence, task, views)
        count = int((~self.is_none).sum())
        self.weight[~self.is_none], self.bias[~self.is_none] = weight[:count], bias[:count]
        self.none_weight, self.none_bias = weight[count:].clone(), bias[count:].clone()
        self.none_means = unit(evidence.mean_images[count:])
        self.to(self.backbone.device)

    def linear(self, evidence: Evidence, task: Task, views: Views) -> tuple[Tensor, Tensor]:
        """The weight and bias on all the layers. The task has just the evidence's images."""
        return evidence.linear()

    def _by_class(self, rows: Tensor) -> Tensor:
        """With a row of zeros for "none of these"."""
        return rows.new_zeros(len(self.names), *rows.shape[1:]).index_put((~self.is_none,), rows)

    def _features(self, rows: Tensor) -> Features:
        return Features(rows.cpu(), self.backbone.width, self.taps)

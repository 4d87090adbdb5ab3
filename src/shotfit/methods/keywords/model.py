"""A probability for each keyword, from its name and from the pictures that have it or not.

A keyword's logit is a weighted sum of three scores: how well its name fits the picture, how well
the best-fitting names do (a picture can resemble every text, as SPARC notes, arXiv 2502.16911),
and a ridge regression on five layers of features for what the name gets wrong.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shotfit.common.errors import ShotfitError
from shotfit.features.encoding import Encoding
from shotfit.features.value import Features
from shotfit.methods.keywords.answers import Answers
from shotfit.methods.keywords.calibration import Prior, best_lines, calibrate
from shotfit.methods.keywords.ridge import ridge
from shotfit.tabular.keywords import levels
from shotfit.training.contract import Model, unit
from shotfit.training.task import Task

if TYPE_CHECKING:
    from shotfit.methods.auto.method import Auto  # noqa: F401

_TEXT_SPREAD = 3.0  # logits, by which a name's fit usually varies between pictures
_USUAL_LEAD = 1.0  # of such spreads, by which a name fits an archive better than any subject does
_LEAD_COUNTS_FOR = 5  # pictures
_NEUTRAL_RIVALS = 2  # so that a lone keyword is not its own only rival
_DEEPER = 1.6  # times the say of the layer before
_ENOUGH_NEGATIVES = 200  # With fewer, positives only are told from pictures that were not asked.
# Some of those do have the keyword, so they weigh little: in all, against the positives, and each.
_PRESUMED_SHARE, _MOST_PRESUMED = 0.5, 0.1
# The prior on the slopes of the name, the rivals and the regression, after that of the intercept.
_SLOPES = (2.2, -1.8, 10.0)
_SHARED_SPREADS = (1.0, 0.7, 0.7, 2.0)
_OWN_SPREADS = (1.2, 0.5, 0.3, 1.5)
# Names that leave less than this share of the variance are held to, until a handful of pictures.
_USUAL_DOUBT, _WARINESS, _HANDFUL, _LEAST_FREEDOM = 0.7, 3, 10, 0.02


class KeywordModel(Model["Auto"]):
    """Its logits are for a sigmoid each. A keyword added after the fit has the shared terms."""

    per_class = ("weight", "own_terms", "below_half")

    weight: Tensor  # on the layers, the pooled feature last
    shared_terms: Tensor  # the intercept, and the slopes of the name and of the rivals
    own_terms: Tensor  # what each keyword adds to those
    below_half: Tensor  # how far each keyword's line is
    neutral: Tensor  # the mean feature of everyday subjects' texts
    typical_image: Tensor
    usual_lead: Tensor
    rivals: Tensor  # the features of the names that it was fitted with

    def declare(self) -> None:
        backbone, count = self.backbone, len(self.names)
        self.names = _last_levels(self.names)
        self.taps = Encoding.of(backbone).usual_taps if self.method.middle_layers else ()
        width = len(self.taps) * backbone.image_width + backbone.width
        self.weight = nn.Buffer(torch.zeros(count, width))
        self.shared_terms = nn.Buffer(torch.zeros(3))
        self.own_terms = nn.Buffer(torch.zeros(count, 3))
        self.below_half = nn.Buffer(torch.zeros(count))
        self.neutral = nn.Buffer(torch.zeros(backbone.width))
        self.typical_image = nn.Buffer(torch.zeros(backbone.width))
        self.usual_lead = nn.Buffer(torch.zeros(()))
        self.rivals = nn.Buffer(torch.empty(0))

    @property
    def lines(self) -> Tensor:
        """The probability from which each keyword is given."""
        return 0.5 - self.below_half

    def score(self, images: Tensor, classes: Tensor) -> Tensor:
        layers = _layers(self.parts(images))
        intercept, name_slope, rival_slope = (self.shared_terms + self.own_terms).T
        names, offsets = self._name_scores(classes)
        # The name's score is linear too, so it needs no product of its own.
        weights = list(self.weight.split([layer.shape[1] for layer in layers], 1))
        weights[-1] = torch.addcmul(weights[-1], name_slope[:, None], names)
        logits: Tensor = intercept + name_slope * offsets + rival_slope * self._rivalry(layers[-1])
        for layer, weight in zip(layers, weights, strict=True):
            logits = torch.addmm(logits, layer, weight.T)
        return logits

    def fit(self, task: Task) -> None:
        raise ShotfitError("multi_label needs keywords, and this task has one class an image.")

    @torch.no_grad()
    def learn(self, features: Features, answers: Answers, texts: Tensor, neutral: Tensor) -> None:
        """`features` are of the answers' pictures and then of others, if any, from the archive.

        `texts` are the names' features, with zeros for one that cannot be read.
        """
        self.cpu()  # not every device has the linear algebra, and it is quick here
        layers, labelled, is_named = _layers(features), len(answers), texts.any(1)
        pooled, answers = layers[-1], answers.padded(len(features))
        self.neutral, self.rivals = neutral, texts[is_named]
        self.typical_image = pooled.sum(0) / (len(pooled) + _LEAD_COUNTS_FOR)
        self.usual_lead.fill_(_USUAL_LEAD * _LEAD_COUNTS_FOR / (len(pooled) + _LEAD_COUNTS_FOR))

        named = is_named * F.linear(pooled, *self._name_scores(texts))
        scores = torch.stack([torch.ones_like(named), named, is_named * self._rivalry(pooled)], -1)
        # The more keywords there are, the rarer each is.
        means = (0.2 - 0.7 * math.log(len(texts) + _NEUTRAL_RIVALS), *_SLOPES)
        prior = Prior(*map(torch.tensor, (means, _SHARED_SPREADS, _OWN_SPREADS)))
        # A name that says little cannot show how common a keyword of positives only is.
        only = answers.positives_only
        two_sided = replace(answers, has=answers.has & ~only, positives_only=torch.zeros_like(only))
        shared, own = calibrate(scores, two_sided, Prior(*(part[:3] for part in prior)))
        if labelled:
            by_name = (scores * own).sum(-1).sigmoid()
            weight, bias, learned = _regression(layers, answers, labelled, named, by_name)
            prior = _wary(prior, by_name, answers)
            scores = torch.cat([scores, learned[..., None]], -1)
            shared, own = calibrate(scores, answers, prior)
            self.weight = own[:, 3:] * weight
            self.own_terms[:, 0] = own[:, 3] * bias
        self.below_half = 0.5 - best_lines((scores * own).sum(-1).sigmoid())
        self.shared_terms = shared[:3].clone()
        self.own_terms[:, 0] += own[:, 0] - shared[0]
        self.own_terms[:, 1:] = is_named[:, None] * own[:, 1:3] - shared[1:3]
        self.to(self.backbone.device)

    def _name_scores(self, texts: Tensor) -> tuple[Tensor, Tensor]:
        """The weight and bias that say how much better than usual each text fits a picture."""
        weight = self.backbone.scale / _TEXT_SPREAD * (texts - self.neutral)
        return weight, -(weight @ self.typical_image + self.usual_lead)

    def _rivalry(self, pooled: Tensor) -> Tensor:
        """(pictures, 1): a soft maximum of all the names' scores."""
        scores = F.pad(F.linear(pooled, *self._name_scores(self.rivals)), (0, _NEUTRAL_RIVALS))
        return scores.logsumexp(1, keepdim=True) - math.log(scores.shape[1])


def _wary(prior: Prior, by_name: Tensor, answers: Answers) -> Prior:
    """The less the names leave in doubt, the less a few pictures may overrule them."""
    usual = by_name.mean(0)
    doubt = (by_name * (1 - by_name)).mean() / (usual * (1 - usual)).mean()
    fading = 1 + answers.has_not.any(1).sum() / _HANDFUL
    freedom = ((doubt / _USUAL_DOUBT) ** (_WARINESS / fading)).clamp(_LEAST_FREEDOM, 1)
    mean, shared_spread, own_spread = (part.clone() for part in prior)
    mean[3] *= doubt
    shared_spread[:3] *= freedom
    own_spread[:3] *= freedom.sqrt()
    return Prior(mean, shared_spread, own_spread)


def _regression(
    layers: Sequence[Tensor], answers: Answers, labelled: int, named: Tensor, by_name: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Its weight and bias on the layers, and the score of each picture had it been left out."""
    described = torch.cat(list(layers), 1)
    centre = described.mean(0)
    variances = described.sub_(centre).square().mean(0)
    factors = _factors(variances.split([layer.shape[1] for layer in layers]))
    described *= factors

    weights = answers.asked.float()
    is_short = answers.positives_only.any(0) & (answers.has_not.sum(0) < _ENOUGH_NEGATIVES)
    if is_short.any():
        is_presumed = is_short & ~answers.asked & _likely_negatives(described, answers.has, named)
        share = _PRESUMED_SHARE * answers.has.sum(0) / is_presumed.sum(0).clamp(min=1)
        weights += is_presumed * share.clamp(max=_MOST_PRESUMED)
    rows = len(described) if is_short.any() else labelled
    # The name's guess is taken half at its word, which does better than fully or not at all.
    targets = answers.has.float() - (by_name + by_name.mean(0)) / 2
    gram = described[:rows] @ described[:rows].T
    dual, left_out = ridge(gram, targets[:rows], weights[:rows], answers.has[:rows])
    weight = dual.T @ described[:rows]
    scores = torch.cat([left_out, described[rows:] @ weight.T])
    return weight * factors, -(weight * factors) @ centre, scores


def _factors(variances: Sequence[Tensor]) -> Tensor:
    """For each centred feature, so that descriptors have about unit length.

    A middle layer has a few huge features, so each is divided by its own spread.
    """
    says = [_DEEPER**depth for depth in range(len(variances))]
    factors = []
    for variance, say in zip(variances, says, strict=True):
        squares = (variance > 0) / (variance + variance.median() + 1e-12)
        factors.append((squares * say / sum(says) / (squares @ variance).clamp(min=1)).sqrt())
    return torch.cat(factors)


def _likely_negatives(described: Tensor, has: Tensor, named: Tensor) -> Tensor:
    """The pictures that are less like a keyword's name and positives than half of those are."""
    likeness = described @ (described.T @ has.float()) - has * described.square().sum(1)[:, None]
    likeness = likeness / likeness.square().mean(0).sqrt().clamp(min=1e-12) + named
    return likeness < likeness.where(has, torch.nan).nanquantile(0.5, 0)


def _layers(features: Features) -> list[Tensor]:
    return [*features.tapped.values(), unit(features.pooled)]


def _last_levels(names: Sequence[str]) -> tuple[str, ...]:
    """`Places|France|Paris` reads as "Paris", or beside another Paris as "Paris, France"."""
    paths = [levels(name)[::-1] or ("",) for name in names]
    counts = Counter(path[0].casefold() for path in paths)
    return tuple(", ".join(path[: 1 + (counts[path[0].casefold()] > 1)]) for path in paths)

"""How much say each source of evidence gets: each layer, and the class texts in two readings.

A few held-out pictures cannot single out the best weights. So every point of a small grid around
a prior gets a vote, in proportion to how well it predicts them.
"""

import torch
from torch import Tensor

from shotfit.training.metrics import balancing_weights

# The prior. A class's own mean scores about 1 in a layer, and texts score in the backbone's logits.
_LAYERS_WEIGHT = 10.0  # of all the layers together, for ten classes
_GROWTH = 0.2  # the power of the number of classes with which it grows
_SLOPE = 0.5  # how much the later layers outweigh the earlier, as a logarithm
_CORRECTED_WEIGHT = 0.55
_USEFUL_SKILL = 0.3  # names with less skill lose weight in proportion, down to a tenth
# Names that get nearly every picture right mark a task that the backbone already knows. Then the
# plain texts count too, and the layers count less and lean to the pooled feature.
_MASTERY_POWER = 4
_MASTERED_PLAIN_WEIGHT, _MASTERED_FADE, _MASTERED_SLOPE = 0.25, 0.55, 1.5
# The prior's deviations: of the slope, and of the logarithms of both texts' weights and of all.
_DEVIATIONS = torch.tensor([1.0, 0.6, 0.6, 0.4])
_STEPS = (7, 5, 3, 5)  # on each of those axes, over two deviations either way

_WRONG_LABELS = 0.03  # the share expected, so that no one picture can overrule the rest
_TRUST = 0.5  # held-out pictures are each other's teachers, so each counts for half a witness
_RIVALS = 24  # classes that are weighed for each picture; the others change nothing
_FACTORS = torch.linspace(-4, 2, 61)  # logarithms, for the last scaling of all the weights


def candidates(
    layers: int, classes: int, skill: float, plain_skill: float
) -> tuple[Tensor, Tensor]:
    """The grid, as (points, layers + 2) weights, and the logarithm of each point's prior.

    The skills are those of the corrected and of the plain texts, from 0 at chance to 1.
    """
    axes = [torch.linspace(-2, 2, count) for count in _STEPS]
    points = torch.cartesian_prod(*axes)
    slope, corrected, plain, whole = (points * _DEVIATIONS).T[..., None]
    mastery = mastery_of(plain_skill)
    total = _LAYERS_WEIGHT * (classes / 10) ** _GROWTH * (1 - _MASTERED_FADE * mastery)
    depths = torch.linspace(-1, 1, layers)
    weights = [
        total * ((_SLOPE + _MASTERED_SLOPE * mastery + slope) * depths).softmax(1),
        _CORRECTED_WEIGHT * min(1, max(0.1, skill / _USEFUL_SKILL)) * corrected.exp(),
        _MASTERED_PLAIN_WEIGHT * mastery * plain.exp(),
    ]
    return torch.cat(weights, 1) * whole.exp(), -points.square().sum(1) / 2


def mastery_of(plain_skill: float) -> float:
    return plain_skill**_MASTERY_POWER


def prior_weights(grid: Tensor) -> Tensor:
    return grid[len(grid) // 2]


def blend_weights(scores: Tensor, targets: Tensor, grid: Tensor, log_prior: Tensor) -> Tensor:
    """Calibrated weights for held-out (sources, pictures, classes) scores."""
    shares = balancing_weights(targets)
    counts = shares / shares.square().sum()  # each class has the same say
    ranking = torch.tensordot(prior_weights(grid), scores, 1).scatter(
        1, targets[:, None], torch.inf
    )
    rivals = ranking.topk(min(_RIVALS, ranking.shape[1])).indices  # the true class comes first
    scores = scores.gather(2, rivals.expand(len(scores), -1, -1))

    def log_likelihood(weights: Tensor) -> Tensor:
        right = torch.tensordot(weights, scores.mT.contiguous(), 1).softmax(1)[:, 0]
        return torch.log((1 - _WRONG_LABELS) * right + _WRONG_LABELS / ranking.shape[1]) @ counts

    weights = (log_prior + _TRUST * log_likelihood(grid)).softmax(0) @ grid
    return weights * _best_factor(log_likelihood(_FACTORS.exp()[:, None] * weights))


def calibration(logits: Tensor, targets: Tensor) -> Tensor:
    """The factor that makes held-out logits honest. Each picture has the same say."""
    chances = torch.stack(
        [(f * logits).softmax(1).gather(1, targets[:, None]) for f in _FACTORS.exp()]
    )
    likelihood = torch.log((1 - _WRONG_LABELS) * chances + _WRONG_LABELS / logits.shape[1])
    return _best_factor(likelihood.sum((1, 2)))


def _best_factor(log_likelihood: Tensor) -> Tensor:
    """Unlike the grid's, this prior lets enough evidence bring the confidence right down."""
    return ((_TRUST * log_likelihood - 3 * _FACTORS.abs()).softmax(0) @ _FACTORS).exp()


def skill(logits: Tensor, targets: Tensor) -> float:
    """Accuracy over the classes, from 0 at chance to 1."""
    classes = logits.shape[1]
    accuracy = float(balancing_weights(targets)[logits.argmax(1) == targets].sum())
    return min(1, max(0, (accuracy * classes - 1) / max(1, classes - 1)))

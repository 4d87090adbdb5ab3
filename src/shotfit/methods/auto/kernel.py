"""A second opinion beside the discriminants: kernel ridge regression on the labelled pictures.

A discriminant takes each class for one round cloud. Where classes overlap, or have several looks,
it is sure and wrong. This asks instead what the most similar labelled pictures were called.

The kernel of two unit descriptors with cosine c is (exp(c') - c' + c) / e, where c' is the part of
c in their main directions. That is nearly exp(c - 1), but its linear part is one product for all
the pictures, so a model keeps only a few numbers of each.
"""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shotfit.methods.auto.blending import calibration
from shotfit.training.contract import unit

_RIDGE = 0.05
_DIRECTIONS = 32
_DEEPER = 1.6  # times the say of the layer before
# At its full say, the weights of the first opinion's logits and of its own scores, of 0 to 1.
_FIRST_WEIGHT, _OWN_WEIGHT = 0.6, 4.0
_BALANCE = 0.08  # score for a class that is e times smaller, since ridge leans to the large ones
# Its say grows between these sizes of a typical picture's class. A few pictures show no shape.
_CLASS_SIZES = (4.0, 7.0)


def say_of(targets: Tensor, mastery: float) -> float:
    """From 0 to 1. It knows no names, so it has less where those alone get nearly all right."""
    typical, (low, high) = float(targets.bincount()[targets].float().mean()), _CLASS_SIZES
    return (1 - mastery) * min(1, max(0, (typical - low) / (high - low)))


class KernelRidge(nn.Module):
    """`weight`, `dual` and `bias` have a row for each class."""

    centre: Tensor  # of each feature over the labelled pictures
    spread: Tensor
    directions: Tensor  # the main ones of their descriptors
    anchors: Tensor  # each picture along those
    weight: Tensor
    dual: Tensor
    bias: Tensor
    first_weight: Tensor
    imageless_score: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.centre, self.spread = nn.Buffer(torch.empty(0)), nn.Buffer(torch.empty(0))
        self.directions, self.anchors = nn.Buffer(torch.empty(0)), nn.Buffer(torch.empty(0))
        self.weight, self.dual = nn.Buffer(torch.empty(0)), nn.Buffer(torch.empty(0))
        self.bias = nn.Buffer(torch.empty(0))
        self.first_weight = nn.Buffer(torch.ones(()))
        self.imageless_score = nn.Buffer(torch.zeros(()))

    def forward(self, first: Tensor, layers: Sequence[Tensor], has_images: Tensor) -> Tensor:
        """The logits of both opinions, given those of the first."""
        # Part by part, since forming the descriptors would take longer than all the products.
        both = torch.cat([self.directions, self.weight])
        along, start = first.new_zeros(()), 0
        for part, factor in self._parts(layers):
            columns = both[:, start : (start := start + part.shape[-1])]
            along = along + factor * F.linear(part, columns)
        main, linear = along.split([len(self.directions), len(self.weight)], -1)
        own = linear + F.linear(_curved(main @ self.anchors.T), self.dual, self.bias)
        return self.first_weight * first + torch.where(has_images, own, self.imageless_score)

    def fit(
        self, layers: Sequence[Tensor], targets: Tensor, first: Tensor, is_held: Tensor, say: float
    ) -> None:
        """`first` has the first opinion's logits for those pictures that it could hold out."""
        variances, centres = zip(*(torch.var_mean(x, 0, correction=0) for x in layers), strict=True)
        self.centre = torch.cat(centres)
        self.spread = torch.cat([(v + v.median() + 1e-12).sqrt() for v in variances])
        described = self._described(layers)
        cosines = described @ described.T
        main = torch.linalg.eigh(cosines).eigenvectors[:, -_DIRECTIONS:]
        self.directions = unit(main.T @ described)
        self.anchors = F.linear(described, self.directions)
        kernel = (_curved(self.anchors @ self.anchors.T) + cosines) / math.e
        inverse = torch.linalg.inv(kernel + _RIDGE * torch.eye(len(kernel)))
        wanted = F.one_hot(targets, first.shape[1]).float()
        dual = inverse @ wanted
        bias = -_BALANCE * wanted.sum(0).clamp(min=1).log()
        left_out = (wanted - dual / inverse.diagonal()[:, None])[is_held]

        weights = torch.tensor([1 - say * (1 - _FIRST_WEIGHT), say * _OWN_WEIGHT])
        both = weights[0] * first + weights[1] * (left_out + bias)
        first_weight, own_weight = weights * calibration(both, targets[is_held]) ** say
        self.first_weight = first_weight.clone()
        self.dual = own_weight / math.e * dual.T
        self.weight, self.bias = self.dual @ described, own_weight * bias
        self.imageless_score = own_weight * (left_out.topk(2).values.mean() + bias.max() / 2)

    def _described(self, layers: Sequence[Tensor]) -> Tensor:
        """Unit vectors. Half is every layer, standardised, and half the centred pooled feature."""
        return torch.cat([part * factor for part, factor in self._parts(layers)], -1)

    def _parts(self, layers: Sequence[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each part of the descriptors, with the factor that brings each row to its length."""
        widths = [layer.shape[-1] for layer in layers]
        says = [_DEEPER**depth for depth in range(len(layers))]
        centres, spreads = self.centre.split(widths), self.spread.split(widths)
        for x, centre, spread, say in zip(layers, centres, spreads, says, strict=True):
            part = (x - centre).div_(spread)
            yield part, (say / sum(says) / 2) ** 0.5 / _length(part)
        part = layers[-1] - centres[-1]
        yield part, 0.5**0.5 / _length(part)


def _length(x: Tensor) -> Tensor:
    lengths: Tensor = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    return lengths.clamp(min=1e-12)


def _curved(cosines: Tensor) -> Tensor:
    return cosines.exp() - cosines

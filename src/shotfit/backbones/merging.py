"""SigLIP's frozen image tower with look-alike tokens merged, which spares over a fifth of its work.

After Bolya et al., Token Merging: Your ViT But Faster, ICLR 2023, https://arxiv.org/abs/2210.09461.
Every other token finds its nearest among the rest, the nearest of those pairs are averaged, and
attention counts a token as often as it has patches. With the paper's even schedule, SigLIP's
features move ten times as far as int8 moves them. Four changes bring that down to about as far:

- Nothing merges in the lower half, where the model makes its summary tokens out of dull patches.
- A pair costs what its mean loses, as in Ward's clustering, and more if the head attends to it.
- A mean keeps the length of its tokens (Kim et al., https://arxiv.org/abs/2312.01026).
- The two halves of the first round are the colours of a chessboard.

They were chosen by how far the features of training images move, without any labels.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from shotfit.backbones.checkpoint import TowerShape
from shotfit.backbones.layers import Weights
from shotfit.backbones.tower import Inserted, Updates
from shotfit.backbones.vision import SiglipVision

# Users' caches and projects name merged features by this. Other numbers need another precision.
SCHEME = 1

# The share of tokens that is left, by how many twelfths up the tower: 160, 120 and 88 of 196.
_LEFT = {5: 0.815, 7: 0.61, 9: 0.45}
_EVEN_ATTENTION = 0.5  # added to the head's, since a token that it ignores still informs others


def is_measured(shape: TowerShape, patches: int) -> bool:
    """Whether the tower is of the base size. Others make their summary tokens at other depths."""
    return shape.depth == 12 and patches >= 196


class MergedVision(SiglipVision):
    """For one image at a time, with no prompts and no changes to the weights."""

    def __init__(self, weights: Weights, shape: TowerShape) -> None:
        super().__init__(weights, shape)
        patches = len(self.positions)
        self._left = {shape.depth * n // 12: round(patches * share) for n, share in _LEFT.items()}
        places, side = torch.arange(patches, device=weights.device), math.isqrt(patches)
        self._chessboard = ((places // side + places % side) % 2).argsort(stable=True)

    def __call__(
        self,
        images: Tensor,
        prompts: Tensor | None,
        updates: Updates,
        taps: Sequence[int],
        inserted: Inserted | None = None,
        start: int | None = None,
    ) -> Tensor:
        x = self._embedded(images, self.positions[:0])
        sizes, counted, tapped = x.new_ones(x.shape[1]), None, []
        for number, block in enumerate(self.tower.blocks):
            x = block.attended(x, counted, None, {})
            if number in self._left:
                x, sizes = self._merged(x[0], sizes, self._left[number])
                counted = sizes.log()[None, None]
            x = x + block.mlp(block.norm_mlp(x))
            if number + 1 in taps:
                tapped.append(sizes @ x / len(self.positions))
        return torch.cat([self.head(self.norm(x), sizes.log()), *tapped], 1)

    def _merged(self, tokens: Tensor, sizes: Tensor, left: int) -> tuple[Tensor, Tensor]:
        count = len(tokens)
        attention = self.head.attention(self.norm(tokens), sizes.log()).mean(0)
        weights = attention + _EVEN_ATTENTION * sizes / len(self.positions)
        if count == len(self.positions):
            going, staying = self._chessboard.chunk(2)
        else:
            places = torch.arange(count, device=tokens.device)
            going, staying = places[::2], places[1::2]
        groups = nearest_groups(tokens, weights, going, staying, min(count - left, len(going)))
        merged, sizes = averaged(tokens, sizes, groups)
        return merged[None], sizes


def nearest_groups(
    tokens: Tensor, weights: Tensor, going: Tensor, staying: Tensor, count: int
) -> Tensor:
    """Each token's group, once the cheapest `count` of `going` have joined one of `staying`."""
    directions = F.layer_norm(tokens, tokens.shape[1:])  # whose squares have a mean of 1
    distances = tokens.shape[1] - directions[going] @ directions[staying].T
    costs, nearest = (distances / (1 / weights[going, None] + 1 / weights[staying])).min(1)
    cheapest = costs.argsort(stable=True)[:count]
    homes = torch.arange(len(tokens), device=tokens.device)
    homes[going[cheapest]] = staying[nearest[cheapest]]
    groups: Tensor = homes.unique(return_inverse=True)[1]
    return groups


def averaged(tokens: Tensor, sizes: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """Each group's mean direction at its mean length, and its size."""
    totals, lengths = (groups.bincount(each) for each in (sizes, sizes * tokens.norm(dim=1)))
    sums = tokens.new_zeros(len(totals), tokens.shape[1]).index_add_(
        0, groups, tokens * sizes[:, None]
    )
    return F.normalize(sums, dim=1).mul_((lengths / totals)[:, None]), totals

"""Pairs of close vectors in n log n time, from a forest of random projection trees."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

_LEAF = 1024  # vectors, which are compared each with each
_TREES = 8


def close_pairs(vectors: Tensor, each: int) -> Tensor:
    """Every vector with about its `each` nearest by centred cosine, as rows (i, j) with i < j."""
    count = len(vectors)
    vectors = normalize(vectors - vectors.mean(0))
    cosines = torch.full((count, each), -2.0)
    nearest = torch.arange(count)[:, None].repeat(1, each)
    chance = np.random.default_rng(0)
    for _ in range(_TREES if count > _LEAF else 1):
        for leaf in _leaves(vectors, torch.arange(count), chance):
            within = vectors[leaf] @ vectors[leaf].T
            found = within.fill_diagonal_(-2).topk(min(each, len(leaf)))
            others = leaf[found.indices]
            found.values[(others[:, :, None] == nearest[leaf][:, None]).any(2)] = -2
            cosines[leaf], best = torch.cat([cosines[leaf], found.values], 1).topk(each)
            nearest[leaf] = torch.cat([nearest[leaf], others], 1).gather(1, best)
    own = torch.arange(count)[:, None].expand_as(nearest)
    return torch.stack([own, nearest], 2)[cosines > -2].sort(1).values


def _leaves(vectors: Tensor, members: Tensor, chance: np.random.Generator) -> Iterator[Tensor]:
    """Halved along the line between two of them, which seldom parts a close pair."""
    if len(members) <= _LEAF:
        yield members
        return
    first, second = vectors[members[chance.choice(len(members), 2, replace=False)]]
    for half in members[(vectors[members] @ (first - second)).argsort(stable=True)].chunk(2):
        yield from _leaves(vectors, half, chance)

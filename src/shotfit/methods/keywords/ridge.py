"""Ridge regression for every keyword, each on the pictures that were asked about it."""

import torch
from torch import Tensor

_RIDGE = 0.5  # for descriptors of about unit length
_MOST_ROWS = 2500  # All the inverses together cost no more than one of this size.


def ridge(gram: Tensor, targets: Tensor, weights: Tensor, has: Tensor) -> tuple[Tensor, Tensor]:
    """The dual weights, and each picture's score from a fit without it, as (pictures, keywords).

    Keywords with the same `weights` share one inverse. Where a pattern has too many pictures
    for its share of the time, it keeps those that have its keywords and those most like them.
    """
    dual, own_part = torch.zeros_like(targets), torch.zeros_like(targets)
    patterns: dict[bytes, list[int]] = {}
    for keyword, column in enumerate(weights.T.numpy()):
        patterns.setdefault(column.tobytes(), []).append(keyword)
    likeness = gram @ (has / has.sum(0).clamp(min=1))
    for keywords in map(torch.tensor, patterns.values()):
        rows = weights[:, keywords[0]].nonzero()[:, 0]
        most = round(_MOST_ROWS * (len(keywords) / targets.shape[1]) ** (1 / 3))
        if len(rows) > most:
            cells = rows[:, None], keywords
            rows = rows[_most_telling(has[cells], likeness[cells], most)]
        kernel = gram.index_select(0, rows).index_select(1, rows)
        kernel.diagonal().add_(ridges := _RIDGE / weights[rows, keywords[0]])
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
        cells = rows[:, None], keywords
        dual[cells] = inverse @ targets[cells]
        own_part[cells] = dual[cells] * (1 / inverse.diagonal() - ridges)[:, None]
    return dual, gram @ dual - own_part


def _most_telling(has: Tensor, likeness: Tensor, count: int) -> Tensor:
    """Places of rows. In turns: one that has a keyword, a look-alike that has not, and any."""
    chance = torch.rand(len(has), 1, generator=torch.Generator().manual_seed(0))
    keys = torch.cat([chance.where(has, torch.inf), (-likeness).where(~has, torch.inf)], 1)
    ranks = keys.argsort(dim=0, stable=True).argsort(0).float().where(keys.isfinite(), torch.inf)
    turns = torch.minimum(ranks.amin(1), chance[:, 0] * len(has) / has.shape[1])
    return turns.argsort(stable=True)[:count]

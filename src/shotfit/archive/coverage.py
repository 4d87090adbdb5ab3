"""Choosing pictures by coverage and doubt together (after MaxHerding, arXiv 2407.12212).

Each choice is the picture that most raises the pool's similarity to its nearest labelled picture,
where every picture of the pool counts as far as the model doubts it. It needs no torch.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

POOL = 3000  # pictures that are compared with each other; more would add time, and little else
_SHARPNESS = 2.0  # similarity is exp(-this x distance / median distance)
_DEEPER = 1.6  # times the say of the layer before, since deeper ones tell more of the subject
_LEAST_DOUBT = 0.05  # a model can be sure of a class that it has never met
_COPY = 0.05  # of the median distance: nearer than this to a labelled picture is a near copy


def descriptors(layers: Sequence[Matrix]) -> Matrix:
    """Unit vectors without what all pictures share, from the pooled feature and then the taps."""
    parts = []
    for depth, layer in enumerate([*layers[1:], layers[0]]):
        centred = layer - layer.mean(0)
        variances = np.einsum("ij,ij->j", centred, centred)
        centred /= np.sqrt(variances + np.median(variances) + 1e-12)
        parts.append(unit(centred) * np.float32(_DEEPER ** (depth / 2)))
    return unit(np.concatenate(parts, 1))


def distances(pool: Matrix, others: Matrix) -> Matrix:
    """Cosine distances between two sets of descriptors."""
    return np.maximum(1 - pool @ others.T, 0)


def herd(apart: Matrix, to_labelled: Matrix, doubt: Matrix) -> Iterator[int]:
    """The pool's pictures, the most useful first. Near copies of any before them come last.

    `apart` holds the distances within the pool, and `to_labelled` each picture's distance to the
    nearest labelled one.
    """
    sample = apart[:: 1 + len(apart) // 256]
    usual = float(np.median(sample[sample > 1e-5])) if (sample > 1e-5).any() else 1.0
    similarity = np.exp(apart * np.float32(-_SHARPNESS / usual))
    covered = np.exp(to_labelled * np.float32(-_SHARPNESS / usual))
    weights = doubt + np.float32(_LEAST_DOUBT)

    def rank(picture: int) -> tuple[bool, float, int]:
        is_copy = covered[picture] >= np.exp(-_SHARPNESS * _COPY)
        return is_copy, -float(np.maximum(similarity[picture] - covered, 0) @ weights), picture

    # A picture's rank only ever worsens, so an old one is a bound, and few need working out again.
    heapq.heapify(bounds := list(map(rank, range(len(apart)))))
    while bounds:
        *_, picture = heapq.heappop(bounds)
        if bounds and (now := rank(picture)) > bounds[0]:
            heapq.heappush(bounds, now)
        else:
            np.maximum(covered, similarity[picture], out=covered)
            yield picture


def most_useful(layers: Sequence[Matrix], doubt: Matrix) -> Iterable[int]:
    """`herd` on rows of features: first the pool's, one for each doubt, then the labelled ones."""
    if not len(doubt):
        return []
    pool, labelled = np.split(descriptors(layers), [len(doubt)])
    to_labelled = distances(pool, labelled).min(1, initial=np.inf)
    return herd(distances(pool, pool), to_labelled, doubt)


def thinned(
    doubt: Matrix, size: int, random: np.random.Generator
) -> tuple[NDArray[np.intp], Matrix]:
    """A smaller pool that stands for this one: its places, and the doubts to count them by.

    The doubtful are the likelier to stay, and each counts for those like it that do not (priority
    sampling: Duffield, Lund and Thorup, 2007). So each gain in `herd` is the same on average.
    """
    weights = doubt + np.float32(_LEAST_DOUBT)
    priorities = weights / (1 - random.random(len(doubt), np.float32))
    order = np.argsort(-priorities)
    kept, least = np.sort(order[:size]), priorities[order[size:]].max(initial=0)
    return kept, np.maximum(weights[kept], least) - np.float32(_LEAST_DOUBT)


def unit(rows: Matrix) -> Matrix:
    """The same rows, scaled in place to a length of 1."""
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows) + 1e-12)[:, None]
    return rows

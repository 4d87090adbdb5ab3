"""Which of an archive's pictures to show next. It needs torch only to tell bursts."""

from collections.abc import Callable, Iterable, Sequence, Sized
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from shotfit.archive import coverage
from shotfit.features.pictures import Pictures

_LARGE = 10_000  # pictures
_KEPT = 1000  # of a large archive's pool
# Another frame of a picture's burst is among so many nearest to it, and at least this near.
_MOST_FRAMES, _FRAMES_COSINE = 8, 0.85

Positions = Sequence[int] | NDArray[np.intp]


def is_large(pictures: Sized) -> bool:
    """Whether an archive is worth the short cuts that keep a large one quick."""
    return len(pictures) > _LARGE


def worth_labelling(
    pictures: Pictures,
    count: int,
    doubt_of: Callable[[NDArray[np.intp]], coverage.Matrix],
    labelled: Positions = (),
    passed: Positions = (),
    tells_bursts: bool = True,
) -> list[int]:
    """The positions most worth labelling next, the best first. Those `passed` are never offered.

    Frames of a burst that has been offered or labelled come last, and only those that may be such
    are opened. A large archive is sampled, anew for each number of labels, so the time does not
    grow with it, and `doubt_of` is asked about that sample alone.
    """
    known = np.asarray(labelled, np.intp)
    is_taken = np.isin(pictures.places, pictures.places[np.append(known, passed).astype(np.intp)])
    random = np.random.default_rng(len(known))
    waiting = random.permutation(_distinct(pictures, ~is_taken))
    chosen: list[int] = []
    for start in range(0, len(waiting), coverage.POOL):
        if len(chosen) == count:
            break
        doubt = doubt_of(pool := np.sort(waiting[start : start + coverage.POOL]))
        if is_large(waiting) and count <= _KEPT:
            kept, doubt = coverage.thinned(doubt, _KEPT, random)
            pool = pool[kept]
        places = np.concatenate([pool, known, np.array(chosen, np.intp)])
        order = coverage.most_useful(layers := _layers(pictures, places), doubt)
        if tells_bursts:
            paths, taken = pictures.subset(places).paths, range(len(pool), len(places))
            order = _one_a_burst(order, count - len(chosen), taken, paths, layers[0])
        chosen += pool[[*islice(order, count - len(chosen))]].tolist()
    return chosen


def doubt_of_classes(likeliest: coverage.Matrix) -> coverage.Matrix:
    """From 0 to 1, given each picture's highest chances: one less the lead of the first."""
    doubt: coverage.Matrix = 1 - (likeliest[:, 0] - likeliest[:, 1:2].sum(1))
    return doubt


def doubt_of_keywords(chances: coverage.Matrix) -> coverage.Matrix:
    """From 0 to 1. A rare keyword counts for more, since it has fewer pictures to learn from."""
    doubt: coverage.Matrix = (chances * (1 - chances)) @ (1 + chances.sum(0)) ** -0.5
    doubt /= doubt.max(initial=1e-12)
    return doubt


def look_alikes(
    pictures: Pictures, groups: int, size: int, *, among: Positions | None = None
) -> list[list[int]]:
    """Up to `groups` separate groups of up to `size` similar pictures, the most typical first."""
    is_wanted = np.full(len(pictures), among is None)
    is_wanted[np.asarray([] if among is None else among, np.intp)] = True
    pool = np.random.default_rng(0).permutation(_distinct(pictures, is_wanted))[: coverage.POOL]
    if not len(pool):
        return []
    described = coverage.descriptors(_layers(pictures, pool))
    apart, alike = coverage.distances(described, described), np.ones(len(pool), np.float32)
    centres = list(islice(coverage.herd(apart, np.inf * alike, alike), groups))
    homes = apart[centres].argmin(0)
    nearest = (np.argsort(apart[centre], kind="stable") for centre in centres)
    found = [
        pool[order[homes[order] == home][:size]].tolist() for home, order in enumerate(nearest)
    ]
    return list(filter(None, found))


def _one_a_burst(
    order: Iterable[int],
    count: int,
    taken: Iterable[int],
    paths: Sequence[str],
    pooled: coverage.Matrix,
) -> list[int]:
    """The first `count` in `order`, with those of an earlier one's burst put off."""
    from shotfit.matching.bursts import bursts

    waiting, earlier = iter(order), set(taken)
    fresh: list[int] = []
    repeats: list[int] = []
    while len(repeats) < _MOST_FRAMES * count and (some := [*islice(waiting, count - len(fresh))]):
        near: dict[int, set[int]] = {}
        for at, cosines in zip(some, pooled[some] @ pooled.T, strict=True):
            close = np.flatnonzero(cosines > _FRAMES_COSINE)
            ranked = close[np.argsort(-cosines[close])[:_MOST_FRAMES]].tolist()
            near[at] = earlier.intersection(ranked)
            earlier.add(at)
        opened = sorted({each for at in some if near[at] for each in (at, *near[at])})
        burst = dict(zip(opened, bursts([paths[at] for at in opened]), strict=True))
        for at in some:
            (repeats if any(burst[at] == burst[other] for other in near[at]) else fresh).append(at)
    return [*fresh, *repeats][:count]


def _distinct(pictures: Pictures, is_wanted: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The wanted positions, with one of each set of identical files."""
    positions = np.flatnonzero(is_wanted)
    return positions[np.unique(pictures.places[positions], return_index=True)[1]]


def _layers(pictures: Pictures, positions: Positions) -> list[coverage.Matrix]:
    pooled, *tapped = pictures.layers(positions)
    return [coverage.unit(pooled), *tapped]

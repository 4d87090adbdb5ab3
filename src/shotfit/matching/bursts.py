"""Which images are frames of one burst, and so one piece of evidence.

Two images are joined if

1. they are copies, as frames are when only the camera has moved;
2. their camera took them within seconds, and they look roughly alike; or
3. they follow each other by name, and share a scene that only a few images of one label show.
   A copy stand or a fixed camera gives many images one scene, and those are no burst.

Features cannot tell a frame from another picture of its class, so this goes by the pixels.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor

from shotfit.common.errors import UnreadableImageError
from shotfit.common.streams import batches, prefetched
from shotfit.images.copies import first_copies
from shotfit.images.decoding import ImageSource, name_of
from shotfit.images.sketches import SIDE, Sketch, sketch
from shotfit.matching.copies import SKETCH, Comparer
from shotfit.matching.neighbours import close_pairs
from shotfit.matching.overlay import best_shifts, outline, overlay, spectra

_CANDIDATES = 3  # for each image, by each way of finding them
_ALIGNED = 2  # of those
_CLOSE_LOOKS = 2  # that may fail, for each image
_BATCH = 256  # pairs
_WORTH_ALIGNING, _WORTH_A_LOOK = 0.45, 0.88  # correlations of detail
_WORST_PLACE, _SAME_SCENE = 0.7, 0.6  # as an `Overlay` has them; the second is of the surroundings
_SECONDS, _ROUGHLY_ALIKE = 3, 30  # the second is a mean difference of coarse colours
_MOST_FRAMES = 30  # that are joined by their scene alone, or that a camera takes in one second

Pair = tuple[int, int]


class _Match(NamedTuple):
    """One pair's part of an `Overlay`."""

    pair: Pair
    warp: Tensor
    correlation: float
    worst: float
    surroundings: float


class _Shift(NamedTuple):
    correlation: float
    pair: Pair
    warp: Tensor


def bursts(images: Sequence[ImageSource], labels: Sequence[Hashable] | None = None) -> list[int]:
    """For each image, the index of the first frame of its burst. It reads every one.

    With `labels`, only copies are joined across them. Without, nothing is joined by its scene
    alone. An image that cannot be read is a burst by itself.
    """

    def read(image: ImageSource) -> Sketch | None:
        with suppress(UnreadableImageError):
            return sketch(image)
        return None

    read_ones = {at: own for at, own in enumerate(prefetched(read, images, 32)) if own}
    places, firsts = list(read_ones), list(range(len(images)))
    own_labels = None if labels is None else [labels[at] for at in places]
    found = bursts_of([images[at] for at in places], list(read_ones.values()), own_labels)
    for at, first in zip(places, found, strict=True):
        firsts[at] = places[first]
    return firsts


def bursts_of(
    images: Sequence[ImageSource], sketches: Sequence[Sketch], labels: Sequence[Hashable] | None
) -> list[int]:
    """The same, for images that have been read."""
    if len(images) < 2:
        return list(range(len(images)))
    groups, by_name = DisjointSet(range(len(images))), _in_turn_by_name(images)
    matches = list(_aligned(sketches, _look_alikes(sketches, by_name), by_name))
    _join_copies(groups, images, sketches, matches)
    for first, second in _moments_apart(sketches):
        if labels is None or labels[first] == labels[second]:
            groups.merge(first, second)
    if labels is not None:
        same_scene = [match.pair for match in matches if match.surroundings > _SAME_SCENE]
        for pair in _in_rare_scenes(same_scene, by_name, labels):
            groups.merge(*pair)
    firsts: dict[int, int] = {}
    return [firsts.setdefault(groups[at], at) for at in range(len(images))]


def _join_copies(
    groups: DisjointSet,
    images: Sequence[ImageSource],
    sketches: Sequence[Sketch],
    matches: Iterable[_Match],
) -> None:
    comparer = Comparer(images)
    identical: dict[bytes, int] = {}
    for at, first in enumerate(first_copies([own.thumbnail for own in sketches])):
        groups.merge(identical.setdefault(sketches[at].digest, at), at)
        if not groups.connected(first, at) and comparer.is_copy(first, at, None):
            groups.merge(first, at)
    failures: Counter[int] = Counter()
    close = (m for m in matches if m.correlation > _WORTH_A_LOOK and m.worst < _WORST_PLACE)
    for match in sorted(close, key=lambda match: (match.worst, match.pair)):
        pair = match.pair
        if max(failures[at] for at in pair) < _CLOSE_LOOKS and not groups.connected(*pair):
            if comparer.is_copy(*pair, match.warp):
                groups.merge(*pair)
            else:
                failures.update(pair)


def _look_alikes(sketches: Sequence[Sketch], by_name: set[Pair]) -> list[_Shift]:
    """The pairs that a shift roughly aligns, the best first."""
    greys = torch.from_numpy(np.stack([own.grey for own in sketches])).split(_BATCH)
    transforms = torch.cat([spectra(some, SKETCH) for some in greys])
    # An outline finds a frame that has hardly moved, and the other two one that has.
    ways = (
        torch.cat([outline(some) for some in greys]),
        transforms.abs().flatten(1),
        torch.from_numpy(_coarse_colours(sketches)),
    )
    near = {(a, b) for way in ways for a, b in close_pairs(way, _CANDIDATES).tolist()}
    found: list[_Shift] = []
    for pairs in torch.tensor(sorted(near | by_name)).split(_BATCH):
        warps, peaks = best_shifts(*transforms[pairs.T])
        kept = peaks > _WORTH_ALIGNING
        found += map(_Shift, peaks[kept].tolist(), map(tuple, pairs[kept].tolist()), warps[kept])
    return sorted(found, key=lambda shift: (-shift.correlation, shift.pair))


def _aligned(
    sketches: Sequence[Sketch], shifts: Iterable[_Shift], by_name: set[Pair]
) -> Iterator[_Match]:
    """Only each image's best few, since in some archives every picture is like every other."""
    tries: Counter[int] = Counter()

    def is_chosen(shift: _Shift) -> bool:
        tries.update(shift.pair)
        return shift.pair in by_name or min(tries[at] for at in shift.pair) <= _ALIGNED

    for some in batches(filter(is_chosen, shifts), _BATCH):
        _, pairs, warps = zip(*some, strict=True)
        greys = torch.from_numpy(np.array([[sketches[at].grey for at in pair] for pair in pairs]))
        found = overlay(greys[:, 0], greys[:, 1], [(SKETCH, 3), (SIDE, 1)], torch.stack(warps))
        yield from map(_Match, pairs, found.warps, *(numbers.tolist() for numbers in found[1:]))


def _coarse_colours(sketches: Sequence[Sketch]) -> NDArray[np.float32]:
    thumbnails = np.stack([own.thumbnail for own in sketches]).reshape(-1, 4, 3, 4, 3, 3)
    means: NDArray[np.float32] = thumbnails.mean((2, 4), np.float32)
    return means.reshape(len(sketches), -1)


def _in_turn_by_name(images: Sequence[ImageSource]) -> set[Pair]:
    """Pairs whose names differ only in their last number, by 1 or 2."""
    series = defaultdict(list)
    for at, name in enumerate(map(name_of, images)):
        if parts := re.fullmatch(r"(.*\D|)(\d{1,18})(\D*\.\w+)", name, re.DOTALL):
            series[parts[1], parts[3]].append((int(parts[2]), at))
    return {
        (min(first, second), max(first, second))
        for frames in series.values()
        for (number, first), (later, second) in pairwise(sorted(frames))
        if later - number <= 2
    }


def _moments_apart(sketches: Sequence[Sketch]) -> Iterator[Pair]:
    colours, counts = _coarse_colours(sketches), Counter(own.taken for own in sketches)
    # A time that many share was typed in.
    timed = sorted(
        (own.taken, at)
        for at, own in enumerate(sketches)
        if own.taken and counts[own.taken] <= _MOST_FRAMES
    )
    for (earlier, first), (later, second) in pairwise(timed):
        is_soon = earlier.camera == later.camera and later.seconds - earlier.seconds <= _SECONDS
        if is_soon and np.abs(colours[first] - colours[second]).mean() < _ROUGHLY_ALIKE:
            yield first, second


def _in_rare_scenes(
    pairs: Sequence[Pair], by_name: set[Pair], labels: Sequence[Hashable]
) -> Iterator[Pair]:
    scenes, sizes = DisjointSet(range(len(labels))), Counter(labels)
    for pair in pairs:
        scenes.merge(*pair)
    for first, second in by_name.intersection(pairs):
        label = labels[first]
        is_rare = scenes.subset_size(first) <= min(_MOST_FRAMES, sizes[label] - 1)
        if is_rare and all(labels[other] == label for other in scenes.subset(first)):
            yield first, second

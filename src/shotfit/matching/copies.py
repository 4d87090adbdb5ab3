"""Whether two files show one picture. A false copy is worse than a missed one."""

import os
from collections.abc import Sequence
from functools import lru_cache
from itertools import starmap

from PIL import Image
from torch import Tensor

from shotfit.common.errors import UnreadableImageError
from shotfit.images.decoding import ImageSource
from shotfit.images.pages import later_pages, page_count
from shotfit.matching.differences import colour_excess, colours_clash, detail_excess
from shotfit.matching.framing import framings, grey_square
from shotfit.matching.overlay import correlation_in_place, overlay

# Pixels a side: of a first look at many pairs, of aligning one pair, and of its small differences.
SKETCH, ALIGNED, _FINEST = 32, 128, 512
_SAME, _WORST_PLACE = 0.85, 1.0  # an `Overlay`'s correlation, and its worst place


class Comparer:
    """Compares some images closely, by their numbers. One that cannot be read is no copy."""

    def __init__(self, sources: Sequence[ImageSource]) -> None:
        self._sources = sources
        self._framings = lru_cache(maxsize=64)(lambda at: framings(sources[at], _FINEST))

    def is_copy(
        self, first: int, second: int, warp: Tensor | None, framing: tuple[int, int] = (0, 0)
    ) -> bool:
        """`warp` roughly aligns these `framings`. Give none if their thumbnails are the same."""
        try:
            ours, theirs = self._framings(first), self._framings(second)
            if warp is None:
                is_same = _is_same_in_place(ours[0], theirs[0])
            else:
                is_same = _is_same(ours, theirs, framing, warp)
            return is_same and _have_same_pages(self._sources[first], self._sources[second])
        except UnreadableImageError:  # The file changed a moment ago.
            return False


def _is_same(
    ours: list[Image.Image], theirs: list[Image.Image], framing: tuple[int, int], warp: Tensor
) -> bool:
    # A margin that was seen in a sketch may be too faint here.
    first, second = ours[-framing[0]], theirs[-framing[1]]
    side = _side(first, second, ALIGNED)
    a, b = (grey_square(picture, side)[None] for picture in (first, second))
    found = overlay(a, b, [(own, 4) for own in sorted({min(side, ALIGNED // 2), side})], warp[None])
    if not (found.correlation > _SAME and found.worst < _WORST_PLACE):
        return False
    # Where nothing has moved the margins count too, for a time or a number may be written there.
    if any(framing):
        a, b = (grey_square(own[0], side)[None] for own in (ours, theirs))
    if correlation_in_place(a, b) > found.correlation - 0.02:
        return _agree(ours[0], theirs[0], None)
    return _agree(first, second, found.warps[0])


def _is_same_in_place(first: Image.Image, second: Image.Image) -> bool:
    a, b = (grey_square(own, _side(first, second, ALIGNED))[None] for own in (first, second))
    is_blank = max(a.std(), b.std()) < 2 and (a - b).mean().abs() < 8
    return bool(is_blank or correlation_in_place(a, b) > _SAME) and _agree(first, second, None)


def _agree(first: Image.Image, second: Image.Image, warp: Tensor | None) -> bool:
    if colours_clash(first, second) or colour_excess(first, second, warp) > 1:
        return False
    sides = sorted({_side(first, second, most) for most in (ALIGNED, _FINEST)})
    return all(detail_excess(first, second, side, warp) <= 1 for side in sides)


def _have_same_pages(first: ImageSource, second: ImageSource) -> bool:
    """After the first, which may be a cover sheet."""
    counts = page_count(first), page_count(second)
    if not (isinstance(first, str | os.PathLike) and isinstance(second, str | os.PathLike)):
        return counts == (1, 1)
    if counts[0] != counts[1] or counts == (1, 1):
        return counts == (1, 1)
    pages = zip(later_pages(first, _FINEST), later_pages(second, _FINEST), strict=False)
    return all(starmap(_is_same_in_place, pages))


def _side(first: Image.Image, second: Image.Image, most: int) -> int:
    """As fine as the smaller of the two allows."""
    return max(SKETCH, min(most, *first.size, *second.size))

"""Whether two pictures that agree on the whole differ in some small place.

Objects beside one colour chart, or night frames with their times, agree far better than two scans
of one print do. But scanning and compressing spread their errors everywhere. So each place is held
against the pair's own usual error: that of its blank places, and that of its detailed ones.

A pair without a warp is compared right up to the edges, and more strictly, since it is no rescan.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter, minimum_filter, uniform_filter
from torch import Tensor

from shotfit.matching.overlay import warped

Planes = NDArray[np.float32]
Mask = NDArray[np.bool_]


class _Tolerance(NamedTuple):
    gain: float  # by which a tone curve or lost highlights may change a place's contrast
    share: float  # of a place's squared detail, that its squared error may always be
    colour: float  # levels, by which a place's colour may always be off


_UNMOVED, _MOVED = _Tolerance(1.25, 0.03, 2.0), _Tolerance(2.0, 0.06, 12.0)
_WINDOW = 7  # pixels a side, of a place
_UNSEEN = 4.0  # a squared error that no eye would see
# How many times its usual value each error may be: of blank places, detailed ones and colours.
_TIMES_NOISE, _TIMES_SHARE, _TIMES_COLOUR = 12, 12, 4
_RELIT = 2.2  # times as much, where other light may have burnt out some of the detail
_COLOUR_SIDE = 96


def detail_excess(first: Image.Image, second: Image.Image, side: int, warp: Tensor | None) -> float:
    """The worst place's error at `side` pixels, as a multiple of what a copy may have."""
    (ours,), (theirs,), mask = _laid_over(first.convert("F"), second.convert("F"), side, warp)
    tolerance = _UNMOVED if warp is None else _MOVED
    a, b = map(_band, _on_one_scale(ours, theirs, mask))
    aa, bb, ab = (uniform_filter(product, _WINDOW)[mask] + 1e-3 for product in (a**2, b**2, a * b))
    gain = np.sqrt(np.abs(bb / aa)).clip(1 / tolerance.gain, tolerance.gain)
    error, detail = aa * gain + bb / gain - 2 * ab, aa + bb
    noise = _TIMES_NOISE * np.median(error)
    is_detailed = detail >= min(detail.max(), max(noise, detail.mean()))
    share = max(tolerance.share, _TIMES_SHARE * np.median((error / detail)[is_detailed]))
    allowed = _UNSEEN + noise + share * detail
    return float((error / allowed).max()) / (_RELIT if _is_relit(ours, theirs, mask) else 1)


def colour_excess(first: Image.Image, second: Image.Image, warp: Tensor | None) -> float:
    """The same for colour, beyond what one cast and one tone curve explain, either way round."""
    side = min(_COLOUR_SIDE, max(min(*first.size, *second.size) // 4, _WINDOW))
    *both, mask = _laid_over(first, second, side, warp)
    a, b = (uniform_filter(planes, (1, 2, 2))[:, mask].T / 255.0 for planes in both)

    def excess(given: Planes, wanted: Planes) -> float:
        terms = np.column_stack([given, given**2, np.ones(len(given))])
        misses = 255 * ((terms @ np.linalg.lstsq(terms, wanted, None)[0]).clip(0, 1) - wanted)
        # Where edges have moved, brightness is never quite the same, but the tint is.
        errors = np.abs(misses).max(1) if warp is None else np.ptp(misses, axis=1)
        least = (_UNMOVED if warp is None else _MOVED).colour
        return float(errors.max() / (least + _TIMES_COLOUR * np.quantile(errors, 0.98)))

    return min(excess(a, b), excess(b, a))


def colours_clash(first: Image.Image, second: Image.Image) -> bool:
    """One design in red and in blue is two pictures. A cast, or a grey copy, is no clash."""
    ours, theirs = (
        np.asarray(picture.resize((8, 8)).convert("YCbCr"), float)[..., 1:] - 128
        for picture in (first, second)
    )
    strengths = [np.sqrt(2 * np.mean(chroma**2)) for chroma in (ours, theirs)]
    return bool(min(strengths) > 15 and 2 * np.mean(ours * theirs) < 0.5 * np.prod(strengths))


def _laid_over(
    first: Image.Image, second: Image.Image, side: int, warp: Tensor | None
) -> tuple[Planes, Planes, Mask]:
    """The channels of both as squares, the second moved onto the first, and where both count."""
    squares = (own.resize((side, side), Image.Resampling.BICUBIC) for own in (first, second))
    ours, theirs = (np.moveaxis(np.atleast_3d(np.array(s, np.float32)), 2, 0) for s in squares)
    if warp is None:
        return ours, theirs, np.ones((side, side), bool)
    moved, mask = warped(torch.from_numpy(theirs), warp.expand(len(theirs), 3, 3))
    return ours, moved.numpy(), minimum_filter(mask[0].numpy(), min(_WINDOW, 1 + side // 8))


def _is_relit(ours: Planes, theirs: Planes, mask: Mask) -> bool:
    """Whether their greys lie apart, by more than noise would put them."""
    a, b = (np.quantile(own[mask][::3], (0.05, 0.25, 0.5, 0.75)) for own in (ours, theirs))
    return bool(np.abs(a - b).max() > 4)


def _on_one_scale(ours: Planes, theirs: Planes, mask: Mask) -> tuple[Planes, Planes]:
    """With the same brightness and contrast, and without what either has lost to white or black."""
    a, b = ours[mask], theirs[mask]
    (low_a, high_a), (low_b, high_b) = (np.quantile(own[::3], (0.001, 0.99)) for own in (a, b))
    is_kept = (a > low_a + 8) & (a < high_a - 8) & (b > low_b + 8) & (b < high_b - 8)
    if is_kept.mean() < 0.02:  # All but a few places are blank, and those must count.
        return ours + (b.mean() - a.mean()), theirs
    gain = (b[is_kept].std() + 1) / (a[is_kept].std() + 1)
    ours = gain * (ours - a[is_kept].mean()) + b[is_kept].mean()
    lightest = gain * (high_a - a[is_kept].mean()) + b[is_kept].mean()
    if abs(lightest - high_b) < 3:
        return ours.clip(0, None), theirs
    return ours.clip(0, min(lightest, high_b)), theirs.clip(0, min(lightest, high_b))


def _band(plane: Planes) -> Planes:
    """Without the finest grain, and without shading."""
    band: Planes = gaussian_filter(plane, 1.0, truncate=3) - uniform_filter(plane, 9)
    return band

"""Laying one picture over another, to see whether their detail is the same.

The two are aligned by Gauss-Newton steps on an affine warp (Lucas and Kanade), from coarse to fine.
Only their local contrast is compared, on which brightness, colour and uneven light have no bearing.
Pictures are grey squares, in batches.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_INNER = 0.88  # Edges are left out: borders, and the corners that a turn brings in.
_FURTHEST = 0.4  # that a corner may move, as a share of the side


class Overlay(NamedTuple):
    """How each pair agrees.

    Attributes:
        warps: From places in the first picture to places in the second.
        correlation: Of their detail. This and the last are 0 if the warp is too large to trust.
        worst: The largest local squared difference. Unrelated pictures have 1 on average.
        surroundings: The share of their outer half in which both have detail, and the same.
    """

    warps: Tensor
    correlation: Tensor
    worst: Tensor
    surroundings: Tensor


def outline(sketches: Tensor) -> Tensor:
    """A short vector for each, which a slight shift changes little."""
    return functional.normalize(_detail(_shrunk(sketches, 16))[:, 1:-1, 1:-1].flatten(1))


def overlay(
    firsts: Tensor, seconds: Tensor, levels: Iterable[tuple[int, int]], warps: Tensor | None = None
) -> Overlay:
    """Aligns each pair at each (side, steps) in turn, and compares them at the last."""
    warps = torch.eye(3).repeat(len(firsts), 1, 1) if warps is None else warps
    for side, steps in levels:
        ours, theirs = _detail(_shrunk(firsts, side)), _detail(_shrunk(seconds, side))
        warps = _aligned(ours, theirs, warps, steps)
    moved, mask = warped(theirs, warps)
    ours, moved = ours * mask, moved * mask
    energy = ours**2 + moved**2
    usual = energy.mean((1, 2), keepdim=True)
    errors, energies = _blurred((ours - moved) ** 2, 3.0) / usual, _blurred(energy, 3.0) / usual
    worst = errors.amax((1, 2))
    is_outer = mask & (_from_centre(side) > _INNER / 2**0.5)
    agrees = is_outer & (errors < 0.04 * energies) & (energies > 0.2)
    surroundings = agrees.sum((1, 2)) / is_outer.sum((1, 2))
    # A free warp could lay any stripe over any other.
    is_slight = (warps - torch.eye(3)).abs().sum(2).amax(1) / 2 < _FURTHEST
    return Overlay(warps, _correlation(ours, moved) * is_slight, worst, surroundings * is_slight)


def correlation_in_place(firsts: Tensor, seconds: Tensor) -> Tensor:
    """Of each pair's detail, unmoved and right up to the edges."""
    return _correlation(_detail(firsts), _detail(seconds))


def spectra(sketches: Tensor, side: int) -> Tensor:
    """The Fourier transform of their detail. A shift leaves its magnitude much the same."""
    window = torch.hann_window(side + 1)[1:].sqrt()
    detail = _detail(_shrunk(sketches, side)) * window * window[:, None]
    transformed: Tensor = torch.fft.rfft2(detail / (detail.norm(dim=(1, 2), keepdim=True) + 1e-6))
    return transformed


def best_shifts(firsts: Tensor, seconds: Tensor) -> tuple[Tensor, Tensor]:
    """From pairs of `spectra`, the shifts that align them best, as warps, and their correlation."""
    side = firsts.shape[1]
    peaks, places = torch.fft.irfft2(seconds * firsts.conj()).flatten(1).max(1)
    steps = (torch.stack([places % side, places // side], 1) + side // 2) % side - side // 2
    warps = torch.eye(3).repeat(len(firsts), 1, 1)
    warps[:, :2, 2] = 2 * steps / side
    return warps, peaks


def warped(pictures: Tensor, warps: Tensor) -> tuple[Tensor, Tensor]:
    """And the mask of where both pictures of a pair count."""
    side = pictures.shape[-1]
    grid = (_places(side) @ warps[:, :2].mT).view(-1, side, side, 2)
    moved = functional.grid_sample(pictures[:, None], grid, "bilinear", "border", False)[:, 0]
    return moved, (_from_centre(side) < _INNER) & (grid.abs().amax(3) < _INNER)


def _from_centre(side: int) -> Tensor:
    return _places(side)[:, :2].abs().amax(1).view(side, side)


def _shrunk(pictures: Tensor, side: int) -> Tensor:
    return functional.adaptive_avg_pool2d(pictures.float(), side)


@lru_cache(maxsize=32)
def _gaussian(side: int, sigma: float) -> Tensor:
    places = torch.arange(side)
    weights = torch.softmax(-((places[:, None] - places) ** 2) / (2 * sigma**2), 1)
    return weights * (weights > 1e-6)  # Products of tinier numbers are many times slower.


def _blurred(pictures: Tensor, sigma: float) -> Tensor:
    weights = _gaussian(pictures.shape[-1], sigma)
    return weights @ pictures @ weights.T


def _detail(pictures: Tensor) -> Tensor:
    """Without noise or shading, and evened out so that no one strong edge decides."""
    pictures = pictures - pictures.mean((1, 2), keepdim=True)
    band = _blurred(pictures, 1.0) - _blurred(pictures, 3.0)
    energy = band**2
    return band / (_blurred(energy, 3.0) + 0.5 * energy.mean((1, 2), keepdim=True) + 1e-3).sqrt()


@lru_cache(maxsize=32)
def _places(side: int) -> Tensor:
    """Each pixel as (x, y, 1), from -1 to 1."""
    steps = (2 * torch.arange(side) + 1) / side - 1
    y, x = torch.meshgrid(steps, steps, indexing="ij")
    return torch.stack([x, y, torch.ones_like(x)], 2).view(-1, 3)


def _aligned(firsts: Tensor, seconds: Tensor, warps: Tensor, steps: int) -> Tensor:
    side = firsts.shape[-1]
    for _ in range(steps):
        moved, mask = warped(seconds, warps)
        down, across = torch.gradient((firsts + moved) / 2, spacing=2 / side, dim=(1, 2))
        slopes = (torch.stack([across, down], 1) * mask[:, None]).flatten(2)
        jacobian = (slopes[:, :, None] * _places(side).T).flatten(1, 2)
        normal = jacobian @ jacobian.mT + torch.eye(6)
        step = torch.linalg.solve(normal, jacobian @ (firsts - moved).flatten(1)[:, :, None])
        warps = warps @ (torch.eye(3) + functional.pad(step.view(-1, 2, 3), (0, 0, 0, 1)))
    return warps


def _correlation(firsts: Tensor, seconds: Tensor) -> Tensor:
    return functional.cosine_similarity(firsts.flatten(1), seconds.flatten(1))

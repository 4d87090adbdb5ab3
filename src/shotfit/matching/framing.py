"""The pixels by which pictures are compared: the whole, and what lies within a plain margin."""

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from shotfit.images.decoding import ImageSource, decode

_PLAIN = 12  # grey levels within which a margin counts as plain
_LEAST_INSIDE = 0.6  # of each side


def framings(source: ImageSource, side: int) -> list[Image.Image]:
    """The picture, no larger than `side` needs, and again without its margin if it has one."""
    whole = decode(source, at_least=side)
    whole = whole.reduce((max(1, whole.width // side), max(1, whole.height // side)))
    grey = np.asarray(whole.convert("L"), np.int16)
    depth = max(1, min(grey.shape) // 30)
    sides = grey[:depth], grey[-depth:], grey[:, :depth], grey[:, -depth:]
    rim = np.concatenate([side.ravel() for side in sides])
    is_inside = np.abs(grey - np.median(rim)) > _PLAIN
    (top, bottom), (left, right) = (_longest_run(is_inside.mean(axis) > 0.4) for axis in (1, 0))
    share = min((right - left) / whole.width, (bottom - top) / whole.height)
    if np.mean(np.abs(rim - np.median(rim)) <= _PLAIN) > 0.5 and _LEAST_INSIDE < share < 0.98:
        return [whole, whole.crop((left, top, right, bottom))]
    return [whole]


def grey_square(picture: Image.Image, side: int) -> Tensor:
    square = picture.convert("F").resize((side, side), Image.Resampling.BICUBIC)
    return torch.from_numpy(np.array(square))


def _longest_run(flags: NDArray[np.bool_]) -> tuple[int, int]:
    runs = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    start, end = max(runs, key=lambda run: run[1] - run[0], default=(0, 0))
    return start, end

"""The pixels of training views. A GPU keeps the few images, and crops them itself."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shotfit.backbones import Backbone
from shotfit.images.decoding import ImageSource
from shotfit.images.views import Views, decoded, random_box, render, seed_of

Draw = tuple[int, int]  # the number of an image, and of one of its views


class _Resident(NamedTuple):
    whole: Tensor
    plain: Tensor
    seed: int


class TrainingPixels:
    """Images that do not fit in `room` bytes are decoded and cropped on the CPU each time."""

    def __init__(
        self, sources: Sequence[ImageSource], backbone: Backbone, views: Views, room: int
    ) -> None:
        self._sources, self._views, self._room = sources, views, room
        self._preprocessing, self._device = backbone.preprocessing, backbone.device
        self._residents: dict[int, _Resident] = {}

    def prepare(self, image: int, number: int) -> Callable[[], Tensor]:
        """Decodes, in any thread. Calling the result gives the (1, height, width, 3) view.

        Only that call touches the device, so that the decoding threads need no lock.
        """
        if image not in self._residents and self._room > 0:
            self._admit(image)
        if image not in self._residents:
            return partial(self._rendered(self._sources[image], number).to, self._device)
        return partial(self._cropped, image, number)

    def _cropped(self, image: int, number: int) -> Tensor:
        whole, view, seed = self._residents[image]
        whole, view = whole.to(self._device), view.to(self._device)  # they move on first use
        self._residents[image] = _Resident(whole, view, seed)
        random = np.random.default_rng([seed, number])
        if number and (
            box := random_box((whole.shape[1], len(whole)), self._views.min_area, random)
        ):
            left, top, right, bottom = box
            crop = whole[top:bottom, left:right].permute(2, 0, 1)[None].float()
            # With antialias, this is Pillow's bicubic filter.
            resized = F.interpolate(crop, view.shape[1:3], mode="bicubic", antialias=True)
            view = resized.round().clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1)
        return view.flip(2) if number % 2 else view

    def _admit(self, image: int) -> None:
        picture = decoded(self._sources[image], self._preprocessing)
        whole, plain = torch.from_numpy(np.array(picture)), self._rendered(picture, 0)
        self._room -= whole.numel() + plain.numel()
        self._residents[image] = _Resident(whole, plain, seed_of(picture))

    def _rendered(self, source: ImageSource, number: int) -> Tensor:
        pixels = render(source, self._preprocessing, self._views, [number])
        return torch.from_numpy(pixels)


def joined(views: Sequence[Callable[[], Tensor]]) -> Tensor:
    """A batch of the views that `prepare` has made ready."""
    return torch.cat([view() for view in views])


def room_on(device: torch.device) -> int:
    """A quarter of a GPU's free memory."""
    return torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else 0

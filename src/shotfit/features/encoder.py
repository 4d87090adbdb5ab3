"""Files to features: recognised, looked up or decoded ahead of the tower, batched, and cached."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shotfit.backbones import Backbone
from shotfit.common.errors import UnreadableImageError, flag, in_app
from shotfit.common.streams import batches, prefetched
from shotfit.features.cache import FeatureCache
from shotfit.features.encoding import Encoding
from shotfit.features.lanes import in_lanes
from shotfit.features.recall import Passing, Recall
from shotfit.features.value import Features
from shotfit.images.decoding import ImageSource, content_digest, name_of
from shotfit.images.views import PLAIN, Pixels, Views, render

_CPU_BATCH, _GPU_BATCH = 8, 128  # views
_BATCHES_AHEAD = 2
_LOOKED_UP_AT_ONCE = 256  # views. Images from an iterator may be large or late, and go by the batch


class Encoded(NamedTuple):
    name: str
    digest: bytes  # of the image's content
    views: Features  # on the CPU
    fingerprint: str = ""  # of its file, if the cache had that too


@dataclass(frozen=True)
class Encoder:
    """Frozen features, or with `adapted` those of a changed image tower, which are not cached.

    Whenever an image has to be encoded, its `spare_taps` go into the cache too, for later use.
    """

    backbone: Backbone
    cache: FeatureCache | None = None
    taps: tuple[int, ...] = ()
    adapted: Callable[[Tensor], Tensor] | None = None
    spare_taps: tuple[int, ...] = ()

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding.of(self.backbone)

    def stream(
        self, sources: Iterable[ImageSource], views: Views = PLAIN
    ) -> Iterator[Encoded | UnreadableImageError]:
        """For each image in turn, the features of its views or the reason that it has none."""
        is_cpu = self.backbone.device.type == "cpu"
        size = max(1, (_CPU_BATCH if is_cpu else _GPU_BATCH) // views.count)
        at_once = max(size, _LOOKED_UP_AT_ONCE // views.count * isinstance(sources, Sequence))
        recall = self._recall(sources, views)

        def decode(image: Passing) -> Passing:
            missing = [number for number in range(views.count) if number not in image.rows]
            try:
                pixels = render(image.source, self.backbone.preprocessing, views, missing)
                image.pixels = dict(zip(missing, pixels, strict=True))
                image.digest = image.digest or content_digest(image.source)
            except UnreadableImageError as error:
                image.error = error
            return image

        def lacks_views(image: Passing) -> bool:
            return len(image.rows) < views.count and not image.error

        images: Iterator[Passing] = map(Passing, sources)
        if recall:
            images = recall.filled(images, at_once, size)
        images = prefetched(decode, images, _BATCHES_AHEAD * size, only=lacks_views)
        encoded = in_lanes(self._encode, batches(images, size), self.backbone, _has_pixels)
        for batch in recall.kept(encoded) if recall else encoded:
            yield from map(self._finished, batch)

    @property
    def _every_tap(self) -> tuple[int, ...]:
        return tuple(sorted({*self.taps, *self.spare_taps}))

    def _recall(self, sources: Iterable[ImageSource], views: Views) -> Recall | None:
        if self.adapted or not self.cache:
            return None
        names = [views.name(number) for number in range(views.count)]
        read = [self.encoding.parts(name, self.taps) for name in names]
        written = [self.encoding.parts(name, self._every_tap) for name in names]
        return Recall(self.cache, sources, read, written)

    @torch.inference_mode(False)  # or the weights that it builds could never carry a gradient
    @torch.no_grad()
    def _encode(self, images: list[Passing]) -> list[Passing]:
        wanted = [(image, number) for image in images for number in image.pixels]
        taps = self._every_tap
        encode = self.adapted or partial(self.backbone.encode_images, taps=taps)
        with self.backbone.lock:
            rows = encode(self._on_device([image.pixels.pop(n) for image, n in wanted])).cpu()
        for (image, number), row in zip(wanted, rows, strict=True):
            image.fresh[number] = features = Features(row, self.backbone.width, taps)
            image.rows[number] = features.having(self.taps).rows.numpy()
        return images

    def _on_device(self, views: list[Pixels]) -> Tensor:
        """One copy of bytes, which a GPU fetches by itself from pinned memory, and normalises."""
        device = self.backbone.device
        is_cuda = device.type == "cuda"
        batch = torch.empty(len(views), *views[0].shape, dtype=torch.uint8, pin_memory=is_cuda)
        np.stack(views, out=batch.numpy())
        return batch.to(device, non_blocking=is_cuda)

    def _finished(self, image: Passing) -> Encoded | UnreadableImageError:
        if image.error:
            return image.error
        name, views = name_of(image.source), [row for _, row in sorted(image.rows.items())]
        # A cached row is finite, and in memory of its own.
        rows = np.array(views) if image.fresh or views[1:] else views[0][None]
        if image.fresh and not np.isfinite(rows).all():
            return UnreadableImageError(name, not_finite("the backbone's features of it"))
        features = Features(torch.from_numpy(rows), self.backbone.width, self.taps)
        return Encoded(name, image.digest, features, image.fingerprint)


def _has_pixels(images: list[Passing]) -> bool:
    return any(image.pixels for image in images)


def not_finite(what: str) -> str:
    return in_app(
        "the model cannot make sense of it. If that goes for many pictures, choose another "
        "“Model”, in Settings.",
        f"{what} are not finite numbers. Try {flag('precision', 'fp32')}; if that does not help, "
        "the weights are damaged.",
    )

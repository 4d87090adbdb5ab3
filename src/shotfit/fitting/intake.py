"""Reading each image once before a fit, to set aside the unreadable and to find bursts."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from shotfit.common.errors import UnreadableImageError, warn
from shotfit.common.progress import track
from shotfit.common.streams import prefetched
from shotfit.datasets.dataset import Dataset
from shotfit.features.encoder import Encoder
from shotfit.images.decoding import ImageSource
from shotfit.images.pages import warn_of_pages
from shotfit.images.sketches import Sketch, sketch
from shotfit.matching.bursts import bursts_of
from shotfit.training.task import Images


@dataclass
class Intake:
    encoder: Encoder
    progress: bool
    unreadable: dict[str, str] = field(default_factory=dict)
    _seen: dict[int, Sketch] = field(default_factory=dict)

    def readable(self, data: Dataset) -> Dataset:
        kept = []
        results = track(prefetched(_read, data.images, 32), "Reading", len(data), self.progress)
        for index, result in enumerate(results):
            if isinstance(result, UnreadableImageError):
                warn(f"{result} It is left out.")
                self.unreadable[result.name] = result.reason
            else:
                self._seen[id(data.images[index])] = result
                kept.append(index)
        warn_of_pages(data.images)
        return data.subset(kept)

    def apart_from(self, earlier: Sequence[ImageSource], data: Dataset) -> Dataset:
        """Without the pictures that are also among `earlier`, or of one burst with one of them."""
        both = (*earlier, *data.images) if data else ()
        firsts = self._bursts(both, [0] * len(both))[len(earlier) :]
        return data.subset(index for index, first in enumerate(firsts) if first >= len(earlier))

    def digest(self, image: ImageSource) -> bytes:
        return self._seen[id(image)].digest

    def images(self, data: Dataset) -> Images:
        """`data` must have passed through `readable`."""
        numbers = data.targets, self._bursts(data.images, data.targets)
        targets, groups = torch.tensor(numbers, dtype=torch.long).to(self.encoder.backbone.device)
        return Images(data.images, targets, groups, self.encoder, self.progress)

    def _bursts(self, images: Sequence[ImageSource], targets: Sequence[int]) -> list[int]:
        return bursts_of(images, [self._seen[id(image)] for image in images], targets)


def _read(source: ImageSource) -> Sketch | UnreadableImageError:
    try:
        return sketch(source)
    except UnreadableImageError as error:
        return error

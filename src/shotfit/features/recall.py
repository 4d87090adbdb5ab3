"""What the cache already knows of the images of one pass, and keeping what it did not."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from shotfit.common.errors import UnreadableImageError
from shotfit.common.files import stamp_of
from shotfit.common.streams import batches, prefetched
from shotfit.features.cache import FeatureCache, key_of
from shotfit.features.value import Features
from shotfit.images.decoding import ImageSource, content_digest
from shotfit.images.views import Pixels


@dataclass(slots=True)
class Passing:
    """An image on its way: the views found in the cache, and the pixels of the others."""

    source: ImageSource
    digest: bytes = b""
    stamp_key: bytes = b""  # of its file, before that was read
    is_new: bool = False  # whether the cache lacked the digest
    rows: dict[int, NDArray[np.float32]] = field(default_factory=dict)
    pixels: dict[int, Pixels] = field(default_factory=dict)
    fresh: dict[int, Features] = field(default_factory=dict)  # just encoded, with the spare taps
    error: UnreadableImageError | None = None


class Recall:
    """The cache, for one pass over some images. It knows an unchanged file without opening it."""

    def __init__(
        self,
        cache: FeatureCache,
        sources: Iterable[ImageSource],
        read: list[list[str]],
        written: list[list[str]],
    ) -> None:
        """`read` and `written` name, for each view, the parts that are looked up and stored."""
        self._cache, self._sources, self._read, self._written = cache, sources, read, written
        self._write = self._cache.writer(self._needed)

    def filled(self, images: Iterable[Passing], at_once: int, ahead: int) -> Iterator[Passing]:
        """The images, each with its digest and the views that are cached."""
        known = (image for some in batches(images, at_once) for image in self._recognised(some))
        hashed = prefetched(_hashed, known, ahead, only=lambda image: not image.digest)
        return (image for some in batches(hashed, at_once) for image in self._looked_up(some))

    def keep(self, images: list[Passing]) -> None:
        entries = {}
        for image in images:
            if image.fresh and image.stamp_key and image.stamp_key != _stamp_key(image.source):
                continue  # It was replaced meanwhile, so the digest may be another picture's.
            for number, features in image.fresh.items():
                if features.rows.isfinite().all():
                    parts = features.pooled, *features.tapped.values()
                    for name, part in zip(self._written[number], parts, strict=True):
                        entries[key_of(image.digest, name)] = part.numpy().tobytes()
            if image.stamp_key and image.is_new and not image.error:
                entries[image.stamp_key] = image.digest
        self._write(entries)

    def _recognised(self, images: list[Passing]) -> list[Passing]:
        keys = [_stamp_key(image.source) for image in images]
        digests = self._cache.find(list(filter(None, keys)))
        for image, key in zip(images, keys, strict=True):
            image.digest = digests.get(key, b"")
            image.stamp_key, image.is_new = key, not image.digest
        return images

    def _looked_up(self, images: list[Passing]) -> list[Passing]:
        for number, parts in enumerate(self._read):
            found = self._cache.find_parts((image.digest for image in images), parts)
            for image in images:
                if image.digest in found:
                    image.rows[number] = np.frombuffer(b"".join(found[image.digest]), np.float32)
        return images

    def _needed(self) -> Iterator[bytes]:
        """The keys that this pass reads, as far as they are known without opening a file."""
        for sources in batches(self._sources if isinstance(self._sources, Sequence) else (), 1024):
            found = self._cache.find([key for source in sources if (key := _stamp_key(source))])
            in_memory = [Passing(s) for s in sources if not isinstance(s, str | os.PathLike)]
            digests = [*found.values(), *(_hashed(image).digest for image in in_memory)]
            yield from found
            yield from (key_of(d, part) for d in digests for view in self._written for part in view)


def _stamp_key(source: ImageSource) -> bytes:
    """Empty unless the source is a file whose stamp would show any later change."""
    if isinstance(source, str | os.PathLike) and (stamp := stamp_of(source)) and stamp.is_settled():
        return key_of(os.fsencode(os.path.abspath(source)), str(stamp))  # noqa: PTH100 (far quicker)
    return b""


def _hashed(image: Passing) -> Passing:
    try:
        image.digest = content_digest(image.source)
    except UnreadableImageError as error:
        image.error = error
    return image

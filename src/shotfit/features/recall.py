"""What the cache already knows of the images of one pass, and keeping what it did not."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from shotfit.common.errors import UnreadableImageError
from shotfit.common.files import StrPath
from shotfit.common.streams import batches, prefetched
from shotfit.features.cache import FeatureCache, key_of
from shotfit.features.value import Features
from shotfit.images.decoding import ImageSource, content_digest
from shotfit.images.stamps import AT_ONCE, Hashes, Key, key_of_file, look_up, remember
from shotfit.images.views import Pixels

# A write waits for the disk, so it is put off until there is this much, or this long has passed.
_ENTRIES_A_WRITE, _SECONDS_A_WRITE = 320, 2


@dataclass(slots=True)
class Passing:
    """An image on its way: the views found in the cache, and the pixels of the others."""

    source: ImageSource
    digest: bytes = b""
    fingerprint: str = ""  # if the cache had it
    file: Key | None = None  # before it was read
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

    def filled(self, images: Iterable[Passing], at_once: int, ahead: int) -> Iterator[Passing]:
        """The images, each with its digest and the views that are cached."""
        known = (image for some in batches(images, at_once) for image in _recognised(some))
        hashed = prefetched(_hashed, known, ahead, only=lambda image: not image.digest)
        return (image for some in batches(hashed, at_once) for image in self._looked_up(some))

    def kept(self, encoded: Iterable[list[Passing]]) -> Iterator[list[Passing]]:
        """The same batches. Their new features are in the cache by the time that the pass stops."""
        entries: dict[bytes, bytes] = {}
        write, last = self._cache.writer(self._needed), time.monotonic()
        try:
            for batch in encoded:
                entries.update(entry for image in batch for entry in self._entries(image))
                if len(entries) >= _ENTRIES_A_WRITE or time.monotonic() - last > _SECONDS_A_WRITE:
                    write(entries)
                    entries, last = {}, time.monotonic()
                yield batch
        finally:
            write(entries)

    def _entries(self, image: Passing) -> Iterator[tuple[bytes, bytes]]:
        if image.fresh and image.file and image.file[1] and image.file != _key(image.source):
            return  # It was replaced meanwhile, so the digest may be another picture's.
        for number, features in image.fresh.items():
            if np.isfinite(features.rows.numpy()).all():
                parts = features.pooled, *features.tapped.values()
                for name, part in zip(self._written[number], parts, strict=True):
                    yield key_of(image.digest, name), part.numpy().tobytes()

    def _looked_up(self, images: list[Passing]) -> list[Passing]:
        hashed = (image for image in images if image.is_new and image.digest)
        remember({new.file: Hashes(new.digest) for new in hashed if new.file and new.file[1]})
        for number, parts in enumerate(self._read):
            found = self._cache.find_parts((image.digest for image in images), parts)
            for image in images:
                if image.digest in found:
                    row = bytearray().join(found[image.digest])  # torch wants it writable
                    image.rows[number] = np.frombuffer(row, np.float32)
        return images

    def _needed(self) -> Iterator[bytes]:
        """The keys that this pass reads, as far as they are known without opening a file."""
        sources = self._sources if isinstance(self._sources, Sequence) else ()
        for some in batches(map(Passing, sources), AT_ONCE):
            for image in _recognised(some):
                if digest := (image if _is_file(image.source) else _hashed(image)).digest:
                    yield from (key_of(digest, part) for view in self._written for part in view)


def _is_file(source: ImageSource) -> TypeGuard[StrPath]:
    return isinstance(source, (str, os.PathLike))


def _key(source: ImageSource) -> Key | None:
    return key_of_file(source) if _is_file(source) else None


def _recognised(images: list[Passing]) -> list[Passing]:
    keys = [_key(image.source) for image in images]
    for image, key, known in zip(images, keys, look_up(keys), strict=True):
        image.digest, image.fingerprint = known
        image.file, image.is_new = key, not known.digest
    return images


def _hashed(image: Passing) -> Passing:
    try:
        image.digest = content_digest(image.source)
    except UnreadableImageError as error:
        image.error = error
    return image

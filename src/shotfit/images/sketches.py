"""The little that is kept of each of many images, to find the copies and bursts among them."""

import os
from contextlib import suppress
from datetime import datetime, time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from shotfit.images.copies import thumbnail
from shotfit.images.decoding import ImageSource, content_digest, decode, opened
from shotfit.images.readers import ordinary

SIDE = 64  # pixels
_CAMERA = ExifTags.Base.Make, ExifTags.Base.Model, ExifTags.Base.BodySerialNumber


class Taken(NamedTuple):
    camera: str
    seconds: float


class Sketch(NamedTuple):
    digest: bytes
    thumbnail: NDArray[np.uint8]
    grey: NDArray[np.uint8]
    taken: Taken | None


def sketch(source: ImageSource) -> Sketch:
    digest, image = content_digest(source), decode(source, at_least=96)
    grey = image.resize((SIDE, SIDE), Image.Resampling.BICUBIC).convert("L")
    return Sketch(digest, thumbnail(image), np.asarray(grey), _taken(source))


def _taken(source: ImageSource) -> Taken | None:
    """From a file's EXIF data. Midnight is what programs write when they know only the day."""
    if isinstance(source, str | os.PathLike):
        with suppress(Exception), opened(source) as file:  # Damage can raise any kind.
            # A PNG's own `getexif` would decode it, in case the data comes after the pixels.
            exif = Image.Image.getexif(ordinary.opened(file))
            tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
            text = tags[ExifTags.Base.DateTimeOriginal][:19]
            if (moment := datetime.strptime(text, "%Y:%m:%d %H:%M:%S")).time() != time():
                camera = repr([tags.get(tag) for tag in _CAMERA])
                return Taken(camera, (moment - datetime.min).total_seconds())
    return None

"""The formats that Pillow reads, and the harmless faults that it alone would refuse."""

import io
import random
from contextlib import closing
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from shotfit.images import formats
from shotfit.images.levels import Samples
from shotfit.images.limits import MAX_PIXELS, check_size, room_for
from shotfit.images.reducing import working_bytes
from shotfit.images.standard import finished, standardised, turn_of

# Pillow's limits would refuse large scans and long editing histories, and can only be set for the
# whole process.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)

_COLOUR, _BEYOND_14_BITS = ("RGB", "RGBA"), 64
_END_OF_JPEG = b"\xff\xd9"
# Bytes a pixel that these decoders hold beside Pillow's own copy.
_BUFFERS = {"WEBP": 12, "AVIF": 12, "HEIF": 12, "JPEG2000": 20}


def read(file: BinaryIO, at_least: int | None) -> Image.Image:
    start = formats.start_of(file)
    if formats.DEEP_PNG.match(start):
        return _deep_png(file, at_least)
    try:
        return loaded(opened(file), at_least)
    except OSError:
        if start.startswith(b"\xff\xd8") and (whole := _with_lost_end(file)):
            return loaded(opened(whole), at_least)
        raise


def read_page(file: BinaryIO, at_least: int | None, number: int) -> Image.Image:
    image = opened(file)
    image.seek(number)
    return loaded(image, at_least)


def opened(file: BinaryIO) -> Image.Image:
    """The image, of which only the header has been read."""
    image = Image.open(file, formats=formats.PILLOW_FORMATS)
    check_size(image.size)
    return image


def draft(image: Image.Image, at_least: int | None) -> int:
    """Has a large JPEG decoded at a reduced size. Returns the memory that decoding will take."""
    buffers = buffer_bytes(image)
    if at_least:
        # A JPEG decodes fastest at an eighth, which is worth falling a little short for.
        eighth = min(image.size) // 8
        side = eighth if eighth >= 0.75 * at_least else at_least
        image.draft(None, (side, side))
    depth = 1 if image.mode in ("1", "L", "P") else 4
    return depth * image.width * image.height + buffers + working_bytes(image.size, at_least)


def loaded(image: Image.Image, at_least: int | None) -> Image.Image:
    """Decodes the result of `opened`."""
    with room_for(draft(image, at_least)):
        image.load()
        return standardised(image, at_least)


def _deep_png(file: BinaryIO, at_least: int | None) -> Image.Image:
    """Pillow keeps the upper 8 of 16 bits of colour, which leaves little of 12."""
    import imagecodecs

    image = opened(file)
    with room_for(draft(image, at_least) + 8 * image.width * image.height):
        counts = np.reshape(image.histogram(), (-1, 256)) if image.mode in _COLOUR else None
        if counts is None or counts[:3, _BEYOND_14_BITS:].any():
            return standardised(image, at_least)
        profile, turn = image.info.get("icc_profile"), turn_of(image)
        del image
        samples = Samples.of(imagecodecs.png_decode(formats.whole(file)))
        return finished(samples.image(at_least), profile, turn)


def buffer_bytes(image: Image.Image) -> int:
    """The memory that the decoder holds beside the image."""
    pixels = image.width * image.height
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        # A progressive file's coefficients are all held, however small it is decoded.
        return 2 * len(image.getbands()) * pixels if image.info.get("progressive") else 0
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        tags, names = image.tag_v2, ExifTags.Base
        rows = min(image.height, tags.get(names.TileLength) or tags.get(names.RowsPerStrip, pixels))
        mapped = sum(tags.get(names.StripByteCounts) or tags.get(names.TileByteCounts, ()))
        libtiff = 0 if image.info["compression"] == "raw" else 4 * image.width * rows + mapped
        return int(libtiff) + (4 * pixels if tags.get(names.Orientation, 1) != 1 else 0)
    return _BUFFERS.get(image.format or "", 0) * pixels


def _with_lost_end(file: BinaryIO) -> BinaryIO | None:
    """The JPEG with its end marker, if that is all it lacks: then nothing added alters a pixel."""
    content = formats.whole(file)
    noise = bytes(random.Random(0).choices(range(255), k=64))
    restarts = b"".join(bytes([0xFF, marker]) + noise for marker in range(0xD0, 0xD8))
    content = content.removesuffix(b"\xff")  # half of the marker
    first, second = (_histogram(content + end + _END_OF_JPEG) for end in (b"", noise + restarts))
    return io.BytesIO(content + _END_OF_JPEG) if first == second else None


def _histogram(content: bytes) -> list[int]:
    image = opened(io.BytesIO(content))
    with room_for(4 * image.width * image.height + buffer_bytes(image)), closing(image):
        return image.histogram()

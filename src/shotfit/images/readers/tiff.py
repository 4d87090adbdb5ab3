"""TIFF files: the plain ones through Pillow, and deep or unusual ones through tifffile."""

import contextlib
import logging
import math
import os
from typing import Any, BinaryIO, Literal

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from shotfit.images import formats
from shotfit.images.levels import Array, Samples
from shotfit.images.limits import MAX_BYTES_IN_FLIGHT, RefusedError, check_size, room_for
from shotfit.images.readers import camera_raw, ordinary
from shotfit.images.reducing import working_bytes
from shotfit.images.standard import TURNS, finished

Tag = ExifTags.Base

# Values of the PhotometricInterpretation tag.
_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _PALETTE, _MASK, _CMYK, _YCBCR = range(7)
_SENSOR_DATA = (32803, 34892)
_JPEG_COMPRESSIONS = (6, 7)
_ALPHAS = {1: "a", 2: "A"}
_GDAL_NO_DATA = 42113
_BIG_TIFF = 43
_PAGES_SEARCHED = 8
_PILLOW_FAILURES = (OSError, TypeError, ValueError)

MAX_SAMPLE_BYTES = 4_000_000_000

# Both log a file's oddities, which Python would print for want of a handler.
for _name in ("tifffile", "imagecodecs", TiffImagePlugin.__name__):
    logging.getLogger(_name).addHandler(logging.NullHandler())


def read(file: BinaryIO, at_least: int | None) -> Image.Image:
    with contextlib.suppress(*_PILLOW_FAILURES):  # What Pillow cannot read, tifffile may.
        return ordinary.loaded(_opened_if_plain(file), at_least)
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        return _decoded(_main_page(tiff), file, at_least)


def read_page(file: BinaryIO, at_least: int | None, number: int) -> Image.Image:
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        return _decoded(tiff.pages.get(number), file, at_least)


def page_numbers(file: BinaryIO) -> list[int]:
    """Of the images that are no thumbnail, mask or smaller level of a pyramid."""
    if not _has_second_image(file):  # tifffile takes ten times as long to tell
        return [0]
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        main = _main_page(tiff)

        def is_page(page: Any) -> bool:
            across, down = page.imagewidth / main.imagewidth, page.imagelength / main.imagelength
            is_level = across < 0.6 and math.isclose(across, down, rel_tol=0.02)
            return not (page.is_reduced or page.is_mask or (is_level and main.is_tiled))

        return [number for number, page in enumerate(tiff.pages) if is_page(page)] or [0]


def _has_second_image(file: BinaryIO) -> bool:
    """Whether the first directory points to another."""
    order: Literal["little", "big"] = "little" if formats.start_of(file)[:2] == b"II" else "big"

    def number(at: int, size: int) -> int:
        file.seek(at)
        return int.from_bytes(file.read(size), order)

    pointer, count, entry = (8, 8, 20) if number(2, 2) == _BIG_TIFF else (4, 2, 12)  # bytes
    first = number(pointer, pointer)
    return number(first + count + entry * number(first, count), pointer) > 0


def _decoded(page: Any, file: BinaryIO, at_least: int | None) -> Image.Image:
    if page.photometric in _SENSOR_DATA:
        return camera_raw.read(file, at_least)
    size = (page.imagewidth, page.imagelength)
    check_size(size)
    _check_whole(page, file)
    chunk_bytes = page.nbytes // max(1, len(page.databytecounts))
    with room_for(page.nbytes + 2 * chunk_bytes + working_bytes(size, at_least)):
        image = _samples(page, file).image(at_least)
        return finished(image, page.iccprofile, TURNS.get(page.tags.valueof(Tag.Orientation)))


def is_plain(file: BinaryIO) -> bool:
    """Whether Pillow reads it rightly, and within the memory allowed."""
    with contextlib.suppress(*_PILLOW_FAILURES):
        return bool(_opened_if_plain(file))
    return False


def _opened_if_plain(file: BinaryIO) -> Image.Image:
    image = ordinary.opened(file)
    assert isinstance(image, TiffImagePlugin.TiffImageFile)
    tags = image.tag_v2
    kind, compression = tags.get(Tag.PhotometricInterpretation), image.info["compression"]
    if (
        max(tags.get(Tag.BitsPerSample, (1,))) > 8
        or max(tags.get(Tag.SampleFormat, (1,))) > 1
        or tags.get(Tag.NewSubfileType, 0) & 1  # a thumbnail
        or Tag.DNGVersion in tags
        or (kind == _PALETTE and max(tags[Tag.ColorMap]) < 256)
        or (kind == _YCBCR and compression == "raw")
        or compression == "webp"
        or (tags.get(Tag.PlanarConfiguration) == 2 and kind not in (_RGB, _YCBCR))
        or (tags.get(Tag.PlanarConfiguration) == 2 and Tag.ExtraSamples in tags)
        or _has_gaps(image)
        or (kind in (_MIN_IS_BLACK, _RGB) and _is_wasteful(image))
    ):
        raise ValueError("not a plain TIFF")
    return image


def _has_gaps(image: TiffImagePlugin.TiffImageFile) -> bool:
    """A sparse file leaves out its empty tiles, and Pillow would read the header in their place."""
    tags = image.tag_v2
    offsets = tags.get(Tag.TileOffsets) or tags.get(Tag.StripOffsets, ())
    lengths = tags.get(Tag.TileByteCounts) or tags.get(Tag.StripByteCounts, ())
    width, height = tags[Tag.ImageWidth], tags[Tag.ImageLength]
    across = math.ceil(width / (tags.get(Tag.TileWidth) or width))
    down = math.ceil(height / (tags.get(Tag.TileLength) or tags.get(Tag.RowsPerStrip) or height))
    return 0 in offsets or (0 in lengths and any(lengths)) or 0 < len(offsets) < across * down


def _is_wasteful(image: Image.Image) -> bool:
    """Pillow holds a compressed file, a whole strip and a turned copy beside the image."""
    pixels, buffers = image.width * image.height, ordinary.buffer_bytes(image)
    return buffers > pixels and buffers + 4 * pixels > MAX_BYTES_IN_FLIGHT


def _main_page(tiff: Any) -> Any:
    """The first page or, if that is a thumbnail, the largest image near it."""
    first = tiff.pages.first
    if not first.is_reduced:
        return first
    pages = [*tiff.pages[:_PAGES_SEARCHED], *(first.pages or ())]
    return max(pages, key=lambda page: page.imagewidth * page.imagelength)


def _check_whole(page: Any, file: BinaryIO) -> None:
    """The libraries trust a header with any number of samples, and fill in what is missing."""
    if page.nbytes > MAX_SAMPLE_BYTES:
        raise RefusedError(
            f"its samples take more than {MAX_SAMPLE_BYTES // 10**9} GB. Save a smaller copy."
        )
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    is_cut = page.compression > 1 and max(ends, default=0) > file.seek(0, os.SEEK_END)
    if is_cut or not any(page.dataoffsets) or len(page.dataoffsets) < math.prod(page.chunked):
        raise ValueError("some of its pixels are missing")


def _samples(page: Any, file: BinaryIO) -> Samples:
    kind = page.photometric
    if kind == _YCBCR and page.compression in _JPEG_COMPRESSIONS and page.planarconfig == 1:
        kind = _RGB  # The JPEG decoder converts it.
    if kind > _CMYK or page.compression not in _compressions():
        return _rendered_by_libtiff(page, file)
    array, size = _array(page), (page.imagewidth, page.imagelength)
    if kind == _PALETTE:
        colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        palette = colours.astype(np.uint8)
        return Samples(lambda band: palette[array[band, :, 0]], size, "RGB", 255)
    mode, channels = _channels(kind, array.shape[2], page.extrasamples)
    is_shallow = page.bitspersample in range(9) and array.dtype.kind in "ub"
    is_packed = isinstance(page.bitspersample, tuple)  # such as 5, 6 and 5; tifffile widens them
    return Samples(
        lambda band: array[band][..., channels],
        size,
        mode,
        white=2**page.bitspersample - 1 if is_shallow else 255 if is_packed else None,
        is_negative=kind == _MIN_IS_WHITE,
        no_data=None if is_shallow else _no_data(page),
    )


def _compressions() -> Any:
    import tifffile

    return tifffile.TIFF.DECOMPRESSORS


def _array(page: Any) -> Array:
    """(height, width, samples), however they are laid out."""
    if len(page.dataoffsets) == 1 and not (page.is_contiguous or page.is_tiled):
        ((strip, _, _),) = page.segments()  # `asarray` would hold it twice
        array = strip[None, :, : page.imagelength]
    else:
        array = page.asarray(squeeze=False, maxworkers=1, buffersize=2**24)
    planes: Array = array[:, 0]
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)


def _channels(kind: int, count: int, extras: tuple[int, ...]) -> tuple[str, list[int]]:
    """A mode, and the samples that fill it. Of many bands, the first three are shown as colour."""
    if kind == _CMYK:
        return "CMYK", [0, 1, 2, 3]
    alphas = {at: _ALPHAS[e] for at, e in enumerate(extras, count - len(extras)) if e in _ALPHAS}
    mode = "RGB" if kind == _RGB or count - len(alphas) >= 3 else "L"
    alpha = [at for at in alphas if at >= len(mode)][:1]
    return mode + "".join(alphas[at] for at in alpha), [*range(len(mode)), *alpha]


def _no_data(page: Any) -> float | None:
    try:
        return float(page.tags.valueof(_GDAL_NO_DATA).replace(",", "."))
    except (AttributeError, ValueError):
        return None


def _rendered_by_libtiff(page: Any, file: BinaryIO) -> Samples:
    """Lab, YCbCr, LogLuv and antique compressions, which tifffile does not turn into RGB."""
    import imagecodecs

    array = imagecodecs.tiff_decode(formats.whole(file), page.index, asrgb=True)
    return Samples.of(array[..., :3])

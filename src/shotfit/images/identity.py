"""Which picture a file holds, whatever its name and its metadata.

Programs that edit keywords, comments or dates copy the compressed pixels as they are, so those are
what is hashed, without decoding them. Only a rare format is decoded.
"""

import hashlib
import io
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO

from shotfit.common.errors import UnreadableImageError
from shotfit.common.files import StrPath
from shotfit.images import formats
from shotfit.images.decoding import decode, opened
from shotfit.images.pages import later_pages, page_count

_BLOCK = 2**20  # bytes
_DECODED_SIDE = 512
_MOST_PAGES, _MOST_DECODED_PAGES = 1000, 20


def picture_hash(path: StrPath) -> str | None:
    """32 hex digits that only a change to the pixels alters. None if the file cannot be read.

    A file that is no picture, is damaged or has very many pages has the hash of all its bytes.
    """
    try:
        with opened(path) as file, suppress(Exception):  # Damage can raise any kind.
            if found := _hash_of(_pixel_data(file)):
                return found
        with suppress(UnreadableImageError):
            if page_count(path) <= _MOST_DECODED_PAGES:
                return _hash_of(_decoded(path))
        with opened(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except UnreadableImageError:
        return None


def _hash_of(parts: Iterator[bytes]) -> str | None:
    digest, length = hashlib.sha256(), 0
    for part in parts:
        digest.update(part)
        length += len(part)
    return digest.hexdigest()[:32] if length else None


def _decoded(path: StrPath) -> Iterator[bytes]:
    later = later_pages(path, _DECODED_SIDE) if page_count(path) > 1 else ()
    for image in chain([decode(path, _DECODED_SIDE)], later):
        yield repr(image.size).encode() + image.tobytes()


def _pixel_data(file: BinaryIO) -> Iterator[bytes]:
    start = formats.start_of(file)
    if start.startswith(b"\xff\xd8"):
        return _jpeg(file)
    if start.startswith(b"\x89PNG"):
        return _png(file)
    if start.startswith(b"RIFF"):
        return _webp(file)
    if formats.TIFF.match(start):
        return _tiff(file)
    if start.startswith(b"\xff\x0a"):  # JPEG XL, before any metadata has put it in a box
        return _span(file, 0, file.seek(0, os.SEEK_END))
    return _boxed(file) if start[4:8] in (b"ftyp", b"jP  ", b"JXL ") else iter(())


def _jpeg(file: BinaryIO) -> Iterator[bytes]:
    """The tables and the scans, without APPn and COM segments or what follows the end."""
    content, at = formats.whole(file), 2
    while (marker := content[(at := content.index(b"\xff", at)) + 1]) != 0xDA:
        length = 1 if marker == 0xFF else 2 + int.from_bytes(content[at + 2 : at + 4])
        if marker < 0xE0:
            yield content[at : at + length]
        at += length
    end = content.find(b"\xff\xd9", at)
    yield content[at : end if end > 0 else None]


def _png(file: BinaryIO) -> Iterator[bytes]:
    at = 8
    while (header := _read(file, at, ">I4s"))[1] != b"IEND":
        if header[1] in (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"fdAT"):
            yield from _span(file, at + 8, header[0])
        at += 12 + header[0]


def _webp(file: BinaryIO) -> Iterator[bytes]:
    at, end = 12, 8 + _read(file, 4, "<I")[0]
    while at < end:
        kind, length = _read(file, at, "<4sI")
        if kind in (b"VP8 ", b"VP8L", b"ALPH", b"ANMF"):
            yield from _span(file, at + 8, length)
        at += 8 + length + length % 2


def _tiff(file: BinaryIO) -> Iterator[bytes]:
    """The strips or tiles of every page but thumbnails. Most camera RAW files are TIFFs too."""
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        first = tiff.pages.first
        for page in (own.aspage() for own in (*tiff.pages[:_MOST_PAGES], *(first.pages or ()))):
            if not page.is_reduced and any(page.databytecounts):
                colours = b"" if page.colormap is None else page.colormap.tobytes()
                yield repr((page.shape, int(page.photometric))).encode() + colours
                for at, length in zip(page.dataoffsets, page.databytecounts, strict=True):
                    yield from _span(file, at, length) if length else [b"an empty tile"]


def _boxed(file: BinaryIO) -> Iterator[bytes]:
    """JPEG 2000, JPEG XL, HEIC, AVIF and Canon's CR3."""
    boxes = list(_boxes(file, 0, file.seek(0, os.SEEK_END)))
    for kind, at, end in boxes:
        if kind == b"meta" and formats.start_of(file)[8:12] != b"crx ":
            yield from _heif_items(file, at, end)
            return
    for kind, at, end in boxes:
        if kind in (b"jp2c", b"jxlc", b"jxlp", b"mdat"):
            skipped = 4 if kind == b"jxlp" else 0  # the part's number
            yield from _span(file, at + skipped, end - at - skipped)


def _heif_items(file: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    """EXIF and XMP lie among the pixels, so the item tables of ISO 14496-12 tell them apart."""
    tables = {kind: (at, stop) for kind, at, stop in _boxes(file, start + 4, end)}
    at, stop = tables[b"iinf"]
    coded = set()
    for _, entry, _ in _boxes(file, at + (8 if _read(file, at, "B")[0] else 6), stop):
        item, kind = _read(
            file, entry, ">4xH2x4s" if _read(file, entry, "B")[0] < 3 else ">4xI2x4s"
        )
        if kind not in (b"Exif", b"mime", b"uri "):
            coded.add(item)
    at, stop = tables[b"iloc"]
    table = io.BytesIO(b"".join(_span(file, at, stop - at)))

    def take(size: int) -> int:
        return int.from_bytes(struct.unpack(f"{size}s", table.read(size))[0])

    version = take(4) >> 24
    (offset_size, length_size), (base_size, index_size) = divmod(take(1), 16), divmod(take(1), 16)
    id_size = 4 if version > 1 else 2
    for _ in range(take(id_size)):
        item, method, _, base = take(id_size), take(2 if version else 0), take(2), take(base_size)
        for _ in range(take(2)):
            _, offset, length = map(take, (index_size if version else 0, offset_size, length_size))
            if not length:  # "all of the file", which would also let this loop run on
                raise ValueError("an item has no length")
            if item in coded and not method:  # the others only say how tiles are laid out
                yield from _span(file, base + offset, length)


def _boxes(file: BinaryIO, at: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Each box's kind, and where its content starts and ends."""
    while at + 8 <= end:
        (length, kind), header = _read(file, at, ">I4s"), 8
        if length == 1:
            (length,), header = _read(file, at + 8, ">Q"), 16
        stop = at + max(length, header) if length else end
        yield kind, at + header, stop
        at = stop


def _read(file: BinaryIO, at: int, layout: str) -> tuple[Any, ...]:
    file.seek(at)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _span(file: BinaryIO, at: int, length: int) -> Iterator[bytes]:
    file.seek(at)
    while length > 0:
        if not (block := file.read(min(length, _BLOCK))):
            raise EOFError
        length -= len(block)
        yield block

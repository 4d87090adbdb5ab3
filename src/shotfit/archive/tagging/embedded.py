"""The metadata within a picture's file, as one XMP packet. Exiv2 reads it, and decodes no pixel."""

import mmap
import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import exiv2
from PIL import Image, TiffImagePlugin

from shotfit.archive.tagging import keywords, xmp
from shotfit.archive.tagging.conversion import as_xmp
from shotfit.images import formats
from shotfit.images.cloud import is_in_cloud

Content = bytes | mmap.mmap

_IPTC_MARK = b"8BIM\x04\x04"

exiv2.LogMsg.setLevel(exiv2.LogMsg.Level.mute)  # It remarks on every oddity of a maker's notes.
_lock = threading.Lock()  # Its XMP toolkit is not safe in several threads.


def metadata_of(image: Path) -> bytes:
    """Its XMP whole, and whatever its IPTC and EXIF say that the XMP does not.

    It raises OSError or ValueError if the file, or XMP that it has, cannot be read.
    """
    if is_in_cloud(image):
        raise ValueError("it is in the cloud, and not on this disk")
    problem = None
    try:
        with image.open("rb") as file, _lock:
            source, properties, words = _read(_content(file))
    except (exiv2.Exiv2Error, ValueError) as error:
        problem = getattr(error, "message", str(error))
    if problem is not None:  # The first error's traceback would keep the file mapped, and locked.
        raise ValueError(problem)
    packet = xmp.as_sidecar(source).without(["xmpNote:HasExtendedXMP"])
    lacking = {name: value for name, value in properties.items() if not packet.has_value(name)}
    packet = packet.without(lacking)
    return packet.adding(lacking, keywords.lacking(packet, words))


def _content(file: BinaryIO) -> Content:
    """Exiv2 is given no path: on Windows it opens only those that the code page can spell."""
    if not (start := formats.start_of(file)):
        return b""
    if formats.TIFF.match(start) and b"+" in start[:4]:
        with suppress(Exception):  # Pillow raises many kinds for a damaged file.
            return _tags_of_big_tiff(file)
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _read(content: Content) -> tuple[bytes, dict[str, str], list[str]]:
    """The XMP, the properties that IPTC and EXIF convert to, and their keywords."""
    try:
        image = exiv2.ImageFactory.open(content)
    except exiv2.Exiv2Error:  # a format that it lacks, such as PDF
        return _packet_in(content), {}, []
    try:
        image.readMetadata()
        is_whole = image.imageType() != exiv2.ImageType.gif  # of which it reads only the size
    except (exiv2.Exiv2Error, RuntimeError):  # It keeps what it had read before the damage.
        if not image.iptcData().count() and content.find(_IPTC_MARK) >= 0:
            raise ValueError("the file is damaged") from None
        is_whole = False
    # The packet as it lies in the file: written anew, it would lose what Exiv2 does not know.
    source = _packet_in(image.xmpData().xmpPacket().encode(errors="surrogateescape"))
    if not source and image.xmpData().count():  # It is in UTF-16.
        source = _packet_in(image.xmpPacket().encode())
    if not (source or is_whole):
        source = _packet_in(content)
    return source, *as_xmp(image)


def _packet_in(content: Content) -> bytes:
    """The XMP without what lies around it. Of several the last, as a PDF keeps its earlier ones."""
    for root in rb"\w+:x[am]pmeta", rb"(?:\w+:)?RDF":
        if starts := list(re.finditer(rb"<(%s)\s" % root, content)):
            end = re.compile(rb"</%s\s*>" % starts[-1][1]).search(content, starts[-1].end())
            start, stop = starts[-1].start(), end.end() if end else len(content)
            xmp.check_size(stop - start)
            return content[start:stop]
    return b""


def _tags_of_big_tiff(file: BinaryIO) -> bytes:
    """As an ordinary TIFF without pixels, since Exiv2 cannot read a BigTIFF."""
    file.seek(0)
    tags, small = TiffImagePlugin.TiffImageFile(file).getexif(), Image.Exif()
    for tag in 270, 315, 700, 33432, 33723, 34377:  # caption, creator, XMP, rights, IPTC twice
        if value := tags.get(tag):
            small[tag] = value.encode("latin-1") if isinstance(value, str) else value
    return small.tobytes().removeprefix(b"Exif\0\0")

"""The metadata within a picture's file, as one XMP packet. No pixel is decoded.

Pillow reads it from ordinary pictures, and from the many RAW formats that are built like a TIFF. In
the rest, such as CR3 and RAF, the blocks are found by the marks that they start with.
"""

import io
import os
import re
import struct
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin

from shotfit.archive.tagging import keywords, xmp
from shotfit.archive.tagging.conversion import Tags, as_xmp
from shotfit.archive.tagging.xmp import Packet
from shotfit.images import formats
from shotfit.images.cloud import is_in_cloud
from shotfit.images.readers import ordinary

_XMP, _IPTC, _PHOTOSHOP, _PREVIEW = 700, 33723, 34377, 0x2E  # a TIFF's tags; the last, Panasonic's
_LIKE_TIFF = re.compile(rb"II[*+U]\0|IIR[OS]|MM\0[*+]|MMOR")
_EXIF_START = re.compile(
    rb"(?:Exif\0\0(?:\0\0)?|\0TTW....|CMT1|Exif->JP2)(?=II\*\0|MM\0\*)", re.DOTALL
)
_PACKET_START = re.compile(rb"<(\w+:x[am]pmeta|(?:\w+:)?RDF)\s")
_EXTENSION = b"http://ns.adobe.com/xmp/extension/\0"
_SEARCHED_BYTES = 2**21  # at each end of a file


@dataclass
class _Blocks:
    packets: list[bytes] = field(default_factory=list)
    iptc: bytes = b""
    exif: Tags = field(default_factory=dict)
    gps: Tags = field(default_factory=dict)


def metadata_of(image: Path) -> bytes:
    """Its XMP whole, and whatever its IPTC and EXIF say that the XMP does not.

    It raises OSError or ValueError if the file, or XMP that it has, cannot be read.
    """
    if is_in_cloud(image):
        raise ValueError("it is in the cloud, and not on this disk")
    with image.open("rb") as file:
        blocks = _blocks(file)
    packets = [Packet(root) for block in blocks.packets if (root := _root(block))]
    packet = xmp.joined(packets).without(["xmpNote:HasExtendedXMP"])
    properties, words = as_xmp(blocks.iptc, blocks.exif, blocks.gps)
    lacking = {name: value for name, value in properties.items() if not packet.has_value(name)}
    packet = packet.without(lacking)
    return packet.adding(lacking, keywords.lacking(packet, words))


def _blocks(file: BinaryIO) -> _Blocks:
    blocks, start = _Blocks(), formats.start_of(file)
    try:
        (_read_tiff if _LIKE_TIFF.match(start) else _read_ordinary)(file, blocks)
    except Exception:  # Pillow raises many kinds, for a format that it lacks or a damaged file.
        _search(file, blocks)
    return blocks


def _read_ordinary(file: BinaryIO, blocks: _Blocks) -> None:
    image = ordinary.opened(file)
    info = _png_info(file) if image.format == "PNG" else image.info
    blocks.packets = _segments(image) or [bytes(info.get("xmp") or _profile(info, "xmp"))]
    resources = info.get("photoshop", {})
    blocks.iptc = resources.get(0x404) or _in_resources(iptc := _profile(info, "iptc")) or iptc
    if exif := info.get("exif") or _profile(info, "exif") or _profile(info, "APP1"):
        _read_exif(exif.removeprefix(b"Exif\0\0"), blocks)
    if image.format in ("GIF", "JPEG2000"):  # whose metadata Pillow does not give
        _search(file, blocks)


def _png_info(file: BinaryIO) -> dict[Any, Any]:
    """Chunks may follow the pixels, where Pillow would reach them only by decoding those."""
    file.seek(8)
    stream = PngImagePlugin.PngStream(file)
    with suppress(struct.error, SyntaxError):  # The file's end.
        while True:
            kind, at, length = stream.read()
            if kind in (b"iTXt", b"tEXt", b"zTXt", b"eXIf"):
                stream.call(kind, at, length)
            file.seek(at + length + 4)
    return stream.im_info


def _profile(info: dict[Any, Any], kind: str) -> bytes:
    """How ImageMagick, GIMP and ExifTool put a block in a PNG."""
    return bytes.fromhex("".join(info.get(f"Raw profile type {kind}", "").split("\n")[3:]))


def _segments(image: Image.Image) -> list[bytes]:
    """A JPEG's packets. One of over 64 kB is in pieces, each after a checksum and two numbers."""
    segments = [data for _, data in getattr(image, "applist", ())]
    pieces = sorted(data[len(_EXTENSION) :] for data in segments if data.startswith(_EXTENSION))
    extension = b"".join(piece[40:] for piece in pieces)
    is_more_pictures = b"http://ns.google.com/photos/" in extension
    usual = [data for data in segments if data.startswith(b"http://ns.adobe.com/xap/1.0/\0")]
    return usual + [extension] * bool(extension and not is_more_pictures)


def _read_tiff(file: BinaryIO, blocks: _Blocks) -> None:
    tags = _directories(file, blocks)
    blocks.packets = [tags.get(_XMP, b"")]
    blocks.iptc = tags.get(_IPTC) or _in_resources(tags.get(_PHOTOSHOP, b""))
    if (preview := tags.get(_PREVIEW, b"")).startswith(b"\xff\xd8"):
        _read_ordinary(io.BytesIO(preview), inner := _Blocks())
        blocks.packets = [next(filter(None, blocks.packets + inner.packets), b"")]
        blocks.iptc = blocks.iptc or inner.iptc
        blocks.exif, blocks.gps = inner.exif | blocks.exif, inner.gps or blocks.gps


def _read_exif(block: bytes, blocks: _Blocks) -> None:
    with suppress(Exception):  # No program can show a damaged block, so a sidecar hides none of it.
        _directories(io.BytesIO(block), blocks)


def _directories(file: BinaryIO, blocks: _Blocks) -> dict[int, bytes]:
    """Takes in the EXIF and GPS tags of a TIFF or the like. Gives its first tags as they lie."""
    start, exif = formats.start_of(file), Image.Exif()
    exif.endian, exif.bigtiff = "<" if start[:2] == b"II" else ">", b"+" in start[2:4]
    (offset,) = struct.unpack_from(exif.endian + ("8xQ" if exif.bigtiff else "4xI"), start)
    exif.load_from_fp(file, offset)
    blocks.exif |= {tag: exif[tag] for tag in list(exif) if tag != _IPTC}
    blocks.exif |= exif.get_ifd(ExifTags.IFD.Exif)
    blocks.gps = exif.get_ifd(ExifTags.IFD.GPSInfo) or blocks.gps
    usual = start[:2] + struct.pack(f"{exif.endian}HI", 42, 0)  # for a RAW format's own mark
    first = TiffImagePlugin.ImageFileDirectory_v1(start[:16] if exif.bigtiff else usual)
    file.seek(offset)
    first.load(file)
    return dict(first.tagdata)


def _search(file: BinaryIO, blocks: _Blocks) -> None:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    ends = file.read(_SEARCHED_BYTES)
    file.seek(max(len(ends), size - _SEARCHED_BYTES))
    ends += file.read()
    if formats.JPEG_XL.match(ends):
        ends = _unpacked_boxes(ends) + ends
    if not any(blocks.packets) and (found := re.search(rb"<\w+:x[am]pmeta\s", ends)):
        blocks.packets = [ends[found.start() :]]
    if found := _EXIF_START.search(ends):
        _read_exif(ends[found.end() :], blocks)
    if formats.start_of(file)[4:12] == b"ftypcrx ":  # A CR3 has a block for each directory.
        _read_exif(ends.partition(b"CMT2")[2], blocks)
        _read_exif(ends.partition(b"CMT4")[2], gps := _Blocks())
        blocks.gps = gps.exif
    blocks.iptc = blocks.iptc or _in_resources(ends)


def _unpacked_boxes(content: bytes) -> bytes:
    import imagecodecs

    boxes = re.finditer(rb"(....)brob(Exif|xml )", content, re.DOTALL)
    packed = [(box[2], content[box.end() : box.start() + int.from_bytes(box[1])]) for box in boxes]
    try:
        return b"".join(kind + bytes(imagecodecs.brotli_decode(data)) for kind, data in packed)
    except RuntimeError as error:
        raise ValueError("its metadata is damaged") from error


def _in_resources(content: bytes) -> bytes:
    """The IPTC block among Photoshop's."""
    start = re.search(rb"8BIM\x04\x04.{2,256}?(?=\x1c[\x01\x02])", content, re.DOTALL)
    return content[start.end() :] if start else b""


def _root(block: bytes) -> bytes:
    """The packet without its padding, and whatever lies around it. Empty if there is none."""
    for order in "utf-16-be", "utf-16-le":  # as some old programs wrote it
        if (at := block.find("<?xpacket begin".encode(order))) >= 0:
            block = block[at:].decode(order, "ignore").encode()
    if not (start := _PACKET_START.search(block)):
        return b""
    end = re.compile(rb"</%s\s*>" % start[1]).search(block, start.end())
    return block[start.start() : end.end() if end else None]

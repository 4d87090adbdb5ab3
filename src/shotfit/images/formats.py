"""The image formats that shotfit reads, and how their files are recognised."""

import contextlib
import os
import re
from pathlib import Path
from typing import BinaryIO

from shotfit.common.files import StrPath
from shotfit.images.cloud import is_in_cloud
from shotfit.images.readers import pdf

# Not all that Pillow knows: it hands some formats to outside programs.
PILLOW_FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "JPEG2000", "PPM"]
with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()
    PILLOW_FORMATS.append("HEIF")

_RAW_SUFFIXES = (
    "3fr|arw|cr[23w]|dcr|dng|erf|fff|iiq|kdc|mef|mos|mrw|nef|nrw|orf|pef|raf|rw[2l]|sr[2fw]|x3f"
)
_RAW_SUFFIX = re.compile(rf"\.({_RAW_SUFFIXES})", re.IGNORECASE)
_SUFFIX = re.compile(
    r"\.(jpe?g|jpe|jfif|png|webp|avif|hei[cf]|hif|tiff?|bmp|gif|jp[2fx]|j2k|p[bgpn]m|jxl|pdf"
    rf"|{_RAW_SUFFIXES})",
    re.IGNORECASE,
)

# The thumbnails and proxies of cameras, editors and media players. Most are JPEGs within.
_PREVIEW_SUFFIX = re.compile(
    r"\.(thm|thumb(nail)?|thb|tbn|tn[13l]?|scr|co[fpt]|lrprev|ithmb|prv|preview)", re.IGNORECASE
)


def _signature(*patterns: bytes) -> re.Pattern[bytes]:
    return re.compile(b"|".join(patterns), re.DOTALL)


HEIC = _signature(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)")
TIFF = _signature(rb"II[*+]\0|MM\0[*+]")
JPEG_XL = _signature(rb"\xff\x0a|\0\0\0\x0cJXL ")
PDF = _signature(rb"%PDF-")
DEEP_PNG = _signature(rb"\x89PNG.{20}\x10")
_RAW = _signature(
    rb"II\*\0....CR\x02|....ftypcrx |II....HEAPCCDR",  # Canon
    rb"FUJIFILMCCD-RAW|IIR[OS]\x08\0|MMOR\0\0|IIU\0|\0MRM|FOVb",
)
_ORDINARY = _signature(
    rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|....ftypavi[fs]|BM....\0\0\0\0|GIF8[79]a",
    rb"\0\0\0\x0cjP  |P[1-6]\s+(#|\d+\s+\d)",
    HEIC.pattern,
)
SIGNATURE = _signature(*(kind.pattern for kind in (_ORDINARY, TIFF, JPEG_XL, PDF, _RAW)))
_SIGNATURE_BYTES = 32


def start_of(file: BinaryIO) -> bytes:
    """Enough of the file to match a signature."""
    file.seek(0)
    return file.read(_SIGNATURE_BYTES)


def whole(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read()


def _suffix(path: StrPath) -> str:
    return os.path.splitext(path)[1]  # noqa: PTH122 (a Path for each file of an archive costs seconds)


def has_image_suffix(name: str) -> bool:
    return bool(_SUFFIX.fullmatch(_suffix(name)))


def has_raw_suffix(name: str) -> bool:
    return bool(_RAW_SUFFIX.fullmatch(_suffix(name)))


def is_camera_raw(name: str, start: bytes) -> bool:
    """Many cameras write what looks like a TIFF, so the name counts too."""
    return bool(
        _RAW.match(start) or (start and has_raw_suffix(name) and not _ORDINARY.match(start))
    )


def is_image(path: StrPath) -> bool:
    """Whether the name or the content says so. A damaged photo counts, so that it is reported."""
    is_named = bool(_SUFFIX.fullmatch(suffix := _suffix(path)))
    if is_named and suffix.lower() != ".pdf":
        return True
    try:
        if _PREVIEW_SUFFIX.fullmatch(suffix) or is_in_cloud(path) or not Path(path).is_file():
            return is_named
        with Path(path).open("rb") as file:
            if PDF.match(start := start_of(file)):
                return not pdf.is_document(file)
            return is_named or bool(SIGNATURE.match(start))
    except OSError:
        return is_named

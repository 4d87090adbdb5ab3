"""The one way in which a file, a PIL image, an array or a dataset's item becomes pixels."""

import contextlib
import hashlib
import io
import os
import stat
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, ValuesView
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from shotfit.common.errors import ShotfitError, UnreadableImageError, in_app
from shotfit.images import formats
from shotfit.images.cloud import NOT_HERE, is_in_cloud
from shotfit.images.limits import TOO_LARGE, RefusedError, room_for
from shotfit.images.readers import camera_raw, jpeg_xl, ordinary, pdf, tiff
from shotfit.images.reducing import working_bytes
from shotfit.images.standard import standardised, turn_of

_File = str | os.PathLike[str] | bytes
Content = _File | Image.Image | NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Deferred:
    """An image that stays in its dataset. `fetch` gives it at each reading, in any thread."""

    name: str
    fetch: Callable[[], Content]


ImageSource = str | os.PathLike[str] | Image.Image | NDArray[np.uint8] | Deferred
_Reader = Callable[[BinaryIO, int | None], Image.Image]

_LOADING = threading.Lock()  # A caller's image may be lazy, and may be given twice.


def decode(source: ImageSource, at_least: int | None = None) -> Image.Image:
    """An upright 8-bit sRGB image. A large one may shrink, to about `at_least` a side or more.

    It waits while other threads are using the memory that it needs.
    """
    content = _fetched(source)
    with _reading(source):
        if not isinstance(content, str | os.PathLike | bytes):
            image = _in_memory(content)
            with room_for(working_bytes(image.size, at_least)):
                return standardised(image, at_least)
        with _open_file(content) as file:
            start = formats.start_of(file)
            try:
                return _reader(name_of(source), start)(file, at_least)
            except UnidentifiedImageError as error:
                raise RefusedError(_why_unidentified(start)) from error


def content_digest(source: ImageSource) -> bytes:
    """SHA-256 of a file's bytes, or of everything in an in-memory image that `decode` reads."""
    content = _fetched(source)
    with _reading(source):
        if isinstance(content, str | os.PathLike | bytes):
            with _open_file(content) as file:
                # Caches hold features of these as Pillow alone reads them, which may be wrongly.
                salt = b"all bits" if _is_beyond_pillow(name_of(source), file) else b""
                file.seek(0)
                return hashlib.file_digest(file, lambda: hashlib.sha256(salt)).digest()
        image = _in_memory(content)
        palette = image.getpalette("RGBA")
        colours = (palette, image.info.get("transparency"), image.info.get("icc_profile"))
        digest = hashlib.sha256(repr((image.mode, image.size, turn_of(image), colours)).encode())
        digest.update(image.tobytes())
        return digest.digest()


@contextlib.contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[io.BufferedReader | io.BytesIO]:
    """The file, for a reader. Any failure within becomes an `UnreadableImageError`."""
    with _reading(path), _open_file(path) as file:
        yield file


def steady(sources: Iterable[ImageSource]) -> Iterator[ImageSource]:
    """Images that are safe to keep. An iterator may refill one array or PIL image: it is copied."""
    return iter(sources) if is_stored(sources) else map(snapshot, sources)


def is_stored(items: object) -> bool:
    return isinstance(items, list | tuple | ValuesView) or hasattr(items, "__array__")


def name_of(source: ImageSource) -> str:
    if isinstance(source, str | os.PathLike):
        return str(os.fspath(source))
    if isinstance(source, Deferred):
        return source.name
    if isinstance(source, Image.Image):
        return f"<{source.width}x{source.height} {source.mode} image>"
    if isinstance(source, np.ndarray):
        return f"<{'x'.join(map(str, source.shape))} {source.dtype} array>"
    return f"<{type(source).__name__}>"


def snapshot(source: ImageSource) -> ImageSource:
    if isinstance(source, np.ndarray):
        return source.copy()
    if isinstance(source, Image.Image):
        # One that cannot be loaded is passed on, to be reported in its turn.
        with contextlib.suppress(Exception):
            copy = _in_memory(source).copy()
            if turn_of(source) is not None:  # It may have been set in memory only.
                copy.info["exif"] = source.getexif().tobytes()
            return copy
    return source


def _fetched(source: ImageSource) -> Content:
    try:
        return source.fetch() if isinstance(source, Deferred) else source
    except ShotfitError:  # of the whole dataset
        raise
    except Exception as error:  # The caller's own code can raise anything.
        cause = f"its dataset raised {type(error).__name__} ({' '.join(str(error).split())})."
        raise UnreadableImageError(name_of(source), cause) from error


def _reader(name: str, start: bytes) -> _Reader:
    if formats.is_camera_raw(name, start):
        return camera_raw.read
    readers = ((formats.TIFF, tiff), (formats.JPEG_XL, jpeg_xl), (formats.PDF, pdf))
    return next((module.read for kind, module in readers if kind.match(start)), ordinary.read)


def _is_beyond_pillow(name: str, file: BinaryIO) -> bool:
    if formats.TIFF.match(start := formats.start_of(file)):
        return formats.is_camera_raw(name, start) or not tiff.is_plain(file)
    return bool(formats.DEEP_PNG.match(start))


@contextlib.contextmanager
def _reading(source: ImageSource) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Decoders raise nearly every kind on damaged input.
        traceback.clear_frames(error.__traceback__)  # Or the error would keep the pixels alive.
        raise UnreadableImageError(name_of(source), _reason(error)) from error


def _reason(error: Exception) -> str:
    match error:
        case RefusedError():
            return str(error)
        case Image.DecompressionBombError():
            return TOO_LARGE
        case MemoryError():
            return "there is not enough memory to decode it. Save a smaller copy."
        case OSError(strerror=str(cause)):
            return f"{cause.lower()}."
    return f"the image is damaged or cut short ({' '.join(str(error).split())})."


def _open_file(path: _File) -> io.BufferedReader | io.BytesIO:
    if isinstance(path, bytes):
        return io.BytesIO(path)
    if is_in_cloud(path):
        raise RefusedError(NOT_HERE)
    file = Path(path)
    if not stat.S_ISREG(file.stat().st_mode):  # Opening a pipe would wait for ever.
        raise RefusedError("it is not an ordinary file.")
    return file.open("rb")


def _why_unidentified(start: bytes) -> str:
    if not start:
        return "the file is empty."
    if formats.HEIC.match(start) and "HEIF" not in formats.PILLOW_FORMATS:
        return in_app(
            "this copy of shotfit was installed without HEIC. Save it as JPEG, or install again "
            "with the line in shotfit's README.",
            "HEIC images need an extra: pip install '.[heic]' in shotfit's folder.",
        )
    if formats.SIGNATURE.match(start):
        return "the image is damaged, or of a kind that cannot be decoded. Save it as PNG or JPEG."
    return "it is not an image in a known format. Save it as PNG or JPEG."


def _in_memory(source: object) -> Image.Image:
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.ndim < 2 or source.shape[2:] not in ((), (3,), (4,)):
            raise RefusedError("an array must be uint8, and HxW, HxWx3 or HxWx4.")
        source = Image.fromarray(source)
    if not isinstance(source, Image.Image):
        raise RefusedError("an image must be a path, a PIL image, a uint8 array or a tensor.")
    if 0 in source.size:
        raise RefusedError("it has no pixels.")
    with _LOADING:
        source.load()
        turn_of(source)  # EXIF data is parsed lazily too.
    return source

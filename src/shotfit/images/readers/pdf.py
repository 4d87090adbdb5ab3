"""The pages of a PDF file, through PDFium."""

import contextlib
import math
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

from PIL import Image

from shotfit.images.limits import RefusedError, room_for
from shotfit.images.standard import finished

_LONG_SIDE = 2048  # A page has no pixels of its own.
_LEAST_PICTURE = 1 / 4  # of a page that also has text
_ONE_AT_A_TIME = threading.Lock()  # PDFium is not safe to call from two threads.


def read(file: BinaryIO, at_least: int | None) -> Image.Image:
    return read_page(file, at_least, 0)


def read_page(file: BinaryIO, at_least: int | None, number: int) -> Image.Image:
    with _document(file) as document:
        page = document[number]
        width, height = page.get_size()
        scale = _LONG_SIDE / max(width, height)
        if at_least:
            scale = min(scale, 2 * at_least / min(width, height))
        scanned = sum(math.prod(image.get_px_size()) for image in _images(page))
        needed = 4 * scanned + 8 * _LONG_SIDE**2
        with room_for(needed), contextlib.closing(page.render(scale)) as bitmap:
            return finished(bitmap.to_pil())


def page_count(file: BinaryIO) -> int:
    with _document(file) as document:
        return len(document)


def is_document(file: BinaryIO) -> bool:
    """Whether its first page is mainly text, unlike a scan, a photograph or a drawing."""
    try:
        with _document(file) as document:
            page = document[0]
            # An image within a form is measured in the form's own units, so take the form.
            boxes = [_outermost(image).get_bounds() for image in _images(page)]
            covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
            is_picture = covered >= _LEAST_PICTURE * math.prod(page.get_size())
            return not is_picture and page.get_textpage().count_chars() > 0
    except RefusedError:
        return False  # So that it is reported.


@contextlib.contextmanager
def _document(file: BinaryIO) -> Iterator[Any]:
    import pypdfium2

    file.seek(0)
    try:
        with _ONE_AT_A_TIME, contextlib.closing(pypdfium2.PdfDocument(file)) as document:
            yield document
    except pypdfium2.PdfiumError as error:
        raise RefusedError(
            "the PDF is damaged, or locked by a password. Save its page as PNG or JPEG."
        ) from error


def _images(page: Any) -> Any:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    return page.get_objects([FPDF_PAGEOBJ_IMAGE])


def _outermost(part: Any) -> Any:
    return part if part.container is None else _outermost(part.container)

"""Files of several pages or frames. The first is the picture; the rest tell such files apart."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import BinaryIO

from PIL import Image

from shotfit.common.errors import UnreadableImageError, listed, warn
from shotfit.images import formats
from shotfit.images.decoding import ImageSource, opened
from shotfit.images.readers import ordinary, pdf, tiff

_OFTEN_PAGED = (".tif", ".tiff", ".pdf", ".gif")


def page_count(source: ImageSource) -> int:
    """1 for anything but a readable file of several pages. Thumbnails do not count."""
    if isinstance(source, str | os.PathLike):
        with suppress(UnreadableImageError), opened(source) as file:
            return len(_page_numbers(os.fspath(source), file))
    return 1


def later_pages(path: str | os.PathLike[str], at_least: int) -> Iterator[Image.Image]:
    """Each page after the first, as `decode` would give it."""
    with opened(path) as file:
        start = formats.start_of(file)
        reader = (
            tiff if formats.TIFF.match(start) else pdf if formats.PDF.match(start) else ordinary
        )
        for number in _page_numbers(os.fspath(path), file)[1:]:
            yield reader.read_page(file, at_least, number)


def with_several_pages(sources: Iterable[ImageSource]) -> list[str]:
    """Only files whose names suggest it are opened, so that most archives cost nothing."""
    files = (os.fspath(source) for source in sources if isinstance(source, str | os.PathLike))
    return [file for file in files if file.lower().endswith(_OFTEN_PAGED) and page_count(file) > 1]


def warn_of_pages(sources: Iterable[ImageSource]) -> None:
    if files := with_several_pages(sources):
        warn(
            f"Only the first page is looked at in {len(files):,} "
            f"{'files' if files[1:] else 'file'} of several pages: "
            f"{listed((PurePath(file).name for file in files), 3)}. "
            "If the others matter, save each page as a file of its own."
        )


def _page_numbers(name: str, file: BinaryIO) -> list[int]:
    start = formats.start_of(file)
    if formats.is_camera_raw(name, start) or start.startswith(b"\xff\xd8"):
        return [0]  # The other images in these are previews and depth maps.
    if formats.TIFF.match(start):
        return tiff.page_numbers(file)
    if formats.PDF.match(start):
        return list(range(pdf.page_count(file)))
    return list(range(getattr(ordinary.opened(file), "n_frames", 1)))

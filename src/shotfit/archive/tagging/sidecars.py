"""Keywords in XMP sidecars. Images are only ever read."""

import errno
import os
import stat
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from PIL import Image

from shotfit.archive.predictions import followed
from shotfit.archive.tagging import xmp
from shotfit.common.errors import ShotfitError, warn
from shotfit.common.files import remove_drafts, write_atomically
from shotfit.images.formats import has_image_suffix, has_raw_suffix
from shotfit.images.walking import listing
from shotfit.predictions.rows import CHANGED, Row


@dataclass
class TaggedSidecars:
    """What became of the pictures.

    Attributes:
        tagged: How many now have their class as a keyword.
        cleared: How many have no class, and lost the keyword of an earlier run.
        written: How many sidecars were made, changed or removed.
        failed: Why a picture's keyword could not be brought up to date, by its path.
    """

    tagged: int = 0
    cleared: int = 0
    written: int = 0
    failed: dict[str, str] = field(default_factory=dict)


def tag_sidecars(rows: Iterable[Row]) -> TaggedSidecars:
    """Give each picture its class as a keyword, in an XMP file beside it.

    Rows that are "ok" or "known" get one, an "unsure" one loses that of an earlier run, and an
    "error" changes nothing. A row goes with its picture, even if the files have been renamed since.
    All else in a sidecar is kept. One that cannot be changed safely is left, with a warning.

    Args:
        rows: Predictions whose paths lead to the images.
    """
    found, namesakes = followed(rows), cache(_namesakes)
    result = TaggedSidecars(failed=dict.fromkeys(found.changed, CHANGED))
    for row in found.relocated(found.rows):
        image, keyword = Path(row.path), str(row.label) if row.has_class else None
        try:
            if os.path.isfile(image):  # noqa: PTH113 (pathlib raises on a name that is too long)
                sidecars = _sidecars(image, namesakes(image.parent))
                written = sum(_update(sidecar, image, keyword) for sidecar in sidecars)
                result.written += written
                result.tagged += keyword is not None
                result.cleared += keyword is None and written > 0
            elif keyword is not None:
                raise ShotfitError(f"{image} is missing, so it gets no keyword.")
        except ShotfitError as error:
            warn(str(error))
            result.failed[row.path] = str(error)
    return result


def _namesakes(folder: Path) -> dict[str, list[Path]]:
    """A folder's files by their names without the last extension."""
    remove_drafts(folder)  # of a run that was killed
    files = defaultdict(list)
    for file in listing(folder)[1]:
        files[file.stem].append(file)
    return files


def _sidecars(image: Path, namesakes: dict[str, list[Path]]) -> list[Path]:
    """digiKam and darktable read a.jpg.xmp. Lightroom reads a.xmp, and only beside a RAW file."""

    def existing(stem: str) -> list[Path]:
        return [file for file in namesakes.get(stem, ()) if file.suffix.lower() == ".xmp"]

    is_raw = has_raw_suffix(image.name)
    # a.jpg.xmp is also the short name for a.jpg.webp.
    is_shared = (image.parent / image.stem).is_file() or any(
        has_raw_suffix(other.name) or (has_image_suffix(other.name) and not is_raw)
        for other in namesakes.get(image.stem, ())
        if other.name != image.name
    )
    long, short = existing(image.name), [] if is_shared else existing(image.stem)
    if not (long or short):  # Beside a short one, a new long one would hide all that it holds.
        long = [image.with_name(f"{image.name}.xmp")]
    if is_raw and not (short or is_shared):
        short = [image.with_suffix(".xmp")]
    return list(dict.fromkeys(long + short))


def _update(sidecar: Path, image: Path, keyword: str | None) -> bool:
    """Whether the file had to change."""
    try:
        real = sidecar.resolve()  # A link stays a link.
        if not real.exists():
            if keyword is not None:
                write_atomically(real, xmp.with_keyword(_first_packet(image), keyword))
            return keyword is not None
        before, mode = real.read_bytes(), real.stat().st_mode
        packet = before if before.strip() else xmp.EMPTY
        if (after := xmp.with_keyword(packet, keyword)) == packet:
            return False
        if not mode & stat.S_IWUSR:
            raise PermissionError(errno.EACCES, "it is read-only")
        if after == xmp.EMPTY:
            sidecar.unlink()
        else:
            write_atomically(real, after)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ShotfitError(
            f"{sidecar} is left alone: {cause}. Put that right or move it away, then tag again."
        ) from error
    return True


def _first_packet(image: Path) -> bytes:
    """A sidecar's keywords stand in for those within the image, so it starts with them."""
    with suppress(Exception), Image.open(image) as opened:  # Decoders raise many kinds.
        return xmp.keywords_of(opened.info["xmp"])
    return xmp.EMPTY

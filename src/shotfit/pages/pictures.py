"""Pictures in a size and a format that any browser shows."""

import base64
import io
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from PIL import Image

from shotfit.common.errors import UnreadableImageError
from shotfit.common.progress import track
from shotfit.images.decoding import decode

SMALL, LARGE = 400, 1600  # pixels a side
_THINNEST = 6  # times as long as wide
_GAP = 0.08  # between the pieces of a thin picture, as a share of their width
_THREADS = 4  # few, since each may hold a whole scan in memory


def webp(file: str, side: int) -> bytes:
    image = _folded(decode(file, at_least=side))
    image.thumbnail((side, side))
    quality = 75 if max(image.size) > side / 2 else 95  # a small picture is shown enlarged
    image.save(content := io.BytesIO(), "WEBP", quality=quality, method=2)
    return content.getvalue()


def _folded(image: Image.Image) -> Image.Image:
    """A scroll or a film strip in pieces, side by side like lines of text, to fill a square."""
    length, width = max(image.size), min(image.size)
    if length <= _THINNEST * width:
        return image
    is_tall = image.height > image.width
    strip = image.transpose(Image.Transpose.TRANSPOSE) if is_tall else image
    count, step = round(math.sqrt(length / width)), width + math.ceil(_GAP * width)
    piece = math.ceil(length / count)
    sheet = Image.new("RGB", (piece, step * (count - 1) + width), "gray")
    for number in range(count):
        sheet.paste(strip, (-piece * number, step * number))
    return sheet.transpose(Image.Transpose.TRANSPOSE) if is_tall else sheet


def thumbnails(files: Sequence[str]) -> list[str | UnreadableImageError]:
    """For each file, a data URL or the reason that it has none."""
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(track(pool.map(_thumbnail, files), "Thumbnails", len(files), show=True))


def _thumbnail(file: str) -> str | UnreadableImageError:
    try:
        return f"data:image/webp;base64,{base64.b64encode(webp(file, SMALL)).decode()}"
    except UnreadableImageError as error:
        return error

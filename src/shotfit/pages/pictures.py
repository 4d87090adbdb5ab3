"""Pictures in a size and a format that any browser shows."""

import base64
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from shotfit.common.errors import UnreadableImageError
from shotfit.common.progress import track
from shotfit.images.decoding import decode

SMALL, LARGE = 400, 1600  # pixels a side
_THREADS = 4  # few, since each may hold a whole scan in memory


def webp(file: str, side: int) -> bytes:
    image = decode(file, at_least=side)
    image.thumbnail((side, side))
    quality = 75 if max(image.size) > side / 2 else 95  # a small picture is shown enlarged
    image.save(content := io.BytesIO(), "WEBP", quality=quality, method=2)
    return content.getvalue()


def thumbnails(files: Sequence[str]) -> list[str | UnreadableImageError]:
    """For each file, a data URL or the reason that it has none."""
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(track(pool.map(_thumbnail, files), "Thumbnails", len(files), show=True))


def _thumbnail(file: str) -> str | UnreadableImageError:
    try:
        return f"data:image/webp;base64,{base64.b64encode(webp(file, SMALL)).decode()}"
    except UnreadableImageError as error:
        return error

"""Pictures as a page holds them: small, in a format for any browser, and without whole paths."""

import base64
import io
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shotfit.common.errors import UnreadableImageError
from shotfit.common.progress import track
from shotfit.images.decoding import decode
from shotfit.images.walking import common_folders

SMALL, LARGE = 400, 1600  # pixels a side
_THREADS = 4  # few, since each may hold a whole scan in memory


def webp(file: str, side: int) -> bytes:
    image = decode(file, at_least=side)
    image.thumbnail((side, side))
    quality = 75 if max(image.size) > side / 2 else 95  # a small picture is shown enlarged
    image.save(content := io.BytesIO(), "WEBP", quality=quality, method=2)
    return content.getvalue()


def short_names(files: Iterable[str], archive: Iterable[str]) -> dict[str, str]:
    """Each file's path from the working folder if it is in that, or else from its archive."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (pathlib raises if there is none)
    starts = [] if Path.cwd() in home.parents or not Path.cwd().name else [Path.cwd()]
    archives, names = common_folders(archive), {}
    for file in files:
        whole = Path(os.path.abspath(file))  # noqa: PTH100 (pathlib would keep "..")
        above = (folder.parent for folder in archives if whole.is_relative_to(folder))
        start = next(filter(whole.is_relative_to, (*starts, *above)), whole.parent)
        names[file] = whole.relative_to(start).as_posix()
    return names


def thumbnails(files: Sequence[str]) -> list[str | UnreadableImageError]:
    """For each file, a data URL or the reason that it has none."""
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(track(pool.map(_thumbnail, files), "Thumbnails", len(files), show=True))


def _thumbnail(file: str) -> str | UnreadableImageError:
    try:
        return f"data:image/webp;base64,{base64.b64encode(webp(file, SMALL)).decode()}"
    except UnreadableImageError as error:
        return error

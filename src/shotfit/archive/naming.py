"""Names for folders and files that are valid and distinct on Windows, macOS and Linux."""

import re
import unicodedata
from collections import Counter
from pathlib import PurePath

_MOST_BYTES = 200  # of the 255 allowed, so that a number and an extension still fit

# A dot at the start would hide the name, and Windows drops a dot or a space at the end.
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^[. ]|[. ]\Z')
_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|\Z)", re.IGNORECASE)
_EXTENSION = re.compile(r"\.[A-Za-z0-9]{1,8}")


def portable(name: str) -> str:
    """The nearest name that any system accepts. It is never a path, so it leads nowhere."""
    short = name.encode(errors="replace")[:_MOST_BYTES].decode(errors="ignore")
    clean = _FORBIDDEN.sub("_", short)
    return f"_{clean}" if not clean or _DEVICE.match(clean) else clean


class Names:
    """Gives out the names within one folder, numbering those that would clash."""

    def __init__(self) -> None:
        self._asked: Counter[str] = Counter()
        self._taken: set[str] = set()

    def folder(self, label: str) -> str:
        return self._unused(portable(label), "")

    def file(self, path: PurePath) -> str:
        if _EXTENSION.fullmatch(path.suffix):
            return self._unused(portable(path.stem), path.suffix)
        return self.folder(path.name)

    def _unused(self, stem: str, extension: str) -> str:
        name = stem + extension
        wanted = _as_compared(name)
        while _as_compared(name) in self._taken:
            self._asked[wanted] += 1
            name = f"{stem} ({self._asked[wanted] + 1}){extension}"
        self._taken.add(_as_compared(name))
        return name


def _as_compared(name: str) -> str:
    """Windows compares names in upper case; macOS ignores both case and Unicode form."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).upper().casefold())

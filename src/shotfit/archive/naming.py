"""Names for folders and files that are valid and distinct on Windows, macOS and Linux."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from pathlib import PurePath
from typing import TypeVar

from shotfit.images.companions import as_compared, name_beside, stem_of
from shotfit.outputs import DEVICE

File = TypeVar("File", bound=PurePath)

_MOST_BYTES = 200  # of the 255 allowed, so that a number and an extension still fit

# A dot at the start would hide the name, and Windows drops a dot or a space at the end.
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^[. ]|[. ]\Z')


def portable(name: str, most_bytes: int = _MOST_BYTES) -> str:
    """The nearest name that any system accepts. It is never a path, so it leads nowhere."""
    short = name.encode(errors="replace")[:most_bytes].decode(errors="ignore")
    clean = _FORBIDDEN.sub("_", short)
    return f"_{clean}" if not clean or DEVICE.match(clean) else clean


class Names:
    """Gives out the names within one folder, numbering those that would clash."""

    def __init__(self) -> None:
        self._asked: Counter[str] = Counter()
        self._taken: set[str] = set()
        self._stems: set[str] = set()
        self._stems_of_sets: set[str] = set()

    def take(self, name: str) -> str:
        self._taken.add(as_compared(name))
        self._stems.add(as_compared(PurePath(name).stem))
        return name

    def folder(self, label: str) -> str:
        return self.take(self._unused(portable(label), lambda stem: [stem]))

    def files(self, had: Mapping[File, str | None]) -> dict[File, str]:
        """Names with one stem for pictures, then their companions. Those that `had` one keep it."""
        named = {file: name for file, name in had.items() if name}
        first = next(iter(named or had))
        extension = first.name[len(stem_of(first)) :]

        def name_of(file: File, stem: str) -> str:
            name = stem + extension
            return name if file == first else portable(name_beside(file, first, name), 255)

        if named:
            stem = stem_of(PurePath(named[first])) if extension else named[first]
        else:
            # A set shares its stem with no other picture, whose sidecars its own would seem to be.
            avoided = self._stems if len(had) > 1 else self._stems_of_sets
            stem = portable(stem_of(first))
            stem = self._unused(stem, lambda stem: (name_of(file, stem) for file in had), avoided)
        if len(had) > 1:
            self._stems_of_sets.add(as_compared(stem))
        for file in (file for file in had if file not in named):
            name = name_of(file, stem)
            # When 1.xmp is another picture's, 1.jpg.xmp still says whose sidecar this is.
            if as_compared(name) in self._taken and file.suffix.lower() != extension.lower():
                name = stem + extension + file.suffix
            named[file] = self.spare(name)
        return named

    def spare(self, name: str) -> str:
        """The name, with a number if it is taken."""
        extension = name[len(stem := stem_of(PurePath(name))) :]
        return self.take(self._unused(stem, lambda stem: [stem + extension]) + extension)

    def _unused(
        self, stem: str, names: Callable[[str], Iterable[str]], avoided: Container[str] = ()
    ) -> str:
        wanted, numbered = as_compared(next(iter(names(stem)))), stem
        while as_compared(numbered) in avoided or any(
            as_compared(name) in self._taken for name in names(numbered)
        ):
            self._asked[wanted] += 1
            numbered = f"{stem} ({self._asked[wanted] + 1})"
        return numbered

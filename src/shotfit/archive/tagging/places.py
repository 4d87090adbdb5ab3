"""Which XMP files are a picture's own, and which it needs.

a.jpg.xmp      digiKam, darktable and Immich
a_01.jpg.xmp   darktable, for each further edit
a.xmp          Lightroom, beside a RAW file that is not a DNG; the others, failing a.jpg.xmp
"""

import re
from collections import defaultdict
from pathlib import Path

from shotfit.images.companions import as_compared
from shotfit.images.formats import has_image_suffix, has_raw_suffix
from shotfit.images.walking import listing

_FURTHER_EDIT = re.compile(r"(.+)_(?:\d\d|[1-9]\d\d\d?)(\.[^.]+)", re.DOTALL)
_ORDINARY, _DNG, _CAMERA = range(3)


class Folder:
    """One listing answers for all its pictures."""

    def __init__(self, folder: Path) -> None:
        files = listing(folder)[1] if folder.is_dir() else []
        self._names = {file.name for file in files}
        self._others: defaultdict[str, list[Path]] = defaultdict(list)
        self._xmp: defaultdict[str, list[Path]] = defaultdict(list)
        self._edits: defaultdict[str, list[Path]] = defaultdict(list)
        for file in files:
            is_xmp = file.suffix.lower() == ".xmp"
            (self._xmp if is_xmp else self._others)[as_compared(file.stem)].append(file)
            edit = _FURTHER_EDIT.fullmatch(file.stem) if is_xmp else None
            if edit and file.stem not in self._names:
                self._edits[edit[1] + edit[2]].append(file)

    def sidecars(self, image: Path) -> list[Path]:
        return [*self._long(image), *self._short(image), *self._edits.get(image.name, ())]

    def namesakes(self, image: Path) -> list[Path]:
        """The sidecars of the other pictures with the same stem."""
        others = self._others.get(as_compared(image.stem), ())
        return [
            file for other in others if other.name != image.name for file in self.sidecars(other)
        ]

    def orphans(self) -> list[Path]:
        """The sidecars that are named after no file."""
        names = {*map(as_compared, self._names), *self._others}
        edits = {file for name in self._names for file in self._edits.get(name, ())}
        unnamed = (file for name, files in self._xmp.items() if name not in names for file in files)
        return [file for file in unnamed if file not in edits]

    def to_write(self, image: Path, unedited: bool) -> list[Path]:
        files = self.sidecars(image)
        # Beside a short one, a new long one would hide all that it holds.
        if not (self._long(image) or self._short(image)):
            files.append(image.with_name(f"{image.name}.xmp"))
        if unedited and self.lacks_lightrooms(image):
            files.append(image.with_suffix(".xmp"))
        return files

    def lacks_lightrooms(self, image: Path) -> bool:
        return _claim(image) == _CAMERA and self._owns_short(image) and not self._short(image)

    def _long(self, image: Path) -> list[Path]:
        """One in another case counts, unless it is that of a picture in that case."""
        found = self._xmp.get(as_compared(image.name), ())
        return [file for file in found if file.stem == image.name or file.stem not in self._names]

    def _short(self, image: Path) -> list[Path]:
        found = self._xmp.get(as_compared(image.stem), [])
        return found if found and self._owns_short(image) else []

    def _owns_short(self, image: Path) -> bool:
        if image.stem in self._names and has_image_suffix(image.stem):  # a.jpg and a.jpg.webp
            return False
        others = self._others.get(as_compared(image.stem), ())
        rivals = [o for o in others if o.name != image.name and has_image_suffix(o.name)]
        return bool(image.suffix) and all(_claim(rival) < _claim(image) for rival in rivals)


def _claim(image: Path) -> int:
    """Of several pictures with one stem, the short sidecar is that of the strongest."""
    if not has_raw_suffix(image.name):
        return _ORDINARY
    return _DNG if image.suffix.lower() == ".dng" else _CAMERA

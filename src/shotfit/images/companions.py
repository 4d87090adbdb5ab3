"""The files that belong with a picture: its sidecars, its RAW twin and its moving part."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath

from shotfit.images.formats import has_image_suffix, has_raw_suffix, is_image
from shotfit.images.walking import listing

_EXTENSION = re.compile(r"\.[A-Za-z0-9]{1,8}")
_VERSION = re.compile(r"(.+)(_\d{2,})(\.\w+)\.xmp", re.IGNORECASE | re.DOTALL)  # darktable's
_ORIGINAL_EDITS = re.compile(r"(IMG_)O(\d+)\.aae", re.IGNORECASE)  # an iPhone's
_NUMBERED = re.compile(r"(.*?)(\(\d+\))?", re.DOTALL)
_TAKEOUT, _TAKEOUT_LENGTH = ".supplemental-metadata", 46


def companions(pictures: Collection[Path]) -> dict[Path, list[Path]]:
    """For `IMG_1.jpg`, files such as `IMG_1.xmp`, `IMG_1.jpg.json` and `IMG_1.CR3`.

    None of `pictures` is another's companion. Each of their folders is listed once.
    """
    own = set(pictures)
    named_after: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for folder in filter(Path.is_dir, {picture.parent for picture in own}):
        files = listing(folder)[1]
        names = {as_compared(file.name) for file in files}
        for file in files:
            if file not in own and could_accompany(file):
                for name in _namesakes(file, names):
                    named_after[folder, as_compared(name)].append(file)

    def beside(picture: Path, *names: str) -> list[Path]:
        keys = ((picture.parent, as_compared(name)) for name in names)
        files = (file for key in keys for file in named_after.get(key, ()))
        return [file for file in files if has_raw_suffix(file.name) or not is_image(file)]

    found = {}
    for picture in pictures:
        twins = beside(picture, stem_of(picture))
        longer = (name for file in (picture, *twins) for name in (file.name, *_in_takeout(file)))
        found[picture] = list(dict.fromkeys([*twins, *beside(picture, *longer)]))
    return found


def name_beside(companion: PurePath, picture: PurePath, new_name: str) -> str:
    """The name by which a companion is still the picture's, once that is called `new_name`."""
    old, new = stem_of(picture), stem_of(PurePath(new_name))
    if old == new:
        return companion.name
    if _ORIGINAL_EDITS.fullmatch(companion.name):
        return f"{new_name}{companion.suffix}"
    if as_compared(companion.name) == as_compared(old):  # a motion photograph's film
        return new if new.endswith(companion.suffix) else new + companion.suffix
    for length in range(len(companion.name), 0, -1):  # It may spell the stem in another form.
        start, rest = companion.name[:length], companion.name[length:]
        if as_compared(start) == as_compared(old) and rest[:1] in (".", "_"):
            return new + rest
    return f"{new_name}{_TAKEOUT}.json"  # All that is left is a name that Takeout cut or numbered.


def could_accompany(file: PurePath) -> bool:
    """Whether the name may be a companion's. Any other picture stands by itself."""
    return has_raw_suffix(file.name) or not has_image_suffix(file.name)


def stem_of(file: PurePath) -> str:
    """The name without its extension. What follows the dot of `scan 3.5 inch` is none."""
    return file.stem if _EXTENSION.fullmatch(file.suffix) else file.name


def as_compared(name: str) -> str:
    """Windows compares names in upper case; macOS ignores both case and Unicode form."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).upper().casefold())


def _namesakes(file: Path, names: Collection[str]) -> Iterator[str]:
    """The stems and names of the pictures that a file may go with, in a folder of `names`."""
    yield (stem := stem_of(file))
    if file.suffix.lower() == ".json":
        yield _in_full(stem)
    elif edits := _ORIGINAL_EDITS.fullmatch(file.name):
        yield edits[1] + edits[2]
    elif (version := _VERSION.fullmatch(file.name)) and as_compared(stem) not in names:
        yield version[1] + version[3]
    elif file.suffix.lower() != ".xmp":
        yield file.name  # A motion photograph is its film's whole name and ".jpg".


def _in_full(stem: str) -> str:
    """The stem of a JSON file, without what is left of Takeout's ending."""
    name, number = _parts(stem)
    start, dot, ending = name.rpartition(".")
    return (start if dot and _TAKEOUT.startswith(dot + ending.lower()) else name) + number


def _in_takeout(file: Path) -> list[str]:
    """Takeout cuts the name for the JSON file, and puts a namesake's number after all of it."""
    stem, number = _parts(stem_of(file))
    name = stem + file.name.removeprefix(stem + number)
    return [name + number, name[:_TAKEOUT_LENGTH] + number, file.name[:_TAKEOUT_LENGTH]]


def _parts(stem: str) -> tuple[str, str]:
    """`a(1)` is `a` and `(1)`."""
    found = _NUMBERED.fullmatch(stem)
    assert found
    return found[1], found[2] or ""

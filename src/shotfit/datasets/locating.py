"""Finding the files that a table or a split file names."""

import itertools
import math
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath, PureWindowsPath
from typing import NamedTuple

from shotfit.common.errors import ShotfitError, either, flag, listed
from shotfit.common.files import StrPath
from shotfit.common.labels import as_seen
from shotfit.datasets.exports import as_uploaded, names_in, path_in, uploaded_name
from shotfit.images.fingerprints import around, follow, last_starts
from shotfit.images.formats import has_image_suffix, has_raw_suffix, is_image
from shotfit.images.walking import files_under, identity, respelled, starts_of
from shotfit.predictions.rows import REVIEWED, SAMPLED
from shotfit.tabular.writing import as_file_name

_FEW = 4  # files of one name
_SEPARATOR = re.compile(r"[\0\s|;,\[\uff1b\uff0c\u3001]")
_NUMBER = re.compile(
    r"(?<![^/\\])(?P<whole>\d+)(?:[.,](?P<decimals>\d+))?(?P<suffix>\.[A-Za-z]\w*)?$"
)


class _NoneFoundError(ShotfitError):
    """No name leads to a file."""


class Named(NamedTuple):
    """A name, and its file. If that is not `found`, it is where the file was expected.

    `doubt` says which files the name could mean, if it fits several.
    """

    name: str
    file: str
    found: bool = False
    doubt: str = ""


def locate(names: Sequence[str], table: Path, images: Path | None) -> list[str]:
    """A path for each name, under `images` or else beside the table.

    A name that matches no file keeps its place, to be reported as unreadable.
    """
    finder = Finder(table, images)
    finder.check(found := finder.find(names))
    return [named.file for named in found]


def locate_predicted(
    paths: Sequence[str],
    marks: Sequence[str],
    table: Path,
    images: Path | None,
    near: Sequence[StrPath],
    made_by: str,
    cache: bool = True,
) -> list[str | None]:
    """The file for each path and fingerprint of predictions; None if another picture is there.

    One that has moved is sought around the others, under `images` and `near`. One that has been
    deleted is missing, whatever else has its name.
    """
    names = list(map(as_file_name, paths))
    # Relative paths all start from one folder, so no other is searched once that is known.
    relative = [name for name in names if not PureWindowsPath(name).anchor]
    starts = dict.fromkeys(filter(None, [_checked(images), Path(), table.parent]))
    hits = {start: sum(os.path.lexists(start / name) for name in relative) for start in starts}
    start = max(hits, key=hits.__getitem__)
    files = [respelled(start, name) for name in names]
    if not any(marks) and not (hits[start] and images in (None, start)):
        with suppress(_NoneFoundError):  # Only the names can tell where they are.
            files = _moved(names, table, images) if relative or images else files
    places = itertools.chain(filter(None, [images]), near, around(files))
    found = follow(files, marks, places, cache)
    # A page has no whole paths, but the cache knows where its pictures were.
    for start in last_starts(names, marks) if cache and made_by in (REVIEWED, SAMPLED) else ():
        if not _is_any_file(found):
            files = [respelled(start, name) for name in names]
            found = follow(files, marks, around(files))
    if not _is_any_file(found):
        raise _none_found(table, names[0], "is found. Paths start from where predict ran", images)
    return found


def _moved(names: Sequence[str], table: Path, images: Path | None) -> list[str]:
    """If most are found from one folder, a file that is found from another is a namesake."""
    files = locate(names, table, images)
    starts = starts_of(zip(names, files, strict=True))
    usual = [start for start, count in starts.items() if 2 * count > len(names)]
    return [respelled(usual[0], name) for name in names] if usual else files


def _checked(images: Path | None) -> Path | None:
    if images is not None and not images.is_dir():
        raise ShotfitError(f"There is no folder {images}. Check --images.")
    return images


def _none_found(table: Path, name: str, where: str, images: Path | None) -> ShotfitError:
    remedy = either(
        f"Give their folder with {flag('images')}.", "Move it beside them, or write whole paths."
    )
    if images:
        remedy = "Check that this is their folder, and that the column holds the files' names."
    return _NoneFoundError(
        f"None of the images that {table} names, such as '{name}', {where}. {remedy}"
    )


class Finder:
    """Finds a table's files under `images`, or else beside it. Only `within` is searched."""

    def __init__(self, table: Path, images: Path | None, within: Sequence[Path] = ()) -> None:
        self.table, self.images = table, _checked(images)
        self.folder = images or table.parent
        self.within = within or [self.folder]
        self._starts: dict[str, str] = {}
        self._by_end: dict[str, dict[tuple[bool, tuple[str, ...]], list[Path]]] = {}

    def names_in(self, cell: str) -> list[str]:
        """The names in a cell that may hold several. A file's own name is never cut."""
        if not _SEPARATOR.search(cell):
            return [cell]
        if (names := names_in(cell)) != [cell]:
            last = PureWindowsPath(cell).name
            is_one = len(names_in(last)) == len(names) and self._is_known(last)
            if is_one or _is_file(self.expected(cell)):
                return [cell]
        return [part for name in names for part in self._bare_names_in(name)]

    def _bare_names_in(self, name: str) -> list[str]:
        """Without extensions only the files can tell '12, 13' from 'Smith, John'."""
        if path_in(name) or has_image_suffix(name):
            return [name]
        for marks, enough in (("[;\uff1b]", any), ("[,\uff0c\u3001]", all)):
            parts = list(filter(None, map(str.strip, re.split(marks, name))))
            is_list = parts and parts != [name] and not self._is_known(name)
            if is_list and enough(map(self._is_known, parts)):
                return parts
        return [name]

    def _is_known(self, name: str) -> bool:
        return PureWindowsPath(_folded(name)).name in self._by_name

    def find(self, names: Sequence[str]) -> list[Named]:
        paths = [name for name in names if _has_folder(name) and not path_in(name)]
        exact = self.rebased(paths) if self.images else {}
        found = {name: self._matches(exact.get(name, name), name in exact) for name in paths}
        # A file that one row names with its folder is not what a bare name means.
        taken = {files[0] for files in found.values() if files}
        bare = (name for name in dict.fromkeys(names) if name not in found)
        found |= {name: self._matches(name, taken=taken) for name in bare}
        padded = self._with_zeros(names, found, exact)

        def named(name: str) -> Named:
            if len(files := padded.get(name) or found[name]) == 1:
                return Named(name, files[0], found=True)
            doubt = f"could be any of {listed(files)}" if files else ""
            doubt += ", since a spreadsheet drops a number's zeros" * (name in padded)
            return Named(name, self.expected(exact.get(name, name)), doubt=doubt)

        return list(map(named, names))

    def check(self, found: Sequence[Named]) -> None:
        """Refuse a name that fits several files, and a table none of whose files is there."""
        for named in found:
            if named.doubt:
                raise ShotfitError(
                    f"'{named.name}' in {self.table} {named.doubt}. "
                    "Write the file's whole name in the table, with its folder and extension."
                )
        if any(named.found for named in found):
            return
        where, names = f"is in {self.folder}", {named.name for named in found}
        if len(found) > len(names) == 1:
            raise _NoneFoundError(
                f"Every row of {self.table} has '{found[0].name}' for its picture. If those are "
                "links, they are followed only in an xlsx or ods file, and only where a formula "
                "does no more than join texts. Otherwise add a column of the files' names."
            )
        if rounded := [name for name in names if re.fullmatch(r"\d([.,]\d+)?E\+\d+", name, re.I)]:
            raise _NoneFoundError(
                f"{self.table} has names such as '{min(rounded)}', which a spreadsheet has rounded "
                "as numbers. Format the column as text, and enter the names again."
            )
        raise _none_found(self.table, found[0].name, where, self.images)

    def _with_zeros(
        self, names: Sequence[str], found: Mapping[str, list[str]], exact: Mapping[str, str]
    ) -> dict[str, list[str]]:
        """The files of the numbers that have lost zeros: 00007.jpg for 7, or 12.10.jpg for 12.1."""
        uses = Counter(names)
        numbers = {name: number for name in found if (number := _NUMBER.search(name))}
        # Where 8 has found 8.jpg, numbers are not padded, and 007.jpg is not the missing 7.
        widths = [len(number["whole"]) for name, number in numbers.items() if found[name]]
        widest, taken = min(widths, default=math.inf), {f for own in found.values() for f in own}
        padded = {}
        for name, number in numbers.items():
            is_repeated = uses[name] > 1 and not number["suffix"]  # as 12.1 and 12.10 would be
            if re.match(r"0\d", number[0]) or (found[name] and not is_repeated):
                continue
            folder = exact.get(name, name).removesuffix(number[0])
            files = [
                file
                for other in self._by_number.get(_value(number), ())
                if other[0] != _folded(number[0]) and len(other["whole"]) <= widest
                for file in self._matches(folder + other[0], name in exact)
                if file not in taken
            ]
            if files:
                padded[name] = [*found[name], *files]
        return padded

    def rebased(self, paths: Sequence[str]) -> dict[str, str]:
        """The paths from this folder, if it stands for a folder that they all start with."""
        parts = [PureWindowsPath(path).parts for path in paths]
        shared = len(os.path.commonprefix([each[:-1] for each in parts]))  # noqa: RUF071 (of parts)
        is_whole = all(PureWindowsPath(path).anchor for path in paths)
        if is_whole and 2 * sum(map(_is_file, paths)) >= len(paths):
            return {path: path for path in paths}
        for cut in range(is_whole, shared + 1):
            ends = ["/".join(each[cut:]) for each in parts] if cut else paths
            folders = {os.path.dirname(self.expected(end)) or "." for end in ends}  # noqa: PTH120
            if 2 * sum(map(os.path.isdir, folders)) >= len(folders):
                is_deeper = cut and not is_whole and self._count(paths)
                return {} if is_deeper else dict(zip(paths, ends, strict=True))
        return {}

    def expected(self, name: str) -> str:
        folder, slash, last = name.replace("\\", "/").rpartition("/")
        if (folder := folder + slash) not in self._starts:  # A Path for each row costs seconds.
            self._starts[folder] = str(self.folder / folder / "_").removesuffix("_")
        return self._starts[folder] + last

    def _count(self, names: Sequence[str]) -> int:
        """How many files the names lead to without doubt."""
        return len({matches[0] for name in names if len(matches := self._matches(name)) == 1})

    def _matches(self, name: str, exact: bool = False, taken: Container[object] = ()) -> list[str]:
        if _is_file(expected := self.expected(name)):
            return [expected]
        path = path_in(name)
        written = PureWindowsPath(_folded(path or name))  # It splits at both kinds of slash.
        files = self._by_name.get(written.name, [])
        if len(files) > _FEW and not (path and uploaded_name(path)):
            files = self._ending_alike(written)
        if path is None:
            files = [file for file in files if self._folders_agree(written, file, exact)]
            files = [file for file in files if str(file) not in taken or file.parent == self.folder]
        elif not files and (original := uploaded_name(path)):
            files = self._by_uploaded_name.get(_folded(original), [])
        else:
            files = self._nearest(written, files)
        if not files and path and name.startswith("file:") and _is_file(local := _local(path)):
            return [local]
        files = list(filter(is_image, files))
        # A name without an extension means the photograph, not the RAW file or PDF beside it.
        usual = [f for f in files if not has_raw_suffix(f.name) and f.suffix.lower() != ".pdf"]
        return list({identity(str(file)): str(file) for file in usual or files}.values())

    def _ending_alike(self, written: PurePath) -> list[Path]:
        """Those of a name's files whose folders end with the given ones, or are the end of them.

        A camera gives one name in every folder, and to try each for each row would take hours.
        """
        if not (index := self._by_end.setdefault(written.name, defaultdict(list))):
            for file in self._by_name[written.name]:
                folders = self._folders(file)
                index[True, folders].append(file)
                for cut in range(len(folders) + 1):
                    index[False, folders[cut:]].append(file)
        given = written.parent.parts[bool(written.anchor) :]
        keys = [(False, given), *((True, given[cut + 1 :]) for cut in range(len(given)))]
        return [file for key in keys for file in index.get(key, ())]

    def _folders(self, file: Path) -> tuple[str, ...]:
        depth = len(self.folder.parts) if file.is_relative_to(self.folder) else 1  # another drive
        return tuple(map(_folded, file.parts[depth:-1]))

    def _folders_agree(self, written: PurePath, file: Path, exact: bool) -> bool:
        given, actual = written.parent.parts, self._folders(file)
        if exact or not self.images:
            return given == actual
        # A full path from another computer ends with ours; any other is the end of ours.
        longer, end = (given, actual) if written.root else (actual, given)
        return longer[len(longer) - len(end) :] == end

    def _nearest(self, address: PurePath, files: list[Path]) -> list[Path]:
        """An address starts at a root that we do not know, above our folder or within it."""
        given = address.parent.parts[bool(address.anchor) :]
        by_overlap = defaultdict(list)
        for file in files:
            pairs = list(zip(given[::-1], self._folders(file)[::-1], strict=False))
            if all(theirs == ours for theirs, ours in pairs) or uploaded_name(address.as_posix()):
                by_overlap[len(pairs)].append(file)
        return by_overlap[max(by_overlap, default=0)]

    @cached_property
    def _by_uploaded_name(self) -> dict[str, list[Path]]:
        files: dict[str, list[Path]] = defaultdict(list)
        for name, namesakes in self._by_name.items():
            files[as_uploaded(name)] += namesakes
        return files

    @cached_property
    def _by_number(self) -> dict[tuple[str, ...], list[re.Match[str]]]:
        names = defaultdict(list)
        for number in filter(None, map(_NUMBER.fullmatch, self._by_name)):
            names[_value(number)].append(number)
        return names

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        """Every file, under its name with and without the extension."""
        files = defaultdict(list)
        for file in (f for folder in self.within for f in files_under(folder, quietly=True)):
            for name in {file.name, file.stem}:
                files[_folded(name)].append(file)
        return files


def _value(number: re.Match[str]) -> tuple[str, ...]:
    whole, decimals, suffix = number.groups("")
    return whole.lstrip("0"), decimals.rstrip("0"), suffix.casefold()


def _has_folder(name: str) -> bool:
    return bool(re.search(r"(?<!^\.)[/\\]", name))  # ./1.jpg has none


def _local(path: str) -> str:
    """The path in a file's address has a slash before its drive."""
    return re.sub(r"^/(?=[A-Za-z]:)", "", path)


def _is_any_file(paths: Iterable[str | None]) -> bool:
    return any(path and _is_file(path) for path in paths)


def _is_file(path: StrPath) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (pathlib raises on a name that is too long)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", as_seen(name).strip().casefold())

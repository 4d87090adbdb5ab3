"""Finding the files that a table or a split file names."""

import itertools
import os
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath, PureWindowsPath

from shotfit.common.errors import ShotfitError, either, listed
from shotfit.common.files import StrPath
from shotfit.common.labels import as_seen
from shotfit.datasets.exports import as_uploaded, path_in, uploaded_name
from shotfit.images.fingerprints import around, follow, last_starts
from shotfit.images.formats import has_raw_suffix, is_image
from shotfit.images.walking import files_under, identity, respelled, starts_of
from shotfit.predictions.rows import REVIEWED, SAMPLED
from shotfit.tabular.writing import as_file_name


class _NoneFoundError(ShotfitError):
    """No name leads to a file."""


def locate(
    names: Sequence[str], table: Path, images: Path | None, folders: Sequence[str] = ()
) -> list[str]:
    """A path for each name, under `images` or else beside the table.

    A name that matches no file keeps its place, to be reported as unreadable. `folders`, one
    for each name, is a column that may say where the files are, or may mean something else.
    """
    root = _Root(_checked(images) or table.parent, table, search_deeper=images is not None)
    if any(folders):
        joined = [
            str(PureWindowsPath(folder, name)).replace("\\", "/")
            for folder, name in zip(folders, names, strict=True)
        ]
        names = root.likelier(joined, names)
    paths = [name for name in names if PureWindowsPath(name).parent.parts and not path_in(name)]
    exact = root.rebased(paths) if images else {}
    found = {name: root.find(exact.get(name, name), name in exact) for name in paths}
    # A file that one row names with its folder is not what a bare name means.
    taken = set(found.values())
    found |= {name: root.find(name, taken=taken) for name in names if name not in found}
    if not any(found.values()):
        raise _none_found(table, names[0], f"is in {root.folder}")
    return [found[name] or root.expected(exact.get(name, name)) for name in names]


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
        raise _none_found(table, names[0], "is found. Paths start from where predict ran")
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


def _none_found(table: Path, name: str, where: str) -> ShotfitError:
    return _NoneFoundError(
        f"None of the images that {table} names, such as '{name}', {where}. "
        + either("Give their folder with --images.", "Move it beside them, or write whole paths.")
    )


class _Root:
    def __init__(self, folder: Path, table: Path, search_deeper: bool) -> None:
        self.folder = folder
        self.table = table
        self.search_deeper = search_deeper

    def rebased(self, paths: Sequence[str]) -> dict[str, str]:
        """The paths from this folder, if it stands for a folder that they all start with."""
        parts = [PureWindowsPath(path).parts for path in paths]
        shared = len(os.path.commonprefix([each[:-1] for each in parts]))  # noqa: RUF071 (of parts)
        is_whole = all(PureWindowsPath(path).anchor for path in paths)
        if is_whole and 2 * sum(map(_is_file, paths)) >= len(paths):
            return {path: path for path in paths}
        for cut in range(is_whole, shared + 1):
            ends = ["/".join(each[cut:]) for each in parts] if cut else paths
            folders = {Path(self.expected(end)).parent for end in ends}
            if 2 * sum(map(os.path.isdir, folders)) >= len(folders):
                is_deeper = cut and not is_whole and self._count(paths)
                return {} if is_deeper else dict(zip(paths, ends, strict=True))
        return {}

    def expected(self, name: str) -> str:
        return str(self.folder / name.replace("\\", "/"))

    def likelier(self, *readings: Sequence[str]) -> Sequence[str]:
        """The first whose files are all where it says, or else the one that finds the most."""
        for names in readings:
            is_distinct = len(set(names)) == len(set(readings[0]))
            if is_distinct and all(_is_file(self.expected(name)) for name in names):
                return names
        return max(readings, key=self._count)

    def _count(self, names: Sequence[str]) -> int:
        """How many files the names lead to without doubt."""
        return len({matches[0] for name in names if len(matches := self._matches(name)) == 1})

    def find(self, name: str, exact: bool = False, taken: Container[object] = ()) -> str | None:
        if len(matches := self._matches(name, exact, taken)) > 1:
            raise ShotfitError(
                f"'{name}' in {self.table} could be any of {listed(matches)}. "
                "Write its folder and extension in the table."
            )
        return matches[0] if matches else None

    def _matches(self, name: str, exact: bool = False, taken: Container[object] = ()) -> list[str]:
        if _is_file(self.expected(name)):
            return [self.expected(name)]
        path = path_in(name)
        written = PureWindowsPath(_folded(path or name))  # It splits at both kinds of slash.
        files = self._by_name.get(written.name, [])
        if path is None:
            files = [file for file in files if self._folders_agree(written, file, exact)]
            files = [file for file in files if str(file) not in taken or file.parent == self.folder]
        elif not files and (original := uploaded_name(path)):
            files = self._by_uploaded_name.get(_folded(original), [])
        else:
            files = self._nearest(written, files)
        files = list(filter(is_image, files))
        # A name without an extension means the photograph, not the RAW file or PDF beside it.
        usual = [f for f in files if not has_raw_suffix(f.name) and f.suffix.lower() != ".pdf"]
        return list({identity(str(file)): str(file) for file in usual or files}.values())

    def _folders(self, file: Path) -> tuple[str, ...]:
        return tuple(map(_folded, file.parent.relative_to(self.folder).parts))

    def _folders_agree(self, written: PurePath, file: Path, exact: bool) -> bool:
        given, actual = written.parent.parts, self._folders(file)
        if exact or not self.search_deeper:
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
    def _by_name(self) -> dict[str, list[Path]]:
        """Every file, under its name with and without the extension."""
        files = defaultdict(list)
        for file in files_under(self.folder, quietly=True):
            for name in {file.name, file.stem}:
                files[_folded(name)].append(file)
        return files


def _is_any_file(paths: Iterable[str | None]) -> bool:
    return any(path and _is_file(path) for path in paths)


def _is_file(path: StrPath) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (pathlib raises on a name that is too long)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", as_seen(name).strip().casefold())

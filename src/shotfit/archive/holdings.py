"""What a sorted folder holds already, and which picture each copy is of."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from shotfit.archive.naming import Names
from shotfit.common.errors import ShotfitError, listed
from shotfit.datasets.folders import Placed
from shotfit.images.companions import companions, could_accompany, name_beside, stem_of
from shotfit.images.fingerprints import fingerprints
from shotfit.images.walking import listing
from shotfit.predictions.rows import Row, is_same_picture
from shotfit.tabular.writing import storable


class Held(NamedTuple):
    """A picture's copy. If the owner has moved it by hand, `moved_from` is its recorded place."""

    original: str
    sorted: str
    moved_from: str = ""

    @property
    def folder(self) -> str:
        return self.sorted.partition("/")[0]


class Holdings:
    """The folder's record beside its files. It refuses a folder that holds none of the pictures.

    Attributes:
        rowless: The places of the copies whose pictures have no row.
        matched: For each place in the record that is of a row's picture, that row.
    """

    def __init__(self, folder: Path, record: Sequence[Placed], rows: Sequence[Row]) -> None:
        self.folder, self.record = folder, record
        subfolders = listing(folder)[0] if record else []
        self.folders = [sub.name for sub in subfolders]
        self._present = {f"{sub.name}/{f.name}" for sub in subfolders for f in listing(sub)[1]}
        self._recorded = {line.sorted for line in record}
        self._places = defaultdict(list)
        for line in record:
            self._places[line.original, line.folder].append(line.sorted)

        paths = {as_recorded(row.path) for row in rows}
        pictures = [
            line
            for line in record
            if line.status or line.original in paths or not could_accompany(PurePath(line.sorted))
        ]
        self.matched = self._match(pictures, rows)
        if record and not self.matched:
            raise ShotfitError(
                f"{folder} was sorted from other predictions, and the two would mix: these have no "
                f"row for {listed([line.original for line in pictures], 3)}. Give a new folder."
            )
        unmatched = (line.sorted for line in pictures if line.sorted not in self.matched)
        self.rowless = list(filter(self.has, unmatched))

        self._lines: defaultdict[str, list[Held]] = defaultdict(list)
        moved = self._moved_by_hand([line for line in pictures if line.sorted in self.matched])
        for line in pictures:
            if row := self.matched.get(line.sorted):
                places = (
                    (moved[line.sorted], line.sorted) if line.sorted in moved else [line.sorted]
                )
                self._lines[row.path].append(Held(line.original, *places))
        self._shots = defaultdict(set)
        for line in pictures:
            self._shots[_shot(line.sorted)].add(_shot(line.original))
        copies = {folder / p: p for p in (*(line.sorted for line in pictures), *moved.values())}
        self._beside = {
            copies[copy]: [f"{file.parent.name}/{file.name}" for file in files]
            for copy, files in companions(copies).items()
        }

    def has(self, place: str) -> bool:
        return place in self._present

    def lines_of(self, row: Row) -> list[Held]:
        return self._lines.get(row.path, [])

    def beside(self, copy: Held) -> list[str]:
        """The files that are named after it, whoever put them there."""
        return self._beside[copy.sorted]

    def beside_all_but(self, copies: Collection[str]) -> set[str]:
        others = (
            files for copy, files in self._beside.items() if copy not in copies and self.has(copy)
        )
        return {file for files in others for file in files}

    def copies(self, copy: Held, picture: Path, others: Iterable[Path]) -> dict[Path, str]:
        """The place of a picture's copy, and those that its companions have beside that."""
        found, name = {picture: copy.sorted}, PurePath(copy.sorted).name
        start = f"{copy.folder}/{stem_of(PurePath(name))}."
        for file in others:
            usual = f"{copy.folder}/{name_beside(file, picture, name)}"
            path = as_recorded(path_beside(file, picture, copy.original))
            recorded = self._places.get((path, copy.folder), ())
            if own := [place for place in recorded if place == usual or place.startswith(start)]:
                found[file] = own[0]
            elif usual in self._recorded:  # under the name that its original had
                is_shared = len(self._shots[_shot(copy.sorted)]) > 1
                if usual.startswith(copy.sorted) or not is_shared:
                    found[file] = usual
            elif self.has(usual):  # The owner's program has made one.
                found[file] = usual
        return found

    def names(self) -> dict[str, Names]:
        """Each folder's names, with those that are in use taken."""
        names: defaultdict[str, Names] = defaultdict(Names)
        for place in self._present | self._recorded:
            folder, _, name = place.partition("/")
            names[folder].take(name)
        return names

    def _match(self, lines: Sequence[Placed], rows: Sequence[Row]) -> dict[str, Row]:
        """By path if the picture is the same, and else by the picture: it has been renamed."""
        marks = {row.fingerprint for row in rows}
        unmarked = [line.sorted for line in lines if not line.fingerprint]  # formats 1 and 2
        found = zip(unmarked, fingerprints(str(self.folder / p) for p in unmarked), strict=True)
        of_copies = {place: mark for place, mark in found if mark in marks}
        by_path, matched = {as_recorded(row.path): row for row in rows}, {}
        renamed = defaultdict[str, dict[str, list[str]]](dict)
        for line in lines:
            mark, row = of_copies.get(line.sorted, line.fingerprint), by_path.get(line.original)
            if row and is_same_picture(row.fingerprint, mark):
                matched[line.sorted] = row
            elif mark:
                renamed[mark].setdefault(line.original, []).append(line.sorted)
        taken = {row.path for row in matched.values()}
        for row in sorted(rows, key=lambda row: row.path, reverse=True):
            if row.path not in taken and renamed.get(row.fingerprint):
                matched |= dict.fromkeys(renamed[row.fingerprint].popitem()[1], row)
        return matched

    def _moved_by_hand(self, lines: Sequence[Placed]) -> dict[str, str]:
        """For a copy that is gone from its place, the file in another folder that it now is."""
        gone = [line for line in lines if not self.has(line.sorted)]
        strays = sorted(self._present - self._recorded) if gone else []
        marks = fingerprints(str(self.folder / place) for place in strays)
        by_mark = defaultdict(list)
        for place, mark in zip(strays, marks, strict=True):
            by_mark[mark or None].append(place)
        holders = ((line, by_mark[self.matched[line.sorted].fingerprint]) for line in gone)
        return {line.sorted: places.pop() for line, places in holders if places}


def _shot(path: str) -> str:
    return path.removesuffix(PurePath(path).suffix)


def path_beside(companion: Path, picture: Path, path: str) -> str:
    """The path that it had when the picture was at `path`, by which the record knows it."""
    if (then := PurePath(path)).name == picture.name:
        return str(then.with_name(companion.name))
    return str(then.with_name(name_beside(companion, picture, then.name)))


def as_recorded(path: str) -> str:
    return storable(path).decode()

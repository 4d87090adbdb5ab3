"""Choosing each file's place in a sorted folder, and what must move there to keep it true."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

from shotfit.archive.holdings import Held, Holdings, path_beside
from shotfit.archive.naming import Names, portable
from shotfit.common.errors import ShotfitError, listed, warn
from shotfit.common.labels import NONE_OF_THESE
from shotfit.datasets.folders import UNSURE
from shotfit.images.companions import as_compared, companions, name_beside, stem_of
from shotfit.images.formats import has_raw_suffix
from shotfit.predictions.rows import Row


class Filing(NamedTuple):
    """One file and where it goes.

    Attributes:
        path: The file, spelled as in the rows.
        original: Its absolute path.
        place: Its folder and name within the sorted folder, joined by a slash.
        is_companion: Whether it has no label of its own, and goes with a picture that has.
    """

    path: str
    original: Path
    place: str
    is_companion: bool = False


@dataclass
class Plan:
    """Places are within the sorted folder.

    Attributes:
        filings: A picture comes after its companions, so that one that has moved has left none.
        sources: For a filing's place, the earlier copy that moves there.
        extras: The files beside a copy that have no original: where each is, and where it goes.
        surplus: Copies that no label asks for any more, each after the files beside it, with their
            originals if they have any.
        by_hand: Pictures that the owner has moved to another class, at the places that they chose.
    """

    filings: list[Filing] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    extras: list[tuple[str, str, Row]] = field(default_factory=list)
    surplus: list[tuple[dict[str, Path | None], Row]] = field(default_factory=list)
    by_hand: list[Filing] = field(default_factory=list)


class _Copy(NamedTuple):
    """A picture in one class's folder: where it is there already, and where it comes from."""

    row: Row
    folder: str
    staying: Held | None
    source: Held | None


def plan(rows: Sequence[Row], files: Mapping[str, Path], held: Holdings) -> Plan:
    """A place for each readable image and its companions, whatever the order of the rows."""
    rows = sorted((row for row in rows if row.status != "error"), key=lambda row: row.path)
    folders = _folders(rows, held)
    _warn_of_parted_twins(rows, files, folders)
    return _Planner(rows, files, folders, held).plan


class _Planner:
    def __init__(
        self,
        rows: Sequence[Row],
        files: Mapping[str, Path],
        folders: Mapping[str, Sequence[str]],
        held: Holdings,
    ) -> None:
        self.plan, self._files, self._held = Plan(), files, held
        self._others = _companions([files[row.path] for row in rows])
        self._names = defaultdict(Names, held.names())
        self._surplus: list[tuple[Row, Held]] = []
        copies = [copy for row in rows for copy in self._copies(row, folders[row.path])]

        # A file may lie beside two pictures. It goes with the first, and leaves none that stays.
        self._claimed = {p for c in copies for p in self._places(c.row, c.staying).values()}
        leaving = [*(copy.source for copy in copies), *(line for _, line in self._surplus)]
        self._settled = held.beside_all_but({line.sorted for line in leaving if line})
        named = [pair for members in self._sets(copies) for pair in self._file(members)]
        for copy, name in named:
            self._add_extras(copy, name)
        for row, line in self._surplus:
            originals = {place: file for file, place in self._places(row, line).items()}
            places = *self._free_to_leave(line), line.sorted
            self.plan.surplus.append(({place: originals.get(place) for place in places}, row))

    def _copies(self, row: Row, folders: Sequence[str]) -> Iterator[_Copy]:
        """One for each folder. One in a wrong folder moves to another, or is surplus."""
        lines, has = self._held.lines_of(row), self._held.has
        wrong = [line for line in lines if line.folder not in folders and has(line.sorted)]
        if astray := [line.sorted for line in wrong if line.moved_from]:
            self.plan.by_hand += [Filing(row.path, self._files[row.path], p) for p in astray]
            return
        for folder in folders:
            own = (line for line in lines if line.folder == folder)
            staying, source = max(own, key=lambda line: has(line.sorted), default=None), None
            if staying and staying.moved_from:  # Its sidecars have yet to follow.
                source = Held(staying.original, staying.moved_from)
            elif wrong and not (staying and has(staying.sorted)):
                source = wrong.pop()
            yield _Copy(row, folder, staying, source)
        self._surplus += [(row, line) for line in wrong]

    def _sets(self, copies: Iterable[_Copy]) -> Iterable[list[_Copy]]:
        """The pictures of one shot in one folder, which are named together to stay a set."""
        sets, namesakes = defaultdict(list), Counter[tuple[Path, str, str]]()
        for copy in copies:
            picture = self._files[copy.row.path]
            namesakes[same := (picture.parent, as_compared(picture.name), copy.folder)] += 1
            sets[_shot(picture), copy.folder, namesakes[same]].append(copy)
        return sets.values()

    def _file(self, members: Sequence[_Copy]) -> list[tuple[_Copy, str]]:
        """Plan the filings of a set, and give the names of its pictures."""
        folder, has = members[0].folder, self._held.has
        paths = {self._files[copy.row.path]: copy.row.path for copy in members}
        pictures, had, sources = set(paths), dict[Path, str](), dict[Path, str]()
        for row, _, staying, source in members:
            for other in self._others[picture := self._files[row.path]]:
                paths.setdefault(other, path_beside(other, picture, row.path))
            had |= self._places(row, staying)
            sources |= self._places(row, source)
        names = self._names[folder].files({f: had.get(f, "").partition("/")[2] for f in paths})
        for file in reversed(paths):
            old, new = sources.get(file, ""), f"{folder}/{names[file]}"
            self.plan.filings.append(Filing(paths[file], file, new, file not in pictures))
            if has(old) and old not in self._claimed and not has(new):
                self._claimed.add(old)
                self.plan.sources[new] = old
        return [(copy, names[self._files[copy.row.path]]) for copy in members]

    def _add_extras(self, copy: _Copy, name: str) -> None:
        row, folder, staying, source = copy
        if staying:
            extras = [place for place in self._held.beside(staying) if place not in self._claimed]
            self._claimed.update(extras)
            self.plan.extras += [(place, place, row) for place in extras]
        if source:
            for place in self._free_to_leave(source):
                new = name_beside(PurePath(place), PurePath(source.sorted), name)
                self.plan.extras.append((place, f"{folder}/{self._names[folder].spare(new)}", row))

    def _free_to_leave(self, line: Held) -> list[str]:
        beside = self._held.beside(line)
        free = [p for p in beside if p not in self._claimed and p not in self._settled]
        self._claimed.update(free)
        return free

    def _places(self, row: Row, line: Held | None) -> dict[Path, str]:
        picture = self._files[row.path]
        return self._held.copies(line, picture, self._others[picture]) if line else {}


def _shot(file: Path) -> tuple[Path, str]:
    """Its folder, and the name that the files of one exposure share before their extensions."""
    return file.parent, as_compared(stem_of(file))


def _companions(pictures: Sequence[Path]) -> dict[Path, list[Path]]:
    """Of pictures whose names differ only in case, a file goes with the one that it spells."""
    found, rivals = companions(pictures), defaultdict(list)
    for picture in found:
        rivals[picture.parent, as_compared(picture.name)].append(picture)
    for alike in (alike for alike in rivals.values() if alike[1:]):
        for file in {file for picture in alike for file in found[picture]}:
            shared = {own: len(os.path.commonprefix([own.name, file.name])) for own in alike}  # noqa: RUF071
            for picture in (own for own in alike if shared[own] < max(shared.values())):
                found[picture] = [other for other in found[picture] if other != file]
    return found


def _folders(rows: Sequence[Row], held: Holdings) -> dict[str, list[str]]:
    """The folders of each row, by its path. A class keeps the one that it has."""
    labels = {row.path: _labels(row) for row in rows}
    pairs = Counter(
        (label, line.folder)
        for row in rows
        for line in held.lines_of(row)
        for label in labels[row.path]
    )
    top, by_label, taken = Names(), dict[str, str](), {UNSURE}
    top.take(UNSURE)
    for (label, folder), _ in pairs.most_common():
        is_its = re.fullmatch(rf"{re.escape(portable(label))}( \(\d+\))?", folder)
        if is_its and label not in by_label and folder not in taken:
            taken.add(by_label.setdefault(label, top.take(folder)))
    # A label that is a valid name keeps it, before any other is changed into it.
    new = {label for own in labels.values() for label in own} - set(by_label)
    present = {as_compared(folder): folder for folder in held.folders}
    for label in sorted(new, key=lambda label: (portable(label) != label, label)):
        by_label[label] = present.get(as_compared(folder := top.folder(label)), folder)
    _refuse_other_classes({line.folder for line in held.record}, {*by_label.values()}, held.folder)
    return {path: [by_label[label] for label in own] or [UNSURE] for path, own in labels.items()}


def _labels(row: Row) -> list[str]:
    """That a picture has no class is an answer too, and must not lie among the open questions."""
    if row.has_class:
        return list(map(str, row.labels))
    return [NONE_OF_THESE] if row.status in ("ok", "known") and row.reason != "partial" else []


def _refuse_other_classes(before: set[str], now: set[str], into: Path) -> None:
    """Another field's labels are no corrections, and must not take its folders apart."""
    before, now = before - {UNSURE, NONE_OF_THESE}, now - {NONE_OF_THESE}
    if len(before) > 1 and len(now) > 1 and not before & now:
        raise ShotfitError(
            f"{into} was sorted by other classes, such as {listed(sorted(before)[:2])}, and shares "
            "none with these labels. Give a new folder."
        )


def _warn_of_parted_twins(
    rows: Sequence[Row], files: Mapping[str, Path], folders: Mapping[str, Iterable[str]]
) -> None:
    ways = defaultdict(set)
    for row in rows:
        ways[_shot(files[row.path])].add(frozenset(folders[row.path]))
    raws = (row.path for row in rows if has_raw_suffix(row.path))
    if parted := [raw for raw in raws if len(ways[_shot(files[raw])]) > 1]:
        warn(
            "These RAW files are filed apart from the pictures of the same name, since their own "
            f"rows say otherwise: {listed(parted)}. Give both one label to keep them together."
        )

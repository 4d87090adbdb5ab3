"""Choosing each file's place in a sorted folder, and what must move there to keep it true."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

from shotfit.archive.holdings import Held, Holdings, path_beside
from shotfit.archive.naming import Names, portable
from shotfit.common.errors import ShotfitError, listed, warn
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
    folders, result = _folders(rows, held), Plan()
    _warn_of_parted_twins(rows, files, folders)
    others = _companions([files[row.path] for row in rows])
    copies, surplus = list[_Copy](), []
    for row in rows:
        lines, wanted = held.lines_of(row), folders[row.path]
        if astray := [line for line in lines if line.moved_from and line.folder not in wanted]:
            result.by_hand += [Filing(row.path, files[row.path], line.sorted) for line in astray]
            continue
        staying = {line.folder: line for line in lines if line.folder in wanted}
        spare = [line for line in lines if line.folder not in wanted and held.has(line.sorted)]
        for folder in wanted:
            is_there = folder in staying and held.has(staying[folder].sorted)
            source = spare.pop() if spare and not is_there else None
            if (
                is_there and (line := staying[folder]).moved_from
            ):  # Its sidecars have yet to follow.
                source = Held(line.original, line.moved_from)
            copies.append(_Copy(row, folder, staying.get(folder), source))
        surplus += [(row, line) for line in spare]

    def copies_by(row: Row, line: Held | None) -> dict[Path, str]:
        picture = files[row.path]
        return held.copies(line, picture, others[picture]) if line else {}

    # The files of one shot in one folder are named together, so that they stay a set.
    sets, namesakes = defaultdict(list), Counter[tuple[Path, str, str]]()
    for copy in copies:
        picture = files[copy.row.path]
        namesakes[same := (picture.parent, as_compared(picture.name), copy.folder)] += 1
        sets[_shot(picture), copy.folder, namesakes[same]].append(copy)
    names = defaultdict(Names, held.names())
    claimed = {place for copy in copies for place in copies_by(copy.row, copy.staying).values()}
    leaving = {copy.source.sorted for copy in copies if copy.source}
    settled = held.beside_all_but(leaving | {line.sorted for _, line in surplus})
    placed = []
    for (_, folder, _), members in sets.items():
        paths = {files[copy.row.path]: copy.row.path for copy in members}
        pictures, had, sources = set(paths), dict[Path, str](), dict[Path, str]()
        for row, _, staying, source in members:
            for other in others[files[row.path]]:
                paths.setdefault(other, path_beside(other, files[row.path], row.path))
            had |= copies_by(row, staying)
            sources |= copies_by(row, source)
        named = names[folder].files({file: had.get(file, "").partition("/")[2] for file in paths})
        for file in reversed(paths):
            place = f"{folder}/{named[file]}"
            result.filings.append(Filing(paths[file], file, place, file not in pictures))
            source_place = sources.get(file, "")
            if held.has(source_place) and source_place not in claimed and not held.has(place):
                claimed.add(source_place)
                result.sources[place] = source_place
        placed += [(copy, named[files[copy.row.path]]) for copy in members]

    for (row, folder, staying, source), name in placed:
        for place in held.beside(staying) if staying else ():
            if place not in claimed:
                claimed.add(place)
                result.extras.append((place, place, row))
        for place in held.beside(source) if source else ():
            if source and place not in claimed and place not in settled:
                claimed.add(place)
                new = names[folder].spare(
                    name_beside(PurePath(place), PurePath(source.sorted), name)
                )
                result.extras.append((place, f"{folder}/{new}", row))
    for row, line in surplus:
        originals = {place: file for file, place in copies_by(row, line).items()}
        own = (p for p in held.beside(line) if p not in claimed and p not in settled)
        result.surplus.append(({p: originals.get(p) for p in (*own, line.sorted)}, row))
    return result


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
    labels = {row.path: [*map(str, row.labels)] if row.has_class else [] for row in rows}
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


def _refuse_other_classes(before: set[str], now: set[str], into: Path) -> None:
    """Another field's labels are no corrections, and must not take its folders apart."""
    if len(before := before - {UNSURE}) > 1 and len(now) > 1 and not before & now:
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

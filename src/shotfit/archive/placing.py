"""Choosing each file's place in a sorted folder, in keeping with those that it holds already."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from shotfit.archive.naming import Names, as_compared, portable, stem_of
from shotfit.common.errors import ShotfitError, listed, warn
from shotfit.common.labels import is_none_of_these
from shotfit.datasets.folders import UNSURE, Placed
from shotfit.images.formats import has_image_suffix, has_raw_suffix, is_image
from shotfit.images.walking import listing
from shotfit.predictions.rows import Row, is_same_picture
from shotfit.tabular.writing import storable

Shot = tuple[Path, str]
"""A folder, and the name that the files of one exposure share before their extensions."""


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


def plan(
    rows: Sequence[Row], files: Mapping[str, Path], earlier: Sequence[Placed], into: Path
) -> list[Filing]:
    """A place for each readable image and its companions, whatever the order of the rows."""
    folders = _folders(rows, earlier, into)
    own = [
        Filing(row.path, files[row.path], folders[row.path])
        for row in sorted(rows, key=lambda row: row.path)
        if row.status != "error"
    ]
    _warn_of_parted_twins(own)
    others = companions([filing.original for filing in own])
    # The files of one shot in one folder are named together, so that they stay a set.
    sets: defaultdict[tuple[Shot, str], dict[Path, Filing]] = defaultdict(dict)
    for filing in own:
        path, original, folder, _ = filing
        members = sets[shot_of(original), folder]
        members[original] = filing
        for other in others[original]:
            beside = _as_in_rows(other, original, PurePath(path))
            members.setdefault(other, Filing(beside, other, folder, is_companion=True))

    names: defaultdict[str, Names] = defaultdict(Names)
    given = {(line.original, line.folder): line.sorted.partition("/")[2] for line in earlier}
    for (_, folder), name in given.items():
        names[folder].take(name)
    filings = []
    for (_, folder), members in sets.items():
        had = {file: given.get((as_recorded(f.path), folder)) for file, f in members.items()}
        for file, name in names[folder].files(had).items():
            filings.append(members[file]._replace(place=f"{folder}/{name}"))
    return filings


def _as_in_rows(companion: Path, picture: Path, path: PurePath) -> str:
    """The path that it had when the picture was at `path`, by which the record knows it."""
    if path.name == picture.name:
        return str(path.with_name(companion.name))
    return str(path.with_name(stem_of(path) + companion.name[len(stem_of(picture)) :]))


def shot_of(file: Path) -> Shot:
    return file.parent, as_compared(stem_of(file))


def could_accompany(file: PurePath) -> bool:
    """Whether the name may be a companion's. Any other picture stands by itself."""
    return has_raw_suffix(file.name) or not has_image_suffix(file.name)


def companions(pictures: Collection[Path]) -> dict[Path, list[Path]]:
    """For `IMG_1.jpg`, files such as `IMG_1.xmp`, `IMG_1.jpg.json` and `IMG_1.CR3`."""
    own = set(pictures)
    by_shot = defaultdict(list)
    for folder in filter(Path.is_dir, {picture.parent for picture in own}):
        for file in listing(folder)[1]:
            if file not in own and could_accompany(file):
                by_shot[shot_of(file)].append(file)

    def named_after(file: Path, name: str) -> list[Path]:
        found = by_shot.get((file.parent, as_compared(name)), [])
        # A picture's thumbnail (.THM) is a JPEG within, but belongs to it all the same.
        return [
            f
            for f in found
            if has_raw_suffix(f.name) or f.suffix.lower() == ".thm" or not is_image(f)
        ]

    result = {}
    for picture in pictures:
        twins = named_after(picture, stem_of(picture))
        longer = (other for file in (picture, *twins) for other in named_after(file, file.name))
        result[picture] = list(dict.fromkeys([*twins, *longer]))
    return result


def as_recorded(path: str) -> str:
    return storable(path).decode()


def _folders(rows: Sequence[Row], earlier: Sequence[Placed], into: Path) -> dict[str, str]:
    """The folder of each row, by its path."""
    kept = _earlier_folders(rows, earlier, into)
    top = Names()
    for folder in {UNSURE, *(line.folder for line in earlier)}:
        top.take(folder)
    by_label = {str(row.label): kept[row] for row in kept if row.has_class}
    # A label that is a valid name keeps it, before any other is changed into it.
    new = {str(row.label) for row in rows if row.has_class} - set(by_label)
    for label in sorted(new, key=lambda label: (portable(label) != label, label)):
        by_label[label] = top.folder(label)
    return {
        row.path: kept.get(row) or (by_label[str(row.label)] if row.has_class else UNSURE)
        for row in rows
    }


def _earlier_folders(rows: Sequence[Row], earlier: Sequence[Placed], into: Path) -> dict[Row, str]:
    """Where rows were filed before. Refuses a folder in which any would now be in a wrong class."""
    by_path = {as_recorded(row.path): row for row in rows}
    kept: dict[Row, str] = {}
    strays = set()
    for line in earlier:
        if (row := by_path.get(line.original)) is None:
            if not could_accompany(PurePath(line.original)):
                strays.add(line.original)
        elif _suits(row, line.folder) and is_same_picture(row.fingerprint, line.fingerprint):
            kept[row] = line.folder
        elif row.status != "error":
            strays.add(line.original)
    if strays or (earlier and not any(line.original in by_path for line in earlier)):
        raise ShotfitError(
            f"{into} was sorted from other predictions, and the two would mix: these have no row, "
            "another label or another picture for "
            f"{listed(sorted(strays) or [earlier[0].original], 3)}. Give a new folder."
        )
    return kept


def _suits(row: Row, folder: str) -> bool:
    if not row.has_class:  # In format 1, "none of these" was a class like any other.
        return folder == UNSURE or (is_none_of_these(row.label) and is_none_of_these(folder))
    numbered = rf"{re.escape(portable(str(row.label)))}( \(\d+\))?"
    return folder != UNSURE and bool(re.fullmatch(numbered, folder))


def _warn_of_parted_twins(filings: Sequence[Filing]) -> None:
    folders = defaultdict(set)
    for filing in filings:
        folders[shot_of(filing.original)].add(filing.place)
    raws = (filing for filing in filings if has_raw_suffix(filing.path))
    if parted := [raw.path for raw in raws if len(folders[shot_of(raw.original)]) > 1]:
        warn(
            "These RAW files are filed apart from the pictures of the same name, since their own "
            f"rows say otherwise: {listed(parted)}. Give both one label to keep them together."
        )

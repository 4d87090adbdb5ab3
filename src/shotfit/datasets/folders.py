"""Labelled images from a folder of class folders, or from a folder of such splits.

A folder that `sort` filled keeps a record, which tells the model's guesses from a person's labels.
"""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from shotfit.common.errors import ShotfitError, UnreadableImageError, either, flag, listed, warn
from shotfit.datasets.catalogues import NoHeaderError, read_catalogue
from shotfit.datasets.dataset import Dataset, Entry, gather, gather_keywords
from shotfit.datasets.exports import table_in
from shotfit.datasets.spellings import unlabelled, warn_of_twins
from shotfit.datasets.splits import Split, missing_split, split_named, split_within
from shotfit.images.cloud import is_in_cloud
from shotfit.images.decoding import content_digest, name_of
from shotfit.images.fingerprints import fingerprints
from shotfit.images.formats import is_image
from shotfit.images.walking import SORT_RECORD, Sieve, identities, listing
from shotfit.tabular.text import cannot_read, loose
from shotfit.tabular.writing import records_as_written

UNSURE = "unsure"  # where `sort` puts the pictures whose class is still open

# A folder and a name that lead nowhere else, whoever has edited the record.
_PLACE = re.compile(r"[^./\\:\0][^/\\:\0]*/[^./\\:\0][^/\\:\0]*")


class Placed(NamedTuple):
    """A line of the record. A companion's has no status or fingerprint.

    `digest` is of the copy as it was made. Formats 1 and 2 have only the first two.
    """

    original: str
    sorted: str
    status: str = ""
    fingerprint: str = ""
    digest: str = ""

    @property
    def folder(self) -> str:
        return self.sorted.partition("/")[0]


def read_folder(
    root: Path,
    split: Split,
    columns: tuple[str, str] | None,
    encoding: str | None,
    guesses: bool,
    cache: bool,
    *,
    multi_label: bool = False,
    classes: Collection[str] = (),
) -> Dataset:
    folder = _unwrapped(_split_folder(_unwrapped(root), split))
    subfolders, files = listing(folder)
    sieve = Sieve()
    members = {sub.name: list(sieve.under(sub, folder)) for sub in subfolders}
    strays = [file.name for file in sieve.images(files)]
    has_classes = sum(map(bool, members.values())) > 1
    if (table := table_in(folder) or table_in(root)) and has_classes:
        warn(f"The labels are the names of the folders in {folder}. To use {table}, give that.")
    elif table:
        try:
            reading = None, columns, encoding, (), guesses, cache
            data = read_catalogue(table, split, *reading, multi_label=multi_label, classes=classes)
            return _within(folder, data)
        except NoHeaderError:
            if not any(members.values()):  # Beside a class folder, it may only hold captions.
                raise
    if not any(members.values()):
        found = "images, but none in a class folder" if strays else "no images"
        raise ShotfitError(
            f"{folder} holds {found}. Put each class's images in a folder named after it, "
            f"such as {folder / 'cat'}, or give a table of images and labels. "
            f"{sieve.summary()}".strip()
        )
    if strays:
        warn(f"Skipped {listed(strays)} in {folder}: only images in a class folder have a label.")
    if empty := [name for name, images in members.items() if not images]:
        warn(f"Skipped {listed(empty)} in {folder}: a class folder needs at least one image.")
    if passed_over := sieve.summary():
        warn(passed_over)
    if os.path.lexists(folder / SORT_RECORD):
        members.pop(UNSURE, None)
    for name in unlabelled(members.keys() - empty, folder):
        del members[name]
    labels = {str(image): name for name in members for image in members[name]}
    guessed = unchecked(labels, cache)
    firsts = first_copies(labels) if multi_label else {}  # `sort` files a copy under each keyword.
    if guessed and not guesses:
        advice = (
            f"'shotfit sort' filed {len(guessed):,} pictures in {folder} by a model's guesses, not "
            f"answers of yours. If you have checked them all, delete its {SORT_RECORD}. To learn "
            f"from them as they are, give fit {either('--guesses', 'guesses=True')}."
        )
        if not (labels := {file: name for file, name in labels.items() if file not in guessed}):
            raise ShotfitError(advice)
        warn(f"{advice} They are left out.")
    entries = [Entry(file, name, file in guessed, bool(guessed)) for file, name in labels.items()]
    if multi_label:
        # Moving one copy by hand says nothing of the keywords under which the others were guessed.
        unseen = {firsts[file] for file in guessed}
        entries = [own._replace(file=firsts[own.file]) for own in entries]
        return gather_keywords(
            own._replace(is_partial=not own.is_guess and own.file in unseen) for own in entries
        )
    if split == "train":
        warn_of_twins(set(labels.values()), folder)
    return gather(_in_one_class(entries, folder), folder)


def _in_one_class(entries: list[Entry], folder: Path) -> list[Entry]:
    """Without a file that links put in several class folders, of which none is the last word."""
    files, classes = dict(identities(entry.file for entry in entries)), defaultdict(set)
    for entry in entries:
        classes[files[entry.file]].add(loose(entry.label))
    if shared := [entry.file for entry in entries if len(classes[files[entry.file]]) > 1]:
        warn(
            f"Skipped {listed(shared)} in {folder}: one file is in several class folders. Keep it "
            f"in one, or learn the folders as keywords with {flag('multi_label')}."
        )
    return [entry for entry in entries if len(classes[files[entry.file]]) == 1]


def first_copies(files: Iterable[str]) -> dict[str, str]:
    """For each file, the first that has the same bytes. Only likely copies are read whole."""

    def middle(file: str) -> bytes:
        with Path(file).open("rb") as content:
            content.seek(Path(file).stat().st_size // 2)
            return content.read(1024)

    firsts = {file: file for file in files}
    groups = [[file for file in firsts if not is_in_cloud(file)]]
    for mark in (os.path.getsize, middle, content_digest):
        alike = defaultdict(list)
        for number, group in enumerate(groups):
            for file in group:
                with suppress(OSError, UnreadableImageError):
                    if found := mark(file):
                        alike[number, found].append(file)
        groups = [group for group in alike.values() if len(group) > 1]
    return firsts | {file: group[0] for group in groups for file in group}


def read_record(folder: Path) -> list[Placed]:
    """What `sort` has filed in the folder."""
    record = folder / SORT_RECORD
    try:
        lines = [Placed(**cells) for cells in records_as_written(record)]
        if not all(_PLACE.fullmatch(line.sorted) for line in lines):
            raise ValueError(record)
    except OSError as error:
        raise cannot_read(record, error) from error
    except (TypeError, ValueError) as error:
        raise ShotfitError(
            f"{record} has been changed, so it no longer says what {folder} holds. Sort into a new "
            "folder."
        ) from error
    return lines


def unchecked(files: Iterable[str], cache: bool = True) -> set[str]:
    """Those of the files that `sort` put in their folders by a guess, or left as unsure.

    A picture that was known, or that somebody has added or moved to another class, is a person's.
    """

    @functools.cache
    def class_folder(folder: Path) -> Path | None:
        above = folder, *folder.parents[:-1]
        return next((each for each in above if os.path.lexists(each.parent / SORT_RECORD)), None)

    within: dict[Path, dict[str, str]] = defaultdict(dict)
    for file in files:
        if folder := class_folder(Path(os.path.realpath(Path(file).parent))):
            within[folder.parent][file] = folder.name
    guessed = set()
    for top, folders in within.items():
        lines, present = defaultdict(list), {UNSURE, *(sub.name for sub in listing(top)[0])}
        for line in (record := read_record(top)):
            for key in line.fingerprint, line.sorted.partition("/")[2]:
                lines[key].append(line)
        # Without fingerprints, an added picture cannot be told from a renamed one.
        unknown = [] if any(line.fingerprint for line in record) else [Placed("", "/")]
        for (file, name), mark in zip(folders.items(), fingerprints(folders, cache), strict=True):
            filed = (mark and lines.get(mark)) or lines.get(Path(file).name) or unknown
            # Renaming a class's folder checks none of its pictures.
            unmoved = [line for line in filed if line.folder == name or line.folder not in present]
            if name == UNSURE or any(line.status != "known" for line in unmoved):
                guessed.add(file)
    return guessed


def _within(folder: Path, data: Dataset) -> Dataset:
    """One table may list the images of every split."""
    inside = [Path(name_of(image)).is_relative_to(folder) for image in data.images]
    if not any(inside):
        raise ShotfitError(f"The table beside {folder} labels none of its images. Give the table.")
    return data.subset(index for index, is_inside in enumerate(inside) if is_inside)


def _unwrapped(folder: Path) -> Path:
    """Unpacking an archive often puts a folder within another of the same name."""
    subfolders, _ = listing(folder)
    if [sub.name for sub in subfolders] != [folder.absolute().name] or _holds_images(folder):
        return folder
    (inner,) = subfolders
    return inner if len(listing(inner)[0]) > 1 and not _holds_images(inner) else folder


def _split_folder(folder: Path, split: Split) -> Path:
    """The folder of that split, or the folder itself if it holds classes."""
    subfolders, _ = listing(folder)
    splits = _splits(subfolders)
    if len(splits) == 1:  # "train" is also a vehicle.
        (only,) = splits.values()
        if not table_in(only) and (_holds_images(only) or not listing(only)[0]):
            return folder
        if classes := [sub.name for sub in subfolders if sub != only and _holds_images(sub)]:
            raise ShotfitError(
                f"In {folder}, '{only.name}' could be a split, or a class like {listed(classes)}. "
                f"If it is a split, give {only}. If it is a class, put an image directly in it."
            )
    if splits and split not in splits:
        raise missing_split(folder, split, [sub.name for sub in splits.values()])
    return splits.get(split, folder)


def _splits(subfolders: list[Path]) -> dict[Split, Path]:
    """Longer names count only in pairs: seg_train with seg_test, not freight_train or test_tube."""
    families: dict[str, dict[Split, Path]] = defaultdict(dict)
    for sub in subfolders:
        if parts := split_within(sub.name):
            families[parts[1]].setdefault(parts[0], sub)
    plain = {name: sub for sub in subfolders if (name := split_named(sub.name))}
    if plain:
        return families[""] | plain
    paired = [family for family in families.values() if len(family) > 1]
    if len(paired) > 1:
        names = [sub.name for family in paired for sub in family.values()]
        raise ShotfitError(
            f"{subfolders[0].parent} holds several sets of splits: {listed(names, 6)}. "
            "Give the one folder to use."
        )
    return paired[0] if paired else {}


def _holds_images(folder: Path) -> bool:
    return any(map(is_image, listing(folder)[1]))

"""Filing images into a folder for each class. Originals are only ever read."""

import contextlib
import filecmp
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from shotfit.archive.placing import Filing, as_recorded, plan
from shotfit.archive.predictions import followed
from shotfit.common.errors import ShotfitError, flag, warn
from shotfit.common.files import (
    StrPath,
    cannot_write,
    draft_of,
    only_writer,
    remove_drafts,
    write_atomically,
)
from shotfit.datasets.folders import Placed, read_record
from shotfit.images.fingerprints import fingerprints
from shotfit.images.walking import SORT_RECORD, common_folders, listing
from shotfit.outputs import check_outside
from shotfit.predictions.rows import CHANGED, Row
from shotfit.tabular.text import cannot_read
from shotfit.tabular.writing import Csv

Outcome = Literal["filed", "already there", "left alone", "unreadable"]


@dataclass(frozen=True)
class Sorted:
    """What `sort_images` did, or in a dry run would do.

    Attributes:
        outcomes: What became of each image and each companion.
        errors: By path, why a row was left out: it is an `error`, or its picture has changed.
    """

    outcomes: dict[Filing, Outcome]
    errors: dict[str, str]


def sort_images(
    rows: Iterable[Row],
    folder: StrPath,
    *,
    files: Mapping[str, StrPath] | None = None,
    archive: Iterable[StrPath] | None = None,
    link: bool = False,
    dry_run: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Sorted:
    """Copy each image, with its sidecars, RAW twin and movie, into the folder of its class.

    Images without a class go to `unsure`. Called again, it adds only what is missing. A row goes
    with its picture, even if the files have been renamed since.

    Args:
        rows: The predictions. Of several rows for one path, a known one or else the last counts.
        folder: A new or empty folder, or one sorted from these rows or from some of them. It
            must lie outside the archive.
        files: Where the image of each path is, if not at the path itself.
        archive: The archive's folders. By default, the nearest that holds all the images, unless
            that is the working folder.
        link: Make symbolic links, not copies.
        dry_run: Write nothing.
        progress: Called after each file with the number done and the number in all. An
            exception from it stops the work, and the files so far are kept.

    Raises:
        ShotfitError: If the folder is in the archive, holds other things, or cannot be written.
    """
    folder, found = Path(folder), followed(rows, files)
    originals = {path: _absolute(file) for path, file in found.files.items()}
    check_outside(
        folder, common_folders(found.files.values(), [Path()]) if archive is None else archive
    )
    # A row without a fingerprint gets one, by which the record will know its copy.
    unmarked = {row.path: found.files[row.path] for row in found.rows if not row.fingerprint}
    marks = dict(zip(unmarked, fingerprints(unmarked.values()), strict=True))
    latest = [
        replace(row, fingerprint=marks.get(row.path, row.fingerprint))
        if row.path in originals
        else Row(row.path, None, None, "error", CHANGED)
        for row in found.every_row
    ]
    outcomes: dict[Filing, Outcome] = {}
    with contextlib.nullcontext() if dry_run else _claimed(folder):
        earlier = _read_record(folder)
        filings = plan(latest, originals, earlier, folder)
        if not dry_run:
            _write_record(folder, earlier, filings, latest)
        for filing in filings:
            outcomes[filing] = _file(filing.original, folder / filing.place, link, dry_run)
            if progress:
                progress(len(outcomes), len(filings))
    # A RAW file that cannot be read still goes with its twin.
    placed = {filing.original for filing in filings}
    errors = {row.path: row.error for row in latest if originals.get(row.path) not in placed}
    for path in filter(originals.__contains__, errors):
        warn(f"Cannot read {path}: {errors[path]}")
    return Sorted(outcomes, errors)


def _absolute(file: StrPath) -> Path:
    """If the file is a link, it keeps its own name."""
    return Path(os.path.realpath(Path(file).parent), Path(file).name)


@contextlib.contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    _read_record(folder)  # Somebody else's folder is refused before anything is put in it.
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from error
    with only_writer(folder / SORT_RECORD, folder):
        for each in (folder, *listing(folder)[0]):
            remove_drafts(each)
        yield


def _read_record(folder: Path) -> list[Placed]:
    """What the folder holds already. Refuses one that holds other things."""
    try:
        if (folder / SORT_RECORD).is_file():
            return read_record(folder)
        if folder.exists() and (not folder.is_dir() or any(listing(folder))):
            raise ShotfitError(f"{folder} exists and is not an empty folder. Give a new folder.")
    except OSError as error:
        raise cannot_read(folder, error) from error
    return []


def _write_record(
    folder: Path, earlier: Sequence[Placed], filings: Sequence[Filing], rows: Sequence[Row]
) -> None:
    """Write down where each file comes from and whose its label is, before any is filed."""
    facts = {row.path: (row.status, row.fingerprint) for row in rows if row.status != "error"}
    new = (Placed(as_recorded(f.path), f.place, *facts.get(f.path, ())) for f in filings)
    lines = sorted({line[:2]: line for line in (*earlier, *new)}.values())
    if lines != earlier:
        form = Csv(Placed._fields)
        content = b"".join(form.encode(line._asdict()) for line in lines)
        write_atomically(folder / SORT_RECORD, form.header + content)


def _file(original: Path, place: Path, link: bool, dry_run: bool) -> Outcome:
    if not (os.path.isfile(original) and os.access(original, os.R_OK)):  # noqa: PTH113 (long names)
        warn(f"Cannot read {original}: it is missing, or not yours to read.")
        return "unreadable"
    try:
        if os.path.lexists(place):
            if place.is_file() and filecmp.cmp(original, place):
                return "already there"
            warn(f"{place} is left alone, although it differs from {original}.")
            return "left alone"
        if not dry_run:
            place.parent.mkdir(exist_ok=True)
            (os.symlink if link else _copy)(original, place)
    except OSError as error:
        remedy = f"sort again without {flag('link')}" if link else "put that right, then sort again"
        raise ShotfitError(
            f"Cannot file {original} as {place}: {error.strerror or error}. "
            f"The images so far are kept: {remedy}."
        ) from error
    except UnicodeEncodeError as error:
        raise ShotfitError(
            f"Cannot file {original} as {place}: this locale cannot spell it. Use a UTF-8 locale."
        ) from error
    return "filed"


def _copy(original: Path, place: Path) -> None:
    """By way of a draft, so that half a copy never passes for the image."""
    draft = draft_of(place)
    try:
        shutil.copy2(original, draft)
        draft.rename(place)
    finally:
        draft.unlink(missing_ok=True)

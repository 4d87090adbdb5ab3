"""Filing images into a folder for each class. Originals are only ever read."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import get_args

from shotfit.archive.filing import Filer, Outcome
from shotfit.archive.holdings import Holdings
from shotfit.archive.placing import Filing, Plan, plan
from shotfit.archive.predictions import followed
from shotfit.archive.tagging.fields import DEFAULT_FIELD
from shotfit.common.errors import ShotfitError, listed, warn
from shotfit.common.files import (
    StrPath,
    cannot_write,
    only_writer,
    remove_drafts,
)
from shotfit.datasets.folders import Placed, read_record
from shotfit.images.fingerprints import fingerprints
from shotfit.images.walking import SORT_RECORD, common_folders, listing
from shotfit.outputs import check_outside
from shotfit.predictions.rows import CHANGED, Row
from shotfit.tabular.text import cannot_read


@dataclass(frozen=True)
class Sorted:
    """What `sort_images` did, or in a dry run would do.

    Attributes:
        outcomes: What became of each image and each companion, in each of its folders.
        errors: By path, why a row was left out: it is an `error`, or its picture has changed.
        removed: The places of the earlier copies that the labels no longer ask for.
    """

    outcomes: dict[Filing, Outcome]
    errors: dict[str, str]
    removed: Sequence[str] = ()

    @property
    def pictures(self) -> Counter[str]:
        """How many had each outcome. One that is in several folders counts once."""
        return self._counts(are_companions=False)

    @property
    def companions(self) -> Counter[str]:
        """The same for their sidecars, RAW twins and movies."""
        return self._counts(are_companions=True)

    @property
    def folders(self) -> Counter[str]:
        """How many of the pictures each folder holds."""
        filed = (filing for filing, outcome in self.outcomes.items() if outcome != "unreadable")
        return Counter(each.place.partition("/")[0] for each in filed if not each.is_companion)

    def _counts(self, are_companions: bool) -> Counter[str]:
        ranked = sorted(self.outcomes.items(), key=lambda item: -get_args(Outcome).index(item[1]))
        gravest = {f.original: outcome for f, outcome in ranked if f.is_companion == are_companions}
        return Counter(gravest.values())


def sort_images(
    rows: Iterable[Row],
    folder: StrPath,
    *,
    files: Mapping[str, StrPath] | None = None,
    archive: Iterable[StrPath] | None = None,
    field: str = DEFAULT_FIELD,
    link: bool = False,
    dry_run: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Sorted:
    """Copy each image, with its sidecars, RAW twin and movie, into the folder of its class.

    An image with keywords goes into the folder of each. One that is settled to have no class goes
    to `none of these`, and a doubtful one to `unsure`. Called again, it brings the folder up to
    date, and removes nothing that is only there. A row goes with its picture, even if the files
    have been renamed since.

    Args:
        rows: The predictions. Of several rows for one path, a known one or else the last counts.
        folder: A new or empty folder, or one that these pictures were sorted into before. It must
            lie outside the archive.
        files: Where the image of each path is, if not at the path itself.
        archive: The archive's folders. By default, the nearest that holds all the images, unless
            that is the working folder.
        field: The field that the rows are tagged as. Its keywords in the copies of sidecars are
            made to agree with the rows.
        link: Make symbolic links, not copies.
        dry_run: Write nothing.
        progress: Called after each file with the number done and the number in all. An
            exception from it stops the work, and the files so far are kept.

    Raises:
        ShotfitError: If the folder is in the archive, holds other things, or cannot be written.
    """
    folder, found = Path(folder), followed(rows, files)
    real_folder = cache(os.path.realpath)  # If a file is a link, it keeps its own name.
    originals = {
        path: Path(real_folder(Path(file).parent), Path(file).name)
        for path, file in found.files.items()
    }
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
    with contextlib.nullcontext() if dry_run else _claimed(folder):
        held = Holdings(folder, _read_record(folder), latest)
        wanted = plan(latest, originals, held)
        _warn_of_what_stays(held, wanted)
        readable = {originals[row.path]: row for row in latest if row.status != "error"}
        filer = Filer(held, readable, field, link, dry_run)
        filer.carry_out(wanted, progress)
    # A RAW file that cannot be read still goes with its twin.
    placed = {filing.original for filing in filer.outcomes}
    errors = {row.path: row.error for row in latest if originals.get(row.path) not in placed}
    for path in filter(originals.__contains__, errors):
        warn(f"Cannot read {path}: {errors[path]}")
    return Sorted(filer.outcomes, errors, filer.removed)


def is_sorted_folder(folder: StrPath) -> bool:
    """Whether `sort_images` has filled it, and so would bring it up to date."""
    return os.path.isfile(Path(folder, SORT_RECORD))  # noqa: PTH113 (long names)


@contextlib.contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    if not is_sorted_folder(folder):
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
        if is_sorted_folder(folder):
            return read_record(folder)
        if folder.exists() and (not folder.is_dir() or any(listing(folder))):
            raise ShotfitError(f"{folder} exists and is not an empty folder. Give a new folder.")
    except OSError as error:
        raise cannot_read(folder, error) from error
    return []


def _warn_of_what_stays(held: Holdings, wanted: Plan) -> None:
    if held.rowless:
        warn(
            f"In {held.folder}, no row is for {listed(held.rowless)}. They stay, since they may be "
            "the only copies: delete them if you wish."
        )
    if wanted.by_hand:
        warn(
            f"In {held.folder}, you have moved {listed(each.place for each in wanted.by_hand)} out "
            "of their labels' folders. They stay where you put them: correct their labels."
        )

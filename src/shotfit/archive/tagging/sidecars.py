"""Keywords in XMP sidecars. Images are only ever read."""

import errno
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from shotfit.archive.tagging.contents import (
    any_labels,
    cause_of,
    given_by,
    is_ours_alone,
    other_classes,
    read_sidecar,
    records_in,
    tagged,
    without_fields,
)
from shotfit.archive.tagging.fields import DEFAULT_FIELD, Progress, Rows, by_field
from shotfit.archive.tagging.keywords import Given
from shotfit.archive.tagging.places import Folder
from shotfit.common.errors import ShotfitError, either, flag, in_app, listed, warn
from shotfit.common.files import StrPath, is_too_long, remove_drafts, write_atomically
from shotfit.images.cloud import is_in_cloud
from shotfit.images.libraries import library_of
from shotfit.predictions.rows import CHANGED

LIGHTROOM_FIRST = (
    "Lightroom may hold edits of these RAW files in its catalogue alone, and reading a sidecar "
    "made without them would replace them. So they get no sidecar that Lightroom reads. To have "
    "the keywords there, select the pictures in Lightroom, choose Metadata > Save Metadata to "
    "Files, and then tag again."
)
HOW_TO_SEE = (
    "In digiKam, darktable or Immich, have the sidecars read again. In Lightroom, use Read "
    "Metadata from Files only if you used Save Metadata to Files just before tagging: it replaces "
    "any later edits. If you did not, save the metadata now, and tag again. Lightroom reads no "
    "sidecar of a JPEG, TIFF, PNG, HEIC or DNG."
)


@dataclass
class TaggedSidecars:
    """What became of the pictures.

    Attributes:
        tagged: How many now have a class as a keyword.
        cleared: How many have no class, and lost the keywords of an earlier run.
        written: How many sidecars were made, changed or removed.
        failed: Why a picture's keywords could not be brought up to date, by its path.
        withheld: The RAW files that got no sidecar for Lightroom, lest it replace their edits.
    """

    tagged: int = 0
    cleared: int = 0
    written: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    withheld: list[str] = field(default_factory=list)


def tag_sidecars(
    rows: Rows,
    *,
    field: str = DEFAULT_FIELD,
    renamed: Mapping[str, str] | None = None,
    unedited: bool = False,
    progress: Progress | None = None,
) -> TaggedSidecars:
    """Give each picture its labels as keywords, in an XMP file beside it.

    Rows that are "ok" or "known" get them, an "unsure" one loses those of an earlier run, and an
    "error" changes nothing. A row goes with its picture, even if the files have been renamed since.
    A new sidecar carries the picture's own metadata, and one that is there keeps all else that it
    has, other fields included. One that cannot be changed safely is left, with a warning.

    Args:
        rows: Predictions whose paths lead to the images, or those of several fields by name.
        field: The keyword group, as in `motif|bird`. The keywords of "label" have none.
        renamed: For a field's earlier name, the one that it has now. Its old group is taken away.
        unedited: The RAW files have no edits in Lightroom, so one that lacks the sidecar that
            Lightroom reads may be given it.
        progress: Called after each picture with the number done and the number in all. An
            exception from it stops the work, and the sidecars so far are kept.

    Raises:
        ShotfitError: If all the pictures are within a library that a photo program manages.
    """
    result, pictures = TaggedSidecars(), defaultdict[str, dict[str, Given]](dict)
    for name, found in (fields := by_field(rows, field)).items():
        result.failed |= dict.fromkeys(found.changed, CHANGED)
        for row in found.relocated(found.rows):
            pictures[row.path][name] = given_by(row)
    managed = _in_libraries(pictures)
    result.failed |= managed
    pictures_left = {path: given for path, given in pictures.items() if path not in managed}
    folder_of = cache(_without_drafts)
    labelled = (path for path, given in pictures_left.items() if any_labels(given))
    if not unedited and (withheld := _withheld(labelled, folder_of)):
        warn(f"No sidecar of Lightroom's lies beside {listed(withheld, 3)}. {LIGHTROOM_FIRST}")
        result.withheld = withheld
    if field == DEFAULT_FIELD and not isinstance(rows, Mapping):
        _warn_of_other_classes(pictures_left, folder_of)

    for done, (path, given) in enumerate(pictures_left.items(), 1):
        image, has_labels = Path(path), any_labels(given)
        try:
            if os.path.isfile(image) or is_in_cloud(image):  # noqa: PTH113 (long names)
                before = result.written
                sidecars = folder_of(image.parent).to_write(image, unedited)
                _tag(image, sidecars, given, renamed or {}, result)
                result.tagged += has_labels
                result.cleared += not has_labels and result.written > before
            elif has_labels:
                raise ShotfitError(f"{image} is missing, so it gets no keyword.{_if_moved()}")
        except ShotfitError as error:
            warn(str(error))
            result.failed[path] = str(error)
        if progress:
            progress(done, len(pictures_left))
    for folder in dict.fromkeys(Path(path).parent for path in pictures_left):
        result.written += _remove_orphans(folder_of(folder), fields, renamed or {})
    return result


def raws_without_sidecars(files: Iterable[StrPath]) -> list[str]:
    """The RAW files for which `tag_sidecars` makes Lightroom's sidecar only if `unedited`."""
    return _withheld((os.fspath(file) for file in files), cache(Folder))


def _in_libraries(paths: Iterable[str]) -> dict[str, str]:
    """Why each picture that a photo program manages gets no sidecar."""
    of_folder = cache(lambda folder: library_of(Path(os.path.realpath(folder), "_")))
    libraries = {path: of_folder(Path(path).parent) for path in paths}
    reasons = {
        path: f"{library} belongs to a photo program, which reads no sidecars there and may be "
        "damaged by them, so nothing is written in it. Export the pictures and tag those."
        for path, library in libraries.items()
        if library
    }
    if reasons and len(reasons) == len(libraries):
        raise ShotfitError(next(iter(reasons.values())))
    for reason in dict.fromkeys(reasons.values()):
        warn(reason)
    return reasons


def _warn_of_other_classes(
    pictures: Mapping[str, Mapping[str, Given]], folder_of: Callable[[Path], Folder]
) -> None:
    images = map(Path, pictures)
    sidecars = (file for image in images for file in folder_of(image.parent).sidecars(image))
    if old := other_classes(sidecars, (given[DEFAULT_FIELD] for given in pictures.values())):
        warn(
            f"These labels replace wholly other ones, such as {listed(old[:2])}. To have both, tag "
            f"with the earlier ones again, and give these a field, as in {flag('field', 'motif')}."
        )


def _without_drafts(folder: Path) -> Folder:
    remove_drafts(folder)  # of a run that was killed
    return Folder(folder)


def _remove_orphans(folder: Folder, fields: Iterable[str], renamed: Mapping[str, str]) -> int:
    """A renamed picture leaves its sidecar behind, where the next of that name would get it."""
    changed = 0
    for sidecar in filter(is_ours_alone, folder.orphans()):
        with suppress(OSError, ValueError):
            before = read_sidecar(sidecar)
            if (after := without_fields(before, fields, renamed)) != before:
                _replace(sidecar, sidecar, after)
                changed += 1
    return changed


def _withheld(paths: Iterable[str], folder_of: Callable[[Path], Folder]) -> list[str]:
    return [path for path in paths if folder_of(Path(path).parent).lacks_lightrooms(Path(path))]


def _tag(
    image: Path,
    sidecars: Sequence[Path],
    given: Mapping[str, Given],
    renamed: Mapping[str, str],
    result: TaggedSidecars,
) -> None:
    # darktable writes a further edit's sidecar from its database: with our keywords, but no record.
    shared = next(iter(records_in(sidecars)), None) if sidecars[1:] else None
    failures = []
    for sidecar in sidecars:
        try:
            real = sidecar.resolve()  # A link stays a link.
            before = read_sidecar(real) if is_in_cloud(real) or real.exists() else None
            after = tagged(before or None, image, given, renamed, shared)
            if after != (before or None):
                _replace(sidecar, real, after)
                result.written += 1
        except (OSError, ValueError) as error:
            failures.append(_left_alone(sidecar, error))
        except ShotfitError as error:
            failures.append(str(error))
    if failures:
        raise ShotfitError(" ".join(dict.fromkeys(failures)))


def _replace(sidecar: Path, real: Path, content: bytes | None) -> None:
    if real.exists() and not real.stat().st_mode & stat.S_IWUSR:
        raise PermissionError(errno.EACCES, "it is read-only")
    if content is None:
        sidecar.unlink()
        return
    try:
        write_atomically(real, content)
    except ShotfitError as error:  # whose advice is for a place that the user chose
        if isinstance(error.__cause__, OSError):
            raise error.__cause__ from None
        raise


def _if_moved() -> str:
    return in_app("", either(f" If it has moved, give a folder around it as {flag('images')}.", ""))


def _left_alone(sidecar: Path, error: Exception) -> str:
    if isinstance(error, OSError) and is_too_long(sidecar, error):
        return f"The path {sidecar} is too long. Shorten the picture's name, then tag again."
    advice = "Put that right or move it away"
    if isinstance(error, PermissionError):
        advice = "Close any program that has it open, or allow writing there"
    return f"{sidecar} is left alone: {cause_of(error)}. {advice}, then tag again."

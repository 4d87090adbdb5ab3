"""Keywords in XMP sidecars. Images are only ever read."""

import errno
import os
import re
import stat
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from shotfit.archive.naming import is_too_long
from shotfit.archive.tagging import keywords, xmp
from shotfit.archive.tagging.embedded import metadata_of
from shotfit.archive.tagging.fields import DEFAULT_FIELD, Progress, Rows, by_field, field_now
from shotfit.archive.tagging.keywords import Given, Record
from shotfit.archive.tagging.places import Folder
from shotfit.archive.tagging.xmp import Packet
from shotfit.common.errors import ShotfitError, listed, warn
from shotfit.common.files import StrPath, remove_drafts, write_atomically
from shotfit.images.cloud import is_in_cloud
from shotfit.images.libraries import library_of
from shotfit.predictions.rows import CHANGED, Row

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

# It ends a sidecar that we made, and holds only until somebody else writes to that.
_SEAL = re.compile(rb"<!-- shotfit ([0-9a-f]{8}) -->\n\Z")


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
    folder_of = cache(_cleared)
    labelled = (path for path, given in pictures_left.items() if _has_labels(given))
    if not unedited and (withheld := _withheld(labelled, folder_of)):
        warn(f"No sidecar of Lightroom's lies beside {listed(withheld, 3)}. {LIGHTROOM_FIRST}")
        result.withheld = withheld

    for done, (path, given) in enumerate(pictures_left.items(), 1):
        image, has_labels = Path(path), _has_labels(given)
        try:
            if os.path.isfile(image) or is_in_cloud(image):  # noqa: PTH113 (long names)
                before = result.written
                sidecars = folder_of(image.parent).to_write(image, unedited)
                _tag(image, sidecars, given, renamed or {}, result)
                result.tagged += has_labels
                result.cleared += not has_labels and result.written > before
            elif has_labels:
                raise ShotfitError(f"{image} is missing, so it gets no keyword.")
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
    return _withheld(map(os.fspath, files), cache(Folder))


def read_keywords(
    files: Iterable[StrPath], *, field: str | None = None, progress: Progress | None = None
) -> dict[str, tuple[str, ...]]:
    """The keywords that pictures have already, in their sidecars or else within them.

    Those that shotfit wrote from its own guesses are left out. So is a picture that has none, and,
    with a warning, one whose metadata cannot be read.

    Args:
        files: The pictures.
        field: Give `motif|bird` as `bird` if this is "motif", and leave out all that shotfit wrote
            for other fields.
        progress: As for `tag_sidecars`.

    Returns:
        The keywords by file. A hierarchy is written `Places|France|Paris`.
    """
    paths, folder_of = list(map(os.fspath, files)), cache(Folder)
    found, unread = {}, []
    for done, path in enumerate(paths, 1):
        image = Path(path)
        folder = folder_of(image.parent)
        try:
            packets = [Packet(_read(file) or xmp.EMPTY) for file in folder.sidecars(image)]
            # A JPEG that was exported from a RAW file has its keywords, but not their record.
            records = _records(folder.namesakes(image))
            if not any(map(_has_lists, packets)):
                packets.append(Packet(metadata_of(image)))
            records += filter(None, map(keywords.record_of, packets))
            if own := keywords.owners_keywords(packets, records, field):
                found[path] = tuple(map("|".join, own))
        except (OSError, ValueError) as error:
            unread.append((path, _cause(error)))
        if progress:
            progress(done, len(paths))
    if unread:
        names = listed(path for path, _ in unread)
        warn(f"Cannot read the keywords of {names}. Of the first, {unread[0][1]}.")
    return found


def given_by(row: Row) -> Given:
    labels = tuple(map(str, row.labels)) if row.has_class else ()
    return Given(labels, row.status == "known" and all(p == 1 for _, p in row.keywords or ()))


def brought_up_to_date(sidecar: Path, image: Path, given: Mapping[str, Given]) -> bytes | None:
    """What tagging would make of a sidecar that has our keywords in these fields; None if nothing.

    It raises OSError if the file cannot be read. One that we cannot change is given as it is.
    """
    with suppress(ValueError):
        before = _read(sidecar)
        record = keywords.record_of(Packet(before))
        if record and any(field_now(name, given, {}) for name in record.fields):
            return _tagged(before, image, given, {}, None)
    return sidecar.read_bytes()


def is_ours_alone(sidecar: Path) -> bool:
    """Whether it holds nothing but our keywords and what its picture has too."""
    with suppress(OSError, ValueError):
        return _is_sealed(source := _read(sidecar)) or keywords.is_bare(Packet(source))
    return False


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


def _cleared(folder: Path) -> Folder:
    remove_drafts(folder)  # of a run that was killed
    return Folder(folder)


def _remove_orphans(folder: Folder, fields: Iterable[str], renamed: Mapping[str, str]) -> int:
    """A renamed picture leaves its sidecar behind, where the next of that name would get it."""
    removed = 0
    for sidecar in filter(is_ours_alone, folder.orphans()):
        names = [name for record in _records([sidecar]) for name in record.fields]
        if all(field_now(name, fields, renamed) for name in names):
            with suppress(OSError):
                _replace(sidecar, sidecar, None)
                removed += 1
    return removed


def _has_labels(given: Mapping[str, Given]) -> bool:
    return any(each.labels for each in given.values())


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
    shared = next(iter(_records(sidecars)), None) if sidecars[1:] else None
    failures = []
    for sidecar in sidecars:
        try:
            real = sidecar.resolve()  # A link stays a link.
            before = _read(real) if is_in_cloud(real) or real.exists() else None
            after = _tagged(before or None, image, given, renamed, shared)
            if after != (before or None):
                _replace(sidecar, real, after)
                result.written += 1
        except (OSError, ValueError) as error:
            failures.append(_left_alone(sidecar, error))
        except ShotfitError as error:
            failures.append(str(error))
    if failures:
        raise ShotfitError(" ".join(dict.fromkeys(failures)))


def _tagged(
    before: bytes | None,
    image: Path,
    given: Mapping[str, Given],
    renamed: Mapping[str, str],
    shared: Record | None,
) -> bytes | None:
    """The sidecar's content, or None if there is no need for one."""
    if before is None:
        return _made_anew(image, given, renamed, None) if _has_labels(given) else None
    packet = Packet(before)
    record = keywords.record_of(packet)
    if record and not is_in_cloud(image) and _can_be_made_anew(packet, record, image):
        return _made_anew(image, given, renamed, record)
    inherited = []
    if _has_labels(given) and not _has_lists(packet):  # Ours must not hide those within.
        with suppress(OSError, ValueError):
            inherited = _owners(Packet(metadata_of(image)))
    record = record or (shared and replace(shared, started={}))
    after = keywords.with_labels(packet, _replacing(record, given, renamed), record, inherited)
    return None if record and after == xmp.EMPTY else after


def _can_be_made_anew(sidecar: Packet, record: Record, image: Path) -> bool:
    if keywords.is_bare(sidecar):
        within = keywords.owners_keywords([Packet(_carried(image))], [record])
        return {*_owners(sidecar)} <= {*within}
    return _is_sealed(sidecar.source)


def _made_anew(
    image: Path, given: Mapping[str, Given], renamed: Mapping[str, str], record: Record | None
) -> bytes | None:
    """From the picture as it is now, so that a rating which it has gained since is not hidden."""
    within = packet = Packet(_carried(image))
    for each in filter(None, [record, keywords.record_of(within)]):
        packet = keywords.without_ours(packet, each)
    old = replace(record or keywords.record_of(within) or Record(), started={})
    kept = {name: Given(labels, name in old.known) for name, labels in old.fields.items()}
    every_field = dict(sorted((kept | _replacing(old, given, renamed)).items()))
    after = keywords.with_labels(packet, every_field, old)
    if _has_labels(every_field):
        return after + b"<!-- shotfit %08x -->\n" % zlib.crc32(after)
    return None if after == within.source else after


def _replacing(
    record: Record | None, given: Mapping[str, Given], renamed: Mapping[str, str]
) -> dict[str, Given]:
    """The labels, and none for the same fields under their earlier names."""
    earlier = [
        name for name in (record.fields if record else ()) if field_now(name, given, renamed)
    ]
    return dict.fromkeys(earlier, Given()) | dict(given)


def _is_sealed(source: bytes) -> bool:
    seal = _SEAL.search(source, max(0, len(source) - 64))
    return seal is not None and int(seal[1], 16) == zlib.crc32(source[: seal.start()])


def _carried(image: Path) -> bytes:
    try:
        return metadata_of(image)
    except (OSError, ValueError) as error:
        raise ShotfitError(
            f"A new sidecar would hide the metadata of {image}, which cannot be read: "
            f"{_cause(error)}. Put that right, or have your photo program write one, and tag again."
        ) from error


def _owners(packet: Packet) -> list[keywords.Keyword]:
    return keywords.owners_keywords([packet], filter(None, [keywords.record_of(packet)]))


def _has_lists(packet: Packet) -> bool:
    return any(name in packet for name in keywords.LISTS)


def _records(sidecars: Iterable[Path]) -> list[Record]:
    records = []
    for sidecar in sidecars:
        with suppress(OSError, ValueError):
            if b"urn:shotfit:" in (source := _read(sidecar)):
                records.append(keywords.record_of(Packet(source)))
    return list(filter(None, records))


def _read(sidecar: Path) -> bytes:
    """Empty if it is blank."""
    if is_in_cloud(sidecar):
        raise ValueError("it is in the cloud, and not on this disk")
    xmp.check_size(sidecar.stat().st_size)
    return source if (source := sidecar.read_bytes()).strip() else b""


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


def _left_alone(sidecar: Path, error: Exception) -> str:
    if isinstance(error, OSError) and is_too_long(sidecar, error):
        return f"The path {sidecar} is too long. Shorten the picture's name, then tag again."
    advice = "Put that right or move it away"
    if isinstance(error, PermissionError):
        advice = "Close any program that has it open, or allow writing there"
    return f"{sidecar} is left alone: {_cause(error)}. {advice}, then tag again."


def _cause(error: Exception) -> str:
    return str((isinstance(error, OSError) and error.strerror) or error)

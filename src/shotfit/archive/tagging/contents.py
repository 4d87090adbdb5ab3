"""What a sidecar should hold.

One that nobody else has written to is made anew from its picture. Any other is edited in place.
"""

import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from shotfit.archive.tagging import keywords, xmp
from shotfit.archive.tagging.embedded import metadata_of
from shotfit.archive.tagging.fields import DEFAULT_FIELD, field_now
from shotfit.archive.tagging.keywords import Given, Record
from shotfit.archive.tagging.xmp import Packet
from shotfit.common.errors import ShotfitError
from shotfit.images.cloud import is_in_cloud
from shotfit.predictions.rows import Row
from shotfit.tabular.text import loose

# A checksum ends a sidecar that we made. It holds only until somebody else writes to that.
_CHECKSUM = re.compile(rb"<!-- shotfit ([0-9a-f]{8}) -->\n\Z")


def given_by(row: Row) -> Given:
    labels = tuple(map(str, row.labels)) if row.has_class else ()
    return Given(labels, row.status == "known" and all(p == 1 for _, p in row.keywords or ()))


def tagged(
    before: bytes | None,
    image: Path,
    given: Mapping[str, Given],
    renamed: Mapping[str, str],
    shared: Record | None,
) -> bytes | None:
    """The sidecar's content, or None if there is no need for one.

    `shared` is the record of the picture's other sidecars, which serves if this has none.
    """
    if before is None:
        return _made_anew(image, given, renamed, None) if any_labels(given) else None
    packet = Packet(before)
    record = keywords.record_of(packet)
    if record and not is_in_cloud(image) and _can_be_made_anew(packet, record, image):
        return _made_anew(image, given, renamed, record)
    inherited = []
    if any_labels(given) and not has_lists(packet):  # Ours must not hide those within.
        with suppress(OSError, ValueError):
            inherited = _owners(Packet(metadata_of(image)))
    record = record or (shared and replace(shared, started={}))
    after = keywords.with_labels(packet, _replacing(record, given, renamed), record, inherited)
    return None if record and after == xmp.EMPTY else after


def brought_up_to_date(sidecar: Path, image: Path, given: Mapping[str, Given]) -> bytes | None:
    """A sidecar's content with any keywords of ours in these fields corrected; None if needless.

    It raises OSError if the file cannot be read. One that we cannot change is given as it is.
    """
    with suppress(ShotfitError, ValueError):
        before = read_sidecar(sidecar)
        record = keywords.record_of(Packet(before))
        had = {} if record is None else record.given()
        if any(own != given[now] for n, own in had.items() if (now := field_now(n, given, {}))):
            return tagged(before, image, given, {}, None)
    return sidecar.read_bytes()


def without_fields(
    source: bytes, fields: Iterable[str], renamed: Mapping[str, str]
) -> bytes | None:
    """A sidecar that is ours alone, less these fields. None if it has no others."""
    packet = Packet(_CHECKSUM.sub(b"", source))
    record = keywords.record_of(packet) or Record()
    gone = {name: Given() for name in record.fields if field_now(name, fields, renamed)}
    if len(gone) == len(record.fields):
        return None
    return _with_checksum(keywords.with_labels(packet, gone, record)) if gone else source


def other_classes(sidecars: Iterable[Path], given: Iterable[Given]) -> list[str]:
    """The default field's labels in these sidecars, if the given ones seem another field's."""
    new, old = {loose(label) for each in given for label in each.labels}, set[str]()
    for sidecar in sidecars if len(new) > 1 else ():
        own = {label for r in records_in([sidecar]) for label in r.fields.get(DEFAULT_FIELD, ())}
        if not new.isdisjoint(map(loose, own)):
            return []
        old |= own
    return sorted(old) if len(old) > 1 else []


def is_ours_alone(sidecar: Path) -> bool:
    """Whether it holds nothing but our keywords and what its picture has too."""
    with suppress(OSError, ValueError):
        return _is_untouched(source := read_sidecar(sidecar)) or keywords.is_bare(Packet(source))
    return False


def read_sidecar(sidecar: Path) -> bytes:
    """Empty if it is blank."""
    if is_in_cloud(sidecar):
        raise ValueError("it is in the cloud, and not on this disk")
    xmp.check_size(sidecar.stat().st_size)
    return source if (source := sidecar.read_bytes()).strip() else b""


def records_in(sidecars: Iterable[Path]) -> list[Record]:
    records = []
    for sidecar in sidecars:
        with suppress(OSError, ValueError):
            if b"urn:shotfit:" in (source := read_sidecar(sidecar)):
                records.append(keywords.record_of(Packet(source)))
    return list(filter(None, records))


def any_labels(given: Mapping[str, Given]) -> bool:
    return any(each.labels for each in given.values())


def has_lists(packet: Packet) -> bool:
    return any(name in packet for name in keywords.LISTS)


def cause_of(error: Exception) -> str:
    return str((isinstance(error, OSError) and error.strerror) or error)


def _can_be_made_anew(sidecar: Packet, record: Record, image: Path) -> bool:
    if keywords.is_bare(sidecar):
        within = keywords.owners_keywords([Packet(_carried(image))], [record])
        return {*_owners(sidecar)} <= {*within}
    return _is_untouched(sidecar.source)


def _made_anew(
    image: Path, given: Mapping[str, Given], renamed: Mapping[str, str], record: Record | None
) -> bytes | None:
    """From the picture as it is now, so that a rating which it has gained since is not hidden."""
    within = packet = Packet(_carried(image))
    for each in filter(None, [record, keywords.record_of(within)]):
        packet = keywords.without_ours(packet, each)
    old = replace(record or keywords.record_of(within) or Record(), started={})
    every_field = dict(sorted((old.given() | _replacing(old, given, renamed)).items()))
    after = keywords.with_labels(packet, every_field, old)
    if any_labels(every_field):
        return _with_checksum(after)
    return None if after == within.source else after


def _replacing(
    record: Record | None, given: Mapping[str, Given], renamed: Mapping[str, str]
) -> dict[str, Given]:
    """The labels, and none for the same fields under their earlier names."""
    earlier = [
        name for name in (record.fields if record else ()) if field_now(name, given, renamed)
    ]
    return dict.fromkeys(earlier, Given()) | dict(given)


def _with_checksum(source: bytes) -> bytes:
    return source + b"<!-- shotfit %08x -->\n" % zlib.crc32(source)


def _is_untouched(source: bytes) -> bool:
    found = _CHECKSUM.search(source, max(0, len(source) - 64))
    return found is not None and int(found[1], 16) == zlib.crc32(source[: found.start()])


def _carried(image: Path) -> bytes:
    try:
        return metadata_of(image)
    except (OSError, ValueError) as error:
        raise ShotfitError(
            f"A new sidecar would hide the metadata of {image}, which cannot be read: "
            f"{cause_of(error)}. Mend that, or have your photo program write one, and tag again."
        ) from error


def _owners(packet: Packet) -> list[keywords.Keyword]:
    return keywords.owners_keywords([packet], filter(None, [keywords.record_of(packet)]))

"""The keywords that pictures have already, as a head start."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from shotfit.archive.tagging import keywords, xmp
from shotfit.archive.tagging.contents import (
    cause_of,
    has_lists,
    read_sidecar,
    records_in,
)
from shotfit.archive.tagging.embedded import metadata_of
from shotfit.archive.tagging.fields import Progress
from shotfit.archive.tagging.places import Folder
from shotfit.archive.tagging.xmp import Packet
from shotfit.common.errors import listed, warn
from shotfit.common.files import StrPath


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
    paths, folder_of = [os.fspath(file) for file in files], cache(Folder)
    found, unread = {}, []
    for done, path in enumerate(paths, 1):
        image = Path(path)
        folder = folder_of(image.parent)
        try:
            packets = [Packet(read_sidecar(file) or xmp.EMPTY) for file in folder.sidecars(image)]
            # A JPEG that was exported from a RAW file has its keywords, but not their record.
            records = records_in(folder.namesakes(image))
            if not any(map(has_lists, packets)):
                packets.append(Packet(metadata_of(image)))
            records += filter(None, map(keywords.record_of, packets))
            if own := keywords.owners_keywords(packets, records, field):
                found[path] = tuple(map("|".join, own))
        except (OSError, ValueError) as error:
            unread.append((path, cause_of(error)))
        if progress:
            progress(done, len(paths))
    if unread:
        names = listed(path for path, _ in unread)
        warn(f"Cannot read the keywords of {names}. Of the first, {unread[0][1]}.")
    return found

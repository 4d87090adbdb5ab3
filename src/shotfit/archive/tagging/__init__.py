"""Taking labels to where the owner keeps them: a catalogue, or keywords beside the images."""

from shotfit.archive.tagging.catalogue import TaggedTable, tag_table
from shotfit.archive.tagging.reading import read_keywords
from shotfit.archive.tagging.sidecars import (
    HOW_TO_SEE,
    LIGHTROOM_FIRST,
    TaggedSidecars,
    raws_without_sidecars,
    tag_sidecars,
)

__all__ = [
    "HOW_TO_SEE",
    "LIGHTROOM_FIRST",
    "TaggedSidecars",
    "TaggedTable",
    "raws_without_sidecars",
    "read_keywords",
    "tag_sidecars",
    "tag_table",
]

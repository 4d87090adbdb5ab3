"""Keywords in one cell, as in `beach; sunset; Places|France|Paris`."""

import re
from collections.abc import Iterable

from shotfit.common.labels import Label, is_none_of_these
from shotfit.tabular.text import loose, tidy

_SEMICOLON = re.compile("[;\uff1b]")  # The second is what a Chinese or Japanese keyboard types.


def split_keywords(cell: str) -> tuple[str, ...]:
    """The cell's keywords in order, each once. An empty cell and "none of these" have none."""
    found: dict[str, str] = {}
    for part in _SEMICOLON.split(cell):
        if (keyword := "|".join(levels(part))) and not is_none_of_these(keyword):
            found.setdefault(loose(keyword), keyword)
    return tuple(found.values())


def join_keywords(keywords: Iterable[Label]) -> str:
    return "; ".join(map(str, keywords))


def has_semicolon(label: Label) -> bool:
    """Whether a cell that held this would be read as a list."""
    return bool(_SEMICOLON.search(str(label)))


def same_keywords(one: str, other: str) -> bool:
    """Whether two cells hold the same keywords, in any order."""
    return set(split_keywords(one)) == set(split_keywords(other))


def levels(keyword: Label) -> tuple[str, ...]:
    """A hierarchy's names from the top down. A plain keyword has one."""
    return tuple(filter(None, map(tidy, str(keyword).split("|"))))

"""A field's classes and labels at one moment. `drafts` has every way to change them."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shotfit.common.labels import NONE_OF_THESE, is_none_of_these
from shotfit.datasets.projects import NONE, SKIPPED, ids_in
from shotfit.tabular.keywords import join_keywords
from shotfit.tabular.text import loose

NOT_ASKED, HAS_NOT, HAS = -1, 0, 1  # in `Labels.matrix`


class Named(NamedTuple):
    """A class. The model reads only its `text`, which is its name unless it was described."""

    label: str
    text: str
    former: str = "[]"  # in JSON: the names that it has had, and the ids that were merged into it

    @property
    def merged(self) -> list[int]:
        """The ids of the classes that were merged into it."""
        return [old for old in json.loads(self.former) if isinstance(old, int)]

    def formerly(self, *more: str | int) -> "Named":
        return self._replace(former=json.dumps([*json.loads(self.former), *more]))

    def joined_by(self, id: int, other: "Named") -> "Named":
        return self.formerly(id, loose(other.label), *json.loads(other.former))


class Label(NamedTuple):
    """A person's decision that a picture has a class, or as a keyword has it not.

    A picture that has been given all its keywords also has the label NONE: it has none of the
    others that were `asked`. A "has not" outlasts the merging of its keyword into another, since a
    check may have guessed that keyword.
    """

    class_id: int  # or NONE, or SKIPPED
    has: bool
    who: str
    at: str
    is_imported: bool = False
    is_firm: bool = False  # given twice, and so never doubted again
    asked: str = ""  # as `ids_in` reads it


@dataclass(frozen=True, eq=False)
class Labels:
    """A field at one moment. It never changes, so threads can share it."""

    classes: Mapping[int, Named]
    labels: Mapping[str, tuple[Label, ...]]  # by picture, in order of class
    imported: Mapping[str, str] = field(default_factory=dict)
    multiple: bool = False

    def name(self, class_id: int) -> str:
        return NONE_OF_THESE if class_id == NONE else self.classes[class_id].label

    def called(self, name: str) -> int | None:
        """The class that has this name, or else once had it."""
        wanted = loose(name)
        return (
            NONE if is_none_of_these(name) else self._ids.get(wanted, self.successors.get(wanted))
        )

    def has(self, picture: str) -> list[int]:
        """The class or the keywords that it has been given."""
        each = self.labels.get(picture, ())
        return [own.class_id for own in each if own.has and own.class_id > NONE]

    def answer(self, picture: str, keyword: int) -> bool | None:
        """Whether it has the keyword. None if it has not been asked."""
        return _answers_in(self.labels.get(picture, ()), {keyword}).get(keyword)

    def answers(self, picture: str) -> dict[int, bool]:
        """The same for each of the keywords that it has been asked about."""
        return _answers_in(self.labels.get(picture, ()), self.classes.keys())

    def denies(self, picture: str, keyword: int) -> bool:
        """Whether it was said, of this keyword by itself, that the picture has it not."""
        return any(own.class_id == keyword and not own.has for own in self.labels.get(picture, ()))

    def words(self, picture: str) -> str:
        """Its label, or its keywords, as a table has them."""
        return join_keywords(sorted(map(self.name, self.has(picture)))) or NONE_OF_THESE

    def latest(self, picture: str) -> Label:
        return max(self.labels[picture], key=lambda own: own.at)

    @cached_property
    def texts(self) -> dict[int, str]:
        """What a model reads for each class."""
        return {id: named.text for id, named in self.classes.items()}

    @cached_property
    def decided(self) -> dict[str, int]:
        """Each decided picture's class. It is NONE for one that has all its keywords."""
        firsts = ((picture, each[0].class_id) for picture, each in self.labels.items())
        return {picture: id for picture, id in firsts if id <= NONE or not self.multiple}

    @cached_property
    def taught(self) -> dict[str, int]:
        """The same without those that are skipped."""
        return {p: class_id for p, class_id in self.decided.items() if class_id != SKIPPED}

    @cached_property
    def sizes(self) -> Counter[int]:
        """How many pictures have been given each class or keyword, and NONE."""
        return Counter(id for p in self.labels for id in self.has(p) or [NONE] * (p in self.taught))

    @cached_property
    def matrix(self) -> NDArray[np.int8]:
        """The answers, with a row for each of `labels` and a column for each keyword by id."""
        columns = {id: place for place, id in enumerate(sorted(self.classes))}
        matrix = np.full((len(self.labels), len(columns)), NOT_ASKED, np.int8)
        lists: dict[str, list[int]] = {}
        for row, each in zip(matrix, self.labels.values(), strict=True):
            for own in each:
                if own.class_id in columns:
                    row[columns[own.class_id]] = own.has
                elif own.asked:
                    if own.asked not in lists:
                        lists[own.asked] = [columns[i] for i in ids_in(own.asked) & columns.keys()]
                    row[lists[own.asked]] = HAS_NOT
        return matrix

    @cached_property
    def successors(self) -> dict[int | str, int]:
        """The class that an id or a former name now stands for, unless it has been removed."""
        former = {
            old: id for id, own in sorted(self.classes.items()) for old in json.loads(own.former)
        }
        return former | {id: id for id in (NONE, *self.classes)}

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever a model that learns from this might. Projects store it."""
        texts = sorted(self.texts.items())
        digest = hashlib.sha256(ascii((texts, sorted(self.taught.items()))).encode())
        if self.multiple:
            pictures = list(self.labels)
            rows = np.flatnonzero((self.matrix != NOT_ASKED).any(1)).tolist()
            rows.sort(key=pictures.__getitem__)
            digest.update("".join(pictures[at] for at in rows).encode())
            digest.update(self.matrix[rows].tobytes())
        return digest.hexdigest()

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {loose(own.label): id for id, own in self.classes.items()}


def _answers_in(each: tuple[Label, ...], keywords: Set[int]) -> dict[int, bool]:
    asked = ids_in(each[0].asked) & keywords if each else ()
    given = {own.class_id: bool(own.has) for own in each if own.class_id in keywords}
    return dict.fromkeys(asked, False) | given


def class_item(name: str) -> str:
    """What `Labels.imported` calls a class of a list, as no picture is called."""
    return f"class {loose(name)}"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"

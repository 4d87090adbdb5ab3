"""A field's classes and labels, and every way to change them."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from shotfit.common.errors import ShotfitError, listed, unknown, warn
from shotfit.common.labels import NONE_OF_THESE, is_none_of_these
from shotfit.datasets.classes import Class
from shotfit.datasets.projects import NONE, SKIPPED
from shotfit.tabular.text import loose, tidy

MOST_CHARACTERS = 300  # of a name or a description


class Named(NamedTuple):
    """A class. The model reads only its `text`, so a new `label` changes no answer."""

    label: str
    text: str
    former: str = "[]"  # in JSON: the names that it has had, and the ids that were merged into it

    def formerly(self, *more: str | int) -> "Named":
        return self._replace(former=json.dumps([*json.loads(self.former), *more]))

    def joined_by(self, id: int, other: "Named") -> "Named":
        return self.formerly(id, loose(other.label), *json.loads(other.former))


class Label(NamedTuple):
    """A person's decision that a picture has a class, or as a keyword has it not."""

    class_id: int  # or NONE, or SKIPPED
    has: bool
    who: str
    at: str
    is_imported: bool = False
    is_firm: bool = False  # given twice, and so never doubted again


@dataclass(frozen=True, eq=False)
class Labels:
    """A field at one moment. It never changes, so threads can share it."""

    classes: Mapping[int, Named]
    labels: Mapping[str, tuple[Label, ...]]  # by picture
    imported: Mapping[str, str] = field(default_factory=dict)

    def name(self, class_id: int) -> str:
        return NONE_OF_THESE if class_id == NONE else self.classes[class_id].label

    def called(self, name: str) -> int | None:
        """The class that has this name, or else once had it."""
        now = {loose(own.label): id for id, own in self.classes.items()}
        wanted = loose(name)
        return NONE if is_none_of_these(name) else now.get(wanted, self.successors.get(wanted))

    def words(self, picture: str) -> str:
        """Its label, or its keywords, as a table has them."""
        return "; ".join(sorted(self.name(own.class_id) for own in self.labels[picture] if own.has))

    @cached_property
    def decided(self) -> dict[str, int]:
        """Each decided picture's class, or one of its keywords."""
        return {p: own.class_id for p, each in self.labels.items() for own in each if own.has}

    @cached_property
    def taught(self) -> dict[str, int]:
        """The same without those that are skipped."""
        return {p: class_id for p, class_id in self.decided.items() if class_id != SKIPPED}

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
        texts = sorted((id, named.text) for id, named in self.classes.items())
        return hashlib.sha256(ascii((texts, sorted(self.taught.items()))).encode()).hexdigest()


class Draft:
    """Changes to a field's classes, from `Field.edit`. A class is given by its name or its id."""

    def __init__(self, start: Labels, multiple: bool, ids: Iterator[int], who: str) -> None:
        self._classes, self._labels = dict(start.classes), dict(start.labels)
        self._imported, self._start = dict(start.imported), start
        self._multiple, self._ids, self._by, self.title = multiple, ids, (who, now()), ""

    def add_classes(self, names: list[str]) -> None:
        """Add classes. Names that are blank, or are classes already, are passed over."""
        before = len(self._classes)
        for name in filter(tidy, names):
            self._called(name)
        self.title = f"Added {counted(len(self._classes) - before, 'class', 'classes')}"

    def rename(self, class_id: int | str, name: str) -> None:
        """Give a class another name, which changes none of the model's answers."""
        old, name = self._classes[id := self._id(class_id)], _typed(name)
        if (other := self._find(name)) not in (None, id):
            remedy = "Choose another name" if other == NONE else "Merge the two, or choose another"
            raise ShotfitError(f"The name “{name}” is taken. {remedy}.")
        if name != old.label:
            self._classes[id] = old._replace(label=name).formerly(loose(old.label))
        self.title = f"Renamed “{old.label}” to “{name}”"

    def describe(self, class_id: int | str, text: str) -> None:
        """Say what a class looks like. Without a text, the model reads its name."""
        old = self._classes[id := self._id(class_id)]
        text = _typed(text) if tidy(text) else Class.named(old.label).text
        self._classes[id], self.title = old._replace(text=text), f"Described “{old.label}”"

    def merge(self, class_id: int | str, into: int | str) -> None:
        """Move a class's pictures, and the guesses that a check assured, into another."""
        id, into = self._id(class_id), self._id(into, or_none=True)
        if id == into:
            raise ShotfitError("A class cannot be merged into itself. Choose another.")
        old = self._classes.pop(id)
        if into != NONE:
            self._classes[into] = self._classes[into].joined_by(id, old)
        self._move(id, into)
        self.title = f"Merged “{old.label}” into “{self.result().name(into)}”"

    def remove(self, class_id: int | str) -> None:
        """Remove a class. Its pictures are left without a label."""
        self._move(id := self._id(class_id), None)
        self.title = f"Removed “{self._classes.pop(id).label}”"

    def label(self, labels: dict[str, int | str | list[str] | None]) -> None:
        """As `Field.label`, with pictures by their ids."""
        given = {p: c if isinstance(c, list) else [c] for p, c in labels.items() if c is not None}
        if not self._multiple and any(isinstance(choice, list) for choice in labels.values()):
            raise ShotfitError("This field takes one label a picture, not a list.")
        choices = dict.fromkeys(one for each in given.values() for one in each)
        ids = {one: self._chosen(one) for one in choices}
        for picture in labels:
            if picture in given:
                self._give(picture, {ids[one] for one in given[picture]})
            else:
                self._labels.pop(picture, None)
        self.title = f"{'Labelled' if given else 'Unlabelled'} {counted(len(labels), 'picture')}"
        if len(chosen := set(ids.values())) == 1 and None not in labels.values():
            self.title += f" “{self.result().name(*chosen)}”"

    def skip(self, pictures: list[str]) -> None:
        """As `Field.skip`, with pictures by their ids."""
        skipped = [picture for picture in pictures if picture not in self._labels]
        self._labels |= dict.fromkeys(skipped, (Label(SKIPPED, True, *self._by),))
        self.title = f"Skipped {counted(len(skipped), 'picture')}"

    def take(self, rows: Iterable[tuple[str, str, Class]]) -> int:
        """Take what a source says anew, but over no decision made here, and count it.

        What it said before is passed over, so all that the user has done about that stays done.

        Args:
            rows: The name by which a table gives each file, its picture and its class.
        """
        given, stale = {}, []
        for name, picture, own in rows:
            said = loose(str(own.label))
            item = f"file {name!a}"  # A name may not be text that SQLite can hold.
            was, _, before = self._imported.get(item, "").partition(" ")
            if was != picture and before == said != self._imported.get(picture):
                stale.append(name)  # The files were renumbered, and the table was not.
                continue
            given[picture] = own
            self._imported |= {item: f"{picture} {said}"} if name else {}
        if stale:
            warn(f"The rows of {listed(stale)} are not taken again: other pictures are there now.")
        ids: dict[Class, int] = {}
        taken = 0
        for picture, own in sorted(given.items(), key=lambda pair: str(pair[1].label)):
            is_open = all(label.is_imported for label in self._labels.get(picture, ()))
            if self._is_news(picture, loose(str(own.label))) and is_open:
                ids[own] = ids[own] if own in ids else self._imported_class(own)
                self._labels[picture] = (Label(ids[own], True, *self._by, is_imported=True),)
                taken += 1
        self.title = f"Took {counted(taken, 'label')}"
        return taken

    def label_as(self, who: str, picture: str, name: str) -> Label:
        """Give a picture the label that somebody else chose, perhaps before a class was renamed."""
        label = Label(self._imported_class(Class.named(name)), True, who, self._by[1])
        self._labels[picture] = (label,)
        return label

    def remember(self, item: str, said: str) -> None:
        self._imported[item] = said

    def take_classes(self, classes: Iterable[Class]) -> None:
        for own in classes:
            if self._is_news(class_item(str(own.label)), own.text):
                id = self._imported_class(own)
                if id != NONE and own != Class.named(own.label):
                    self.describe(id, own.text)
        self.title = "Took the list of classes"

    def _is_news(self, item: str, said: str) -> bool:
        before, self._imported[item] = self._imported.get(item), said
        return before != said

    def _imported_class(self, own: Class) -> int:
        """A table still has the names that the user has since renamed or merged."""
        name = _typed(str(own.label))
        former = self._start.successors.get(loose(name))
        return former if former and self._find(name) is None else self._called(name, own.text)

    def _give(self, picture: str, ids: set[int]) -> None:
        ids = ids - {NONE} or {NONE}
        firm = {own.class_id for own in self._labels.get(picture, ()) if own.has} & ids
        asked = sorted({*ids, *(self._classes if self._multiple else ())})
        self._labels[picture] = tuple(
            Label(id, id in ids, *self._by, is_firm=id in firm) for id in asked
        )

    def _move(self, id: int, into: int | None) -> None:
        for picture, each in list(self._labels.items()):
            if not (own := {label.class_id: label for label in each}).keys() & {id, into}:
                continue
            old, new = own.pop(id, None), own.get(into) if into is not None else None
            if old and old.has and into is not None and not (new and new.has):
                if into != NONE or not any(label.has for label in own.values()):
                    own[into] = old._replace(class_id=into, is_firm=False)
            elif new and not new.has and not old:  # It was asked about only one of the two.
                del own[new.class_id]
            if own and not any(label.has for label in own.values()):
                own[NONE] = each[0]._replace(class_id=NONE, has=True)
            self._labels[picture] = tuple(sorted(own.values()))
            if not own:
                del self._labels[picture]

    def result(self) -> Labels:
        return Labels(self._classes, self._labels, self._imported)

    def _called(self, name: str, text: str = "") -> int:
        """The id of the class that is spelled like this, which is added if there is none."""
        if (id := self._find(name := _typed(name))) is None:
            if self._multiple and ";" in name:
                raise ShotfitError(f"“{name}” has a semicolon. Give each keyword by itself.")
            self._classes[id := next(self._ids)] = Named(name, text or Class.named(name).text)
        return id

    def _find(self, name: str) -> int | None:
        if is_none_of_these(name):
            return NONE
        wanted = loose(name)
        return next((id for id, own in self._classes.items() if loose(own.label) == wanted), None)

    def _chosen(self, choice: int | str) -> int:
        return self._called(choice) if isinstance(choice, str) else self._id(choice, or_none=True)

    def _id(self, given: int | str, or_none: bool = False) -> int:
        id = self._find(given) if isinstance(given, str) else given
        if id is None:
            raise unknown("class", str(given), (own.label for own in self._classes.values()))
        if id not in self._classes and not (or_none and id == NONE):
            raise ShotfitError("That class is no longer there. Choose another.")
        return id


def class_item(name: str) -> str:
    """What `Labels.imported` calls a class of a list, as no picture is called."""
    return f"class {loose(name)}"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def _typed(words: str) -> str:
    words = tidy("".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in words))
    if not words:
        raise ShotfitError("A class needs a name. Type one.")
    if len(words) > MOST_CHARACTERS:
        raise ShotfitError(f"“{words[:30]}…” is over {MOST_CHARACTERS} characters. Shorten it.")
    return words

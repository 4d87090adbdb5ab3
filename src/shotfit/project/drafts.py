"""Every way to change a field's classes and labels. `history` makes a step of the result."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

from shotfit.common.errors import ShotfitError, listed, unknown, warn
from shotfit.common.labels import Label as Name
from shotfit.common.labels import as_label, is_none_of_these
from shotfit.datasets.classes import Class
from shotfit.datasets.projects import NONE, SKIPPED
from shotfit.project.labels import Label, Labels, Named, class_item, counted, now
from shotfit.tabular.text import loose, tidy

MOST_CHARACTERS = 300  # of a name or a description

Given = Name | Iterable[Name] | None  # a class, or all of a picture's keywords
Choice = int | str | list[int | str] | None  # the same, where a number is an id


class Draft:
    """Changes to a field's classes, from `Field.edit`. A class is given by its name or its id."""

    _NOUNS: ClassVar = "class", "classes"

    def __init__(self, start: Labels, ids: Iterator[int], who: str) -> None:
        self.start, self.title = start, ""
        self._classes, self._labels = dict(start.classes), dict(start.labels)
        self._imported, self._ids, self._by = dict(start.imported), ids, (who, now())
        self._names = {loose(own.label): id for id, own in start.classes.items()}

    def add_classes(self, names: list[str]) -> None:
        """Add classes. Names that are blank, or are classes already, are passed over."""
        before = len(self._classes)
        for name in filter(tidy, names):
            self._called(name)
        self.title = f"Added {counted(len(self._classes) - before, *self._NOUNS)}"

    def rename(self, class_id: int | str, name: str) -> None:
        """Give a class another name, which the model then reads unless the class is described."""
        old, name = self._classes[id := self._id(class_id)], self._name(name)
        if (other := self._find(name)) not in (None, id):
            remedy = "Choose another name" if other == NONE else "Merge the two, or choose another"
            raise ShotfitError(f"The name “{name}” is taken. {remedy}.")
        if name != old.label:
            text = Class.named(name).text if old.text == Class.named(old.label).text else old.text
            self._classes[id] = Named(name, text, old.former).formerly(loose(old.label))
            self._names[loose(name)] = self._names.pop(loose(old.label))
        self.title = f"Renamed “{old.label}” to “{name}”"

    def describe(self, class_id: int | str, text: str) -> None:
        """Say what a class looks like. Without a text, the model reads its name."""
        old = self._classes[id := self._id(class_id)]
        text = typed(text, self._NOUNS[0]) if tidy(text) else Class.named(old.label).text
        self._classes[id], self.title = old._replace(text=text), f"Described “{old.label}”"

    def merge(self, class_id: int | str, into: int | str) -> None:
        """Move a class's pictures, and the guesses that a check assured, into another."""
        id, into = self._id(class_id), self._id(into, or_none=True)
        if id == into:
            raise ShotfitError(f"A {self._NOUNS[0]} cannot be merged into itself. Choose another.")
        self._move(id, into)
        old = self._pop(id)
        if into != NONE:
            self._classes[into] = self._classes[into].joined_by(id, old)
        self.title = f"Merged “{old.label}” into “{self.result().name(into)}”"

    def remove(self, class_id: int | str) -> None:
        """Remove a class. Its pictures are left without it."""
        self._move(id := self._id(class_id), None)
        self.title = f"Removed “{self._pop(id).label}”"

    def label(self, labels: dict[str, Choice]) -> None:
        """As `Field.label`, with pictures by their ids."""
        given = {p: self._listed(choice) for p, choice in labels.items() if choice is not None}
        choices = dict.fromkeys(one for each in given.values() for one in each)
        ids = {one: self._chosen(one) for one in choices}
        for picture in labels:
            if picture in given:
                self._give(picture, {ids[one] for one in given[picture]})
            else:
                self._labels.pop(picture, None)
        self.title = f"{'Labelled' if given else 'Unlabelled'} {counted(len(labels), 'picture')}"
        if len(chosen := set(ids.values())) == 1 and all(map(given.get, labels)):
            self.title += f" “{self.result().name(*chosen)}”"

    def answer(self, keyword: int | str, answers: dict[str, bool | None]) -> None:
        """As `Field.answer`, with pictures by their ids."""
        raise ShotfitError("This field takes one label a picture, and has no keywords.")

    def skip(self, pictures: list[str]) -> None:
        """As `Field.skip`, with pictures by their ids."""
        decided = self.result().decided
        skipped = [picture for picture in dict.fromkeys(pictures) if picture not in decided]
        for picture in skipped:
            self._labels[picture] = Label(SKIPPED, True, *self._by), *self._labels.get(picture, ())
        self.title = f"Skipped {counted(len(skipped), 'picture')}"

    def take(self, said: Mapping[str, Class]) -> int:
        """Take what a source says anew of each picture, but over no decision made here. Count it.

        What it said before is passed over, so all that the user has done about that stays done.
        """
        ids: dict[Class, int] = {}
        taken = 0
        for picture, own in sorted(said.items(), key=lambda pair: str(pair[1].label)):
            is_open = all(label.is_imported for label in self._labels.get(picture, ()))
            if self._is_news(picture, loose(str(own.label))) and is_open:
                ids[own] = ids[own] if own in ids else self.imported_class(own)
                self._labels[picture] = (Label(ids[own], True, *self._by, is_imported=True),)
                taken += 1
        self.title = f"Took {counted(taken, 'label')}"
        return taken

    def up_to_date(self, rows: Iterable[tuple[str, str, str]]) -> list[bool]:
        """For each row of a table, whether it still means the picture that is in its file.

        Args:
            rows: The name by which the table gives a file, its picture, and what it says of it.
        """
        are_current, stale = [], []
        for name, picture, said in rows:
            item = f"file {name!a}"  # A name may not be text that SQLite can hold.
            was, _, before = self._imported.get(item, "").partition(" ")
            is_stale = was not in ("", picture) and before == said != self._imported.get(picture)
            if is_stale:  # The files were renumbered, and the table was not.
                stale.append(name)
            elif name:
                self._imported[item] = f"{picture} {said}"
            are_current.append(not is_stale)
        if stale:
            warn(f"The rows of {listed(stale)} are not taken again: other pictures are there now.")
        return are_current

    def label_as(self, who: str, picture: str, name: str) -> Label:
        """Give a picture the label that somebody else chose, perhaps before a class was renamed."""
        label = Label(self.imported_class(Class.named(name)), True, who, self._by[1])
        self._labels[picture] = (label,)
        return label

    def remember(self, item: str, said: str) -> None:
        self._imported[item] = said

    def take_classes(self, classes: Iterable[Class]) -> None:
        for own in classes:
            if self._is_news(class_item(str(own.label)), own.text):
                id = self.imported_class(own)
                if id != NONE and own != Class.named(own.label):
                    self.describe(id, own.text)
        self.title = f"Took the list of {self._NOUNS[1]}"

    def imported_class(self, own: Class) -> int:
        """A table still has the names that the user has since renamed or merged."""
        name = self._name(str(own.label))
        former = self.start.successors.get(loose(name))
        return former if former and self._find(name) is None else self._called(name, own.text)

    def result(self) -> Labels:
        return Labels(self._classes, self._labels, self._imported, self.start.multiple)

    def _is_news(self, item: str, said: str) -> bool:
        before, self._imported[item] = self._imported.get(item), said
        return before != said

    def _listed(self, choice: int | str | list[int | str]) -> list[int | str]:
        if isinstance(choice, list):
            raise ShotfitError("This field takes one label a picture, not a list.")
        return [choice]

    def _give(self, picture: str, ids: set[int]) -> None:
        before = {own.class_id for own in self._labels.get(picture, ())}
        self._labels[picture] = (Label(min(ids), True, *self._by, is_firm=ids == before),)

    def _move(self, id: int, into: int | None) -> None:
        for picture in [p for p, (own, *_) in self._labels.items() if own.class_id == id]:
            (own,) = self._labels.pop(picture)
            if into is not None:
                self._labels[picture] = (own._replace(class_id=into, is_firm=False),)

    def _name(self, words: str) -> str:
        return typed(words, self._NOUNS[0])

    def _called(self, name: str, text: str = "") -> int:
        """The id of the class that is spelled like this, which is added if there is none."""
        if (id := self._find(name := self._name(name))) is None:
            self._classes[id := next(self._ids)] = Named(name, text or Class.named(name).text)
            self._names[loose(name)] = id
        return id

    def _find(self, name: str) -> int | None:
        return NONE if is_none_of_these(name) else self._names.get(loose(name))

    def _pop(self, id: int) -> Named:
        del self._names[loose(self._classes[id].label)]
        return self._classes.pop(id)

    def _chosen(self, choice: int | str) -> int:
        return self._called(choice) if isinstance(choice, str) else self._id(choice, or_none=True)

    def _id(self, given: int | str, or_none: bool = False) -> int:
        id, noun = self._find(given) if isinstance(given, str) else given, self._NOUNS[0]
        if id is None:
            raise unknown(noun, str(given), (own.label for own in self._classes.values()))
        if id not in self._classes and not (or_none and id == NONE):
            raise ShotfitError(f"That {noun} is no longer there. Choose another.")
        return id


def as_choice(label: Given) -> Choice:
    if isinstance(label, Iterable) and not isinstance(label, str):
        names = sorted(label, key=str) if isinstance(label, set | frozenset) else label
        return [str(as_label(one)) for one in names]
    return None if label is None else str(as_label(label))


def typed(words: str, noun: str) -> str:
    """A name or a description as it is stored."""
    words = tidy("".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in words))
    if not words:
        raise ShotfitError(f"A {noun} needs a name. Type one.")
    if len(words) > MOST_CHARACTERS:
        raise ShotfitError(f"“{words[:30]}…” is over {MOST_CHARACTERS} characters. Shorten it.")
    return words

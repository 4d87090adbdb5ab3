"""Labelled images: whose each label is, gathering and joining them, and seeded samples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shotfit.common.errors import ShotfitError, flag, listed, warn
from shotfit.common.labels import Label, as_label, is_none_of_these
from shotfit.common.ordering import ranks_in_class, shuffled
from shotfit.datasets.classes import Class, describe, match_labels, unified
from shotfit.images.decoding import ImageSource, name_of, steady
from shotfit.images.walking import SORT_RECORD, identities
from shotfit.tabular.keywords import levels, split_keywords
from shotfit.tabular.text import loose, tidy

HOW_TO_CONFIRM = (
    "To make a guess your own, confirm it on the page that 'shotfit review' makes, or set its "
    f"status to 'known'. If you have checked a sorted folder, delete its {SORT_RECORD}."
)


class SeveralLabelsError(ShotfitError):
    """Keywords were given where each image must have one class."""


class Keywords(NamedTuple):
    """One picture's keywords, as indices of classes. It has not the others that were `asked`."""

    has: frozenset[int]
    asked: frozenset[int]
    positives_only: bool = False  # Its keywords were imported from a list that may lack some.


@dataclass(frozen=True)
class Dataset:
    """Images, each with the index of its class. Classes are in the source's order.

    With `keywords`, an image has any number of the classes, and there are no `targets`.

    Two sets of paths say which labels make a poor test of a model: those that a model `guessed`,
    and those of pictures `chosen` for being instructive, which are no random sample.
    """

    images: tuple[ImageSource, ...]
    targets: tuple[int, ...]
    classes: tuple[Class, ...]
    guessed: frozenset[str] = frozenset()
    chosen: frozenset[str] = frozenset()
    keywords: tuple[Keywords, ...] | None = None

    def __len__(self) -> int:
        return len(self.images)

    @classmethod
    def of(cls, images: Iterable[ImageSource], labels: Iterable[Label]) -> "Dataset":
        """From one label for each image. The classes are sorted."""
        images, labels = tuple(steady(images)), unified([as_label(label) for label in labels])
        if len(images) != len(labels):
            raise ShotfitError(
                f"There are {len(images)} images but {len(labels)} labels. Give each image one."
            )
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ShotfitError("The labels mix strings and numbers. Use one kind.")
        places = {label: index for index, label in enumerate(sorted(set(labels)))}
        targets = tuple(places[label] for label in labels)
        return cls(images, targets, tuple(Class.named(label) for label in places))

    @classmethod
    def of_keywords(
        cls,
        images: Iterable[ImageSource],
        lists: Sequence[Sequence[Label]],
        complete: bool = True,
        others: Iterable[Label] = (),
    ) -> "Dataset":
        """From each image's keywords, and `others` that none may have.

        Unless the lists are `complete`, what they leave out is not asked.
        """
        images = tuple(steady(images))
        if len(images) != len(lists):
            raise ShotfitError(
                f"There are {len(images)} images but {len(lists)} lists of keywords. "
                "Give each image one."
            )
        labels = list(dict.fromkeys(label for own in (*lists, others) for label in own))
        spellings: dict[Label, Label] = {}
        firsts = {
            label: spellings.setdefault(loose(label) if isinstance(label, str) else label, label)
            for label in labels
        }
        places = {label: index for index, label in enumerate(spellings.values())}
        # What is in Paris is in France, if both are keywords.
        paths = {tuple(map(loose, levels(label))): index for label, index in places.items()}
        implied = {
            label: {places[first], *(paths[up] for up in _ancestors(label) if up in paths)}
            for label, first in firsts.items()
        }
        everything = frozenset(places.values())
        given = (frozenset[int]().union(*map(implied.__getitem__, own)) for own in lists)
        keywords = tuple(
            Keywords(has, everything if complete else has, not complete) for has in given
        )
        return cls(images, (), tuple(map(Class.named, places)), keywords=keywords)

    def as_keywords(self) -> "Dataset":
        """The same labels, each as its picture's only keyword."""
        if self.keywords is not None:
            return self
        lists = [() if is_none_of_these(c.label) else (c.label,) for c in self.classes]
        data = Dataset.of_keywords(self.images, [lists[target] for target in self.targets])
        classes = describe(data.classes, [c for c in self.classes if not is_none_of_these(c.label)])
        return replace(data, classes=classes, guessed=self.guessed, chosen=self.chosen)

    def one_each(self) -> "Dataset":
        """Itself, for work that needs one class an image."""
        if self.keywords is not None:
            raise SeveralLabelsError(
                "These labels are keywords, and the model gives each image one class. Give labels "
                "of that kind, or a model that was fitted with --multi-label."
            )
        return self

    def is_complete(self, index: int) -> bool:
        """Whether an image was asked about every one of the classes."""
        return self.keywords is None or len(self.keywords[index].asked) == len(self.classes)

    def labels_of(self, index: int) -> tuple[Label, ...]:
        """An image's keywords, or its one label."""
        numbers = [self.targets[index]] if self.keywords is None else self.keywords[index].has
        return tuple(self.classes[number].label for number in sorted(numbers))

    def subset(self, indices: Iterable[int]) -> "Dataset":
        """These images, and all the classes."""
        kept = list(indices)
        images = tuple(self.images[index] for index in kept)
        if self.keywords is not None:
            return replace(self, images=images, keywords=tuple(self.keywords[at] for at in kept))
        return replace(self, images=images, targets=tuple(self.targets[index] for index in kept))

    def sample(self, shots: int, seed: int) -> "Dataset":
        """Up to `shots` images of each class. With one seed, more shots only add images."""
        if shots < 1:
            raise ShotfitError(f"Cannot take {shots} images a class. Give --shots 1 or more.")
        if self.keywords is not None:
            raise ShotfitError("--shots counts images a class, which keywords lack. Leave it out.")
        order = np.array(shuffled(range(len(self)), int(seed)), np.intp)
        is_taken = ranks_in_class(np.array(self.targets)[order]) < shots
        return self.subset(sorted(order[is_taken].tolist()))

    def relabelled(self, classes: Sequence[Class]) -> "Dataset":
        """The same images, with targets that point into `classes`."""
        matches = match_labels([own.label for own in self.classes], classes)
        places = {own: match for own, match in enumerate(matches) if match is not None}
        given = {*self.targets, *(number for own in self.keywords or () for number in own.has)}
        if strangers := sorted(given - set(places)):
            raise ShotfitError(
                f"Some images are labelled {listed(self.classes[own].label for own in strangers)}, "
                f"but the classes are {listed(known.label for known in classes)}. "
                f"Correct the labels, or list every class with {flag('classes')}."
            )
        if self.keywords is not None:
            moved = cache(lambda some: frozenset(places[own] for own in some if own in places))
            keywords = tuple(
                Keywords(moved(has), moved(asked), only) for has, asked, only in self.keywords
            )
            return replace(self, keywords=keywords, classes=tuple(classes))
        targets = tuple(places[own] for own in self.targets)
        return replace(self, targets=targets, classes=tuple(classes))

    def without_guesses(self) -> "Dataset":
        """Only the labels that a person gave, and the classes that those need."""
        if not (count := self.count_among(self.guessed)):
            return self
        warn(f"Left out {count:,} labels that are a model's guesses. {HOW_TO_CONFIRM}")
        own = self.subset(n for n, i in enumerate(self.images) if name_of(i) not in self.guessed)
        return replace(own._without_empty_classes(), guessed=frozenset())

    def _without_empty_classes(self) -> "Dataset":
        used = set(self.targets).union(*{own.asked for own in self.keywords or ()})
        return self.relabelled([self.classes[index] for index in sorted(used)])

    def count_among(self, paths: frozenset[str]) -> int:
        return sum(name_of(image) in paths for image in self.images) if paths else 0

    @property
    def how_to_test(self) -> str:
        """What gives a true figure. The audit of a table takes no keywords."""
        return "use 'shotfit audit'" if self.keywords is None else "run a check in 'shotfit teach'"

    def caveat(self) -> str:
        """Why an accuracy measured against these labels would mislead, if it would."""
        if guessed := self.count_among(self.guessed):
            return (
                f"{guessed:,} of the {len(self):,} labels are a model's own guesses, not checked "
                "labels. Agreeing with them shows nothing, so any accuracy or confidence that "
                f"rests on them is too high. For the true figure, {self.how_to_test}."
            )
        if chosen := self.count_among(self.chosen):
            return (
                f"{chosen:,} of the {len(self):,} pictures were chosen for being instructive, so "
                "they are no random sample, and the accuracy on the whole archive may be higher or "
                f"lower. For a figure that you can repeat to others, {self.how_to_test}."
            )
        return ""


class Entry(NamedTuple):
    """One source's word on one file."""

    file: str
    label: str
    is_guess: bool = False
    is_chosen: bool = False
    is_partial: bool = False  # It lists some of the file's keywords, and denies none.
    unasked: str = ""  # a cell of the keywords that it does not deny


def gather(entries: Iterable[Entry], source: Path) -> Dataset:
    """The labels of one source. Classes are in order of appearance, and no image repeats."""
    places: dict[str, int] = {}
    given = [(entry, places.setdefault(tidy(entry.label), len(places))) for entry in entries]
    data, disputed = _merged(given, [Class.named(label) for label in places])
    if disputed:
        warn(f"{source} gives more than one label to {listed(disputed)}. The last is used.")
    return data


def gather_keywords(entries: Iterable[Entry], others: Iterable[str] = ()) -> Dataset:
    """As `gather`, where a label is a cell of keywords. A file has those of all its entries.

    `others` are further keywords that were asked about.
    """
    found: dict[str, tuple[Entry, list[str]]] = {}
    entries = list(entries)
    for entry, key in zip(entries, _keys(entries), strict=True):
        old, listed_so_far = found.setdefault(key, (entry, []))
        if old.is_guess == entry.is_guess:
            listed_so_far += split_keywords(entry.label)
        elif old.is_guess:
            found[key] = entry, list(split_keywords(entry.label))
    kept, lists = [entry for entry, _ in found.values()], [own for _, own in found.values()]
    data = Dataset.of_keywords([entry.file for entry in kept], lists, others=others)

    def said(entry: Entry, own: Keywords) -> Keywords:
        if entry.is_partial:
            return Keywords(own.has, own.has, positives_only=True)
        if not entry.unasked:
            return own
        unasked = match_labels(split_keywords(entry.unasked), data.classes)
        return Keywords(own.has, own.has | own.asked.difference(unasked))

    return replace(
        data,
        keywords=tuple(map(said, kept, data.keywords or ())),
        guessed=frozenset(entry.file for entry in kept if entry.is_guess),
        chosen=frozenset(entry.file for entry in kept if entry.is_chosen),
    )


def join(datasets: Sequence[Dataset]) -> Dataset:
    """The labels of several sources, whose classes may be spelled differently."""
    if any(data.keywords is not None for data in datasets):
        return _joined_keywords([data.as_keywords() for data in datasets])
    classes: list[Class] = []
    given = []
    for data in datasets:
        matches = match_labels([own.label for own in data.classes], classes)
        classes += [own for own, at in zip(data.classes, matches, strict=True) if at is None]
        targets = data.relabelled(classes).targets
        for path, target in zip(map(name_of, data.images), targets, strict=True):
            given.append((Entry(path, "", path in data.guessed, path in data.chosen), target))
    return _merged(given, classes)[0]


def _joined_keywords(datasets: Sequence[Dataset]) -> Dataset:
    """A source says nothing of keywords that it lacks. Of the others, its word is the last."""
    classes: list[Class] = []
    latest: dict[str, tuple[Entry, Keywords]] = {}
    both = cache(frozenset[int].union)  # so that pictures share one set of what was asked
    for data in datasets:
        matches = match_labels([own.label for own in data.classes], classes)
        classes += [own for own, at in zip(data.classes, matches, strict=True) if at is None]
        keywords = data.relabelled(classes).keywords or ()
        for (path, key), new in zip(identities(map(name_of, data.images)), keywords, strict=True):
            entry = Entry(path, "", path in data.guessed, path in data.chosen)
            before, old = latest.get(key, (entry, new))
            if before.is_guess:
                latest[key] = entry, new
            elif not entry.is_guess:
                has = new.has | (old.has - new.asked)
                only = old.positives_only and new.positives_only
                latest[key] = entry, Keywords(has, both(old.asked, new.asked), only)
    entries = [entry for entry, _ in latest.values()]
    return Dataset(
        tuple(entry.file for entry in entries),
        (),
        tuple(classes),
        guessed=frozenset(entry.file for entry in entries if entry.is_guess),
        chosen=frozenset(entry.file for entry in entries if entry.is_chosen),
        keywords=tuple(own for _, own in latest.values()),
    )


def _ancestors(keyword: Label) -> list[tuple[str, ...]]:
    path = tuple(map(loose, levels(keyword)))
    return [path[:depth] for depth in range(1, len(path))]


def _keys(entries: Iterable[Entry]) -> list[str]:
    return [key for _, key in identities(entry.file for entry in entries)]


def _merged(
    given: Sequence[tuple[Entry, int]], classes: Sequence[Class]
) -> tuple[Dataset, list[str]]:
    """Each file has the last label that a person gave it, or else the last guess.

    Also gives the files whose label that changed. A class whose images were all relabelled is left
    out: it was a mistake, now corrected.
    """
    latest: dict[str, tuple[Entry, int]] = {}
    disputed = []
    for (entry, target), key in zip(given, _keys(entry for entry, _ in given), strict=True):
        old, old_target = latest.get(key, (entry, target))
        if old.is_guess == entry.is_guess and old_target != target:
            disputed.append(entry.file)
        if old.is_guess or not entry.is_guess:
            latest[key] = entry, target
    entries = [entry for entry, _ in latest.values()]
    data = Dataset(
        tuple(entry.file for entry in entries),
        tuple(target for _, target in latest.values()),
        tuple(classes),
        guessed=frozenset(entry.file for entry in entries if entry.is_guess),
        chosen=frozenset(entry.file for entry in entries if entry.is_chosen),
    )
    return data._without_empty_classes(), disputed

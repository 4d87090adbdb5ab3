"""Labelled images: whose each label is, gathering and joining them, and seeded samples."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shotfit.common.errors import ShotfitError, flag, listed, warn
from shotfit.common.labels import NONE_OF_THESE, Label, as_label
from shotfit.common.ordering import ranks_in_class, shuffled
from shotfit.datasets.classes import Class, match_labels, unified
from shotfit.images.decoding import ImageSource, name_of, steady
from shotfit.images.walking import SORT_RECORD, identity
from shotfit.tabular.text import loose, tidy

_NO_LABEL = re.compile(
    r"no-?labels?|(un|non|not)-?(label+ed|sorted|annotated)(data|images)?|to-?(label|sort)"
)
_VAGUE = re.compile(
    r"unknown|unsure|un(classified|categori[sz]ed|assigned|tagged|identified)|todo|inbox"
)

HOW_TO_CONFIRM = (
    "To make a guess your own, confirm it on the page that 'shotfit review' makes, or set its "
    f"status to 'known'. If you have checked a sorted folder, delete its {SORT_RECORD}."
)


@dataclass(frozen=True)
class Dataset:
    """Images, each with the index of its class. Classes are in the source's order.

    Two sets of paths say which labels make a poor test of a model: those that a model `guessed`,
    and those of pictures `chosen` for being instructive, which are no random sample.
    """

    images: tuple[ImageSource, ...]
    targets: tuple[int, ...]
    classes: tuple[Class, ...]
    guessed: frozenset[str] = frozenset()
    chosen: frozenset[str] = frozenset()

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

    def subset(self, indices: Iterable[int]) -> "Dataset":
        """These images, and all the classes."""
        kept = list(indices)
        images = tuple(self.images[index] for index in kept)
        return replace(self, images=images, targets=tuple(self.targets[index] for index in kept))

    def sample(self, shots: int, seed: int) -> "Dataset":
        """Up to `shots` images of each class. With one seed, more shots only add images."""
        if shots < 1:
            raise ShotfitError(f"Cannot take {shots} images a class. Give --shots 1 or more.")
        order = np.array(shuffled(range(len(self)), int(seed)), np.intp)
        is_taken = ranks_in_class(np.array(self.targets)[order]) < shots
        return self.subset(sorted(order[is_taken].tolist()))

    def relabelled(self, classes: Sequence[Class]) -> "Dataset":
        """The same images, with targets that point into `classes`."""
        matches = match_labels([own.label for own in self.classes], classes)
        places = {own: match for own, match in enumerate(matches) if match is not None}
        if strangers := sorted(set(self.targets) - set(places)):
            raise ShotfitError(
                f"Some images are labelled {listed(self.classes[own].label for own in strangers)}, "
                f"but the classes are {listed(known.label for known in classes)}. "
                f"Correct the labels, or list every class with {flag('classes')}."
            )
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
        return self.relabelled([self.classes[index] for index in sorted(set(self.targets))])

    def count_among(self, paths: frozenset[str]) -> int:
        return sum(name_of(image) in paths for image in self.images) if paths else 0

    def caveat(self) -> str:
        """Why an accuracy measured against these labels would mislead, if it would."""
        if guessed := self.count_among(self.guessed):
            return (
                f"{guessed:,} of the {len(self):,} labels are a model's own guesses, not checked "
                "labels. Agreeing with them shows nothing, so any accuracy or confidence that "
                "rests on them is too high. For the true figure, use 'shotfit audit'."
            )
        if chosen := self.count_among(self.chosen):
            return (
                f"{chosen:,} of the {len(self):,} pictures were chosen for being instructive, so "
                "they are no random sample, and the accuracy on the whole archive may be higher or "
                "lower. For a figure that you can repeat to others, use 'shotfit audit'."
            )
        return ""


class Entry(NamedTuple):
    """One source's word on one file."""

    file: str
    label: str
    is_guess: bool = False
    is_chosen: bool = False


def gather(entries: Iterable[Entry], source: Path) -> Dataset:
    """The labels of one source. Classes are in order of appearance, and no image repeats."""
    places: dict[str, int] = {}
    given = [(entry, places.setdefault(tidy(entry.label), len(places))) for entry in entries]
    data, disputed = _merged(given, [Class.named(label) for label in places])
    if disputed:
        warn(f"{source} gives more than one label to {listed(disputed)}. The last is used.")
    spellings = defaultdict(list)
    for label in places:
        spellings[loose(label)].append(label)
    for alike in spellings.values():
        if len(alike) > 1:
            warn(f"{source} has {listed(alike)} as separate classes. If they are one, spell it so.")
    return data


def join(datasets: Sequence[Dataset]) -> Dataset:
    """The labels of several sources, whose classes may be spelled differently."""
    classes: list[Class] = []
    given = []
    for data in datasets:
        matches = match_labels([own.label for own in data.classes], classes)
        classes += [own for own, at in zip(data.classes, matches, strict=True) if at is None]
        targets = data.relabelled(classes).targets
        for path, target in zip(map(name_of, data.images), targets, strict=True):
            given.append((Entry(path, "", path in data.guessed, path in data.chosen), target))
    return _merged(given, classes)[0]


def _merged(
    given: Iterable[tuple[Entry, int]], classes: Sequence[Class]
) -> tuple[Dataset, list[str]]:
    """Each file has the last label that a person gave it, or else the last guess.

    Also gives the files whose label that changed. A class whose images were all relabelled is left
    out: it was a mistake, now corrected.
    """
    latest: dict[str, tuple[Entry, int]] = {}
    disputed = []
    for entry, target in given:
        old, old_target = latest.get(key := identity(entry.file), (entry, target))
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


def unlabelled(labels: Iterable[str], source: Path) -> set[str]:
    """Those of the labels that only say "no label yet", with a warning for each kind of doubt."""
    labels = set(labels)
    blanks = {label for label in labels if _NO_LABEL.fullmatch(loose(label).strip("()[]"))}
    vague = {label for label in labels if _VAGUE.fullmatch(loose(label))}
    if len(labels - blanks) < 2:  # Bottles may be sorted into 'label' and 'no_label'.
        blanks, vague = set(), vague | blanks
    if blanks:
        warn(
            f"Skipped {listed(sorted(blanks))} in {source}: the name says that these images have "
            "no label. If it is a class, rename it."
        )
    if vague:
        warn(
            f"{listed(sorted(vague))} in {source} is taken as a class. If these images have no "
            f"label yet, take them out; if they belong to no class, call them '{NONE_OF_THESE}'."
        )
    return blanks

"""Labelled images, and seeded samples of them."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from shotfit.data.classes import Class, Label, as_label, match_labels
from shotfit.data.decoding import ImageSource
from shotfit.errors import ShotfitError, listed


@dataclass(frozen=True)
class Dataset:
    """Images, each with the index of its class. Classes are in the source's order."""

    images: tuple[ImageSource, ...]
    targets: tuple[int, ...]
    classes: tuple[Class, ...]

    def __len__(self) -> int:
        return len(self.images)

    @classmethod
    def of(cls, images: Iterable[ImageSource], labels: Iterable[Label]) -> "Dataset":
        """From one label for each image. The classes are sorted."""
        images, labels = tuple(images), [as_label(label) for label in labels]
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
        chosen = list(indices)
        images = tuple(self.images[index] for index in chosen)
        return Dataset(images, tuple(self.targets[index] for index in chosen), self.classes)

    def sample(self, shots: int, seed: int) -> "Dataset":
        """Up to `shots` images of each class. With one seed, more shots only add images."""
        if shots < 1:
            raise ShotfitError(f"Cannot take {shots} images a class. Give --shots 1 or more.")
        # Of Python's and NumPy's draws, only random() is promised never to change.
        draw = random.Random(int(seed)).random
        taken: Counter[int] = Counter()
        chosen = []
        for index in sorted(range(len(self)), key=lambda _: draw()):
            taken[self.targets[index]] += 1
            if taken[self.targets[index]] <= shots:
                chosen.append(index)
        return self.subset(sorted(chosen))

    def relabelled(self, classes: Sequence[Class]) -> "Dataset":
        """The same images, with targets that point into `classes`."""
        matches = match_labels([own.label for own in self.classes], classes)
        places = {own: match for own, match in enumerate(matches) if match is not None}
        if strangers := sorted(set(self.targets) - set(places)):
            raise ShotfitError(
                f"Some images are labelled {listed(self.classes[own].label for own in strangers)}, "
                f"but the classes are {listed(known.label for known in classes)}. "
                "Correct the labels, or list every class with --classes."
            )
        return Dataset(self.images, tuple(places[own] for own in self.targets), tuple(classes))

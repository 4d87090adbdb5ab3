"""What `--data` names: images to train on, to choose settings on, and to score."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from shotfit.bench.planning.catalogue import CATALOGUE, Entry, present_splits
from shotfit.common.errors import ShotfitError, listed, unknown, warn
from shotfit.common.ordering import in_proportion, shuffled
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.sources import read_dataset
from shotfit.datasets.splits import Split
from shotfit.images.decoding import name_of
from shotfit.images.walking import identity

_NONE = Dataset((), (), ())


@dataclass(frozen=True)
class Source:
    place: str  # a catalogue name, or an absolute path
    train: Dataset
    val: Dataset
    scored: Dataset
    entry: Entry | None
    is_official: bool  # a catalogue dataset with its published numbers of classes and images

    @property
    def classes(self) -> tuple[Class, ...]:
        return (self.train or self.scored).classes

    def check_files(self) -> None:
        paths = [
            name_of(image) for data in (self.train, self.val, self.scored) for image in data.images
        ]
        if missing := [path for path in paths if not Path(path).is_file()]:
            raise ShotfitError(f"{self.place} lacks {listed(missing, 2)}. Fetch its images again.")


@dataclass(frozen=True)
class Reader:
    root: Path | None = None
    split: Split = "test"
    limit: int | None = None
    images: Path | None = None
    columns: tuple[str, str] | None = None
    encoding: str | None = None

    def read(self, name: str, *, for_training: bool) -> Source:
        if for_training or self.split == "val":
            wanted: list[Split] = ["train", "val", "test"]
        else:
            wanted = ["test"]
        entry = CATALOGUE.get(name) if self.root else None
        if self.root and entry:
            splits = entry.read(self.root.resolve(), wanted)
        else:
            splits = self._read_path(name, wanted)
        if lacking := {*wanted} - {"val", *splits}:
            raise ShotfitError(f"{name} has no {min(lacking)} split, which this run needs.")

        train, val, test = (splits.get(split, _NONE) for split in ("train", "val", "test"))
        if train.images == test.images:
            if not for_training:
                raise ShotfitError(f"{name} has only test images. Leave it out of --split val.")
            warn(f"{name} has no splits, so each class is divided 50/20/30 into train, val, test.")
            train, val, test = divided(test, [0.5, 0.7])
        elif shared := {*map(name_of, train.images)} & {*map(name_of, test.images)}:
            raise ShotfitError(f"{name} has {min(shared)} in both train and test. Remove one.")
        is_official = entry is not None and _has_published_size(entry, test)
        if self.split == "val":
            train, test = (train, val) if val else divided(train, [0.75])
            val = _NONE  # the images that are scored choose nothing
        if self.limit and self.limit < len(test):
            test = test.subset(sorted(_evenly(test)[: self.limit]))
        return Source(name if entry else identity(name), train, val, test, entry, is_official)

    def _read_path(self, name: str, wanted: Sequence[Split]) -> dict[Split, Dataset]:
        if not Path(name).exists() and name in CATALOGUE:
            raise ShotfitError(f"{name} is in the catalogue. Give the datasets' folder as --root.")
        if not Path(name).exists() and self.root:
            raise unknown("dataset", name, CATALOGUE)
        images = self.images.resolve() if self.images else None
        read = partial(read_dataset, images=images, columns=self.columns, encoding=self.encoding)
        return present_splits(partial(read, name and Path(name).resolve()), wanted)


def divided(data: Dataset, cuts: Sequence[float]) -> list[Dataset]:
    """Each class cut at these shares, always in the same way. The first part has every class."""
    sizes, seen = Counter(data.targets), Counter[int]()
    parts: list[list[int]] = [[] for _ in range(len(cuts) + 1)]
    for index in shuffled(range(len(data)), seed=0):
        target = data.targets[index]
        size, rank = sizes[target], seen[target]
        seen[target] += 1
        parts[sum(rank >= max(1, int(cut * size + 1e-9)) for cut in cuts)].append(index)
    return [data.subset(sorted(part)) for part in parts]


def _evenly(data: Dataset) -> list[int]:
    """A fixed order whose every beginning has the classes in proportion."""
    order = np.array(shuffled(range(len(data)), seed=0))
    indices: list[int] = order[in_proportion(np.array(data.targets)[order])].tolist()
    return indices


def _has_published_size(entry: Entry, test: Dataset) -> bool:
    if (len(test.classes), len(test)) == (entry.classes, entry.test_images):
        return True
    warn(
        f"{entry.name} has {len(test.classes)} classes and {len(test):,} test images here, where "
        f"the papers have {entry.classes} and {entry.test_images:,}. Its figures will not compare."
    )
    return False

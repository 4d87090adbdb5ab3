"""The names of splits, and CoOp's split files."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from shotfit.common.errors import ShotfitError, listed
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.locating import locate
from shotfit.tabular.text import loose, read_lines, tidy

Split = Literal["train", "val", "test"]

_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_FILLER = re.compile(r"(dataset|data|set|images?|imgs?|split)$")


class MissingSplitError(ShotfitError):
    """The data has splits, but not the one that is wanted."""


def split_named(name: str) -> Split | None:
    return _SPLITS.get(loose(name))


def split_within(name: str) -> tuple[Split, str] | None:
    """The split in a name such as seg_train or TrainSet, and what else the name says."""
    words = [word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][a-z]*|\d+", name)]
    words = [_FILLER.sub("", word) for word in words]
    if len(splits := [_SPLITS[word] for word in words if word in _SPLITS]) != 1:
        return None
    return splits[0], "".join(word for word in words if word not in _SPLITS)


def missing_split(source: Path, split: Split, present: Iterable[str]) -> ShotfitError:
    return MissingSplitError(
        f"{source} has no '{split}' split, only {listed(present)}. "
        "Give a folder or table of just the images to use."
    )


def read_split_file(path: Path, split: Split, images: Path | None, encoding: str | None) -> Dataset:
    splits = _entries(path, encoding)
    if split not in splits:
        raise missing_split(path, split, splits)
    # Classes come from every split, so that an index means the same in each.
    names: dict[int, str] = {}
    for entries in splits.values():
        for _, number, name in entries:
            if names.setdefault(number, name) != name:
                raise ShotfitError(
                    f"{path} calls class {number} both '{names[number]}' and '{name}'. Choose one."
                )
    uses = Counter(names.values())
    classes = tuple(
        Class(name if uses[name] == 1 else f"{name} ({number})", Class.named(name).text)
        for number, name in sorted(names.items())
    )
    places = {number: index for index, number in enumerate(sorted(names))}
    files = locate([file for file, _, _ in splits[split]], path, images)
    return Dataset(tuple(files), tuple(places[number] for _, number, _ in splits[split]), classes)


def _entries(path: Path, encoding: str | None) -> dict[Split, list[tuple[str, int, str]]]:
    """The file, class number and class name of each image, for the splits that have any."""
    try:
        splits = {
            split: [_entry(entry) for entry in entries]
            for key, entries in json.loads("".join(read_lines(path, encoding))).items()
            if (split := split_named(key)) and entries
        }
        if not splits:
            raise ValueError("it lists no images")
    except (AttributeError, RecursionError, TypeError, ValueError) as error:
        cause = f" ({error})" if isinstance(error, ValueError) else ""
        raise ShotfitError(
            f"{path} is not a split file{cause}. It should look like "
            '{"train": [["cat/1.jpg", 0, "cat"], ...], "test": [...]}.'
        ) from error
    return splits


def _entry(entry: object) -> tuple[str, int, str]:
    match entry:
        case [str(file), int(number) | str(number), str(name)] if "\0" not in file:
            return file, int(number), tidy(name)
    raise ValueError(f"it lists {entry!r:.80}")

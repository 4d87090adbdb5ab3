"""The forms in which Python callers give images and labels, scikit-learn's among them."""

import math
import os
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from functools import partial
from itertools import repeat
from numbers import Real
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from shotfit.common.errors import ShotfitError, listed, warn
from shotfit.common.files import StrPath
from shotfit.common.labels import Label, as_label
from shotfit.datasets.classes import Class, match_labels
from shotfit.datasets.dataset import Dataset, Keywords, SeveralLabelsError
from shotfit.datasets.examples import examples, labels_of
from shotfit.datasets.sources import find_images, read_dataset
from shotfit.datasets.splits import Split
from shotfit.images.decoding import ImageSource
from shotfit.images.tensors import as_array, is_instance, is_one_picture, is_tensor
from shotfit.tabular.keywords import has_semicolon, split_keywords
from shotfit.tabular.text import loose

_MOST_REPEATS = 16  # of an image, on average
_MEAN_REPEATS = 4  # where the weights are not whole numbers


class Indexed(Protocol):
    """A tensor, or a dataset of torch's or Hugging Face's."""

    def __getitem__(self, number: Any, /) -> Any: ...


Inputs = ImageSource | Iterable[Any] | Indexed
Labelled = Dataset | StrPath | Iterable[Any] | Indexed
Labels = Iterable[Any]


def each_image(inputs: Inputs, *, search_folders: bool = True) -> Iterator[ImageSource]:
    """One image or several. A path given alone is always searched if it is a folder."""
    if isinstance(inputs, str | os.PathLike):
        yield from find_images(inputs)
    elif isinstance(inputs, Image.Image) or _is_one_array(inputs):
        yield cast(ImageSource, inputs)
    elif is_tensor(inputs) and is_one_picture(cast(Any, inputs).shape):
        yield as_array(inputs)
    else:
        for item, _ in examples(inputs):
            is_path = isinstance(item, str | os.PathLike)
            is_folder = search_folders and is_path and os.path.isdir(cast(StrPath, item))  # noqa: PTH112
            yield from find_images(cast(StrPath, item)) if is_folder else [item]


def as_dataset(
    data: Labelled,
    labels: Labels | None,
    split: Split,
    guesses: bool = False,
    cache: bool = True,
    multi_label: bool = False,
    classes: Collection[Label] = (),
) -> Dataset:
    """Images with a label each, a dataset of both, or paths of folders, tables and split files.

    Lists of labels are keywords, and so is what a path holds, with `multi_label`. A label that is
    among the `classes` is one class, whatever it holds.
    """
    read = partial(read_dataset, guesses=guesses, cache=cache, multi_label=multi_label)
    if isinstance(data, Dataset):
        return data
    if isinstance(data, str | os.PathLike):
        if labels is not None:
            raise ShotfitError(f"Labels go with a list of images, not with the one path {data}.")
        return read(data, split, classes=classes)
    if labels is not None:
        sources = [image for image, _ in examples(data)]
        if is_indicator(labels):
            return _from_indicator(sources, labels)
        labels = list(labels) if isinstance(labels, Iterator) else labels
        if multi_label or (not is_tensor(labels) and any(map(_is_list, labels))):
            return Dataset.of_keywords(sources, list(map(_keywords_in, labels)))
        joined = _joined(sources, labels_of(labels))
        if split == "train":
            _check_semicolons(bare(joined.classes), classes)
        return joined
    given = [(image, label()) for image, label in examples(data)]
    images: list[Any] = [image for image, _ in given]
    found = [label for _, label in given if label is not None]
    if given and len(found) == len(given):
        return _joined(images, found)
    if found or not given or not all(isinstance(item, str | os.PathLike) for item in images):
        raise ShotfitError("Give a label for each image, or the path of a folder of class folders.")
    return read(images, split, classes=classes)


def as_validation(val: Any, cache: bool, multi_label: bool) -> Dataset:
    """As `as_dataset`, with any labels in a pair beside the images."""
    is_pair = isinstance(val, tuple) and len(val) == 2 and not isinstance(val[1], str | os.PathLike)
    images, labels = val if is_pair else (val, None)
    data = as_dataset(images, labels, "val", cache=cache, multi_label=multi_label)
    return data.as_keywords() if multi_label else data


def is_indicator(labels: Any) -> bool:
    """Whether they are scikit-learn's matrix of 0 and 1, with a column for each keyword."""
    # As lists of keywords, such rows would repeat one, or all be the same.
    if isinstance(labels, list | tuple) and all(map(_is_row_of_marks, labels)):
        return len(set(map(len, labels))) == 1 and len(labels[0]) > 1
    shape: Sequence[int] = getattr(labels, "shape", ())
    if len(shape) != 2 or shape[1] < 2:
        return False
    is_frame = is_instance(labels, "pandas", "DataFrame")
    types = labels.dtypes if is_frame else [getattr(labels, "dtype", None)]
    return is_tensor(labels) or all(getattr(own, "kind", "O") in "biuf" for own in types)


def in_columns(matrix: Dataset, classes: Sequence[Class]) -> Sequence[Class]:
    """The class that each column of a matrix stands for: by its heading, or else by its place."""
    places = match_labels([column.text for column in matrix.classes], classes)
    if None not in places:
        return [classes[at] for at in places if at is not None]
    if len(classes) != len(places):
        raise ShotfitError(
            f"The matrix has {len(places)} columns, but there are {len(classes)} keywords: "
            f"{listed(bare(classes))}. Give a column for each, in their order."
        )
    return classes


def bare(labels: Iterable[Label | Class]) -> list[Label]:
    return [label.label if isinstance(label, Class) else label for label in labels]


def weighted(data: Dataset, weights: ArrayLike) -> Dataset:
    """Each image as often as its weight says, which any method can learn from.

    Weights that are not small whole numbers are scaled and rounded; only a zero drops its image.
    """
    if data.keywords is not None:
        raise ShotfitError("A keyword model counts each image once. Leave sample_weight out.")
    try:
        shares = np.broadcast_to(np.asarray(weights, dtype=float), len(data))
    except (TypeError, ValueError) as error:
        raise ShotfitError(
            f"sample_weight needs a number for each of {len(data)} images."
        ) from error
    if not (np.isfinite(shares).all() and (shares >= 0).all() and shares.any()):
        raise ShotfitError("sample_weight must be finite, not negative, and not all zero.")
    if (shares % 1).any() or shares.mean() > _MOST_REPEATS:
        used = shares[shares > 0]
        shares = shares / max(used.min(), used.mean() / _MEAN_REPEATS)
    repeats = np.where(shares > 0, shares.round().clip(min=1), 0).astype(int)
    return data.subset(np.repeat(np.arange(len(data)), repeats).tolist())


def renumbered(described: Sequence[Class], data: Dataset) -> Sequence[Class]:
    """The classes under their numbers, if the labels are just places in their sorted list.

    `cross_val_predict` replaces labels by such numbers when it is asked for probabilities.
    Numbers of keywords are places in the list as it is.
    """
    numbers = [known.label for known in data.classes]
    are_places = all(type(n) is int and 0 <= n < len(described) for n in numbers)
    are_names = all(isinstance(known.label, str) for known in described)
    if not (numbers and are_places and are_names) or {*match_labels(numbers, described)} != {None}:
        return described
    is_sorted = data.keywords is None
    in_order = sorted(described, key=lambda known: known.label) if is_sorted else described
    return [Class(number, in_order[int(number)].text) for number in numbers]


def _joined(images: Sequence[ImageSource], labels: Sequence[Label | Class]) -> Dataset:
    data = Dataset.of(images, bare(labels))
    described = {known.label: known for known in labels if isinstance(known, Class)}
    return replace(data, classes=tuple(described.get(own.label, own) for own in data.classes))


def _check_semicolons(labels: Sequence[Label], classes: Collection[Label]) -> None:
    """A catalogue's column of keywords must not pass for classes, but a name may hold a `;`."""
    lists = [str(label) for label in labels if has_semicolon(label) and label not in classes]
    if not lists:
        return
    message = (
        f"The label '{lists[0]}' reads as several keywords. For a model of keywords, give each "
        "image a list of them, or use Auto(multi_label=True). If it is one class, list it in "
        "classes=."
    )
    whole = {loose(str(label)) for label in labels}
    if any(loose(part) in whole for label in lists for part in split_keywords(label)):
        raise SeveralLabelsError(message)
    warn(f"{message} It is taken as one.")


def _is_row_of_marks(row: Any) -> bool:
    cells = row.tolist() if hasattr(row, "tolist") else row
    return isinstance(cells, list | tuple) and all(
        isinstance(cell, Real) and (cell in (0, 1) or math.isnan(cell)) for cell in cells
    )


def _is_list(value: object) -> bool:
    """An array of one number is a label, as a row of a column of labels is."""
    if isinstance(value, np.ndarray):
        return value.ndim == 1 and len(value) != 1
    return isinstance(value, list | tuple | Set)


def _keywords_in(value: Any) -> list[Label]:
    """From a list, a set or a cell."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        raise ShotfitError(
            f"An image has {value} for its keywords. Give an empty list if none applies, and leave "
            "the image out if it is not labelled yet."
        )
    items = value if _is_list(value) or np.ndim(value) else [value]
    labels = sorted(map(as_label, items), key=str)  # A set's order changes from run to run.
    return [k for own in labels for k in (split_keywords(own) if isinstance(own, str) else [own])]


def _from_indicator(images: Sequence[ImageSource], labels: Any) -> Dataset:
    """Its keywords are the columns' numbers. A data frame's headings are their texts."""
    matrix = np.asarray(labels.toarray() if hasattr(labels, "toarray") else labels, float)
    headings = getattr(labels, "columns", range(matrix.shape[1]))
    classes = tuple(Class(at, Class.named(name).text) for at, name in enumerate(headings))
    if not (np.isin(matrix, (0, 1)) | np.isnan(matrix)).all():
        raise ShotfitError("A matrix of keywords must hold 1, 0, or NaN for one that is not known.")
    data = Dataset.of_keywords(images, [()] * len(matrix))
    has, asked = (
        [frozenset(np.flatnonzero(row).tolist()) for row in cells]
        for cells in (matrix == 1, matrix >= 0)
    )
    keywords = tuple(map(Keywords, has, asked, repeat(not (matrix == 0).any())))
    return replace(data, keywords=keywords, classes=classes)


def _is_one_array(inputs: object) -> bool:
    """Rather than an array of paths or of pictures."""
    if not isinstance(inputs, np.ndarray) or inputs.dtype.kind in "OU":
        return False
    return inputs.ndim == 2 or (inputs.ndim == 3 and inputs.shape[2] in (1, 3, 4))

"""Images and labels out of other libraries' containers, none of which is imported.

A dataset that can be indexed keeps its pixels: each image is fetched whenever it is read.
"""

import os
import threading
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from shotfit.common.errors import ShotfitError, listed
from shotfit.common.labels import Label, as_label
from shotfit.datasets.classes import LABEL_HEADERS, Class
from shotfit.datasets.layout import IMAGE_HEADERS
from shotfit.images.decoding import Content, Deferred, ImageSource, is_stored, snapshot
from shotfit.images.tensors import as_array, is_instance, is_tensor
from shotfit.tabular.text import loose

# The names of a column, the likeliest first.
_HEADERS = {
    "image": ("image", "img", "pixel values", *IMAGE_HEADERS),
    "label": (*LABEL_HEADERS, "target"),
}
_FEATURES = {"image": "Image", "label": "ClassLabel"}  # Hugging Face's types for them
_FETCHING = threading.RLock()  # a dataset may read from one open file, or into one buffer


class Example(NamedTuple):
    image: ImageSource
    label: Callable[[], Label | Class | None]  # a call, since it may cost a decoding


_ByNumber = Callable[[int], Example]


def examples(data: Any) -> Iterator[Example]:
    """Each image of a list, a tensor, a dataset or a table, and its label if it has one."""
    _refuse_wrappers(data)
    if is_indexed(data):
        return map(_by_number(data), range(len(data)))
    if is_instance(data, "pandas", "DataFrame"):
        data = data.to_dict("records")
    reader, keep = _Reader(data), (lambda image: image) if is_stored(data) else snapshot
    return (Example(keep(reader.image(item)), partial(reader.label, item)) for item in data)


def labels_of(column: Any) -> list[Label | Class]:
    """Labels as they are given. The numbers of a `ClassLabel` column get its names as texts."""
    if getattr(column, "shape", ())[1:] == (1,):
        column = column.iloc[:, 0] if hasattr(column, "iloc") else column[:, 0]
    elif is_instance(column, "pandas", "DataFrame"):
        raise ShotfitError("The labels are a table. Give one of its columns.")
    labels = [_plain(label) for label in (column.tolist() if is_tensor(column) else column)]
    names = _names_in(getattr(column, "features", None))
    return [Class(label, _among(names, label).text) if names else label for label in labels]


def is_indexed(data: object) -> bool:
    """Whether it is a dataset whose items can be fetched by number."""
    if is_instance(data, "datasets", "Dataset") or is_instance(data, "datasets", "Column"):
        return True
    if is_instance(data, "torch", "Dataset"):
        return hasattr(data, "__len__") and not is_stream(data)
    return (
        hasattr(data, "__getitem__") and hasattr(data, "__len__") and not hasattr(data, "__iter__")
    )


def is_stream(data: object) -> bool:
    """Whether its items come one by one, and may be more than memory holds."""
    kinds = ("torch", "IterableDataset"), ("datasets", "IterableDataset")
    return isinstance(data, Iterator) or any(is_instance(data, *kind) for kind in kinds)


def _refuse_wrappers(data: Any) -> None:
    if is_instance(data, "torch", "DataLoader"):
        raise ShotfitError("shotfit makes its own batches. Give the DataLoader's .dataset instead.")
    if any(is_instance(data, "datasets", kind) for kind in ("DatasetDict", "IterableDatasetDict")):
        raise ShotfitError(f"This dataset has the splits {listed(data)}. Give one of them.")


def _by_number(data: Any) -> _ByNumber:
    # A subclass that fetches in its own way is taken at its word.
    match type(data).__getitem__.__module__.partition(".")[0], type(data).__getitem__.__qualname__:
        case "torch", "Subset.__getitem__":
            whole = _by_number(data.dataset)
            return lambda number: whole(int(data.indices[number]))
        case "torch", "ConcatDataset.__getitem__":
            parts, starts = list(map(_by_number, data.datasets)), [0, *data.cumulative_sizes]
            return lambda n: parts[at := bisect_right(starts, n) - 1](n - starts[at])
        case "torch", "TensorDataset.__getitem__":
            return _Reader(data).at_once
        case "torchvision", "DatasetFolder.__getitem__" if not data.target_transform:
            return _Reader(data).from_folder
        case "datasets", "Column.__getitem__" if _is_as_stored(data.source):
            return _from_arrow(data.source.select_columns(data.column_name))
        case "datasets", "Dataset.__getitem__" if _is_as_stored(data):
            return _from_arrow(data)
    reader = _Reader(data)
    with suppress(Exception):  # The item is reported in its turn.
        # Paths cost nothing to hold, and then rows can name their files.
        if isinstance(reader.image(data[0]), str | os.PathLike):
            return reader.at_once
    return reader.deferred


def _is_as_stored(data: Any) -> bool:
    """Whether it is a Hugging Face dataset that does nothing to its images but decode them."""
    return (
        is_instance(data, "datasets", "Dataset")
        and data.format["type"] != "custom"
        and not any(getattr(feature, "mode", None) for feature in data.features.values())
    )


def _from_arrow(data: Any) -> _ByNumber:
    """The files' own bytes, so that they are decoded and cached as the files would be."""
    reader, rows = _Reader(data), data.with_format("arrow")
    column = reader.column("image", data.column_names)

    def cell(number: int, column: str | None) -> Any:
        with _FETCHING:
            return None if column is None else rows[number][column][0].as_py()

    def label(number: int) -> Label | Class | None:
        return reader.named(cell(number, reader.column("label", data.column_names)))

    def example(number: int) -> Example:
        image = cell(number, column)
        if _has_bytes(image):
            image = Deferred(f"<item {number}>", lambda: cell(number, column)["bytes"])
        elif isinstance(image, list):  # of pixels
            image = Deferred(f"<item {number}>", lambda: as_array(np.array(cell(number, column))))
        return Example(_source(image), partial(label, number))

    return example


class _Reader:
    """Takes one container's items apart: a picture, a (picture, label) pair, or a dictionary."""

    def __init__(self, data: Any) -> None:
        self._data, self._is_dataset = data, is_indexed(data) or is_stream(data)
        features = getattr(data, "features", None)
        self._features = features if isinstance(features, Mapping) else {}
        self._sums: dict[int, int] = {}

    def at_once(self, number: int) -> Example:
        item = self._data[number]
        return Example(self.image(item), partial(self.label, item))

    def deferred(self, number: int) -> Example:
        image = Deferred(f"<item {number}>", partial(self._fetched, number))
        return Example(image, lambda: self.label(self._data[number]))

    def from_folder(self, number: int) -> Example:
        path, target = self._data.samples[number]
        is_usual = getattr(self._data.loader, "__module__", "").startswith("torchvision.")
        if is_usual and not self._data.transform:
            return Example(path, partial(self.named, target))
        image = Deferred(os.fspath(path), partial(self._fetched, number))
        return Example(image, partial(self.named, target))

    def image(self, item: Any) -> ImageSource:
        if isinstance(item, tuple | list) and item:
            item = item[0]
        elif isinstance(item, Mapping) and set(item) != {"bytes", "path"}:
            item = item[self.column("image", item)]
        is_like_tensor = self._is_dataset and isinstance(item, np.ndarray)
        return as_array(item) if is_like_tensor else _source(item)

    def label(self, item: Any) -> Label | Class | None:
        if isinstance(item, Mapping):
            return self.named(item.get(self.column("label", item)))
        return self.named(item[1]) if isinstance(item, tuple | list) and item[1:] else None

    def named(self, value: object) -> Label | Class | None:
        if value is None:
            return None
        label = _plain(value)
        return _among(self._names, label) if type(label) is int and self._names else label

    def column(self, role: str, present: Any) -> str | None:
        """By its type, where the dataset has types, and otherwise by its name."""
        typed = [
            name
            for name, feature in self._features.items()
            if type(feature).__name__ == _FEATURES[role] and name in present
        ]
        among = tuple(typed or present)
        is_plain = len(typed) == 1 or (role == "image" and len(among) == 1)
        found: str | None = among[0] if is_plain else _by_header(role, among)
        if found is None and (typed or role == "image"):
            raise ShotfitError(
                f"Cannot tell which of the columns {listed(among)} holds the {role}s. Give the "
                "column of images, and apart from it the column of labels."
            )
        return found

    @cached_property
    def _names(self) -> Sequence[Class]:
        if self._features:
            return _names_in(self._features.get(self.column("label", self._features)))
        # Numbers that a transform has changed no longer point into the list.
        is_changed = getattr(self._data, "target_transform", None) is not None
        names = None if is_changed or not self._is_dataset else getattr(self._data, "classes", None)
        if names is None or not is_stored(names):
            return ()
        # torchvision's ImageNet gives several names for each class.
        firsts = [name[0] if isinstance(name, tuple) else name for name in names]
        return _classes(firsts) if all(isinstance(name, str) for name in firsts) else ()

    def _fetched(self, number: int) -> Content:
        with _FETCHING:
            image = snapshot(self.image(self._data[number]))
        content = image.fetch() if isinstance(image, Deferred) else image
        # The cache would file one draw's features under another's pixels.
        if isinstance(content, Image.Image | np.ndarray):
            checksum = zlib.crc32(content.tobytes())
            if self._sums.setdefault(number, checksum) != checksum:
                raise ShotfitError(
                    f"Item {number} of the dataset is another picture each time it is read. Take "
                    "the random steps out of its transform: shotfit crops and mirrors by itself."
                )
        return content


def _source(value: Any) -> ImageSource:
    if _has_bytes(value):
        return Deferred(f"<{value['path'] or 'stored image'}>", lambda: value["bytes"])
    if isinstance(value, Mapping):
        value = value.get("path")
    source: ImageSource = as_array(value) if is_tensor(value) else value
    return source


def _has_bytes(value: object) -> bool:
    """Whether it is an image file as Hugging Face and its Parquet files store one."""
    return isinstance(value, Mapping) and bool(value.get("bytes"))


@cache
def _by_header(role: str, columns: tuple[Any, ...]) -> Any:
    present = {loose(str(column)): column for column in columns}
    return next((present[key] for key in map(loose, _HEADERS[role]) if key in present), None)


def _plain(value: Any) -> Label:
    if isinstance(value, list | tuple | Set):
        raise ShotfitError(f"{value!r:.60} is no one label. Give lists of keywords apart, as y.")
    is_number = (is_tensor(value) or isinstance(value, np.ndarray)) and value.shape in ((), (1,))
    return as_label(value.item() if is_number else value)


def _names_in(feature: object) -> Sequence[Class]:
    return _classes(feature.names) if is_instance(feature, "datasets", "ClassLabel") else ()  # type: ignore[attr-defined]


def _classes(names: Sequence[str]) -> list[Class]:
    """Two classes of one name, as ImageNet's cranes, are told apart by their numbers."""
    counts = Counter(names)
    return [
        Class(name if counts[name] == 1 else f"{name} ({number})", Class.named(name).text)
        for number, name in enumerate(names)
    ]


def _among(names: Sequence[Class], number: Label) -> Class:
    if not (isinstance(number, int) and 0 <= number < len(names)):
        raise ShotfitError(
            f"An image has the label {number!r}, but the dataset's classes are numbered from 0 to "
            f"{len(names) - 1}. Leave out the images that have no label."
        )
    return names[number]

"""Other libraries' containers give the pixels and the labels that the files would."""

import io
import tracemalloc

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from support import close
from torch.utils import data as torch_data
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import shotfit
from shotfit import ShotfitError
from shotfit.datasets.inputs import as_dataset, each_image
from shotfit.images.decoding import decode

AS_FLOATS = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
NAMES = ["red", "blue", "green"]  # not in sorted order


class Files:
    """The same labelled pictures, as the parts of each container."""

    def __init__(self, folder):
        self.folder, self.paths = folder, sorted(map(str, folder.glob("*/*")))
        self.labels = [path.parent.name for path in sorted(folder.glob("*/*"))]
        self.numbers = [NAMES.index(label) for label in self.labels]
        self.pictures = [Image.open(path).convert("RGB") for path in self.paths]
        self.arrays = np.stack(self.pictures)
        self.tensor = torch.from_numpy(self.arrays).permute(0, 3, 1, 2)

    def arrow(self, images=None, feature=None):
        kinds = {"scan": feature or datasets.Image(), "kind": datasets.ClassLabel(names=NAMES)}
        columns = {"scan": self.pictures if images is None else images, "kind": self.numbers}
        return datasets.Dataset.from_dict(columns, datasets.Features(kinds))

    def table(self, **columns):
        """Its index is out of order, as after a shuffle."""
        return pd.DataFrame(columns, index=range(len(self.paths), 0, -1))


class Own(torch_data.Dataset):
    def __init__(self, fetch, count, classes=None):
        self.fetch, self.count, self.classes = fetch, count, classes

    def __len__(self):
        return self.count

    def __getitem__(self, number):
        return self.fetch(number)


class Streamed(torch_data.IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        yield from self.items()


def refilled(f):
    frame = torch.empty_like(f.tensor[0])
    return Own(lambda n: (frame.copy_(f.tensor[n]), f.labels[n]), 12)


def in_two_parts(f):
    whole = ImageFolder(f.folder, AS_FLOATS)
    return torch_data.Subset(whole, range(5)) + torch_data.Subset(
        whole, torch.arange(5, len(whole))
    )


def with_transform(f):
    return f.arrow().with_transform(lambda rows: rows | {"scan": [*map(AS_FLOATS, rows["scan"])]})


def pixel_column(f):
    shape = f.arrays.shape[1:]
    return f.arrow(list(f.arrays), datasets.Array3D(shape, "uint8")).rename_column("scan", "img")


# Each gives X, or X and y.
NAMED = {
    "uint8 tensor": lambda f: (f.tensor, f.labels),
    "float tensor": lambda f: (f.tensor / 255, np.array(f.labels)),
    "channels last": lambda f: (torch.from_numpy(f.arrays).double() / 255, f.labels),
    "with a gradient": lambda f: ((f.tensor / 255).requires_grad_(), f.labels),
    "list of tensors": lambda f: (list(f.tensor), f.labels),
    "list of pairs": lambda f: [*zip(f.tensor, f.labels, strict=True)],
    "ImageFolder": lambda f: ImageFolder(f.folder),
    "ImageFolder of tensors": lambda f: ImageFolder(f.folder, AS_FLOATS),
    "subsets, joined": in_two_parts,
    "own, with classes": lambda f: Own(lambda n: (f.pictures[n], f.numbers[n]), 12, NAMES),
    "own, of dictionaries": lambda f: Own(lambda n: {"img": f.arrays[n], "label": f.labels[n]}, 12),
    "own, of paths": lambda f: Own(lambda n: (f.paths[n], f.labels[n]), 12),
    "own, with one buffer": refilled,
    "own, and labels apart": lambda f: (Own(lambda n: f.tensor[n], 12), f.labels),
    "iterable": lambda f: Streamed(lambda: zip(f.tensor / 255, f.labels, strict=True)),
    "Hugging Face": lambda f: f.arrow(),
    "Hugging Face, of paths": lambda f: f.arrow(f.paths),
    "Hugging Face, for torch": lambda f: f.arrow().with_format("torch"),
    "Hugging Face, transformed": with_transform,
    "Hugging Face, streamed": lambda f: f.arrow().to_iterable_dataset(),
    "Hugging Face, of pixels": pixel_column,
    "Hugging Face's Parquet": lambda f: (f.arrow().to_pandas()["scan"], f.labels),
    "pandas columns": lambda f: (f.table(a=f.paths)["a"], f.table(b=f.labels)["b"]),
    "pandas categories": lambda f: (f.table(a=f.paths), f.table(b=f.labels).astype("category")),
    "pandas table": lambda f: f.table(note=f.numbers, File=f.paths, Label=f.labels),
}
NUMBERED = {
    "tensors": lambda f: (f.tensor, torch.tensor(f.numbers)),
    "a column of labels": lambda f: (f.tensor, torch.tensor(f.numbers)[:, None]),
    "TensorDataset": lambda f: torch_data.TensorDataset(f.tensor, torch.tensor(f.numbers)),
    "nullable numbers": lambda f: (f.paths, pd.Series(f.numbers, dtype="Int64")),
    "Hugging Face columns": lambda f: (f.arrow()["scan"], f.arrow()["kind"]),
    "new numbers": lambda f: ImageFolder(f.folder, target_transform=[1, 2, 0].__getitem__),
}


@pytest.fixture(scope="module")
def files(train):
    return Files(train)


def arguments(given):
    return given if isinstance(given, tuple) else (given, None)


@pytest.mark.parametrize("name", NAMED | NUMBERED)
def test_the_pixels_and_labels_are_those_of_the_files(files, name):
    X, y = arguments((NAMED | NUMBERED)[name](files))
    data = as_dataset(X, y, "train")
    expected = files.labels if name in NAMED else files.numbers
    labels = [data.classes[target].label for target in data.targets]
    assert (labels, type(labels[0])) == (expected, type(expected[0]))
    for images in data.images, list(each_image(X)):
        assert np.array_equal(np.stack([*map(decode, images)]), files.arrays)


@pytest.mark.parametrize("name", ["subsets, joined", "Hugging Face", "pandas columns"])
def test_a_fit_is_that_of_the_files(files, test, clip, name):
    def outcome(train, test):
        (X, y), (queries, answers) = arguments(train), arguments(test)
        classifier = shotfit.Classifier(shotfit.methods.CoOp(epochs=1, views=0), backbone=clip)
        classifier.fit(X, y, val=test)
        rows = [(row.label, row.confidence) for row in classifier.label(queries)]
        scores = classifier.score(queries, answers), classifier.evaluate(queries, answers).accuracy
        return classifier.predict_proba(queries).tolist(), rows, scores, classifier.report_.held_out

    given = NAMED[name](files), NAMED[name](Files(test))
    assert outcome(*given) == outcome(files.folder, test)


def test_the_numbers_of_a_class_column_stay_and_its_names_are_read(files, clip):
    rows = files.arrow()
    numbered = shotfit.Classifier("zeroshot", backbone=clip).fit(rows["scan"], rows["kind"])
    named = shotfit.Classifier("zeroshot", backbone=clip).fit(rows)
    assert (numbered.classes_.tolist(), named.classes_.tolist()) == ([0, 1, 2], sorted(NAMES))
    close(numbered.predict_proba(rows)[:, [1, 2, 0]], named.predict_proba(rows))
    assert numbered.score(rows["scan"], rows["kind"]) == named.score(rows)


def test_two_classes_of_one_name_stay_two(files):
    cranes = Own(lambda n: (files.pictures[n], n), 3, [("crane", "bird"), "crane", "sea_lion"])
    assert [(c.label, c.text) for c in as_dataset(cranes, None, "train").classes] == [
        ("crane (0)", "crane"),
        ("crane (1)", "crane"),
        ("sea_lion", "sea lion"),
    ]


def test_rows_name_the_files_of_a_dataset_or_else_its_items(files, clip):
    classifier = shotfit.Classifier("probe", backbone=clip).fit(files.folder)
    for rows in ImageFolder(files.folder, AS_FLOATS), files.arrow(files.paths):
        assert [row.path for row in classifier.label(rows)] == files.paths

    def fetch(number):
        return files.tensor[number] if number else Image.open(io.BytesIO(b"no"))

    rows = list(classifier.label(Own(fetch, 3)))
    assert [row.path for row in rows] == ["<item 0>", "<item 1>", "<item 2>"]
    assert [row.label for row in rows] == [None, "blue", "blue"]
    assert "its dataset raised UnidentifiedImageError" in rows[0].error


def test_a_dataset_keeps_its_pixels():
    large = Own(lambda n: (np.full((500, 500, 3), n, np.uint8), n % 2), 40)
    tracemalloc.start()
    data = as_dataset(large, None, "train")
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert most < 4 * 500 * 500 * 3
    assert decode(data.images[39]).getpixel((0, 0)) == (39, 39, 39)


def test_an_endless_dataset_is_labelled_as_it_comes(files, clip):
    classifier = shotfit.Classifier("probe", backbone=clip).fit(files.folder)
    endless = Streamed(lambda: (files.tensor[-1] for _ in iter(int, 1)))
    assert next(classifier.label(endless)).label == "red"


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ((3, 9, 9), 1),
        ((9, 9, 3), 1),
        ((1, 9, 9), 1),
        ((9, 9), 1),
        ((5, 9, 9), 5),
        ((3, 1, 9, 9), 3),
    ],
)
def test_one_picture_is_told_from_a_stack(shape, count):
    images = [decode(image) for image in each_image(torch.full(shape, 0.2))]
    assert [(image.size, image.getpixel((0, 0))) for image in images] == count * [
        ((9, 9), (51, 51, 51))
    ]


NORMALISED = v2.Compose([AS_FLOATS, v2.Normalize([0.5] * 3, [0.5] * 3)])
REFUSED = {
    "leave that step out": lambda f: ImageFolder(f.folder, NORMALISED),
    "divide by 255": lambda f: (f.tensor.float(), f.labels),
    "not finite": lambda f: (f.tensor * torch.nan, f.labels),
    "neither whole numbers from 0 to 255": lambda f: (f.tensor.int() * 256, f.labels),
    r"shape \(2304,\) is no picture": lambda f: (f.tensor.flatten(1)[:, :2304], f.labels),
    "random steps": lambda f: ImageFolder(f.folder, v2.RandomResizedCrop(16)),
    r"DataLoader's \.dataset": lambda f: torch_data.DataLoader(ImageFolder(f.folder)),
    "the splits 'train', 'test'": lambda f: datasets.DatasetDict(train=f.arrow(), test=f.arrow()),
    "label -1": lambda f: f.arrow().map(lambda _: {"kind": -1}),
    "'a', 'b' holds the images": lambda f: f.table(a=f.paths, b=f.labels),
    "Give one of its columns": lambda f: (f.paths, f.table(a=f.labels, b=f.labels)),
    "<NA> cannot be a label": lambda f: (f.paths, pd.Series([None, *f.numbers[1:]], dtype="Int64")),
    "must hold 1, 0": lambda f: (f.tensor, torch.eye(3)[f.numbers] / 2),
    "12 images but 11 labels": lambda f: (f.tensor, torch.tensor(f.numbers[1:])),
    "Give a label for each image": lambda f: f.tensor,
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_would_be_misread_is_refused(files, clip, message):
    with pytest.raises(ShotfitError, match=message):
        shotfit.Classifier("probe", backbone=clip).fit(*arguments(REFUSED[message](files)))

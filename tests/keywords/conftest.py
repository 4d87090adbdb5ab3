import csv
import itertools

import pytest
from tiny import picture

import shotfit

CHANNELS = ("red", "green", "blue")


def lit(count, seed):
    """Pictures of every mix of three lights, each with the lights that are on as its keywords."""
    mixes = list(itertools.product((0, 1), repeat=3)) * count
    images = [picture([40 + 170 * on for on in mix], 100 * seed + n) for n, mix in enumerate(mixes)]
    return images, [list(itertools.compress(CHANNELS, mix)) for mix in mixes]


@pytest.fixture(scope="session")
def taught():
    return lit(3, seed=0)


@pytest.fixture(scope="session")
def unseen():
    return lit(1, seed=1)


@pytest.fixture(scope="session")
def tables(tmp_path_factory, taught, unseen):
    """A folder with train.csv and test.csv, and the pictures of each in a folder of its name."""
    folder = tmp_path_factory.mktemp("keywords")
    for name, (images, lists) in {"train": taught, "test": unseen}.items():
        (folder / name).mkdir()
        paths = [f"{name}/{number:02}.png" for number in range(len(images))]
        for path, image in zip(paths, images, strict=True):
            image.save(folder / path)
        with (folder / f"{name}.csv").open("w", newline="") as file:
            rows = zip(paths, map("; ".join, lists), strict=True)
            csv.writer(file).writerows([("path", "keywords"), *rows])
    return folder


@pytest.fixture(scope="session")
def classifier(clip, taught):
    return shotfit.Classifier(backbone=clip, device="cpu", precision="fp32").fit(*taught)


@pytest.fixture(scope="session")
def model(classifier, tmp_path_factory):
    classifier.save(path := tmp_path_factory.mktemp("model") / "lights.shotfit")
    return path

"""The whole job on real weights and a few real images."""

import shutil
from pathlib import Path

import pytest

from shotfit import Classifier
from shotfit.common.defaults import MULTILINGUAL_BACKBONE
from shotfit.datasets.sources import read_dataset

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def land(shared):
    return Classifier().fit(read_dataset(shared / "eurosat", "train").sample(3, seed=0))


def test_three_shots_beat_zero_shot_by_far(land, shared):
    test = read_dataset(shared / "eurosat", "test").sample(4, seed=0)
    zero_shot = Classifier(classes=land.classes_).fit()
    assert land.evaluate(test).accuracy > zero_shot.evaluate(test).accuracy + 0.2


def test_flowers_are_none_of_the_land_classes(land, shared):
    flowers = read_dataset(shared / "flowers", "test").images[::90]
    assert {(row.status, row.reason) for row in land.label(flowers)} == {("unsure", "like none")}


def test_a_flower_is_no_dog_but_a_cartoon_dog_is(shared):
    photographs = read_dataset(shared / "pacs", "train").sample(2, seed=0)
    kept = [path for path in photographs.images if Path(path).parent.name in ("dog", "horse")]
    animals = Classifier().fit(kept, [Path(path).parent.name for path in kept])
    flowers = read_dataset(shared / "flowers", "test").images[::90]
    assert {(row.status, row.reason) for row in animals.label(flowers)} == {("unsure", "like none")}
    cartoons = sorted((shared / "pacs/cartoon/dog").iterdir())[:3]
    assert {(row.label, row.status) for row in animals.label(cartoons)} == {("dog", "ok")}


@pytest.mark.filterwarnings("error::shotfit.ShotfitWarning")
@pytest.mark.slow
def test_siglip_2_reads_chinese_names_and_searches(run, shared):
    names = {"dog": "狗", "elephant": "大象", "guitar": "吉他"}
    images = {
        path: names[n] for n in names for path in sorted((shared / "pacs/test" / n).iterdir())[:2]
    }
    classifier = Classifier(backbone=MULTILINGUAL_BACKBONE, classes=names.values()).fit()
    assert list(classifier.predict(list(images))) == list(images.values())
    Path("archive").mkdir()
    for number, (path, name) in enumerate(images.items()):
        shutil.copy(path, f"archive/{name}{number}{path.suffix}")
    found = run(
        "search", "archive", "--text", "一头大象", "--top", 2, "--backbone", MULTILINGUAL_BACKBONE
    )
    assert (found.out.count("archive/大象"), found.err) == (2, "")


def test_a_class_without_images_is_recognised(land, shared):
    dogs = sorted((shared / "pacs/test/dog").iterdir())[:3]
    assert set(land.with_classes([*land.classes_, "dog", "guitar"]).predict(dogs)) == {"dog"}

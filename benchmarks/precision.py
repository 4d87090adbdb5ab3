"""What one precision costs in accuracy beside another, zero-shot and with `auto`.

Each SET is a source of labels, such as data/pets/test, or data/leaves/fields.csv:stress. Each draw
takes four images a class to learn from, in the precision under test, and is scored on the rest.
Features go through the cache, so a second run is quick.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from accuracy import drawn, images_of
from common import lead, report

from shotfit import ShotfitWarning
from shotfit.backbones import load_backbone
from shotfit.bench.planning.catalogue import CATALOGUE
from shotfit.common.defaults import BACKBONE
from shotfit.datasets.sources import read_dataset
from shotfit.datasets.templates import DEFAULT
from shotfit.features.cache import FeatureCache
from shotfit.features.encoder import Encoder
from shotfit.features.encoding import Encoding
from shotfit.fitting.learning import learn
from shotfit.methods import Auto, ZeroShot
from shotfit.scoring.predictor import Predictor
from shotfit.training.task import Task

SHOTS, DRAWS = 4, 5


def read(name, root):
    if root:
        return CATALOGUE[name].read(root, ["test"])["test"], CATALOGUE[name].template
    source, _, column = name.partition(":")
    return read_dataset(source, "train", columns=("path", column) if column else None), DEFAULT


def right(data, template, backbone, method):
    """For each draw, whether it is right about each image that it did not learn from."""
    images = images_of(data, Encoder(backbone, FeatureCache(), Encoding.of(backbone).usual_taps))
    names = tuple(known.text for known in data.classes)
    for seed in range(DRAWS if method.traits.learns else 1):
        train = drawn(images, SHOTS, seed)
        model = learn(method, Task(backbone, names, (template,), "fast", train), seed=0)
        logits = Predictor(model, data.classes).logits(images.features(taps=model.taps)[:, 0])
        is_right = (logits.argmax(1) == images.targets).numpy()
        yield np.delete(is_right, train.groups) if method.traits.learns else is_right


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", metavar="SET")
    parser.add_argument("--backbone", default=BACKBONE)
    parser.add_argument("--precisions", nargs=2, default=["int8", "int8-merged"])
    parser.add_argument("--root", type=Path, help="of the papers' datasets, which SETs then name")
    parser.add_argument("--limit", type=int, help="the most images of each set")
    given = parser.parse_args()
    warnings.simplefilter("ignore", ShotfitWarning)
    backbones = [load_backbone(given.backbone, device="cpu", precision=p) for p in given.precisions]
    backbones = [each.like_torchvision if given.root else each for each in backbones]
    for name in given.sets:
        data, template = read(name, given.root)
        data = data.sample(given.limit // len(data.classes), seed=0) if given.limit else data
        for method in Auto(views=1), ZeroShot():
            first, second = (np.stack([*right(data, template, each, method)]) for each in backbones)
            report(
                set=name,
                method=method.name,
                images=first.shape[1],
                accuracy=dict(zip(given.precisions, (first.mean(), second.mean()), strict=True)),
                lead=lead(second, first),
            )


if __name__ == "__main__":
    main()

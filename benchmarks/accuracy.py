"""The accuracy of the methods that need no training through a tower, by images a class.

DATA holds the sets below. Each draw of training images is given to every method, and scored on the
same test images. The fits are those of `Classifier.fit`, without the folds of its report.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import torch
from blocks import NEW
from common import default_encoder, lead, report

from shotfit import ShotfitWarning
from shotfit.common.ordering import ranks_in_class, shuffled
from shotfit.datasets.sources import read_dataset
from shotfit.datasets.templates import DEFAULT
from shotfit.fitting.learning import learn
from shotfit.methods import GDA, Auto, Probe, Tip, ZeroShot
from shotfit.scoring.predictor import Predictor
from shotfit.training.task import Images, Task

TESTS = {
    "eurosat-new": "test",
    "caltech101": "test",
    "eurosat": "test",
    "ucmerced": "test",
    "flowers": "test",
    "pets": "test",
    "pacs": "cartoon",
}
METHODS = Auto(), ZeroShot(), Probe(), GDA(), Tip()
SHOTS, DRAWS = (1, 4, 16), 5


def images_of(data, encoder):
    """Images whose features every fit then shares."""
    return Images(data.images, torch.tensor(data.targets), torch.arange(len(data)), encoder)


def drawn(images, shots, seed):
    order = torch.tensor(shuffled(range(len(images)), seed))
    return images.subset(order[ranks_in_class(images.targets[order]) < shots])


def measure(folder, encoder):
    data = read_dataset(folder / "train", "train")
    test_data = read_dataset(folder / TESTS[folder.name], "test").relabelled(data.classes)
    train, test = images_of(data, encoder), images_of(test_data, encoder)
    names, most = tuple(known.text for known in data.classes), int(train.targets.bincount().max())

    def chances(method, shots, seed, unlabelled=None):
        some = drawn(train, shots, seed)
        task = Task(encoder.backbone, names, (DEFAULT,), "fast", some, unlabelled=unlabelled)
        predictor = Predictor(learn(method, task, seed=0), data.classes)
        return predictor.logits(test.features(taps=predictor.model.taps)[:, 0]).softmax(1).numpy()

    for shots in (count for count in SHOTS if count <= most):
        seeds, right = range(DRAWS if shots < most else 1), {}
        for method in METHODS:
            each = np.stack([chances(method, shots, seed) for seed in seeds])
            right[method.name] = each.argmax(2) == test_data.targets
            report(
                set=folder.name,
                classes=len(names),
                images=len(test),
                shots=shots,
                method=method.name,
                accuracy=right[method.name].mean(1).tolist(),
                confidence=float(each.max(2).mean()),
                auto_lead=lead(right["auto"], right[method.name]),
            )
        if shots == 1 and folder.name in NEW:
            pool = test.subset(torch.arange(0, len(test), 2))  # and the other half is scored
            each = np.stack([chances(Auto(), shots, seed, pool) for seed in seeds])
            helped = each.argmax(2) == test_data.targets
            report(set=folder.name, unlabelled_lead=lead(helped[:, 1::2], right["auto"][:, 1::2]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=TESTS, default=list(TESTS))
    given = parser.parse_args()
    warnings.simplefilter("ignore", ShotfitWarning)
    encoder = default_encoder()
    report(precision=encoder.backbone.precision)
    for name in given.only:
        measure(given.data / name, encoder)


if __name__ == "__main__":
    main()

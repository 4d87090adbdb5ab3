"""What adapting without labels adds to a zero-shot model, in several random orders of the images.

DATA holds the sets below. Adaptations that need many views of each image are left to `bench`.
"""

import argparse
from pathlib import Path

import numpy as np
from common import lead, report

from shotfit import Classifier
from shotfit.datasets.sources import read_dataset

SETS = "eurosat-new", "caltech101", "ucmerced", "flowers", "pets"
ORDERS = {"tda": 5, "stata": 1}  # StatA sees all the images at once


def are_right(model, test, seed):
    order = np.random.default_rng(seed).permutation(len(test))
    guesses = model.predict_proba([test.images[at] for at in order]).argmax(1)
    return guesses[order.argsort()] == test.targets


def measure(folder):
    test = read_dataset(folder / "test", "test")
    base = Classifier(classes=test.classes, progress=False).fit()
    test = test.relabelled(base._predictor.classes)
    plain = are_right(base, test, 0)[None]
    leads = {
        name: lead(np.stack([are_right(base.adapt(name), test, n) for n in range(count)]), plain)
        for name, count in ORDERS.items()
    }
    report(set=folder.name, classes=len(test.classes), images=len(test), **leads)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    given = parser.parse_args()
    for name in given.only:
        measure(given.data / name)

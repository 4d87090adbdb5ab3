"""Accuracy by the number of labels, from none, when `suggest` or chance picks the pictures.

DATA holds the sets below. Two thirds of a set's test images are the archive, whose published labels
stand in for the user, and the rest are scored. A class is known only once it has a label.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from common import default_encoder, report

from shotfit import ShotfitWarning
from shotfit.archive.suggest import suggest
from shotfit.datasets.sources import read_dataset
from shotfit.features.pictures import Pictures
from shotfit.fitting.learning import learn_from_index
from shotfit.scoring.scores import score_pictures

SETS, RUNS = ("eurosat-new", "caltech101"), 5
BUDGETS = 0.5, 1, 1.5, 2, 3, 4  # labels, as a multiple of the classes


def suggested(archive, labelled, predictor, count):
    return suggest(archive, count, labelled=list(labelled), predictor=predictor)


def random(archive, labelled, predictor, count):
    return range(len(labelled), len(labelled) + count)  # the archive is shuffled


def curve(backbone, pictures, data, choose, seed):
    targets = np.array(data.targets)
    scored, inside = np.split(np.random.default_rng(seed).permutation(len(data)), [len(data) // 3])
    archive, labelled, predictor = pictures.subset(inside), {}, None
    for budget in BUDGETS:
        count = int(budget * len(data.classes)) - len(labelled)
        chosen = choose(archive, labelled, predictor, count)
        labelled |= {int(at): int(targets[inside[at]]) for at in chosen}
        met = sorted(set(labelled.values()))
        numbers = {at: met.index(target) for at, target in labelled.items()}
        predictor = learn_from_index(backbone, archive, [data.classes[n] for n in met], numbers)
        guesses = score_pictures(predictor, pictures.subset(scored)).classes[:, 0].tolist()
        truths = (data.classes[target].label for target in targets[scored])
        yield np.mean(
            [predictor.labels[at] == own for at, own in zip(guesses, truths, strict=True)]
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=SETS)
    given = parser.parse_args()
    warnings.simplefilter("ignore", ShotfitWarning)
    encoder = default_encoder()
    for name in given.only:
        data = read_dataset(given.data / name / "test", "test")
        pictures = Pictures.of(data.images, encoder)
        for choose in suggested, random:
            runs = [list(curve(encoder.backbone, pictures, data, choose, n)) for n in range(RUNS)]
            for budget, accuracy in zip(BUDGETS, np.transpose(runs).tolist(), strict=True):
                report(set=name, way=choose.__name__, labels_a_class=budget, accuracy=accuracy)


if __name__ == "__main__":
    main()

"""The figures of docs/auto.md. DATA holds eurosat, ucmerced, flowers, pets and pacs."""

import argparse
import random
import warnings
from functools import cache
from pathlib import Path
from statistics import mean

import torch
from common import report

from shotfit import ShotfitWarning
from shotfit.backbones import load_backbone
from shotfit.common.defaults import BACKBONE, MIN_CONFIDENCE
from shotfit.common.ordering import ranks_in_class, shuffled
from shotfit.datasets.sources import read_dataset
from shotfit.datasets.templates import DEFAULT
from shotfit.features.cache import FeatureCache
from shotfit.features.encoder import Encoder
from shotfit.features.encoding import Encoding
from shotfit.fitting.assessing import assess
from shotfit.fitting.learning import learn
from shotfit.fitting.request import Request
from shotfit.methods import Auto, Probe, ZeroShot
from shotfit.scoring.predictor import Predictor
from shotfit.training.task import Images, Task

PAIRS = [
    ("eurosat/train", "eurosat/test"),
    ("eurosat/longtail", "eurosat/test"),
    ("ucmerced/train", "ucmerced/test"),
    ("flowers/train", "flowers/test"),
    ("pets/train", "pets/test"),
    ("pacs/train", "pacs/test"),
    ("pacs/train", "pacs/cartoon"),
    ("pacs/train", "pacs/painting"),
]
# Both aerial sets show land, and both of the others show dogs.
KINDS = {
    "eurosat": "land",
    "ucmerced": "land",
    "flowers": "flowers",
    "pets": "dogs",
    "pacs": "dogs",
}
ALL, SEEDS = 1000, range(5)


@cache
def read(folder):
    """A folder's dataset, and its images, whose features every fit then shares."""
    data = read_dataset(arguments.data / folder, "train")
    targets = torch.tensor(data.targets)
    return data, Images(data.images, targets, torch.arange(len(data)), encoder)


def task_for(folder, shots, seed, numbers=None, unlabelled=None):
    """Up to `shots` images of each of the classes with these numbers."""
    data, images = read(folder)
    numbers = sorted(numbers or range(len(data.classes)))
    order = torch.tensor(shuffled((i for i, t in enumerate(data.targets) if t in numbers), seed))
    train = images.subset(order[ranks_in_class(images.targets[order]) < shots])
    train.targets = torch.searchsorted(torch.tensor(numbers), train.targets)
    classes = tuple(data.classes[number] for number in numbers)
    names = tuple(known.text for known in classes)
    return Task(backbone, names, (DEFAULT,), "fast", train, unlabelled=unlabelled), classes


def fitted(method, task, classes):
    return Predictor(learn(method, task, seed=0), classes)


def scored(predictor, folder, chosen=slice(None)):
    """For each image: whether it is right, its confidence, and whether it is of the classes."""
    data, images = read(folder)
    images.features(taps=Encoding.of(backbone).usual_taps)
    chances = predictor.logits(images.features(taps=predictor.model.taps)[chosen, 0]).softmax(1)
    labels = [data.classes[target].label for target in data.targets[chosen]]
    guesses = [predictor.labels[number] for number in chances.argmax(1)]
    right = torch.tensor([guess == label for guess, label in zip(guesses, labels, strict=True)])
    return right, chances.amax(1), torch.tensor([label in predictor.labels for label in labels])


def share(values):
    return float(values.float().mean())


def accuracy():
    for source, target in PAIRS:
        for shots in 1, 2, 4, ALL:
            tasks = [task_for(source, shots, seed) for seed in (SEEDS if shots < ALL else [0])]
            runs = {
                method.name: [scored(fitted(method, *task), target) for task in tasks]
                for method in (Auto(), Probe(), ZeroShot())
            }
            means = {name: mean(share(run[0]) for run in each) for name, each in runs.items()}
            confidence = mean(share(run[1]) for run in runs["auto"])
            report(train=source, test=target, shots=shots, **means, confidence=confidence)


def intervals():
    held, widths = [], []
    for source, target in PAIRS[:6]:
        fewer = [2, 3] if source[:4] in ("flow", "pets") else [2, 4, 6]
        for shots in fewer:
            for seed in range(2 if "flowers" in source else 8):
                task, classes = task_for(source, shots, seed)
                predictor = fitted(Auto(), task, classes)
                request = Request(Auto(), read(source)[0], (), task.templates, "fast", 0)
                low, high = assess(predictor, request, task)[0].interval
                held.append(low <= share(scored(predictor, target)[0]) <= high)
                widths.append(high - low)
        report(up_to=source, fits=len(held), held=sum(held), mean_width=mean(widths))


def strangers():
    for shots in 1, 2, 4, ALL:
        passed, kept = {}, {}
        for name, kind in KINDS.items():
            runs = []
            for seed, count in enumerate([2, 3, 5] * 3):
                numbers = random.Random(seed).sample(
                    range(len(read(f"{name}/train")[0].classes)), count
                )
                predictor = fitted(Auto(), *task_for(f"{name}/train", shots, seed, numbers))
                right, confidence, _ = scored(predictor, f"{name}/test")
                others = [scored(predictor, f"{o}/test")[1] for o in KINDS if KINDS[o] != kind]
                runs.append(
                    (
                        mean(share(c >= MIN_CONFIDENCE) for c in others),
                        share(confidence[right] >= MIN_CONFIDENCE),
                    )
                )
            passed[name], kept[name] = (round(mean(each), 3) for each in zip(*runs, strict=True))
        report(shots=shots, strangers_ok=passed, right_members_ok=kept)


def unlabelled():
    """Half the test images are the unlabelled ones, and the other half are scored."""
    for name in "eurosat", "ucmerced", "pets":
        images = read(f"{name}/test")[1]
        for pool in None, images.subset(torch.arange(0, len(images), 2)):
            tasks = [task_for(f"{name}/train", 2, seed, unlabelled=pool) for seed in SEEDS]
            runs = [scored(fitted(Auto(), *t), f"{name}/test", slice(1, None, 2)) for t in tasks]
            right, confidence = (mean(share(run[part]) for run in runs) for part in (0, 1))
            report(data=name, unlabelled=len(pool or ()), accuracy=right, confidence=confidence)


def names_only():
    """Every fourth class has no images."""
    for name in "eurosat", "ucmerced", "pets":
        every = read(f"{name}/train")[0].classes
        task = task_for(f"{name}/train", ALL, 0, [n for n in range(len(every)) if n % 4])
        for method in ZeroShot(), Auto():
            predictor = fitted(method, *task)
            has_images = scored(predictor, f"{name}/test")[2]
            right = scored(predictor.with_classes(every), f"{name}/test")[0]
            shares = {
                "with_images": share(right[has_images]),
                "name_only": share(right[~has_images]),
            }
            report(data=name, method=method.name, **shares)


SECTIONS = {f.__name__: f for f in (accuracy, intervals, strangers, unlabelled, names_only)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
arguments = parser.parse_args()
warnings.simplefilter("ignore", ShotfitWarning)
backbone = load_backbone(BACKBONE, device="cpu")
encoder = Encoder(backbone, FeatureCache())
for section in arguments.only:
    SECTIONS[section]()

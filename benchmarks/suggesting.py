"""Accuracy against labels, from none, when `suggest`, doubt or chance picks the pictures.

DATA holds eurosat, ucmerced, pets and pacs. Two thirds of each class are the archive, whose
published labels stand in for the user, and the rest are scored. Class names play no part.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from common import report

from shotfit import ShotfitWarning
from shotfit.archive.suggest import suggest
from shotfit.backbones import load_backbone
from shotfit.common.defaults import BACKBONE
from shotfit.datasets.classes import Class
from shotfit.datasets.sources import read_dataset
from shotfit.features.cache import FeatureCache
from shotfit.features.encoder import Encoder
from shotfit.features.encoding import Encoding
from shotfit.features.pictures import Pictures
from shotfit.fitting.learning import learn_from_index
from shotfit.scoring.scores import score_pictures

SETS, SEEDS = ("eurosat", "ucmerced", "pets", "pacs"), range(6)
BUDGETS = (0.5, 1, 1.5, 2, 3, 3.5, 4)  # labels, as a multiple of the classes
TAIL = 12  # the largest class of a long-tailed archive, over the smallest


def divided(targets, is_tailed, draw):
    archive, scored, classes = [], [], targets.max() + 1
    for rank, number in enumerate(draw.permutation(classes)):
        members = draw.permutation(np.flatnonzero(targets == number))
        third = len(members) // 3
        kept = (len(members) - third) * TAIL ** (-rank / (classes - 1) * is_tailed)
        scored += members[:third].tolist()
        archive += members[third : third + max(1, round(kept))].tolist()
    return np.array(archive), np.array(scored)


def by_suggest(archive, labelled, predictor, count, _):
    return suggest(archive, count, labelled=list(labelled), predictor=predictor)


def by_chance(archive, labelled, _, count, draw):
    return [at for at in draw.permutation(len(archive)) if at not in labelled][:count]


def by_doubt(archive, labelled, predictor, count, draw):
    if predictor is None:
        return by_chance(archive, labelled, None, count, draw)
    rising = score_pictures(predictor, archive).probabilities[:, 0].argsort().tolist()
    return [at for at in rising if at not in labelled][:count]


def curve(pictures, targets, is_tailed, choose, seed):
    draw, classes = np.random.default_rng(seed), targets.max() + 1
    inside, outside = divided(targets, is_tailed, draw)
    archive, labelled, predictor, accuracies = pictures.subset(inside), {}, None, []
    for budget in BUDGETS:
        chosen = choose(archive, labelled, predictor, int(budget * classes) - len(labelled), draw)
        labelled |= {int(at): int(targets[inside[at]]) for at in chosen}
        met = sorted(set(labelled.values()))
        guesses = np.full(len(outside), met[0])
        if len(met) > 1:
            numbers = {at: met.index(target) for at, target in labelled.items()}
            predictor = learn_from_index(backbone, archive, [Class(n, "") for n in met], numbers)
            guesses = np.array(met)[
                score_pictures(predictor, pictures.subset(outside)).classes[:, 0]
            ]
        accuracies.append(np.mean(guesses == targets[outside]))
    return accuracies


def plot(curves, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
    styles = {"suggest": "o-C2", "doubt": "s--C1", "chance": "^:C7"}
    names = {"suggest": "suggest", "doubt": "lowest confidence", "chance": "at random"}
    for (is_tailed, way), accuracies in curves.items():
        panel = panels[int(is_tailed)]
        panel.plot(BUDGETS, 100 * accuracies, styles[way], label=names[way], markersize=4)
        panel.set(title=["Even classes", "Long-tailed classes"][is_tailed], xlabel="Labels a class")
        panel.grid(alpha=0.25)
    panels[0].set_ylabel("Accuracy (%)")
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=100)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--plot", type=Path, help="a .png to write")
arguments = parser.parse_args()
warnings.simplefilter("ignore", ShotfitWarning)
backbone = load_backbone(BACKBONE, device="cpu", precision="bf16")
encoder = Encoder(backbone, FeatureCache(), Encoding.of(backbone).usual_taps)
# Every class has the same empty text, which need be encoded only once.
blank = backbone.encode_templates(("a photo of a {}.",), ("",))
backbone.encode_templates = lambda _, names: blank.expand(1, len(names), -1)

archives = {}
for name in SETS:
    data = read_dataset([arguments.data / name / "train", arguments.data / name / "test"], "train")
    archives[name] = Pictures.of(data.images, encoder), np.array(data.targets)
curves = {}
for is_tailed in False, True:
    for way, choose in {"suggest": by_suggest, "doubt": by_doubt, "chance": by_chance}.items():
        each = {
            name: np.mean([curve(*archive, is_tailed, choose, seed) for seed in SEEDS], 0)
            for name, archive in archives.items()
        }
        curves[is_tailed, way] = np.mean(list(each.values()), 0)
        rounded = {name: (100 * a).round(1).tolist() for name, a in each.items()}
        report(
            tailed=is_tailed,
            way=way,
            mean=(100 * curves[is_tailed, way]).round(1).tolist(),
            **rounded,
        )
if arguments.plot:
    plot(curves, arguments.plot)

"""Keyword models, from their names alone to 200 pictures, beside a probe for each keyword.

DATA holds the sets below, each with a keywords.csv. In each run a random two thirds of a set are
the archive, and every way of teaching is scored on the rest.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from common import default_encoder, report
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from shotfit.archive.suggest import suggest
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Keywords
from shotfit.features.pictures import Pictures
from shotfit.fitting.keywords import learn_keywords
from shotfit.scoring.keywords import score_keywords
from shotfit.tabular.keywords import split_keywords
from shotfit.training.contract import unit

SETS, RUNS = ("caltech101", "ucmerced", "scenes", "leaves"), 5
FEW, MANY, BATCH = 50, 200, 10


def read(folder):
    """The paths, the keywords' names, and whether each picture has each."""
    with (folder / "keywords.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    lists = [split_keywords(row["keywords"]) for row in rows]
    names = sorted({name for own in lists for name in own})
    truth = np.array([[name in own for name in names] for own in lists])
    return [str(folder / row["path"]) for row in rows], names, truth


def ways(backbone, archive, names, truth, scored):
    """Each way of teaching on a shuffled archive, with the keywords that it gives to `scored`."""
    classes, asked = [Class.named(name) for name in names], frozenset(range(len(names)))

    def fitted(labelled):
        has = {at: frozenset(np.flatnonzero(truth[at]).tolist()) for at in labelled}
        answers = {at: Keywords(own, asked) for at, own in has.items()}
        return learn_keywords(backbone, archive, classes, answers)

    predictor = fitted(labelled := [])
    yield "names", score_keywords(predictor, scored).given
    while len(labelled) < MANY:
        count = BATCH if len(labelled) < FEW else FEW
        labelled += suggest(archive, count, labelled=labelled, predictor=predictor)
        predictor = fitted(labelled)
        if len(labelled) in (FEW, MANY):
            yield f"{len(labelled)} suggested", score_keywords(predictor, scored).given
    yield f"{MANY} random", score_keywords(fitted(range(MANY)), scored).given
    known = unit(archive.features(slice(MANY)).pooled)
    others = unit(scored.features(slice(None)).pooled)
    yield (
        f"{MANY} random, probe",
        np.stack([probe(known, has, others) for has in truth[:MANY].T], 1),
    )


def probe(known, has, others):
    if has.all() or not has.any():
        return np.full(len(others), has.any())
    model = LogisticRegression(C=100, class_weight="balanced", max_iter=1000)
    return model.fit(known, has).predict(others)


def measure(folder, encoder):
    paths, names, truth = read(folder)
    pictures, scores = Pictures.of(paths, encoder), {}
    for random in map(np.random.default_rng, range(RUNS)):
        outside, inside = np.split(random.permutation(len(paths)), [len(paths) // 3])
        archive, scored = pictures.subset(inside), pictures.subset(outside)
        some = truth[outside].any(0)
        for way, given in ways(encoder.backbone, archive, names, truth[inside], scored):
            f1 = f1_score(truth[outside][:, some], given[:, some], average="macro")
            scores.setdefault(way, []).append(f1)
    for way, f1 in scores.items():
        report(set=folder.name, keywords=len(names), way=way, macro_f1=f1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    arguments = parser.parse_args()
    shared = default_encoder()
    for name in arguments.only:
        measure(arguments.data / name, shared)

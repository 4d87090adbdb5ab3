"""Keyword models beside a one-against-rest probe, and their speed on a large archive.

    python benchmarks/keywords.py accuracy DATA
    python benchmarks/keywords.py speed

DATA holds ucmerced, scenes and leaves, each with a keywords.csv, and products with a fields.csv.
"""

import argparse
import csv
import os
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from common import hardware, peak_gigabytes, report
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score

from shotfit.archive.suggest import suggest
from shotfit.backbones import load_backbone
from shotfit.common.defaults import BACKBONE
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Keywords
from shotfit.features.cache import FeatureCache
from shotfit.features.encoder import Encoder
from shotfit.features.encoding import Encoding
from shotfit.features.pictures import Matrix, Pictures
from shotfit.fitting.keywords import learn_keywords
from shotfit.predictions.evaluation import calibration_error
from shotfit.scoring.keywords import score_keywords
from shotfit.tabular.keywords import split_keywords
from shotfit.training.contract import unit

RUNS, BATCH, WALL = 3, 10, 24
NOTHING = Keywords(frozenset(), frozenset())
KEPT = 0.9  # of the archive, drawn anew for each run, since suggesting has no chance of its own


def read(folder):
    """The paths, the keywords' names, and whether each picture has each."""
    if (folder / "keywords.csv").exists():
        rows = list(csv.DictReader((folder / "keywords.csv").open(encoding="utf-8")))
        lists = [split_keywords(row["keywords"]) for row in rows]
        names = sorted({name for own in lists for name in own})
    else:  # thirty of the values of three fields, from the commonest to those of seven pictures
        rows = list(csv.DictReader((folder / "fields.csv").open(encoding="utf-8")))
        lists = [(row["type"], row["colour"], row["gender"]) for row in rows]
        counts = Counter(name for own in lists for name in own)
        ranked = [name for name, count in counts.most_common() if count >= 7]
        names = sorted(ranked[at] for at in np.linspace(0, len(ranked) - 1, 30).astype(int))
    truth = np.array([[name in own for name in names] for own in lists])
    return [str(folder / row["path"]) for row in rows], names, truth


def told(has, asked, positives_only=False):
    has, asked = (frozenset(np.flatnonzero(cells).tolist()) for cells in (has & asked, asked))
    return Keywords(has, asked, positives_only)


def figures(chances, given, truth):
    some = truth.any(0)
    return [
        average_precision_score(truth[:, some], chances[:, some]),
        f1_score(truth[:, some], given[:, some], average="macro"),
        calibration_error(chances[given], truth[given]) if given.any() else 0,
    ]


def trials(backbone, pictures, names, truth, random):
    """Each way of teaching, with its figures on the pictures that it did not label."""
    classes, everything = [Class.named(name) for name in names], np.ones(len(names), bool)

    def fitted(labelled):
        return learn_keywords(backbone, pictures, classes, labelled)

    def tested(labelled):
        rest = np.setdiff1d(np.arange(len(truth)), list(labelled))
        scores = score_keywords(fitted(labelled), pictures.subset(rest))
        return figures(scores.probabilities, scores.given, truth[rest])

    yield "names alone", tested(labelled := {})
    while len(labelled) < 200:
        count = BATCH if len(labelled) < 50 else 5 * BATCH
        for at in suggest(pictures, count, labelled=list(labelled), predictor=fitted(labelled)):
            labelled[at] = told(truth[at], everything)
        if len(labelled) in (10, 50, 200):
            yield f"{len(labelled)} suggested", tested(labelled)

    order, pooled = random.permutation(len(truth)), unit(pictures.features(slice(None)).pooled)
    yield "5 random", tested({at: told(truth[at], everything) for at in order[:5]})
    for count in (50, 200):
        known, rest = order[:count], order[count:]
        yield f"{count} random", tested({at: told(truth[at], everything) for at in known})
        chances = np.stack([probe(pooled[known], has, pooled[rest]) for has in truth[known].T], 1)
        yield f"{count} random, probe", figures(chances, chances >= 0.5, truth[rest])
    halves = {at: random.random(len(names)) < 0.5 for at in known}
    yield "200 random, half asked", tested({at: told(truth[at], halves[at]) for at in known})
    imported = {at: told(truth[at], truth[at] & halves[at], True) for at in known}
    yield "200 random, half the positives only", tested(imported)
    first = score_keywords(fitted({}), pictures).probabilities
    walls = (-first).argsort(0).argsort(0) < WALL
    shown = {at: told(truth[at], walls[at]) for at in np.flatnonzero(walls.any(1))}
    yield "a wall of each keyword's likeliest", tested(shown)
    yield "names alone, without those walls", tested(dict.fromkeys(shown, NOTHING))


def probe(known, has, others):
    if has.all() or not has.any():
        return np.full(len(others), has.mean())
    model = LogisticRegression(C=100, class_weight="balanced", max_iter=1000)
    return model.fit(known, has).predict_proba(others)[:, 1]


def accuracy(encoder, data):
    for name in ("ucmerced", "scenes", "leaves", "products"):
        paths, names, truth = read(data / name)
        pictures, results = Pictures.of(paths, encoder), {}
        for random in map(np.random.default_rng, range(RUNS)):
            kept = np.flatnonzero(random.random(len(paths)) < KEPT)
            some = pictures.subset(kept)
            for way, found in trials(encoder.backbone, some, names, truth[kept], random):
                results.setdefault(way, []).append(found)
        for way, found in results.items():
            precision, f1, gap = np.mean(found, 0).tolist()
            report(set=name, way=way, mean_average_precision=precision, macro_f1=f1, ece=gap)


def speed(encoder, count=100_000, keywords=200, labelled=2000):
    """On made-up features, in which each keyword is a direction."""
    random, matrix = np.random.default_rng(0), Matrix(encoder)
    truth = random.random((count, keywords)) < 0.4 / np.arange(1, keywords + 1)
    directions, digests = torch.randn(keywords, matrix.width), {}
    for start in range(0, count, 1000):
        has = torch.from_numpy(truth[start : start + 1000]).float()
        new = {str(at): at.to_bytes(8) for at in range(start, start + len(has))}
        matrix.add(list(new.values()), has @ directions + 4 * torch.randn(len(has), matrix.width))
        digests |= new
    pictures = matrix.pictures(digests)
    classes = [Class.named(f"keyword {number}") for number in range(keywords)]
    learn_keywords(encoder.backbone, pictures, classes, {})  # which reads the names
    ways = {
        "all asked": np.ones((labelled, keywords), bool),
        "each keyword asked of other pictures": random.random((labelled, keywords)) < 0.5,
        "positives only": truth[:labelled],
    }
    for way, asked in ways.items():
        answers = {
            at: told(truth[at], own, way == "positives only") for at, own in enumerate(asked)
        }
        start, before = time.perf_counter(), os.times()
        predictor = learn_keywords(encoder.backbone, pictures, classes, answers)
        fitted = os.times()
        score_keywords(predictor, pictures)
        seconds, after = time.perf_counter() - start, os.times()
        cpu = {"cpu_fit": fitted.user - before.user, "cpu_scoring": after.user - fitted.user}
        report(way=way, seconds=seconds, **cpu, system=after.system - before.system)
    report(peak_gigabytes=peak_gigabytes(), hardware=hardware())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["accuracy", "speed"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--backbone", default=BACKBONE)
    arguments = parser.parse_args()
    loaded = load_backbone(arguments.backbone, device="cpu")
    loaded.keep_each_text()  # as a project does
    encoder = Encoder(loaded, FeatureCache(), Encoding.of(loaded).usual_taps)
    accuracy(encoder, arguments.data) if arguments.what == "accuracy" else speed(encoder)

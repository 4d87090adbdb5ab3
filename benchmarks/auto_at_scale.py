"""What `auto` and `suggest` cost beyond encoding, on made-up features of SigLIP's widths."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import best_seconds, hardware, in_own_process, peak_gigabytes, report

from shotfit.archive.suggest import suggest
from shotfit.backbones import load_backbone
from shotfit.common.defaults import BACKBONE, SUGGESTIONS
from shotfit.datasets.classes import as_classes
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.templates import DEFAULT
from shotfit.features.encoder import Encoded, Encoder
from shotfit.features.encoding import Encoding
from shotfit.features.pictures import Pictures
from shotfit.features.value import Features
from shotfit.fitting.assessing import assess
from shotfit.fitting.learning import learn, learn_from_index
from shotfit.fitting.request import Request
from shotfit.methods import Auto, Probe
from shotfit.saving import models
from shotfit.scoring.predictor import Predictor
from shotfit.scoring.scores import score_pictures
from shotfit.training.task import Images, Task


def made_up(classes):
    """The backbone, the classes' names, and their centres. The texts are made up too."""
    backbone = load_backbone(BACKBONE, device="cpu")
    names = tuple(f"kind {number:04}" for number in range(classes))
    texts = torch.randn(1, classes, backbone.width)
    backbone.encode_templates = lambda *_: texts
    return backbone, names, 0.3 * torch.randn(classes, 5 * backbone.width)


def index(pictures, labels, classes):
    backbone, names, centres = made_up(classes)
    rows = torch.empty(pictures, centres.shape[1], dtype=torch.float16)
    for some in torch.arange(pictures).split(1000):
        rows[some] = (centres[some % classes] + torch.randn(len(some), rows.shape[1])).half()
    paths = [f"{number:08}" for number in range(pictures)]
    stored = Features(rows, backbone.width, Encoding.of(backbone).usual_taps)
    archive = Pictures(paths, list(map(str.encode, paths)), np.arange(pictures), stored)
    labelled = {number: number % classes for number in range(labels)}

    def refit(pictures=archive):
        return learn_from_index(backbone, pictures, as_classes(names), labelled)

    predictor, alone = refit(), archive.subset(list(labelled))
    report(
        pictures=pictures,
        labels=labels,
        refit_seconds=best_seconds(lambda: refit(alone)),
        refit_with_unlabelled_seconds=best_seconds(refit),
        scoring_seconds=best_seconds(lambda: score_pictures(predictor, archive)),
        suggest_seconds=best_seconds(
            lambda: suggest(archive, SUGGESTIONS, labelled=list(labelled), predictor=predictor)
        ),
        peak_gigabytes=peak_gigabytes(),
    )


def fit(images, classes, method):
    backbone, names, centres = made_up(classes)

    class Clusters(Encoder):
        """An image is named by its class."""

        def stream(self, sources, views):
            width = (1 + len(self.taps)) * backbone.width
            for name in sources:
                rows = centres[int(name[-4:]), :width] + torch.randn(views.count, width)
                yield Encoded(name, b"", Features(rows, backbone.width, self.taps))

    numbers = torch.arange(images)
    sources = [names[number % classes] for number in range(images)]
    train = Images(sources, numbers % classes, numbers, Clusters(backbone))
    task = Task(backbone, names, (DEFAULT,), "fast", train)
    request = Request(method, Dataset.of(sources, sources), (), task.templates, "fast", seed=0)
    start = time.perf_counter()
    predictor = Predictor(learn(method, task, seed=0), as_classes(names))
    fitted = time.perf_counter()
    assess(predictor, request, task)
    with tempfile.TemporaryDirectory() as folder:
        models.save(predictor, path := Path(folder, "model"))
        report(
            method=method.name,
            images=images,
            classes=classes,
            fit_seconds=fitted - start,
            report_seconds=time.perf_counter() - fitted,
            model_megabytes=path.stat().st_size / 1e6,
            peak_gigabytes=peak_gigabytes(),
        )


CASES = {
    "index": [(index, 10_000, 200, 20), (index, 100_000, 1000, 50), (index, 10_000, 5000, 50)],
    "images": [(fit, 50_000, 1000, Auto())],
    "classes": [(fit, 8000, 2000, Auto()), (fit, 8000, 2000, Probe())],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    report(hardware=hardware())
    for name in parser.parse_args().only:
        for case in CASES[name]:
            in_own_process(*case)
